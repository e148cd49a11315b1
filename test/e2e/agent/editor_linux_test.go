package agent_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"belay/internal/belaytest"
)

// TestEditorHooksRecordAnEdit runs the installed commands with input in the form that each agent documents.
func TestEditorHooksRecordAnEdit(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ client, file, commandKey, inputFormat, readTool, editTool string }{
		{"cursor", ".cursor/hooks.json", "command", `{"conversation_id": "c", "workspace_roots": [%q], "tool_name": %q, "tool_input": {"file_path": %q}}`, "Read", "Write"},
		{"copilot", ".github/hooks/belay.json", "bash", `{"sessionId": "c", "cwd": %q, "toolName": %q, "toolArgs": {"path": %q}}`, "view", "edit"},
	} {
		env := belaytest.New(t, belaytest.Unprivileged)
		env.RunShell("git init -q; echo old > a.txt; echo API_TOKEN=MARKER-2222 > .env; git remote add origin https://me:MARKER-1@host.example/x; echo MARKER-1 > notes")
		belaytest.AssertExit(t, env.RunCLI("setup", c.client), 0, c.file, "Its shell does not")
		var config struct {
			Hooks map[string][]map[string]string
		}
		env.Must(json.Unmarshal([]byte(env.ReadFile(c.file)), &config))
		runHook := func(event, tool, path string) string {
			command := env.Command("/bin/sh", "-c", config.Hooks[event][0][c.commandKey])
			command.Stdin = strings.NewReader(fmt.Sprintf(c.inputFormat, env.Workspace, tool, path))
			return belaytest.AssertExit(t, env.Run(command), 0).Stdout
		}
		for tool, path := range map[string]string{c.readTool: ".env", c.editTool: env.Home + "/outside.txt"} {
			if response := runHook("preToolUse", tool, path); !strings.Contains(response, `"deny"`) {
				t.Errorf("%s: the response to %s of %s is %q, expected a denial", c.client, tool, path, response)
			}
		}
		for path, expected := range map[string]bool{"notes": true, ".git/config": true, "a.txt": false, ".env": false} {
			for _, tool := range []string{c.readTool, c.editTool} {
				if response := runHook("preToolUse", tool, path); strings.Contains(response, "cannot mask") != expected {
					t.Errorf("%s: the response to %s of %s is %q, expected a denial for a known secret = %t", c.client, tool, path, response, expected)
				}
			}
		}
		for _, path := range []string{".env.new", "a.txt"} {
			if response := runHook("preToolUse", c.editTool, path); strings.Contains(response, "deny") {
				t.Errorf("%s: the response to an edit of %s is %q, expected no denial", c.client, path, response)
			}
		}
		env.WriteFile("a.txt", "new\n")
		runHook("postToolUse", c.editTool, "a.txt")
		belaytest.AssertExit(t, env.RunCLI("undo"), 0)
		if actual := env.ReadFile("a.txt"); actual != "old\n" {
			t.Errorf("%s: a.txt is %q after undo, expected %q", c.client, actual, "old\n")
		}
	}
}
