package search

import (
	"bytes"
	"os"
	"testing"

	"belay/internal/match"
)

func TestMappedFileTruncatedDuringSearch(t *testing.T) {
	f := newFixture(t, 0, 1<<30)
	f.writeFile("log", bytes.Repeat([]byte("Zebra\n"), 10000))
	f.buildIndex()
	e := f.engine.catalogs[0].entries[0]
	if !e.mapped {
		t.Fatal("entry.mapped = false, expected a memory-mapped file")
	}
	f.assertNoError(os.Truncate(f.getAbsPath("log"), 12))
	pattern, _ := match.Compile("Zebra", match.Options{})
	w := Query{Pattern: pattern}.newWorker()
	defer w.close()
	hit := Hit{File: e.file}
	if err := w.countMatches(t.Context(), &hit, e.data, nil); hit.Count != 2 || err != nil {
		t.Errorf("Count = %d, err = %v; expected 2 and no error", hit.Count, err)
	}
}
