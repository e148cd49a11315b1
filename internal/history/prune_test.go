package history

import (
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"belay/api"
	"belay/internal/history/store"
)

func generateText(size int) string {
	var text strings.Builder
	for text.Len() < size {
		text.WriteString(rand.Text())
	}
	return text.String()
}

func TestGitReadsTheHistory(t *testing.T) {
	f := newFixture(t)
	f.writeFile("a", "old")
	unusual := newHeader("../odd id~^:?*[\\.lock")
	unusual.Summary = "a\x00b"
	f.editAs(unusual, "a=new")
	large := generateText(maxJournaledBytes + 1)
	f.edit("large=" + large)
	f.assertNoError(f.Flush())
	f.runGit("fsck", "--strict")
	refs := strings.Fields(f.runGit("for-each-ref", "--format=%(refname)"))
	for object, expected := range map[string]string{refs[0] + ":0.before": "old", refs[0] + ":0.after": "new"} {
		if actual := f.runGit("show", object); actual != expected {
			t.Errorf("git show %s = %.20q, expected the file's content", object, actual)
		}
	}
	chunks := strings.Fields(f.runGit("ls-tree", "-r", "--object-only", refs[1]+":0.after"))
	actual := ""
	for batch := range slices.Chunk(chunks, 200) { // Windows limits a command line to 32,767 characters
		actual += f.runGit(append([]string{"show"}, batch...)...)
	}
	if actual != large {
		t.Errorf("git show of the %d chunks = %.20q, expected the large file's content", len(chunks), actual)
	}
	if meta := f.runGit("show", refs[1]+":meta.json"); !strings.Contains(meta, `"sequence": 2`) || !strings.Contains(meta, `"path": "large"`) {
		t.Errorf("meta.json = %s, expected sequence 2 and the path large", meta)
	}
	// Ordinary Git commands must not corrupt the history.
	f.runGit("tag", "mine", refs[0])
	f.runGit("gc", "--quiet", "--prune=now")
	f.restart()
	f.undo(Selection{Since: unusual.ID})
	f.assertNoError(f.Flush())
	f.assertNoError(f.CollectGarbage(t.Context()))
	f.runGit("fsck", "--strict")
	f.assertContent("a", "old")
}

func TestPruneDeletesOnlySelectedCalls(t *testing.T) {
	f := newFixture(t)
	first := f.edit("a=" + generateText(100_000))
	f.edit("b=1")
	f.edit("c=1")
	prune := func(p PruneOptions, calls int) PruneResult {
		t.Helper()
		pruned, err := f.Prune(t.Context(), p)
		f.assertNoError(err)
		if pruned.CallCount != calls {
			t.Fatalf("%d calls were pruned, expected %d", pruned.CallCount, calls)
		}
		return pruned
	}
	prune(PruneOptions{}, 0)
	prune(PruneOptions{Before: time.Now().Add(-time.Hour)}, 0)
	prune(PruneOptions{Keep: new(0), DryRun: true}, 3)
	_, err := f.Prune(t.Context(), PruneOptions{Calls: []string{first, "mistyped"}})
	assertCode(t, err, api.NoHistory)

	if pruned := prune(PruneOptions{Calls: []string{first}}, 1); pruned.FreedBytes < 50_000 {
		t.Errorf("Prune freed %d bytes, expected at least 50000", pruned.FreedBytes)
	}
	prune(PruneOptions{Keep: new(1)}, 1)
	f.assertListed(Query{}, "call-3 committed")
	f.runGit("fsck", "--strict")

	if pruned := prune(PruneOptions{Before: time.Now().Add(time.Hour)}, 1); pruned.SizeBytes != 0 {
		t.Errorf("size after Prune = %d, expected 0", pruned.SizeBytes)
	}
	f.restart()
	record, err := f.Find(allClients, f.editAs(newHeader(first), "d=1"))
	f.assertNoError(err)
	if record.Sequence != 4 {
		t.Errorf("Sequence = %d, expected 4", record.Sequence)
	}
}

// baselineRecorder has a baseline of one blob.
type baselineRecorder struct {
	NopRecorder
	blob store.ID
}

func (r baselineRecorder) MarkLive(mark func(store.ID)) error {
	mark(r.blob)
	return nil
}

func TestOldVersionsOfIgnoredFilesExpireAboveMaxSize(t *testing.T) {
	f := newFixture(t)
	f.History.options.MaxSize = func() int64 { return 300_000 }
	baseline, err := f.store.Put([]byte("only the baseline has this"))
	f.assertNoError(err)
	unreferenced, err := f.store.Put([]byte("nothing has this"))
	f.assertNoError(err)
	f.recorder = baselineRecorder{blob: baseline}
	source := generateText(50_000)
	f.writeFile("source", source)
	f.writeFile("ignored", generateText(50_000))
	for i := range 20 {
		step := f.captureStep(func() { f.writeFile("ignored", generateText(50_000)); f.writeFile("source", fmt.Sprint(i)) })
		step.Time = time.Now().Add(-minExpiryAge - time.Duration(20-i)*time.Hour)
		f.recordSteps(step)
	}
	f.assertNoError(f.Flush())
	f.maintainStore(t.Context())
	if size := f.store.Size(); size > 310_000 || !f.store.Has(baseline) || f.store.Has(unreferenced) {
		t.Errorf("store size = %d, Has(baseline) = %v, Has(unreferenced) = %v; expected at most 310000, true and false", size, f.store.Has(baseline), f.store.Has(unreferenced))
	}
	f.runGit("fsck", "--strict")
	f.assertSkipped(f.undo(Selection{}))
	f.assertSkipped(f.undo(Selection{Since: "call-1"}), "ignored")
	f.assertContent("source", source)
}

func TestVersionsYoungerThanAWeekNeverExpire(t *testing.T) {
	f := newFixture(t)
	f.History.options.MaxSize = func() int64 { return 1 }
	original := generateText(400_000)
	f.writeFile("ignored", original)
	step := f.captureStep(func() { f.writeFile("ignored", "replaced") })
	step.Time = time.Now().Add(-minExpiryAge + time.Hour)
	f.recordSteps(step)
	f.assertNoError(f.Flush())
	f.assertNoError(f.CollectGarbage(t.Context()))
	f.assertSkipped(f.undo(Selection{}))
	f.assertContent("ignored", original)
	if !IsOverQuota(f.History.options.Dir) {
		t.Error("IsOverQuota = false, although nothing can expire")
	}
	_, err := f.Prune(t.Context(), PruneOptions{Keep: new(0)})
	if err != nil || IsOverQuota(f.History.options.Dir) {
		t.Errorf("IsOverQuota = true, or an error, after pruning every call: %v", err)
	}
}

func TestPagesCoverEveryCallOnce(t *testing.T) {
	f := newFixture(t)
	var all []string
	for i := range 150 {
		all = append([]string{f.edit(fmt.Sprint("d/f", i%7, "=", i)) + " committed"}, all...)
		if i%100 == 99 {
			f.assertNoError(f.Flush())
		}
	}
	for _, path := range []string{"", f.getAbsPath("d")} {
		var pages []string
		for offset := 0; offset < len(all); offset += 40 {
			pages = append(pages, f.listCalls(Query{Path: path, Offset: offset, Limit: 40}))
		}
		if actual := strings.Join(pages, ", "); actual != strings.Join(all, ", ") {
			t.Errorf("paginated calls for path %q = %s, expected the unpaginated list", path, actual)
		}
	}
	f.assertListed(Query{Path: f.getAbsPath("d/f")}, "")
}
