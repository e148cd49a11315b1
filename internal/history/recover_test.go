package history

import (
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"belay/api"
	"belay/internal/disk"
	"belay/internal/history/undo"
	"belay/internal/wal"
)

// crashBeforeRename simulates a crash just before a call renames a file to path.
func (f *fixture) crashBeforeRename(path string, operations ...string) {
	var crashed atomic.Bool // files are staged in parallel
	stop := disk.Intercept(f.dir+string(filepath.Separator), func(op disk.Op, index string) error {
		if op == disk.OpRename && index == path {
			crashed.Store(true)
		}
		if crashed.Load() {
			return syscall.EIO
		}
		return nil
	})
	defer stop()
	if _, err := f.execute(newHeader("interrupted"), f.newEditAction(operations...)); err == nil {
		f.t.Fatal("the call was not interrupted")
	}
	_ = f.closeFiles()
}

func TestFileChangedAfterCrashIsUnknownAndPreserved(t *testing.T) {
	f := newFixture(t)
	f.writeFile("a", "old")
	f.crashBeforeRename(f.getAbsPath("a"), "a=new")
	f.writeFile("a", "external edit")
	f.open()
	f.assertContent("a", "external edit")
	f.assertListed(Query{}, "interrupted unknown")

	_, record, err := f.Claim(t.Context(), newHeader("interrupted"))
	f.assertNoError(err)
	reply, err := f.ReadReply(record)
	f.assertNoError(err)
	assertCode(t, reply.(*api.Error), api.OutcomeUnknown)

	f.assertConflicts(Selection{}, undo.Options{}, "a unresolved")
	_, err = f.tryUndo(Selection{}, undo.Options{Force: true})
	f.assertNoError(err)
	f.assertContent("a", "old")
	f.undo(Selection{Redo: true})
	f.assertContent("a", "external edit")
}

func TestInterruptedCommandIsUnknownAndUndoable(t *testing.T) {
	f := newFixture(t)
	f.writeFile("a", "old")
	job := f.beginJob()
	step := f.captureStep(func() { f.writeFile("a", "new") })
	f.edit("b=meanwhile")
	f.assertNoError(f.Flush())
	_ = f.closeFiles()
	h, err := Open(f.options)
	f.assertNoError(err)
	f.History = h
	f.assertNoError(h.ListInterrupted()[0].AddStep(step))
	h.endInterrupted()
	f.assertListed(Query{}, "call-1 unknown, call-2 committed")
	f.undo(Selection{Calls: []string{job.Header().ID}})
	f.assertContent("a", "old")
}

func TestUnsupportedVersionIsRejected(t *testing.T) {
	for file, change := range map[string][3]string{
		"history.git/config": {"storageVersion = 2", "storageVersion = 7", "storageVersion is 7"},
		"journal":            {"journal 1", "journal 7", "belay journal 7"},
	} {
		f := newFixture(t)
		f.edit("a=1")
		f.assertNoError(f.Close())
		path := filepath.Join(f.options.Dir, file)
		data, err := os.ReadFile(path)
		f.assertNoError(err)
		f.assertNoError(os.WriteFile(path, []byte(strings.Replace(string(data), change[0], change[1], 1)), 0o600))
		_, err = Open(f.options)
		assertCode(t, err, api.CorruptState)
		if !strings.Contains(err.Error(), change[2]) {
			t.Errorf("the error does not name the version: %v", err)
		}
	}
}

func TestCatalogIsRebuiltFromRefs(t *testing.T) {
	f := newFixture(t)
	f.edit("a=1")
	f.edit("b=1")
	f.undo(Selection{})
	f.assertNoError(f.Close())
	f.assertNoError(os.Remove(f.archive.catalog.path))
	f.open()
	f.assertListed(Query{Path: f.getAbsPath("b")}, "call-3 committed, call-2 undone")
}

func TestReplacedStateDirBlocksChanges(t *testing.T) {
	f := newFixture(t)
	f.assertNoError(os.Rename(f.options.Dir, f.options.Dir+".old"))
	f.assertNoError(os.Mkdir(f.options.Dir, 0o700))
	_, err := f.execute(newHeader("late"), f.newEditAction("a=1"))
	assertCode(t, err, api.NoHistory)
	f.assertTree(map[string]string{})
}

func FuzzJournal(f *testing.F) {
	seed := newFixtureIn(f, f.TempDir())
	seed.edit("a=1")
	seed.recordSteps(seed.captureStep(func() { seed.writeFile("b", "2") }))
	for _, call := range seed.journal.finishedCalls {
		f.Add(call.frames[0].Payload(), call.frames[1].Payload())
	}
	seed.assertNoError(seed.closeFiles())
	f.Fuzz(func(t *testing.T, first, second []byte) {
		var frames []wal.Frame
		for _, payload := range [][]byte{[]byte("{}"), first, second} {
			frames = append(frames, append(wal.NewFrame(0), payload...))
		}
		if _, err := newJournal(stateDir{}, pathCodec{"/"}, nil).replay(frames); err != nil {
			assertCode(t, ClassifyError(err), api.CorruptState)
		}
	})
}
