package admin

import (
	"cmp"
	"context"
	"path/filepath"
	"slices"
	"strings"

	"belay/api"
	"belay/internal/authz"
	"belay/internal/call"
	"belay/internal/config"
	"belay/internal/disk"
	"belay/internal/policy"
	"belay/internal/policy/builder"
	"belay/internal/workspace"
)

const defaultDirLimit = 1000

// WorkspaceService implements the RPCs that browse for, validate and open workspaces.
type WorkspaceService struct {
	Resolver *authz.Resolver
	Settings *config.Source
}

// OpenWorkspace opens a workspace. It omits a missing root with a warning, so that
// one unmounted disk does not block the other roots.
func (s *WorkspaceService) OpenWorkspace(ctx context.Context, req *api.OpenWorkspaceRequest) (_ *api.OpenWorkspaceResponse, err error) {
	c, resp := call.FromContext(ctx), new(api.OpenWorkspaceResponse)
	var roots []string
	var notFoundErr error
	for _, path := range req.GetRoots() {
		root, err := s.prepareRoot(ctx, c, s.expandHome(c, path), req.GetCreate())
		switch {
		case api.CodeOf(err) == api.NotFound:
			notFoundErr = err
			resp.Warnings = append(resp.Warnings, err.Error())
		case err != nil:
			return nil, err
		case !slices.Contains(roots, root):
			roots = append(roots, root)
		}
	}
	if roots == nil {
		if notFoundErr != nil {
			return nil, notFoundErr
		}
		if roots, _, err = s.Resolver.FindRoots(c); err != nil {
			return nil, err
		}
	}
	if c.Workspace, err = s.Resolver.Workspaces.Open(roots); err != nil { // the audit record reads c.Workspace
		return nil, err
	}
	resp.Id, resp.Roots = c.Workspace.ID, workspace.EncodePaths(c.Workspace.Roots)
	return resp, nil
}

// expandHome decodes a path, and expands a leading ~ for the owner.
func (s *WorkspaceService) expandHome(c *call.Call, encoded string) string {
	path := api.DecodePath(encoded)
	if c.Client.IsOwner() && (path == "~" || strings.HasPrefix(path, "~/")) {
		return s.Resolver.Dirs.Home + path[len("~"):]
	}
	return path
}

func (s *WorkspaceService) prepareRoot(ctx context.Context, c *call.Call, path string, create bool) (string, error) {
	if create {
		if err := s.createRoot(ctx, c, path); err != nil {
			return "", err
		}
	}
	return s.Resolver.AuthorizeExistingRoot(c, path)
}

func (s *WorkspaceService) createRoot(ctx context.Context, c *call.Call, path string) error {
	if !c.Client.IsOwner() {
		return api.Errorf(api.PolicyDenied, "only the owner may create a workspace").Next("Open a directory that exists.")
	}
	if settings, err := s.Settings.Current(); err != nil {
		return err
	} else if settings.ReadOnly {
		return authz.NewReadOnlyError("creating a workspace")
	}
	root, err := s.Resolver.AuthorizeRoot(c, path)
	if err == nil && !builder.PathExists(root) {
		err = s.Resolver.CheckGlobalEffects(ctx, c)
	}
	if err != nil {
		return err
	}
	return disk.MkdirAll(root, 0o777)
}

// ValidateWorkspacePaths applies the checks of OpenWorkspace to each path, and opens nothing.
func (s *WorkspaceService) ValidateWorkspacePaths(ctx context.Context, req *api.ValidateWorkspacePathsRequest) (*api.ValidateWorkspacePathsResponse, error) {
	resp := &api.ValidateWorkspacePathsResponse{Valid: true}
	for _, path := range req.GetPaths() {
		root, err := s.Resolver.AuthorizeExistingRoot(call.FromContext(ctx), api.DecodePath(path))
		resp.Valid = resp.Valid && err == nil
		resp.Paths = append(resp.Paths, &api.ValidateWorkspacePathsResponse_Verdict{
			Path: path, Valid: err == nil, RealPath: api.EncodePath(root), Reason: api.AsError(err).GetMessage(),
		})
	}
	return resp, nil
}

// ListAllowedParent lists directories for a caller that is choosing a workspace.
func (s *WorkspaceService) ListAllowedParent(ctx context.Context, req *api.ListAllowedParentRequest) (*api.ListAllowedParentResponse, error) {
	c, resp := call.FromContext(ctx), new(api.ListAllowedParentResponse)
	dirs := s.Resolver.ListAllowedParents(c)
	if home := s.Resolver.Dirs.Home; len(dirs) == 0 && s.Resolver.CanOpen(c, home) {
		dirs = []string{home}
	}
	if req.GetPath() != "" {
		dir, err := s.Resolver.AuthorizeExistingRoot(c, s.expandHome(c, req.GetPath()))
		if err != nil {
			return nil, err
		}
		if !c.Client.HasPermission(dir, policy.List) {
			return nil, api.Errorf(api.PolicyDenied, "the policy does not grant %s the permission list on %s", c.Client.ID, req.GetPath()).
				Next("Call ListAllowedParent without a path to list your directories.")
		}
		if dirs, err = listSubdirs(dir); err != nil {
			return nil, err
		}
		resp.Path = api.EncodePath(dir)
		if parent := filepath.Dir(dir); parent != dir && s.Resolver.CanOpen(c, parent) {
			resp.Parent = api.EncodePath(parent)
		}
	}
	resp.Total = int32(len(dirs))
	start := min(req.GetOffset(), resp.Total)
	resp.Folders = workspace.EncodePaths(dirs[start:min(start+cmp.Or(req.GetLimit(), defaultDirLimit), resp.Total)])
	return resp, nil
}

func listSubdirs(dir string) (subdirs []string, err error) {
	entries, err := disk.ReadDir(dir)
	for _, entry := range entries {
		if entry.IsDir() {
			subdirs = append(subdirs, filepath.Join(dir, entry.Name()))
		}
	}
	slices.Sort(subdirs)
	return subdirs, err
}
