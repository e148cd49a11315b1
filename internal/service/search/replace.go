package search

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"belay/api"
	"belay/internal/call"
	"belay/internal/changeset"
	"belay/internal/match"
	"belay/internal/policy"
	"belay/internal/search"
	"belay/internal/text"
)

const defaultMaxReplacements = 1000

// ReplaceText replaces a pattern in all the files where grep finds it, or in none.
func (s *Service) ReplaceText(ctx context.Context, req *api.ReplaceTextRequest) (*api.ReplaceTextResponse, error) {
	c := call.FromContext(ctx)
	pattern, err := compileReplacePattern(req)
	if err != nil {
		return nil, err
	}
	replacer, err := text.NewReplacer(pattern, req.GetReplacement(), req.GetRegex())
	if err != nil {
		return nil, err
	}
	resp := &api.ReplaceTextResponse{CallId: c.ID, DryRun: req.GetDryRun()}
	paths, err := s.findMatchingFiles(ctx, c, req, pattern, resp)
	if err != nil {
		return nil, err
	}
	var count int
	changes, err := changeset.CheckAccess(c, policy.Write|policy.Read, paths...).Stage(ctx, s.Authorizer, func(changes *changeset.Changeset) (err error) {
		if count, err = changes.StageReplacements(ctx, replacer, paths); err != nil {
			return err
		}
		return checkReplacementCount(req, count)
	})
	if err != nil {
		return nil, err
	}
	defer changes.Unlock()
	if resp.Changed, err = changes.ListChanges(); err != nil {
		return nil, err
	}
	if req.GetDryRun() {
		resp.Diff = changes.Diff()
	}
	resp.Replacements, resp.Notes = int32(count), append(resp.Notes, changes.Notes...)
	return resp, changes.Commit(ctx, resp)
}

func checkReplacementCount(req *api.ReplaceTextRequest, count int) error {
	if err := changeset.CheckMatchCount(count, req.GetExpectedReplacements()); err != nil {
		return err
	}
	if maxCount := cmp.Or(req.GetMaxReplacements(), req.GetExpectedReplacements(), defaultMaxReplacements); count > int(maxCount) {
		return api.Errorf(api.QuotaExceeded, "there are %d matches, and max_replacements is %d", count, maxCount).
			Next("See them with grep. Then narrow the pattern, path or glob, or raise max_replacements.")
	}
	return nil
}

// compileReplacePattern compiles req's pattern, which matches within a line unless it contains a line break or (?s).
func compileReplacePattern(req *api.ReplaceTextRequest) (*match.Pattern, error) {
	options := match.Options{Literal: !req.GetRegex(), Word: req.GetWord(), Multiline: strings.Contains(req.GetPattern(), "\n")}
	if req.GetRegex() {
		options.Multiline = strings.Contains(req.GetPattern(), "(?s") || match.NamesLineBreak(req.GetPattern())
	}
	pattern, err := compilePattern(req.GetPattern(), options)
	if api.CodeOf(err) == api.InvalidArgument {
		return nil, api.AsError(err).Next("Correct the pattern, or omit regex to match it as plain text.")
	}
	return pattern, err
}

// findMatchingFiles returns the real paths of the files that match pattern, and sets the coverage and notes of resp.
func (s *Service) findMatchingFiles(ctx context.Context, c *call.Call, req *api.ReplaceTextRequest, pattern *match.Pattern, resp *api.ReplaceTextResponse) ([]string, error) {
	selection, pathNotes, err := s.selectFiles(ctx, c, policy.Search|policy.Read, req.GetPath(), nil, req.GetGlob(), req.GetIncludeIgnored())
	if err != nil {
		return nil, err
	}
	result, notes, err := searchContent(ctx, c, selection, search.Query{Pattern: pattern})
	if err != nil {
		return nil, err
	}
	resp.Coverage, resp.Notes = formatCoverage(result.Coverage, ""), slices.Concat(pathNotes, notes)
	if deniedCount := result.Skipped[search.Denied]; deniedCount > 0 && result.LineCount > 0 {
		resp.Notes = append(resp.Notes, fmt.Sprintf("Paths that this call may not read were left unchanged (%d).", deniedCount))
	}
	if result.Unfinished || resp.GetCoverage().GetTruncatedBy() != "" {
		code := api.AccessDenied
		if result.Unfinished {
			code = api.TimedOut
		}
		return nil, api.Errorf(code, "nothing was replaced, as not every file could be searched. %s", strings.Join(notes, " ")).
			Next(`Narrow path, or exclude those files with a glob such as "!name/**".`)
	}
	if result.LineCount > text.MaxReplacements && !pattern.SpansLines() {
		return nil, text.NewReplacementLimitError()
	}
	paths := make([]string, len(result.Hits))
	for i, hit := range result.Hits {
		paths[i] = hit.RealPath()
	}
	return paths, nil
}
