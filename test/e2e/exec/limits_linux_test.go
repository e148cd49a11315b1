package exec_test

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"belay/internal/belaytest"
)

func forEachLimitedBackend(t *testing.T, limits string, test func(t *testing.T, f belaytest.Fixture)) {
	for _, backend := range []string{"namespaces", "landlock"} {
		t.Run(backend, func(t *testing.T) {
			t.Parallel()
			env := belaytest.New(t, belaytest.Unprivileged)
			env.WriteFile(env.Config, fmt.Sprintf("[sandbox]\nbackend = %q\naccept_partial = true\n[limits]\n%s\n", backend, limits))
			test(t, belaytest.Fixture{Env: env, T: t, Call: env.CLI()})
		})
	}
}

func TestCommandsAreTheFirstTargetOfTheOOMKiller(t *testing.T) {
	forEachLimitedBackend(t, "", func(t *testing.T, f belaytest.Fixture) {
		command, err := strconv.Atoi(strings.TrimSpace(f.MustRun("cat /proc/self/oom_score_adj").Get("data.stdout")))
		f.Must(err)
		daemon, self := f.ReadFile(fmt.Sprintf("/proc/%d/oom_score_adj", f.DaemonPID())), f.ReadFile("/proc/self/oom_score_adj")
		if command < 500 || daemon != self {
			t.Errorf("oom_score_adj is %d for a command and %q for the daemon, expected at least 500 and %q", command, daemon, self)
		}
	})
}

func TestMemoryLimitAppliesToEachProcessAndToTheirSum(t *testing.T) {
	forEachLimitedBackend(t, "memory_mb = 48", func(t *testing.T, f belaytest.Fixture) {
		belaytest.AssertExit(t, f.RunCLI("run", "dd if=/dev/zero of=/dev/null bs=64M count=1"), 1, "memory exhausted")
		// Each dd blocks on the pipe with a full buffer.
		belaytest.AssertExit(t, f.RunCLI("run", "for i in 1 2 3; do dd if=/dev/zero bs=20M count=1 | sleep 600 & done; wait"), 137, "limits.memory_mb is 48")
		f.MustRun("dd if=/dev/zero of=/dev/null bs=20M count=1")
	})
}

func TestProcessLimitStopsOnlyTheCommandThatExceedsIt(t *testing.T) {
	forEachLimitedBackend(t, "processes = 10", func(t *testing.T, f belaytest.Fixture) {
		sleep := belaytest.NewSleepCommand()
		f.Call("run", belaytest.Args{"command": string(sleep), "background": true})
		result := f.RunCLI("run", "--", "sh", "-c", "for i in $(seq 30); do sleep 600 & done; wait")
		if result.ExitCode == 0 || !strings.Contains(result.Stderr, "limits.processes is 10") && !strings.Contains(result.Stderr, "fork") {
			t.Errorf("belay run = %+v, expected a failed fork or a stopped command", result)
		}
		f.MustRun("for i in 1 2 3 4 5; do sleep 0.1 & done; wait")
		if sleep.CountProcesses() == 0 {
			t.Error("the other job was stopped")
		}
	})
}

func TestCommandsReserveTasksBelowTheUsersProcessLimit(t *testing.T) {
	forEachLimitedBackend(t, "", func(t *testing.T, f belaytest.Fixture) {
		output := f.RunShell(fmt.Sprintf(`bash -c 'ulimit -u 6000; %q run "ulimit -Hu"'`, f.Binary))
		if limit, err := strconv.Atoi(strings.TrimSpace(output)); err != nil || limit > 6000-256 || limit < 100 {
			t.Errorf("the command's RLIMIT_NPROC is %q, expected at most 5744", output)
		}
	})
}

func TestDaemonIsNotADescendantOfTheClientThatStartedIt(t *testing.T) {
	f := belaytest.NewFixture(t)
	f.MustRun("true")
	status := f.ReadFile(fmt.Sprintf("/proc/%d/status", f.DaemonPID()))
	_, rest, _ := strings.Cut(status, "\nPPid:")
	parent, err := strconv.Atoi(strings.Fields(rest)[0])
	f.Must(err)
	if executable, _ := os.Readlink(fmt.Sprintf("/proc/%d/exe", parent)); executable == f.Binary || parent == syscall.Getpid() {
		t.Errorf("the daemon's parent is process %d, %s, expected neither belay nor the test process", parent, executable)
	}
}
