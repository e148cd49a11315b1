package history_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"belay/api"
	"belay/internal/belaytest"
)

func TestAResentCallChangesNothing(t *testing.T) {
	belaytest.ForEachInterface(t, func(t *testing.T, env *belaytest.Env, call belaytest.Caller) {
		env.WriteFile("f", "a\n")
		edit := belaytest.EditArgs("a", "aa", "call_id", "once")
		first := call("edit", edit).AssertOK().AssertField("data.replayed", "false")
		call("edit", edit).AssertOK().AssertField("data.replayed", "true").AssertField("data.diff", first.Get("data.diff")).AssertField("data.call_id", "once")
		call("edit", belaytest.EditArgs("a", "b", "call_id", "once")).AssertError("CALL_ID_REUSED", "once")
		call("write", Args{"path": "g", "content": "", "call_id": "once"}).AssertError("CALL_ID_REUSED")

		undo := Args{"call_id": "back"}
		call("edit", belaytest.EditArgs("aa", "b")).AssertOK()
		call("undo", undo).AssertOK()
		call("undo", undo).AssertOK().AssertField("data.replayed", "true")
		if actual := env.ReadFile("f"); actual != "aa\n" {
			t.Errorf("f contains %q, expected \"aa\\n\"", actual)
		}
	})
}

func TestResentCallIsReplayedAfterRestart(t *testing.T) {
	f := belaytest.NewFixture(t)
	edit := belaytest.EditArgs("a", "aa", "call_id", "once")
	f.AssertTransforms("a\n", "aa\n", "edit", edit)
	for _, end := range []func(){f.KillDaemon, func() { f.RunCLI("stop") }} {
		end()
		f.CallAssertUnchanged("edit", edit).AssertOK().AssertField("data.replayed", "true")
	}
}

func TestDryRunOrFailureDoesNotConsumeCallID(t *testing.T) {
	f := belaytest.NewFixture(t)
	f.WriteFile("f", "a\n")
	f.CallAssertUnchanged("edit", belaytest.EditArgs("a", "b", "call_id", "id", "dry_run", true)).AssertOK()
	f.CallAssertUnchanged("edit", belaytest.EditArgs("x", "b", "call_id", "id")).AssertError("EDIT_CONFLICT")
	f.AssertTransforms("a\n", "b\n", "edit", belaytest.EditArgs("a", "b", "call_id", "id")).AssertField("data.replayed", "false")
	f.CallAssertUnchanged("edit", belaytest.EditArgs("b", "c", "call_id", "a\nb")).AssertError("INVALID_ARGUMENT", "call_id")
}

func TestReplayIsAuthorizedByCurrentPolicy(t *testing.T) {
	t.Parallel()
	env := belaytest.New(t)
	env.WriteFile("f", "secret\n")
	grant := func(permissions string) {
		env.WritePolicy(env.PolicyEntry("ci", belaytest.Grants{".": permissions}), env.PolicyEntry("other", belaytest.Grants{".": "list read write undo"}))
	}
	grant("list read write")
	server := env.Serve(env.Workspace)
	ci, other := env.NewCaller(server.GRPC(belaytest.NewAuthHeaders("ci")...)), env.NewCaller(server.GRPC(belaytest.NewAuthHeaders("other")...))
	edit := belaytest.EditArgs("secret", "secret 2", "call_id", "id")
	ci("edit", edit).AssertOK()

	other("history", nil).AssertOK().AssertField("data.calls", "[]")
	other("history", Args{"call": "id"}).AssertError("NO_HISTORY")
	other("write", Args{"path": "g", "content": "", "call_id": "id"}).AssertOK().AssertField("data.replayed", "false")

	grant("list write")
	ci("edit", edit).AssertOK().AssertField("data.replayed", "true").AssertField("data.diff", "")
	ci("history", Args{"call": "id"}).AssertOK().AssertField("data.diff", "").AssertField("coverage.skipped.denied", "1")
	grant("list read")
	ci("edit", edit).AssertError("POLICY_DENIED")
}

func TestEditUndoPreservesExternalChanges(t *testing.T) {
	belaytest.ForEachInterface(t, func(t *testing.T, env *belaytest.Env, call belaytest.Caller) {
		env.WriteFile("f", "a\n")
		env.WriteFile("b.txt", "b\n")
		id := call("edit", belaytest.EditArgs("a", "agent")).AssertOK().Get("data.call_id")
		env.WriteFile("mine.csv", "1,2\n")
		env.WriteFile("b.txt", "mine\n")
		edited := env.Digest(".")

		call("undo", Args{"dry_run": true}).AssertOK().AssertField("data.changed", `[{"path":"f","change":"modified"}]`)
		belaytest.AssertSameTree(t, edited, env.Digest("."))
		undo := call("undo", nil).AssertOK().AssertField("data.undone.0.call_id", id).Get("data.call_id")
		if actual := env.ReadFile("f") + env.ReadFile("b.txt") + env.ReadFile("mine.csv"); actual != "a\nmine\n1,2\n" {
			t.Errorf("after undo the files contain %q, expected \"a\\nmine\\n1,2\\n\"", actual)
		}
		call("history", Args{"call": id}).AssertOK().AssertField("data.calls.0.state", "undone")
		call("undo", Args{"calls": []string{undo}}).AssertOK()
		belaytest.AssertSameTree(t, edited, env.Digest("."))

		env.WriteFile("f", "agent, and mine\n")
		edited = env.Digest(".")
		call("undo", Args{"dry_run": true}).AssertOK().AssertField("data.conflicts.0.reason", "content_changed")
		call("undo", nil).AssertError("UNDO_CONFLICT").AssertField("status", "conflict").AssertField("data.conflicts.0.path", "f").AssertField("data.conflicts.0.reason", "content_changed")
		belaytest.AssertSameTree(t, edited, env.Digest("."))
	})
}

func TestForcedUndoRequiresApprovalAndIsRedoable(t *testing.T) {
	f := belaytest.NewFixture(t)
	f.AssertTransforms("a\n", "b\n", "edit", belaytest.EditArgs("a", "b"))
	f.WriteFile("f", "mine\n")
	pending := f.CallAssertUnchanged("undo", Args{"force": true}).AssertError("APPROVAL_REQUIRED")
	_, err := f.Client("owner").AnswerApproval(t.Context(), &api.AnswerApprovalRequest{Id: pending.Error.ApprovalID, Answer: "approve"})
	f.Must(err)
	f.Call("undo", Args{"force": true}).AssertOK()
	f.AssertFileContent("f", "a\n")
	f.RunCLI("redo")
	f.AssertFileContent("f", "mine\n")
}

func TestUndoIsScopedToSessionExceptForCLI(t *testing.T) {
	f := belaytest.NewFixture(t)
	other := f.MCP("--structured").Call
	f.Call("undo", nil).AssertError("NO_HISTORY")
	f.Call("write", Args{"path": "mine", "content": "1"}).AssertOK()
	other("write", Args{"path": "theirs", "content": "1"}).AssertOK()
	f.Call("undo", nil).AssertOK().AssertField("data.changed", `[{"path":"mine","change":"deleted"}]`)
	f.Call("undo", nil).AssertError("NO_HISTORY", "this session")
	f.CLI()("undo", nil).AssertOK().AssertField("data.changed.0.path", "theirs")
}

func TestReplacedStateDirectoryHasNoHistory(t *testing.T) {
	f := belaytest.NewFixture(t)
	id := f.AssertTransforms("a\n", "b\n", "edit", belaytest.EditArgs("a", "b")).Get("data.call_id")
	f.RunCLI("stop")
	f.Must(os.RemoveAll(f.State))
	f.CLI()("undo", Args{"calls": []string{id}}).AssertError("NO_HISTORY", "replaced")
	f.AssertFileContent("f", "b\n")
}

func TestJournalIsFlushedWhenIdle(t *testing.T) {
	f := belaytest.NewFixture(t)
	f.Call("write", Args{"path": "f", "content": "1", "call_id": "idle"}).AssertOK()
	f.WaitUntil("the call's ref", func() bool {
		refs, _ := filepath.Glob(filepath.Join(f.State, "workspaces", "*", "history.git", "packed-refs"))
		return len(refs) == 1 && strings.Contains(f.ReadFile(refs[0]), "-idle\n")
	})
}

func TestTwoDaemonsOnOneWorkspaceLoseNoEdit(t *testing.T) {
	f := belaytest.NewFixture(t)
	second := belaytest.New(t).MCP("--structured", "--workspace", f.Workspace).Call
	var before, after strings.Builder
	for i := range 50 {
		fmt.Fprintf(&before, "<k%02d>\n", i)
		fmt.Fprintf(&after, "done %02d\n", i)
	}
	f.WriteFile("f", before.String())
	var editors sync.WaitGroup
	for i := range 50 {
		editors.Go(func() {
			[]belaytest.Caller{f.Call, second}[i%2]("edit", belaytest.EditArgs(fmt.Sprintf("<k%02d>", i), fmt.Sprintf("done %02d", i))).AssertOK()
		})
	}
	editors.Wait()
	f.AssertFileContent("f", after.String())
	if entries, err := os.ReadDir(f.Workspace); err != nil || len(entries) != 1 {
		t.Errorf("ReadDir of the workspace = %v, %v; expected 1 entry", entries, err)
	}
}

func TestUndoOfMoveDoesNotExposeDeniedFile(t *testing.T) {
	f := belaytest.NewFixture(t)
	f.WriteFile("template", "KEY=\n")
	f.Call("batch", Args{"operations": []Args{{"op": "move", "path": "template", "to": "id_rsa"}}}).AssertOK()
	f.WriteFile("id_rsa", "KEY=MARKER\n")
	for _, args := range []Args{nil, {"force": true, "dry_run": true}} {
		f.CallAssertUnchanged("undo", args).AssertField("data.conflicts.0.reason", "outside_workspace")
	}
}

func TestHistoryShowsNoDeniedBytes(t *testing.T) {
	f := belaytest.NewFixture(t)
	id := f.Call("write", Args{"path": "id_rsa", "content": "MARKER\n"}).AssertOK().Get("data.call_id")
	for _, outcome := range []belaytest.Outcome{f.Call("history", Args{"call": id}), f.Call("undo", Args{"dry_run": true})} {
		if strings.Contains(outcome.AssertOK().JSON, "MARKER") {
			t.Errorf("response = %s, expected it not to contain MARKER", outcome.JSON)
		}
	}
}
