package policy_test

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"belay/api"
	"belay/internal/belaytest"
)

func TestEnvFilesNeedSeparateApprovalsForToolsAndCommands(t *testing.T) {
	f := belaytest.NewFixture(t)
	f.WriteFile(".env", "A=1\n")
	f.WriteFile("web/.env.local", "B=2\n")
	blocked := f.Call("run", Args{"command": "cat .env"}).AssertField("data.exit_code", "1")
	belaytest.MustConfirm(f.Env, "approve", blocked.Get("data.blocked.0.approval_id"))
	f.MCP("--structured").Call("run", Args{"command": "cat web/.env.local"}).AssertField("data.stdout", "B=2\n")
	f.Call("grep", Args{"pattern": "="}).AssertField("data.total_matches", "0")

	belaytest.MustConfirm(f.Env, "approve", f.Call("read", Args{"path": ".env"}).AssertError("APPROVAL_REQUIRED").Error.ApprovalID)
	f.Call("grep", Args{"pattern": "="}).AssertField("data.total_matches", "2")
}

func TestCommandApprovalBindsToAllArguments(t *testing.T) {
	f := belaytest.NewFixture(t)
	host := Args{"command": "echo $A >../made", "host": true}
	belaytest.MustConfirm(f.Env, "approve", f.Call("run", host).AssertError("APPROVAL_REQUIRED").Error.ApprovalID)
	f.Call("run", Args{"command": host["command"], "host": true, "env": Args{"A": "b"}}).AssertError("APPROVAL_REQUIRED")
	f.Call("run", host).AssertField("data.exit_code", "0")
	f.Call("run", host).AssertError("APPROVAL_REQUIRED")

	write := Args{"command": "echo x >../made"}
	belaytest.MustConfirm(f.Env, "approve", f.Call("run", write).AssertField("data.exit_code", "1").Get("data.blocked.0.approval_id"))
	f.Call("run", Args{"command": "echo other >../made"}).AssertField("data.exit_code", "1")
	f.Call("run", write).AssertField("data.exit_code", "0")
	f.Call("run", write).AssertField("data.exit_code", "1")
	f.AssertFileContent("../made", "x\n")
}

func TestAllowAddsListsAndRemovesGrants(t *testing.T) {
	f := belaytest.NewFixture(t)
	f.WriteFile("../lib/f", "x")
	fetch, port := belaytest.StartSite(t)
	if result := f.RunCLI("allow", "--write", "../lib"); result.ExitCode != 1 || !strings.Contains(result.Stderr, "terminal") {
		t.Errorf("belay allow without a terminal = %v, expected exit code 1 and an error that mentions the terminal", result)
	}
	for _, invalidArgs := range [][]string{{"--write", f.State}, {"--read", f.Home + "/.ssh"}, {"--host", "https://a.example"}, {"--port", "0"}} {
		if result := belaytest.RunInTerminal(f.Env, "y", append([]string{"allow"}, invalidArgs...)...); result.ExitCode == 0 {
			t.Errorf("belay allow %q exited with 0, expected a failure", invalidArgs)
		}
	}
	f.Call("read", Args{"path": "../lib/f"}).AssertError("APPROVAL_REQUIRED")

	belaytest.MustConfirm(f.Env, "allow", "--write", "../lib", "--port", port)
	f.Call("edit", Args{"path": "../lib/f", "old_string": "x", "new_string": "y"}).AssertOK()
	f.Call("write", Args{"path": "../lib/.envrc", "content": "x"}).AssertError("APPROVAL_REQUIRED", "auto-executed path")
	f.Call("run", Args{"command": fetch + " >../lib/fetched"}).AssertField("data.exit_code", "0")
	f.CLI("--workspace", f.Home)("read", Args{"path": "../lib/f"}).AssertError("APPROVAL_REQUIRED")

	job := f.Call("run", Args{"command": "sleep 600", "background": true}).AssertOK().Get("data.job_id")
	id := regexp.MustCompile(`(\w+) +may write`).FindStringSubmatch(f.RunCLI("allow").Stdout)[1]
	f.RunCLI("allow", "--remove", id)
	f.Call("read", Args{"path": "../lib/f"}).AssertError("APPROVAL_REQUIRED")
	if ended := f.Call("job", Args{"action": "wait", "job_id": job}); !strings.Contains(ended.Get("data.stopped"), "revoked") {
		t.Errorf("the job was not stopped by the revocation: %s", ended.JSON)
	}
}

func TestLoweringTheTierStopsJobs(t *testing.T) {
	f := belaytest.NewFixture(t)
	job := f.Call("run", Args{"command": "sleep 600", "background": true}).AssertOK().Get("data.job_id")
	f.WriteFile(f.Config, "tier = 'readonly'")
	if ended := f.Call("job", Args{"action": "wait", "job_id": job}); !strings.Contains(ended.Get("data.stopped"), "lowered to readonly") {
		t.Error(ended.JSON)
	}
}

func TestNoToolAndNoPairedClientCanGrant(t *testing.T) {
	t.Parallel()
	env := belaytest.New(t)
	env.WritePolicy(env.PolicyEntry("ci", belaytest.Grants{".": belaytest.AllPermissions}))
	server := env.Serve(env.Workspace)
	paired := server.GRPC(belaytest.NewAuthHeaders("ci")...)
	write := Args{"path": ".envrc", "content": "x"}
	id := env.NewCaller(paired)("write", write).AssertError("APPROVAL_REQUIRED").Error.ApprovalID
	if _, err := api.NewExecutorClient(paired).AnswerApproval(t.Context(), &api.AnswerApprovalRequest{Id: id, Answer: "approve"}); api.CodeOf(err) != api.PolicyDenied {
		t.Errorf("AnswerApproval error for a client's own call = %v, expected PolicyDenied", err)
	}
	call := env.CLI()
	call("run", Args{"command": fmt.Sprintf("echo y | %s approve %s", env.Binary, id), "pty": true}).AssertOK()
	call("run_code", Args{"code": fmt.Sprintf("await tools.AnswerApproval({id: %q, answer: 'approve'})", id)}).AssertError("SCRIPT_FAILED")
	env.NewCaller(paired)("write", write).AssertField("error.approval_id", id)

	belaytest.MustConfirm(env, "approve", id)
	env.NewCaller(paired)("write", write).AssertOK()
}
