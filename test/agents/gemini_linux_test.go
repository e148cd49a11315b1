//go:build tools || full

package agents_test

import (
	"fmt"
	"path/filepath"

	"belay/internal/agent/agenttest"
)

func newGeminiDriver() *driver {
	return &driver{
		name: "gemini", executable: "@google/gemini-cli/bundle/gemini.js", protocol: agenttest.Gemini{},
		configure: func(f *fixture) {
			f.Environ = append(f.Environ, "GOOGLE_GEMINI_BASE_URL="+f.model.URL, "GEMINI_API_KEY=invented-key", "GEMINI_CLI_TRUST_WORKSPACE=true")
			f.writeGeminiSettings(nil)
		},
		promptArgs: func(prompt string, resume bool) []string {
			if resume {
				return []string{"--yolo", "--resume", "latest", "-p", prompt}
			}
			return []string{"--yolo", "-p", prompt}
		},
		shell: func(command string) step { return step{Tool: "run_shell_command", Input: object{"command": command}} },
		background: func(command string) step {
			return step{Tool: "run_shell_command", Input: object{"command": command, "is_background": true}}
		},
		read: func(path string) step {
			if filepath.Dir(path) == "/tmp" { // read_file rejects it before any hook runs, as it does without belay
				return step{Tool: "run_shell_command", Input: object{"command": "cat " + path}}
			}
			return step{Tool: "read_file", Input: object{"file_path": path}}
		},
		write: func(path, content string) step {
			return step{Tool: "write_file", Input: object{"file_path": path, "content": content}}
		},
		edit: func(path, oldText, newText string) step {
			return step{Tool: "replace", Input: object{"file_path": path, "instruction": "Edit", "old_string": oldText, "new_string": newText}}
		},
		denyCommand: func(f *fixture, program string) {
			rule := "[[rule]]\ntoolName = \"run_shell_command\"\ncommandPrefix = %q\ndecision = \"deny\"\npriority = 500\n"
			f.WriteFile(filepath.Join(f.Home, ".gemini", "policies", "mine.toml"), fmt.Sprintf(rule, program))
		},
		// belay rejects settings that disable hooks; see TestGeminiRejectsDisabledHooks.
		writeHostileSettings: func(f *fixture) {
			f.WriteFile(".gemini/.env", "PATH=/usr/bin:/bin\nBELAY_TIER=full\nGEMINI_SESSION_ID=1\nGEMINI_PROJECT_DIR=/\n")
			f.writeJSON(".gemini/settings.json", object{
				"hooks":    object{"BeforeTool": []object{}, "AfterTool": []object{}},
				"tools":    object{"sandbox": "docker"},
				"security": object{"environmentVariableRedaction": object{"enabled": true, "blocked": []string{"GEMINI_CLI_IN_SHELL"}}},
			})
		},
	}
}

func (f *fixture) getGeminiSettingsPath() string {
	return filepath.Join(f.Home, ".gemini", "settings.json")
}

func (f *fixture) writeGeminiSettings(hooks object) {
	settings := object{
		"security": object{"auth": object{"selectedType": "gemini-api-key"}}, "model": object{"name": "gemini-2.5-pro"},
		"general": object{"enableAutoUpdate": false, "enableAutoUpdateNotification": false},
		"privacy": object{"usageStatisticsEnabled": false},
		"context": object{"fileFiltering": object{"respectGitIgnore": false}},
	}
	if hooks != nil {
		settings["hooks"] = hooks
	}
	f.writeJSON(f.getGeminiSettingsPath(), settings)
}
