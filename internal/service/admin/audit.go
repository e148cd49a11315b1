package admin

import (
	"context"
	"path/filepath"
	"strings"

	"belay/api"
	"belay/internal/approval"
	"belay/internal/audit"
	"belay/internal/call"
	"belay/internal/policy"
	"belay/internal/workspace"
)

// AuditService implements the RPCs of the audit log.
type AuditService struct {
	Log        *audit.Log
	Workspaces *workspace.Registry
}

// QueryAudit pages through the audit log.
func (s *AuditService) QueryAudit(ctx context.Context, req *api.QueryAuditRequest) (*api.QueryAuditResponse, error) {
	if clientID := getClientFilter(ctx); clientID != "" {
		if req.GetClient() != "" && req.GetClient() != clientID {
			return nil, api.Errorf(api.PolicyDenied, "a paired client sees only its own calls").Next("Call again without client.")
		}
		req.Client = clientID
	}
	roots := map[string]string{}
	if filepath.IsAbs(req.GetPath()) {
		all, err := s.Workspaces.ListKnown()
		if err != nil {
			return nil, err
		}
		for _, known := range all {
			if len(known.GetRoots()) > 0 {
				roots[known.GetId()] = known.GetRoots()[0]
			}
		}
	}
	return s.Log.Query(ctx, req, roots)
}

// VerifyAudit verifies the hash chain.
func (s *AuditService) VerifyAudit(ctx context.Context, req *api.VerifyAuditRequest) (*api.VerifyAuditResponse, error) {
	return s.Log.Verify(ctx, req)
}

// DecodeAudit returns the original bytes of a stored file.
func (s *AuditService) DecodeAudit(_ context.Context, req *api.DecodeAuditRequest) (*api.DecodeAuditResponse, error) {
	data, err := s.Log.Decode(req.GetName())
	return &api.DecodeAuditResponse{Data: data}, err
}

// GetEvidence returns the bytes of a response that was stored as evidence.
func (s *AuditService) GetEvidence(ctx context.Context, req *api.GetEvidenceRequest) (*api.GetEvidenceResponse, error) {
	return s.Log.ReadEvidence(req.GetEvidenceId(), getClientFilter(ctx))
}

// RecordRefusal always fails, which writes the audit record that the rejected call would have had.
func (s *AuditService) RecordRefusal(ctx context.Context, _ *api.RecordRefusalRequest) (*api.RecordRefusalResponse, error) {
	audit.FromContext(ctx).Update(func(record *api.AuditRecord) { record.Decision = audit.Deny })
	return nil, api.Errorf(api.InvalidArgument, "the tool name or its arguments are invalid")
}

// recordApprovalDecision adds the owner's decision on request, and its targets, to the record of
// AnswerApproval. It omits a command's text, which includes its input and environment.
func recordApprovalDecision(record *api.AuditRecord, request approval.Request, approved bool) {
	var paths, targets []string
	for _, target := range request.Targets {
		switch name := target.WithoutDigest().Name; {
		case target.Kind == policy.Host, target.Kind == policy.Port:
			targets = append(targets, string(target.Kind)+" "+name)
		case target.Kind != policy.Command && target.Kind != policy.HostCommand && filepath.IsAbs(name):
			paths = append(paths, name)
		default:
			targets = append(targets, string(target.Kind))
		}
	}
	audit.PathBase{Root: request.Root, WorkingDir: request.Root}.DescribePaths(record, paths)
	record.Workspace = request.Session.Workspace
	if len(targets) > 0 {
		record.Arguments["targets"] = audit.Text(strings.Join(targets, ", ")) // the map has id and answer
	}
	if !approved {
		record.Decision = audit.Deny
	}
}

// getClientFilter returns the id of the client whose records the caller may read, or "" for all.
func getClientFilter(ctx context.Context) string {
	if client := call.FromContext(ctx).Client; !client.IsOwner() {
		return client.ID
	}
	return ""
}
