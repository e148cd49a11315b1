package history_test

import (
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"belay/api"
	"belay/internal/belaytest"
)

// interruptScript runs a script that edits f, runs a command and executes suffix. It kills the
// daemon once suffix has created the file "last", and returns the run_code arguments.
func interruptScript(env *belaytest.Env, atomic bool, suffix string) Args {
	args := Args{"call_id": "script", "atomic": atomic, "code": `
		await tools.edit({ path: "f", old_string: "one", new_string: "uno" });
		await tools.run({ command: "rm -r d; touch made" });` + suffix}
	call, done := env.GRPC(), make(chan struct{})
	go func() {
		defer close(done)
		call("run_code", args)
	}()
	env.WaitUntil("the script's last change", func() bool {
		_, err := os.Stat(env.Path("last"))
		return err == nil
	})
	env.KillDaemon()
	<-done
	return args
}

const (
	blockInScript  = `await tools.write({ path: "last", content: "" }); await new Promise((wake) => setTimeout(wake, 100000));`
	blockInCommand = `await tools.run({ command: "touch last; sleep 600" });`
)

func newCrashEnv(t *testing.T) *belaytest.Env {
	t.Parallel()
	env := belaytest.New(t, belaytest.Unprivileged)
	env.WriteFile("f", "one")
	env.WriteFile("d/g", "kept")
	return env
}

func TestRecoveryRollsBackAtomicScript(t *testing.T) {
	env := newCrashEnv(t)
	before := env.Digest(".")
	args := interruptScript(env, true, blockInScript)
	for range 2 {
		env.CLI()("run_code", args).AssertError("SCRIPT_FAILED", "interrupted").AssertField("error.effect", "none").AssertField("data.rolled_back", "true")
		if diff := cmp.Diff(before, env.Digest(".")); diff != "" {
			t.Error(diff)
		}
		env.CLI()("history", Args{}).AssertField("data.calls.0.state", "undone").AssertField("data.calls.1", "")
		env.KillDaemon()
	}
	if undos, text := belaytest.ReadAuditRecords(env, "undo"); len(undos) != 1 || undos[0].GetStatus() != api.StatusCompleted || !strings.Contains(text, `"flags":["rollback"]`) {
		t.Errorf("expected one completed undo record with the flag rollback, actual audit log:\n%s", text)
	}
}

func TestRecoveryDoesNotRollBackNonAtomicScript(t *testing.T) {
	env := newCrashEnv(t)
	env.CLI()("run_code", interruptScript(env, false, blockInScript)).AssertError("OUTCOME_UNKNOWN")
	env.RunShell("grep uno f")
}

func TestRecoveryReportsRollbackConflict(t *testing.T) {
	env := newCrashEnv(t)
	args := interruptScript(env, true, blockInScript)
	env.WriteFile("made", "by hand")
	before := env.Digest(".")
	env.CLI()("run_code", args).AssertError("OUTCOME_UNKNOWN", "could not be reverted", env.Path("made"))
	env.CLI()("history", Args{}).AssertField("data.calls.0.state", "unknown")
	if diff := cmp.Diff(before, env.Digest(".")); diff != "" {
		t.Error(diff)
	}
}

func TestRecoveryPreservesConcurrentCommandChanges(t *testing.T) {
	env := newCrashEnv(t)
	env.GRPC()("run", Args{"command": "sleep 600", "background": true}).AssertOK()
	env.CLI()("run_code", interruptScript(env, true, blockInCommand)).AssertError("OUTCOME_UNKNOWN", "cannot be distinguished")
	env.RunShell("grep uno f")
}

func TestRecoveryRollsBackInterruptedCommandOfScript(t *testing.T) {
	env := newCrashEnv(t)
	before := env.Digest(".")
	env.CLI()("run_code", interruptScript(env, true, blockInCommand)).AssertError("SCRIPT_FAILED").AssertField("data.rolled_back", "true")
	if diff := cmp.Diff(before, env.Digest(".")); diff != "" {
		t.Error(diff)
	}
}
