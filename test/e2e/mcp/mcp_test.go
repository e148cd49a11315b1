package mcp_test

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"belay/internal/belaytest"
)

type listedTool struct {
	Name, Description string
	InputSchema       map[string]any
}

func listTools(env *belaytest.Env, flags ...string) (tools []listedTool, bytes int) {
	result := env.MCP(flags...).Request("tools/list", Args{}).Result
	var list struct{ Tools []listedTool }
	env.Must(json.Unmarshal(result, &list))
	return list.Tools, len(result)
}

func listToolNames(tools []listedTool) string {
	var names []string
	for _, tool := range tools {
		names = append(names, tool.Name)
	}
	slices.Sort(names)
	return strings.Join(names, " ")
}

func TestToolListIsCompleteAndWithinSizeLimit(t *testing.T) {
	t.Parallel()
	env := belaytest.New(t)
	tools, size := listTools(env)
	const all = "batch edit glob grep history job list load_sdk patch read replace result run run_code stat undo view_image write"
	if listToolNames(tools) != all || size > 16_000 {
		t.Errorf("tools/list returned %d bytes for %s, expected all 18 tools in at most 16000", size, listToolNames(tools))
	}
	if tools, size := listTools(env, "--code"); listToolNames(tools) != "load_sdk read run_code" || size > 3_000 {
		t.Errorf("with --code, tools/list returned %d bytes for %s, expected load_sdk, read and run_code in at most 3000", size, listToolNames(tools))
	}
}

func TestSchemasUseOnlyPortableKeywords(t *testing.T) {
	t.Parallel()
	var check func(where string, node any)
	check = func(where string, node any) {
		schema, _ := node.(map[string]any)
		kind, single := schema["type"].(string)
		if !single || kind == "array" && schema["items"] == nil {
			t.Errorf("schema %s = %v, expected a single type, and items for an array", where, node)
		}
		for keyword, value := range schema {
			switch keyword {
			case "type", "required", "enum", "description":
			case "items":
				check(where+"[]", value)
			case "additionalProperties":
				if value != false {
					check(where+".*", value)
				}
			case "properties":
				for name, property := range value.(map[string]any) {
					if name == "call_id" {
						t.Errorf("schema %s exposes call_id", where)
					}
					check(where+"."+name, property)
				}
			default:
				t.Errorf("schema %s uses the unsupported keyword %s", where, keyword)
			}
		}
	}
	tools, _ := listTools(belaytest.New(t))
	for _, tool := range tools {
		if tool.InputSchema["type"] != "object" || tool.Description == "" {
			t.Errorf("tool %s = %+v, expected an object input schema and a description", tool.Name, tool)
		}
		check(tool.Name, tool.InputSchema)
	}
}

func TestTextAndStructuredResultsAreSelfContained(t *testing.T) {
	t.Parallel()
	env := belaytest.New(t)
	env.WriteFile("a.txt", "one\n")
	env.WriteFile("dot.gif", "GIF89a\x01\x00\x01\x00\x80\x00\x00\x00\x00\x00\xff\xff\xff,\x00\x00\x00\x00\x01\x00\x01\x00\x00\x02\x02D\x01\x00;")
	plain, structured := env.MCP(), env.MCP("--structured")

	if read := plain.CallTool("read", Args{"path": "a.txt"}); read.StructuredContent != nil || read.IsError || !strings.Contains(read.Content[0].Text, "1 | one") {
		t.Errorf("read = %+v, expected line 1 as text, without an error or structured content", read)
	}
	if failed := plain.CallTool("read", Args{"path": "b.txt"}); !failed.IsError || !strings.Contains(failed.Content[0].Text, "Next: ") {
		t.Errorf("read of a missing file = %+v, expected IsError and a next action", failed)
	}
	if failed := structured.CallTool("read", Args{"path": "b.txt"}); failed.IsError ||
		!strings.Contains(failed.Content[0].Text, "NOT_FOUND") || !strings.Contains(string(failed.StructuredContent), "NOT_FOUND") {
		t.Errorf("read of a missing file = %+v, expected NOT_FOUND in both text and structured content, without IsError", failed)
	}
	for _, server := range []*belaytest.MCP{plain, structured} {
		if image := server.CallTool("view_image", Args{"path": "dot.gif"}); image.StructuredContent != nil || len(image.Content) != 2 || image.Content[1].Type != "image" {
			t.Errorf("view_image = %+v, expected a text block and an image block", image)
		}
	}
}

func TestArgumentTypesAreCoerced(t *testing.T) {
	t.Parallel()
	env := belaytest.New(t)
	call := env.MCP("--structured").Call
	call("write", Args{"path": "a", "content": "[1]", "dry_run": "false", "encoding": nil}).AssertOK()
	call("edit", Args{"path": "a", "edits": `[{"old_string": "1", "new_string": "2"}]`}).AssertOK()
	call("read", Args{"path": "a", "limit": "20"}).AssertField("data.text", "[2]")
	call("glob", Args{"pattern": "a"}).AssertField("data.paths", `["a"]`)
	call("edit", Args{"path": "a", "old_string": "2"}).AssertError("INVALID_ARGUMENT", "new_string")
	call("write", Args{"path": "a", "content": "", "dryrun": true}).AssertError("INVALID_ARGUMENT", `"dryrun"`, "dry_run")
	if actual := env.ReadFile("a"); actual != "[2]" {
		t.Errorf("file a contains %q, expected [2]", actual)
	}
}

func TestStdioSurvivesOversizedOrMalformedLine(t *testing.T) {
	t.Parallel()
	env := belaytest.New(t)
	server := env.MCP("--structured")
	write := func(size int) Args {
		return Args{"name": "write", "arguments": Args{"path": "big", "content": strings.Repeat("x", size), "dry_run": true}}
	}
	if response := server.Request("tools/call", write(32<<20)); response.Error == nil || !strings.Contains(response.Error.Message, "32 MiB") {
		t.Errorf("response to a request above the size limit = %.200v, expected an error that names 32 MiB", response)
	}
	_, err := io.WriteString(server.Stdin, "{not json\n\n")
	env.Must(err)
	if response := server.Request("tools/call", write(17<<20)); !strings.Contains(string(response.Result), `"completed"`) {
		t.Errorf("request below the size limit: result = %.200s, error = %v; expected status completed", response.Result, response.Error)
	}
}

func TestEveryRevisionIsServedOnStdio(t *testing.T) {
	t.Parallel()
	env := belaytest.New(t)
	env.WriteFile("a.txt", "one\n")
	for _, revision := range []string{"2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25", "2026-07-28"} {
		assertReadSucceeds(t, &sdk.CommandTransport{Command: env.Command(env.Binary, "mcp")}, revision)
	}
}

func TestEveryRevisionIsServedOverHTTP(t *testing.T) {
	t.Parallel()
	env := belaytest.New(t)
	env.WriteFile("a.txt", "one\n")
	authClient := &http.Client{Transport: headerTransport{"Authorization": "Bearer " + env.Server().Token, "belay-workspace": url.PathEscape(env.Workspace)}}
	for _, revision := range []string{"2025-03-26", "2025-06-18", "2025-11-25", "2026-07-28"} {
		assertReadSucceeds(t, &sdk.StreamableClientTransport{Endpoint: "http://" + env.Server().Address + "/mcp", HTTPClient: authClient}, revision)
	}
}

func assertReadSucceeds(t *testing.T, transport sdk.Transport, revision string) {
	t.Helper()
	ctx := context.Background()
	session, err := sdk.NewClient(&sdk.Implementation{Name: "test"}, nil).Connect(ctx, transport, &sdk.ClientSessionOptions{ProtocolVersion: revision})
	if err != nil {
		t.Fatalf("Connect with revision %s failed: %v", revision, err)
	}
	defer session.Close()
	result, err := session.CallTool(ctx, &sdk.CallToolParams{Name: "read", Arguments: Args{"path": "a.txt"}})
	if err != nil || session.InitializeResult().ProtocolVersion != revision || !strings.Contains(result.Content[0].(*sdk.TextContent).Text, "1 | one") {
		t.Errorf("revision %s: ProtocolVersion = %s, read = %+v, error = %v; expected the same revision and line 1 of a.txt", revision, session.InitializeResult().ProtocolVersion, result, err)
	}
}

func TestStdioRespondsToBatchWithArray(t *testing.T) {
	t.Parallel()
	env := belaytest.New(t)
	server := env.Command(env.Binary, "mcp")
	requests, _ := server.StdinPipe()
	responses, _ := server.StdoutPipe()
	env.Must(server.Start())
	defer func() { requests.Close(); env.Must(server.Wait()) }()
	_, err := io.WriteString(requests, `[{"jsonrpc":"2.0","id":"a","method":"ping"},{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":9}},{"jsonrpc":"2.0","id":2,"method":"ping"}]`+"\n")
	env.Must(err)
	var batch []struct{ ID, Result any }
	if err := json.NewDecoder(responses).Decode(&batch); err != nil || len(batch) != 2 || batch[0].ID == batch[1].ID || batch[0].Result == nil {
		t.Errorf("batch response = %v, error = %v; expected 2 responses with distinct IDs and a result in the first", batch, err)
	}
}

func TestUnexpandedWorkspaceVariableMeansWorkingDir(t *testing.T) {
	t.Parallel()
	env := belaytest.New(t)
	env.WriteFile("here.txt", "found\n")
	env.MCP("--structured", "--workspace", "${workspaceFolder}").Call("read", Args{"path": "here.txt"}).AssertOK()
}

func TestSettingsChooseTheTools(t *testing.T) {
	t.Parallel()
	env := belaytest.New(t)
	overMCP := env.GRPC("belay-via", "mcp")
	env.WriteFile(env.Config, `allowed_tools = ["read", "glob"]`+"\n"+`always_loaded = ["glob"]`)
	if tools, _ := listTools(env); listToolNames(tools) != "glob read result" {
		t.Errorf("tools/list returned %s, expected glob, read and result", listToolNames(tools))
	}
	tools, _ := listTools(env, "--code")
	if description := tools[2].Description; !strings.Contains(description, "glob(args") || strings.Contains(description, "read(args") {
		t.Errorf("run_code description = %s, expected it to declare glob but not read", description)
	}
	call := env.MCP("--code", "--structured").Call
	call("run_code", belaytest.ScriptArgs("return Object.keys(tools).sort().join()")).AssertField("data.value", "glob,read,result")
	call("load_sdk", Args{"tools": "write"}).AssertError("INVALID_ARGUMENT", "read, glob, result")
	one, other := call("load_sdk", Args{"tools": []string{"read", "glob"}}).AssertOK(), call("load_sdk", Args{"tools": []string{"glob", "read", "glob"}})
	other.AssertField("data.declarations", one.Get("data.declarations"))
	overMCP("write", Args{"path": "a", "content": ""}).AssertError("POLICY_DENIED", "allowed_tools")

	narrowed := env.Command(env.Binary, "call", "load_sdk", `{"tools": ["glob"]}`)
	narrowed.Env = append(narrowed.Env, "BELAY_ALLOWED_TOOLS=read")
	belaytest.AssertExit(t, env.Run(narrowed), 2, "INVALID_ARGUMENT")

	env.WriteFile(env.Config, `allowed_tools = ["raed"]`)
	call("run_code", belaytest.ScriptArgs("")).AssertError("INVALID_CONFIG", "raed")
}

// A headerTransport sets its headers on every request.
type headerTransport map[string]string

func (h headerTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	request = request.Clone(request.Context())
	for name, value := range h {
		request.Header.Set(name, value)
	}
	return http.DefaultTransport.RoundTrip(request)
}
