package cli_test

import (
	"io"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"belay/api"
	"belay/internal/belaytest"
)

// A consoleClient simulates a browser tab of the console.
type consoleClient struct {
	env            *belaytest.Env
	origin, secret string
}

func openConsole(t *testing.T, env *belaytest.Env) consoleClient {
	link, err := url.Parse(strings.TrimSpace(belaytest.AssertExit(t, env.RunCLI("ui", "--no-browser"), 0, "http://127.0.0.1:").Stdout))
	env.Must(err)
	fragment, err := url.ParseQuery(link.Fragment)
	env.Must(err)
	return consoleClient{env, "http://" + link.Host, fragment.Get("enter")}
}

func (c consoleClient) sendRequest(method, path, body string, headers ...string) (*http.Response, string) {
	request, err := http.NewRequest(method, c.origin+path, strings.NewReader(body))
	c.env.Must(err)
	headers = append([]string{"Content-Type", "application/json", "Authorization", "Bearer " + c.secret, api.HeaderWorkspace, url.PathEscape(c.env.Workspace)}, headers...)
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	request.Host = request.Header.Get("Host")
	response, err := http.DefaultTransport.RoundTrip(request)
	c.env.Must(err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	c.env.Must(err)
	return response, string(text)
}

func (c consoleClient) logIn() consoleClient {
	_, c.secret = c.sendRequest(http.MethodPost, "/enter", "")
	return c
}

func (c consoleClient) assertResponse(t *testing.T, rpc, request, expected string, headers ...string) {
	t.Helper()
	if _, response := c.sendRequest(http.MethodPost, "/"+api.ExecutorName+"/"+rpc, request, headers...); !strings.Contains(response, expected) {
		t.Errorf("%s %s with %q: expected %s, got %s", rpc, request, headers, expected, response)
	}
}

func TestConsoleLinkAuthenticatesOnce(t *testing.T) {
	t.Parallel()
	env := belaytest.New(t, belaytest.Unprivileged)
	link := openConsole(t, env)
	page, _ := link.sendRequest(http.MethodGet, "/", "")
	if policy := page.Header.Get("Content-Security-Policy"); page.StatusCode != http.StatusOK || !strings.HasPrefix(policy, "default-src 'none'") || strings.Contains(policy, "unsafe") {
		t.Errorf("the page returned status %s with Content-Security-Policy %q", page.Status, policy)
	}
	link.assertResponse(t, "ListCalls", `{}`, "UNAUTHENTICATED")

	authenticated := link.logIn()
	authenticated.assertResponse(t, "ListCalls", `{}`, `"calls":[]`)
	if again, response := link.sendRequest(http.MethodPost, "/enter", ""); again.StatusCode != http.StatusUnauthorized {
		t.Errorf("the login link was accepted twice: %s", response)
	}
	authenticated.assertResponse(t, "ListCalls", `{}`, "is not an allowed host", "Host", "rebound.example")
	authenticated.assertResponse(t, "ListCalls", `{}`, "is not an allowed origin", "Origin", "http://127.0.0.1:1")
	authenticated.assertResponse(t, "ListCalls", `{}`, "UNAUTHENTICATED", "Authorization", "Bearer "+strings.TrimSpace(env.RunCLI("token").Stdout))
	for _, path := range []string{"/mcp", "/metrics"} {
		if response, _ := authenticated.sendRequest(http.MethodGet, path, ""); response.StatusCode != http.StatusNotFound {
			t.Errorf("%s was served with status %s, expected an error", path, response.Status)
		}
	}

	records := belaytest.AssertExit(t, env.RunCLI("audit", "query", "--json"), 0, `"via":"console"`, `"url":"/enter"`).Stdout
	if strings.Contains(records, link.secret) || strings.Contains(records, authenticated.secret) {
		t.Error("a secret is in the audit log")
	}
}

func TestConsoleIsRestrictedToAllowlistedRPCs(t *testing.T) {
	t.Parallel()
	env := belaytest.New(t)
	env.CLI("--session", "agent")("write", Args{"path": "f", "content": "x"}).AssertOK()
	authenticated := openConsole(t, env).logIn()
	for rpc, request := range map[string]string{
		"WriteFile": `{"path":"g","content":"x"}`, "ReadFile": `{"path":"f"}`, "RunCommand": `{"command":"true"}`, "OpenConsole": `{}`,
		"ControlJob": `{"action":"input","job_id":"j"}`, "AddGrant": `{"kind":"packages"}`, "OpenWorkspace": `{"create":true}`,
	} {
		authenticated.assertResponse(t, rpc, request, "the console may not", api.HeaderVia, api.ViaCLI)
	}
	authenticated.assertResponse(t, "RevertCall", `{}`, `{"path":"f","change":"deleted"}`)
}

func TestConsoleIsNotOpenedOverTheNetwork(t *testing.T) {
	t.Parallel()
	env := belaytest.New(t)
	server := env.Server()
	belaytest.AssertExit(t, belaytest.RunRemoteCLI(env, []string{"BELAY_TOKEN=" + server.Token}, "ui", "--server", "http://"+server.Address), 1, "cannot be opened over the network")
}
