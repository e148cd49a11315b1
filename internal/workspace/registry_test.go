package workspace

import (
	"os"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"belay/api"
	"belay/internal/state"
)

type fixture struct {
	*testing.T
	*Registry
	base string
}

func newFixture(t *testing.T) fixture {
	base, err := filepath.EvalSymlinks(t.TempDir())
	f := fixture{t, NewRegistry(Options{StateDir: filepath.Join(base, "state")}), base}
	f.assertNoError(err)
	t.Cleanup(func() { f.assertNoError(f.Close()) })
	return f
}

func (f fixture) assertNoError(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f fixture) openNew(name string) *Workspace {
	f.Helper()
	root := filepath.Join(f.base, name)
	f.assertNoError(os.MkdirAll(root, 0o700))
	w, err := f.Open([]string{root})
	f.assertNoError(err)
	return w
}

func (f fixture) updateRecord(w *Workspace, update func(*record)) {
	f.Helper()
	stored, err := loadWorkspace(w.Dir)
	f.assertNoError(err)
	update(&stored.record)
	f.assertNoError(state.WriteJSON(filepath.Join(w.Dir, recordFile), stored.record))
}

func TestOnlyUnusedIdleWorkspacesAreClosed(t *testing.T) {
	f := newFixture(t)
	idle, recent, deleted, used := f.openNew("idle"), f.openNew("recent"), f.openNew("deleted"), f.openNew("used")
	release, err := used.Acquire(nil)
	f.assertNoError(err)
	defer release()
	f.assertNoError(os.Remove(deleted.Roots[0]))
	for w, age := range map[*Workspace]time.Duration{idle: idleTimeout, used: idleTimeout, recent: time.Minute, deleted: time.Minute} {
		w.usage.lastUsed = time.Now().Add(-age)
	}
	f.closeIdle()
	if open := f.List(); len(open) != 2 || open[0] != recent || open[1] != used {
		t.Errorf("%d workspaces are open, expected recent and used", len(open))
	}
	if _, err := idle.Acquire(nil); api.CodeOf(err) != api.Unavailable {
		t.Errorf("Acquire of a closed workspace: %v, expected UNAVAILABLE", err)
	}
	if reopened := f.openNew("idle"); reopened == idle || reopened.Dir != idle.Dir {
		t.Errorf("the reopened workspace has the state %s, expected a new value with %s", reopened.Dir, idle.Dir)
	}
}

func TestLeastRecentlyUsedWorkspaceIsClosedAboveTheLimit(t *testing.T) {
	f := newFixture(t)
	var oldest *Workspace
	for i := range maxIdleCount + 1 {
		oldest = &Workspace{ID: ComputeID(string(rune(i))), Roots: []string{f.base}}
		oldest.usage.lastUsed = time.Now().Add(-time.Minute - time.Duration(i)*time.Second)
		f.open[oldest.ID] = oldest
	}
	f.closeIdle()
	if len(f.List()) != maxIdleCount || f.getOpen(oldest.ID) != nil {
		t.Errorf("%d workspaces are open, expected all but the oldest", len(f.List()))
	}
}

func TestRemoveGoneRetainsEveryWorkspaceThatMayExist(t *testing.T) {
	f := newFixture(t)
	expected := map[string]string{f.openNew("present").ID: Present, f.openNew("parent/renamed").ID: Moved}
	f.assertNoError(os.Rename(filepath.Join(f.base, "parent"), filepath.Join(f.base, "other")))
	for oldPath, newPath := range map[string]string{"code/archived": "archive/2020/project", "code/vendored": "repository/.third-party/project"} {
		expected[f.openNew(oldPath).ID] = Moved
		f.assertNoError(os.MkdirAll(filepath.Join(f.base, filepath.Dir(newPath)), 0o700))
		f.assertNoError(os.Rename(filepath.Join(f.base, oldPath), filepath.Join(f.base, newPath)))
	}
	for name, update := range map[string]func(*record){
		"unmounted":    func(r *record) { r.MountPoint = r.Roots[0] },
		"other-disk":   func(r *record) { r.Mount.Inode, r.Mount.BirthTime = r.Mount.Inode+1, 1 },
		"restored":     func(r *record) { r.Dir.Inode, r.Dir.BirthTime = r.Dir.Inode+1, 1 },
		"unidentified": func(r *record) { *r = record{Version: recordVersion, Roots: r.Roots} },
	} {
		w := f.openNew(name)
		f.updateRecord(w, update)
		f.assertNoError(os.Remove(w.Roots[0]))
		expected[w.ID] = Unavailable
	}
	gone, busy := f.openNew("gone"), f.openNew("busy")
	release, err := busy.Acquire(nil)
	f.assertNoError(err)
	defer release()
	f.assertNoError(os.Remove(gone.Roots[0]))
	f.assertNoError(os.Remove(busy.Roots[0]))
	expected[busy.ID] = Gone

	removed, err := f.RemoveGone(t.Context(), false)
	if _, statErr := os.Stat(gone.Dir); err != nil || len(removed) != 1 || removed[0].GetId() != gone.ID || statErr == nil {
		t.Fatalf("RemoveGone = %v, %v; expected only %s", removed, err, gone.ID)
	}
	all, err := f.ListKnown()
	if err != nil || len(all) != len(expected) {
		t.Fatalf("ListKnown = %v, %v; expected %d", all, err, len(expected))
	}
	f.LocateMoved(all)
	for _, known := range all {
		if known.GetState() != expected[known.GetId()] {
			t.Errorf("%v is %s, expected %s", known.GetRoots(), known.GetState(), expected[known.GetId()])
		}
	}
}

func TestRemoveGoneRetainsAWorkspaceMovedBeyondTheNearbyDirs(t *testing.T) {
	f := newFixture(t)
	w := f.openNew("code/project")
	destination := filepath.Join(f.base, "archive", "2020", "project")
	f.assertNoError(os.MkdirAll(filepath.Dir(destination), 0o700))
	f.assertNoError(os.Rename(w.Roots[0], destination))
	for i := range maxNearbyDirs {
		f.assertNoError(os.Mkdir(filepath.Join(f.base, "code", strconv.Itoa(i)), 0o700))
	}
	if removed, err := f.RemoveGone(t.Context(), false); err != nil || len(removed) != 0 {
		t.Errorf("RemoveGone = %v, %v; expected no removal", removed, err)
	}
}

func TestLockedWorkspaceDoesNotBlockAnother(t *testing.T) {
	f := newFixture(t)
	unlock, err := f.lockID(ComputeID(filepath.Join(f.base, "slow")))
	f.assertNoError(err)
	defer unlock()
	if w := f.openNew("fast"); f.FindOpen(w.ID) != w {
		t.Error("FindOpen did not return the open workspace")
	}
}
