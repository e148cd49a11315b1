package command

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"belay/api"
	"belay/internal/authz"
	"belay/internal/job"
	"belay/internal/policy"
	"belay/internal/text"
)

// maxDenials bounds the denials that one report lists. The approval request covers the others too.
const maxDenials = 16

// maxListedDenials bounds the denials in a denialList.
const maxListedDenials = 64

// A denial is an access that a command was denied.
type denial struct {
	access, target string
	decision       policy.Decision
	// reason and nextAction replace those of decision, unless they are empty.
	reason, nextAction string
	// requestID is the approval request that was created for this access alone, or "".
	requestID string
}

// A denialList is the set of accesses that the proxy or the recorder denied a command, or that its searches skipped. The zero value is empty.
type denialList struct {
	mu      sync.Mutex // guards denials
	denials []denial
}

// add records d, replacing any denial of the same access.
func (l *denialList) add(d denial) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if i := slices.IndexFunc(l.denials, d.isSameAccess); i >= 0 {
		l.denials[i] = d
	} else if len(l.denials) < maxListedDenials {
		l.denials = append(l.denials, d)
	}
}

func (l *denialList) list() []denial {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.denials)
}

func (d denial) isSameAccess(other denial) bool {
	return d.access == other.access && d.target == other.target
}

// listDenials returns the denials of the proxy, and those in blocked, rechecked under
// current. Writes that one grant for a directory would cover are listed once, as that directory.
func (r reporter) listDenials(blocked []policy.Decision, current *policy.Policy) []denial {
	denials := r.cmd.denials.list()
	for _, decision := range blocked {
		decision = r.cmd.anticipatePush(decision)
		d := denial{decision: decision, target: text.EscapeInvalid(decision.Subject)}
		d.access, _, _ = strings.Cut(decision.Action, " ")
		subject := decision.Subject
		if requested := current.CheckCommandRequest(decision); !requested.Allowed() {
			d.decision = requested
		}
		if d.decision.Target.Kind == policy.WritePath {
			subject = d.decision.Target.Name
		}
		if filepath.IsAbs(subject) {
			d.target = r.cmd.call.FormatPath(subject)
		}
		if !slices.ContainsFunc(denials, d.isSameAccess) {
			denials = append(denials, d)
		}
	}
	return denials
}

// anticipatePush turns a denied read of a repository's HEAD into a denied write if the command pushes.
// That read is Git's first access to a local remote, and a grant for reading would not suffice.
func (cmd *Command) anticipatePush(blocked policy.Decision) policy.Decision {
	if blocked.Target.Kind != policy.ReadPath || filepath.Base(blocked.Subject) != "HEAD" || !containsName(cmd.formatCommandLine(), "push") {
		return blocked
	}
	if write := cmd.call.Policy.Sandbox().CheckWrite(blocked.Subject); write.Target.Kind == policy.WritePath {
		return write
	}
	return blocked
}

// listBlocked returns the accesses that the sandbox has denied so far, except for probes.
func listBlocked(j *job.Job) (blocked []policy.Decision) {
	if process := j.Started(); process != nil {
		for _, d := range process.Denials() {
			if !d.IsProbe {
				blocked = append(blocked, d.Decision)
			}
		}
	}
	return blocked
}

// reportDenials adds blocked and the proxy's denials to report. Unless the command has succeeded, it
// creates one approval request for all that the owner can allow.
func (r reporter) reportDenials(blocked []policy.Decision, report *api.JobReport, succeeded bool) {
	authorizer := r.cmd.runner.Authorizer
	if len(blocked)+len(r.cmd.denials.list()) == 0 {
		return
	}
	current, err := authorizer.Policies.Rebuild(r.cmd.call)
	if err != nil {
		current = r.cmd.call.Policy
	}
	denials := r.listDenials(blocked, current)
	succeeded = succeeded && !hasProxyErrorInOutput(r.job, denials) && !r.hasFailedInPipeline(denials)
	var requestID string
	if succeeded {
		for _, d := range denials {
			authorizer.Approvals.WithdrawRequest(d.requestID)
		}
	} else {
		requestID = r.requestApproval(denials, current)
	}
	report.MoreBlocked = len(denials) > maxDenials
	for _, d := range denials[:min(len(denials), maxDenials)] {
		row := &api.Blocked{Access: d.access, Target: d.target, Rule: d.reason}
		if d.reason == "" {
			row.Rule = text.EscapeInvalid(d.decision.Reason())
		}
		switch {
		case d.nextAction != "":
			row.NextAction = d.nextAction // it explains a failed request, which the exit code may not show
		case succeeded:
		case d.decision.Verdict == policy.NeedsApproval:
			row.ApprovalId = &requestID
			row.NextAction = fmt.Sprintf("If you need it, ask the owner to run `belay approve %s`, then run the command again.", requestID)
		default:
			row.NextAction = api.AsError(current.Err(d.decision)).GetNextAction()
		}
		report.Blocked = append(report.Blocked, row)
	}
}

// requestApproval creates the request for those of denials that need approval, and returns its id,
// or "" if there are none.
func (r reporter) requestApproval(denials []denial, current *policy.Policy) string {
	var pending []policy.Decision
	for _, d := range denials {
		if d.decision.Verdict == policy.NeedsApproval {
			pending = append(pending, r.cmd.call.Policy.WidenUnstableChange(d.decision))
		}
	}
	if pending == nil {
		return ""
	}
	request := authz.NewApprovalRequest(r.cmd.call, r.cmd.completeRequest(current, pending)...)
	// This run has consumed its one-time grants, and the next one needs them again.
	for _, grant := range current.Grants {
		if grant.Once && !grant.Declined && !slices.Contains(request.Targets, grant.Target) && !slices.Contains(request.Targets, grant.WithoutDigest()) {
			request.Targets = append(request.Targets, grant.Target)
		}
	}
	return r.cmd.runner.Authorizer.RequestApproval(r.cmd.call, request)
}

// hasProxyErrorInOutput reports whether the command printed the proxy's denial in place of a
// response. That is a failure although a client such as curl exits with 0.
func hasProxyErrorInOutput(j *job.Job, denials []denial) bool {
	return slices.ContainsFunc(denials, func(d denial) bool {
		return d.access == "connect" && d.decision.Verdict == policy.NeedsApproval && strings.Contains(readOutput(j), " connect to ")
	})
}

// hasFailedInPipeline reports whether a program printed its failure to read a .env file, in a pipeline whose exit
// code is that of a filter such as tail.
func (r reporter) hasFailedInPipeline(denials []denial) bool {
	return strings.Contains(r.cmd.formatCommandLine(), "|") && slices.ContainsFunc(denials, func(d denial) bool {
		return d.decision.Rule == policy.RuleEnvFile && d.decision.Verdict == policy.NeedsApproval &&
			containsName(readOutput(r.job), filepath.Base(d.decision.Subject))
	})
}
