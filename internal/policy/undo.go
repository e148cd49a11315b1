package policy

import (
	"cmp"
	"slices"
	"strings"
)

// History is the view of a Policy that decides which recorded calls may be read, replayed and undone.
type History struct{ policy *Policy }

// History returns the rules of p for recorded calls.
func (p *Policy) History() History { return History{p} }

// An UndoChange is a recorded change that an undo would revert.
type UndoChange struct {
	Path string
	// MovedFrom is the source path if the change is a move.
	MovedFrom string
	// IsDir is true if Path was a directory after the change.
	IsDir bool
	// RestoresSymlink is true if Path was a symbolic link before the change.
	RestoresSymlink bool
	// IsCreation is true if Path did not exist before the change.
	IsCreation bool
}

// An UndoRequest is the input of [History.CheckUndo].
type UndoRequest struct {
	Changes []UndoChange
	// ForcedCallIDs are the calls that a model or a paired client requests to undo with force.
	ForcedCallIDs []string
	DryRun        bool
	// Interactive is true if the owner made the request from the CLI or the console.
	Interactive bool
	// RevertsRollback is true if one of the calls is a rollback, which removed changes that were not approved.
	RevertsRollback bool
}

// UndoBounds are the paths that an undo may not change.
type UndoBounds struct {
	// Denied are the paths that no approval lets an undo change.
	Denied map[string]bool
	// OwnerOnly are the paths outside the workspace that only an interactive undo may change.
	OwnerOnly map[string]bool
}

// CheckUndo returns the bounds of an undo, and the decisions that must be authorized for the other paths.
func (h History) CheckUndo(request UndoRequest) (bounds UndoBounds, decisions []Decision) {
	p := h.policy
	bounds = UndoBounds{Denied: map[string]bool{}, OwnerOnly: map[string]bool{}}
	checkPath := func(path string, change UndoChange) {
		decision := p.Check(Undo, path)
		inRoots := slices.ContainsFunc(p.Roots, func(root string) bool { return p.Contains(root, path) })
		needsConfirmation := decision.Verdict == NeedsApproval && decision.Rule == RuleTier
		isOutside := !decision.Allowed() && !needsConfirmation && !inRoots && !p.InGitDir(path)
		switch {
		case isOutside && decision.Verdict == Deny:
			bounds.Denied[path] = true
		case isOutside && !request.Interactive:
			bounds.OwnerOnly[path] = true
		case isOutside && !decision.OutOfBounds:
			// The owner approved the recorded write, and now requests its undo.
		case request.Interactive && decision.Verdict == NeedsApproval && decision.Rule == RuleAutoExec && h.isInertRevert(request, change, decision):
			// The owner's undo gives the host nothing new to run.
		case !decision.isUnconditional():
			decisions = append(decisions, decision)
		}
	}
	for _, change := range request.Changes {
		checkPath(change.Path, change)
		// A hooks directory is inert without its files, but a link supplies those of its target.
		if path := cmp.Or(change.MovedFrom, change.Path); change.RestoresSymlink && p.Tier != Full && p.InGitDir(path) && strings.HasSuffix(p.matchKey(path), "/hooks") {
			decisions = append(decisions, p.checkGrants(RuleAutoExec, gitHooksEntry, Target{AutoExecPath, path}).withAction("write", path))
		}
		if change.MovedFrom == "" {
			continue
		}
		checkPath(change.MovedFrom, change)
		// Reverting a move also moves whatever was created at the destination since.
		if h.movesDeniedPath(change) && !request.Interactive {
			bounds.Denied[change.Path] = true
		} else if approval, needed := p.CheckAutoExecParent(change.MovedFrom); needed {
			decisions = append(decisions, approval)
		}
	}
	if request.DryRun {
		decisions = slices.DeleteFunc(decisions, func(d Decision) bool { return d.Verdict != Deny })
	} else if len(request.ForcedCallIDs) > 0 {
		decisions = append(decisions, p.CheckApproval(Target{Kind: ForceUndo, Name: strings.Join(request.ForcedCallIDs, " ")}))
	}
	return bounds, decisions
}

// isInertRevert reports whether reverting change removes the auto-executed path of decision, or restores a version that
// the host could already run. A file in a git dir may have been written before the directory became one.
func (h History) isInertRevert(request UndoRequest, change UndoChange, decision Decision) bool {
	isGitFile := h.policy.InGitDir(change.Path) || h.policy.isInBareRepository(change.Path) || decision.Entry == bareRepositoryEntry
	return change.MovedFrom == "" && (change.IsCreation || !request.RevertsRollback && !isGitFile)
}

// movesDeniedPath reports whether reverting move would move a path on the deny-read
// list to where its rule does not apply.
func (h History) movesDeniedPath(move UndoChange) bool {
	p := h.policy
	if move.IsDir {
		return p.ContainsProtected(move.Path)
	}
	rule := p.CheckRead(move.Path).Rule
	return rule == RuleDenyRead || rule == RuleEnvFile
}
