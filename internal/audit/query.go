package audit

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"belay/api"
	"belay/internal/config"
)

// The bounds of one page, in bytes of JSON.
const (
	maxScannedBytes    = 32 << 20
	maxReturnedBytes   = 1 << 20
	defaultRecordLimit = 100
)

// A cursor is the position before a line of a segment. It counts lines, not stored bytes, so it
// stays valid after sealing and compression.
type cursor struct {
	segment int64
	line    int
}

func (c cursor) String() string { return fmt.Sprintf("%d.%d", c.segment, c.line) }

func parseCursor(s string, reverse bool) (c cursor, err error) {
	if s == "" && reverse {
		return cursor{segment: math.MaxInt64}, nil
	} else if s == "" {
		return cursor{}, nil
	}
	if _, err := fmt.Sscanf(s, "%d.%d", &c.segment, &c.line); err != nil || c.line < 0 || c.String() != s {
		return c, api.Errorf(api.InvalidArgument, "%q is not a cursor", s).Next("Pass the cursor of the previous page, or none.")
	}
	return c, nil
}

// A query collects one page.
type query struct {
	*api.QueryAuditRequest
	page          *api.QueryAuditResponse
	position      cursor
	since, until  string // in the format of record times, which sorts lexically
	roots         map[string]string
	searchStrings [][]byte
	returnedBytes int
}

// Query returns one page of the records that match the request. roots has the first root of each
// workspace by id, with which an absolute path filter matches the relative paths in records.
func (l *Log) Query(ctx context.Context, request *api.QueryAuditRequest, roots map[string]string) (*api.QueryAuditResponse, error) {
	q, err := newQuery(request, roots)
	if err != nil {
		return nil, err
	}
	segments, err := l.newReader().list()
	if err != nil {
		return nil, err
	}
	segments = slices.DeleteFunc(segments, q.isBeforeCursor)
	if request.GetReverse() {
		slices.Reverse(segments)
	}
	for _, segment := range segments {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		l.compressor.touch(segment.name)
		lines, damage := l.newReader().read(segment)
		q.scan(segment, lines)
		if q.page.GetMore() {
			break
		}
		q.report(segment, damage)
	}
	q.page.Cursor = q.position.String()
	return q.page, nil
}

func newQuery(request *api.QueryAuditRequest, roots map[string]string) (q *query, err error) {
	q = &query{QueryAuditRequest: request, page: &api.QueryAuditResponse{}, roots: roots}
	if q.position, err = parseCursor(q.GetCursor(), q.GetReverse()); err != nil {
		return nil, err
	}
	if q.since, err = parseTime("since", q.GetSince()); err != nil {
		return nil, err
	}
	if q.until, err = parseTime("until", q.GetUntil()); err != nil {
		return nil, err
	}
	// A line that lacks a filter's value need not be parsed. Values that JSON may escape are not used
	// for this.
	values := []string{q.GetClient(), q.GetTool(), q.GetWorkspaceId(), q.GetSessionId(), q.GetCall(), q.GetDecision(), q.GetStatus()}
	if !filepath.IsAbs(q.GetPath()) {
		values = append(values, q.GetPath())
	}
	for _, value := range values {
		if !strings.ContainsFunc(value, func(r rune) bool { return r < ' ' || r > '~' || r == '"' || r == '\\' }) {
			q.searchStrings = append(q.searchStrings, []byte(value))
		}
	}
	return q, nil
}

func parseTime(name, value string) (string, error) {
	if value == "" {
		return "", nil
	}
	if age, ok := config.ParseAge(value); ok {
		return formatTimestamp(time.Now().Add(-age)), nil
	}
	t, err := time.Parse(time.RFC3339, value)
	if err != nil {
		return "", api.Errorf(api.InvalidArgument, "%s is %q; pass a time such as 2026-01-31T09:00:00Z, or an age such as 30d or 2h", name, value)
	}
	return formatTimestamp(t), nil
}

func (q *query) isBeforeCursor(segment segment) bool {
	if q.GetReverse() {
		return segment.number > q.position.segment
	}
	return segment.number < q.position.segment
}

// scan moves the cursor through a segment until it ends or the page is full.
func (q *query) scan(segment segment, lines [][]byte) {
	step, lookahead, first := 1, 0, 0
	if q.GetReverse() {
		step, lookahead, first = -1, -1, len(lines)
	}
	if q.position.segment != segment.number {
		q.position = cursor{segment.number, first}
	}
	q.position.line = min(q.position.line, len(lines))
	for ; 0 <= q.position.line+lookahead && q.position.line+lookahead < len(lines); q.position.line += step {
		if !q.collect(segment, lines[q.position.line+lookahead]) {
			q.page.More = true
			return
		}
	}
}

// collect adds line to the page if it matches. It returns false if line must be left for the next
// page.
func (q *query) collect(segment segment, line []byte) bool {
	if q.page.GetScannedBytes() > 0 && q.page.GetScannedBytes()+int64(len(line)) > maxScannedBytes {
		return false
	}
	q.page.ScannedBytes += int64(len(line))
	if slices.ContainsFunc(q.searchStrings, func(needle []byte) bool { return !bytes.Contains(line, needle) }) {
		return true
	}
	record, err := parseRecord(line)
	q.report(segment, err)
	if err != nil || !q.matches(record) {
		return true
	}
	count := len(q.page.GetRecords())
	if count == int(cmp.Or(q.GetLimit(), defaultRecordLimit)) || count > 0 && q.returnedBytes+len(line) > maxReturnedBytes {
		return false
	}
	q.page.Records, q.returnedBytes = append(q.page.Records, record), q.returnedBytes+len(line)
	return true
}

func (q *query) matches(record *api.AuditRecord) bool {
	accepts := func(filter string, values ...string) bool { return filter == "" || slices.Contains(values, filter) }
	return accepts(q.GetClient(), record.GetClient()) &&
		accepts(q.GetTool(), record.GetTool(), record.GetRpc()) &&
		accepts(q.GetWorkspaceId(), record.GetWorkspace()) &&
		accepts(q.GetSessionId(), record.GetSession()) &&
		accepts(q.GetCall(), record.GetCallId()) &&
		accepts(q.GetDecision(), record.GetDecision()) &&
		accepts(q.GetStatus(), record.GetStatus()) &&
		(q.GetPath() == "" || q.matchesPath(record)) &&
		record.GetTime() >= q.since && (q.until == "" || record.GetTime() < q.until)
}

func (q *query) matchesPath(record *api.AuditRecord) bool {
	paths := slices.Concat(record.GetPaths(), record.GetChanged())
	for _, blocked := range record.GetBlocked() {
		_, target, _ := strings.Cut(blocked, " ")
		paths = append(paths, target)
	}
	root := q.roots[record.GetWorkspace()]
	return slices.ContainsFunc(paths, func(path string) bool {
		if root != "" && filepath.IsAbs(q.GetPath()) && !filepath.IsAbs(path) {
			path = filepath.Join(root, path)
		}
		return strings.Contains(path, q.GetPath())
	})
}

func (q *query) report(segment segment, damage error) {
	if damage != nil && len(q.page.GetProblems()) < maxProblems {
		q.page.Problems = append(q.page.Problems, newProblem(segment.name, damage))
	}
}
