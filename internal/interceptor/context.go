package interceptor

import (
	"cmp"
	"context"
	"io/fs"
	"strconv"

	"belay/api"
	"belay/internal/call"
	"belay/internal/policy"
)

// interactiveTextLimitBytes replaces the configured text limit if no model reads the response.
const interactiveTextLimitBytes = 8 << 20

// ResolveContext sets the workspace, session and policy of c. A global call has none, but its turn
// must still have local effects. It is exported so that a benchmark can time it alone.
func (ch *Chain) ResolveContext(ctx context.Context, c *call.Call, next Handler) error {
	if c.Operation.GetGlobal() {
		if !c.Operation.GetSetup() {
			if err := ch.Resolver.CheckGlobalEffects(ctx, c); err != nil {
				return err
			}
		}
		return next(ctx, c)
	}
	if value := c.Header.Get(api.HeaderEvidence); value != "" && value != "true" && value != "false" {
		return api.Errorf(api.InvalidArgument, "the header %s must be true or false", api.HeaderEvidence).Next("Send true to store the response as evidence.")
	}
	if err := ch.Resolver.ResolveWorkspace(c); err != nil {
		return err
	}
	if !c.Operation.GetHoldsSession() { // such a call lasts as long as its client, and uses no engine
		releaseWorkspace, err := c.Workspace.Acquire(nil)
		if err != nil {
			return err
		}
		defer releaseWorkspace()
	}
	if err := ch.Resolver.ResolveSession(ctx, c); err != nil {
		return err
	}
	release := c.Session.Acquire()
	defer release()
	if err := checkAllowedTool(c); err != nil {
		return err
	}
	if c.Policy.Sandbox().CheckWrite(c.WorkingDir).Verdict != policy.Deny {
		c.Workspace.PrepareUndo()
	}
	umask, err := strconv.ParseUint(cmp.Or(c.Header.Get(api.HeaderUmask), "022"), 8, 9)
	if err != nil {
		return api.Errorf(api.InvalidArgument, "the header %s must be an octal number up to 777", api.HeaderUmask).Next("Send one such as 077.")
	}
	c.Umask, c.TextLimit = fs.FileMode(umask), c.Settings.TextLimit
	if c.IsInteractive() {
		c.TextLimit = interactiveTextLimitBytes
	}
	return ch.retryAfterApproval(ctx, c, next)
}

// checkAllowedTool restricts a model to the allowed_tools setting. A script is exempt,
// because it receives only the allowed tools when it starts.
func checkAllowedTool(c *call.Call) error {
	tool := c.Operation.GetTool()
	if c.IsFromModel() && c.Parent == nil && tool != "" && tool != "run_code" && !c.Operation.IsAllowedBy(c.Settings.AllowedTools) {
		return api.Errorf(api.PolicyDenied, "%s is not among the allowed_tools", tool).Next("Do not work around this. Only the owner can add it.")
	}
	return nil
}

// retryAfterApproval calls next. A client retries its own calls after approval, but a script or
// a native tool cannot run twice, so its calls wait for the decision and retry here. Each retry uses
// a copy of c, because goroutines of the previous attempt may still read c.
func (ch *Chain) retryAfterApproval(ctx context.Context, c *call.Call, next Handler) error {
	for attempt := c; ; {
		err := next(ctx, attempt)
		ch.Authorizer.RefundUnusedGrants(attempt, err)
		failure := api.AsError(err)
		canRetry := (c.Parent != nil || c.IsAgentEntryPoint()) && failure.GetApprovalId() != "" && failure.GetEffect() == api.EffectNone
		if !canRetry || !ch.Authorizer.AwaitApproval(ctx, c, failure.GetApprovalId()) {
			c.Response = attempt.Response
			return err
		}
		current, err := ch.Authorizer.Policies.Rebuild(c)
		if err != nil {
			return err
		}
		attempt = c.WithPolicy(current)
	}
}
