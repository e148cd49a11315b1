package remote_test

import (
	"strings"
	"testing"

	"belay/internal/belaytest"
)

func TestAuditQueryFindsEveryChangedPathInAnySpelling(t *testing.T) {
	t.Parallel()
	env := belaytest.New(t)
	env.MCP("--structured").Call("run", Args{"command": "mkdir out && touch out/generated-file-{0001..0600}"}).AssertOK()
	belaytest.AssertExit(t, env.RunCLI("--session", "reviewer", "stat", "out/generated-file-0600"), 0)
	for _, path := range []string{"out/generated-file-0600", "./out/generated-file-0600", env.Path("out/generated-file-0600")} {
		belaytest.AssertExit(t, env.RunCLI("audit", "query", "--path", path), 0, "run completed out/generated-file-0600 ", "reviewer owner stat completed")
	}
	if other := belaytest.AssertExit(t, env.RunCLI("audit", "query", "--path", env.Dir+"/other/out"), 0); other.Stdout != "" {
		t.Errorf("a path outside the workspace matches %s", other.Stdout)
	}
}

func TestAuditQueryFindsChangedPathsBeyondTheLimitOfOneRecord(t *testing.T) {
	t.Parallel()
	env := belaytest.New(t)
	dir := strings.Repeat("d", 200) + "/" + strings.Repeat("e", 200)
	env.MCP("--structured").Call("run", Args{"command": "mkdir -p " + dir + " && cd " + dir + " && touch file-{0001..1400}"}).AssertOK()
	for _, name := range []string{"/file-0001", "/file-0700", "/file-1400"} {
		found := belaytest.AssertExit(t, env.RunCLI("audit", "query", "--tool", "run", "--path", dir+name), 0, "run completed "+dir+name)
		if count := strings.Count(found.Stdout, "\n"); count != 1 {
			t.Errorf("%d records have %s, expected 1", count, name)
		}
	}
	belaytest.AssertExit(t, env.RunCLI("audit", "verify"), 0, "ok")
}

func TestAuditQueryFindsTheChangesOfAJobThatNoCallWaitsFor(t *testing.T) {
	t.Parallel()
	env := belaytest.New(t)
	call := env.CLI("--session", "agent")
	id := call("run", Args{"command": "touch built; exit 3", "background": true}).AssertOK().Get("data.job_id")
	query := func() belaytest.Result { return env.RunCLI("audit", "query", "--tool", "run", "--path", "built") }
	env.WaitUntil("the job's record", func() bool { return query().Stdout != "" })
	belaytest.AssertExit(t, query(), 0, "agent owner run completed built", `command="touch built; exit 3"`, "call="+id, "exit=3", "[job_ended]")
}

func TestAuditQueryFindsRejectedPatchesAndDenials(t *testing.T) {
	t.Parallel()
	env := belaytest.New(t)
	call := env.CLI()
	env.WriteFile("notes.txt", "one\n")
	call("patch", Args{"patch": "--- a/notes.txt\n+++ b/notes.txt\n@@ -1 +1 @@\n-absent\n+two\n"}).AssertError("EDIT_CONFLICT")
	belaytest.AssertExit(t, env.RunCLI("audit", "query", "--path", "notes.txt"), 0, "patch EDIT_CONFLICT notes.txt")

	id := call("write", Args{"path": ".envrc", "content": "export A=1\n"}).AssertError("APPROVAL_REQUIRED").Get("error.approval_id")
	belaytest.AssertExit(t, env.RunCLI("deny", id), 0)
	denials := belaytest.AssertExit(t, env.RunCLI("audit", "query", "--path", ".envrc", "--decision", "deny"), 0, "AnswerApproval denied .envrc answer=deny")
	if strings.Contains(denials.Stdout, "export") {
		t.Errorf("the audit contains the file's content: %s", denials.Stdout)
	}
}

func TestAuditQueryFindsBlockedWrites(t *testing.T) {
	t.Parallel()
	env := belaytest.New(t)
	env.RunShell("git init -q")
	env.CLI()("run", Args{"command": "cd .git/hooks && echo true > pre-commit"})
	belaytest.AssertExit(t, env.RunCLI("audit", "query", "--path", ".git/hooks/pre-commit"), 0, `blocked="write .git/hooks/pre-commit"`)
}
