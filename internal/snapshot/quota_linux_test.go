package snapshot

import (
	"testing"
)

func TestRenamedLargeFileIsRenamedBack(t *testing.T) {
	f := newFixture(t, "truncate -s 20G model")
	f.assertSkippedPaths(f.runCommand("mkdir -p old/v1; mv model old/v1").Unrestorable)
	f.undo()
	f.assertOutput("find . -mindepth 1 -printf '%p %s'", "./model 21474836480")
	f.redo()
	f.assertOutput("find . -type f", "./old/v1/model")
}

func TestUndoRevertsLargeFileRenamedOverStoredFile(t *testing.T) {
	f := newFixture(t, "truncate -s 65M new.db; echo old >app.db")
	f.assertSkippedPaths(f.runCommand("mv new.db app.db").Unrestorable)
	f.undo()
	f.assertOutput("stat -c %s new.db; cat app.db", "68157440\nold")
	f.redo()
	f.assertOutput("stat -c '%n %s' *", "app.db 68157440")
}

func TestPathTooLongToOpenDoesNotStopUndo(t *testing.T) {
	f := newFixture(t, "echo 1 >a")
	if len(f.runCommand(`rm a; name=$(printf %0200d 0); for _ in {1..25}; do mkdir $name; cd $name; touch ${name}f; done`).Unrestorable) == 0 {
		t.Error("no path was reported as unrestorable")
	}
	f.undo()
	f.assertOutput("cat a", "1")
}
