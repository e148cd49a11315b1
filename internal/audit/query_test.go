package audit

import (
	"slices"
	"strings"
	"testing"

	"belay/api"
)

func TestQueryFiltersAndPagesInBothDirections(t *testing.T) {
	state := newStateDir(t)
	for _, record := range []*api.AuditRecord{
		{CallId: "a", Client: "ci", Tool: "read", Rpc: "ReadFile", Paths: []string{`src/"é".go`}, Time: "2026-01-01T00:00:00.000000Z"},
		{CallId: "b", Client: "ci-2", Tool: "edit", Changed: []string{"src/b.go"}, Workspace: "w", Time: "2026-01-02T00:00:00.000000Z"},
		{CallId: "c", Client: "ci", Decision: Deny, Status: api.StatusRejected, Session: "s", Time: "2026-01-03T00:00:00.000000Z"},
	} {
		log := openLog(t, state)
		assertNoError(t, log.Append(record))
		assertNoError(t, log.Close())
	}
	log := openLog(t, state)
	for _, test := range []struct {
		request  *api.QueryAuditRequest
		expected string
	}{
		{&api.QueryAuditRequest{Limit: 1}, "abc"},
		{&api.QueryAuditRequest{Limit: 2, Reverse: true}, "cba"},
		{&api.QueryAuditRequest{Client: "ci"}, "ac"},
		{&api.QueryAuditRequest{Tool: "ReadFile"}, "a"},
		{&api.QueryAuditRequest{Tool: "edit"}, "b"},
		{&api.QueryAuditRequest{Path: "src/"}, "ab"},
		{&api.QueryAuditRequest{Path: `"é"`}, "a"},
		{&api.QueryAuditRequest{WorkspaceId: "w"}, "b"},
		{&api.QueryAuditRequest{SessionId: "s"}, "c"},
		{&api.QueryAuditRequest{Call: "b"}, "b"},
		{&api.QueryAuditRequest{Decision: Deny, Status: api.StatusRejected}, "c"},
		{&api.QueryAuditRequest{Since: "2026-01-02T01:00:00+01:00", Until: "2026-01-03T00:00:00Z"}, "b"},
		{&api.QueryAuditRequest{Since: "1s"}, ""},
	} {
		if actual := strings.Join(queryCallIDs(log, test.request), ""); actual != test.expected {
			t.Errorf("Query(%v) returned call IDs %q, expected %q", test.request, actual, test.expected)
		}
	}
	for _, request := range []*api.QueryAuditRequest{{Cursor: "1"}, {Cursor: "1.-1"}, {Cursor: "1.2x"}, {Since: "yesterday"}} {
		if _, err := log.Query(t.Context(), request, nil); api.CodeOf(err) != api.InvalidArgument {
			t.Errorf("Query(%v) error = %v, expected InvalidArgument", request, err)
		}
	}
}

func TestLastCursorReturnsLaterRecords(t *testing.T) {
	log := openLog(t, newStateDir(t))
	request := &api.QueryAuditRequest{}
	for _, call := range []string{"a", "b"} {
		appendCalls(t, log, call)
		if actual := queryCallIDs(log, request); !slices.Equal(actual, []string{call}) {
			t.Errorf("Query returned call IDs %q, expected %q", actual, call)
		}
	}
}

func TestPageStaysWithinItsBounds(t *testing.T) {
	log := openLog(t, newStateDir(t))
	for range 140 {
		assertNoError(t, log.Append(&api.AuditRecord{Peer: strings.Repeat("x", 250<<10)}))
	}
	appendCalls(t, log, "last")

	page := must(log.Query(t.Context(), &api.QueryAuditRequest{}, nil))
	if len(page.GetRecords()) != 4 || !page.GetMore() {
		t.Errorf("Query returned %d records of 250 KiB, expected 4 and More", len(page.GetRecords()))
	}
	request := &api.QueryAuditRequest{Call: "last"}
	page = must(log.Query(t.Context(), request, nil))
	if scanned := page.GetScannedBytes(); scanned > maxScannedBytes || scanned < maxScannedBytes-1<<20 || !page.GetMore() {
		t.Errorf("Query = %v, expected More and ScannedBytes within 1 MiB below maxScanned", page)
	}
	request.Cursor = page.GetCursor()
	if !slices.Equal(queryCallIDs(log, request), []string{"last"}) {
		t.Error("Query from the cursor did not return exactly the call \"last\"")
	}
}

func TestTextOmitsTokensAndLaterLines(t *testing.T) {
	token := api.TokenPrefix + strings.Repeat("ab", 32)
	for input, expected := range map[string]string{
		"cat >f <<EOF\nsecret\nEOF":         "cat >f <<EOF…",
		"curl -H 'Bearer " + token + "' -v": "curl -H 'Bearer [token]' -v",
		"belay_test.go":                     "belay_test.go",
		"caf\xe9":                           `caf\xe9`,
		strings.Repeat("é", 1000):           strings.Repeat("é", maxTextBytes/2) + "…",
		strings.Repeat(" ", 480) + token:    strings.Repeat(" ", 480) + "[token]…",
	} {
		if actual := Text(input); actual != expected {
			t.Errorf("Text(%q) = %q, expected %q", input, actual, expected)
		}
	}
}
