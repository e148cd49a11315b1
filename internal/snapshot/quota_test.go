//go:build unix

package snapshot

import (
	"os"
	"testing"

	"belay/internal/history"
	"belay/internal/history/undo"
)

const defineFill = `fill() { mkdir -p "$(dirname "$1")"; head -c "$2" /dev/urandom >"$1"; }` + "\n"

func TestQuotaPrefersSmallestIgnoredDirs(t *testing.T) {
	f := newFixture(t, defineFill+`printf 'big\nsmall\n.env\n' >.gitignore; echo key >.env
		fill small/a 300; fill small/deep/b 300; fill big/a 500; fill big/deep/b 400`, withLimits(1<<20, 1000))
	f.assertSkippedPaths(f.runCommand("rm -r big small .env").Unrestorable, "big")
	f.assertSkippedPaths(f.undo().Skipped, "big")
	f.assertOutput("find . -type f | sort", "./.env\n./.gitignore\n./small/a\n./small/deep/b")
}

func TestQuotaPrefersTrackedFiles(t *testing.T) {
	f := newFixture(t, defineFill+`git init -q; echo gen >.gitignore; head -c 9000 /dev/zero >zeros; mkdir gen; echo x >gen/forced
		git add -f .; fill data/a 5000; fill notes/a 10`, withLimits(12000, 0))
	c := f.beginCommand()
	if dirs := c.OverQuotaDirs(); len(dirs) != 1 || f.toRelPath(dirs[0]) != "data" {
		t.Fatalf("OverQuotaDirs() = %q, expected [data]", dirs)
	}
	f.runShell("rm -r zeros gen data notes")
	f.assertSkippedPaths(c.end().Unrestorable, "data")
	f.undo()
	f.assertOutput("ls zeros gen/forced notes/a data", "gen/forced\nnotes/a\nzeros\n\ndata:")
}

func TestSkippedFileIsNotRecordedAsCreated(t *testing.T) {
	f := newFixture(t, defineFill+"echo data >.gitignore; fill data/a 5000", withLimits(1<<20, 1000))
	before := f.digestTree()
	result := f.runCommand(": >.gitignore")
	f.assertChanges(result, "modified .gitignore")
	f.assertSkippedPaths(result.Unrestorable)
	f.undo()
	f.assertTree(before)
}

func TestUndoRestoresDirRenamedIntoQuota(t *testing.T) {
	f := newFixture(t, defineFill+"echo data >.gitignore; fill data/a 5000", withLimits(1<<20, 1000))
	before := f.digestTree()
	f.runCommand("mv data kept")
	f.undo()
	f.assertTree(before)
}

func TestUndoRevertsChangeThatExceedsQuota(t *testing.T) {
	f := newFixture(t, "echo out >.gitignore; mkdir out; echo old >out/a", withLimits(1<<20, 1000))
	f.assertSkippedPaths(f.runCommand(defineFill+"fill out/a 5000; fill out/b 10").Unrestorable, "out")
	f.undo()
	f.assertOutput("cat out/a", "old")
	f.runCommand("rm -r out")
	f.undo()
	f.assertOutput("ls out", "a\nb")
}

func TestLargeAndSpecialFilesAreReportedUnrestorable(t *testing.T) {
	f := newFixture(t, "truncate -s 20G sparse gone; mkfifo feed; echo small >grows; echo text >piped")
	result := f.runCommand("echo x >>sparse; rm gone feed; truncate -s 65M grows new; touch other")
	f.assertChanges(result, "modified grows", "created other")
	f.assertSkippedPaths(result.Unrestorable, "feed", "gone", "new", "sparse")
	f.assertSkippedPaths(f.undo().Skipped, "feed", "gone", "new", "sparse")
	f.assertOutput("ls; cat grows", "grows\nnew\npiped\nsparse\nsmall")

	f.runCommand("rm piped; mkfifo piped")
	if conflicts := f.attemptUndo(history.Selection{}, undo.Options{}).Conflicts; len(conflicts) != 1 {
		t.Fatalf("conflicts are %v, expected 1", conflicts)
	}
	f.runShell("rm piped")
	f.undo()
	f.assertOutput("cat piped", "text")
}

func TestIgnoredFileThatChangedSinceIsSkipped(t *testing.T) {
	f := newFixture(t, "echo cache >.gitignore; echo 1 >cache; echo 1 >a")
	f.runCommand("echo 2 >cache; echo 2 >a")
	f.runShell("echo 3 >cache")
	f.assertSkippedPaths(f.undo().Skipped, "cache")
	f.assertOutput("cat a cache", "1\n3")
}

func TestDirMadeReadableIsCapturedForLaterCommands(t *testing.T) {
	f := newFixture(t, "mkdir vault; echo 1 >vault/a; chmod 000 vault")
	result := f.runCommand("chmod 755 vault")
	f.assertChanges(result, "modified vault")
	if os.Getuid() != 0 {
		f.assertSkippedPaths(result.Unrestorable, "vault")
	}
	f.runCommand("rm vault/a")
	f.undo()
	f.assertOutput("cat vault/a", "1")
}
