package admin

import (
	"context"
	"path/filepath"
	"slices"
	"strings"

	"belay/api"
	"belay/internal/call"
	"belay/internal/policy"
	"belay/internal/workspace"
)

// ListWorkspaces lists the workspaces in the state directory that the caller may open.
func (s *WorkspaceService) ListWorkspaces(ctx context.Context, req *api.ListWorkspacesRequest) (*api.ListWorkspacesResponse, error) {
	all, err := s.listKnown(call.FromContext(ctx))
	if err != nil {
		return nil, err
	}
	if req.GetDiskUsage() { // both read many directories
		s.Resolver.Workspaces.LocateMoved(all)
		for _, known := range all {
			known.Usage = s.Resolver.Workspaces.MeasureUsage(known.GetId())
		}
	}
	return &api.ListWorkspacesResponse{Workspaces: all}, nil
}

func (s *WorkspaceService) listKnown(c *call.Call) ([]*api.KnownWorkspace, error) {
	all, err := s.Resolver.Workspaces.ListKnown()
	return slices.DeleteFunc(all, func(known *api.KnownWorkspace) bool {
		return !s.Resolver.CanOpen(c, workspace.DecodePaths(known.GetRoots())...)
	}), err
}

// DeleteWorkspace deletes the state of the one workspace that req names.
func (s *WorkspaceService) DeleteWorkspace(ctx context.Context, req *api.DeleteWorkspaceRequest) (*api.DeleteWorkspaceResponse, error) {
	name := api.DecodePath(req.GetWorkspace())
	if !workspace.IsID(name) {
		if !filepath.IsAbs(name) {
			return nil, api.Errorf(api.InvalidArgument, "%q is neither an absolute path nor the id of a workspace", name)
		}
		if realPath, err := policy.RealPath(name); err == nil {
			name = realPath
		}
	}
	all, err := s.listKnown(call.FromContext(ctx))
	if err != nil {
		return nil, err
	}
	if !workspace.IsID(name) && !slices.ContainsFunc(all, func(known *api.KnownWorkspace) bool { return known.GetRoots()[0] == api.EncodePath(name) }) {
		s.Resolver.Workspaces.LocateMoved(all)
	}
	var ids []string
	for _, known := range all {
		if known.GetId() == name || known.GetRoots()[0] == api.EncodePath(name) || known.GetMovedTo() == api.EncodePath(name) {
			ids = append(ids, known.GetId())
		}
	}
	if len(ids) == 0 {
		return nil, api.Errorf(api.NotFound, "there is no workspace %s", policy.Quote(name)).Next("Run `belay workspaces` to list them.")
	} else if len(ids) > 1 {
		return nil, api.Errorf(api.InvalidArgument, "%d workspaces have the root %s", len(ids), policy.Quote(name)).
			Next("Name one by its id: %s.", strings.Join(ids, ", "))
	}
	removed, err := s.Resolver.Workspaces.Remove(ids[0])
	if err != nil {
		return nil, err
	}
	return &api.DeleteWorkspaceResponse{Workspace: removed}, nil
}
