package audit

import (
	"bytes"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"belay/api"
)

func TestAppendsRacingTheCompressorLoseNothing(t *testing.T) {
	const writers, each = 4, 150
	state := newStateDir(t)
	log := openLog(t, state)
	var writing sync.WaitGroup
	var finished atomic.Int32
	for w := range writers {
		writing.Go(func() {
			defer finished.Add(1)
			for i := range each {
				// Records of this size fill a segment, so sealing is part of the race.
				err := log.Append(&api.AuditRecord{CallId: fmt.Sprint(w, "-", i), Peer: strings.Repeat("x", 8<<10)})
				if err == nil && i%10 == 0 {
					err = log.Sync()
					time.Sleep(2 * time.Millisecond) // lets the compressor publish
				}
				if err != nil {
					t.Error(err)
				}
			}
		})
	}
	for finished.Load() < writers {
		compressAll(log)
	}
	writing.Wait()
	if report := assertVerifyResult(t, state, Valid); report.GetRecords() != writers*each || report.GetSegments() < 2 {
		t.Errorf("Verify = %v, expected every appended record in at least 2 segments", report)
	}
}

func TestCompressionPreservesPathChainAndCursor(t *testing.T) {
	state := newStateDir(t)
	log := openLog(t, state)
	appendCalls(t, log, "a", "b", "c")
	path := listFiles(state)[0]
	raw := must(os.ReadFile(path))
	cursor := must(log.Query(t.Context(), &api.QueryAuditRequest{Limit: 1}, nil)).GetCursor()

	compressAll(log)
	if cold := must(os.ReadFile(path)); len(cold) >= len(raw) || !bytes.Equal(must(Decode(cold)), must(Decode(raw))) {
		t.Errorf("a segment of %d bytes was compressed to %q, expected fewer bytes that decode to the same records", len(raw), cold)
	}
	appendCalls(t, log, "d")
	if actual := queryCallIDs(log, &api.QueryAuditRequest{Cursor: cursor}); !slices.Equal(actual, []string{"b", "c", "d"}) {
		t.Errorf("Query from the cursor returned call IDs %q, expected b, c and d", actual)
	}
	assertVerifyResult(t, state, Valid)
}

func TestRecentlyAccessedFilesStayUncompressed(t *testing.T) {
	state := newStateDir(t)
	log := openLog(t, state)
	appendCalls(t, log, "a")
	path := listFiles(state)[0]
	isRaw := func() bool {
		log.compressor.sweep(t.Context(), time.Now().Add(-time.Hour))
		return bytes.Contains(must(os.ReadFile(path)), []byte(`"call_id":"a"`)) && littleEndian.Uint32(must(os.ReadFile(path))[16:]) == encodingRaw
	}
	if !isRaw() {
		t.Fatal("a recently written file was compressed, expected it to stay uncompressed")
	}
	assertNoError(t, os.Chtimes(path, time.Time{}, time.Now().Add(-2*time.Hour)))
	assertCallIDs(t, log, "a")
	if !isRaw() {
		t.Fatal("a recently read file was compressed, expected it to stay uncompressed")
	}
	clear(log.compressor.lastRead)
	if isRaw() {
		t.Fatal("an unused file was not compressed")
	}
}
