//go:build unix

package policy_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"belay/api"
	"belay/internal/belaytest"
)

func TestCallWithoutLocalEffectsIsDenied(t *testing.T) {
	t.Parallel()
	env := belaytest.New(t)
	env.WriteFile(env.Config, "owners = ['ann']\ntier = 'full'")
	env.WriteFile("plain", belaytest.SecretMarker)
	for _, turn := range []string{
		`{"id": "1", "origin": "autonomous", "participants": ["ann"]}`,
		`{"id": "2", "origin": "person", "participants": ["ann", "guest"]}`,
		`{"id": "3", "origin": "person", "participants": ["ann"], "from_turn": "unknown"}`,
		``, // no turn, in a session that has already sent one
	} {
		call := env.GRPC(api.HeaderTurn, turn)
		for _, calls := range []map[string]Args{listReadCalls("plain"), listEditCalls("plain"), listWriteCalls("new"), listWriteCalls("/tmp/new"), {
			"stat": {"path": "plain"}, "list": {}, "glob": {"pattern": "*"}, "grep": {"pattern": "MARK"},
			"history": {}, "undo": {}, "run": {"command": "cat plain"}, "run_code": {"code": "return 1"},
		}} {
			assertDecision(t, call, "POLICY_DENIED", calls)
		}
		response, err := api.NewExecutorClient(env.Server().GRPC(api.HeaderTurn, turn)).CheckReach(t.Context(), &api.CheckReachRequest{Path: "plain", Environment: true})
		if err != nil || response.GetLocalEffects() || response.GetCommands() != nil || response.GetRead().GetRule() != "no-local-effects" {
			t.Errorf("turn %s: CheckReach = %v, %v; expected the rule no-local-effects, without local effects or commands", turn, response, err)
		}
	}
	if belaytest.Exists(filepath.Join(env.State, "tmp")) {
		t.Error("a temp directory was created")
	}
	env.GRPC(api.HeaderTurn, `{"origin": "person", "participants": ["guest"], "approved_by": "ann"}`)("read", Args{"path": "plain"}).AssertOK()
	env.GRPC(api.HeaderSession, "other")("read", Args{"path": "plain"}).AssertOK()
	env.GRPC(api.HeaderTurn, `{"origin": "person", "participant": "ann"}`)("read", Args{"path": "plain"}).AssertError("INVALID_ARGUMENT", "participant")
}

func TestEachSubtaskFollowsItsOwnTurn(t *testing.T) {
	t.Parallel()
	env := belaytest.New(t)
	env.WriteFile(env.Config, "owners = ['ann']")
	write := func(session, turn string) belaytest.Outcome {
		return env.GRPC(api.HeaderSession, session, api.HeaderTurn, turn)("write", Args{"path": api.NewID(), "content": "x"})
	}
	write("chat", `{"id": "timer", "origin": "autonomous", "participants": ["ann"]}`).AssertError("POLICY_DENIED", "origin of its turn is not person")
	write("chat", `{"id": "asked", "origin": "person", "participants": ["ann"]}`).AssertOK()
	_, err := api.NewExecutorClient(env.Server().GRPC()).OpenSession(t.Context(), &api.OpenSessionRequest{Id: "child", Parent: "chat"})
	env.Must(err)

	write("child", ``).AssertError("POLICY_DENIED", "no turn")
	write("child", `{"id": "0", "origin": "subtask", "participants": ["ann"]}`).AssertError("POLICY_DENIED")
	write("child", `{"id": "1", "from_turn": "timer", "participants": ["ann"]}`).AssertError("POLICY_DENIED", "origin of its turn is not person")
	write("child", `{"id": "2", "from_turn": "asked", "participants": ["ann"]}`).AssertOK()
	write("child", `{"id": "3", "from_turn": "1"}`).AssertError("POLICY_DENIED")
	write("child", `{"id": "4", "from_turn": "2"}`).AssertOK()
	write("unrelated", `{"id": "5", "from_turn": "asked"}`).AssertError("POLICY_DENIED", "is unknown in this session")
}

func TestRequireTurnDeniesCallWithoutTurn(t *testing.T) {
	t.Parallel()
	env := belaytest.New(t)
	env.WriteFile(env.Config, "owners = ['ann']")
	env.WritePolicy(env.PolicyEntry("bot", belaytest.Grants{".": belaytest.AllPermissions}, "require_turn = true"))
	server := env.Serve(env.Workspace)
	env.NewCaller(server.GRPC(belaytest.NewAuthHeaders("bot")...))("list", Args{}).AssertError("POLICY_DENIED", "no turn")
	env.NewCaller(server.GRPC(belaytest.NewAuthHeaders("bot", api.HeaderTurn, `{"origin": "person", "participants": ["ann"]}`)...))("list", Args{}).AssertOK()
}

func TestBoundDirectoriesAndWorktrees(t *testing.T) {
	t.Parallel()
	env := belaytest.New(t)
	env.RunShell(`git init -q; git commit -q --allow-empty -m x; git worktree add -q ../bound; git worktree add -q ../other; mkdir ../extra`)
	daemon, call := api.NewExecutorClient(env.Server().GRPC()), env.GRPC()
	_, err := daemon.OpenSession(t.Context(), &api.OpenSessionRequest{Id: "grpc", Worktrees: []string{env.Dir + "/extra"}})
	if api.CodeOf(err) != api.InvalidArgument {
		t.Errorf("OpenSession error for a non-worktree directory = %v, expected INVALID_ARGUMENT", err)
	}
	opened, err := daemon.OpenSession(t.Context(), &api.OpenSessionRequest{Id: "grpc", Folders: []string{env.Dir + "/extra"}, Worktrees: []string{env.Dir + "/bound"}})
	env.Must(err)
	for _, path := range []string{"../extra/f", "../bound/f", opened.GetTemp() + "/f"} {
		call("write", Args{"path": path, "content": "x"}).AssertOK()
	}
	call("write", Args{"path": "../other/f", "content": "x"}).AssertError("APPROVAL_REQUIRED")
	call("write", Args{"path": "../bound/.envrc", "content": "x"}).AssertError("APPROVAL_REQUIRED")
	env.GRPC(api.HeaderSession, "another")("write", Args{"path": "../bound/g", "content": "x"}).AssertError("APPROVAL_REQUIRED")

	for _, expected := range []bool{true, false} {
		if deleted, err := api.NewExecutorClient(env.Server().GRPC(api.HeaderSession, "admin")).DeleteSession(t.Context(), &api.DeleteSessionRequest{Id: "grpc"}); deleted.GetDeleted() != expected {
			t.Errorf("DeleteSession = %v, %v; expected Deleted only if the session existed", deleted, err)
		}
		env.WaitUntil("the temp directory to be removed", func() bool { return !belaytest.Exists(opened.GetTemp()) })
	}
	call("write", Args{"path": "../bound/g", "content": "x"}).AssertError("APPROVAL_REQUIRED")
}

func TestCheckReachHidesOwnerDataFromPairedClient(t *testing.T) {
	t.Parallel()
	env := belaytest.New(t)
	env.WritePolicy(env.PolicyEntry("ci", belaytest.Grants{".": "list read"}))
	env.Must(os.Symlink(env.Home, env.Path("link")))
	response, err := api.NewExecutorClient(env.Serve(env.Workspace).GRPC(belaytest.NewAuthHeaders("ci")...)).CheckReach(t.Context(), &api.CheckReachRequest{Path: "link", Environment: true})
	if err != nil || response.GetRead().GetRule() != "client-policy" || response.GetCommands() != nil || strings.Contains(response.String(), env.Home) {
		t.Errorf("CheckReach = %v, %v; expected the rule client-policy, without commands or the home path", response, err)
	}
}
