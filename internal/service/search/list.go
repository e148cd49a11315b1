package search

import (
	"cmp"
	"context"
	"iter"
	"slices"

	"google.golang.org/protobuf/proto"

	"belay/api"
	"belay/internal/call"
	"belay/internal/page"
	"belay/internal/policy"
	"belay/internal/schema"
	"belay/internal/search"
)

// entryOverheadBytes is the maximum size of an entry as text, excluding its path.
const entryOverheadBytes = 40

// BrowseProject lists a directory. It includes ignored entries, but does not descend into them.
func (s *Service) BrowseProject(ctx context.Context, req *api.BrowseProjectRequest) (resp *api.BrowseProjectResponse, err error) {
	c := call.FromContext(ctx)
	err = s.runList(ctx, c, req, page.NewLimits(c, cmp.Or(req.GetLimit(), 500)), storeFirstPage(&resp))
	return resp, err
}

func (s *Service) runList(ctx context.Context, c *call.Call, req *api.BrowseProjectRequest, limits page.Limits, send func(*api.BrowseProjectResponse) bool) error {
	dir, notes, err := s.authorizeExistingPath(ctx, c, policy.List, req.GetPath())
	if err != nil {
		return err
	}
	engine, err := c.Workspace.Search()
	if err != nil {
		return err
	}
	ctx, cancel := withSearchTimeout(ctx, c)
	defer cancel()
	found, coverage, err := engine.List(ctx, dir, int(max(req.GetDepth(), 1)), func(path string) bool { return c.Policy.Check(policy.List, path).Allowed() })
	if err != nil {
		return err
	}
	notes = slices.Concat(notes, describeSkipped(c, coverage, len(found) == 0), describeOffset(req.GetOffset(), len(found)))
	measureEntry := func(entry *api.Entry) int { return len(api.ShowPath(entry.GetPath())) + entryOverheadBytes }
	next := proto.CloneOf(req)
	for entries, truncatedBy := range page.Paginate(limits, formatEntries(c, found, req.GetOffset()), measureEntry) {
		resp := &api.BrowseProjectResponse{Entries: entries, Total: int32(len(found)), Notes: notes, Coverage: formatCoverage(coverage, truncatedBy)}
		next.Offset += int32(len(entries))
		if truncatedBy != "" {
			resp.Continuation = schema.Continue(next)
		}
		if !send(resp) {
			break
		}
		notes = nil
	}
	return nil
}

// Glob finds files by name.
func (s *Service) Glob(ctx context.Context, req *api.GlobRequest) (resp *api.GlobResponse, err error) {
	c := call.FromContext(ctx)
	err = s.runGlob(ctx, c, req, page.NewLimits(c, cmp.Or(req.GetLimit(), 100)), storeFirstPage(&resp))
	return resp, err
}

func (s *Service) runGlob(ctx context.Context, c *call.Call, req *api.GlobRequest, limits page.Limits, send func(*api.GlobResponse) bool) error {
	selection, notes, err := s.selectFiles(ctx, c, policy.Search|policy.List, req.GetPath(), req.GetPaths(), req.GetPattern(), req.GetIncludeIgnored())
	if err != nil {
		return err
	}
	engine, err := c.Workspace.Search()
	if err != nil {
		return err
	}
	ctx, cancel := withSearchTimeout(ctx, c)
	defer cancel()
	found, coverage, err := engine.Glob(ctx, selection)
	if err != nil {
		return err
	}
	if req.GetSort() == "modified" {
		search.SortNewestFirst(found)
	}
	if len(found) == 0 && c.IsFromModel() {
		notes = append(notes, "Globs match files: for those in a directory, end with a slash. One with a slash inside starts at path, unless it starts with **/.")
	}
	notes = slices.Concat(notes, describeSkipped(c, coverage, len(found) == 0), describeOffset(req.GetOffset(), len(found)))
	measureEntry := func(entry *api.Entry) int {
		if req.GetDetails() {
			return 2*len(api.ShowPath(entry.GetPath())) + entryOverheadBytes
		}
		return len(api.ShowPath(entry.GetPath())) + len(`"",`)
	}
	next := proto.CloneOf(req)
	for entries, truncatedBy := range page.Paginate(limits, formatEntries(c, found, req.GetOffset()), measureEntry) {
		resp := &api.GlobResponse{Total: int32(len(found)), Notes: notes, Coverage: formatCoverage(coverage, truncatedBy)}
		for _, entry := range entries {
			resp.Paths = append(resp.Paths, entry.GetPath())
		}
		if req.GetDetails() {
			resp.Entries = entries
		}
		next.Offset += int32(len(entries))
		if truncatedBy != "" {
			resp.Continuation = schema.Continue(next)
		}
		if !send(resp) {
			break
		}
		notes = nil
	}
	return nil
}

func formatEntries(c *call.Call, found []*search.File, offset int32) iter.Seq[*api.Entry] {
	return page.MapRows(found, offset, func(file *search.File) *api.Entry {
		entry := &api.Entry{Path: c.FormatPath(file.RealPath()), Kind: call.FormatFileType(file.Mode), Ignored: file.Ignored}
		if !file.Mode.IsDir() {
			entry.Bytes, entry.ModifiedMs = new(file.Size), new(file.Modified/1e6)
		}
		return entry
	})
}
