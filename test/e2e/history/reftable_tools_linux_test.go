//go:build tools

package history_test

import (
	"testing"

	"belay/internal/belaytest"
)

// These tests need Git 2.45 or later.

// newReftableFixture returns a workspace that is a reftable repository with the commits first and second.
func newReftableFixture(t *testing.T, objectFormat string) belaytest.Fixture {
	f := belaytest.NewFixture(t)
	f.RunShell(`git config --global user.name test; git config --global user.email test@example.com
		git init -q -b main --ref-format=reftable --object-format=` + objectFormat + `
		for name in first second; do echo $name > file; echo $name > .envrc; git add -A; git commit -qm $name; done`)
	return f
}

func assertShellOutput(t *testing.T, f belaytest.Fixture, script, expected string) {
	t.Helper()
	if actual := f.RunShell(script); actual != expected {
		t.Errorf("%s printed %q, expected %q", script, actual, expected)
	}
}

func TestReftableUndoPreservesLaterRefs(t *testing.T) {
	for _, objectFormat := range []string{"sha1", "sha256"} {
		t.Run(objectFormat, func(t *testing.T) {
			f := newReftableFixture(t, objectFormat)
			// 2,000 refs need several blocks and an index.
			f.RunShell(`seq -f 'create refs/tags/t%g HEAD' 2000 | git update-ref --stdin; git tag -am annotated annotated; echo old > file; git stash -q; echo dirty > file`)
			const state = "git for-each-ref --exclude=refs/remotes; git symbolic-ref HEAD; git stash list; git reflog main; git status --short; git refs verify"
			before := f.RunShell(state)
			f.MustRun("git stash -q; git tag -d annotated t7; git switch -qc topic; git commit -q --allow-empty -m third")
			after := f.RunShell(state)
			f.RunShell("git update-ref refs/remotes/origin/main main; git pack-refs")
			f.Call("undo", Args{}).AssertOK()
			assertShellOutput(t, f, state, before)
			f.Call("undo", Args{"redo": true}).AssertOK()
			assertShellOutput(t, f, state, after)
			assertShellOutput(t, f, "git pack-refs; git fsck --no-dangling; git log -1 --format=%s origin/main", "second\n")
		})
	}
}

func TestReftableUndoDetectsConflicts(t *testing.T) {
	for name, scripts := range map[string][2]string{
		"changed ref":          {"git branch topic", "git branch -f topic HEAD~"},
		"moved branch":         {"echo third > file; git add file", "git update-ref refs/heads/main HEAD~"},
		"switched HEAD":        {"echo third > file; git add file", "git branch other; git symbolic-ref HEAD refs/heads/other"},
		"checked out":          {"git branch topic", "git worktree add -q ../linked topic"},
		"overlapping name":     {"git branch -D base", "git branch base/child"},
		"pruned target commit": {"git branch -D base", "git reflog expire --expire=now --all; git prune"},
	} {
		t.Run(name, func(t *testing.T) {
			f := newReftableFixture(t, "sha1")
			f.RunShell("git branch base $(git commit-tree -m unmerged HEAD^{tree})")
			f.MustRun(scripts[0])
			f.RunShell(scripts[1])
			f.CallAssertUnchanged("undo", Args{}).AssertError("UNDO_CONFLICT")
		})
	}
}

func TestReftableCommitsAreTrusted(t *testing.T) {
	f := newReftableFixture(t, "sha1")
	f.MustRun("git switch -q --detach HEAD~; git clone -q --ref-format=reftable . copy; git switch -q main")
	f.MustRun(`export GIT_INDEX_FILE=$TMPDIR/index; git read-tree main
		git update-index --cacheinfo 100644,$(echo forged | git hash-object -w --stdin),.envrc
		git branch forged $(git commit-tree -p main -m forged $(git write-tree))`)
	f.Call("run", Args{"command": "git switch -q forged"}).AssertField("data.rolled_back", "true")
	assertShellOutput(t, f, "git branch --show-current; cat .envrc", "main\nsecond\n")
}
