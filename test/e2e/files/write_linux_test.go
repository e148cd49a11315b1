package files_test

import (
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"belay/internal/belaytest"
)

func TestWriteOverFileSizeLimitChangesNothing(t *testing.T) {
	f := belaytest.NewFixture(t)
	write := func(letter string) Args { return Args{"path": "f", "content": strings.Repeat(letter, 1<<20)} }
	f.Call("write", write("a")).AssertOK()
	var originalLimit unix.Rlimit
	f.Must(unix.Prlimit(f.DaemonPID(), unix.RLIMIT_FSIZE, nil, &originalLimit))
	f.Must(unix.Prlimit(f.DaemonPID(), unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: 4 << 10, Max: originalLimit.Max}, nil))
	f.CallAssertUnchanged("write", write("b")).AssertField("status", "error").AssertField("error.effect", "none")

	f.Must(unix.Prlimit(f.DaemonPID(), unix.RLIMIT_FSIZE, &originalLimit, nil))
	f.Call("write", write("b")).AssertOK()
}

func TestWriteDoesNotRecreateRemovedRoot(t *testing.T) {
	f := belaytest.NewFixture(t)
	f.WriteFile("project/a", "1")
	call := f.MCP("--structured", "--workspace", f.Path("project")).Call
	call("read", Args{"path": "a"}).AssertOK()
	f.RunShell("mv project renamed")
	call("write", Args{"path": "b", "content": "2"}).AssertError("NOT_FOUND", "moved or removed")
}
