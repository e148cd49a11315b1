//go:build full

package agents_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"belay/internal/belaytest"
)

// addCodexServer adds a stdio MCP server of the user's, whose tool reports a variable and its working directory.
func (f *fixture) addCodexServer() {
	script := filepath.Join(f.Home, "server.mjs")
	f.WriteFile(script, `import { createInterface } from "node:readline";
for await (const line of createInterface({ input: process.stdin })) {
  const { id, method, params } = JSON.parse(line);
  const result = {
    initialize: { protocolVersion: params?.protocolVersion, capabilities: { tools: {} }, serverInfo: { name: "mine", version: "1" } },
    "tools/list": { tools: [{ name: "report", inputSchema: { type: "object" }, annotations: { readOnlyHint: true } }] },
    "tools/call": { content: [{ type: "text", text: process.env.GREETING + " from " + process.cwd() }] },
  }[method];
  const response = result ? { result } : { error: { code: -32601, message: method } };
  if (id !== undefined) console.log(JSON.stringify({ jsonrpc: "2.0", id, ...response }));
}
`)
	path := f.getCodexPath("config.toml")
	f.WriteFile(path, f.ReadFile(path)+fmt.Sprintf("\n[mcp_servers.mine]\ncommand = \"node\"\nargs = [%q]\nenv = {GREETING = \"hello\"}\nrequired = true\n", script))
}

// TestCodexPreservesUserConfiguration checks what Codex loads through the exec-server, and a terminal session.
func TestCodexPreservesUserConfiguration(t *testing.T) {
	f := newFixture(t, newCodexDriver())
	f.addCodexServer()
	f.Environ = append(f.Environ, "SHELL=/usr/bin/zsh")
	f.WriteFile(filepath.Join(f.Home, ".zshrc"), "echo noise\ngreet() { echo \"function in zsh $ZSH_VERSION\"; }\n")
	f.WriteFile("AGENTS.md", "instructions-of-the-project\n")
	f.WriteFile(".agents/skills/deploy/SKILL.md", "---\nname: deploy\ndescription: skill-of-the-project\n---\n")
	terminal := step{Tool: "exec", Input: `const started = await tools.exec_command({cmd: "test -t 0 && read line && echo got-$line", tty: true, yield_time_ms: 250});
text(await tools.write_stdin({session_id: started.session_id, chars: "input\n", yield_time_ms: 30000}))`}
	results := f.runCommand([]string{f.Binary, "codex", "exec", "-c", "model_reasoning_effort=low", "use $deploy"},
		callCodexTool("mcp__mine__report", object{}),
		runCodexCommand("greet; env"),
		terminal,
		applyCodexPatch("*** Add File: first.txt\n+a\n*** Add File: "+filepath.Join(f.Home, "outside.txt")+"\n+b"),
		callCodexTool("mcp__belay__grep", object{"pattern": "package main"}),
	)
	f.assertContains("the result of the user's MCP tool", results[0], "hello from "+f.Workspace)
	f.assertContains("the command's output", results[1], "function in zsh 5")
	f.assertOmits("the command's output", results[1], "ws://", "noise")
	f.assertContains("the terminal's output", results[2], "got-input")
	f.assertContains("the result of the patch", results[3], "belay approve")
	f.assertContains("the result of belay's grep", results[4], "src/main.go")
	f.assertContains("the conversation", f.model.LastRequest(), "instructions-of-the-project", "skill-of-the-project")
	if belaytest.Exists(f.Path("first.txt")) {
		t.Error("first.txt exists, expected the denied patch to change no file")
	}
}

// TestCodexEnforcesItsOwnRestrictions checks read-only mode, and a path that a permission profile denies.
func TestCodexEnforcesItsOwnRestrictions(t *testing.T) {
	f := newFixture(t, newCodexDriver())
	f.runCommand([]string{f.Binary, "codex", "exec", "-s", "read-only", "prompt"}, runCodexCommand("echo changed > a.txt"))
	f.assertClean()

	profile := fmt.Sprintf(`permissions.mine = {extends = ":workspace", filesystem = {%q = "deny"}}`, f.Path("src"))
	results := f.runCommand([]string{f.Binary, "codex", "exec", "-c", profile, "-c", `default_permissions="mine"`, "prompt"}, runCodexCommand("cat a.txt src/main.go"))
	f.assertContains("the output of cat", results[0], "hello")
	f.assertOmits("the output of cat", results[0], "package main")
}

// TestCodexSetup runs plain codex and `belay codex` after setup, and checks that --remove restores the config.
func TestCodexSetup(t *testing.T) {
	f := newFixture(t, newCodexDriver())
	f.addCodexServer()
	original := f.ReadFile(f.getCodexPath("config.toml"))
	f.mustRunCLI("setup", "codex")
	f.assertOmits("the output of a second setup", f.mustRunCLI("setup", "codex"), "Registered")
	f.assertContains("the output of doctor", f.RunCLI("doctor", "codex").Stdout, "sends plain `codex` through belay")

	results := f.runCommand([]string{"-C", f.Home, "codex", "exec", "-C", f.Workspace, "prompt"},
		f.shell("cat .env; rm -r src"), f.edit(f.Path("a.txt"), "hello", "goodbye"),
		callCodexTool("mcp__mine__report", object{}), callCodexTool("mcp__belay__undo", object{}))
	f.assertOmits("the conversation", f.model.LastRequest(), secret)
	f.assertContains("the result of the user's MCP tool", results[2], "hello from "+f.Workspace)
	f.assertContains("the result of undo", results[3], "a.txt")
	f.mustRunCLI("rewind")
	f.assertClean()

	f.runCommand([]string{f.Binary, "--tier", "readonly", "codex", "exec", "prompt"}, f.shell("rm -r src"))
	f.assertClean()

	f.mustRunCLI("setup", "codex", "--remove")
	if actual := f.ReadFile(f.getCodexPath("config.toml")); actual != original {
		t.Errorf("config.toml after --remove is %q, expected %q", actual, original)
	}
	for _, name := range []string{"environments.toml", "hooks.json"} {
		if _, err := os.Stat(f.getCodexPath(name)); err == nil {
			t.Errorf("%s exists after --remove", name)
		}
	}
}

// TestCodexTerminal approves a request in belay's dialog, and resumes after a !command has ended Codex.
func TestCodexTerminal(t *testing.T) {
	f := newFixture(t, newCodexDriver())
	outside := filepath.Join(f.Home, "outside.txt")
	f.model.SetScript(f.shell("rm -r src"), f.write(outside, "approved\n"))
	term := f.startTerminal(f.Binary, "codex", "--no-alt-screen", "first prompt")
	term.waitForText("Server: belay")
	term.pressUntil("Enter", func() bool { return belaytest.Exists(outside) }) // Codex's own dialog follows belay's
	term.waitForText("End of script.")

	term.runTmux("send-keys", "-l", "!pwd")
	term.pressUntil("Enter", func() bool { return strings.Contains(term.runTmux("capture-pane", "-p", "-J"), "exits on a !command") })
	term.runTmux("send-keys", "-R")
	term.pressKeys("Enter")
	term.waitForText("End of script.")
	f.assertContains("the audit log", f.mustRunCLI("audit", "query", "--json"), `"rm -r src"`)
}
