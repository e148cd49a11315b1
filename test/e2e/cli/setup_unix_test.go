//go:build unix

package cli_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"belay/internal/belaytest"
)

func TestSetupAddsAndRemovesEachClientConfig(t *testing.T) {
	t.Parallel()
	env := belaytest.New(t, belaytest.Unprivileged)
	env.RunShell("git init -q; mkdir sub")
	belaytest.AddToPath(env)
	setup := func(args ...string) belaytest.Result {
		command := env.Command(env.Binary, append([]string{"setup"}, args...)...)
		command.Dir = env.Path("sub")
		return env.Run(command)
	}
	for client, expected := range map[string][2]string{
		"claude-code": {".mcp.json", `{"mcpServers":{"belay":{"type":"stdio","command":"belay","args":["mcp"]}}}`},
		"cursor":      {".cursor/mcp.json", `{"mcpServers":{"belay":{"type":"stdio","command":"belay","args":["mcp","--workspace","${workspaceFolder}"]}}}`},
		"vscode":      {".mcp.json", `{"mcpServers":{"belay":{"type":"stdio","command":"belay","args":["mcp"]}}}`},
		"copilot":     {".mcp.json", `{"mcpServers":{"belay":{"type":"stdio","command":"belay","args":["mcp"]}}}`},
		"gemini":      {".gemini/settings.json", `{"mcpServers":{"belay":{"command":"belay","args":["mcp"],"env":{"BELAY_AGENT":"gemini"}}},"hooks"`},
		"opencode":    {"opencode.json", `{"mcp":{"belay":{"type":"local","command":["belay","mcp"]}}}`},
		"codex":       {filepath.Join(env.Home, ".codex/config.toml"), `[mcp_servers.belay]`},
	} {
		before := env.Digest(env.Dir)
		belaytest.AssertExit(t, setup(client, "--dry-run"), 0, "+++ "+env.Path(expected[0]), "nothing was changed")
		if diff := cmp.Diff(before, env.Digest(env.Dir)); diff != "" {
			t.Errorf("a dry run for %s changed files: %s", client, diff)
		}
		belaytest.AssertExit(t, setup(client), 0, "Registered", "now go through belay", "belay allow --packages")
		if actual := strings.Join(strings.Fields(env.ReadFile(expected[0])), ""); !strings.HasPrefix(actual, expected[1]) {
			t.Errorf("config file %s contains %s, expected the client's server entry", expected[0], actual)
		}
		belaytest.AssertExit(t, setup(client), 0, "already")
		belaytest.AssertExit(t, setup(client, "--remove"), 0, "Removed")
		belaytest.AssertExit(t, setup(client, "--scope", "user"), 0, "Registered")
		belaytest.AssertExit(t, setup(client, "--scope", "user", "--remove"), 0, "Removed")
		env.Must(os.RemoveAll(env.State)) // it has the scripts that a running client may still use
		if diff := cmp.Diff(before, env.Digest(env.Dir)); diff != "" {
			t.Errorf("setup --remove left changes for %s: %s", client, diff)
		}
	}
	belaytest.AssertExit(t, setup("deepseek"), 0, "@deepseek-ai/dsh-mcp-client", `args: ["mcp"]`)
	belaytest.AssertExit(t, setup("emacs"), 2, "claude-code, codex")
	belaytest.AssertExit(t, setup("gemini", "--", "--cod"), 2, "unknown flag: --cod")
}

func TestSetupFollowsTheUsersLinksButNotAProjects(t *testing.T) {
	t.Parallel()
	env := belaytest.New(t)
	env.RunShell(`mkdir ~/.cursor; echo '{}' > ~/dotfile; chmod 600 ~/dotfile; ln -s ../dotfile ~/.cursor/mcp.json; ln -s ~/dotfile .mcp.json`)
	belaytest.AssertExit(t, env.RunCLI("setup", "claude-code"), 1, "resolves outside the project")
	belaytest.AssertExit(t, env.RunCLI("setup", "cursor", "--scope", "user"), 0)
	env.RunShell(`test -L ~/.cursor/mcp.json; grep -q belay ~/dotfile; ls -l ~/dotfile | grep -q '^-rw-------'`)
}

func TestSetupRemovePreservesUserDirectories(t *testing.T) {
	t.Parallel()
	env := belaytest.New(t)
	env.RunShell(`mkdir ~/codex ~/dotfiles .vscode; ln -s dotfiles ~/.cursor; touch .vscode/settings.json`)
	env.Environ = append(env.Environ, "CODEX_HOME="+env.Home+"/codex")
	before := env.Digest(env.Dir)
	for client, scope := range map[string]string{"codex": "user", "cursor": "user", "vscode": "project"} {
		belaytest.AssertExit(t, env.RunCLI("setup", client, "--scope", scope), 0, "Registered")
		belaytest.AssertExit(t, env.RunCLI("setup", client, "--scope", scope, "--remove"), 0, "Removed")
	}
	if diff := cmp.Diff(before, env.Digest(env.Dir)); diff != "" {
		t.Error(diff)
	}
}

func TestSetupEditsAnEntryInTheVSCodeConfigFile(t *testing.T) {
	t.Parallel()
	env := belaytest.New(t)
	env.WriteFile(".vscode/mcp.json", `{"servers": {"belay": {"type": "stdio", "command": "old", "args": ["mcp", "--tier=readonly"]}}}`)
	belaytest.AssertExit(t, env.RunCLI("setup", "vscode"), 0, ".vscode/mcp.json")
	env.RunShell(`test ! -e .mcp.json; grep -q readonly .vscode/mcp.json; ! grep -q '"old"' .vscode/mcp.json`)
	belaytest.AssertExit(t, env.RunCLI("setup", "vscode", "--remove"), 0, "Removed")
	env.RunShell(`! grep -rqs belay .vscode .github`)
}
