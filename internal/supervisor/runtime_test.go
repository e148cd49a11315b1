package supervisor

import (
	"testing"
	"testing/synctest"
	"time"

	"belay/api"
	"belay/internal/sandbox"
)

func TestSandboxIsReleasedOnlyAfterTheLastJobHasBeenIdle(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		newSandbox := sandbox.New(sandbox.Options{StateDir: t.TempDir()}).NewSession
		first := newSandbox()
		r := &SessionRuntime{Sandbox: first}
		getSandboxAfter := func(delay time.Duration) *sandbox.Session {
			time.Sleep(delay)
			synctest.Wait()
			r.mu.Lock()
			defer r.mu.Unlock()
			return r.Sandbox
		}
		releaseLongJob := r.acquire(newSandbox, runtimeIdleTimeout)
		r.acquire(newSandbox, runtimeIdleTimeout)()
		if getSandboxAfter(2*runtimeIdleTimeout) != first {
			t.Fatal("the sandbox was replaced while a job was running")
		}
		releaseLongJob()
		if getSandboxAfter(runtimeIdleTimeout-time.Second) != first || getSandboxAfter(time.Second) == first {
			t.Fatalf("the sandbox was not replaced exactly %v after the last job", runtimeIdleTimeout)
		}
		if _, err := first.Start(sandbox.Command{Argv: []string{"./program"}, Host: true}); api.CodeOf(err) != api.Unavailable {
			t.Errorf("Start in the replaced sandbox: %v, expected UNAVAILABLE", err)
		}
	})
}
