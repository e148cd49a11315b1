//go:build tools

package exec_test

import (
	"strings"
	"testing"
)

// A descriptor that is closed twice can belong to another goroutine by the second time.
func TestDaemonClosesEachDescriptorOnce(t *testing.T) {
	t.Parallel()
	for _, backend := range []string{"namespaces", "landlock"} {
		t.Run(backend, func(t *testing.T) {
			s := newCommandFixture(t, backend)
			s.cloneUpstream("true")
			s.commitUpstream("echo added > lefthook.yml")
			tracePath := s.Dir + "/trace"
			// -b execve limits the trace to the daemon's threads.
			tracer := s.Command("strace", "-f", "-b", "execve", "-e", "trace=close", "-e", "status=successful,failed", "-o", tracePath, s.Binary, "serve", "--listen", "127.0.0.1:0", s.Dir)
			s.Must(tracer.Start())
			s.WaitUntil("the daemon to start", func() bool { return s.DaemonPID() != 0 })
			s.runCommand("git pull -q --rebase").AssertField("data.rolled_back", "true")
			s.assertStdout("git status --short; git config user.name", "test\n")
			s.KillDaemon()
			_ = tracer.Wait() // it repeats the daemon's signal
			trace := s.ReadFile(tracePath)
			if !strings.Contains(trace, "close(") {
				t.Fatalf("the trace has no close call: %.500s", trace)
			}
			for line := range strings.Lines(trace) {
				if strings.Contains(line, "EBADF") && !strings.Contains(line, "close(-1") {
					t.Fatalf("a descriptor was already closed: %s", line)
				}
			}
		})
	}
}
