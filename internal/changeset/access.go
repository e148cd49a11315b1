package changeset

import (
	"context"
	"slices"

	"belay/internal/authz"
	"belay/internal/call"
	"belay/internal/history"
	"belay/internal/policy"
)

// An Access is the real paths that a call needs to lock, with the decisions of
// [policy.Policy.CheckBeforeContent] on changing them.
type Access struct {
	call      *call.Call
	paths     []string
	decisions []policy.Decision
}

// CheckAccess returns the Access to real paths with the required permissions.
func CheckAccess(c *call.Call, required policy.Permission, paths ...string) Access {
	planned := c.Policy.WithPendingWrites(slices.Values(paths))
	decisions := make([]policy.Decision, len(paths))
	for i, path := range paths {
		decisions[i] = planned.CheckBeforeContent(required, path)
	}
	return Access{c, paths, decisions}
}

// Stage authorizes the paths, locks them, calls stage, and authorizes the staged contents. If the paths
// need approval, it calls stage only to give the request a diff. The caller must unlock the result.
func (a Access) Stage(ctx context.Context, authorizer *authz.Authorizer, stage func(*Changeset) error) (*Changeset, error) {
	if authz.CanPreview(a.call, a.decisions) {
		a.addPreviews(ctx, stage)
	}
	if err := authorizer.Authorize(ctx, a.call, a.decisions...); err != nil {
		return nil, err
	}
	s, err := Lock(ctx, a.call, a.paths...)
	if err != nil {
		return nil, err
	}
	if err = stage(s); err == nil {
		err = s.authorizeContent(ctx, authorizer)
	}
	if err != nil {
		s.Unlock()
		return nil, err
	}
	return s, nil
}

// addPreviews sets the Change of the decisions that need approval. It discards errors, which
// could disclose the content of a file that the call may not read yet.
func (a Access) addPreviews(ctx context.Context, stage func(*Changeset) error) {
	s, err := Lock(ctx, a.call, a.paths...)
	if err != nil {
		return
	}
	defer s.Unlock()
	if stage(s) != nil {
		return
	}
	changes := map[string]*policy.ContentChange{}
	for _, file := range s.files {
		change, err := s.readContentChange(file)
		if err != nil {
			return
		}
		changes[file.path] = &change
	}
	for i, decision := range a.decisions {
		if decision.Verdict == policy.NeedsApproval {
			a.decisions[i].Change = changes[decision.Subject]
		}
	}
}

// authorizeContent authorizes the staged changes to auto-executed paths, which
// [policy.Policy.CheckBeforeContent] has deferred. An approval binds to the contents before and after.
func (s *Changeset) authorizeContent(ctx context.Context, authorizer *authz.Authorizer) error {
	p := s.call.Policy
	var decisions []policy.Decision
	for _, file := range s.files {
		if file.isSymlink {
			decision, _ := p.CheckAutoExecParent(file.path)
			decisions = append(decisions, decision)
		}
		required := policy.Write
		if file.removed {
			required = policy.Delete
		}
		decision := p.Check(required, file.path)
		if decision.Allowed() {
			continue
		}
		if decision.DependsOnContent() {
			change, err := s.readContentChange(file)
			if err != nil {
				return err
			}
			decision = p.CheckContent(decision, change)
		}
		decisions = append(decisions, decision)
	}
	return authorizer.Authorize(ctx, s.call, decisions...)
}

func (s *Changeset) readContentChange(file stagedFile) (policy.ContentChange, error) {
	after, err := s.tx.Read(file.path)
	return policy.ContentChange{Before: convertFile(file.before), After: convertFile(after)}, err
}

func convertFile(file history.File) policy.FileState {
	if !file.Exists() {
		return policy.FileState{Removed: true}
	}
	return policy.FileState{Mode: file.Mode.FileMode(), Content: file.Data}
}
