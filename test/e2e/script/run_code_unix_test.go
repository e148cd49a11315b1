//go:build unix

package script_test

import (
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"belay/internal/belaytest"
)

func TestAtomicScriptRollbackStopsOnlyItsJobs(t *testing.T) {
	t.Parallel()
	env := belaytest.New(t)
	env.WriteFile(env.Config, belaytest.AcceptPartialSandbox)
	before, call := env.Digest("."), env.GRPC()
	other := call("run", Args{"command": "sleep 600", "background": true}).AssertOK().Get("data.job_id")
	call("run_code", Args{"atomic": true, "code": `
		await tools.run({ command: "touch served; sleep 600", background: true });
		while (!(await tools.stat({ path: "served" })).data.exists) await new Promise((wake) => setTimeout(wake, 10));
		await tools.write({ path: "f", content: "" });
		throw 1;`}).AssertError("SCRIPT_FAILED").AssertField("data.rolled_back", "true")
	if diff := cmp.Diff(before, env.Digest(".")); diff != "" {
		t.Error(diff)
	}
	call("job", Args{"action": "wait", "job_id": other, "timeout_ms": 1}).AssertField("data.running", "true")
	call("job", Args{"action": "kill", "job_id": other})
}

func TestScriptIsOneStepInHistory(t *testing.T) {
	t.Parallel()
	env := belaytest.New(t)
	env.WriteFile(env.Config, belaytest.AcceptPartialSandbox)
	env.WriteFile("a", "one")
	env.WriteFile("src/b", "two")
	before, call := env.Digest("."), env.MCP("--structured").Call
	run := Args{"call_id": "s", "code": `
		await tools.edit({ path: "a", old_string: "one", new_string: "uno" });
		await tools.run({ command: "rm -r src; echo more >> a" });
		await tools.write({ path: "new/c", content: "three" });`}
	call("run_code", run).AssertOK().AssertField("data.failed_calls", "0").AssertField("data.changed.2.path", "src/b")
	after := env.Digest(".")
	call("run_code", run).AssertOK().AssertField("data.replayed", "true")
	call("history", nil).AssertField("data.calls.0.call_id", "s").AssertField("data.calls.1", "")

	call("undo", Args{"calls": "s"}).AssertOK()
	if diff := cmp.Diff(before, env.Digest(".")); diff != "" {
		t.Error(diff)
	}
	env.RunCLI("redo")
	if diff := cmp.Diff(after, env.Digest(".")); diff != "" {
		t.Error(diff)
	}
}

func TestAtomicScriptRollsBackAllChanges(t *testing.T) {
	t.Parallel()
	env := belaytest.New(t)
	env.WriteFile(env.Config, belaytest.AcceptPartialSandbox)
	env.WriteFile("a", "one")
	before, call := env.Digest("."), env.GRPC()
	const start = `await tools.edit({ path: "a", old_string: "one", new_string: "uno" }); await tools.run({ command: "mkdir d; touch d/f" });`
	for suffix, expectedText := range map[string]string{
		`throw new Error("no good")`: "no good",
		`await tools.edit({ path: "a", old_string: "absent", new_string: "" }); await tools.write({ path: "late", content: "" })`: "EDIT_CONFLICT",
	} {
		call("run_code", Args{"code": start + suffix, "atomic": true}).AssertError("SCRIPT_FAILED", expectedText).
			AssertField("error.effect", "none").AssertField("data.rolled_back", "true").AssertField("data.changed", "[]")
		if diff := cmp.Diff(before, env.Digest(".")); diff != "" {
			t.Errorf("script suffix %s changed the workspace (-before +after):\n%s", suffix, diff)
		}
	}
	call("run_code", Args{"code": `await tools.read({ path: "absent" });` + start, "atomic": true}).AssertOK()
	call("run_code", belaytest.ScriptArgs(`await tools.write({ path: "kept", content: "" }); throw 1`)).AssertError("SCRIPT_FAILED").AssertField("error.effect", "partial")
	env.ReadFile("kept")
}

func TestAtomicScriptRollsBackGitCommit(t *testing.T) {
	t.Parallel()
	env := belaytest.New(t)
	env.WriteFile(env.Config, belaytest.AcceptPartialSandbox)
	env.RunShell("git init -q && git commit -q --allow-empty -m one")
	const code = `
		const ran = await tools.run({ command: "touch f && git add f && git -c user.name=a -c user.email=a@example.com commit -qm two" });
		throw new Error("exit " + ran.data.exit_code);`
	env.GRPC()("run_code", Args{"code": code, "atomic": true}).AssertError("SCRIPT_FAILED", "exit 0").
		AssertField("error.effect", "none").AssertField("data.rolled_back", "true").AssertField("data.changed", "[]")
	if remaining := env.RunShell("git status --short; git log --format=%s"); strings.TrimSpace(remaining) != "one" {
		t.Errorf("git status and log printed %q, expected a clean tree and only the commit one", remaining)
	}
}

func TestScriptReportsUnrestorablePaths(t *testing.T) {
	t.Parallel()
	env := belaytest.New(t)
	env.WriteFile(env.Config, "tier = 'full'") // the sandbox would preserve the files
	for _, name := range []string{"first", "second"} {
		env.WriteFile(name, "")
		env.Must(os.Truncate(env.Path(name), 65<<20))
	}
	call := env.GRPC()
	text := env.MCP().CallText("run_code", belaytest.ScriptArgs(`await tools.run({ command: "rm first" })`))
	if !strings.Contains(text, "cannot be undone: first") || strings.Contains(text, "nothing changed") {
		t.Errorf("a script that removed a large file printed %q, expected \"cannot be undone: first\" and no \"nothing changed\"", text)
	}
	failed := call("run_code", Args{"atomic": true, "code": `await tools.run({ command: "rm second; touch made" }); throw 1`}).
		AssertError("SCRIPT_FAILED", "reverted, except at").AssertField("error.effect", "partial").AssertField("data.rolled_back", "false").
		AssertField("data.uncovered.0.path", "second").AssertField("data.uncovered.1", "").AssertField("data.changed", "[]")
	if next := failed.Get("error.next_action"); strings.Contains(next, "undo") {
		t.Errorf("nothing is left to undo, but next_action is %q", next)
	}
}

func TestUndoInScriptIsRecordedInHistory(t *testing.T) {
	t.Parallel()
	call := belaytest.New(t).GRPC()
	call("write", Args{"path": "f", "content": "", "call_id": "w"}).AssertOK()
	call("run_code", Args{"code": `await tools.undo({ calls: "w" })`, "call_id": "s"}).AssertOK()
	call("history", nil).AssertField("data.calls.0.state", "committed").AssertField("data.calls.1.state", "undone")
	call("undo", Args{"calls": "s"}).AssertOK()
	call("history", nil).AssertField("data.calls.1.state", "undone").AssertField("data.calls.2.state", "committed")
	call("run_code", Args{"code": `await tools.write({ path: "g", content: "" }); throw 1`, "atomic": true}).AssertError("SCRIPT_FAILED")
	call("history", nil).AssertField("data.calls.0.state", "undone")
}
