package mcp_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"belay/api"
	"belay/internal/belaytest"
)

// An httpSession is an MCP session over HTTP.
type httpSession struct {
	t       *testing.T
	env     *belaytest.Env
	server  *belaytest.Server
	headers []string
}

func openHTTPSession(t *testing.T, env *belaytest.Env, server *belaytest.Server, capabilities string, headers ...string) httpSession {
	t.Helper()
	initialized, _ := belaytest.SendHTTP(t, server, "/mcp?structured", `{"jsonrpc":"2.0","id":0,"method":"initialize","params":{"protocolVersion":"2025-06-18",`+
		`"clientInfo":{"name":"test","version":"1"},"capabilities":`+capabilities+`}}`, headers...)
	headers = slices.Concat(headers, []string{"Mcp-Session-Id", initialized.Header.Get("Mcp-Session-Id"), "Mcp-Protocol-Version", "2025-06-18"})
	belaytest.SendHTTP(t, server, "/mcp?structured", `{"jsonrpc":"2.0","method":"notifications/initialized"}`, headers...)
	return httpSession{t, env, server, headers}
}

func (c httpSession) call(tool string, args Args) belaytest.Outcome {
	c.t.Helper()
	request, err := json.Marshal(Args{"jsonrpc": "2.0", "id": api.NewID(), "method": "tools/call", "params": Args{"name": tool, "arguments": args}})
	c.env.Must(err)
	_, events := belaytest.SendHTTP(c.t, c.server, "/mcp?structured", string(request), c.headers...)
	_, message, _ := strings.Cut(events, "data: ")
	var response struct{ Result belaytest.ToolResult }
	c.env.Must(json.Unmarshal([]byte(message), &response))
	return c.env.ParseOutcome(response.Result.StructuredContent)
}

func (c httpSession) close() {
	c.t.Helper()
	if ended, body := belaytest.SendHTTP(c.t, c.server, "/mcp", "", append([]string{"Method", http.MethodDelete}, c.headers...)...); ended.StatusCode != http.StatusNoContent {
		c.t.Errorf("DELETE /mcp returned %s %s, expected status 204", ended.Status, body)
	}
}

// writeTempFile creates a file in the session's temp directory, and returns its host path.
func (c httpSession) writeTempFile() string {
	c.t.Helper()
	name := "/tmp/" + api.NewID()
	c.call("write", Args{"path": name, "content": "x"}).AssertOK()
	return c.call("stat", Args{"path": name}).AssertOK().Get("data.path")
}

func TestMCPSessionsOverHTTPAreIsolated(t *testing.T) {
	t.Parallel()
	for _, capabilities := range []string{`{}`, `{"elicitation":{}}`} {
		env := belaytest.New(t)
		a, b := openHTTPSession(t, env, env.Server(), capabilities), openHTTPSession(t, env, env.Server(), capabilities)
		tempFileA, tempFileB := a.writeTempFile(), b.writeTempFile()
		a.call("write", Args{"path": "a", "content": "x"}).AssertOK()
		b.call("write", Args{"path": "b", "content": "x"}).AssertOK()
		a.call("undo", Args{}).AssertOK()
		if belaytest.Exists(env.Path("a")) || !belaytest.Exists(env.Path("b")) {
			t.Fatalf("after A's undo the workspace contains %v, expected b but not a", env.Digest("."))
		}
		a.close()
		env.WaitUntil("A's temp directory to be removed", func() bool { return !belaytest.Exists(tempFileA) })
		b.call("read", Args{"path": tempFileB}).AssertOK()

		named := openHTTPSession(t, env, env.Server(), capabilities, api.HeaderSession, "grpc")
		sharedPath := named.writeTempFile()
		named.close()
		env.GRPC()("read", Args{"path": sharedPath}).AssertOK()
	}
}

func TestIdleMCPSessionsAreEvicted(t *testing.T) {
	t.Parallel()
	env := belaytest.New(t)
	env.WriteFile("f", "x")
	env.WritePolicy(env.PolicyEntry("ci", belaytest.Grants{".": belaytest.AllPermissions}, "max_sessions = 2"))
	server := env.Serve(env.Workspace)
	for others, headers := range map[int][]string{2: belaytest.NewAuthHeaders("ci"), 64: nil} {
		busy, idle := openHTTPSession(t, env, server, `{}`, headers...), openHTTPSession(t, env, server, `{}`, headers...)
		job := busy.call("run", Args{"command": "cat", "background": true, "open_stdin": true}).AssertOK().Get("data.job_id")
		busy.call("job", Args{"action": "input", "job_id": job, "text": "begun\n", "until": "begun"}).AssertOK()
		stored := idle.writeTempFile()
		idle.call("read", Args{"path": "f"}).AssertOK()
		for i := range others {
			openHTTPSession(t, env, server, `{}`, headers...).call("stat", Args{"path": fmt.Sprint(i)}).AssertOK()
		}
		idle.call("write", Args{"path": "f", "content": "y"}).AssertError("ALREADY_EXISTS", "has not read it")
		idle.call("read", Args{"path": stored}).AssertOK()
		busy.call("job", Args{"action": "input", "job_id": job, "eof": true, "until": "never"}).AssertOK().AssertField("data.exit_code", "0")
	}
}
