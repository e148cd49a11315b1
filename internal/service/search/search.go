// Package search implements the RPCs that use a workspace's search engine: list, glob, grep and replace.
package search

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"time"

	"belay/api"
	"belay/internal/authz"
	"belay/internal/call"
	"belay/internal/disk"
	"belay/internal/page"
	"belay/internal/policy"
	"belay/internal/search"
	"belay/internal/snapshot"
)

const (
	// searchTimeout makes a unary search return partial results before clients time out.
	searchTimeout = 45 * time.Second
	// indexTimeout is how long IndexWorkspace waits before it reports progress.
	indexTimeout = 300 * time.Millisecond
)

// Service implements the search RPCs.
type Service struct {
	Authorizer *authz.Authorizer
}

// StreamSearch runs one list, glob or grep, and sends all of its pages.
func (s *Service) StreamSearch(ctx context.Context, req *api.StreamSearchRequest, stream api.ExecutorStreamSearchServerStream) error {
	c, limits := call.FromContext(ctx), page.Limits{MaxRows: 10000, MaxBytes: 256 << 10}
	var err, sendErr error
	send := func(resp *api.StreamSearchResponse) bool {
		sendErr = stream.Send(resp)
		return sendErr == nil
	}
	switch list, glob, grep := req.GetList(), req.GetGlob(), req.GetGrep(); {
	case list != nil && glob == nil && grep == nil:
		err = s.runList(ctx, c, list, limits, func(resp *api.BrowseProjectResponse) bool { return send(&api.StreamSearchResponse{List: resp}) })
	case list == nil && glob != nil && grep == nil:
		err = s.runGlob(ctx, c, glob, limits, func(resp *api.GlobResponse) bool { return send(&api.StreamSearchResponse{Glob: resp}) })
	case list == nil && glob == nil && grep != nil:
		err = s.runGrep(ctx, c, grep, limits, func(resp *api.GrepResponse) bool { return send(&api.StreamSearchResponse{Grep: resp}) })
	default:
		err = api.Errorf(api.InvalidArgument, "exactly one of list, glob and grep must be set")
	}
	return cmp.Or(err, sendErr)
}

// IndexWorkspace starts the search index and the undo baseline, waits up to indexTimeout, and reports their progress.
func (s *Service) IndexWorkspace(ctx context.Context, _ *api.IndexWorkspaceRequest) (*api.IndexWorkspaceResponse, error) {
	c := call.FromContext(ctx)
	if err := c.CheckLocalEffects(); err != nil {
		return nil, err
	}
	w := c.Workspace
	engine, err := w.Search()
	if err != nil {
		return nil, err
	}
	baseline, err := w.Snapshot()
	if err != nil {
		return nil, err
	}
	if err := engine.Start(); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, indexTimeout)
	defer cancel()
	resp := new(api.IndexWorkspaceResponse)
	err = baseline.Wait(ctx, func(progress snapshot.Progress) {
		resp.BaselineFiles, resp.BaselineTotalFiles = progress.Files, progress.TotalFiles
	})
	engine.Wait(ctx)
	resp.BaselineReady, resp.Index = err == nil, w.IndexStatus()
	return resp, nil
}

// selectFiles authorizes path and extraPaths, and returns the files to search. With no path it selects
// the working directory, or all roots if that is a root. notes reports substituted confusable paths.
func (s *Service) selectFiles(ctx context.Context, c *call.Call, required policy.Permission, path string, extraPaths, globs []string, includeIgnored bool) (_ search.Selection, notes []string, _ error) {
	names := extraPaths
	if path != "" || len(extraPaths) == 0 {
		names = append([]string{path}, extraPaths...)
	}
	var paths []string
	for _, name := range names {
		resolved, pathNotes, err := s.authorizeExistingPath(ctx, c, required, name)
		if err != nil {
			// On Windows the code is InvalidArgument: * is illegal in a name, and shells do not expand it.
			if code := api.CodeOf(err); (code == api.NotFound || code == api.InvalidArgument) && strings.Contains(name, "*") {
				err = api.AsError(err).Next("A path is literal. Pass a directory as path, and the wildcards as a glob.")
			}
			return search.Selection{}, nil, err
		}
		paths = append(paths, resolved)
		notes = append(notes, pathNotes...)
	}
	globs = slices.Clone(globs)
	for i, glob := range globs {
		expanded, err := authz.ExpandPrefix(c, glob)
		if err != nil {
			return search.Selection{}, nil, err
		}
		globs[i] = expanded
	}
	p := c.Policy
	isAllowed := func(path string) bool { return p.Check(required, path).Allowed() }
	if path == "" && len(extraPaths) == 0 && slices.Contains(c.Workspace.Roots, paths[0]) {
		for _, root := range c.Workspace.Roots {
			// Nested roots are included, because the outer root may ignore them.
			if root != paths[0] && isAllowed(root) {
				paths = append(paths, root)
			}
		}
	}
	return search.Selection{
		Paths: paths, Globs: globs, IncludeIgnored: includeIgnored,
		Allows: isAllowed, PolicyKey: fmt.Sprint(required, p.ReadFingerprint()), IsUncacheable: policy.DependsOnContent,
	}, notes, nil
}

// authorizeExistingPath authorizes a path that must exist, or be confusable with one that does.
func (s *Service) authorizeExistingPath(ctx context.Context, c *call.Call, required policy.Permission, name string) (path string, notes []string, err error) {
	if path, err = s.Authorizer.AuthorizePath(ctx, c, required, name); err != nil {
		return "", nil, err
	}
	switch info, err := disk.Lstat(path); {
	case err == nil && !info.IsDir() && !info.Mode().IsRegular():
		return "", nil, c.NewFileTypeError(path, info.Mode())
	case !errors.Is(err, fs.ErrNotExist):
		return path, nil, err
	}
	path, note, err := s.Authorizer.AuthorizeConfusable(ctx, c, required, path)
	return path, []string{note}, err
}

func withSearchTimeout(ctx context.Context, c *call.Call) (context.Context, context.CancelFunc) {
	if !c.Operation.IsUnary() {
		return context.WithCancel(ctx)
	}
	return context.WithTimeout(ctx, searchTimeout)
}

// storeFirstPage returns a page callback that stores the first page in dst and stops the search.
func storeFirstPage[Response any](dst *Response) func(Response) bool {
	return func(resp Response) bool {
		*dst = resp
		return false
	}
}
