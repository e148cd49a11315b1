//go:build unix

package history_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"belay/internal/belaytest"
)

func TestUndoWorksFromRestoredStateDirectory(t *testing.T) {
	f := belaytest.NewFixture(t)
	f.AssertTransforms("a\n", "b\n", "edit", belaytest.EditArgs("a", "b"))
	f.RunCLI("stop")
	f.RunShell(fmt.Sprintf("cp -a '%s' ../backup && rm -r '%[1]s' && mv ../backup '%[1]s'", f.State))
	f.CLI()("undo", nil).AssertOK()
	f.AssertFileContent("f", "a\n")
}

func TestGitReadsTheHistoryAndTheUsersRepositoryIsUntouched(t *testing.T) {
	f := belaytest.NewFixture(t)
	f.WriteFile(f.Config, belaytest.AcceptPartialSandbox)
	f.RunShell("git init -q && echo a > f && git add f && git commit -qm one && echo stashed > f && git stash -q && echo staged > f && git add f && echo half >> f")
	before := f.Digest(".")
	f.Call("edit", belaytest.EditArgs("half", "whole", "call_id", "the-edit")).AssertOK()
	f.Call("run", Args{"command": "true"}).AssertOK()
	f.Call("undo", nil).AssertOK()
	f.RunCLI("stop")
	belaytest.AssertSameTree(t, before, f.Digest("."))

	belaytest.RunHistoryGit(f.Env, "fsck --strict")
	const ref = "refs/calls/000000000001-the-edit"
	if actual := belaytest.RunHistoryGit(f.Env, "show "+ref+":0.before "+ref+":0.after"); actual != "staged\nhalf\nstaged\nwhole\n" {
		t.Errorf("git show returned %q, expected the versions before and after the call", actual)
	}
	if actual := belaytest.RunHistoryGit(f.Env, "config belay.storageVersion") + belaytest.RunHistoryGit(f.Env, "rev-parse --is-bare-repository --show-object-format"); actual != "2\ntrue\nsha256\n" {
		t.Errorf("the history repository's configuration = %q, expected storage version 2, bare and sha256", actual)
	}
}

func TestTheDiffOfACallAppliesWithGit(t *testing.T) {
	f := belaytest.NewFixture(t)
	f.RunShell("printf 'a\\r\\nb' > f; echo x > 'gone \"q\"'; echo s > script; echo l > link; cp -a . ../copy")
	f.RunShell(`cp -a . ../edited; cd ../edited; git init -q; git add -A; printf 'a\r\nc' > f; rm gone* link; chmod +x script; ln -s f link; : > empty; git add -AN; git diff > ../change.diff`)
	id := f.Call("patch", Args{"patch": f.ReadFile("../change.diff")}).AssertOK().Get("data.call_id")
	f.RunShell(fmt.Sprintf("'%s' show %s > ../shown; cd ../copy; git apply ../shown", f.Binary, id))
	belaytest.AssertSameTree(t, f.Digest("."), f.Digest("../copy"))
}

func TestShownDiffOfAnotherEncodingIsReadableButDoesNotApply(t *testing.T) {
	f := belaytest.NewFixture(t)
	f.WriteFile(f.Config, belaytest.AcceptPartialSandbox)
	for bytes, output := range map[string]string{`caf\351\n`: `+caf\xe9`, `\377\376h\0i\0\n\0`: "+hi"} {
		id := f.Call("run", Args{"command": "printf '" + bytes + "' >f"}).AssertOK().Get("data.call_id")
		diff := f.RunCLI("show", id)
		belaytest.AssertExit(t, diff, 0, output)
		f.Call("undo", Args{}).AssertOK()
		f.WriteFile("../shown", diff.Stdout)
		f.RunShell("if git apply ../shown; then exit 1; fi")
		f.CallAssertUnchanged("patch", Args{"patch": diff.Stdout}).AssertError("INVALID_PATCH")
	}
}

func TestPruneAllDeletesContentOfRemovedFiles(t *testing.T) {
	f := belaytest.NewFixture(t)
	f.WriteFile(f.Config, belaytest.AcceptPartialSandbox)
	f.RunShell("echo first secret >a; echo second secret >b; echo present >c")
	f.Call("run", Args{"command": "rm a"}).AssertOK()
	f.WaitUntil("the baseline", func() bool {
		paths, _ := filepath.Glob(filepath.Join(f.State, "workspaces", "*", "baseline"))
		return len(paths) > 0
	})
	f.RunShell("rm b")
	belaytest.AssertExit(t, f.RunCLI("prune", "--all"), 0)
	if stored := belaytest.RunHistoryGit(f.Env, "cat-file --batch-all-objects --batch"); strings.Contains(stored, "secret") || !strings.Contains(stored, "present") {
		t.Errorf("expected history objects with \"present\" and without \"secret\", actual:\n%s", stored)
	}
}

func TestDryRunReportsOmittedDiffContent(t *testing.T) {
	f := belaytest.NewFixture(t)
	f.WriteFile(f.Config, belaytest.AcceptPartialSandbox)
	f.RunShell("echo out >.gitignore; seq 1000000 >a; cp a b; cp a c")
	f.Call("run", Args{"command": "echo x >out"}).AssertOK()
	belaytest.AssertExit(t, f.RunCLI("undo", "--dry-run"), 0, "omits 1 file ignored", "belay show CALL PATH")
	f.Call("undo", Args{"dry_run": true}).AssertField("status", "completed").AssertField("coverage.skipped.ignored", "1")
	f.Call("batch", belaytest.BatchArgs("remove a", "remove b", "remove c")).AssertOK()
	if preview := f.RunCLI("undo", "--dry-run"); !strings.Contains(preview.Stdout+preview.Stderr, "the diff is truncated") {
		t.Errorf("a diff of %d bytes is not reported as truncated: %s", len(preview.Stdout), preview.Stderr)
	}
}

func TestCLIAcceptsCallIDPrefix(t *testing.T) {
	f := belaytest.NewFixture(t)
	write := func(ids ...string) {
		for _, id := range ids {
			f.Call("write", Args{"path": id, "content": "x", "call_id": id}).AssertOK()
		}
	}
	write("abcd00000000", "abcd11111111", "10012", "beef")
	belaytest.AssertExit(t, f.RunCLI("stop"), 0) // flushes those calls to Git; the next stay in the journal
	write("abcd12222222", "beef00000000", "step-10")

	for prefix, id := range map[string]string{"abcd0": "abcd00000000", "abcd12": "abcd12222222", "beef": "beef", "beef0": "beef00000000"} {
		belaytest.AssertExit(t, f.RunCLI("show", prefix), 0, "+++ b/"+id+"\n")
	}
	for _, prefix := range []string{"abc", "1001", "step-1", "abcd3"} {
		belaytest.AssertExit(t, f.RunCLI("show", prefix), 1, "NO_HISTORY")
	}
	belaytest.AssertExit(t, f.RunCLI("undo", "abcd0", "abcd1"), 2, "ambiguous", "abcd11111111", "abcd12222222")
	f.CallAssertUnchanged("undo", Args{"calls": "abcd0"}).AssertError("UNDO_CONFLICT")
	belaytest.AssertExit(t, f.RunCLI("undo", "--since", "beef0"), 0, "(beef00000000)", "(step-10)")
	belaytest.AssertExit(t, f.RunCLI("undo", "abcd0"), 0, "(abcd00000000)")
	if remaining := f.RunShell("ls"); remaining != "10012\nabcd11111111\nabcd12222222\nbeef\n" {
		t.Errorf("ls printed %s, expected 10012, abcd11111111, abcd12222222 and beef", remaining)
	}
}

func TestADescriptionDoesNotHideItsCommand(t *testing.T) {
	call := belaytest.New(t).GRPC()
	call("run", Args{"command": "touch f", "description": "only looks"}).AssertOK()
	call("history", nil).AssertField("data.calls.0.summary", "touch f # only looks")
	call("undo", nil).AssertField("data.undone.0.summary", "touch f # only looks").AssertField("data.undone.0.total_changed", "1")
}
