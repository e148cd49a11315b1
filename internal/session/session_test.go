package session

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"belay/api"
	"belay/internal/policy"
)

type fixture struct {
	*Registry

	t *testing.T
}

func newFixture(t *testing.T, stateDir string) fixture {
	t.Helper()
	stateDir, err := filepath.EvalSymlinks(stateDir)
	if err != nil {
		t.Fatal(err)
	}
	return fixture{NewRegistry(Options{StateDir: stateDir, OnDelete: func(Key) {}}), t}
}

func (f fixture) assertNoError(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}

func (f fixture) getSession(id string) *Session {
	f.t.Helper()
	s, err := f.Get(f.t.Context(), Key{"owner", "w", id}, 0)
	f.assertNoError(err)
	return s
}

// createTempFile creates a file in the temporary directory of s.
func (f fixture) createTempFile(s *Session) string {
	f.t.Helper()
	tempDir, err := s.EnsureTempDir()
	f.assertNoError(err)
	path := filepath.Join(tempDir, "f")
	f.assertNoError(os.WriteFile(path, nil, 0o600))
	return path
}

func pathExists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

func TestNewSessionWaitsForDeletionOfTheSameKey(t *testing.T) {
	f := newFixture(t, t.TempDir())
	defer f.Close()
	old := f.getSession("s")
	file, proceed := f.createTempFile(old), make(chan struct{})
	f.assertNoError(os.Chmod(filepath.Dir(file), 0o500))
	old.RecordRevision("/a", "1")
	var order []string
	old.OnEnd(func() { order = append(order, "first") })
	old.OnEnd(func() { <-proceed; order = append(order, "second") })
	f.Delete(old) // returns although a hook is blocked
	go close(proceed)
	renewed := f.getSession("s")
	if pathExists(file) || renewed.LastRevision("/a") != "" || old.Context().Err() == nil || !slices.Equal(order, []string{"second", "first"}) {
		t.Errorf("state of the deleted session remains, or hook order %q is not reversed", order)
	}
}

func TestSweepRemovesOnlyStaleSessionDirs(t *testing.T) {
	stateDir := t.TempDir()
	f := newFixture(t, stateDir)
	stale, recent, running := f.createTempFile(f.getSession("stale")), f.createTempFile(f.getSession("fresh")), f.createTempFile(f.getSession("running"))
	f.Close()
	f = newFixture(t, stateDir)
	defer f.Close()
	f.getSession("running")
	unrelated := filepath.Join(filepath.Dir(filepath.Dir(stale)), "notes")
	f.assertNoError(os.Mkdir(unrelated, 0o700))
	oldTime := time.Now().Add(-tempDirTTL - time.Hour)
	for _, path := range []string{stale, running, unrelated, filepath.Dir(stale), filepath.Dir(running), filepath.Dir(recent)} {
		f.assertNoError(os.Chtimes(path, oldTime, oldTime))
	}
	f.removeStaleTempDirs()
	f.getSession("stale") // waits for the initial sweep, which may be removing it
	if pathExists(stale) || !pathExists(recent) || !pathExists(running) || !pathExists(unrelated) {
		t.Errorf("exists: stale %v, recent %v, running %v, unrelated %v; expected all but stale", pathExists(stale), pathExists(recent), pathExists(running), pathExists(unrelated))
	}
}

func TestWorktreesAreSharedAndOtherBindingsInherited(t *testing.T) {
	stateDir := t.TempDir()
	f := newFixture(t, stateDir)
	root, left, right := f.getSession("root"), f.getSession("left"), f.getSession("right")
	f.assertNoError(f.Bind(root, nil, Binding{Tier: "confirm", Dirs: []string{"/all"}}))
	f.assertNoError(f.Bind(left, root, Binding{Tier: "full", Dirs: []string{"/left"}, Worktrees: []string{"/tree"}}))
	f.assertNoError(f.Bind(right, root, Binding{}))
	assertBounds := func(id string, tier policy.Tier, dirs ...string) {
		t.Helper()
		if actualTier, actual := f.getSession(id).Bounds(); actualTier != tier || !slices.Equal(actual, dirs) {
			t.Errorf("Bounds of session %s = %s, %q; expected the asserted tier and directories", id, actualTier, actual)
		}
	}
	assertBounds("right", policy.Confirm, "/all", "/tree")
	if f.Bind(root, left, Binding{}) == nil || f.Bind(left, right, Binding{}) == nil {
		t.Error("a cycle or a second parent was accepted")
	}

	f.Close()
	f = newFixture(t, stateDir)
	defer f.Close()
	assertBounds("left", policy.Confirm, "/left", "/all", "/tree")
	left = f.getSession("left")
	f.Delete(f.getSession("root"))
	if left.Context().Err() == nil {
		t.Error("a child session exists after its parent was deleted")
	}
	assertBounds("right", policy.ReadOnly) // it was unloaded, and must not exceed its deleted parent's tier
}

func TestTurnRequirementPersistsAcrossRestart(t *testing.T) {
	stateDir := t.TempDir()
	f := newFixture(t, stateDir)
	_, err := f.getSession("s").RecordTurn(&policy.Turn{ID: "t", Origin: policy.OriginPerson})
	f.assertNoError(err)
	f.Close()
	f = newFixture(t, stateDir)
	defer f.Close()
	withoutTurn, _ := f.getSession("s").RecordTurn(nil)
	linked, _ := f.getSession("s").RecordTurn(&policy.Turn{FromTurn: "t"})
	if !withoutTurn.NeedsTurn || linked.Lineage != nil {
		t.Errorf("callers without and with a linked turn = %v and %v, expected NeedsTurn in the first and no Lineage in the second", withoutTurn, linked)
	}
}

func TestLimitCountsOneClientsSessions(t *testing.T) {
	f := newFixture(t, t.TempDir())
	defer f.Close()
	first := f.getSession("1")
	_, overLimitErr := f.Get(t.Context(), Key{"owner", "other", "2"}, 1)
	_, otherClientErr := f.Get(t.Context(), Key{"ci", "w", "1"}, 1)
	f.Delete(first)
	if _, afterDeleteErr := f.Get(t.Context(), Key{"owner", "w", "2"}, 1); api.CodeOf(overLimitErr) != api.QuotaExceeded || otherClientErr != nil || afterDeleteErr != nil {
		t.Error(overLimitErr, otherClientErr, afterDeleteErr)
	}
}

func TestHookAddedAfterEndDoesNotBlockItsCaller(t *testing.T) {
	s, returned, ran := new(Session), make(chan struct{}), make(chan struct{})
	s.runEndHooks()
	s.OnEnd(func() {
		select {
		case <-returned:
		case <-time.After(time.Minute):
			t.Error("OnEnd blocked on a hook that waits for its caller")
		}
		close(ran)
	})
	close(returned)
	<-ran
}

func TestBindDoesNotRecreateTheRecordOfADeletedSession(t *testing.T) {
	f := newFixture(t, t.TempDir())
	defer f.Close()
	deleted := f.getSession("s")
	f.Delete(deleted)
	f.getSession("s") // waits for the cleanup
	if err := f.Bind(deleted, nil, Binding{Dirs: []string{"/a"}}); api.CodeOf(err) != api.Canceled || pathExists(deleted.recordPath) {
		t.Errorf("error = %v, record exists = %t; expected Canceled and no record", err, pathExists(deleted.recordPath))
	}
}
