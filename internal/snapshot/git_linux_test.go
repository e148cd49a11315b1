package snapshot

import (
	"testing"
)

func TestRefreshedIndexIsNoChange(t *testing.T) {
	const refresh = "cp .git/index ../index; touch -d '-1 day' a; git status; ! cmp -s .git/index ../index"
	f := newFixture(t, twoCommits)
	f.assertChanges(f.runCommand(refresh))
	f.runCommand("echo 3 >a; git add a")
	f.runShell(refresh)
	f.undo()
	f.assertOutput("git status --porcelain", "")
}

func TestIndexWithCorruptChecksumIsRestored(t *testing.T) {
	f := newFixture(t, twoCommits)
	f.assertChanges(f.runCommand("printf XXXX | dd of=.git/index bs=1 seek=12 conv=notrunc"), "modified .git/index") // an entry's ctime
	f.undo()
	f.runShell("git fsck")
}
