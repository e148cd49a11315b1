package command

import (
	"context"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	"belay/internal/approval"
	"belay/internal/authz"
	"belay/internal/policy"
	"belay/internal/supervisor"
)

// uncertainWriteTimeout is how long a command waits for the console on a write that it may not need.
const uncertainWriteTimeout = 10 * time.Second

// A fileApprover requests approval for the file accesses of one running command. It implements
// broker.Approver, whose calls are sequential.
type fileApprover struct {
	cmd     *Command
	ctx     context.Context
	runtime *supervisor.SessionRuntime

	// isExhausted is set once a request was denied or has timed out. The command then runs on without prompts.
	isExhausted     bool
	requestID       string          // of the last prompt
	approvedTargets []policy.Target // at a prompt
	isWaiting       atomic.Bool
}

// WaitForApproval implements broker.Approver. It also returns grants that the owner has made since
// the command started.
func (a *fileApprover) WaitForApproval(blocked []policy.Decision) []policy.Target {
	a.isWaiting.Store(true)
	defer a.isWaiting.Store(false)
	c, authorizer := a.cmd.call, a.cmd.runner.Authorizer
	for waited := false; ; waited = true {
		current, err := authorizer.Policies.Rebuild(c)
		if err != nil || c.Policy.DescribeRevocation(current) != "" {
			return nil
		}
		var targets []policy.Target
		var decisions, pending []policy.Decision
		for _, decision := range blocked {
			decision = a.cmd.anticipatePush(decision)
			requested := current.CheckCommandRequest(decision)
			targets, decisions = append(targets, current.GetRequestTarget(decision)), append(decisions, requested)
			if requested.Verdict == policy.NeedsApproval {
				pending = append(pending, requested)
			}
		}
		if pending == nil && authorizer.Authorize(a.ctx, c.WithPolicy(current), decisions...) == nil {
			if waited {
				a.approvedTargets = append(a.approvedTargets, targets...)
			}
			return targets
		}
		if waited {
			a.recordDenial(targets)
		}
		if pending == nil || !a.shouldPrompt(pending) || !a.promptOwner(current, pending) {
			return nil
		}
	}
}

// promptOwner requests pending and waits for the decision, or returns false if the command should run on without one.
// Unlike a dialog, an open console may be unattended, so it must not stall a command for a write that may be optional.
func (a *fileApprover) promptOwner(current *policy.Policy, pending []policy.Decision) (prompted bool) {
	c, authorizer, ctx := a.cmd.call, a.cmd.runner.Authorizer, a.ctx
	predicted := (predictor{a.cmd, current}).predictDenials()
	if !authz.CanPromptInClient(c) {
		switch current.ClassifyNeed(pending, predicted) {
		case policy.Optional:
			return false
		case policy.Uncertain:
			var cancel context.CancelFunc
			ctx, cancel = context.WithTimeout(ctx, uncertainWriteTimeout)
			defer cancel()
		case policy.Required:
		}
	}
	a.requestID = authorizer.RequestApproval(c, authz.NewApprovalRequest(c, current.CompleteRequest(pending, predicted)...))
	authorizer.AwaitApproval(ctx, c, a.requestID)
	return true
}

// refundGrants lets one retry of a failed command use the one-time grants for paths that were approved while
// it ran. A running command cannot list or stat a path that its mounts hide.
func (a *fileApprover) refundGrants() {
	if a.approvedTargets == nil {
		return
	}
	err := a.cmd.runner.Authorizer.Approvals.RefundGrants(a.cmd.call.Approval.Call, func(grant approval.Grant) bool {
		return slices.Contains(a.approvedTargets, grant.Target)
	})
	if err != nil {
		slog.Warn("cannot refund a one-time grant", "error", err)
	}
}

// recordDenial stops further prompts for the command, and for targets in its session. Many programs
// try a write or a read of .env on every run and tolerate its failure.
func (a *fileApprover) recordDenial(targets []policy.Target) {
	a.isExhausted = true
	for _, target := range targets {
		if target.Kind != policy.AutoExecChange {
			a.runtime.DeniedTargets.Store(target, true)
		}
	}
}

func (a *fileApprover) shouldPrompt(pending []policy.Decision) bool {
	return !a.isExhausted && a.cmd.runner.Authorizer.CanPrompt(a.cmd.call) && !slices.ContainsFunc(pending, func(d policy.Decision) bool {
		_, denied := a.runtime.DeniedTargets.Load(d.Target)
		return denied
	})
}
