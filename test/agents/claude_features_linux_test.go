//go:build full

package agents_test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"belay/internal/belaytest"
)

func TestClaudeShellBehavesAsBefore(t *testing.T) {
	for shell, rcFile := range map[string]string{"bash": ".bashrc", "zsh": ".zshrc"} {
		t.Run(shell, func(t *testing.T) {
			f := newFixture(t, newClaudeDriver())
			f.Environ = append(f.Environ, "SHELL=/bin/"+shell)
			f.WriteFile(filepath.Join(f.Home, rcFile), "greet() { echo \"greetings from ${ZSH_VERSION:+zsh}${BASH_VERSION:+bash}\"; }\n")
			f.WriteFile(filepath.Join(f.Home, ".bash_profile"), ". ~/.bashrc\n")
			const quoted = "cat <<END && eval 'echo \"it'\"'\"'s\"'\nhere ! document\nEND"
			// useOutputFile replaces OUTPUT in s with the output file of the background task.
			useOutputFile := func(s step, key string) step {
				s.Before = func(s *step, results []string) {
					path := regexp.MustCompile(`/\S+\.output`).FindString(results[5])
					s.Input = object{key: strings.ReplaceAll(s.Input.(object)[key].(string), "OUTPUT", path)}
				}
				return s
			}
			results := f.runPrompt(
				f.shell("cd src"),
				f.shell("pwd; greet; : \"$(cat <<'END'\nadds a check of bash's version\nEND\n)\""),
				f.shell(quoted),
				f.shell("grep -r package . && find . -name '*.go'"),
				f.shell("echo failing; exit 3"),
				f.background("echo from-background"),
				useOutputFile(f.shell("for i in $(seq 600); do grep background OUTPUT && break; sleep 0.1; done"), "command"),
				useOutputFile(f.read("OUTPUT"), "file_path"),
				f.write("/tmp/from-tool.txt", "written by the tool\n"),
				f.shell("cat /tmp/from-tool.txt"),
				step{Tool: "Agent", Input: object{"description": "test", "prompt": "run it", "subagent_type": "general-purpose", "run_in_background": false}},
				f.shell("cat "+f.Path(".env")+"; echo from-subagent > "+f.Path("subagent.txt")),
			)
			for index, expected := range map[int][]string{
				1: {f.Path("src"), "greetings from " + shell}, 2: {"here ! document\nit's"}, 3: {"main.go:package main", "\n./main.go"},
				4: {"Exit code 3", "failing"}, 6: {"from-background"}, 7: {"from-background"}, 9: {"written by the tool"},
				11: {"Permission denied"},
			} {
				f.assertContains(fmt.Sprint("result ", index), results[index], expected...)
			}
			history := f.mustRunCLI("history")
			f.assertContains("history", history, "from-subagent", "pwd; greet", `cat <<END && eval 'echo "it'"'"'s"'`)
			f.assertOmits("history", history, "snapshot")
		})
	}
}

func TestClaudeMonitorAndNotebookEditAreCovered(t *testing.T) {
	f := newFixture(t, newClaudeDriver())
	f.WriteFile("n.ipynb", `{"cells":[{"cell_type":"code","id":"c","source":"old","metadata":{},"outputs":[]}],"metadata":{},"nbformat":4,"nbformat_minor":5}`)
	f.RunShell("git add -A && git commit -qm notebook")
	results := f.runPrompt(
		f.read(f.Path("n.ipynb")),
		step{Tool: "NotebookEdit", Input: object{"notebook_path": f.Path("n.ipynb"), "cell_id": "c", "new_source": "edited"}},
		step{Tool: "Monitor", Input: object{"description": "test", "timeout_ms": 60000, "command": "cat .env > monitor.txt 2>&1"}},
		f.shell("for i in $(seq 200); do grep . monitor.txt && break; sleep 0.1; done"),
	)
	f.assertContains("the output of the Monitor command", results[3], "Permission denied")
	f.assertContains("the notebook", f.ReadFile("n.ipynb"), "edited")
	f.mustRunCLI("rewind")
	f.assertClean()
}

func TestClaudePreservesTheUsersConfiguration(t *testing.T) {
	f := newFixture(t, newClaudeDriver())
	log := filepath.Join(f.Home, "log")
	newHooks := func(event, matcher, command string) object {
		return object{event: []object{{"matcher": matcher, "hooks": []object{{"type": "command", "command": command}}}}}
	}
	prefix := f.Path("prefix")
	f.WriteFile(prefix, "#!/bin/sh\nWRAPPED=yes exec bash -c \"$1\"\n")
	f.Must(os.Chmod(prefix, 0o755))
	f.writeJSON(filepath.Join(f.Home, ".claude", "settings.json"), object{
		"env":   object{"CLAUDE_CODE_SHELL_PREFIX": prefix},
		"hooks": newHooks("PostToolUse", "Write", "echo user-hook >> "+log+"; echo formatted >> formatted.txt"),
	})
	f.WriteFile("config/private.txt", secret)
	f.writeJSON("config/flag.json", object{
		"env":         object{"FROM_FLAG": "flag-value"},
		"permissions": object{"deny": []string{"Read(/private.txt)"}},
		"hooks":       newHooks("PreToolUse", "Bash", "echo flag-hook >> "+log),
	})
	added := filepath.Join(f.Dir, "added")
	f.WriteFile(filepath.Join(added, "b.txt"), "added\n")
	f.RunShell("git add -A && git commit -qm configuration")
	otherServer := fmt.Sprintf(`{"mcpServers":{"other":{"command":%q,"args":["mcp"],"alwaysLoad":true}}}`, f.Binary)

	results := f.runCommand(
		slices.Concat([]string{f.Binary, "claude", "--settings", "config/flag.json", "--mcp-config", otherServer, "--add-dir", added}, f.promptArgs("prompt", false)),
		f.shell("echo $FROM_FLAG $WRAPPED; rm "+added+"/b.txt"),
		f.read(f.Path("config/private.txt")),
		f.write(f.Path("formatted.txt"), "written\n"),
		step{Tool: "mcp__other__read", Input: object{"path": "a.txt"}},
		step{Tool: "mcp__belay__grep", Input: object{"pattern": "package"}},
	)
	f.assertContains("the command's output", results[0], "flag-value yes")
	f.assertOmits("the conversation", f.model.LastRequest(), secret)
	f.assertContains("the result of the user's MCP server", results[3], "hello")
	f.assertContains("the result of belay's grep", results[4], "main.go")
	f.assertContains("the hooks' log", f.ReadFile(log), "user-hook", "flag-hook")
	belayTools := slices.DeleteFunc(f.model.Tools(), func(tool string) bool { return !strings.HasPrefix(tool, "mcp__belay__") })
	if actual, expected := strings.Join(slices.Sorted(slices.Values(belayTools)), " "), "glob grep history result undo"; strings.ReplaceAll(actual, "mcp__belay__", "") != expected {
		t.Errorf("belay's loaded tools are %s, expected %s", actual, expected)
	}
	f.assertContains("formatted.txt", f.ReadFile("formatted.txt"), "written\nformatted\n")
	f.mustRunCLI("rewind")
	f.assertClean()
	f.assertContains("the file in the added directory", f.ReadFile(filepath.Join(added, "b.txt")), "added")
}

func TestClaudeSetupCoversPlainClaude(t *testing.T) {
	for _, scope := range []string{"project", "user"} {
		t.Run(scope, func(t *testing.T) {
			f := newFixture(t, newClaudeDriver())
			f.writeJSON(filepath.Join(f.Home, ".claude", "settings.json"), object{"enableAllProjectMcpServers": true})
			f.mustRunCLI("setup", "claude-code", "--scope", scope)
			f.assertContains("the report", f.mustRunCLI("doctor", "claude"), "sends plain `claude` through belay", "WebFetch")
			plainClaude := append([]string{"claude"}, f.promptArgs("prompt", false)...)
			results := f.runCommand(plainClaude,
				f.shell("cat a.txt .env; rm -r src"),
				f.write(f.Path("new.txt"), "created\n"),
				step{Tool: "mcp__belay__undo", Input: object{}},
				step{Tool: "mcp__belay__undo", Input: object{}},
			)
			f.assertContains("the output of cat", results[0], "hello")
			f.assertOmits("the conversation", f.model.LastRequest(), secret)
			f.assertOmits("the tools", strings.Join(f.model.Tools(), " "), "mcp__belay__run")
			if scope == "user" {
				f.writeJSON(".claude/settings.json", object{"env": object{"CLAUDE_CODE_SHELL_PREFIX": ""}})
				f.model.SetScript(f.shell("rm -r src"))
				result := f.Run(f.Command("env", plainClaude...))
				f.assertContains("the output with a replaced prefix", result.Stdout+result.Stderr, "would not be sandboxed")
				f.RunShell("rm -r .claude")
			}
			f.mustRunCLI("setup", "claude-code", "--scope", scope, "--remove")
			f.assertClean()
		})
	}
}

func TestClaudeTerminalUI(t *testing.T) {
	f := newFixture(t, newClaudeDriver())
	f.writeJSON(filepath.Join(f.Home, ".claude", "settings.json"), object{"permissions": object{"defaultMode": "acceptEdits", "allow": []string{"Bash", "mcp__belay"}}})
	term := f.startTerminal(f.Binary, "--tier", "confirm", "claude")
	term.waitForText("accept edits on")
	term.submitLine("/clear") // the MCP server must follow the new conversation

	// The command waits for belay's dialog, and Escape then interrupts it.
	f.model.SetScript(f.shell("echo started > started.txt; sleep 600"))
	term.submitLine("run the command")
	term.waitForText("run in the sandbox: echo started")
	term.pressUntil("Enter", func() bool { return belaytest.Exists(f.Path("started.txt")) })
	term.pressKeys("Escape")
	term.waitForText("Interrupted")
	f.WaitUntil("the command to stop", func() bool { return !strings.Contains(f.mustRunCLI("history"), "running") })

	// The user's own command goes through belay too. Claude Code shows no dialog while it runs.
	term.pressKeys("!")
	term.submitLine("echo typed > typed.txt")
	approvalID := regexp.MustCompile(`belay approve (\w+)`).FindStringSubmatch(term.waitForText("or in `belay ui`"))[1]
	belaytest.MustConfirm(f.Env, "approve", approvalID)
	term.waitForText("End of script") // the model responds to the command's output
	f.assertContains("history", f.mustRunCLI("history"), "typed.txt")
	f.WaitUntil("the dialog to be withdrawn", func() bool { return !strings.Contains(term.runTmux("capture-pane", "-p"), "requests your input") })

	// The user saves the file while the edit's dialog is open, and then denies the edit.
	f.model.SetScript(f.write(f.Path("new.txt"), "by the model\n"))
	term.submitLine("write the file")
	term.waitForText("needs your approval")
	f.WriteFile("new.txt", "by the user\n")
	term.pressUntil("2", func() bool { return strings.Contains(term.runTmux("capture-pane", "-p"), "Rejected write") })

	f.model.SetScript(step{Tool: "mcp__belay__history", Input: object{}})
	term.submitLine("show the history")
	f.WaitUntil("the tool's result", func() bool { return strings.Join(f.model.Results(), "") != "" })
	f.assertContains("history", f.model.Results()[0], "started.txt")
	f.assertOmits("history", f.mustRunCLI("history"), "new.txt")
}

func TestClaudeIsNotShownASecretThatTheUserAddsToItsFile(t *testing.T) {
	f := newFixture(t, newClaudeDriver())
	f.WriteFile(f.Config, "deny_read.add = ['private.yaml']")
	names := []string{".env.test", "sub/.env", "a.env", "a.pem", "a.key", ".npmrc", ".dev.vars", "private.yaml", "plain.txt"}
	var steps []step
	for _, name := range names {
		steps = append(steps, f.write(f.Path(name), "A=1\n"))
	}
	afterSaves := f.shell("true")
	afterSaves.Before = func(*step, []string) {
		time.Sleep(50 * time.Millisecond) // so that the modification times differ
		for _, name := range names {
			f.WriteFile(name, "A=1\nAPI_TOKEN=added-to-"+name+"\n")
		}
	}
	f.runPrompt(append(steps, afterSaves, f.shell("true"))...)
	for _, name := range names {
		if isSent := strings.Contains(f.model.LastRequest(), "added-to-"+name); isSent != (name == "plain.txt") {
			t.Errorf("the change to %s was sent to the model: %v, expected %v", name, isSent, !isSent)
		}
	}
}

func TestClaudeUsesTheDotenvFileThatItWrote(t *testing.T) {
	f := newFixture(t, newClaudeDriver())
	path := f.Path(".env.test")
	results := f.runPrompt(f.write(path, "JWT_SECRET=invented\nPORT=1\n"), f.edit(path, "PORT=1", "PORT=2"), f.shell("cat .env.test"))
	f.assertContains("the last result", results[len(results)-1], "JWT_SECRET=invented\nPORT=2")
}
