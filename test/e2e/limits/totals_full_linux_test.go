//go:build full

package limits_test

import (
	"encoding/binary"
	"fmt"
	"strings"
	"testing"

	"belay/api"
	"belay/internal/belaytest"
)

// writeSparseFiles creates sparse files that total bytes in dir, each of at most the maximum size
// that the baseline stores.
func writeSparseFiles(f belaytest.Fixture, dir string, bytes int) {
	const size = 64 << 20
	f.RunShell(fmt.Sprintf("mkdir -p %s; cd %[1]s; truncate -s %d $(seq %d); truncate -s %d rest", dir, size, bytes/size, bytes%size))
}

func TestPerCallTotalLimitBoundaries(t *testing.T) {
	assertLimits(t, 3<<30, []limit{
		{"bytes of a patch", 1 << 30, func(f belaytest.Fixture, n int) belaytest.Outcome {
			content := "old\nkept\n" + strings.Repeat(strings.Repeat("a", 1023)+"\n", 1<<16)[len("old\nkept\n"):]
			body := ""
			for i := range 8 { // each file counts as both input and output
				f.WriteFile(fmt.Sprint(i), content)
				body += fmt.Sprintf("*** Update File: %d\n@@\n-old\n+new\n kept\n", i)
			}
			f.WriteFile("rest", strings.Repeat("\n", n-1<<30))
			return f.Call("patch", belaytest.PatchBlockArgs(body+"*** Delete File: rest\n"))
		}, "1 GiB"},
		{"entries of a batch", 1_000_000, func(f belaytest.Fixture, n int) belaytest.Outcome {
			// Copies may share a source, so 1,000 files are enough for 1,000,000 entries.
			f.RunShell("mkdir -p d; touch f; cd d; seq 999 | xargs touch")
			operations := generateSlice(n/1000+n%1000, func(i int) string {
				if i < n/1000 {
					return fmt.Sprint("copy d d", i)
				}
				return fmt.Sprint("copy f f", i)
			})
			return f.Call("batch", belaytest.SetArgs(belaytest.BatchArgs(operations...), "action", "plan"))
		}, "1000000"},
		{"matches of an edit", 100_000, func(f belaytest.Fixture, n int) belaytest.Outcome {
			f.WriteFile("f", strings.Repeat("a\n", n))
			return f.Call("edit", belaytest.EditArgs("a", "b", "replace_all", true))
		}, "100000"},
	})
}

func TestBatchCopiesUpToItsLimitWithoutApproval(t *testing.T) {
	f := newLimitedFixture(t, 2<<30)
	writeSparseFiles(f, "d", 4<<30+1)
	f.RunShell("cp -al d links") // a file with another link must be copied
	f.Call("batch", belaytest.BatchArgs("remove d")).AssertError("APPROVAL_REQUIRED", f.Path("d"))
	f.RunShell("rm d/rest")
	f.Call("batch", belaytest.BatchArgs("remove d")).AssertOK().AssertField("data.uncovered", "[]")
}

func TestBaselineStoresFilesUpToQuota(t *testing.T) {
	f := newLimitedFixture(t, 2<<30)
	f.WriteFile(f.Config, "tier = 'full'")
	writeSparseFiles(f, "d", 4<<30)
	f.Call("run", Args{"command": "rm d/1"}).AssertOK().AssertField("data.uncovered", "[]")
	f.Call("undo", Args{}).AssertOK().AssertField("data.changed.0.path", "d/1")
	writeSparseFiles(f, "d", 4<<30+1)
	f.Call("run", Args{"command": "rm d/1"}).AssertError("APPROVAL_REQUIRED", f.Path("d"))
}

func TestBaselineStoresIgnoredFilesUpToQuota(t *testing.T) {
	for size, uncovered := range map[int]string{1 << 30: "", 1<<30 + 1: "build"} {
		f := newLimitedFixture(t, 2<<30)
		f.WriteFile(f.Config, "tier = 'full'")
		f.WriteFile(".gitignore", "build\n")
		writeSparseFiles(f, "build", size)
		f.Call("run", Args{"command": "rm build/1"}).AssertOK().AssertField("data.uncovered.0.path", uncovered)
	}
}

func TestHistoryOverQuotaRetainsRecentVersionsAndAdvisesToPrune(t *testing.T) {
	f := belaytest.NewFixture(t)
	f.WriteFile(f.Config, "[undo]\nhistory_mb = 4")
	const rebuild = "head -c 900000 /dev/urandom >out"
	f.RunShell("echo out >.gitignore; " + rebuild)
	before := f.Digest(".")
	calls := generateSlice(4, func(int) string { return f.MustRun(rebuild).Get("data.call_id") })
	advisesToPrune := func() bool {
		status := f.RunCLI("status")
		return strings.Contains(status.Stdout+status.Stderr, "exceeds undo.history_mb")
	}
	belaytest.AssertExit(t, f.RunCLI("prune"), 0)
	if advisesToPrune() {
		t.Error("status advises to prune, expected 3.6 MB of history to be within the quota")
	}
	f.MustRun(rebuild)
	f.WaitUntil("status to advise to prune", advisesToPrune)
	f.Call("undo", Args{"since": calls[0]}).AssertOK()
	f.AssertDigest(".", before)
}

func TestAuditPageSizeLimits(t *testing.T) {
	f := newLimitedFixture(t, 1<<30)
	const record, calls = 20 << 10, 2200 // an upper bound on the record size; the total exceeds 32 MiB
	paths := generateSlice(32, func(int) string { return strings.Repeat("absent/", 72) })
	for range calls {
		f.Call("grep", Args{"paths": paths}).AssertError("INVALID_ARGUMENT")
	}
	owner := f.Client("owner")
	page, err := owner.QueryAudit(t.Context(), &api.QueryAuditRequest{Tool: "none"})
	f.Must(err)
	if scanned := page.GetScannedBytes(); scanned > 32<<20 || scanned < 32<<20-record || !page.GetMore() {
		t.Errorf("a page scanned %d bytes, expected More and a total within one record below 32 MiB", scanned)
	}
	found := 0
	for page = (&api.QueryAuditResponse{More: true}); page.GetMore(); found += len(page.GetRecords()) {
		page, err = owner.QueryAudit(t.Context(), &api.QueryAuditRequest{Tool: "grep", Limit: 1000, Cursor: page.GetCursor()})
		f.Must(err)
		// Every scanned record matches, and the last one belongs to the next page.
		if scanned := page.GetScannedBytes(); scanned > 1<<20+record || scanned < 1<<20 && page.GetMore() {
			t.Errorf("a page contains %d records, of %d bytes; expected 1 MiB plus at most one record, or less on the last page", len(page.GetRecords()), scanned)
		}
	}
	if found != calls {
		t.Errorf("the pages contain %d records, expected one per call", found)
	}
}

func TestEvidenceIsStoredUpToSizeLimit(t *testing.T) {
	f := newLimitedFixture(t, 2<<30)
	for size, code := range map[int]int{64 << 20: 0, 64<<20 + 1: 1} {
		header := binary.LittleEndian.AppendUint32([]byte("LENSOBJ2\x00\x00\x00\x00"), uint32(size))
		f.WriteFile(f.Dir+"/object", string(header)+strings.Repeat("a", size))
		if decoded := f.RunCLI("audit", "decode", f.Dir+"/object"); decoded.ExitCode != code || code == 0 && len(decoded.Stdout) != size {
			t.Errorf("audit decode of a %d-byte object printed %d bytes, expected all of them within the limit and a failure above it: %s", size, len(decoded.Stdout), decoded.Stderr)
		}
	}
	// Only responses to the CLI are not truncated. Each copy adds almost 1 MiB of paths to the
	// response.
	f.RunShell("mkdir d; cd d; seq 500 | xargs touch")
	evidenceCall, deep := f.GRPC(api.HeaderVia, api.ViaCLI, api.HeaderEvidence, "true"), strings.Repeat(strings.Repeat("a", 203)+"/", 10)
	preview := func(copies int) belaytest.Outcome {
		return evidenceCall("batch", belaytest.SetArgs(belaytest.BatchArgs(generateSlice(copies, func(i int) string { return fmt.Sprint("copy d ", deep, i) })...), "dry_run", true))
	}
	preview(66).AssertError("OUTPUT_LIMIT", "64 MiB").AssertField("error.effect", "none")
	if size := len(f.RunCLI("audit", "evidence", preview(64).AssertOK().Get("data.evidence_id")).Stdout); size < 62<<20 {
		t.Errorf("the evidence has %d bytes, expected at least 62 MiB", size)
	}
}
