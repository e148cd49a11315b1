package policy

import (
	"io/fs"
	"iter"
	"path/filepath"
	"slices"

	"belay/api"
	"belay/internal/pathutil"
)

// A BatchAccess is one path that an item of a batch reads or changes.
type BatchAccess struct {
	Required Permission
	Path     string
	Mode     fs.FileMode
	// Source and Destination are the paths of the item. It is a copy unless IsMove or IsRemove is set.
	Source, Destination string
	IsMove, IsRemove    bool
}

// CheckBatch returns the decisions that a batch must have authorized: the first denial, or else
// each decision that needs approval, relies on a grant or is flagged. It iterates accesses twice.
func (p *Policy) CheckBatch(accesses iter.Seq[BatchAccess]) ([]Decision, error) {
	planned := p.WithPendingWrites(func(yield func(string) bool) {
		for access := range accesses {
			if access.Required == Write && !yield(access.Path) {
				return
			}
		}
	})
	checker := batchChecker{policy: p, planned: planned}
	var decisions []Decision
	for access := range accesses {
		if err := checker.checkRemoval(access); err != nil {
			return nil, err
		}
		switch decision := checker.checkAccess(access); {
		case decision.Verdict == Deny:
			return []Decision{decision}, nil
		case !decision.isUnconditional():
			decisions = append(decisions, decision)
		}
	}
	return decisions, nil
}

// isUnconditional reports whether d allows an access without a grant to consume or a flag to log.
func (d Decision) isUnconditional() bool { return d.Allowed() && d.GrantID == "" && !d.IsFlagged() }

// A batchChecker checks the accesses of one batch.
type batchChecker struct {
	policy  *Policy
	planned *Policy // policy with the paths that the batch creates
}

// checkRemoval denies moving or removing a directory on which other rules depend.
func (c batchChecker) checkRemoval(access BatchAccess) error {
	if access.Required&Delete == 0 || access.Path != access.Source {
		return nil
	}
	if slices.ContainsFunc(c.policy.Roots, func(root string) bool { return c.policy.Contains(access.Path, root) }) {
		return api.Errorf(api.PolicyDenied, "%s is or contains a root of the workspace", access.Path).Next("Name the entries in it instead.")
	}
	if access.IsMove && access.Mode.IsDir() && c.policy.ContainsProtected(access.Path) {
		return api.Errorf(api.PolicyDenied, "moving %s would move a denied path to where its rule does not apply", access.Path).
			Next("Move the other entries in it one by one.")
	}
	return nil
}

// checkAccess checks one access.
func (c batchChecker) checkAccess(access BatchAccess) Decision {
	required := access.Required
	if access.Mode.IsDir() && required&Read != 0 {
		required = required&^Read | List // a directory has no content, even if its name matches a secret pattern
	}
	decision := c.planned.Check(required, access.Path)
	switch {
	case decision.Rule == RuleGitDir && c.isInRelocatedRepository(access):
		if read := c.policy.Check(required&(Read|List), access.Path); required&Write == 0 && access.IsMove && !read.Allowed() {
			return read
		}
		return Decision{Verdict: Allow} // the directory that contains the repository is checked separately
	case decision.Allowed() && required == Write && access.Mode == fs.ModeSymlink:
		if approval, needed := c.policy.CheckAutoExecParent(access.Path); needed {
			return approval
		}
	}
	return decision
}

// CheckAutoExecParent checks the creation of a symbolic link or a moved directory at path.
// needed is true if auto-executed paths are beneath path: a link named .vscode, for example,
// would make the editor run the tasks.json of any directory.
func (p *Policy) CheckAutoExecParent(path string) (decision Decision, needed bool) {
	if !p.IsAutoExecParent(path) {
		return Decision{Verdict: Allow}, false
	}
	return p.CheckApproval(Target{Kind: AutoExecPath, Name: path}), true
}

// isInRelocatedRepository reports whether access.Path is in the git dir of a nested repository
// that the item moves or removes as a whole. It is false for a move from a directory where hooks
// can be written without approval, such as the session's temporary directory.
func (c batchChecker) isInRelocatedRepository(access BatchAccess) bool {
	gitDir := filepath.Join(access.Source, ".git")
	if slices.ContainsFunc(c.policy.GitDirs, func(rootGitDir string) bool { return c.policy.Contains(gitDir, rootGitDir) }) {
		return false
	}
	if !access.IsMove {
		return access.IsRemove && pathutil.Within(access.Path, gitDir)
	}
	hooks := c.policy.Sandbox().CheckWrite(filepath.Join(gitDir, "hooks"))
	return (pathutil.Within(access.Path, gitDir) || pathutil.Within(access.Path, filepath.Join(access.Destination, ".git"))) &&
		(hooks.Rule == RuleAutoExec || hooks.GrantID != "" || hooks.Rule == RuleOutOfBounds)
}
