//go:build unix

package snapshot

import (
	"path/filepath"
	"testing"

	"belay/internal/history"
	"belay/internal/history/undo"
)

const twoCommits = `git init -q -b main; echo 1 >a; echo out >.gitignore; git add .; git commit -qm one; echo 2 >a; git commit -qam two` + "\n"

// repositoryState is a script that verifies a repository with fsck and prints its state.
const repositoryState = `git fsck --strict --no-dangling; git for-each-ref; git rev-parse HEAD; git symbolic-ref -q HEAD || true
	git ls-files --stage; git stash list; git reflog; git status --porcelain --ignored; git diff; git worktree list`

func TestGitCommandsAreUndoneAndRedone(t *testing.T) {
	for _, script := range []string{
		"git reset -q --hard HEAD~1",
		"git clean -qfdx",
		"git commit -qam three",
		"git stash -qu",
		"git switch -qc topic",
		"git branch -qD side; git reflog expire --expire=now --all; git gc -q --prune=now",
		"git commit -qa --amend -m other; git reflog expire --expire=now --all; git gc -q --prune=now",
		"git worktree add -q linked side",
		"rm -rf .git",
		"rm -rf .git; git init -q -b fresh; git add .; git commit -qm anew",
	} {
		t.Run(script, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t, twoCommits+`git branch side $(git commit-tree -m side HEAD^{tree}); git repack -qd
				echo 3 >a; git add a; echo 4 >a; echo new >untracked; mkdir out; echo built >out/o`)
			before := f.runShell(repositoryState)
			f.runCommand(script)
			const stateIfAny = "test ! -d .git || { " + repositoryState + "; }"
			after := f.runShell(stateIfAny)
			f.undo()
			f.assertOutput(repositoryState, before)
			f.assertOutput("cat untracked out/o", "new\nbuilt")
			f.redo()
			f.assertOutput(stateIfAny, after)
		})
	}
}

func TestUndoConflictsWithLaterRepositoryChange(t *testing.T) {
	for command, later := range map[string]string{
		"git commit -q --allow-empty -m ours": "git commit -q --allow-empty -m theirs",
		"git branch topic":                    "git symbolic-ref HEAD refs/heads/topic",
		"git tag v1":                          "git pack-refs --all",
		"git reset -q --soft HEAD~1":          "touch b; git add b",
		"touch b; git add b":                  "git commit -qm theirs",
	} {
		t.Run(command, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t, twoCommits)
			f.runCommand(command)
			f.runShell(later)
			f.assertUndoConflict(undo.ContentChanged, undo.Options{})
		})
	}
}

func TestUndoOfIndexRefreshPreservesConcurrentCommit(t *testing.T) {
	f := newFixture(t, twoCommits+"touch -d yesterday a")
	c := f.beginBrokered()
	c.write("git status; touch out", ".git/index", "out")
	f.runShell("echo 3 >a; git commit -qam theirs")
	f.assertChanges(c.end(), "created out")
	f.undo()
	f.assertOutput("git status --porcelain --ignored; git show :a", "3")
}

func TestConcurrentIndexRefreshIsNotAConflict(t *testing.T) {
	f := newFixture(t, twoCommits+"echo 3 >a; echo 3 >b")
	c := f.beginBrokered()
	object := f.runShell("git hash-object a")
	c.write("git add a", ".git/index", ".git/objects/"+object[:2], ".git/objects/"+object[:2]+"/"+object[2:])
	f.runShell("touch -d yesterday .gitignore; git status; git hash-object -w b")
	c.end()
	f.undo()
	f.assertOutput("git show :a", "2")
}

func TestUndoPreservesBranchCheckedOutInWorktree(t *testing.T) {
	f := newFixture(t, twoCommits)
	f.runCommand("git branch topic")
	f.runShell("git worktree add -q ../linked topic")
	f.assertUndoConflict(undo.ContentChanged, undo.Options{})

	f.runCommand("git pack-refs --all")
	f.undo()
	f.redo()
}

func TestRepeatedUndoRemovesNewRepository(t *testing.T) {
	f := newFixture(t, "echo 1 >a")
	before := f.digestTree()
	f.runCommand("git init -q")
	f.runCommand("git add a; git commit -qm one")
	f.undo()
	f.undo()
	f.assertTree(before)
	f.redo()
	f.redo()
	f.assertOutput("git fsck --strict --no-dangling; git show HEAD:a", "1")
}

func TestUndoPreservesObjectsReferencedLater(t *testing.T) {
	f := newFixture(t, twoCommits)
	f.runCommand("echo 3 >a; git commit -qam three")
	f.runShell("git branch later")
	f.undo()
	f.assertOutput("git fsck --strict --no-dangling; git show later:a; cat a", "3\n2")
}

func TestRefIsNotRestoredWithoutItsObject(t *testing.T) {
	f := newFixture(t, twoCommits+"git repack -qd; git branch side $(git commit-tree -m side HEAD^{tree})")
	f.runCommand("git branch -qD side")
	f.runShell("git prune")
	f.assertUndoConflict(undo.MissingRecord, undo.Options{Force: true})
}

func TestNewRepositoryIsNeverPartiallyRemoved(t *testing.T) {
	f := newFixture(t, "")
	f.runCommand(twoCommits)
	f.runShell("git branch later")
	f.assertUndoConflict(undo.ContentChanged, undo.Options{})
	f.runShell("rm .git/refs/heads/later .git/logs/refs/heads/later")
	f.undo()
	f.assertOutput("ls -A", "")

	f.redo()
	f.runShell("git branch later")
	f.attemptUndo(history.Selection{}, undo.Options{Force: true})
	f.assertOutput("git fsck --strict --no-dangling; git show later:a", "2")
}

func TestGitLockFileIsNotRestored(t *testing.T) {
	f := newFixture(t, twoCommits+"touch .git/index.lock")
	f.assertChanges(f.runCommand("rm .git/index.lock a"), "deleted a")
}

func TestPacksAreStoredRegardlessOfSize(t *testing.T) {
	f := newFixture(t, twoCommits+"truncate -s 65M .git/objects/pack/pack-1.pack")
	before := f.digestTree()
	f.assertSkippedPaths(f.runCommand("rm -rf .git").Unrestorable)
	f.undo()
	f.assertTree(before)
	if isPack(filepath.Join(f.workDir, "data.pack")) {
		t.Error("isPack is true for a file outside objects/pack")
	}
}
