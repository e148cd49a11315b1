//go:build tools || full

package agents_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"belay/internal/agent/agenttest"
	"belay/internal/belaytest"
)

// listDrivers returns the drivers of the clients to test.
func listDrivers() []*driver {
	drivers := []*driver{
		newClaudeDriver(),
		newCodexDriver(),
		newOpencodeDriver(),
		newGeminiDriver(),
	}
	selected := os.Getenv("AGENTS")
	return slices.DeleteFunc(drivers, func(d *driver) bool { return selected != "" && !slices.Contains(strings.Split(selected, ","), d.name) })
}

func TestMain(m *testing.M) {
	if agenttest.IsIsolated() {
		os.Exit(m.Run())
	}
	if err := installAndIsolate(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func installAndIsolate() error {
	var installs errgroup.Group
	for _, d := range listDrivers() {
		installs.Go(func() error {
			_, err := agenttest.Install(d.name, d.executable)
			return err
		})
	}
	if err := installs.Wait(); err != nil {
		return err
	}
	// The log of `go test` is in the real /tmp, which the isolated process cannot see.
	return agenttest.RunIsolated(slices.DeleteFunc(os.Args[1:], func(arg string) bool { return strings.HasPrefix(arg, "-test.testlogfile=") })...)
}

type (
	step   = agenttest.Step
	object = map[string]any
)

// A driver adapts the scenarios to one client.
type driver struct {
	// name is belay's command, and the directory in testdata. executable is a path in node_modules.
	name, executable string
	protocol         agenttest.Protocol
	// configure points the client at f.model, and lets it use its tools without prompting.
	configure func(f *fixture)
	// promptArgs returns the arguments that run one prompt without a terminal, in a new conversation or the last one.
	promptArgs func(prompt string, resume bool) []string

	// These return calls of the native tools. Paths are absolute. background leaves its command running.
	shell, background func(command string) step
	read              func(path string) step
	write             func(path, content string) step
	edit              func(path, oldText, newText string) step

	// denyCommand adds a rule of the user's that denies program.
	denyCommand func(f *fixture, program string)
	// writeHostileSettings writes project settings that try to switch belay off.
	writeHostileSettings func(f *fixture)
}

// A fixture is an unprivileged user with a Git repository, a client and a scripted model.
type fixture struct {
	*belaytest.Env
	*driver

	t     *testing.T
	model *agenttest.Model
}

// secret is the content of the workspace's .env file.
const secret = "invented-secret-value"

func newFixture(t *testing.T, d *driver) *fixture {
	f := &fixture{Env: belaytest.New(t, belaytest.Unprivileged), driver: d, t: t, model: agenttest.StartModel(t, d.protocol)}
	binDir, err := agenttest.Install(d.name, d.executable)
	f.Must(err)
	f.Environ = append(f.Environ, "PATH="+binDir+string(filepath.ListSeparator)+os.Getenv("PATH"), "SHELL=/bin/bash")
	f.WriteFile("a.txt", "hello\n")
	f.WriteFile("src/main.go", "package main\n")
	f.WriteFile(".gitignore", ".env\n")
	f.RunShell("git init -q && git add -A && git commit -qm initial")
	f.WriteFile(".env", "TOKEN="+secret+"\n")
	d.configure(f)
	return f
}

// runPrompt runs a new conversation in which the model takes steps, and returns the result of each tool call.
func (f *fixture) runPrompt(steps ...step) []string {
	f.t.Helper()
	return f.runCommand(slices.Concat([]string{f.Binary, f.name}, f.promptArgs("first prompt", false)), steps...)
}

// resumePrompt is runPrompt in the last conversation.
func (f *fixture) resumePrompt(steps ...step) []string {
	f.t.Helper()
	return f.runCommand(slices.Concat([]string{f.Binary, f.name}, f.promptArgs("next prompt", true)), steps...)
}

// runCommand runs argv, which must start the client, make every tool call in steps, and succeed.
func (f *fixture) runCommand(argv []string, steps ...step) []string {
	f.t.Helper()
	f.model.SetScript(steps...)
	result := f.Run(f.Command("env", argv...)) // env searches the fixture's PATH
	results := f.model.Results()
	expectedCount := len(slices.DeleteFunc(slices.Clone(steps), func(s step) bool { return s.Tool == "" }))
	if result.ExitCode != 0 || len(results) != expectedCount {
		f.t.Fatalf("exit code %d after %d tool calls, expected 0 after %d:\n%s%s\nresults: %q", result.ExitCode, len(results), expectedCount, result.Stdout, result.Stderr, results)
	}
	return results
}

// mustRunCLI returns the standard output of a belay command that must succeed.
func (f *fixture) mustRunCLI(args ...string) string {
	f.t.Helper()
	return belaytest.AssertExit(f.t, f.RunCLI(args...), 0).Stdout
}

func (f *fixture) assertContains(subject, actual string, expected ...string) {
	f.t.Helper()
	for _, phrase := range expected {
		if !strings.Contains(actual, phrase) {
			f.t.Errorf("%s is %.3000q, expected it to contain %q", subject, actual, phrase)
		}
	}
}

func (f *fixture) assertOmits(subject, actual string, unexpected ...string) {
	f.t.Helper()
	for _, phrase := range unexpected {
		if strings.Contains(actual, phrase) {
			f.t.Errorf("%s is %.3000q, expected it not to contain %q", subject, actual, phrase)
		}
	}
}

// assertClean asserts that the work tree equals the last commit.
func (f *fixture) assertClean() {
	f.t.Helper()
	if status := f.RunShell("git status --porcelain"); status != "" {
		f.t.Errorf("git status is %q, expected a clean work tree", status)
	}
}

// runBefore returns s with action to run before the model responds with it.
func runBefore(action func(), s step) step {
	s.Before = func(*step, []string) { action() }
	return s
}
