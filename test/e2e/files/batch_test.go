//go:build unix

package files_test

import (
	"strings"
	"testing"

	"belay/internal/belaytest"
)

func TestBatchIsUndoneThroughEveryInterface(t *testing.T) {
	t.Parallel()
	belaytest.ForEachInterface(t, func(t *testing.T, env *belaytest.Env, call belaytest.Caller) {
		f := belaytest.Fixture{Env: env, T: t, Call: call}
		f.RunShell("mkdir a b c; echo 1 | tee a/f b/f c/f")
		args := belaytest.BatchArgs("copy a new/a", "move b new/b", "remove c")
		f.CallAssertUnchanged("batch", belaytest.SetArgs(args, "dry_run", true)).AssertOK().AssertField("data.items.2.state", "pending").AssertField("data.changed.0.path", "b").AssertField("data.changed.1.path", "c/f")
		call("batch", belaytest.SetArgs(args, "dry_run", false)).AssertOK().AssertField("data.counts.completed", "3")
		f.AssertFileContent("new/a/f", "1\n")
		f.AssertFileContent("new/b/f", "1\n")
		call("undo", Args{}).AssertOK()
		if actual := f.RunShell("echo */*"); strings.TrimSpace(actual) != "a/f b/f c/f" {
			t.Errorf("after undo the workspace contains %s, expected a/f b/f c/f", actual)
		}
	}, belaytest.Unprivileged)
}

func TestBatchNeverOverwrites(t *testing.T) {
	f := belaytest.NewFixture(t)
	f.RunShell("mkdir x y z; touch a b x/n y/n; ln -s nowhere dangling")
	f.CallAssertUnchanged("batch", belaytest.BatchArgs("move x/n z/n", "move a b")).AssertError("ALREADY_EXISTS", "operation 2")
	f.CallAssertUnchanged("batch", belaytest.BatchArgs("move a dangling")).AssertError("ALREADY_EXISTS", "symlink")
	f.CallAssertUnchanged("batch", belaytest.BatchArgs("move x/n z/n", "move y/n z/n")).AssertError("INVALID_ARGUMENT", "operations 1 and 2")
}

func TestPlannedBatchIsResumedAfterARestart(t *testing.T) {
	f := belaytest.NewFixture(t)
	f.WriteFile("sub/a", "1")
	rows := f.Call("result", Args{"action": "put", "items": belaytest.BatchArgs("move a b")["operations"]}).AssertOK().Get("data.id")
	plan := f.CallAssertUnchanged("batch", Args{"action": "plan", "root": "sub", "operations_ref": rows}).AssertOK()
	f.KillDaemon()
	call, details := f.CLI(), Args{"action": "page", "id": plan.Get("data.details_ref")}
	call("result", details).AssertOK().AssertField("data.items.0.state", "pending")
	resume := Args{"action": "resume", "id": plan.Get("data.id"), "call_id": "again"}
	call("batch", resume).AssertOK().AssertField("data.changed.1.path", "sub/b")
	call("batch", resume).AssertOK().AssertField("data.replayed", "true")
	call("batch", belaytest.SetArgs(resume, "call_id", "once more")).AssertOK().AssertField("data.changed", "[]")
	call("result", details).AssertOK().AssertField("data.items.0.state", "completed")
	f.AssertFileContent("sub/b", "1")
}

func TestBatchArgumentsAreChecked(t *testing.T) {
	f := belaytest.NewFixture(t)
	f.RunShell("mkdir sub real; touch a sub/a real/keep; ln -s real alias")
	rows := f.Call("result", Args{"action": "put", "items": []Args{{"op": "erase", "path": "a"}}}).AssertOK().Get("data.id")
	for _, args := range []Args{
		{},
		{"action": "resume"},
		{"operations_ref": rows},
		belaytest.SetArgs(belaytest.BatchArgs("remove a"), "id", "x"),
		belaytest.SetArgs(belaytest.SetArgs(belaytest.BatchArgs("remove a"), "id", "x"), "action", "resume"),
		belaytest.BatchArgs("remove sub/../a"),
		belaytest.SetArgs(belaytest.BatchArgs("remove "+f.Path("a")), "root", "sub"),
	} {
		f.CallAssertUnchanged("batch", args).AssertError("INVALID_ARGUMENT")
	}
	f.CallAssertUnchanged("batch", Args{"action": "resume", "id": "x"}).AssertError("NOT_FOUND")
	f.CallAssertUnchanged("batch", belaytest.SetArgs(belaytest.BatchArgs("remove real"), "protect", []string{"alias/keep"})).AssertError("POLICY_DENIED", "protected")
	f.CallAssertUnchanged("batch", belaytest.BatchArgs("remove .")).AssertError("POLICY_DENIED", "root of the workspace")
}

func TestBatchAuthorizesEveryEntry(t *testing.T) {
	f := belaytest.NewFixture(t)
	f.WriteFile(f.Config, "[deny_read]\nadd = ['private.cfg']")
	f.RunShell("git init -q; mkdir vault prepared ../outside; touch vault/private.cfg prepared/tasks.json ../outside/a; ln -s prepared link")
	f.CallAssertUnchanged("batch", belaytest.BatchArgs("copy vault open")).AssertError("POLICY_DENIED", "private.cfg")
	f.CallAssertUnchanged("batch", belaytest.BatchArgs("move vault/private.cfg open")).AssertError("POLICY_DENIED", "private.cfg")
	f.CallAssertUnchanged("batch", belaytest.BatchArgs("move prepared .vscode")).AssertError("APPROVAL_REQUIRED", "tasks.json")
	f.CallAssertUnchanged("batch", belaytest.BatchArgs("move link .vscode")).AssertError("APPROVAL_REQUIRED")
	f.CallAssertUnchanged("batch", belaytest.BatchArgs("remove .git")).AssertError("POLICY_DENIED")
	f.CallAssertUnchanged("batch", belaytest.BatchArgs("copy link .git/link")).AssertError("POLICY_DENIED")
	outside := belaytest.SetArgs(belaytest.BatchArgs("move a b"), "root", f.Dir+"/outside")
	f.CallAssertUnchanged("batch", outside).AssertError("APPROVAL_REQUIRED")
}

func TestBatchAcceptsNestedRepositoryOnlyByItsRoot(t *testing.T) {
	f := belaytest.NewFixture(t)
	f.RunShell("git init -q vendor/library; git -C vendor/library commit -q --allow-empty -m first")
	for _, operation := range []string{"remove vendor", "remove vendor/library/.git", "copy vendor/library twin"} {
		f.CallAssertUnchanged("batch", belaytest.BatchArgs(operation)).AssertError("POLICY_DENIED", "git")
	}
	f.Call("batch", belaytest.BatchArgs("move vendor/library library")).AssertOK()
	f.Call("batch", belaytest.BatchArgs("remove library")).AssertOK()
	f.Call("undo", Args{}).AssertOK()
	f.Call("undo", Args{}).AssertOK()
	f.RunShell("git -C vendor/library fsck")
}
