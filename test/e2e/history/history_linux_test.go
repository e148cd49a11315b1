package history_test

import (
	"os"
	"sync"
	"testing"

	"golang.org/x/sys/unix"

	"belay/internal/belaytest"
)

func TestEditAndUndoPreserveOwnerAndXattrs(t *testing.T) {
	for name, options := range map[string][]belaytest.Option{"current user": nil, "unprivileged": {belaytest.Unprivileged}} {
		t.Run(name, func(t *testing.T) {
			f := belaytest.NewFixture(t, options...)
			f.WriteFile("f", "a\n")
			path := f.Path("f")
			if options == nil && os.Geteuid() == 0 {
				f.Must(os.Chown(path, 1234, 5678))
			}
			f.Must(unix.Chmod(path, 0o2750))
			f.Must(unix.Setxattr(path, "user.label", []byte("kept"), 0))
			var before, after unix.Stat_t
			f.Must(unix.Stat(path, &before))
			for _, call := range []func(){func() { f.Call("edit", belaytest.EditArgs("a", "b")).AssertOK() }, func() { f.Call("undo", nil).AssertOK() }} {
				call()
				value := make([]byte, 16)
				size, err := unix.Getxattr(path, "user.label", value)
				f.Must(unix.Stat(path, &after))
				if err != nil || string(value[:size]) != "kept" || after.Uid != before.Uid || after.Gid != before.Gid || after.Mode != before.Mode {
					t.Fatalf("extended attribute = %q (error %v), stat before = %+v, after = %+v; expected \"kept\" and the same owner and mode", value, err, before, after)
				}
			}
		})
	}
}

func TestResentCommandHasUnknownOutcomeAfterCrash(t *testing.T) {
	f := belaytest.NewFixture(t)
	slow := Args{"command": "echo x >> runs; sleep 0.3; echo done", "call_id": "slow"}
	var resends sync.WaitGroup
	for range 3 {
		resends.Go(func() { f.Call("run", slow).AssertOK().AssertField("data.stdout", "done\n") })
	}
	resends.Wait()
	f.AssertFileContent("runs", "x\n")

	interrupted := Args{"command": "echo y >> runs; sleep 60", "call_id": "cut"}
	resends.Go(func() { f.Call("run", interrupted).AssertError("OUTCOME_UNKNOWN").AssertField("status", "unknown") })
	f.WaitUntil("the command to start", func() bool { return f.ReadFile("runs") != "x\n" })
	f.KillDaemon()
	resends.Wait()
	f.Call("run", interrupted).AssertError("OUTCOME_UNKNOWN")
	f.AssertFileContent("runs", "x\ny\n")
	f.Call("history", Args{"call": "cut"}).AssertOK().AssertField("data.calls.0.state", "unknown").AssertField("data.changed.0.path", "runs")
}
