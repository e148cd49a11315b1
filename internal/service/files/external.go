package files

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"belay/api"
	"belay/internal/authz"
	"belay/internal/call"
	"belay/internal/changeset"
	"belay/internal/disk"
	"belay/internal/external"
	"belay/internal/policy"
	"belay/internal/text"
)

// BeginEdit authorizes the files that another program is about to change, and makes their old contents durable.
func (s *Service) BeginEdit(ctx context.Context, req *api.BeginEditRequest) (*api.BeginEditResponse, error) {
	c := call.FromContext(ctx)
	resp := new(api.BeginEditResponse)
	var paths []string
	var targets []external.Target
	for _, file := range req.GetFiles() {
		path, err := authz.ResolvePath(c, policy.Write, file.GetPath(), true)
		if err != nil {
			return nil, err
		}
		paths, resp.Paths = append(paths, path), append(resp.Paths, api.EncodePath(path))
		// The temporary directory is deleted with its session, which would make a record impossible to undo.
		if !c.Policy.Contains(c.Policy.TempDir, path) {
			targets = append(targets, external.Target{
				Path: path, Content: file.Content, OldText: file.GetOldText(), NewText: file.GetNewText(), ReplaceAll: file.GetReplaceAll(),
			})
		}
	}
	var err error
	if resp.Prompt, err = s.authorizeExternalEdit(ctx, c, paths, targets, req.GetCallerPrompts()); err != nil || targets == nil {
		return resp, err
	}
	if resp.GetPrompt() == "" {
		recordAuthorship(c.Policy.Authored, targets)
	}
	recorder, err := c.Workspace.ExternalEdits()
	if err != nil {
		return nil, err
	}
	summary := c.FormatPath(targets[0].Path)
	if len(targets) > 1 {
		summary += fmt.Sprintf(" and %d more", len(targets)-1)
	}
	return resp, recorder.Begin(ctx, getEditOwner(c), c.ID, summary, targets)
}

// authorizeExternalEdit requires the permission to read an existing file too, because an edit tool shows its
// content. If callerPrompts, it returns the text of the prompt instead of requesting approval.
func (s *Service) authorizeExternalEdit(ctx context.Context, c *call.Call, paths []string, targets []external.Target, callerPrompts bool) (prompt string, err error) {
	planned := c.Policy.WithPendingWrites(slices.Values(paths))
	var decisions []policy.Decision
	var prompts []string
	for _, path := range paths {
		if s.NeedsMasking(c, path) {
			return "", api.Errorf(api.PolicyDenied, "%s may contain a secret, which this tool cannot mask", c.ShowPath(path)).Next("Read and change it in the shell.")
		}
		required := policy.Write | policy.Read
		if _, err := disk.Lstat(path); errors.Is(err, fs.ErrNotExist) {
			required = policy.Write
		}
		decision := planned.Check(required, path)
		if callerPrompts && decision.Verdict == policy.NeedsApproval {
			prompts = append(prompts, fmt.Sprintf("changing %s needs your approval: %s", c.ShowPath(path), decision.Reason()))
		} else {
			decisions = append(decisions, decision)
		}
	}
	if authz.CanPreview(c, decisions) {
		for i, decision := range decisions {
			index := slices.IndexFunc(targets, func(target external.Target) bool { return target.Path == decision.Subject })
			if index >= 0 && decision.Verdict == policy.NeedsApproval {
				decisions[i].Change = predictChange(targets[index])
			}
		}
	}
	return strings.Join(prompts, "; "), s.Authorizer.Authorize(ctx, c, decisions...)
}

// recordAuthorship adds the predicted content of each target to authored, if the session supplies all of it.
func recordAuthorship(authored *policy.AuthoredContents, targets []external.Target) {
	for _, target := range targets {
		if !policy.DependsOnContent(target.Path) {
			continue
		}
		if change := predictChange(target); change != nil && (target.Content != nil || authored.Contains(target.Path, change.Before.Content)) {
			authored.Add(target.Path, change.After.Content)
		}
	}
}

// predictChange returns the change that target describes, or nil if it is unknown.
func predictChange(target external.Target) *policy.ContentChange {
	old, _, err := disk.ReadFile(target.Path, text.MaxFileBytes)
	isNew := errors.Is(err, fs.ErrNotExist)
	before, after, isKnown := target.PredictText(old)
	if !isKnown || err != nil && !isNew {
		return nil
	}
	return &policy.ContentChange{Before: policy.FileState{Removed: isNew, Content: before}, After: policy.FileState{Content: after}}
}

// EndEdit records the changes of edits that BeginEdit prepared.
func (s *Service) EndEdit(ctx context.Context, req *api.EndEditRequest) (*api.EndEditResponse, error) {
	c := call.FromContext(ctx)
	if req.GetEditId() == "" && (req.GetApplied() || req.PreviousContent != nil) {
		return nil, api.Errorf(api.InvalidArgument, "applied and previous_content need an edit_id")
	}
	if err := c.CheckLocalEffects(); err != nil {
		return nil, err
	}
	recorder, err := c.Workspace.ExternalEdits()
	if err != nil {
		return nil, err
	}
	changes, err := recorder.End(ctx, getEditOwner(c), req.GetEditId(), external.Outcome{Applied: req.GetApplied(), PreviousText: req.PreviousContent})
	return &api.EndEditResponse{Changed: changeset.FormatChanges(c, changes)}, err
}

func getEditOwner(c *call.Call) external.Owner {
	return external.Owner{Client: c.Client.ID, Session: c.Session.Key.ID}
}
