package audit

import (
	"context"
	"errors"
	"fmt"

	"belay/api"
)

// The results of a verification, from best to worst.
const (
	Valid          = "ok"
	IncompleteTail = "incomplete_tail"
	Integrity      = "integrity"
)

const maxProblems = 100

// Verify checks every byte of the segments in dir, which no daemon may be writing to. A directory
// with no segments is an error.
func Verify(ctx context.Context, dir string, request *api.VerifyAuditRequest) (*api.VerifyAuditResponse, error) {
	report, err := verifyChain(ctx, segmentReader{dir: dir}, request, chainHead{})
	if err == nil && report.Segments == 0 && report.Result == Valid {
		return nil, api.Errorf(api.NotFound, "%s contains no audit segments", api.ShowPath(dir)).
			Next("Pass the directory that contains the segment files.")
	}
	return report, err
}

// Verify checks every byte of the chain, and that all records of this process still exist. It does
// not count as an access that delays compression.
func (l *Log) Verify(ctx context.Context, request *api.VerifyAuditRequest) (*api.VerifyAuditResponse, error) {
	_ = l.Ready() // closes a segment that another process changed; a full disk must not prevent verification
	l.mu.Lock()
	written := l.head
	l.mu.Unlock()
	return verifyChain(ctx, l.newReader(), request, written)
}

// A verifier follows the chain from one segment to the next.
type verifier struct {
	api.VerifyAuditResponse
	last     chainHead
	expected map[chainHead]bool // heads that the chain must contain, and that have not been found yet
}

func verifyChain(ctx context.Context, reader segmentReader, request *api.VerifyAuditRequest, written chainHead) (*api.VerifyAuditResponse, error) {
	saved, err := parseHead(request.GetHead())
	if err != nil {
		return nil, err
	}
	after, err := parseHead(request.GetAfter())
	if err != nil {
		return nil, err
	}
	segments, err := reader.list()
	if err != nil {
		return nil, err
	}
	v := &verifier{last: after, expected: map[chainHead]bool{saved: true, written: true}}
	v.Result = Valid
	delete(v.expected, chainHead{})
	delete(v.expected, after)
	for _, segment := range segments {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		v.check(reader, segment)
	}
	for missing := range v.expected {
		v.report(newProblem("", fmt.Errorf("the chain does not contain the head %s: it was truncated or rewritten", missing)))
	}
	v.Head, v.Segments = v.last.String(), int32(len(segments))
	return &v.VerifyAuditResponse, nil
}

func (v *verifier) check(reader segmentReader, segment segment) {
	lines, damage := reader.read(segment)
	for i, line := range lines {
		record, err := parseRecord(line)
		if err != nil {
			v.report(newProblem(segment.name, fmt.Errorf("line %d: %w", i+1, err)))
			continue
		}
		if record.GetSequence() != v.last.sequence+1 || record.GetPrevious() != v.last.hash {
			v.report(newProblem(segment.name, fmt.Errorf("record %d is not chained to record %d", record.GetSequence(), v.last.sequence)))
		}
		v.last = getHead(record)
		v.Records++
		delete(v.expected, v.last)
	}
	if damage != nil {
		v.report(newProblem(segment.name, damage))
	}
}

func (v *verifier) report(problem *api.AuditProblem) {
	if v.Result != Integrity {
		v.Result = problem.GetKind()
	}
	if len(v.Problems) < maxProblems {
		v.Problems = append(v.Problems, problem)
	}
}

func newProblem(segment string, damage error) *api.AuditProblem {
	kind := Integrity
	if errors.Is(damage, errTornWrite) {
		kind = IncompleteTail
	}
	return &api.AuditProblem{Kind: kind, Segment: Text(segment), Detail: Text(damage.Error())}
}
