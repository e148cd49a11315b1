package cli_test

import (
	"encoding/json"
	"testing"

	"belay/internal/belaytest"
)

func TestSetupsEntryStartsAServer(t *testing.T) {
	t.Parallel()
	env := belaytest.New(t)
	belaytest.AssertExit(t, env.RunCLI("setup", "claude-code", "--tier", "readonly", "--", "--structured"), 0)
	var config struct {
		MCPServers map[string]struct {
			Command string
			Args    []string
		}
	}
	env.Must(json.Unmarshal([]byte(env.ReadFile(".mcp.json")), &config))
	entry := config.MCPServers["belay"]
	server := env.StartMCP(env.Command(entry.Command, entry.Args...))
	server.Call("stat", Args{"path": ".mcp.json"}).AssertField("data.exists", "true")
	server.Call("write", Args{"path": "f", "content": "x"}).AssertField("status", "rejected")
}

func TestSetupRejectsUnusedWorkspaceFlags(t *testing.T) {
	t.Parallel()
	env := belaytest.New(t)
	belaytest.AssertExit(t, env.RunCLI("setup", "codex", "--workspace", env.Workspace), 2, "put it after --")
	belaytest.AssertExit(t, env.RunCLI("setup", "gemini", "--workspace", env.Workspace, "--workspace", env.Home), 2, "put it after --")
	belaytest.AssertExit(t, env.RunCLI("setup", "codex", "-n", "--", "--workspace", env.Workspace), 0, `"mcp", "--workspace"`)
}
