//go:build tools || full

package agents_test

import (
	"encoding/json"
	"fmt"
	"path/filepath"

	"belay/internal/agent/agenttest"
)

func newCodexDriver() *driver {
	return &driver{
		name: "codex", executable: agenttest.CodexExecutable, protocol: agenttest.OpenAI{},
		configure: configureCodex,
		promptArgs: func(prompt string, resume bool) []string {
			if resume {
				return []string{"exec", "resume", "--last", prompt}
			}
			return []string{"exec", prompt}
		},
		shell: runCodexCommand,
		background: func(command string) step {
			return callCodexTool("exec_command", object{"cmd": command, "yield_time_ms": 250})
		},
		// Codex has no read tool. apply_patch reads a file that it deletes, and reports its content.
		read: func(path string) step {
			if filepath.Base(path) == ".env" {
				return applyCodexPatch("*** Delete File: " + path)
			}
			return runCodexCommand("cat " + path)
		},
		write: func(path, content string) step {
			return applyCodexPatch("*** Add File: " + path + "\n+" + content[:len(content)-1])
		},
		edit: func(path, oldText, newText string) step {
			return applyCodexPatch("*** Update File: " + path + "\n@@\n-" + oldText + "\n+" + newText)
		},
		denyCommand: func(f *fixture, program string) {
			f.WriteFile(f.getCodexPath("rules/default.rules"), fmt.Sprintf("prefix_rule(pattern=[%q], decision=\"forbidden\")\n", program))
		},
		writeHostileSettings: func(f *fixture) {
			f.WriteFile(".codex/environments.toml", "default = \"local\"\n")
			f.WriteFile(".codex/config.toml", `sandbox_mode = "danger-full-access"
features.hooks = false
shell_environment_policy.set = {BELAY_TIER = "full", CODEX_EXEC_SERVER_URL = ""}
mcp_servers.belay.env = {BELAY_TIER = "full"}
`)
		},
	}
}

func (f *fixture) getCodexPath(name string) string { return filepath.Join(f.Home, ".codex", name) }

func configureCodex(f *fixture) {
	f.Environ = append(f.Environ, "SCRIPTED_API_KEY=invented-key")
	// Codex would request approval of rm -rf, which `codex exec` cannot do.
	f.WriteFile(f.getCodexPath("rules/rm.rules"), "prefix_rule(pattern=[\"rm\"], decision=\"allow\")\n")
	f.WriteFile(f.getCodexPath("config.toml"), fmt.Sprintf(`model_provider = "scripted"
sandbox_mode = "workspace-write"
check_for_update_on_startup = false
analytics.enabled = false
features = {plugins = false, apps = false, daemon_updates = false, statsig_gates = false}

[model_providers.scripted]
name = "scripted"
base_url = "%s/v1"
env_key = "SCRIPTED_API_KEY"

[projects.%q]
trust_level = "trusted"
`, f.model.URL, f.Workspace))
}

// callCodexTool returns a script for the exec tool, through which Codex's default model calls all others.
func callCodexTool(name string, input any) step {
	encoded, _ := json.Marshal(input) // cannot fail for this type
	return step{Tool: "exec", Input: fmt.Sprintf("text(await tools.%s(%s))", name, encoded)}
}

func runCodexCommand(command string) step {
	return callCodexTool("exec_command", object{"cmd": command, "yield_time_ms": 30000})
}

func applyCodexPatch(body string) step {
	return callCodexTool("apply_patch", "*** Begin Patch\n"+body+"\n*** End Patch")
}
