//go:build unix

package mcp_test

import (
	"context"
	"net/http"
	"net/url"
	"strings"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"belay/api"
	"belay/internal/belaytest"
)

// An interactiveClient is an MCP client that responds to elicitations with queued results.
type interactiveClient struct {
	*sdk.ClientSession

	t       *testing.T
	results chan *sdk.ElicitResult
	prompts chan string
}

func connectInteractiveClient(t *testing.T, transport sdk.Transport, revision string) interactiveClient {
	t.Helper()
	c := interactiveClient{t: t, results: make(chan *sdk.ElicitResult, 8), prompts: make(chan string, 8)}
	client := sdk.NewClient(&sdk.Implementation{Name: "test", Version: "1"}, &sdk.ClientOptions{
		ElicitationHandler: func(_ context.Context, request *sdk.ElicitRequest) (*sdk.ElicitResult, error) {
			c.prompts <- request.Params.Message
			select {
			case response := <-c.results:
				return response, nil
			default:
				return &sdk.ElicitResult{Action: "cancel"}, nil
			}
		},
	})
	var err error
	if c.ClientSession, err = client.Connect(t.Context(), transport, &sdk.ClientSessionOptions{ProtocolVersion: revision}); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = c.Close() })
	if actual := c.InitializeResult().ProtocolVersion; actual != revision {
		t.Fatalf("ProtocolVersion = %s, expected the requested revision", actual)
	}
	return c
}

// assertCall calls tool, and fails the test unless the result contains expected and the server sent
// one elicitation for each of subjects.
func (c interactiveClient) assertCall(tool string, args Args, expected string, subjects ...string) {
	c.t.Helper()
	result, err := c.CallTool(c.t.Context(), &sdk.CallToolParams{Name: tool, Arguments: args})
	if err != nil {
		c.t.Fatal(err)
	}
	if text := result.Content[0].(*sdk.TextContent).Text; !strings.Contains(text, expected) || len(c.prompts) != len(subjects) {
		c.t.Fatalf("%s %v: expected %q after %d elicitations, actual %q after %d", tool, args, expected, len(subjects), text, len(c.prompts))
	}
	for _, subject := range subjects {
		if output := <-c.prompts; !strings.Contains(output, subject) {
			c.t.Errorf("elicitation message %q does not contain %q", output, subject)
		}
	}
}

func (c interactiveClient) queueAccept(scope string) {
	response := &sdk.ElicitResult{Action: "accept"}
	if scope != "" {
		response.Content = Args{"scope": scope}
	}
	c.results <- response
}

func newHTTPTransport(env *belaytest.Env, address, token string) sdk.Transport {
	header := headerTransport{api.HeaderAuthorization: "Bearer " + token, api.HeaderWorkspace: url.PathEscape(env.Workspace), api.HeaderSession: "http"}
	return &sdk.StreamableClientTransport{Endpoint: "http://" + address + "/mcp", HTTPClient: &http.Client{Transport: header}}
}

func TestPairedClientReceivesNoElicitation(t *testing.T) {
	t.Parallel()
	env := belaytest.New(t)
	env.WritePolicy(env.PolicyEntry("ci", belaytest.Grants{".": belaytest.AllPermissions}))
	c := connectInteractiveClient(t, newHTTPTransport(env, env.Serve(env.Workspace).Address, belaytest.Token("ci")), "2026-07-28")
	c.queueAccept("workspace")
	c.assertCall("write", Args{"path": ".envrc", "content": "x"}, "APPROVAL_REQUIRED")
}

func TestClientRootsAndMissingRootsChangeNothing(t *testing.T) {
	t.Parallel()
	env := belaytest.New(t)
	for _, name := range []string{"a", "b", "d"} {
		env.WriteFile(name+"/f", "in "+name)
	}
	var warnings strings.Builder
	command := env.Command(env.Binary, "mcp", "--workspace", "a", "--workspace", "b", "--workspace", "c")
	command.Stderr = &warnings
	client := sdk.NewClient(&sdk.Implementation{Name: "test", Version: "1"}, nil)
	client.AddRoots(&sdk.Root{URI: "file://" + env.Path("d")}) //nolint:staticcheck // older clients still announce roots
	session, err := client.Connect(t.Context(), &sdk.CommandTransport{Command: command}, &sdk.ClientSessionOptions{ProtocolVersion: "2025-06-18"})
	env.Must(err)
	c := interactiveClient{ClientSession: session, t: t}
	c.assertCall("read", Args{"path": "f"}, "in a")
	c.assertCall("read", Args{"path": env.Path("b/f")}, "in b")
	c.assertCall("read", Args{"path": env.Path("d/f")}, "APPROVAL_REQUIRED")
	env.Must(session.Close())
	if !strings.Contains(warnings.String(), env.Path("c")) {
		t.Errorf("stderr does not name the missing root: %q", warnings.String())
	}
}
