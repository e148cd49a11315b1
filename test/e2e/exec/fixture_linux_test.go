package exec_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"belay/api"
	"belay/internal/belaytest"
)

// A commandFixture is an Env with one session, for tests of commands.
type commandFixture struct {
	*belaytest.Env

	t *testing.T
	// session is started lazily, so that a test can first change Environ or start a server.
	session *belaytest.MCP
	// baseConfig is the prefix of every config file that writeConfig writes.
	baseConfig string
}

func newCommandFixture(t *testing.T, backend string, options ...belaytest.Option) *commandFixture {
	t.Helper()
	t.Parallel()
	s := &commandFixture{Env: belaytest.New(t, options...), t: t}
	s.baseConfig = fmt.Sprintf("sandbox.backend = %q\nsandbox.accept_partial = true\nenv.login_shell = false\n", backend)
	s.writeConfig("")
	s.Environ = append(s.Environ, "DEPLOY_TOKEN=hush", "PAGER=sleep 600", "EDITOR=sleep 600 #")
	return s
}

func (s *commandFixture) getSession() *belaytest.MCP {
	if s.session == nil {
		s.session = s.MCP("--structured")
	}
	return s.session
}

func (s *commandFixture) call(tool string, args Args) belaytest.Outcome {
	s.t.Helper()
	return s.getSession().Call(tool, args)
}

// forEachBackend runs test on both backends as the current user, and also unprivileged under root.
func forEachBackend(t *testing.T, test func(*commandFixture)) {
	t.Parallel()
	for _, backend := range []string{"namespaces", "landlock"} {
		t.Run(backend, func(t *testing.T) { test(newCommandFixture(t, backend)) })
		if os.Getuid() == 0 {
			t.Run(backend+"-unprivileged", func(t *testing.T) { test(newCommandFixture(t, backend, belaytest.Unprivileged)) })
		}
	}
}

// writeConfig replaces the config file atomically, so that no job reads a partial file.
func (s *commandFixture) writeConfig(settings string) {
	s.WriteFile(s.Config+".new", s.baseConfig+settings)
	s.Must(os.Rename(s.Config+".new", s.Config))
}

// runCommand runs command with the name/value pairs in extra as additional arguments.
func (s *commandFixture) runCommand(command string, extra ...any) belaytest.Outcome {
	s.t.Helper()
	return s.call("run", belaytest.SetArgs(Args{"command": command}, extra...))
}

// assertStdout runs command, and fails the test unless it exits with 0 and prints expected.
func (s *commandFixture) assertStdout(command, expected string, extra ...any) belaytest.Outcome {
	s.t.Helper()
	return s.runCommand(command, extra...).AssertField("data.stdout", expected).AssertField("data.exit_code", "0")
}

// startJob starts a job and returns its id.
func (s *commandFixture) startJob(command string, extra ...any) string {
	s.t.Helper()
	return s.runCommand(command, append(extra, "background", true)...).AssertField("data.running", "true").Get("data.job_id")
}

func (s *commandFixture) controlJob(action, id string, extra ...any) belaytest.Outcome {
	s.t.Helper()
	return s.call("job", belaytest.SetArgs(Args{"action": action, "job_id": id}, extra...))
}

// assertRunText fails the test unless the text result of a run call contains phrases in order.
func (s *commandFixture) assertRunText(args Args, phrases ...string) {
	s.t.Helper()
	output := s.getSession().CallText("run", args)
	rest := output
	for _, phrase := range phrases {
		var found bool
		_, rest, found = strings.Cut(rest, phrase)
		if !found {
			s.t.Fatalf("%q is missing, or out of order, in:\n%.2000s", phrase, output)
		}
	}
}

func (s *commandFixture) resolveApproval(id, decision, scope string) {
	s.t.Helper()
	_, err := s.Client("owner").AnswerApproval(s.t.Context(), &api.AnswerApprovalRequest{Id: id, Answer: decision, Scope: scope})
	s.Must(err)
}

func (s *commandFixture) waitForProcessCount(sleep belaytest.SleepCommand, expected int) {
	s.t.Helper()
	s.WaitUntil(fmt.Sprintf("%d processes of %s", expected, sleep), func() bool { return sleep.CountProcesses() == expected })
}
