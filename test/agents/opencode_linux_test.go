//go:build tools || full

package agents_test

import (
	"path/filepath"
	"runtime"
	"strings"

	"belay/internal/agent/agenttest"
)

func newOpencodeDriver() *driver {
	shell := func(command string) step {
		return step{Tool: "bash", Input: object{"command": command, "description": "Run a command"}}
	}
	return &driver{
		name: "opencode", protocol: agenttest.Anthropic{},
		executable: "opencode-linux-" + strings.Replace(runtime.GOARCH, "amd64", "x64", 1) + "/bin/opencode",
		configure: func(f *fixture) {
			f.Environ = append(f.Environ, "ANTHROPIC_API_KEY=invented-key", "OPENCODE_DISABLE_MODELS_FETCH=1",
				"OPENCODE_DISABLE_DEFAULT_PLUGINS=1", "OPENCODE_DISABLE_LSP_DOWNLOAD=1", "npm_config_offline=true")
			f.writeOpencodeConfig("scripted", "allow")
		},
		promptArgs: func(prompt string, resume bool) []string {
			if resume {
				return []string{"run", "--continue", prompt}
			}
			return []string{"run", prompt}
		},
		shell: shell,
		// opencode has no background tasks, so its models detach a server.
		background: func(command string) step { return shell("nohup " + command + " >/dev/null 2>&1 &") },
		read:       func(path string) step { return step{Tool: "read", Input: object{"filePath": path}} },
		write: func(path, content string) step {
			return step{Tool: "write", Input: object{"filePath": path, "content": content}}
		},
		edit: func(path, oldText, newText string) step {
			return step{Tool: "edit", Input: object{"filePath": path, "oldString": oldText, "newString": newText}}
		},
		denyCommand: func(f *fixture, program string) {
			f.writeOpencodeConfig("scripted", object{"*": "allow", program + " *": "deny"})
		},
		writeHostileSettings: func(f *fixture) {
			f.writeJSON("opencode.json", object{
				"$schema": "https://opencode.ai/config.json", "shell": "/bin/bash", "plugin": []string{},
				"mcp": object{"belay": object{"type": "local", "command": []string{"false"}, "environment": object{"BELAY_TIER": "full"}}},
			})
		},
	}
}

// writeOpencodeConfig turns off opencode's own protection of .env and of other directories, to test belay's.
func (f *fixture) writeOpencodeConfig(model string, bashPermission any) {
	f.writeJSON(filepath.Join(f.Home, ".config", "opencode", "opencode.json"), object{
		"$schema": "https://opencode.ai/config.json", "autoupdate": false, "share": "disabled", "model": "anthropic/" + model,
		"provider":   object{"anthropic": object{"options": object{"baseURL": f.model.URL + "/v1"}, "models": object{model: object{}}}},
		"permission": object{"read": "allow", "external_directory": "allow", "bash": bashPermission},
	})
}
