package remote_test

import (
	"strings"
	"syscall"
	"testing"

	"belay/api"
	"belay/internal/belaytest"
)

const waitForRelease = "until [ -e released ]; do sleep 0.01; done"

// newClientPair returns two paired clients that share a workspace and a session id and have all
// permissions. settings are added to the policy entry of a.
func newClientPair(t *testing.T, settings ...string) (env *belaytest.Env, server *belaytest.Server, a, b belaytest.Caller) {
	t.Parallel()
	env = belaytest.New(t)
	all := belaytest.Grants{".": belaytest.AllPermissions}
	env.WritePolicy(env.PolicyEntry("a", all, settings...), env.PolicyEntry("b", all))
	env.WriteFile(env.Config, belaytest.AcceptPartialSandbox)
	server = env.Serve(env.Workspace)
	return env, server, env.NewCaller(server.GRPC(belaytest.NewAuthHeaders("a")...)), env.NewCaller(server.GRPC(belaytest.NewAuthHeaders("b")...))
}

func TestPairedClientsAreIsolated(t *testing.T) {
	env, _, a, b := newClientPair(t)
	a("write", Args{"path": "f", "content": "of a", "call_id": "same"}).AssertOK()
	stored := a("result", Args{"action": "put", "items": []Args{{"of": "a"}}}).AssertOK().Get("data.id")
	note := strings.TrimSpace(a("run", Args{"command": `echo of a >"$TMPDIR/note"; echo "$TMPDIR/note"`}).AssertOK().Get("data.stdout"))
	job := a("run", Args{"command": "sleep 60", "background": true}).AssertOK().Get("data.job_id")

	b("history", Args{}).AssertOK().AssertField("data.calls", "[]")
	b("job", Args{"action": "list"}).AssertOK().AssertField("data.jobs", "[]")
	for _, outcome := range []belaytest.Outcome{
		b("history", Args{"call": "same"}), b("undo", Args{"calls": []string{"same"}}), b("undo", Args{}),
		b("job", Args{"action": "kill", "job_id": job}), b("result", Args{"action": "page", "id": stored}), b("read", Args{"path": note}),
	} {
		if outcome.Error.Code == "" || strings.Contains(outcome.JSON, "of a") {
			t.Errorf("the other client received %s, expected an error without the first client's data", outcome.JSON)
		}
	}
	b("write", Args{"path": "g", "content": "of b", "call_id": "same"}).AssertOK().AssertField("data.replayed", "false")
	a("job", Args{"action": "kill", "job_id": job}).AssertOK()
	a("undo", Args{"calls": []string{"same"}}).AssertOK().AssertField("data.changed.0.path", "f")
	belaytest.AssertExit(t, env.RunCLI("history"), 0, "g")
}

func TestClientCommandIsConfinedToGrantsAndMinimalEnvironment(t *testing.T) {
	t.Parallel()
	env := belaytest.New(t)
	env.Environ = append(env.Environ, "DAEMONS_OWN=MARKER")
	env.RunShell("mkdir mine theirs; echo own >mine/f; echo MARKER | tee theirs/f ~/notes")
	env.WritePolicy(env.PolicyEntry("ci", belaytest.Grants{"mine": belaytest.AllPermissions}))
	env.WriteFile(env.Config, belaytest.AcceptPartialSandbox)
	call := env.NewCaller(env.Serve(env.Workspace).GRPC(belaytest.NewAuthHeaders("ci", api.HeaderWorkspace, env.Path("mine"), api.HeaderTier, "full")...))
	result := call("run", Args{"command": "env; cat f ../theirs/f " + env.Home + "/notes " + env.PolicyFile() + "; ls ../theirs; touch ../theirs/g"}).AssertOK()
	if out := result.Get("data.stdout"); !strings.HasSuffix(out, "\nown\n") || strings.Contains(out, "MARKER") || result.Get("data.exit_code") == "0" {
		t.Errorf("run = %s, expected only the client's own file content and a nonzero exit code", result.JSON)
	}
}

func TestClientQuotasAreEnforced(t *testing.T) {
	env, server, a, b := newClientPair(t, "max_calls = 1", "max_jobs = 1", "max_sessions = 1")
	job := a("run", Args{"command": waitForRelease, "background": true}).AssertOK().Get("data.job_id")
	a("run", Args{"command": "sleep 60", "background": true}).AssertError("QUOTA_EXCEEDED")
	env.NewCaller(server.GRPC(belaytest.NewAuthHeaders("a", api.HeaderSession, "second")...))("stat", Args{"path": "."}).AssertError("QUOTA_EXCEEDED")

	waited := make(chan belaytest.Outcome)
	go func() {
		outcome := a("job", Args{"action": "wait", "job_id": job})
		for outcome.Error.Code == "QUOTA_EXCEEDED" { // a concurrent stat call below used the slot
			outcome = a("job", Args{"action": "wait", "job_id": job})
		}
		waited <- outcome
	}()
	env.WaitUntil("the call limit", func() bool { return strings.Contains(a("stat", Args{"path": "."}).Error.Message, "max_calls") })
	b("run", Args{"command": "true"}).AssertOK()
	env.WriteFile("released", "")
	(<-waited).AssertOK()
	a("run", Args{"command": "true"}).AssertOK()
}

func TestRevokingAClientStopsItsJobs(t *testing.T) {
	env, _, a, _ := newClientPair(t)
	env.RunShell("mkfifo alive")
	job := a("run", Args{"command": "exec sleep 60 >alive", "background": true}).AssertOK().Get("data.job_id")
	env.RunShell("timeout 30 bash -c 'exec <alive; " + env.Binary + " pair revoke a; cat'") // cat ends when sleep does
	a("job", Args{"action": "wait", "job_id": job}).AssertError("UNAUTHENTICATED", "revoked")
}

func TestDrainCompletesInFlightCalls(t *testing.T) {
	env, server, a, b := newClientPair(t)
	completed := make(chan belaytest.Outcome, 1)
	go func() { completed <- a("run", Args{"command": "touch began; " + waitForRelease + "; echo through"}) }()
	env.WaitUntil("the command to begin", func() bool { return belaytest.Exists(env.Path("began")) })

	env.Must(server.Command.Process.Signal(syscall.SIGTERM))
	env.WaitUntil("new calls to be rejected", func() bool { return b("stat", Args{"path": "."}).Error.Code == "UNAVAILABLE" })
	env.WriteFile("released", "")
	(<-completed).AssertOK().AssertField("data.stdout", "through\n")
	<-server.Exited
	if !server.Command.ProcessState.Success() {
		t.Errorf("the daemon ended with %v, expected exit code 0; log: %s", server.Command.ProcessState, server.Log())
	}
	if runs, text := belaytest.ReadAuditRecords(env, "run"); len(runs) != 1 || strings.Contains(belaytest.ListAuditSegments(env)[0], "active") {
		t.Errorf("audit segments = %q, expected a sealed segment with one run record:\n%s", belaytest.ListAuditSegments(env), text)
	}
}

func TestStreamedCommandIsAuditedAsRun(t *testing.T) {
	env, _, _, _ := newClientPair(t)
	belaytest.AssertExit(t, env.RunCLI("run", "--", "sh", "-c", "touch made; exit 3"), 3)
	belaytest.AssertExit(t, env.RunCLI("audit", "query", "--tool", "run"), 0, `owner run completed made argv="sh -c touch made; exit 3"`, "exit=3")
}
