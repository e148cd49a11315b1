package policy_test

import (
	"path/filepath"
	"testing"

	"belay/api"
	"belay/internal/belaytest"
)

func TestSessionEndsWithMCPServerButSurvivesDaemonRestart(t *testing.T) {
	t.Parallel()
	env := belaytest.New(t)
	mcp := env.MCP("--structured")
	name := "/tmp/belay-" + api.NewID()
	mcp.Call("write", Args{"path": name, "content": "x"}).AssertOK()
	env.RunCLI("stop")
	file := mcp.Call("read", Args{"path": name}).AssertOK().Get("data.path")
	mcp.Kill()
	env.WaitUntil("the temp directory to be removed", func() bool { return !belaytest.Exists(filepath.Dir(file)) })
}
