package authz

import (
	"context"
	"crypto/sha256"
	"fmt"
	"time"

	"belay/api"
	"belay/internal/call"
	"belay/internal/policy"
)

// policyPollInterval bounds how long a running job takes to detect an edit to the
// config or policy file. It detects a revoked grant immediately.
const policyPollInterval = 500 * time.Millisecond

// AuthorizeCommand authorizes starting a command in dir. An approval is bound to statement,
// which must therefore contain every input that affects the command. It returns a copy of c
// whose policy includes the command's one-time grants; run the command under that copy.
func (a *Authorizer) AuthorizeCommand(ctx context.Context, c *call.Call, statement, dir string, onHost bool) (_ *call.Call, err error) {
	bound := *c
	bound.Approval.Statement = statement
	bound.Approval.CommandDigest = fmt.Sprintf("%x", sha256.Sum256([]byte(statement)))
	if bound.Policy, err = a.Policies.Build(&bound); err != nil {
		return nil, err
	}
	decisions := []policy.Decision{bound.Policy.CheckRun(statement, dir, onHost)}
	for _, grant := range bound.Policy.Grants {
		if grant.Once {
			decisions = append(decisions, policy.Decision{Verdict: policy.Allow, GrantID: grant.ID})
		}
	}
	return &bound, a.Authorize(ctx, &bound, decisions...)
}

// AuthorizeRunning authorizes an access by a running command, by calling check with the current
// policy. If the access needs approval and the client can prompt the owner, it blocks until the
// owner decides. Without a decision the error is APPROVAL_REQUIRED. complete adds the command's other needs to the request.
func (a *Authorizer) AuthorizeRunning(ctx context.Context, c *call.Call, check func(*policy.Policy) policy.Decision,
	complete func(current *policy.Policy, pending []policy.Decision) []policy.Decision,
) error {
	for waited := false; ; waited = true {
		current, err := a.Policies.Rebuild(c)
		if err != nil {
			return err
		}
		decision := check(current)
		if decision.Verdict != policy.NeedsApproval {
			if err := a.consumeGrants(c.WithPolicy(current), decision); err != nil {
				return err
			}
			return current.Err(decision)
		}
		id := a.RequestApproval(c, NewApprovalRequest(c, complete(current, []policy.Decision{decision})...))
		if waited || !a.AwaitApproval(ctx, c, id) {
			return current.NewApprovalError(id, []policy.Decision{decision})
		}
	}
}

// WatchPolicy fails if any part of c.Policy has been revoked. Otherwise it starts a goroutine
// that calls stop if that happens before ctx is done. Call it just before starting a process.
func (a *Authorizer) WatchPolicy(ctx context.Context, c *call.Call, stop func(reason string)) error {
	changed := a.Approvals.Changed()
	if reason := a.findRevocation(c); reason != "" {
		return api.Errorf(api.PolicyDenied, "the command was not started: %s", reason).Next("Retry the call to have it authorized under the current policy.")
	}
	release := c.Session.Acquire()
	go func() {
		defer release()
		for {
			select {
			case <-ctx.Done():
				return
			case <-changed:
			case <-time.After(policyPollInterval):
			}
			changed = a.Approvals.Changed()
			// An editor may have written only part of the file, so check twice.
			if a.findRevocation(c) != "" {
				time.Sleep(policyPollInterval / 5)
				if reason := a.findRevocation(c); reason != "" {
					stop(reason)
					return
				}
			}
		}
	}()
	return nil
}

// findRevocation describes what c.Policy allows and the current policy does not, or returns "".
func (a *Authorizer) findRevocation(c *call.Call) string {
	current, err := a.Policies.Rebuild(c)
	if err != nil {
		return "its policy cannot be rebuilt: " + err.Error()
	}
	return c.Policy.DescribeRevocation(current)
}
