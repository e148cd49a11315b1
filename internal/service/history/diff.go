package history

import (
	"context"
	"slices"

	"belay/api"
	"belay/internal/call"
	"belay/internal/history"
	"belay/internal/history/netdiff"
	"belay/internal/pathutil"
)

// GetDiff returns the net change of a range of calls.
func (s *Service) GetDiff(ctx context.Context, req *api.GetDiffRequest) (*api.GetDiffResponse, error) {
	c := call.FromContext(ctx)
	h, err := openHistory(c)
	if err != nil {
		return nil, err
	}
	paths, err := resolvePaths(c, req.GetPath())
	if err != nil {
		return nil, err
	}
	selected, err := resolveDiffRange(c, h, req)
	if err != nil {
		return nil, err
	}
	steps, err := h.Timeline().ListSteps(selected)
	if err != nil {
		return nil, err
	}
	record := history.Record{Steps: steps}
	isSelected := func(path string) bool {
		return len(paths) == 0 || slices.ContainsFunc(paths, func(dir string) bool { return pathutil.Within(path, dir) })
	}
	files := slices.DeleteFunc(netdiff.Compute(record.Changes(), true), func(file *netdiff.File) bool { return !isSelected(file.Path) && !isSelected(file.OldPath) })
	builder := patchBuilder{call: c, history: h, fromRoot: true, statOnly: req.GetStat(), binary: req.GetBinary()}
	// Paths that select only ignored or outside files are a request for those.
	if len(paths) > 0 {
		builder.includeIgnored = !slices.ContainsFunc(files, func(file *netdiff.File) bool { return !builder.isIgnored(file) })
		builder.fromRoot = slices.ContainsFunc(paths, builder.isInRoots)
	}
	resp, err := builder.buildPatch(files, int(req.GetOffset()))
	if err != nil {
		return nil, err
	}
	for _, step := range steps {
		resp.Uncovered = append(resp.Uncovered, formatSkipped(c, step.Unrestorable, isSelected)...)
	}
	if selected.Scope.OneSession {
		resp.Session = selected.Scope.Session
	}
	resp.Checkpoint = formatCheckpoint(selected.Start)
	return resp, nil
}

func resolveDiffRange(c *call.Call, h *history.History, req *api.GetDiffRequest) (selected history.Range, err error) {
	scope, err := resolveScope(c, h, req.GetSession())
	if err != nil {
		return history.Range{}, err
	}
	// An agent's default scope is its own session.
	scope.OneSession = scope.OneSession || !c.IsInteractive() && req.GetSince() == ""
	switch {
	case req.GetSince() != "" && req.GetAll():
		return history.Range{}, api.Errorf(api.InvalidArgument, "pass since or all, not both")
	case req.GetSince() != "":
		selected, err = resolveReference(c, h, scope, req.GetSince())
	default:
		selected, err = h.Timeline().FindNewestRange(scope)
	}
	if err != nil {
		return history.Range{}, err
	}
	if req.GetAll() {
		selected.StartSequence, selected.Start = 1, nil
	}
	if req.GetUntil() != "" {
		end, err := resolveReference(c, h, scope, req.GetUntil())
		if err != nil {
			return history.Range{}, err
		}
		selected.EndSequence = end.StartSequence
	}
	return selected, nil
}
