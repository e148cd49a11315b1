package policy

import (
	"path/filepath"
	"slices"
	"strings"

	"belay/internal/git/layout"
)

// CheckCommandRequest returns the decision under p on the GetRequestTarget of a decision that
// blocked a command.
func (p *Policy) CheckCommandRequest(blocked Decision) Decision {
	if blocked.Verdict != NeedsApproval {
		return blocked
	}
	target := p.GetRequestTarget(blocked)
	decision := p.checkGrants(blocked.Rule, blocked.Entry, target).withAction(blocked.Action, blocked.Subject)
	decision.OutOfBounds, decision.Change = blocked.OutOfBounds, blocked.Change
	return decision
}

// GetRequestTarget returns the target that is requested from the owner for a blocked command. Programs
// use several files of a repository, and write under temporary names that differ on a retry. So an
// out-of-bounds path in a repository selects all of it, and any other write selects its directory.
func (b *Bounds) GetRequestTarget(blocked Decision) Target {
	target := blocked.Target
	if target.Kind != ReadPath && target.Kind != WritePath {
		return target
	}
	if repository := b.findRepository(target.Name); repository != "" {
		target.Name = repository
	} else if target.Kind == WritePath {
		target.Name = b.findWriteDir(target.Name)
	}
	return target
}

// CompleteRequest returns pending followed by those of predicted that a grant of the earlier ones would not cover.
// It takes writes first, since a grant for writing includes reading.
func (p *Policy) CompleteRequest(pending, predicted []Decision) []Decision {
	pending = slices.Clone(pending)
	for _, isWrite := range []bool{true, false} {
		for _, decision := range predicted {
			isCovered := slices.ContainsFunc(pending, func(earlier Decision) bool { return p.grantCovers(earlier.Target, decision.Target) })
			if (decision.Target.Kind == WritePath) == isWrite && !isCovered {
				pending = append(pending, decision)
			}
		}
	}
	return pending
}

// A Need estimates whether a command can succeed without an access.
type Need int

// The needs, in increasing order.
const (
	Optional  Need = iota // a write of a program's own state, such as its history or telemetry
	Uncertain             // any other write that the command line does not name
	Required
)

// ClassifyNeed returns the highest Need among pending. predicted has the denials that the command line names.
func (p *Policy) ClassifyNeed(pending, predicted []Decision) (need Need) {
	for _, decision := range pending {
		isNamed := slices.ContainsFunc(predicted, func(named Decision) bool {
			return p.grantCovers(named.Target, decision.Target) || p.grantCovers(decision.Target, named.Target)
		})
		if isNamed || decision.Target.Kind != WritePath {
			return Required
		}
		if !p.IsProbe(decision.Subject) && !p.isSystemPath(commandActor, decision.Subject) {
			need = Uncertain
		}
	}
	return need
}

// WidenUnstableChange returns decision, or a decision on its path if the command had a one-time grant for another
// change to that path. Such a command writes other content on each run, so no approval of a diff would ever apply.
func (p *Policy) WidenUnstableChange(decision Decision) Decision {
	path := decision.Target.WithoutDigest()
	if decision.Target.Kind == AutoExecChange && slices.ContainsFunc(p.Grants, func(grant Grant) bool {
		return grant.Once && !grant.Declined && grant.Kind == AutoExecChange && grant.WithoutDigest() == path && grant.Target != decision.Target
	}) {
		decision.Target, decision.Change = path, nil
	}
	return decision
}

// findRepository returns the innermost worktree or bare repository that contains path and is not a
// shared directory, or "".
func (b *Bounds) findRepository(path string) string {
	for dir := filepath.Dir(path); b.Exists != nil && !b.isSharedDir(dir); dir = filepath.Dir(dir) {
		if b.Exists(filepath.Join(dir, ".git")) || filepath.Base(dir) != ".git" && layout.IsGitDir(dir, b.Exists) {
			return dir
		}
	}
	return ""
}

// findWriteDir returns the application's directory among the user's dot files that contains path, or
// else the parent of path. For an entry directly in a shared directory, it returns path itself.
func (b *Bounds) findWriteDir(path string) string {
	outermost := path
	for dir := filepath.Dir(path); !b.isSharedDir(dir); dir = filepath.Dir(dir) {
		outermost = dir
	}
	if outermost == path || strings.HasPrefix(outermost, b.Home+string(filepath.Separator)+".") {
		return outermost
	}
	return filepath.Dir(path)
}

// isSharedDir reports whether dir contains the files of unrelated programs or projects.
func (b *Bounds) isSharedDir(dir string) bool {
	if parent := filepath.Dir(dir); parent == filepath.Dir(parent) || b.Contains("/dev", dir) || dir == "/var/tmp" {
		return true
	}
	descendants := slices.Concat(b.Roots, []string{b.TempDir})
	for _, name := range []string{".config", ".cache", ".local/share", ".local/state", "Library/Caches", "Library/Application Support"} {
		descendants = append(descendants, filepath.Join(b.Home, name))
	}
	return slices.ContainsFunc(descendants, func(descendant string) bool { return b.Contains(dir, descendant) })
}
