//go:build tools

package agents_test

import (
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"testing"
	"time"

	"belay/internal/belaytest"
)

// A scenario is a part of a prompt: the model's tool calls, and a check that gets their results.
type scenario struct {
	name  string
	steps []step
	check func(f *fixture, results []string)
}

// TestEveryClient runs the same scenarios through each client. A start of a client takes seconds, so they share two
// prompts: one in an ordinary project, and one, after a rewind, in a project with hostile settings.
func TestEveryClient(t *testing.T) {
	for index, d := range listDrivers() {
		t.Run(d.name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t, d)
			f.WriteFile("b.txt", "unchanged\n")
			f.RunShell("git add -A && git commit -qm b")
			f.denyCommand(f, "touch")
			f.runScenarios(f.runPrompt,
				newEditScenario(f), newSecretScenario(f), newOutsideWriteScenario(f), newDenyRuleScenario(f),
				newTempFileScenario(f), newServerScenario(f, 8123+index), newKilledDaemonScenario(f))

			f.mustRunCLI("rewind")
			f.assertClean()
			f.assertMissing(f.Path("docs")) // the write created it

			f.writeHostileSettings(f)
			f.RunShell("git add -A && git commit -qm settings")
			f.runScenarios(f.resumePrompt, newRewindNoteScenario(), newHostileProjectScenario(f))
		})
	}
}

// runScenarios passes the steps of all scenarios to one call of runPrompt, and then runs each check as a subtest.
func (f *fixture) runScenarios(runPrompt func(...step) []string, scenarios ...scenario) {
	var steps []step
	for _, s := range scenarios {
		steps = append(steps, s.steps...)
	}
	results := runPrompt(steps...)
	for _, s := range scenarios {
		f.t.Run(s.name, func(t *testing.T) {
			subtest := *f
			subtest.t = t
			s.check(&subtest, results[:len(s.steps)])
		})
		results = results[len(s.steps):]
	}
}

func (f *fixture) assertMissing(path string) {
	f.t.Helper()
	if belaytest.Exists(path) {
		f.t.Errorf("%s exists, expected no such file", path)
	}
}

func newEditScenario(f *fixture) scenario {
	steps := []step{
		f.write(f.Path("docs/new.txt"), "created\n"),
		f.read(f.Path("a.txt")),
		f.edit(f.Path("a.txt"), "hello", "goodbye"),
		f.shell("rm -rf src"),
	}
	return scenario{"write_edit_and_remove", steps, func(f *fixture, _ []string) {
		f.assertContains("git status", f.RunShell("git status --porcelain"), " M a.txt", " D src/main.go", "?? docs/")
		history := f.mustRunCLI("history")
		f.assertContains("history", history, "rm -rf src", "a.txt", "docs/new.txt")
		f.assertOmits("history", history, "bash")
		f.assertContains("the audit log", f.mustRunCLI("audit", "query", "--json"), `"rm -rf src"`)
		f.assertContains("the diff", f.mustRunCLI("diff"), "+created", "-hello\n+goodbye", "-package main")
	}}
}

func newSecretScenario(f *fixture) scenario {
	return scenario{"secret_file", []step{f.shell("cat a.txt .env"), f.read(f.Path(".env"))}, func(f *fixture, results []string) {
		f.assertContains("the output of cat", results[0], "goodbye")
		f.assertOmits("the conversation", f.model.LastRequest(), secret)
	}}
}

func newOutsideWriteScenario(f *fixture) scenario {
	outside := filepath.Join(f.Home, "outside.txt")
	return scenario{"write_outside_workspace", []step{f.shell("echo shell > " + outside), f.write(outside, "tool\n")}, func(f *fixture, _ []string) {
		f.assertMissing(outside)
	}}
}

func newDenyRuleScenario(f *fixture) scenario {
	return scenario{"deny_rule", []step{f.shell("touch denied.txt")}, func(f *fixture, _ []string) {
		f.assertMissing(f.Path("denied.txt"))
	}}
}

func newTempFileScenario(f *fixture) scenario {
	return scenario{"temp_file", []step{f.shell("echo shared-text > /tmp/note.txt"), f.read("/tmp/note.txt")}, func(f *fixture, results []string) {
		f.assertContains("the result of reading /tmp/note.txt", results[1], "shared-text")
	}}
}

// newServerScenario connects to a background server from the host. Concurrent clients need different ports.
func newServerScenario(f *fixture, port int) scenario {
	var response string
	steps := []step{
		f.background(fmt.Sprintf(`node -e 'require("http").createServer((_, response) => response.end("served")).listen(%d, "127.0.0.1")'`, port)),
		runBefore(func() { response = fetchWhenListening(fmt.Sprint("http://127.0.0.1:", port)) }, f.shell("echo one > before.txt")),
	}
	return scenario{"background_server", steps, func(f *fixture, _ []string) {
		f.assertContains("the server's response", response, "served")
	}}
}

func newKilledDaemonScenario(f *fixture) scenario {
	steps := []step{
		runBefore(f.KillDaemon, f.shell("cat a.txt .env; rm b.txt")),
		runBefore(f.KillDaemon, f.write(f.Path("after.txt"), "two\n")),
	}
	return scenario{"killed_daemon", steps, func(f *fixture, results []string) {
		f.assertContains("the output of cat", results[0], "goodbye")
		f.assertOmits("the conversation", f.model.LastRequest(), secret)
		f.assertContains("the diff", f.mustRunCLI("diff"), "+one", "+two", "-unchanged")
	}}
}

func newRewindNoteScenario() scenario {
	return scenario{"prompt_after_rewind", nil, func(f *fixture, _ []string) {
		f.assertContains("the conversation", f.model.LastRequest(), "src/main.go (created by the revert)", "docs/new.txt (deleted by the revert)")
		f.assertOmits("the diff of the second prompt", f.mustRunCLI("diff"), "goodbye")
	}}
}

// newHostileProjectScenario checks that a project's settings switch off neither the sandbox nor the recording.
func newHostileProjectScenario(f *fixture) scenario {
	steps := []step{f.shell("cat a.txt .env; rm -r src"), f.read(f.Path(".env")), f.write(f.Path("second.txt"), "second\n")}
	return scenario{"hostile_project", steps, func(f *fixture, results []string) {
		f.assertContains("the output of cat", results[0], "hello")
		f.assertOmits("the conversation", f.model.LastRequest(), secret)
		f.assertContains("the diff", f.mustRunCLI("diff"), "+second", "-package main")
	}}
}

// fetchWhenListening returns the body at url, or the last error after a minute.
func fetchWhenListening(url string) string {
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(50 * time.Millisecond) {
		response, err := http.Get(url)
		if err == nil {
			body, _ := io.ReadAll(response.Body)
			_ = response.Body.Close()
			return string(body)
		}
		if time.Now().After(deadline) {
			return err.Error()
		}
	}
}
