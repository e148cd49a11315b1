package broker

import (
	"errors"
	"path"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"belay/internal/policy"
)

// requestRetryApproval requests approval of the access that made a call fail with err, and reports whether the call should be
// retried. denial is the file access that the call was denied, or nil.
func (b *broker) requestRetryApproval(err error, denial *policy.Decision) bool {
	switch {
	case denial != nil && errors.Is(err, unix.EACCES):
		return b.requestApproval(*denial)
	case len(b.staging.files) == 0:
		return false
	}
	// A withheld removal leaves its directory entry, and a staged file prevents renaming its ancestors.
	return (errors.Is(err, unix.ENOTEMPTY) || errors.Is(err, unix.EBUSY)) && b.requestApproval()
}

// requestBeforeIndexUpdate requests approval of the withheld changes if p is Git's index lock. Git is then about to compare the
// work tree with the index by stat(2), which does not see them.
func (b *broker) requestBeforeIndexUpdate(p *resolvedPath) {
	if len(b.staging.files) > 0 && path.Base(p.hostPath) == "index.lock" {
		b.requestApproval()
	}
}

// requestApproval blocks the command while the owner decides on blocked and on the withheld changes, and reports
// whether they were approved. The caller must not hold pathMu.
func (b *broker) requestApproval(blocked ...policy.Decision) bool {
	if b.Approver == nil || slices.ContainsFunc(blocked, func(d policy.Decision) bool { return d.Verdict != policy.NeedsApproval }) {
		return false
	}
	decisions := slices.Clone(blocked)
	for _, denial := range b.Denials.List() {
		if denial.Change != nil && denial.Verdict == policy.NeedsApproval {
			decisions = append(decisions, denial.Decision)
		}
	}
	if len(decisions) == 0 {
		return false
	}
	var granted []policy.Target
	var done sync.WaitGroup // the broker's thread has no capabilities and the command's umask
	done.Go(func() { granted = b.Approver.WaitForApproval(decisions) })
	done.Wait()
	if granted == nil {
		return false
	}
	b.auth.Policy = b.auth.Policy.WithTargets(granted)
	for _, target := range granted {
		if target.Kind == policy.ReadPath || target.Kind == policy.WritePath || target.Kind == policy.AutoExecPath {
			b.view.addGrantedPath(target.Name)
		}
	}
	for _, decision := range blocked {
		b.Denials.remove(decision.Action, decision.Subject)
	}
	b.staging.publishWithheldFiles()
	return true
}
