package history

import (
	"fmt"
	"maps"
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"belay/api"
	"belay/internal/disk/disktest"
	"belay/internal/history/fstx"
	"belay/internal/history/store"
	"belay/internal/history/undo"
	"belay/internal/propertytest"
)

func (f *fixture) assertSkipped(r *PendingUndo, names ...string) {
	f.t.Helper()
	var actual, expected []string
	for _, skipped := range r.Skipped {
		actual = append(actual, skipped.Path)
	}
	for _, name := range names {
		expected = append(expected, f.getAbsPath(name))
	}
	if fmt.Sprint(actual) != fmt.Sprint(expected) {
		f.t.Fatalf("Skipped = %v, expected %v", r.Skipped, expected)
	}
}

func TestUndoAndRedoTraverseHistory(t *testing.T) {
	f := newFixture(t)
	f.edit("a=1")
	f.edit("a=2")
	f.edit("a=2") // changes nothing, so undo skips it
	f.undo(Selection{})
	f.assertContent("a", "1")
	f.assertNoError(f.Flush())
	f.undo(Selection{})
	f.assertTree(map[string]string{})
	f.undo(Selection{Redo: true})
	f.assertContent("a", "1")
	f.undo(Selection{Redo: true})
	f.assertContent("a", "2")
	_, err := f.tryUndo(Selection{Redo: true}, undo.Options{})
	assertCode(t, err, api.NoHistory)
	f.undo(Selection{})
	f.assertContent("a", "1")
}

func TestUndoChecksEveryPathBeforeItWritesAny(t *testing.T) {
	f := newFixture(t)
	f.writeFile("deleted", "0")
	f.edit("a=1", "b=1", "c=1", "-deleted")
	f.writeFile("b", "external edit")
	f.writeFile("deleted", "external edit")
	f.assertNoError(os.Remove(f.getAbsPath("c")))
	f.assertConflicts(Selection{}, undo.Options{}, "b content_changed", "deleted content_changed")
}

func TestSkippingAnIntermediateEditIsAConflict(t *testing.T) {
	f := newFixture(t)
	f.writeFile("a", "0")
	first, _, third := f.edit("a=1"), f.edit("a=2"), f.edit("a=3")
	f.assertConflicts(Selection{Calls: []string{first, third}}, undo.Options{}, "a content_changed")
}

func TestUndoRevertsOnlyTheCallsChanges(t *testing.T) {
	f := newFixture(t)
	f.writeFile("a", "0")
	f.edit("a=1", "made/b=1")
	f.assertNoError(os.Chmod(f.getAbsPath("a"), 0o700))
	results, _, _ := strings.Cut(f.digestTree()["a"], " ")
	f.writeFile("made/mine", "external edit")
	f.assertSkipped(f.undo(Selection{}), "made")
	f.assertContent("made/mine", "external edit")
	f.assertContent("a", "0")
	if mode := f.digestTree()["a"]; !strings.HasPrefix(mode, results) {
		t.Errorf("the external mode change is lost: %s", mode)
	}
}

func TestUndoneCallIsNotUndoneAgain(t *testing.T) {
	f := newFixture(t)
	f.writeFile("a", "0")
	first := f.edit("a=1")
	f.undo(Selection{})
	f.edit("a=1")
	if r := f.undo(Selection{Calls: []string{first}}); len(r.AlreadyUndone) != 1 {
		t.Errorf("AlreadyUndone lacks the call: %+v", r)
	}
	f.assertContent("a", "1")
}

func TestDefaultAndSinceAreScopedToSession(t *testing.T) {
	f := newFixture(t)
	ownSession := Scope{Client: "owner", OneSession: true, Session: "one"}
	other, otherClient := newHeader("other"), newHeader("foreign")
	other.Session, otherClient.Client = "two", "paired"
	first := f.edit("a=1")
	f.editAs(other, "b=1")
	f.edit("c=1")
	f.editAs(otherClient, "d=1")

	f.undo(Selection{Scope: ownSession})
	f.undo(Selection{Scope: ownSession, Since: first})
	f.assertListed(Query{Path: f.options.Root, Offset: 2}, "foreign committed, call-2 undone, other committed, call-1 undone")
	f.assertConflicts(Selection{Scope: ownSession, Since: "other"}, undo.Options{}, "missing_record")
	f.assertConflicts(Selection{Scope: ownSession, Calls: []string{"foreign"}}, undo.Options{}, "missing_record")
	f.undo(Selection{Scope: ownSession, Calls: []string{"other"}})
	f.assertListed(Query{Scope: Scope{Client: "paired"}}, "foreign committed")
}

func TestScriptIsOneStep(t *testing.T) {
	f := newFixture(t)
	f.edit("before=1")
	before := f.digestTree()
	script := f.beginJob()
	for i, operation := range []string{"a=1", "a=2", "b=1"} {
		child := newHeader(fmt.Sprint("child-", i))
		child.Parent = script.Header().ID
		f.editAs(child, operation)
	}
	_, err := f.tryUndo(Selection{}, undo.Options{})
	assertCode(t, err, api.Busy)
	f.assertNoError(script.End())
	f.assertNoError(f.Flush())

	f.assertListed(Query{}, "call-2 committed, call-1 committed")
	if record, err := f.Find(allClients, "call-2"); err != nil || len(ComputeNetChanges(record.Changes())) != 2 {
		t.Fatalf("Find(call-2) = %+v, %v; expected the 2 net changes of the script's calls", record, err)
	}
	if calls := f.undo(Selection{}).Calls; len(calls) != 1 || calls[0].ID != "call-2" {
		t.Errorf("Calls = %+v, expected only the script", calls)
	}
	f.assertTree(before)
	f.assertListed(Query{Offset: 1, Limit: 1}, "call-2 undone")
	f.undo(Selection{Redo: true})
	f.assertContent("a", "2")
}

func TestScriptCanUndoItselfWhileItRuns(t *testing.T) {
	f := newFixture(t)
	id := f.beginJob().Header().ID
	child := newHeader("child")
	child.Parent = id
	f.editAs(child, "a=1")
	f.undo(Selection{Calls: []string{id}, Script: id})
	f.assertTree(map[string]string{})
}

func TestJobSegmentsInterleaveWithEdits(t *testing.T) {
	f := newFixture(t)
	job := f.beginJob()
	f.assertNoError(job.AddStep(f.captureStep(func() { f.writeFile("a", "job 1") })))
	edit := f.edit("a=edit")
	f.assertNoError(job.AddStep(f.captureStep(func() { f.writeFile("a", "job 2") })))
	_, err := f.tryUndo(Selection{Since: edit}, undo.Options{Force: true})
	assertCode(t, err, api.Busy)
	f.assertNoError(job.End())

	f.undo(Selection{Since: edit})
	f.assertContent("a", "job 1")
	f.undo(Selection{})
	f.assertTree(map[string]string{})
}

func TestServerThatOnlyFillsCachesDoesNotBlockUndo(t *testing.T) {
	f := newFixture(t)
	server := f.beginJob()
	first := f.edit("a=1")
	f.edit("a=2")
	f.assertNoError(server.AddStep(f.captureStep(func() { f.writeFile("ignored.log", "request") })))
	f.undo(Selection{})
	f.undo(Selection{Since: first})
	if tree := f.digestTree(); len(tree) != 1 {
		t.Errorf("tree = %v, expected only the ignored file", tree)
	}
}

func TestUndoReportsUnrestorablePaths(t *testing.T) {
	f := newFixture(t)
	f.writeFile("ignored", "0")
	f.writeFile("lost", "0")
	f.writeFile("source", "0")
	step := f.captureStep(func() { f.writeFile("ignored", "1"); f.writeFile("lost", "1"); f.writeFile("source", "1") })
	for i, change := range step.Changes {
		if change.Path == f.getAbsPath("lost") {
			step.Changes[i].Before.ID = store.Hash([]byte("never stored"))
		}
	}
	step.Unrestorable = []undo.SkippedPath{{Path: f.getAbsPath("huge"), Reason: "too large"}}
	f.recordSteps(step)
	f.writeFile("ignored", "2")
	f.assertSkipped(f.undo(Selection{}), "huge", "ignored", "lost")
	f.assertContent("source", "0")
	f.assertContent("lost", "1")
	f.assertContent("ignored", "2")
}

func TestInferredStepNeedsAPreview(t *testing.T) {
	f := newFixture(t)
	step := f.captureStep(func() { f.writeFile("a", "1") })
	step.Inferred, step.NeedsPreview = true, true
	f.recordSteps(step)
	f.assertConflicts(Selection{}, undo.Options{}, "a unresolved")
	f.assertConflicts(Selection{DryRun: true}, undo.Options{})
	f.undo(Selection{})
	f.assertTree(map[string]string{})
}

// fixedReviewer accepts any content at one path, and excludes another from undo.
type fixedReviewer struct {
	NopRecorder
	equivalent, skippedPath string
}

func (r fixedReviewer) Equivalent(path string, _, _ State) bool { return path == r.equivalent }

func (r fixedReviewer) ReviewUndo([]Change, undo.ContentReader) undo.Verdict {
	return undo.Verdict{Skip: []string{r.skippedPath}}
}

func TestUndoAppliesPreconditionsAndReviewer(t *testing.T) {
	f := newFixture(t)
	f.writeFile("guard", "0")
	step := f.captureStep(func() { f.writeFile("objects/1", "1"); f.writeFile("a", "1") })
	state := f.captureStates()[f.getAbsPath("guard")]
	step.Changes = append(step.Changes, Change{Path: f.getAbsPath("guard"), Before: state, After: state})
	f.recordSteps(step)
	f.writeFile("guard", "moved on")
	f.assertConflicts(Selection{}, undo.Options{}, "guard content_changed")

	f.recorder = fixedReviewer{equivalent: f.getAbsPath("guard"), skippedPath: f.getAbsPath("objects/1")}
	f.assertSkipped(f.undo(Selection{}))
	f.assertContent("guard", "moved on")
	f.assertContent("objects/1", "1")
}

func TestMoveIsNotUndoneOverANewFile(t *testing.T) {
	f := newFixture(t)
	f.writeFile("a/f", "1")
	f.move("a", "b")
	f.writeFile("a", "external edit")
	f.assertConflicts(Selection{}, undo.Options{Force: true}, "a content_changed")
}

func TestUndoOfManyFilesInReadOnlyDirs(t *testing.T) {
	f := newFixture(t)
	chmod := func(mode os.FileMode) {
		for i := range 5 {
			f.assertNoError(os.Chmod(f.getAbsPath(fmt.Sprint("cache/", i)), mode))
		}
	}
	f.recordSteps(f.captureStep(func() {
		for i := range 3 * fstx.BulkSyncThreshold {
			f.writeFile(fmt.Sprint("cache/", i%5, "/", i), fmt.Sprint(i))
		}
		chmod(0o555)
	}))
	defer chmod(0o755)
	after := f.digestTree()
	f.undo(Selection{})
	f.assertTree(map[string]string{})
	f.undo(Selection{Redo: true})
	f.assertTree(after)
}

// applyRandomChange makes one random change as a transaction, a command or a move. It
// returns the call's ID, or "" if the change was not possible.
func (f *fixture) applyRandomChange(t *rapid.T) string {
	unusual, forms := "caf\xe9", []string{"%s=", "%s=1", "%s=2", "-%s", "%s/", "%s->b"}
	if runtime.GOOS != "linux" { // file names must be Unicode
		unusual = "café"
	}
	if runtime.GOOS == "windows" { // symbolic links need a privilege
		forms = forms[:len(forms)-1]
	}
	name := rapid.Map(rapid.SliceOfN(rapid.SampledFrom([]string{"a", "b", unusual}), 1, 3), func(parts []string) string { return strings.Join(parts, "/") })
	operation := rapid.Custom(func(t *rapid.T) string {
		return fmt.Sprintf(rapid.SampledFrom(forms).Draw(t, "form"), name.Draw(t, "name"))
	})
	before := f.digestTree()
	path, other := name.Draw(t, "path"), name.Draw(t, "other")
	_, exists := before[path]
	t.Logf("the tree: %q", slices.Sorted(maps.Keys(before)))
	switch kind := rapid.IntRange(0, 4).Draw(t, "kind"); {
	case kind == 0 && exists:
		return f.recordSteps(f.captureStep(func() { f.assertNoError(os.RemoveAll(f.getAbsPath(path))) }))
	case kind == 1 && exists && !strings.HasPrefix(before[path], "->"):
		return f.recordSteps(f.captureStep(func() { f.assertNoError(os.Chmod(f.getAbsPath(path), 0o750)) }))
	case kind == 2 && exists && before[other] == "" && !strings.HasPrefix(other, path):
		for dir := range fstx.IterateAncestors(other) {
			if before[dir] != "" && before[dir][0] != 'd' {
				return ""
			}
		}
		return f.move(path, other)
	}
	id := f.newID()
	if _, err := f.execute(newHeader(id), f.newEditAction(rapid.SliceOfN(operation, 1, 4).Draw(t, "operations")...)); err != nil {
		if code := api.CodeOf(err); code != api.NotDirectory && code != api.IsDirectory {
			t.Fatal(err)
		}
		f.assertTree(before)
		return ""
	}
	return id
}

func TestRandomChangesAreUndoneAndRedone(t *testing.T) {
	t.Parallel()
	base := disktest.TempDir(t)
	propertytest.Check(t, func(t *rapid.T) {
		dir, err := os.MkdirTemp(base, "")
		if err != nil {
			t.Fatal(err)
		}
		f := newFixtureIn(t, dir)
		defer func() { _ = f.closeFiles() }()
		var ids []string
		var trees []map[string]string
		for range rapid.IntRange(1, 25).Draw(t, "calls") {
			tree := f.digestTree()
			id := f.applyRandomChange(t)
			if id == "" {
				continue
			}
			ids, trees = append(ids, id), append(trees, tree)
			switch rapid.IntRange(0, 9).Draw(t, "then") {
			case 0:
				f.assertNoError(f.Flush())
			case 1:
				f.restart()
			case 2:
				f.undo(Selection{Calls: []string{id}})
				f.assertTree(tree)
			}
		}
		if len(ids) == 0 {
			return
		}
		last := f.digestTree()
		since := rapid.IntRange(0, len(ids)-1).Draw(t, "since")
		undone := f.undo(Selection{Since: ids[since]})
		f.assertTree(trees[since])
		if len(undone.Calls) > 0 {
			f.undo(Selection{Redo: true})
			f.assertTree(last)
		}
		for err == nil {
			_, err = f.tryUndo(Selection{}, undo.Options{})
		}
		assertCode(t, err, api.NoHistory)
		f.assertTree(trees[0])
	})
}
