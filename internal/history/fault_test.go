package history

import (
	"context"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"belay/internal/disk/disktest"
	"belay/internal/history/undo"
)

// recoverFrom clears fault and, after a crash, reopens the history.
func (f *fixture) recoverFrom(fault *disktest.Fault) {
	f.t.Helper()
	if !fault.Crashed() {
		fault.Clear()
		return
	}
	fault.Crash()
	_ = f.closeFiles()
	fault.Clear()
	f.open()
}

// assertNoTemporaryFiles reopens the history, and checks the state directory.
func (f *fixture) assertNoTemporaryFiles() {
	f.t.Helper()
	f.assertNoError(f.Close())
	f.open()
	for path := range disktest.DigestTree(f.t, f.options.Dir) {
		if strings.HasSuffix(path, ".tmp") || strings.HasSuffix(path, ".lock") {
			f.t.Errorf("temporary file %s remains", path)
		}
	}
	f.assertNoError(f.closeFiles())
}

// assertAtomic injects a fault into each I/O call of the action that prepare returns.
// The tree must be in its old or new state, and in the new one if the call succeeded.
// A retry must then produce the new state, and an undo the old one.
func assertAtomic(t *testing.T, prepare func(f *fixture) func(*Call) error) {
	t.Parallel()
	reference := newFixture(t)
	_, err := reference.execute(newHeader("faulted"), prepare(reference))
	reference.assertNoError(err)
	after := reference.digestTree()

	disktest.ForEachFault(t, func(t *testing.T, fault *disktest.Fault) {
		f := newFixtureIn(t, fault.Dir)
		action := prepare(f)
		before := f.digestTree()
		fault.Arm()
		_, err := f.execute(newHeader("faulted"), action)
		f.recoverFrom(fault)
		applied := maps.Equal(f.digestTree(), after)
		switch {
		case err == nil:
			f.assertTree(after)
		case !applied || !fault.Crashed():
			f.assertTree(before)
		}
		replayed, err := f.execute(newHeader("faulted"), action)
		f.assertNoError(err)
		if replayed != applied {
			t.Fatalf("applied = %v, but replayed = %v", applied, replayed)
		}
		f.assertTree(after)
		f.restart()
		f.undo(Selection{Calls: []string{"faulted"}})
		f.assertTree(before)
		f.assertNoTemporaryFiles()
	})
}

func TestEditSurvivesEveryFault(t *testing.T) {
	assertAtomic(t, func(f *fixture) func(*Call) error {
		f.writeFile("a", strings.Repeat("old\n", 500))
		return f.newEditAction("a=" + strings.Repeat("new\n", 600))
	})
}

func writeMixedTree(f *fixture) {
	for _, name := range []string{"removed", "edited", "script", "file", "dir/inner", "link"} {
		f.writeFile(name, "old "+name)
	}
}

func listMixedOperations() []string {
	operations := []string{"-removed", "edited=new", "new/deep/file=new", "-file", "file/inner=new", "-dir/inner", "-dir", "dir=new"}
	if runtime.GOOS == "windows" { // symbolic links need a privilege, and the only permission is read-only
		return append(operations, "script:444")
	}
	return append(operations, "script:755", "link->edited")
}

func TestPatchSurvivesEveryFault(t *testing.T) {
	assertAtomic(t, func(f *fixture) func(*Call) error {
		writeMixedTree(f)
		return f.newEditAction(listMixedOperations()...)
	})
}

func TestUndoSurvivesEveryFault(t *testing.T) {
	assertAtomic(t, func(f *fixture) func(*Call) error {
		writeMixedTree(f)
		id := f.edit(listMixedOperations()...)
		f.assertNoError(f.Flush())
		return f.newUndoAction(Selection{Calls: []string{id}}, undo.Options{}, new(PendingUndo))
	})
}

func TestForcedUndoSurvivesEveryFault(t *testing.T) {
	assertAtomic(t, func(f *fixture) func(*Call) error {
		f.writeFile("a", "first")
		id := f.edit("a=second")
		f.writeFile("a", "external edit")
		return f.newUndoAction(Selection{Calls: []string{id}}, undo.Options{Force: true}, new(PendingUndo))
	})
}

func TestUndoOfMovesSurvivesEveryFault(t *testing.T) {
	assertAtomic(t, func(f *fixture) func(*Call) error {
		f.writeFile("tree/a", "a")
		first := f.edit("tree/a=edited")
		f.move("tree", "new/place")
		f.edit("new/place/a=moved and edited", "tree=a file now")
		return f.newUndoAction(Selection{Since: first}, undo.Options{}, new(PendingUndo))
	})
}

func TestRollbackRestoresModificationTimes(t *testing.T) {
	disktest.ForEachFault(t, func(t *testing.T, fault *disktest.Fault) {
		f := newFixtureIn(t, fault.Dir)
		f.writeFile("a", "old")
		f.writeFile("b", "old")
		before, err := os.Stat(f.getAbsPath("a"))
		f.assertNoError(err)
		fault.Arm()
		_, failed := f.execute(newHeader("faulted"), f.newEditAction("a=new", "b=new"))
		f.recoverFrom(fault)
		after, err := os.Stat(f.getAbsPath("a"))
		f.assertNoError(err)
		if failed != nil && !fault.Crashed() && !after.ModTime().Equal(before.ModTime()) {
			t.Errorf("the mtime of a changed from %v to %v", before.ModTime(), after.ModTime())
		}
		f.assertNoError(f.closeFiles())
	})
}

func TestCommandIsNeverRunTwice(t *testing.T) {
	t.Parallel()
	disktest.ForEachFault(t, func(t *testing.T, fault *disktest.Fault) {
		f := newFixtureIn(t, fault.Dir)
		f.writeFile("a", "old")
		step := f.captureStep(func() { f.writeFile("a", "new") })
		runs, added := 0, false
		command := func(call *Call) error {
			if err := call.Begin(context.Background()); err != nil {
				return err
			}
			runs++
			added = call.AddStep(step) == nil
			return call.End()
		}
		fault.Arm()
		_, _ = f.execute(newHeader("faulted"), command)
		f.recoverFrom(fault)
		_, err := f.execute(newHeader("faulted"), command)
		f.assertNoError(err)
		if runs > 1 || runs == 0 && !fault.Crashed() {
			t.Fatalf("the command ran %d times, expected 1, or 0 after a crash", runs)
		}
		if added || !fault.Crashed() {
			f.undo(Selection{})
			f.assertContent("a", "old")
		}
		f.assertNoTemporaryFiles()
	})
}

// assertNoCallLost injects a fault into each I/O call of action, which must delete
// only the calls in pruned.
func assertNoCallLost(t *testing.T, action func(f *fixture) error, pruned ...string) {
	t.Parallel()
	disktest.ForEachFault(t, func(t *testing.T, fault *disktest.Fault) {
		f := newFixtureIn(t, fault.Dir)
		f.edit("other=dropped by a pruning")
		before := f.digestTree()
		f.assertNoError(f.Flush())
		f.edit("a=1")
		f.edit("b=" + strings.Repeat("long enough to be compressed ", 30))
		calls := f.listCalls(Query{})
		fault.Arm()
		_ = action(f)
		f.recoverFrom(fault)
		f.assertNoError(action(f))
		for _, id := range pruned {
			calls = strings.TrimSuffix(calls, ", "+id+" committed")
		}
		f.assertListed(Query{}, calls)
		f.undo(Selection{Since: "call-2"})
		f.assertTree(before)
		f.assertNoError(f.Flush())
		refs, err := f.store.Refs.List()
		f.assertNoError(err)
		if len(refs) != strings.Count(calls, ",")+2 {
			t.Errorf("history has %d refs for the calls %s and an undo, expected one per call", len(refs), calls)
		}
		if fault.Kind == disktest.PartialPowerLoss && pruned == nil {
			f.runGit("fsck", "--strict")
		}
		f.assertNoTemporaryFiles()
	})
}

func TestFlushSurvivesEveryFault(t *testing.T) {
	assertNoCallLost(t, func(f *fixture) error { return f.Flush() })
}

func TestPruneSurvivesEveryFault(t *testing.T) {
	assertNoCallLost(t, func(f *fixture) error {
		_, err := f.Prune(context.Background(), PruneOptions{Keep: new(2)})
		return err
	}, "call-1")
}

func TestRecoverySurvivesEveryFault(t *testing.T) {
	t.Parallel()
	disktest.ForEachFault(t, func(t *testing.T, fault *disktest.Fault) {
		f := newFixtureIn(t, fault.Dir)
		f.writeFile("a", "old")
		f.writeFile("b", "old")
		before := f.digestTree()
		f.crashBeforeRename(filepath.Join(f.options.Root, "b"), "a=new", "b=new", "new/c=new")
		fault.Arm()
		if h, err := Open(f.options); err == nil {
			fault.Crash()
			_ = h.closeFiles()
		}
		fault.Clear()
		f.open()
		f.assertTree(before)
		f.assertListed(Query{}, "")
		f.assertNoTemporaryFiles()
	})
}
