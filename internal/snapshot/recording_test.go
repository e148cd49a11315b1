//go:build unix

package snapshot

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"belay/api"
	"belay/internal/disk"
	"belay/internal/disk/disktest"
	"belay/internal/history"
	"belay/internal/history/store"
	"belay/internal/history/undo"
	"belay/internal/sandbox/broker"
)

func TestOnlyWriteSetPathsAreRecorded(t *testing.T) {
	f := newFixture(t, "echo 1 >ours; echo 1 >theirs")
	c := f.beginBrokered()
	c.write("echo 2 >ours", "ours")
	f.runShell("echo 2 >theirs; echo new >mine.csv")
	result := c.end()
	f.assertChanges(result, "modified ours")
	if result.Inferred {
		t.Error("Inferred = true, expected false")
	}
	f.undo()
	f.assertOutput("cat ours theirs mine.csv", "1\n2\nnew")
}

func TestUndoRestoresExternalWriteBeforeCommand(t *testing.T) {
	f := newFixture(t, "echo 1 >a")
	f.assertChanges(f.runCommand("true"))
	f.runShell("echo 2 >a")
	f.runCommand("rm a")
	f.undo()
	f.assertOutput("cat a", "2")
}

func TestUndoRestoresExternalWriteDuringCommand(t *testing.T) {
	f := newFixture(t, "echo 1 >a; echo 1 >gone")
	c := f.beginBrokered()
	f.runShell("echo mine >a")
	c.write("echo 1 >log; rm gone", "log", "gone")
	if steps := c.call.Steps(); len(steps) != 0 {
		t.Fatalf("the background refresh stored the command's changes: %v", steps)
	}
	c.write("echo formatted >a", "a")
	f.assertChanges(c.end(), "modified a", "deleted gone", "created log")
	f.undo()
	f.assertOutput("ls; cat a", "a\ngone\nmine")
}

func TestUnmodifiedFileIsNotAttributedToCommand(t *testing.T) {
	f := newFixture(t, "echo 1 >opened; echo 1 >rewritten")
	c := f.beginBrokered()
	c.write(": <>opened; sed -i s/x/y/ rewritten; echo 1 >out", "opened", "rewritten", "out")
	f.runShell("echo 2 >opened; echo 2 >rewritten")
	f.assertChanges(c.end(), "created out")
	f.undo()
	f.assertOutput("cat opened rewritten; ls", "2\n2\nopened\nrewritten")
}

func TestExternalWriteAfterCloseIsAConflict(t *testing.T) {
	for _, save := range []string{"echo 3 >a", "rm a", "echo 3 >gone"} {
		for _, rewrites := range []bool{false, true} {
			f := newFixture(t, "echo 1 >a; echo 1 >gone")
			before := f.digestTree()
			c := f.beginBrokered()
			c.write("echo 22 >a; rm gone", "a", "gone")
			f.runShell(save)
			if rewrites {
				c.write("echo 4 >a; echo 4 >gone", "a", "gone")
			}
			c.end()
			f.assertUndoConflict(undo.ContentChanged, undo.Options{})
			f.attemptUndo(history.Selection{}, undo.Options{Force: true})
			f.assertTree(before)
		}
	}
}

func TestExternalWriteAfterStepIsNotAttributedToJob(t *testing.T) {
	f := newFixture(t, "echo 1 >a")
	job := f.beginBrokered()
	job.write("echo 2 >a", "a")
	f.writeFile("b", "edit\n")
	f.runShell("echo 33 >a")
	if result := job.end(); result.Changes[0].After.ID != store.Hash([]byte("2\n")) {
		t.Errorf("the job's changes are %v, expected only its write of a", result.Changes)
	}
}

func TestReusedInodeIsNotAHardLink(t *testing.T) {
	f := newFixture(t, "echo 1 >ours")
	c := f.beginBrokered()
	c.change(broker.Removes, "rm ours", "ours")
	f.runShell("echo 22 >theirs") // ext4 reuses the inode number
	c.write("echo 333 >theirs", "theirs")
	c.end()
	f.undo()
	f.assertOutput("cat ours theirs", "1\n22")
}

func TestWriteIsRecordedForEveryHardLink(t *testing.T) {
	f := newFixture(t, "echo 1 >a; ln a b")
	c := f.beginBrokered()
	c.write("echo 2 >a", "a")
	f.assertChanges(c.end(), "modified a", "modified b")
}

func TestConcurrentCallSplitsJobIntoSteps(t *testing.T) {
	f := newFixture(t, "echo 0 >a")
	before := f.digestTree()
	job := f.beginCommand()
	f.runShell("echo 1 >a")
	f.writeFile("a", "2\n")
	f.writeFile("new/b", "edit\n")
	f.runShell("echo 3 >a")
	if _, err := f.history.BeginUndo(t.Context(), history.Selection{Calls: []string{job.id}}); api.CodeOf(err) != api.Busy {
		t.Fatalf("undo of a running job returned %v, expected Busy", err)
	}
	f.assertChanges(job.end(), "modified a")
	if conflicts := f.attemptUndo(history.Selection{Calls: []string{job.id}}, undo.Options{}).Conflicts; len(conflicts) == 0 {
		t.Fatal("undo of the job alone has no conflicts, expected one for the edit between its steps")
	}
	f.mustUndo(history.Selection{Since: job.id})
	f.assertTree(before)
}

func TestConcurrentCommandsAreAttributedSeparately(t *testing.T) {
	f := newFixture(t, "")
	sandboxed, older := f.beginBrokered(), f.beginCommand()
	f.runShell("touch early")
	newer := f.beginCommand()
	sandboxed.write("touch log", "log")
	f.runShell("touch late")
	f.assertChanges(newer.end(), "created late")
	f.assertChanges(older.end(), "created early")
	f.assertChanges(sandboxed.end(), "created log")
}

func TestLongInferredRecordRequiresPreview(t *testing.T) {
	f := newFixture(t, "")
	c := f.beginCommand()
	c.startTime = c.startTime.Add(-time.Minute)
	f.runShell("touch a")
	if !c.end().Inferred {
		t.Error("Inferred = false, expected true")
	}
	f.assertUndoConflict(undo.Unresolved, undo.Options{})
	f.attemptUndo(history.Selection{DryRun: true}, undo.Options{})
	f.undo()
	f.assertOutput("ls", "")
}

func TestUndoRestoresRemovedRoot(t *testing.T) {
	f := newFixture(t, "mkdir empty; echo 1 >a; chmod 750 .")
	before := f.digestTree()
	f.runCommand(`rm -r "$PWD"`)
	f.undo()
	f.assertTree(before)
}

func TestRecoveryRecordsInterruptedCommand(t *testing.T) {
	f := newFixture(t, "mkdir src; echo 1 >src/a; echo 1 >b")
	f.beginCommand() // a long-running server, to which the changes must not be attributed
	c := f.beginCommand()
	f.runShell("echo 2 >b")
	f.writeFile("edited", "kept\n")
	f.runShell("rm -r src")
	f.restart()
	f.undo(c.id)
	f.assertOutput("cat src/a b edited", "1\n1\nkept")
}

func TestRecoveryAttributesOnlyWritablePaths(t *testing.T) {
	f := newFixture(t, "mkdir docs private")
	owners := f.beginCommand()
	f.writable = f.toAbsPaths([]string{"docs"})
	clients := f.beginCommand()
	f.writable = []string{}
	f.beginCommand()
	f.runShell("touch docs/a private/b")
	f.restart()
	f.undo(clients.id)
	f.assertOutput("find . -type f", "./private/b")
	f.undo(owners.id)
	f.assertOutput("find . -type f", "")
}

func TestRecoveryDoesNotRecordAStepTwice(t *testing.T) {
	f := newFixture(t, "echo 1 >a")
	c := f.beginCommand()
	f.runShell("echo 2 >a")
	_, err := c.End()
	f.assertNoError(err)
	f.runShell("echo 3 >a")
	f.restart()
	f.undo()
	f.assertOutput("cat a", "1")
}

// listOpenedFiles returns the workspace's regular files that are opened while action runs.
func (f *fixture) listOpenedFiles(action func()) (names []string) {
	paths := make(chan string, 1000)
	stop := disk.Intercept(f.workDir, func(op disk.Op, path string) error {
		if info, err := os.Lstat(path); op == disk.OpOpen && err == nil && info.Mode().IsRegular() {
			paths <- f.toRelPath(path)
		}
		return nil
	})
	action()
	stop()
	for len(paths) > 0 {
		names = append(names, <-paths)
	}
	return names
}

// waitUntilNotRacy sleeps until the FileStat of existing files is no longer racy.
func waitUntilNotRacy(*fixture) { time.Sleep(60 * time.Millisecond) }

func TestOnlyChangedFilesAreRead(t *testing.T) {
	f := newFixture(t, "mkdir src; for i in {1..20}; do echo $i >src/$i; done", waitUntilNotRacy)
	f.runCommand("true")
	f.snapshot.unloadBaseline()
	if len(f.snapshot.baseline.entries) != 0 {
		t.Fatal("baseline.entries is not empty after unloadBaseline")
	}
	for _, c := range []struct{ script, expected string }{{"true", ""}, {"mv src lib", ""}, {"echo x >lib/7", "lib/7"}} {
		if actual := strings.Join(f.listOpenedFiles(func() { f.runCommand(c.script) }), " "); actual != c.expected {
			t.Errorf("recording %q read %q, expected %q", c.script, actual, c.expected)
		}
	}
}

func TestGarbageCollectionRetainsOnlyCurrentBaseline(t *testing.T) {
	f := newFixture(t, "echo kept >a; echo secret >b")
	f.runCommand("true")
	f.runShell("rm b")
	f.restart()
	f.assertNoError(f.history.CollectGarbage(t.Context()))
	if f.history.Store().Has(store.Hash([]byte("secret\n"))) {
		t.Error("the blob of an externally removed file is still stored")
	}
	f.runCommand("rm a")
	f.undo()
	f.assertOutput("cat a", "kept")
}

func TestTornLogLosesOnlyItsTail(t *testing.T) {
	f := newFixture(t, "echo 1 >a")
	f.runCommand("echo 2 >a")
	f.runCommand("true")
	f.close()
	f.runShell("truncate -s -3 ../state/baseline")
	f.open()
	f.runCommand("rm a")
	f.undo()
	f.assertOutput("cat a", "2")
}

func TestUnknownLogVersionIsRejected(t *testing.T) {
	f := newFixture(t, "echo 'belay baseline 9' >../state/baseline")
	if _, err := f.tryBeginCommand(); api.CodeOf(err) != api.CorruptState || !strings.Contains(err.Error(), "baseline 9") {
		t.Fatal(err)
	}
}

func TestCommandIsUndoneOrReportedAfterAnyFault(t *testing.T) {
	disktest.ForEachFault(t, func(t *testing.T, fault *disktest.Fault) {
		f := newFixtureIn(t, fault.Dir, "mkdir src; echo 1 >src/a; ln -s a src/link; echo 2 >b")
		f.open()
		f.runCommand("echo 3 >b")
		f.runShell("echo 4 >src/a")
		before := f.digestTree()
		fault.Arm()
		c, err := f.tryBeginCommand()
		destroy := func() { f.assertNoError(os.RemoveAll(filepath.Join(f.workDir, "src"))) }
		if err == nil {
			destroy()
			_, _ = c.End()
			_, _ = c.call.End(), c.call.SaveReply(t.Context(), &api.JobReport{})
		}
		fault.Crash()
		f.close()
		fault.Clear()
		if err == nil {
			destroy() // the worst case: the command's changes were persisted
		}
		f.open()
		defer f.close()
		if err == nil {
			f.attemptUndo(history.Selection{Calls: []string{c.id}, DryRun: true}, undo.Options{})
			// The changes that a failed scan missed cannot be recovered, but must be reported.
			if skipped := f.undo(c.id).Skipped; len(skipped) > 0 && fault.Kind == disktest.Error {
				return
			}
		}
		f.assertTree(before)
	})
}

func FuzzJournalRecords(f *testing.F) {
	f.Add(appendWriteRecord(nil, &write{path: "/work/a", owner: &Recording{callKey: "id"}, before: entry{exists: true, id: [32]byte{1}}}))
	f.Fuzz(func(t *testing.T, data []byte) {
		decodeJournalRecords(data, func(record journalRecord) {
			record.owner = &Recording{callKey: record.callKey}
			var again journalRecord
			decodeJournalRecords(appendWriteRecord(nil, &record.write), func(decoded journalRecord) { again = decoded })
			if again.path != record.path || again.before != record.before || again.last != record.last || again.callKey != record.callKey {
				t.Errorf("record %v was decoded as %v", record, again)
			}
		})
	})
}

func FuzzLogRecords(f *testing.F) {
	f.Add(appendRecord(nil, "", "/work/a", entry{exists: true, id: [32]byte{1}, groupLength: 5}))
	f.Fuzz(func(t *testing.T, data []byte) {
		decodeRecords(data, func(path string, e entry) {
			var again entry
			if !decodeRecords(appendRecord(nil, "", path, e), func(_ string, e entry) { again = e }) || again != e {
				t.Errorf("entry %v was decoded as %v", e, again)
			}
			getQuotaGroup(path, e)
		})
	})
}
