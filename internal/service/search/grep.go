package search

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"regexp/syntax"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"belay/api"
	"belay/internal/call"
	"belay/internal/match"
	"belay/internal/page"
	"belay/internal/policy"
	"belay/internal/schema"
	"belay/internal/search"
	"belay/internal/text"
)

const maxPatternBytes = 64 << 10

// Grep finds the lines that match a pattern.
func (s *Service) Grep(ctx context.Context, req *api.GrepRequest) (resp *api.GrepResponse, err error) {
	c := call.FromContext(ctx)
	err = s.runGrep(ctx, c, req, page.NewLimits(c, cmp.Or(req.GetLimit(), 100)), storeFirstPage(&resp))
	return resp, err
}

func (s *Service) runGrep(ctx context.Context, c *call.Call, req *api.GrepRequest, limits page.Limits, send func(*api.GrepResponse) bool) error {
	definitions := req.GetOutputMode() == "definitions"
	pattern, err := compilePattern(req.GetPattern(), match.Options{
		Literal: req.GetLiteral(), IgnoreCase: req.GetIgnoreCase(), Word: req.GetWord() || definitions, Multiline: req.GetMultiline(),
	})
	if err != nil {
		return err
	}
	selection, pathNotes, err := s.selectFiles(ctx, c, policy.Search|policy.Read, req.GetPath(), req.GetPaths(), req.GetGlob(), req.GetIncludeIgnored())
	if err != nil {
		return err
	}
	result, notes, err := searchContent(ctx, c, selection, search.Query{Pattern: pattern, Definitions: definitions})
	if err != nil {
		return err
	}
	rows, rowCount := formatMatches(ctx, c, req, result, limits.MaxBytes)
	notes = slices.Concat(pathNotes, notes, describeOffset(req.GetOffset(), rowCount))
	next := proto.CloneOf(req)
	for matches, truncatedBy := range page.Paginate(limits, rows, measureMatch) {
		resp := &api.GrepResponse{
			Matches: matches, TotalMatches: int64(result.LineCount), TotalFiles: int32(len(result.Hits)),
			Notes: notes, Coverage: formatCoverage(result.Coverage, truncatedBy),
		}
		if result.Unfinished {
			resp.Coverage.TruncatedBy = "time-limit"
		}
		next.Offset += int32(len(matches))
		if truncatedBy != "" {
			resp.Continuation = schema.Continue(next)
		}
		if !send(resp) {
			break
		}
		notes = nil
	}
	return ctx.Err()
}

// searchContent runs query, and returns notes on what the result does not cover.
func searchContent(ctx context.Context, c *call.Call, selection search.Selection, query search.Query) (_ *search.Result, notes []string, _ error) {
	engine, err := c.Workspace.Search()
	if err != nil {
		return nil, nil, err
	}
	ctx, cancel := withSearchTimeout(ctx, c)
	defer cancel()
	result, err := engine.Grep(ctx, selection, query)
	switch {
	case err != nil:
		return nil, nil, err
	case result.Unfinished:
		notes = append(notes, fmt.Sprintf("Incomplete: the search was stopped after %v. Narrow it with path or glob.", searchTimeout))
	case result.ScannedCount == 0 && result.FilteredCount > 0:
		notes = append(notes, "No file was searched: the glob matches no text file there. Try it with the glob tool.")
	case result.LineCount == 0 && query.Definitions:
		notes = append(notes, "No declaration was recognised. Search with word to see every use.")
	}
	return result, append(notes, describeSkipped(c, result.Coverage, result.LineCount == 0)...), nil
}

// compilePattern is match.Compile with errors that include a next action.
func compilePattern(source string, options match.Options) (*match.Pattern, error) {
	if len(source) > maxPatternBytes {
		return nil, api.Errorf(api.QuotaExceeded, "pattern must have at most %d bytes", maxPatternBytes).Next("Search for a part of it.")
	}
	pattern, err := match.Compile(source, options)
	const literalHint = "To find the text as it is, pass literal."
	syntaxErr, isSyntaxErr := errors.AsType[*syntax.Error](err)
	switch {
	case errors.Is(err, match.ErrLineBreak):
		return nil, api.Errorf(api.InvalidArgument, "%v", err).Next("Pass multiline.")
	case !isSyntaxErr:
		return pattern, err
	case slices.ContainsFunc([]string{"(?=", "(?!", "(?<=", "(?<!"}, func(prefix string) bool { return strings.HasPrefix(syntaxErr.Expr, prefix) }):
		return nil, api.Errorf(api.InvalidArgument, "the pattern has a lookahead or lookbehind, which RE2 syntax lacks").
			Next("Match the surrounding text too, or filter the results. %s", literalHint)
	}
	return nil, api.Errorf(api.InvalidArgument, "the pattern is not a regular expression: %s: `%s`", syntaxErr.Code, text.Truncate(syntaxErr.Expr, 200)).
		Next(`Escape metacharacters with \. %s`, literalHint)
}

// formatMatches returns the rows of req's output mode from its offset on, and the total row count.
func formatMatches(ctx context.Context, c *call.Call, req *api.GrepRequest, result *search.Result, maxBytes int) (iter.Seq[*api.GrepResponse_Match], int) {
	switch req.GetOutputMode() {
	case "files", "count":
		return page.MapRows(result.Hits, req.GetOffset(), func(hit search.Hit) *api.GrepResponse_Match {
			return &api.GrepResponse_Match{Path: c.FormatPath(hit.RealPath()), Count: new(int32(hit.Count))}
		}), len(result.Hits)
	case "summary":
		dirs := result.CountByDir()
		return page.MapRows(dirs, req.GetOffset(), func(dir search.DirCount) *api.GrepResponse_Match {
			return &api.GrepResponse_Match{Path: c.FormatPath(dir.RealPath), Count: new(int32(dir.Count))}
		}), len(dirs)
	}
	options := search.RowOptions{Offset: int(req.GetOffset()), Before: int(req.GetBefore()), After: int(req.GetAfter())}
	return func(yield func(*api.GrepResponse_Match) bool) {
		var file *search.File
		var path string
		for row := range result.Rows(ctx, options) {
			if row.File != file {
				file, path = row.File, c.FormatPath(row.File.RealPath())
			}
			if !yield(trimContext(formatMatch(path, row, options), maxBytes)) {
				return
			}
		}
	}, result.LineCount
}

func formatMatch(path string, row *search.Row, options search.RowOptions) *api.GrepResponse_Match {
	m := &api.GrepResponse_Match{Path: path, Line: new(int32(row.Line)), Text: &row.Text, Before: row.Before, After: row.After}
	if row.Column > 0 {
		m.Column = new(int64(row.Column))
	}
	if row.Kind != "" {
		m.Kind = &row.Kind
	}
	if row.Adjoins && cmp.Or(options.Before, options.After) > 0 {
		m.Adjoins = &row.Adjoins
	}
	return m
}

// trimContext removes the outermost context lines of m until it fits in maxBytes.
func trimContext(m *api.GrepResponse_Match, maxBytes int) *api.GrepResponse_Match {
	for size := measureMatch(m); size > maxBytes && len(m.Before)+len(m.After) > 0; {
		if len(m.Before) > len(m.After) {
			size -= measureLine(m.Before[0])
			m.Before, m.Adjoins = m.Before[1:], nil
		} else {
			size -= measureLine(m.After[len(m.After)-1])
			m.After = m.After[:len(m.After)-1]
		}
	}
	return m
}

// measureMatch estimates the size in bytes of m in its longest output format.
func measureMatch(m *api.GrepResponse_Match) int {
	const overheadBytes = 48
	size := overheadBytes + measureLine(api.ShowPath(m.GetPath())) + measureLine(m.GetText())
	for _, line := range slices.Concat(m.GetBefore(), m.GetAfter()) {
		size += measureLine(line)
	}
	return size
}

func measureLine(line string) int { return len(text.Escape(line)) + len("1234567: \n") }
