//go:build unix

package files_test

import (
	"fmt"
	"io/fs"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"belay/internal/belaytest"
)

func TestWriteOverwritesOnlyRevisionsReadBySession(t *testing.T) {
	f := belaytest.NewFixture(t)
	write := func(content string) Args { return Args{"path": "new/deep/f", "content": content} }
	f.Call("write", write("1")).AssertField("data.changed", `[{"path":"new/deep/f","change":"created"}]`)
	revision := f.Call("write", write("")).AssertOK().Get("data.revision")

	f.Call = f.MCP("--structured").Call
	f.CallAssertUnchanged("write", write("3")).AssertError("ALREADY_EXISTS", "has not read it")
	f.CallAssertUnchanged("write", Args{"path": "new/deep/f", "content": "3", "expected_revision": "absent"}).AssertError("REVISION_CONFLICT", revision)
	f.CallAssertUnchanged("write", Args{"path": "new/deep/f", "content": "3", "overwrite": true, "dry_run": true}).AssertOK()
	f.CallAssertUnchanged("write", write("3")).AssertError("ALREADY_EXISTS")
	f.Call("write", Args{"path": "new/deep/f", "content": "3", "expected_revision": revision}).AssertOK()
	f.CallAssertUnchanged("write", write("3")).AssertField("data.changed", "[]")
	f.CallAssertUnchanged("write", Args{"path": "new", "content": "3"}).AssertError("IS_DIRECTORY")
	f.CallAssertUnchanged("write", Args{"path": "other/", "content": "3"}).AssertError("IS_DIRECTORY")
	f.CallAssertUnchanged("write", Args{"path": "new/deep/f/g", "content": "3"}).AssertError("NOT_DIRECTORY")
}

func TestMtimeChangeIsNotAConflict(t *testing.T) {
	f := belaytest.NewFixture(t)
	f.WriteFile("f", "1\n")
	f.Call("read", Args{"path": "f"}).AssertOK()
	f.Must(os.Chtimes(f.Path("f"), time.Time{}, time.Now().Add(time.Hour)))
	f.Call("edit", belaytest.EditArgs("1", "2")).AssertOK()
	f.Call("edit", belaytest.EditArgs("2", "3")).AssertOK()
	f.Call("write", Args{"path": "f", "content": "4\n"}).AssertOK()
	f.AssertFileContent("f", "4\n")
}

func TestWriteDetectsExternalModification(t *testing.T) {
	f := belaytest.NewFixture(t)
	f.WriteFile("f", "n=1\n")
	info, err := os.Stat(f.Path("f"))
	f.Must(err)
	f.Call("read", Args{"path": "f"}).AssertOK()
	f.WriteFile("f", "n=7\n")
	f.Must(os.Chtimes(f.Path("f"), time.Time{}, info.ModTime()))
	write := Args{"path": "f", "content": "n=1\nm=2\n"}
	f.CallAssertUnchanged("write", write).AssertError("REVISION_CONFLICT", "Since you saw it:\n@@ -1 +1 @@\n-n=1\n+n=7\n")

	f.Call("edit", belaytest.EditArgs("n=", "k=")).AssertOK()
	f.CallAssertUnchanged("write", write).AssertError("REVISION_CONFLICT", "+k=7")
	f.Call("read", Args{"path": "f"}).AssertOK()
	f.Call("write", write).AssertOK()
}

func TestChangesPreserveFileMode(t *testing.T) {
	f := belaytest.NewFixture(t, belaytest.Unprivileged)
	assertMode := func(name, after string, expected fs.FileMode) {
		t.Helper()
		if info, err := os.Stat(f.Path(name)); err != nil || info.Mode() != expected {
			t.Errorf("after %s, %s is %v (%v), expected mode %v", after, name, info, err, expected)
		}
	}
	changes := map[string]Args{
		"edit":  belaytest.EditArgs("a", "b"),
		"write": {"path": "f", "content": "b\n", "overwrite": true},
		"patch": belaytest.UnifiedDiffArgs("@@ -1 +1 @@\n-a\n+b\n"),
	}
	f.WriteFile("f", "a\n")
	for _, mode := range []fs.FileMode{0o755, 0o600, 0o664} {
		f.Must(os.Chmod(f.Path("f"), mode))
		for tool, args := range changes {
			f.Call(tool, args).AssertOK()
			assertMode("f", tool, mode)
			f.Call("undo", nil).AssertOK()
			assertMode("f", "undo", mode)
		}
	}
	f.Must(os.Chmod(f.Path("f"), 0o444))
	for tool, args := range changes {
		f.CallAssertUnchanged(tool, args).AssertError("ACCESS_DENIED", "read-only")
	}
	for umask, mode := range map[string]fs.FileMode{"022": 0o644, "077": 0o600} {
		f.RunShell("umask " + umask + "; '" + f.Binary + "' write " + umask + " text")
		assertMode(umask, "write", mode)
	}
}

func TestEditFollowsASymlinkAndSplitsAHardLink(t *testing.T) {
	f := belaytest.NewFixture(t)
	f.WriteFile("docs/guide.md", "a\n")
	f.Must(os.Symlink("docs/guide.md", f.Path("GUIDE.md")))
	f.Call("edit", belaytest.EditArgs("a", "b", "path", "GUIDE.md")).AssertField("data.changed.0.path", "docs/guide.md")
	f.AssertFileContent("docs/guide.md", "b\n")
	if target, err := os.Readlink(f.Path("GUIDE.md")); target != "docs/guide.md" {
		t.Errorf("Readlink(GUIDE.md) = %q, %v; expected docs/guide.md", target, err)
	}

	f.Must(os.Link(f.Path("docs/guide.md"), f.Path("f")))
	if note := f.Call("edit", belaytest.EditArgs("b", "c")).Get("data.notes.0"); !strings.Contains(note, "hard link was split") {
		t.Errorf("edit note = %q, expected it to contain \"hard link was split\"", note)
	}
	f.AssertFileContent("f", "c\n")
	f.AssertFileContent("docs/guide.md", "b\n")
}

func TestParallelEditsAndPatchesAreAllApplied(t *testing.T) {
	f := belaytest.NewFixture(t)
	var lines strings.Builder
	for i := range 50 {
		fmt.Fprintf(&lines, "<k%02d>\n", i)
	}
	f.WriteFile("f", lines.String())
	f.WriteFile("g", lines.String())
	f.Must(os.Symlink("f", f.Path("link")))
	sessions := []belaytest.Caller{f.Call, f.MCP("--structured").Call}
	var calls sync.WaitGroup
	for i := range 50 {
		call, name := sessions[i/25], []string{"f", "link"}[i%2]
		oldString, newString := fmt.Sprintf("<k%02d>", i), fmt.Sprintf("<v%02d>", i)
		update := func(name string) string {
			return "*** Update File: " + name + "\n@@\n-" + oldString + "\n+" + newString + "\n"
		}
		calls.Go(func() {
			switch i % 3 {
			case 0:
				call("edit", belaytest.EditArgs(oldString, newString, "path", name)).AssertField("status", "completed")
				call("edit", belaytest.EditArgs(oldString, newString, "path", "g")).AssertField("status", "completed")
			case 1:
				call("patch", belaytest.PatchBlockArgs(update(name)+update("g"))).AssertField("status", "completed")
			default:
				call("patch", belaytest.PatchBlockArgs(update("g")+update(name))).AssertField("status", "completed")
			}
		})
	}
	calls.Wait()
	f.AssertFileContent("f", strings.ReplaceAll(lines.String(), "k", "v"))
	f.AssertFileContent("g", f.ReadFile("f"))
}

func TestReaderNeverSeesPartialWrite(t *testing.T) {
	f := belaytest.NewFixture(t)
	version := func(letter byte) string { return strings.Repeat(string(letter), 20_000) }
	f.WriteFile("f", version('a'))
	var done atomic.Bool
	var reader sync.WaitGroup
	defer reader.Wait()
	defer done.Store(true)
	reader.Go(func() {
		for !done.Load() {
			if data, err := os.ReadFile(f.Path("f")); len(data) == 0 || string(data) != version(data[0]) {
				t.Errorf("a concurrent read returned %d bytes, %v; expected one complete version", len(data), err)
				return
			}
		}
	})
	for i := range byte(100) {
		f.Call("write", Args{"path": "f", "content": version('b' + i%20), "overwrite": true}).AssertOK()
	}
}
