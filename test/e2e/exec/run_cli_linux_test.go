package exec_test

import (
	"bufio"
	"bytes"
	"io"
	"math/rand/v2"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/creack/pty"

	"belay/internal/belaytest"
)

func TestCLIRunsArgumentsAsGiven(t *testing.T) {
	forEachBackend(t, func(s *commandFixture) {
		if actual := s.RunCLI("run", "--", "printf", "%s|", "$HOME", "a b", "", "--json", "\xff*"); actual.Stdout != "$HOME|a b||--json|\xff*|" || actual.Stderr != "" {
			s.t.Errorf("belay run printf = %+v, expected its arguments verbatim on stdout and empty stderr", actual)
		}
		s.WriteFile("sub/plain", "")
		command := s.Command("bash", "-c", `cd sub; umask 027; ONLY_HERE=yes "$0" run 'echo $ONLY_HERE $(umask) ${PWD##*/}; echo err >&2; exit 9'`, s.Binary)
		if actual := s.Run(command); actual.Stdout != "yes 0027 sub\n" || !strings.HasPrefix(actual.Stderr, "err\n") || actual.ExitCode != 9 {
			s.t.Errorf("belay run = %+v, expected stdout \"yes 0027 sub\\n\", err on stderr and exit code 9", actual)
		}
		belaytest.AssertExit(s.t, s.RunCLI("run", "--", "no-such-program"), 127, "not found")
		belaytest.AssertExit(s.t, s.RunCLI("run", "--", "sub/plain"), 126, "permission denied")
		belaytest.AssertExit(s.t, s.RunCLI("run", "--cwd", "missing", "--", "true"), 125, "NOT_FOUND")
		belaytest.AssertExit(s.t, s.RunCLI("run", "ls", "-la"), 125, "belay run -- ")
		belaytest.AssertExit(s.t, s.RunCLI("run"), 125, "no command")
		belaytest.AssertExit(s.t, s.RunCLI("run", "--json", "exit 3"), 3, `"exit_code":3`)
	})
}

func TestCLIPipesAllBytesRegardlessOfOutputLimit(t *testing.T) {
	s := newCommandFixture(t, "auto")
	s.writeConfig("output_limit_mb = 1")
	data := make([]byte, 6<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	command := s.Command(s.Binary, "run", "--", "cat")
	command.Stdin = bytes.NewReader(data)
	if actual := s.Run(command); actual.Stdout != string(data) || actual.ExitCode != 0 {
		t.Errorf("belay run echoed %d of %d bytes, expected all of stdin and exit code 0; stderr: %s", len(actual.Stdout), len(data), actual.Stderr)
	}
	merged := s.Run(s.Command("bash", "-c", `"$0" run 'for i in 1 2 3; do echo $i; echo e >&2; done' 2>&1`, s.Binary))
	if merged.Stdout != "1\ne\n2\ne\n3\ne\n" {
		t.Errorf("merged output = %q, expected stdout and stderr lines to alternate", merged.Stdout)
	}
}

// startCLIRun starts `belay run script` and waits for the first line of output.
func (s *commandFixture) startCLIRun(script string) (*exec.Cmd, io.ReadCloser) {
	command := s.Command(s.Binary, "run", script)
	out, err := command.StdoutPipe()
	s.Must(err)
	s.Must(command.Start())
	_, err = bufio.NewReader(out).ReadString('\n')
	s.Must(err)
	return command, out
}

func TestCLIForwardsSignalsAndTerminatesCommandOnExit(t *testing.T) {
	s, sleep := newCommandFixture(t, "auto"), belaytest.NewSleepCommand()
	command, _ := s.startCLIRun("trap 'exit 42' TERM; echo up; while :; do sleep 0.05; done")
	s.Must(command.Process.Signal(syscall.SIGTERM))
	_ = command.Wait()
	if command.ProcessState.ExitCode() != 42 {
		t.Errorf("process state after SIGTERM = %v, expected exit code 42", command.ProcessState)
	}

	command, _ = s.startCLIRun("echo up; " + string(sleep))
	s.waitForProcessCount(sleep, 1)
	s.Must(command.Process.Kill())
	_ = command.Wait()
	s.waitForProcessCount(sleep, 0)

	command, out := s.startCLIRun(string(sleep) + " & yes")
	s.waitForProcessCount(sleep, 1)
	s.Must(out.Close())
	_ = command.Wait()
	if command.ProcessState.Sys().(syscall.WaitStatus).Signal() != syscall.SIGPIPE {
		t.Errorf("process state after stdout was closed = %v, expected SIGPIPE", command.ProcessState)
	}
	s.waitForProcessCount(sleep, 0)
}

func TestStoppingTheDaemonEndsAForegroundCommand(t *testing.T) {
	s := newCommandFixture(t, "auto")
	command, _ := s.startCLIRun("trap 'exit 42' TERM; echo up; while :; do sleep 0.05; done")
	belaytest.AssertExit(t, s.RunCLI("stop"), 0)
	// A command that is killed at the drain timeout could not report exit code 42.
	_ = command.Wait()
	if command.ProcessState.ExitCode() != 42 {
		t.Errorf("process state after belay stop = %v, expected exit code 42", command.ProcessState)
	}
}

func TestCLIForwardsTerminalInputSizeAndSignals(t *testing.T) {
	forEachBackend(t, func(s *commandFixture) {
		command := s.Command(s.Binary, "run", `[ -t 0 -a -t 1 -a -t 2 ] && stty size; read -r -n 1 key; echo "[$key]"
			until [ "$(stty size)" = "50 70" ]; do sleep 0.02; done; stty -echo; echo resized; exec cat`)
		terminal, err := pty.StartWithAttrs(command, &pty.Winsize{Rows: 30, Cols: 90}, newControllingTerminalAttr(command))
		s.Must(err)
		defer terminal.Close()
		screen := bufio.NewReader(terminal)
		expectLine := func(expected string) {
			s.t.Helper()
			if line, err := screen.ReadString('\n'); !strings.HasSuffix(line, expected+"\r\n") {
				s.t.Fatalf("terminal line = %q, error = %v; expected the suffix %q", line, err, expected)
			}
		}
		expectLine("30 90")
		_, _ = terminal.WriteString("k")
		expectLine("[k]")
		s.Must(pty.Setsize(terminal, &pty.Winsize{Rows: 50, Cols: 70}))
		expectLine("resized")
		_, _ = terminal.WriteString("bash has become cat\r")
		expectLine("bash has become cat")
		_, _ = terminal.WriteString("\x03")
		_ = command.Wait()
		if command.ProcessState.Sys().(syscall.WaitStatus).Signal() != syscall.SIGINT {
			s.t.Errorf("process state after Ctrl-C = %v, expected SIGINT", command.ProcessState)
		}
	})
}

// newControllingTerminalAttr returns attributes that make stdin the controlling terminal, and preserve
// the command's credential.
func newControllingTerminalAttr(command *exec.Cmd) *syscall.SysProcAttr {
	attributes := &syscall.SysProcAttr{Setsid: true, Setctty: true}
	if command.SysProcAttr != nil {
		attributes.Credential = command.SysProcAttr.Credential
	}
	return attributes
}
