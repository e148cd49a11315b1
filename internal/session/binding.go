package session

import (
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"

	"belay/api"
	"belay/internal/disk"
	"belay/internal/policy"
	"belay/internal/state"
)

const formatVersion = 1

// Binding contains the parameters with which a harness opens a session. Paths are
// real paths, encoded by api.EncodePath.
type Binding struct {
	// Parent is the id of the session that spawned this one. It never changes.
	Parent string `json:"parent,omitzero"`
	// Tier is the maximum tier of the session and its descendants.
	Tier string `json:"tier,omitzero"`
	// Dirs are writable for the session and its descendants.
	Dirs []string `json:"folders,omitzero"`
	// Worktrees are writable for the whole session tree.
	Worktrees []string `json:"worktrees,omitzero"`
}

// record is the persistent state of a session. Losing it in a restart would extend the
// session's permissions or break its work. Most sessions have no record.
type record struct {
	Version int `json:"version"`
	Binding
	RequiresTurn bool `json:"described,omitzero"`
}

func (s *Session) loadRecord() error {
	if err := state.ReadJSON(s.recordPath, formatVersion, &s.record); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// ListRecordedDirs returns the directories that are bound to the sessions in stateDir. It skips unreadable records.
func ListRecordedDirs(stateDir string) (dirs []string) {
	entries, _ := os.ReadDir(filepath.Join(stateDir, "sessions"))
	for _, entry := range entries {
		var stored record
		_ = state.ReadJSON(filepath.Join(stateDir, "sessions", entry.Name()), formatVersion, &stored)
		for _, dir := range slices.Concat(stored.Dirs, stored.Worktrees) {
			dirs = append(dirs, api.DecodePath(dir))
		}
	}
	return dirs
}

// updateRecord applies update to a copy of the record, and publishes the copy once it is durable.
func (s *Session) updateRecord(update func(*record)) error {
	s.writeMu.Lock()
	defer s.writeMu.Unlock()
	s.mu.Lock()
	updated, ended := s.record, s.ended
	s.mu.Unlock()
	if ended {
		return s.newEndedError()
	}
	updated.Version = formatVersion
	update(&updated)
	if err := disk.MkdirAll(filepath.Dir(s.recordPath), 0o700); err != nil {
		return err
	}
	if err := state.WriteJSON(s.recordPath, updated); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.record = updated
	return nil
}

// removeRecord removes the record of an ended session, after any write in progress.
func (s *Session) removeRecord() {
	s.writeMu.Lock()
	defer s.writeMu.Unlock()
	if err := os.Remove(s.recordPath); err != nil && !errors.Is(err, fs.ErrNotExist) {
		slog.Warn("cannot remove a session's record", "error", err)
	}
}

func (s *Session) newEndedError() error {
	return api.Errorf(api.Canceled, "session %q has ended", s.Key.ID)
}

func (s *Session) isPersisted() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.record.Version != 0
}

// Parent returns the session that spawned this one, or nil.
func (s *Session) Parent() *Session {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.parent
}

func (s *Session) bindingAndChildren() (binding Binding, children []*Session) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.record.Binding, s.children
}

// Bounds returns the session's maximum tier, and the directories that are bound to
// it or to its tree.
func (s *Session) Bounds() (maxTier policy.Tier, dirs []string) {
	maxTier = policy.Full
	root := s
	for ancestor := s; ancestor != nil; ancestor = ancestor.Parent() {
		binding, _ := ancestor.bindingAndChildren()
		if binding.Tier != "" {
			tier, _ := policy.ParseTier(binding.Tier) // an unknown name yields the lowest tier
			maxTier = min(maxTier, tier)
		}
		root = ancestor
		dirs = append(dirs, binding.Dirs...)
	}
	dirs = root.appendWorktrees(dirs)
	for i, dir := range dirs {
		dirs[i] = api.DecodePath(dir)
	}
	return maxTier, dirs
}

func (s *Session) appendWorktrees(dirs []string) []string {
	binding, children := s.bindingAndChildren()
	dirs = append(dirs, binding.Worktrees...)
	for _, child := range children {
		dirs = child.appendWorktrees(dirs)
	}
	return dirs
}

// addChild replaces s.children instead of modifying it, so that bindingAndChildren
// can return it without a copy.
func (s *Session) addChild(child *Session) {
	s.mu.Lock()
	s.children = append(slices.Clip(s.children), child)
	s.mu.Unlock()
	child.mu.Lock()
	child.parent = s
	child.mu.Unlock()
}

func (s *Session) removeChild(child *Session) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.children = slices.DeleteFunc(slices.Clone(s.children), func(other *Session) bool { return other == child })
}
