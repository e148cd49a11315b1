// Package authz enforces a call's policy. It resolves the workspace, session and paths that a
// request names, has package policy check them, and requests the owner's approval where needed.
// A handler opens only paths that this package has authorized.
package authz

import (
	"context"
	"log/slog"
	"slices"
	"strings"
	"time"

	"belay/api"
	"belay/internal/approval"
	"belay/internal/audit"
	"belay/internal/call"
	"belay/internal/policy"
	"belay/internal/policy/builder"
	"belay/internal/schema"
)

// approvalTimeout is how long a running command or script waits for the owner's decision.
const approvalTimeout = 2 * time.Minute

// An Authorizer turns policy decisions into errors, approval requests and consumed grants.
type Authorizer struct {
	Policies  *builder.Builder
	Approvals *approval.Store
}

// Authorize returns nil if every decision allows. Any denial takes precedence;
// otherwise the decisions that need approval become one approval request.
func (a *Authorizer) Authorize(ctx context.Context, c *call.Call, decisions ...policy.Decision) error {
	var pending []policy.Decision
	for _, decision := range decisions {
		switch decision.Verdict {
		case policy.Deny:
			// Reporting a one-time denial consumes it, so the next attempt requests approval again.
			if err := a.consumeGrants(c, slices.DeleteFunc(slices.Clone(decisions), policy.Decision.Allowed)...); err != nil {
				return err
			}
			return c.Policy.Err(decision)
		case policy.NeedsApproval:
			pending = append(pending, decision)
		case policy.Allow:
			if decision.IsFlagged() {
				audit.AddFlag(ctx, "landing_point")
			}
		}
	}
	if pending != nil {
		request := NewApprovalRequest(c, pending...)
		if pending[0].Target.Kind == policy.HostCommand {
			request.Reason += ". " + describeHostLosses(ctx, c)
		}
		return c.Policy.NewApprovalError(a.RequestApproval(c, request), pending)
	}
	return a.consumeGrants(c, decisions...)
}

// NewApprovalRequest returns the approval request for decisions that need approval.
func NewApprovalRequest(c *call.Call, pending ...policy.Decision) approval.Request {
	request := approval.Request{
		Session:       c.Approval.Session,
		CommandDigest: c.Approval.CommandDigest,
		Root:          c.Workspace.Roots[0],
		Tool:          c.Operation.Name(),
	}
	if c.Approval.Statement != "" {
		request.Tool, request.CommandText = c.Operation.RecordedName(), c.Approval.Statement
	}
	seenTargets, seenRules := map[policy.Target]bool{}, map[policy.Rule]bool{}
	var reasons []string
	for _, decision := range pending {
		if !seenTargets[decision.Target] {
			request.Targets = append(request.Targets, decision.Target)
		}
		if !seenRules[decision.Rule] {
			reasons = append(reasons, decision.Reason())
		}
		seenTargets[decision.Target], seenRules[decision.Rule] = true, true
	}
	request.Reason, request.Preview = strings.Join(reasons, "; "), formatPreview(c, pending)
	return request
}

// RequestApproval stores request and returns its id. It does not wait for the decision.
func (a *Authorizer) RequestApproval(c *call.Call, request approval.Request) string {
	return a.Approvals.RequestApproval(request, c.Settings.ApprovalTTL.Value())
}

// CanPrompt reports whether the owner would see a request of c at once, in the client or in an open console.
func (a *Authorizer) CanPrompt(c *call.Call) bool {
	return CanPromptInClient(c) || a.Approvals.HasViewers()
}

// CanPromptInClient reports whether the client of c shows a request to the owner in a dialog.
func CanPromptInClient(c *call.Call) bool {
	return c.Client.IsOwner() && c.Header.Has(api.HeaderCanAsk)
}

// AwaitApproval waits for the decision on the approval request id, if CanPrompt is true. It reports
// whether the owner decided.
func (a *Authorizer) AwaitApproval(ctx context.Context, c *call.Call, id string) bool {
	if !a.CanPrompt(c) {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, approvalTimeout)
	defer cancel()
	return a.Approvals.WaitForDecision(ctx, id)
}

// consumeGrants consumes the one-time grants of c.Policy on which decisions rely.
func (a *Authorizer) consumeGrants(c *call.Call, decisions ...policy.Decision) error {
	ids := map[string]bool{}
	for _, grant := range c.Policy.Grants {
		if grant.Once && slices.ContainsFunc(decisions, func(d policy.Decision) bool { return d.GrantID == grant.ID }) {
			ids[grant.ID] = true
		}
	}
	if len(ids) == 0 {
		return nil
	}
	c.Approval.Consumed.Store(true)
	consumed, err := a.Approvals.ConsumeGrants(c.Approval.Call, ids)
	if !consumed && err == nil {
		return api.Errorf(api.Busy, "a concurrent call consumed the one-time grant").Next("Retry the call to request approval again.")
	}
	return err
}

// RefundUnusedGrants restores the one-time grants that c consumed, if it was a dry run or
// failed with callErr before any effect. The retry then needs no second approval.
func (a *Authorizer) RefundUnusedGrants(c *call.Call, callErr error) {
	if !c.Approval.Consumed.Load() || api.AsError(callErr).GetEffect() != api.EffectNone && !schema.IsDryRun(c.Request) {
		return
	}
	err := a.Approvals.RefundGrants(c.Approval.Call, func(grant approval.Grant) bool {
		// Even a failed call may have disclosed some of what it read.
		isRead := grant.Target.Kind == policy.ReadPath || grant.Target.Kind == policy.ToolEnvFiles
		return !grant.Declined && (!isRead || api.CodeOf(callErr) == api.ApprovalRequired)
	})
	if err != nil {
		slog.Warn("cannot refund an unused one-time grant", "error", err)
	}
}

// NewOwnerOnlyError denies a paired client an operation that only the owner may call.
func NewOwnerOnlyError(operation string) error {
	return api.Errorf(api.PolicyDenied, "only the owner may call %s", operation).Next("Ask the owner to make this call.")
}

// NewReadOnlyError denies action because the read_only setting is on.
func NewReadOnlyError(action string) error {
	return api.Errorf(api.PolicyDenied, "%s is denied: this daemon is read-only", action).
		Next("Do not work around this. Only the owner can turn off read_only.")
}
