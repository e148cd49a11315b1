package remote_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"belay/internal/belaytest"
)

func TestRacingClientsGetOneDaemon(t *testing.T) {
	t.Parallel()
	env := belaytest.New(t)
	for _, round := range []string{"at first", "after kill -9"} {
		// Each client adds a history record, which identifies the daemon that served it.
		var clients sync.WaitGroup
		for i := range 20 {
			clients.Go(func() {
				if result := env.RunCLI("write", fmt.Sprint(round, i), "--content", "x"); result.ExitCode != 0 {
					t.Errorf("%s: belay write failed: %s", round, result.Stderr)
				}
			})
		}
		clients.Wait()
		pid := env.DaemonPID()
		if stderr := env.RunCLI("stat", ".").Stderr; pid == 0 || env.DaemonPID() != pid {
			t.Fatalf("%s: daemon PID = %d, then %d; expected the same nonzero PID; stderr: %s", round, pid, env.DaemonPID(), stderr)
		}
		env.WaitUntil("duplicate daemons to exit", func() bool { return len(findDaemons(env)) <= 1 })
		env.KillDaemon()
	}
	if calls := env.CLI()("history", Args{"limit": 100}).AssertOK(); calls.Get("data.calls.39") == "" || calls.Get("data.calls.40") != "" {
		t.Errorf("expected 40 calls in one history: %s", calls.JSON)
	}
}

// findDaemons returns the /proc paths of the daemons whose environment contains env.State.
func findDaemons(env *belaytest.Env) (found []string) {
	processes, _ := filepath.Glob("/proc/[0-9]*")
	for _, process := range processes {
		arguments, _ := os.ReadFile(process + "/cmdline")
		environment, _ := os.ReadFile(process + "/environ")
		if strings.HasSuffix(string(arguments), "\x00daemon\x00") && strings.Contains(string(environment), "="+env.State+"\x00") {
			found = append(found, process)
		}
	}
	return found
}
