// Package admin implements the RPCs for operators and harnesses, with one service type per subject.
package admin

import (
	"context"
	"slices"

	"belay/api"
	"belay/internal/approval"
	"belay/internal/audit"
	"belay/internal/authz"
	"belay/internal/call"
	"belay/internal/policy"
	"belay/internal/policy/builder"
	"belay/internal/session"
	"belay/internal/text"
)

// ApprovalService implements the RPCs for approval requests and grants.
type ApprovalService struct {
	Approvals *approval.Store
	Policies  *builder.Builder
	Resolver  *authz.Resolver
}

// ListApprovals returns the pending approval requests of every workspace.
func (s *ApprovalService) ListApprovals(_ context.Context, req *api.ListApprovalsRequest) (*api.ListApprovalsResponse, error) {
	if req.GetId() != "" {
		request, found := s.Approvals.FindRequest(req.GetId())
		if !found {
			return nil, api.NoApproval(req.GetId())
		}
		return &api.ListApprovalsResponse{Approvals: []*api.Approval{formatApproval(request)}}, nil
	}
	return &api.ListApprovalsResponse{Approvals: formatPendingApprovals(s.Approvals)}, nil
}

func formatPendingApprovals(approvals *approval.Store) (messages []*api.Approval) {
	for _, request := range approvals.ListRequests() {
		messages = append(messages, formatApproval(request))
	}
	return messages
}

// WatchApprovals sends each approval request that blocks a command of the session.
func (s *ApprovalService) WatchApprovals(ctx context.Context, _ *api.WatchApprovalsRequest, stream api.ExecutorWatchApprovalsServerStream) error {
	key := call.FromContext(ctx).Session.Key
	var sentIDs []string
	for {
		changed := s.Approvals.Changed()
		var blockingIDs []string
		for _, request := range s.Approvals.ListRequests() {
			if request.Session != key || !request.HasWaiters() {
				continue
			}
			blockingIDs = append(blockingIDs, request.ID)
			if !slices.Contains(sentIDs, request.ID) {
				if err := stream.Send(&api.WatchApprovalsResponse{Approval: formatApproval(request)}); err != nil {
					return err
				}
			}
		}
		sentIDs = blockingIDs
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// AnswerApproval approves or denies an approval request.
func (s *ApprovalService) AnswerApproval(ctx context.Context, req *api.AnswerApprovalRequest) (*api.AnswerApprovalResponse, error) {
	approved := req.GetAnswer() == "approve"
	request, err := s.Approvals.ResolveRequest(req.GetId(), approved, approval.Scope(req.GetScope()))
	if err != nil {
		return nil, err
	}
	audit.FromContext(ctx).Update(func(record *api.AuditRecord) { recordApprovalDecision(record, request, approved) })
	return &api.AnswerApprovalResponse{Approval: formatApproval(request)}, nil
}

// AddGrant stores a grant for the owner's sessions, which applies until it is removed.
func (s *ApprovalService) AddGrant(ctx context.Context, req *api.AddGrantRequest) (*api.AddGrantResponse, error) {
	c := call.FromContext(ctx)
	target, err := s.Policies.ParseTarget(policy.Kind(req.GetKind()), api.DecodePath(req.GetName()))
	if err != nil {
		return nil, err
	}
	grant := approval.Grant{ID: api.NewID(), Target: target, Preapproved: true, Scope: approval.Global, Grantee: session.Key{Client: c.Client.ID}}
	if !req.GetEverywhere() {
		if err := s.Resolver.ResolveWorkspace(c); err != nil {
			return nil, err
		}
		grant.Scope, grant.Grantee.Workspace, grant.Root = approval.Workspace, c.Workspace.ID, c.Workspace.Roots[0]
	}
	if !req.GetDryRun() {
		err = s.Approvals.AddGrant(grant)
	}
	return &api.AddGrantResponse{Grant: formatGrant(grant)}, err
}

// ListGrants returns the stored grants and denials, and the grants in the config file.
func (s *ApprovalService) ListGrants(context.Context, *api.ListGrantsRequest) (*api.ListGrantsResponse, error) {
	configured, err := s.Policies.ListConfiguredTargets()
	if err != nil {
		return nil, err
	}
	grants, err := s.Approvals.ListGrants()
	resp := new(api.ListGrantsResponse)
	for _, grant := range grants {
		resp.Grants = append(resp.Grants, formatGrant(grant))
	}
	for _, target := range configured {
		resp.Grants = append(resp.Grants, &api.Grant{Target: formatTarget(target), Scope: "config"})
	}
	return resp, err
}

// RemoveGrant revokes a grant or a denial. The jobs that rely on the grant stop.
func (s *ApprovalService) RemoveGrant(_ context.Context, req *api.RemoveGrantRequest) (*api.RemoveGrantResponse, error) {
	grant, err := s.Approvals.RemoveGrant(req.GetId())
	return &api.RemoveGrantResponse{Grant: formatGrant(grant)}, err
}

func formatApproval(request approval.Request) *api.Approval {
	message := &api.Approval{
		Id: request.ID, Client: request.Session.Client, Root: api.EncodePath(request.Root), Session: request.Session.ID,
		Tool: request.Tool, Reason: text.EscapeInvalid(request.Reason), Preview: text.EscapeInvalid(request.Preview),
		ExpiresMs: request.Expires.UnixMilli(), Held: request.HasWaiters(), Command: policy.QuoteTruncated(request.CommandText), UsualScope: string(request.DefaultScope()),
	}
	for _, command := range request.Merged {
		message.MergedCommands = append(message.MergedCommands, policy.QuoteTruncated(command.Text))
	}
	message.FullCommand = text.EscapeInvalid(request.CommandText)
	for _, target := range request.Targets {
		message.Targets = append(message.Targets, formatTarget(target))
	}
	return message
}

func formatTarget(target policy.Target) *api.Target {
	named := target.WithoutDigest()
	return &api.Target{Kind: string(named.Kind), Name: api.EncodePath(named.Name), Description: target.String()}
}

func formatGrant(grant approval.Grant) *api.Grant {
	message := &api.Grant{
		Id: grant.ID, Target: formatTarget(grant.Target), Scope: string(grant.Scope),
		Declined: grant.Declined, Client: grant.Grantee.Client, Root: api.EncodePath(grant.Root),
	}
	if !grant.Expires.IsZero() {
		message.ExpiresMs = grant.Expires.UnixMilli()
	}
	return message
}
