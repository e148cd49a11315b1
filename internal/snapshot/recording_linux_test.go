package snapshot

import (
	"os"
	"testing"
	"time"

	"belay/internal/disk"
	"belay/internal/history"
	"belay/internal/history/undo"
	"belay/internal/sandbox/broker"
)

func TestRecoveryRequiresPreviewOfLateChanges(t *testing.T) {
	f := newFixture(t, "mkdir src; echo 1 >src/a")
	f.beginCommand()
	f.runShell("rm src/a; touch -d tomorrow src")
	f.restart()
	f.assertUndoConflict(undo.Unresolved, undo.Options{})
}

func TestRecoveryAttributesOnlyAnEmptyFileToAnInterruptedCreation(t *testing.T) {
	for script, isConflict := range map[string]bool{"touch new": false, "echo saved >new": true} {
		f := newFixture(t, "")
		before := f.digestTree()
		c := f.beginBrokered()
		c.BeginChange()
		c.TryPrepare(broker.Mutation{Path: f.toAbsPaths([]string{"new"})[0], Effect: broker.Writes})
		c.inFlight = nil // the daemon crashes before it observes the result
		c.EndChange()
		f.runShell(script)
		f.restart()
		if isConflict {
			f.assertUndoConflict(undo.ContentChanged, undo.Options{})
		} else {
			f.undo(c.id)
			f.assertTree(before)
		}
	}
}

func TestUndoIsPartialIfAPowerFailureMayHaveLostRecords(t *testing.T) {
	for _, hasRebooted := range []bool{false, true} {
		f := newFixture(t, "echo 1 >a; echo 2 >b")
		before := f.digestTree()
		c := f.beginBrokered()
		c.syncTime = time.Hour // as after many syncs
		c.change(broker.Removes, "rm a", "a")
		c.change(broker.Removes, "rm b", "b")
		f.close()
		if hasRebooted {
			f.assertNoError(os.Chtimes(c.snapshot.writes.journal.path, time.Time{}, getBootTime().Add(-time.Minute)))
		}
		f.open()
		if isPartial := f.undo(c.id).IsPartial(); isPartial != hasRebooted {
			t.Errorf("IsPartial = %v, expected %v", isPartial, hasRebooted)
		}
		f.assertTree(before)
	}
}

func TestUndoMergesASaveThatFollowedTheCommandsWrite(t *testing.T) {
	for _, laterScript := range []string{"", "seq 9 >a"} {
		f := newFixture(t, "seq 9 >a")
		c := f.beginBrokered()
		c.write("sed -i s/2/two/ a", "a")
		f.runShell("sed -i s/8/mine/ a")
		if laterScript != "" {
			c.write(laterScript, "a")
		}
		f.assertChanges(c.end(), "modified a")
		f.undo(c.id)
		f.assertOutput("xargs <a", "1 2 3 4 5 6 7 mine 9")
	}
}

func TestSkippedConflictRestoresASaveThatTheCommandReplaced(t *testing.T) {
	for _, hasRefreshed := range []bool{false, true} {
		f := newFixture(t, "echo old >a")
		c := f.beginBrokered()
		c.snapshot.refreshTimer.Stop()
		c.change(broker.Writes, "echo agent >a", "a")
		if hasRefreshed {
			c.snapshot.refreshInBackground()
		}
		f.runShell("echo mine >a")
		c.write("echo old >a", "a")
		f.assertChanges(c.end(), "modified a")
		f.assertUndoConflict(undo.ContentChanged, undo.Options{})
		f.assertSkippedPaths(f.attemptUndo(history.Selection{}, undo.Options{SkipConflicts: true}).Skipped, "a")
		f.assertOutput("cat a", "mine")
		f.attemptUndo(history.Selection{}, undo.Options{Force: true})
		f.assertOutput("cat a", "old")
		f.redo()
		f.assertOutput("cat a", "mine")
	}
}

func TestRecoveryRemovesTheCopyOfAHardLinkedFile(t *testing.T) {
	f := newFixture(t, "echo 1 >a; ln a ../outside")
	before := f.digestTree()
	c := f.beginBrokered()
	c.write("true", "a")
	f.assertNoError(os.WriteFile(disk.GetLinkCopyPath(f.toAbsPaths([]string{"a"})[0]), nil, 0o600))
	f.restart()
	f.assertTree(before)
}
