package history

import (
	"bytes"
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"belay/api"
	"belay/internal/history/undo"
)

func (f *fixture) undoWith(s Selection, options undo.Options, expectedPartial bool) *PendingUndo {
	f.t.Helper()
	result, err := f.tryUndo(s, options)
	f.assertNoError(err)
	if result.IsPartial() != expectedPartial {
		f.t.Fatalf("IsPartial() = %v, expected %v; skipped %v", result.IsPartial(), expectedPartial, result.Skipped)
	}
	return result
}

func (f *fixture) assertState(id, expected string) {
	f.t.Helper()
	record, err := f.Find(allClients, id)
	f.assertNoError(err)
	if record.State != expected {
		f.t.Fatalf("the state of %s is %s, expected %s", id, record.State, expected)
	}
}

func TestUndoOfPathLeavesTheRestUndoable(t *testing.T) {
	f := newFixture(t)
	id := f.edit("dir/a=1", "dir/b=1", "c=1")
	applied := f.digestTree()
	first := f.undoWith(Selection{Paths: []string{f.getAbsPath("dir/a")}}, undo.Options{}, false)
	if len(first.Changes) != 1 {
		t.Fatalf("changes = %v, expected only dir/a", first.Changes)
	}
	f.assertNoError(f.Flush())
	f.restart()
	f.assertState(id, PartlyUndone)
	f.undo(Selection{})
	f.assertTree(map[string]string{})
	f.assertState(id, Undone)

	f.undo(Selection{Redo: true})
	f.assertState(id, PartlyUndone)
	f.undo(Selection{Redo: true})
	f.assertState(id, Committed)
	f.assertTree(applied)
}

func TestPartlyRedoneCallIsUndoneAgain(t *testing.T) {
	f := newFixture(t)
	id := f.edit("a=1", "b=1")
	f.undo(Selection{})
	f.undo(Selection{Redo: true, Paths: []string{f.getAbsPath("a")}})
	f.assertState(id, PartlyUndone)
	f.undo(Selection{Since: id})
	f.assertTree(map[string]string{})
}

func TestSkippedConflictIsUndoneByForce(t *testing.T) {
	f := newFixture(t)
	f.writeFile("a", "0")
	first := f.edit("a=1", "b=1")
	f.edit("a=2")
	f.writeFile("a", "external edit")
	f.assertSkipped(f.undoWith(Selection{Since: first}, undo.Options{SkipConflicts: true}, true), "a")
	f.assertContent("a", "external edit")
	f.undoWith(Selection{Since: first}, undo.Options{Force: true}, false)
	f.assertContent("a", "0")
	if tree := f.digestTree(); len(tree) != 1 {
		t.Errorf("tree = %v, expected only a", tree)
	}
}

func TestSkippedConflictExcludesDescendants(t *testing.T) {
	f := newFixture(t)
	f.writeFile("dir/a", "0")
	f.edit("-dir/a", "b=1")
	f.assertNoError(os.Remove(f.getAbsPath("dir")))
	f.writeFile("dir", "now a file")
	f.assertSkipped(f.undoWith(Selection{}, undo.Options{SkipConflicts: true}, true), "dir")
	f.assertNoError(os.Remove(f.getAbsPath("dir")))
	f.undoWith(Selection{}, undo.Options{}, false)
	f.assertContent("dir/a", "0")
}

func TestUndoMergesAcrossMove(t *testing.T) {
	f := newFixture(t)
	f.writeFile("old/f", "a\nb\nc\n")
	first := f.edit("old/f=A\nb\nc\n")
	f.move("old", "new")
	f.writeFile("new/f", "A\nb\nexternal\n")
	f.undo(Selection{Since: first})
	f.assertContent("old/f", "a\nb\nexternal\n")
	f.undo(Selection{Redo: true})
	f.assertContent("new/f", "A\nb\nexternal\n")
}

func TestUndoRetainsFileDerivedFromLostSource(t *testing.T) {
	f := newFixture(t)
	older := f.edit("older=1")
	step := f.captureStep(func() { f.writeFile("data.gz", "compressed") })
	step.Unrestorable = []undo.SkippedPath{{Path: f.getAbsPath("data"), Reason: "deleted"}}
	id := f.recordSteps(step)
	f.assertSkipped(f.undoWith(Selection{}, undo.Options{Force: true}, true), "data", "data.gz")
	f.assertContent("data.gz", "compressed")
	f.assertState(id, PartlyUndone)
	// Nothing can restore the rest, so the default selection moves on.
	if calls := f.undo(Selection{}).Calls; calls[0].ID != older {
		t.Errorf("the second undo selected %s, expected %s", calls[0].ID, older)
	}
}

func TestDamagedObjectDoesNotStopUndo(t *testing.T) {
	f := newFixture(t)
	const content = "\x01\xf3\x9a\x17\xc4\x6e\x55\xb0\x08\xdd\x21\x7f" // incompressible, so a pack has it verbatim
	f.writeFile("damaged", content)
	f.writeFile("intact", "0")
	f.edit("damaged=1", "intact=1")
	f.assertNoError(f.Flush())
	packs, err := filepath.Glob(filepath.Join(f.options.Dir, "history.git", "objects", "pack", "*.pack"))
	f.assertNoError(err)
	for _, path := range packs {
		data, err := os.ReadFile(path)
		f.assertNoError(err)
		f.assertNoError(os.Chmod(path, 0o600))
		f.assertNoError(os.WriteFile(path, bytes.ReplaceAll(data, []byte(content), make([]byte, len(content))), 0o600))
	}
	f.restart()
	f.assertSkipped(f.undoWith(Selection{}, undo.Options{}, true), "damaged")
	f.assertContent("intact", "0")
}

func TestDefaultUndoPassesOverCaches(t *testing.T) {
	f := newFixture(t)
	f.writeFile("ignored-target/CACHEDIR.TAG", "")
	f.edit("m.py=1")
	f.recordSteps(f.captureStep(func() { f.writeFile("__pycache__/m.pyc", "1"); f.writeFile("ignored-target/m.o", "1") }))
	if calls := f.undo(Selection{}).Calls; calls[0].ID != "call-1" {
		t.Errorf("undo selected %s, expected the edit", calls[0].ID)
	}
	f.writeFile("__pycache__/m.pyc", "2")
	f.undoWith(Selection{}, undo.Options{}, false)
	_, err := f.tryUndo(Selection{}, undo.Options{})
	assertCode(t, err, api.NoHistory)
}

func formatDatabase(content string) string {
	const header = "SQLite format 3\x00"
	return header + content + strings.Repeat("\x00", 512-len(header)-len(content))
}

func TestSQLiteFilesAreRestoredTogether(t *testing.T) {
	f := newFixture(t)
	f.writeFile("ignored.db", formatDatabase("old"))
	f.writeFile("ignored.db-wal", "old")
	f.recordSteps(f.captureStep(func() { f.writeFile("ignored.db", formatDatabase("new")); f.writeFile("ignored.db-wal", "new") }))
	f.writeFile("ignored.db-wal", "later")
	changed := f.digestTree()
	f.undoWith(Selection{}, undo.Options{}, true)
	f.assertTree(changed)
	f.undoWith(Selection{Paths: []string{f.getAbsPath("ignored.db")}}, undo.Options{Force: true}, false)
	f.assertContent("ignored.db", formatDatabase("old"))
	f.assertContent("ignored.db-wal", "old")
}

func TestLaterSQLiteLogIsAConflict(t *testing.T) {
	f := newFixture(t)
	f.writeFile("app.db", formatDatabase("old"))
	before := f.digestTree()
	f.recordSteps(f.captureStep(func() { f.writeFile("app.db", formatDatabase("new")) }))
	f.writeFile("app.db-wal", "later")
	f.assertConflicts(Selection{}, undo.Options{}, "app.db-wal content_changed")
	f.undoWith(Selection{}, undo.Options{Force: true}, false)
	f.assertTree(before)
}

func TestJujutsuStoreIsNotUndoneAfterLaterOperation(t *testing.T) {
	f := newFixture(t)
	addOperation := func(id string) {
		f.assertNoError(os.RemoveAll(f.getAbsPath(".jj/repo/op_heads/heads")))
		f.writeFile(".jj/repo/op_heads/heads/"+id, "")
		f.writeFile(".jj/repo/op_store/operations/"+id, id)
	}
	addOperation("1")
	before := f.digestTree()
	f.recordSteps(f.captureStep(func() { addOperation("2") }))
	f.undoWith(Selection{}, undo.Options{}, false)
	f.assertTree(before)

	f.recordSteps(f.captureStep(func() { addOperation("3"); f.writeFile("source", "1") }))
	addOperation("4")
	expected := f.digestTree()
	delete(expected, "source")
	f.undoWith(Selection{}, undo.Options{Force: true}, true)
	f.assertTree(expected)
}

func TestPruneOfIDDropsOneClientsCall(t *testing.T) {
	f := newFixture(t)
	paired := newHeader("shared")
	paired.Client = "paired"
	f.editAs(newHeader("shared"), "a=1")
	f.editAs(paired, "b=1")
	_, err := f.Prune(context.Background(), PruneOptions{Calls: []string{"shared"}, Client: "owner"})
	f.assertNoError(err)
	f.assertListed(Query{}, "shared committed")
	f.assertListed(Query{Scope: Scope{Client: "paired"}}, "shared committed")
}
