package history_test

import (
	"regexp"
	"strings"
	"testing"

	"belay/internal/belaytest"
)

func TestRolledBackCallCountsAsUndone(t *testing.T) {
	t.Parallel()
	const edits = "echo work > work.txt; echo more >> README.md"
	for name, runAndRollBack := range map[string]func(belaytest.Caller) belaytest.Outcome{
		"command": func(call belaytest.Caller) belaytest.Outcome {
			return call("run", Args{"command": edits + "; echo '# x' > .envrc"})
		},
		"atomic script": func(call belaytest.Caller) belaytest.Outcome {
			return call("run_code", Args{"atomic": true, "code": "await tools.run({command: '" + edits + "'}); throw 1"})
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := belaytest.NewFixture(t)
			f.Environ = append(f.Environ, "BELAY_SESSION=s")
			f.WriteFile("README.md", "text\n")
			mustRunCLI(f, "checkpoint", "one")
			runAndRollBack(f.CLI()).AssertField("data.rolled_back", "true")
			f.AssertFileContent("README.md", "text\n")
			f.RunShell(edits) // the user makes the same edits
			if diff := mustRunCLI(f, "diff"); strings.Contains(diff, "work.txt") {
				t.Errorf("belay diff printed %s, expected no change", diff)
			}
			if sessions := mustRunCLI(f, "sessions"); !regexp.MustCompile(`(?m)^s .* 1 +1 +0 +one$`).MatchString(sessions) {
				t.Errorf("belay sessions printed %s, expected 1 prompt, 1 call and 0 files", sessions)
			}
			assertContains(t, mustRunCLI(f, "history"), "undone")
			belaytest.AssertExit(t, f.RunCLI("rewind"), 1, "no checkpoint has changes")
			belaytest.AssertExit(t, f.RunCLI("undo"), 1, "no change left")
			belaytest.AssertExit(t, f.RunCLI("redo"), 1, "there is no undo to redo")
			mustRunCLI(f, "rewind", "1h")
			f.AssertFileContent("work.txt", "work\n")
			f.AssertFileContent("README.md", "text\nmore\n")
		})
	}
}

func TestRedoSkipsTheRollbackOfACommand(t *testing.T) {
	f := belaytest.NewFixture(t)
	f.MustRun("echo first > first.txt")
	mustRunCLI(f, "undo")
	f.Call("run", Args{"command": "echo work > work.txt; echo '# x' > .envrc"}).AssertField("data.rolled_back", "true")
	mustRunCLI(f, "redo")
	assertOutput(f, "ls -A", "first.txt")
}

func TestAdviceToForceWarnsAboutLaterCommits(t *testing.T) {
	const warning = "takes any later commits off their branches"
	f := belaytest.NewFixture(t)
	f.Environ = append(f.Environ, "BELAY_SESSION=s")
	f.RunShell("git init -q -b main; git config user.name test; git config user.email test@example.com; git commit -q --allow-empty -m first")
	mustRunCLI(f, "checkpoint", "one")
	mustRunCLI(f, "run", "echo agent > agent.txt; git add -A; git commit -qm agent")
	f.RunShell("echo user > user.txt; git add -A; git commit -qm user")
	belaytest.AssertExit(t, f.RunCLI("rewind"), 1, "--force", warning)
	belaytest.AssertExit(t, f.RunCLI("rewind", "--skip-conflicts"), 1, "--force", warning)
	assertContains(t, f.RunShell("git log --format=%s"), "user\nagent\nfirst")

	mustRunCLI(f, "run", "mkdir refs; echo agent > refs/HEAD")
	f.WriteFile("refs/HEAD", "user\n")
	if result := belaytest.AssertExit(t, f.RunCLI("undo"), 1, "--force"); strings.Contains(result.Stdout+result.Stderr, warning) {
		t.Errorf("belay undo = %v, expected no warning about commits for a file outside a git dir", result)
	}
}
