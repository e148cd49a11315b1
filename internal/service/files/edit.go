package files

import (
	"context"
	"strings"

	"belay/api"
	"belay/internal/authz"
	"belay/internal/call"
	"belay/internal/changeset"
	"belay/internal/policy"
	"belay/internal/text"
)

// WriteFile creates a file, or replaces content that the caller has read.
func (s *Service) WriteFile(ctx context.Context, req *api.WriteFileRequest) (*api.WriteFileResponse, error) {
	c := call.FromContext(ctx)
	path, err := resolveWritePath(c, req.GetPath())
	if err != nil {
		return nil, err
	}
	var data []byte
	changes, err := changeset.CheckAccess(c, policy.Write, path).Stage(ctx, s.Authorizer, func(changes *changeset.Changeset) (err error) {
		data, err = changes.StageWrite(path, req)
		return err
	})
	if err != nil {
		return nil, err
	}
	defer changes.Unlock()
	resp := &api.WriteFileResponse{CallId: c.ID, DryRun: req.GetDryRun(), Revision: changes.GetRevision(), Bytes: int32(len(data))}
	if resp.Changed, err = changes.ListChanges(); err != nil {
		return nil, err
	}
	if req.GetDryRun() {
		resp.Diff = changes.Diff()
	}
	resp.Notes = changes.Notes
	return resp, changes.Commit(ctx, resp)
}

// resolveWritePath returns the real path of the file that a request names for writing. It does not authorize it.
func resolveWritePath(c *call.Call, name string) (string, error) {
	if strings.HasSuffix(name, "/") {
		return "", api.Errorf(api.IsDirectory, "%s names a directory", api.ShowPath(name)).Next("Name a file in it; missing directories are created.")
	}
	return authz.ResolvePath(c, policy.Write, name, true)
}

// EditFile replaces exact text in one file.
func (s *Service) EditFile(ctx context.Context, req *api.EditFileRequest) (*api.EditFileResponse, error) {
	c := call.FromContext(ctx)
	edits, err := parseEdits(req)
	if err != nil {
		return nil, err
	}
	path, err := authz.ResolvePath(c, policy.Write, req.GetPath(), true)
	if err != nil {
		return nil, err
	}
	var count int
	changes, err := changeset.CheckAccess(c, changeset.GetEditPermission(c, path), path).Stage(ctx, s.Authorizer, func(changes *changeset.Changeset) (err error) {
		count, err = changes.StageEdits(path, edits, req)
		return err
	})
	if err != nil {
		return nil, err
	}
	defer changes.Unlock()
	resp := &api.EditFileResponse{CallId: c.ID, DryRun: req.GetDryRun(), Replacements: int32(count)}
	if resp.Changed, err = changes.ListChanges(); err != nil {
		return nil, err
	}
	if !changeset.IsWriteOnly(c, path) {
		resp.Diff, resp.Revision = changes.Diff(), changes.GetRevision()
	}
	resp.Notes = changes.Notes
	return resp, changes.Commit(ctx, resp)
}

// parseEdits returns the edits list of req, or its old_string and new_string as one edit.
func parseEdits(req *api.EditFileRequest) ([]text.Edit, error) {
	replaceAll := req.GetReplaceAll() || req.GetExpectedReplacements() > 0
	var edits []text.Edit
	for _, edit := range req.GetEdits() {
		edits = append(edits, text.Edit{Old: edit.GetOldString(), New: edit.GetNewString(), All: replaceAll || edit.GetReplaceAll()})
	}
	switch {
	case len(edits) > 0 && req.GetOldString()+req.GetNewString() != "":
		return nil, api.Errorf(api.InvalidArgument, "pass either old_string and new_string, or edits, but not both")
	case len(edits) > 0:
		return edits, nil
	case req.OldString == nil:
		return nil, api.Errorf(api.InvalidArgument, "old_string and new_string, or edits, are required")
	case req.NewString == nil:
		return nil, api.Errorf(api.InvalidArgument, `new_string is required; to delete the text, pass ""`)
	}
	return []text.Edit{{Old: req.GetOldString(), New: req.GetNewString(), All: replaceAll}}, nil
}

// PatchFile applies a patch to all of its files or to none.
func (s *Service) PatchFile(ctx context.Context, req *api.PatchFileRequest) (*api.PatchFileResponse, error) {
	c := call.FromContext(ctx)
	prepared, err := changeset.PreparePatch(ctx, c, req)
	if err != nil {
		return nil, err
	}
	changes, err := prepared.Stage(ctx, s.Authorizer, func(changes *changeset.Changeset) error { return changes.StagePatch(prepared) })
	if err != nil {
		return nil, err
	}
	defer changes.Unlock()
	resp := &api.PatchFileResponse{CallId: c.ID, DryRun: req.GetDryRun()}
	if resp.Changed, err = changes.ListChanges(); err != nil {
		return nil, err
	}
	if req.GetDryRun() {
		resp.Diff = changes.Diff()
	}
	resp.Notes = changes.Notes
	return resp, changes.Commit(ctx, resp)
}
