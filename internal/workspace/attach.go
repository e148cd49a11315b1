package workspace

import (
	"crypto/rand"
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"

	"belay/internal/disk"
	"belay/internal/snapshot"
	"belay/internal/state"
)

// attachStateLocked makes w.Dir the state of the directory that is now w's first root: the state
// that is there, the state that the directory had at another path, or a new one. The caller holds
// the lock of w.ID.
func (r *Registry) attachStateLocked(w *Workspace) error {
	root, rootErr := disk.IdentifyStable(w.Roots[0])
	stored, err := loadWorkspace(w.Dir)
	isStored := err == nil
	switch {
	case !isStored && !errors.Is(err, fs.ErrNotExist):
		return err
	case isStored && rootErr != nil:
		w.rootIdentity = stored.Root
		return nil // the history of a missing directory can still be listed
	case isStored && !stored.belongsTo(root):
		// The previous directory may have been renamed, so its state is retained under another id.
		if err := disk.Rename(w.Dir, r.getWorkspaceDir(ComputeID(rand.Text()))); err != nil {
			return err
		}
		isStored = false
	}
	if !isStored {
		if err := r.followMoveLocked(w, root); err != nil {
			return err
		}
		if err := disk.MkdirAll(w.Dir, 0o700); err != nil {
			return err
		}
	}
	w.rootIdentity = root
	r.writePointers(w)
	current := describeWorkspace(w.Dir, w.Roots)
	if isStored && stored.equals(current) {
		return nil
	}
	err = state.WriteJSON(filepath.Join(w.Dir, recordFile), current)
	if err != nil && isStored { // undo and prune must work on a full disk
		slog.Warn("cannot update the record of a workspace", "dir", w.Dir, "error", err)
		return nil
	}
	return err
}

// followMoveLocked renames to w.Dir the state, if any, of the directory with the identity root.
func (r *Registry) followMoveLocked(w *Workspace, root disk.Identity) error {
	all, err := r.loadAll()
	if err != nil {
		return err
	}
	index := slices.IndexFunc(all, func(stored storedWorkspace) bool {
		if !stored.Root.IsSame(root) || !slices.Equal(DecodePaths(stored.Roots[1:]), w.Roots[1:]) {
			return false
		}
		// A bind mount shows one directory at two paths, each with its own history.
		atOldPath, _ := disk.Identify(stored.getFirstRoot())
		return !atOldPath.IsSame(root) || stored.getFirstRoot() == w.Roots[0]
	})
	if index < 0 {
		return nil
	}
	unlock, err := r.lockID(all[index].getID())
	if err != nil {
		return err
	}
	defer unlock()
	moved, err := loadWorkspace(all[index].dir)
	if errors.Is(err, fs.ErrNotExist) || err == nil && moved.Root != root {
		return newClosedError() // another call detached it before the lock was acquired
	} else if err != nil {
		return err
	}
	if err := r.evictLocked(moved.getID()); err != nil {
		return err
	}
	if err := snapshot.DiscardBaseline(moved.dir); err != nil {
		return err
	}
	// w.Dir has no record, but a crash may have left it.
	if err := disk.ForceRemoveAll(w.Dir); err != nil {
		return err
	}
	slog.Info("history follows a renamed directory", "from", moved.getFirstRoot(), "to", w.Roots[0])
	if err := disk.Rename(moved.dir, w.Dir); err != nil {
		return err
	}
	return disk.SyncDir(filepath.Dir(w.Dir))
}

// AdoptNextRoot is called after a command that could remove the first root. If it did, the history
// passes to the next directory at that path, where the command can be undone.
func (w *Workspace) AdoptNextRoot() {
	if w.checkRoot() == nil {
		return
	}
	stored, err := loadWorkspace(w.Dir)
	if err != nil {
		return
	}
	if rootState, _ := stored.locateRoot(); rootState == Gone {
		stored.Root = disk.Identity{}
		if err := state.WriteJSON(filepath.Join(w.Dir, recordFile), stored.record); err != nil {
			slog.Warn("cannot update the record of a workspace", "dir", w.Dir, "error", err)
		}
	}
}

// writePointers ignores errors and syncs nothing: pointer files are only a hint for FindEnclosing.
func (r *Registry) writePointers(w *Workspace) {
	for _, root := range w.Roots {
		path := r.getPointerPath(root)
		if current, _ := os.ReadFile(path); string(current) != w.ID {
			_ = os.MkdirAll(filepath.Dir(path), 0o700)
			_ = os.WriteFile(path, []byte(w.ID), 0o600)
		}
	}
}
