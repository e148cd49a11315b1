package audit

import (
	"context"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"belay/api"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func assertNoError(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newStateDir(t testing.TB) string { return must(filepath.EvalSymlinks(t.TempDir())) }

// openLog returns a log that is compressed only when a test calls compressAll.
func openLog(t testing.TB, state string) *Log {
	log := must(Open(state, time.Hour))
	t.Cleanup(func() { _ = log.Close() })
	return log
}

func compressAll(log *Log) { log.compressor.sweep(context.Background(), time.Now().Add(time.Hour)) }

// simulateCrash leaves the files as a killed process would.
func simulateCrash(log *Log) {
	log.mu.Lock()
	defer log.mu.Unlock()
	log.closeSegmentLocked()
	log.syncedSequence.Store(log.head.sequence)
	log.closed = true
}

func appendCalls(t testing.TB, log *Log, calls ...string) {
	t.Helper()
	for _, call := range calls {
		assertNoError(t, log.Append(&api.AuditRecord{Id: log.newID(), Time: formatTimestamp(time.Now()), Client: "ci", CallId: call}))
	}
}

func listFiles(state string) []string { return must(filepath.Glob(filepath.Join(Dir(state), "*"))) }

// queryCallIDs returns the call ids on all pages of a query.
func queryCallIDs(log *Log, request *api.QueryAuditRequest) (ids []string) {
	for {
		page := must(log.Query(context.Background(), request, nil))
		for _, record := range page.GetRecords() {
			ids = append(ids, record.GetCallId())
		}
		if request.Cursor = page.GetCursor(); !page.GetMore() {
			return ids
		}
	}
}

func assertCallIDs(t *testing.T, log *Log, expected ...string) {
	t.Helper()
	if actual := queryCallIDs(log, &api.QueryAuditRequest{}); !slices.Equal(actual, expected) {
		t.Errorf("the audit contains %q, expected %q", actual, expected)
	}
}

func assertVerifyResult(t *testing.T, state, expected string) *api.VerifyAuditResponse {
	t.Helper()
	report := must(Verify(t.Context(), Dir(state), &api.VerifyAuditRequest{}))
	if report.GetResult() != expected {
		t.Errorf("Verify = %v, expected %s", report, expected)
	}
	return report
}
