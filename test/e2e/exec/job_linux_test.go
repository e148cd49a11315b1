package exec_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"belay/api"
	"belay/internal/belaytest"
)

func TestInputThatAJobDoesNotReadTimesOut(t *testing.T) {
	f := belaytest.NewFixture(t)
	id := f.Call("run", Args{"command": "sleep 3600", "background": true, "open_stdin": true}).AssertOK().Get("data.job_id")
	f.Call("job", Args{"action": "input", "job_id": id, "text": strings.Repeat("x", 2<<20), "timeout_ms": 1}).AssertError("TIMED_OUT", "not reading")
}

func TestJobAcceptsInputAndSignals(t *testing.T) {
	forEachBackend(t, func(s *commandFixture) {
		id := s.startJob(`trap 'echo caught; exit 4' USR1; printf 'name? '; read -r name; echo "hello $name"
			printf '\360\237'; read -r; printf '\232\200\n'; while :; do sleep 0.05; done`, "open_stdin", true, "description", "greeter")
		s.controlJob("wait", id, "until", `name\? $`).AssertField("data.matched", "true").AssertField("data.stdout", "name? ").AssertField("data.exit_code", "")
		s.controlJob("wait", id, "until", "name", "timeout_ms", 1).AssertField("data.matched", "false").AssertField("data.running", "true")
		s.controlJob("input", id, "text", "Ada\n", "until", "^hello").AssertField("data.stdout", "hello Ada\n")
		s.controlJob("input", id, "text", "\n", "eof", true).AssertField("data.stdout", "")
		s.controlJob("wait", id, "until", "🚀\n").AssertField("data.stdout", "🚀\n")
		s.controlJob("input", id, "text", "late").AssertError("INVALID_ARGUMENT", "closed")
		s.controlJob("list", "").AssertField("data.jobs.0.title", "greeter").AssertField("data.jobs.0.running", "true").AssertField("data.jobs.1", "")

		s.controlJob("signal", id, "signal", "NOSUCH").AssertError("INVALID_ARGUMENT", "NOSUCH")
		s.controlJob("wait", id, "until", "(").AssertError("INVALID_ARGUMENT", "until")
		s.controlJob("signal", id, "signal", "usr1", "timeout_ms", 60_000).AssertField("data.stdout", "caught\n").AssertField("data.exit_code", "4")
		s.controlJob("wait", id).AssertField("data.stdout", "").AssertField("data.exit_code", "4")
	})
}

func TestJobControlIsIdempotentAndNotInHistory(t *testing.T) {
	s := newCommandFixture(t, "auto")
	id := s.startJob("cat", "open_stdin", true)
	s.controlJob("input", id, "text", "a\n", "call_id", "typed")
	s.controlJob("input", id, "text", "a\n", "call_id", "typed").AssertField("data.replayed", "true")
	s.controlJob("kill", id)
	s.call("history", nil).AssertField("data.calls.0.call_id", id).AssertField("data.calls.1", "")
}

func TestJobHasATerminalThatCanBeResized(t *testing.T) {
	forEachBackend(t, func(s *commandFixture) {
		id := s.startJob("stty -echo; stty size; read -r </dev/tty; stty size; exec cat", "pty", true)
		s.controlJob("wait", id, "until", `\d\n`).AssertField("data.stdout", "40 120\n")
		s.controlJob("resize", id, "rows", 10, "columns", 33).AssertOK()
		s.controlJob("input", id, "text", "\n", "until", `\d\n`).AssertField("data.stdout", "10 33\n")
		s.controlJob("input", id, "text", "echo\n", "until", `echo\n`).AssertField("data.matched", "true")
		s.controlJob("input", id, "text", "\x03", "timeout_ms", 60_000).AssertField("data.signal", "SIGINT")
	})
}

func TestBackgroundJobRunsUntilAllProcessesExit(t *testing.T) {
	forEachBackend(t, func(s *commandFixture) {
		sleep := belaytest.NewSleepCommand()
		id := s.startJob(fmt.Sprintf("touch made; setsid %s &", sleep))
		s.waitForProcessCount(sleep, 1)
		s.controlJob("wait", id, "timeout_ms", 0).AssertField("data.running", "true")
		s.controlJob("kill", id).AssertField("data.running", "false").AssertField("data.changed.0.path", "made")
		if sleep.CountProcesses() > 0 {
			s.t.Error("the process is still running")
		}
	})
}

func TestJobsEndWithTheirSessionOrTheDaemon(t *testing.T) {
	t.Parallel()
	for name, end := range map[string]func(*commandFixture){
		"stdin closed":  func(s *commandFixture) { s.Must(s.getSession().Stdin.Close()) },
		"client TERM":   func(s *commandFixture) { s.Must(s.getSession().Command.Process.Signal(syscall.SIGTERM)) },
		"client KILL":   func(s *commandFixture) { s.getSession().Kill() },
		"daemon TERM":   func(s *commandFixture) { s.Must(syscall.Kill(s.DaemonPID(), syscall.SIGTERM)) },
		"daemon killed": func(s *commandFixture) { s.KillDaemon() },
	} {
		for _, backend := range []string{"namespaces", "landlock", "host"} {
			t.Run(name+" "+backend, func(t *testing.T) {
				s, sleep := newCommandFixture(t, strings.Replace(backend, "host", "auto", 1)), belaytest.NewSleepCommand()
				if backend == "host" {
					s.writeConfig(`tier = "full"`)
				}
				s.startJob(fmt.Sprintf("setsid %s & %[1]s", sleep))
				s.waitForProcessCount(sleep, 2)
				end(s)
				s.waitForProcessCount(sleep, 0)
			})
		}
	}
}

func TestJobsAreIsolatedBySession(t *testing.T) {
	s := newCommandFixture(t, "auto")
	id := s.startJob("echo mine; read -r", "open_stdin", true)
	other := s.MCP("--structured").Call
	other("job", Args{"action": "list"}).AssertField("data.jobs", "[]")
	other("job", Args{"action": "kill", "job_id": id}).AssertError("NOT_FOUND")

	owner := s.CLI()
	owner("job", Args{"action": "wait", "job_id": id, "until": "mine"}).AssertField("data.stdout", "mine\n")
	s.CLI("--tier", "readonly")("job", Args{"action": "input", "job_id": id, "text": "\n"}).AssertError("POLICY_DENIED", "readonly")
	s.controlJob("kill", id).AssertField("data.stdout", "mine\n")
}

func TestSlowCommandBecomesAJobBeforeTheDeadline(t *testing.T) {
	s := newCommandFixture(t, "auto")
	s.assertStdout("echo warm > note", "")
	daemon := s.Client("harness")
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Second)
	defer cancel()
	first, err := daemon.RunCommand(ctx, &api.RunCommandRequest{Command: new("echo a; read -r; echo b; exit 5"), OpenStdin: true})
	s.Must(err)
	if !first.GetRunning() || first.GetStdout() != "a\n" {
		t.Fatalf("first report = %v, expected a running job with stdout \"a\\n\"", first)
	}
	s.NewCaller(daemon.RPC)("job", Args{"action": "input", "job_id": first.GetJobId(), "eof": true, "timeout_ms": 60_000}).
		AssertField("data.stdout", "b\n").AssertField("data.exit_code", "5")
}

func TestSlowScriptBecomesJobWithSizeLimitedResult(t *testing.T) {
	s := newCommandFixture(t, "auto")
	daemon := s.Client("harness")
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Second)
	defer cancel()
	const code = `await tools.run({command: "until [ -e go ]; do sleep 0.02; done"}); return Array(9000).fill("some text")`
	first, err := daemon.RunCode(ctx, &api.RunCodeRequest{Code: new(code)})
	s.Must(err)
	s.WriteFile("go", "")
	s.NewCaller(daemon.RPC)("job", Args{"action": "wait", "job_id": first.GetJobId()}).
		AssertField("data.result.value.0", "some text").AssertField("data.result.overflow.0.total", "9000")
}

func TestMCPReportsProgressAndCancels(t *testing.T) {
	forEachBackend(t, func(s *commandFixture) {
		sleep, server := belaytest.NewSleepCommand(), s.Command(s.Binary, "mcp")
		stdin, _ := server.StdinPipe()
		out, _ := server.StdoutPipe()
		s.Must(server.Start())
		defer func() { _, _ = stdin.Close(), server.Wait() }()
		lines := bufio.NewScanner(out)
		exchange := func(message, expected string) {
			s.t.Helper()
			fmt.Fprintf(stdin, `{"jsonrpc":"2.0",%s}`+"\n", message)
			for expected != "" && !strings.Contains(lines.Text(), expected) {
				if !lines.Scan() {
					s.t.Fatalf("the output ended without a message that contains %s", expected)
				}
			}
		}
		exchange(`"id":1,"method":"initialize","params":{"protocolVersion":"2025-06-18","capabilities":{},"clientInfo":{"name":"test","version":"1"}}`, `"id":1`)
		exchange(`"method":"notifications/initialized"`, "")
		command := fmt.Sprintf("echo step one; setsid %s & %[1]s", sleep)
		exchange(`"id":2,"method":"tools/call","params":{"name":"run","arguments":{"command":"`+command+`"},"_meta":{"progressToken":"p"}}`, `"message":"step one"`)
		exchange(`"id":3,"method":"tools/call","params":{"name":"stat","arguments":{"path":"."}}`, `"id":3`)
		s.waitForProcessCount(sleep, 2)
		exchange(`"method":"notifications/cancelled","params":{"requestId":2}`, "")
		s.waitForProcessCount(sleep, 0)
	})
}

func TestResentCommandRunsOnce(t *testing.T) {
	s := newCommandFixture(t, "auto")
	daemon, sleep := s.Client("harness"), belaytest.NewSleepCommand()
	call := s.NewCaller(daemon.RPC)
	args := Args{"command": "echo ran >> log; until [ -e go ]; do sleep 0.02; done; cat log", "call_id": "once"}

	// The first caller disconnects while a second caller waits for the same call id.
	firstCtx, disconnect := context.WithCancel(t.Context())
	var senders sync.WaitGroup
	senders.Go(func() {
		_, _ = daemon.RunCommand(firstCtx, &api.RunCommandRequest{Command: new(args["command"].(string)), CallId: "once"})
	})
	s.WaitUntil("the command", func() bool { return s.RunShell("ls") == "log\n" })
	senders.Go(func() {
		call("run", args).AssertField("data.stdout", "ran\n").AssertField("data.exit_code", "0").AssertField("data.replayed", "true")
	})
	disconnect()
	call("job", Args{"action": "wait", "job_id": "once", "timeout_ms": 1200}).AssertField("data.running", "true")
	s.WriteFile("go", "")
	senders.Wait()
	call("run", Args{"command": "true", "call_id": "once"}).AssertError("CALL_ID_REUSED")

	interrupted := Args{"command": "echo again >> log; " + sleep, "call_id": "cut", "background": true}
	call("run", interrupted).AssertField("data.job_id", "cut")
	call("run", interrupted).AssertField("data.job_id", "cut").AssertField("data.replayed", "true")
	s.waitForProcessCount(sleep, 1)
	s.KillDaemon()
	call = s.NewCaller(s.Client("harness").RPC)
	call("run", interrupted).AssertField("status", "unknown")
	call("run", args).AssertField("data.stdout", "ran\n")
	if log := s.ReadFile("log"); log != "ran\nagain\n" {
		t.Errorf("log content = %q, expected \"ran\\nagain\\n\"", log)
	}
}

func TestRevokingPermissionsStopsJob(t *testing.T) {
	s := newCommandFixture(t, "auto")
	owner := s.Client("owner")
	added, err := owner.AddGrant(t.Context(), &api.AddGrantRequest{Kind: "host", Name: "pkg.example"})
	s.Must(err)
	assertStopped := func(id, reason string) {
		t.Helper()
		if actual := s.controlJob("wait", id).AssertField("data.running", "false").Get("data.stopped"); !strings.Contains(actual, reason) {
			t.Errorf("data.stopped = %q, expected it to contain the reason for the stop", actual)
		}
	}
	id := s.startJob("sleep 600")
	_, err = owner.RemoveGrant(t.Context(), &api.RemoveGrantRequest{Id: added.GetGrant().GetId()})
	s.Must(err)
	assertStopped(id, "pkg.example")

	id = s.startJob("sleep 600")
	s.writeConfig(`tier = "readonly"`)
	assertStopped(id, "readonly")
}

func TestStreamReturnsRawBytesAndReattachesByOffset(t *testing.T) {
	s := newCommandFixture(t, "auto")
	daemon := api.NewExecutorClient(s.Server().GRPC())
	// receive reads at least minBytes of stdout, or until EOF, and then cancels the stream.
	receive := func(request *api.StreamCommandRequest, minBytes int) (id, stdout string, report *api.JobReport) {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		stream, err := daemon.StreamCommand(ctx, request)
		s.Must(err)
		for len(stdout) < minBytes {
			message, err := stream.Receive()
			if errors.Is(err, io.EOF) {
				break
			}
			s.Must(err)
			id, stdout, report = id+message.GetJobId(), stdout+string(message.GetData()), message.GetReport()
		}
		return id, stdout, report
	}
	const first, second = "a\x00\xff\x1b[31m\r", "rest\xfe"
	run := &api.RunCommandRequest{Command: new(`printf 'a\0\377\033[31m\r'; cat; exit 6`), OpenStdin: true, Background: true}
	id, stdout, _ := receive(&api.StreamCommandRequest{Run: run}, len(first))
	if stdout != first {
		t.Fatalf("StreamCommand stdout = %q, expected the command's first output", stdout)
	}
	for range 2 { // the second is a resend
		_, _ = daemon.ControlJob(t.Context(), &api.ControlJobRequest{Action: "input", JobId: id, Data: []byte(second), Quiet: true, CallId: "typed"})
	}
	_, err := daemon.ControlJob(t.Context(), &api.ControlJobRequest{Action: "input", JobId: id, Eof: true})
	s.Must(err)
	if _, stdout, report := receive(&api.StreamCommandRequest{JobId: id, StdoutOffset: 2}, 100); stdout != first[2:]+second || report.GetExitCode() != 6 {
		t.Errorf("StreamCommand from offset 2: stdout = %q, report = %v; expected the remaining output and exit code 6", stdout, report)
	}
}
