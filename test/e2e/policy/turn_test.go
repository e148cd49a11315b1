package policy_test

import (
	"os"
	"testing"

	"google.golang.org/protobuf/proto"

	"belay/api"
	"belay/internal/belaytest"
	"belay/internal/schema"
)

const (
	timerTurn = `{"id": "timer", "origin": "timer"}`
	ownerTurn = `{"id": "asked", "origin": "person", "participants": ["ann"]}`
)

func TestGlobalOperationsEnforceTurnPolicy(t *testing.T) {
	t.Parallel()
	env := belaytest.New(t)
	env.WriteFile(env.Config, "owners = ['ann']")
	env.WriteFile("f", "hello\n")
	env.WritePolicy(env.PolicyEntry("bot", belaytest.Grants{".": "read"}, "require_turn = true"))
	server := env.Serve(env.Workspace)
	send := func(request proto.Message, headers ...string) belaytest.Outcome {
		return env.ParseOutcome(schema.Call(t.Context(), server.GRPC(headers...), request).JSON())
	}
	send(&api.CheckReachRequest{}, api.HeaderTurn, timerTurn).AssertOK()
	stored := send(&api.ReadFileRequest{Path: "f"}, api.HeaderTurn, ownerTurn, api.HeaderEvidence, "true").AssertOK()
	evidence := &api.GetEvidenceRequest{EvidenceId: stored.Get("data.evidence_id")}

	for _, turn := range []string{timerTurn, `{"from_turn": "timer"}`, `{"from_turn": "unknown"}`, `{"origin": "person", "participants": ["guest"]}`} {
		for _, request := range []proto.Message{
			evidence, &api.QueryAuditRequest{}, &api.VerifyAuditRequest{}, &api.DecodeAuditRequest{Name: "x"},
			&api.AddGrantRequest{Kind: "host", Name: "belay.example"}, &api.ListGrantsRequest{}, &api.RemoveGrantRequest{Id: "x"},
			&api.ListApprovalsRequest{}, &api.AnswerApprovalRequest{Id: "x", Answer: "approve"},
			&api.ListPairingsRequest{}, &api.ApprovePairingRequest{Id: "x"}, &api.RevokePairingRequest{Id: "bot"},
			&api.OpenWorkspaceRequest{Roots: []string{api.EncodePath(env.Path("new"))}, Create: true},
			&api.OpenConsoleRequest{}, &api.ShutdownRequest{},
		} {
			send(request, api.HeaderTurn, turn).AssertError("POLICY_DENIED", "no local effects")
		}
		for _, request := range []proto.Message{
			&api.IdentityRequest{}, &api.HealthRequest{}, &api.ListAllowedParentRequest{}, &api.OpenSessionRequest{},
			&api.LoadSdkRequest{Tools: []string{"read"}},
			&api.ValidateWorkspacePathsRequest{Paths: []string{api.EncodePath(env.Workspace)}},
			&api.OpenWorkspaceRequest{Roots: []string{api.EncodePath(env.Workspace)}, Create: true},
		} {
			send(request, api.HeaderTurn, turn).AssertOK()
		}
	}
	if _, err := os.Stat(env.Path("new")); err == nil {
		t.Error("the directory \"new\" was created")
	}
	for _, turn := range []string{"", ownerTurn, `{"from_turn": "asked"}`} {
		send(evidence, api.HeaderTurn, turn).AssertOK()
	}
	send(evidence, api.HeaderTurn, `{"from_turn": "asked"}`, api.HeaderSession, "unrelated").AssertError("POLICY_DENIED", "is unknown in this session")
	send(&api.QueryAuditRequest{}, belaytest.NewAuthHeaders("bot")...).AssertError("POLICY_DENIED", "no turn")
	send(&api.QueryAuditRequest{}, belaytest.NewAuthHeaders("bot", api.HeaderTurn, ownerTurn)...).AssertOK()
}

func TestTurnDenialNamesOperation(t *testing.T) {
	t.Parallel()
	call := belaytest.New(t).GRPC(api.HeaderTurn, timerTurn)
	call("read", Args{"path": "f"}).AssertError("POLICY_DENIED", "cannot read f:")
	call("write", Args{"path": "f", "content": "x"}).AssertError("POLICY_DENIED", "cannot write f:")
	call("edit", Args{"path": "f", "old_string": "x", "new_string": "y"}).AssertError("POLICY_DENIED", "cannot write f:")
	call("undo", Args{}).AssertError("POLICY_DENIED", "cannot call undo:")
	call("run", Args{"command": "true"}).AssertError("POLICY_DENIED", "cannot call run:")
}
