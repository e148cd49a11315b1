package workspace

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"belay/api"
	"belay/internal/disk"
	"belay/internal/history"
)

// removedPrefix starts the name of a workspace's directory while it is being removed.
const removedPrefix = "removed-"

// loadAll returns the stored workspaces whose record is readable.
func (r *Registry) loadAll() (all []storedWorkspace, err error) {
	entries, err := os.ReadDir(r.getWorkspaceDir(""))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	for _, entry := range entries {
		if !IsID(entry.Name()) {
			continue
		}
		if stored, err := loadWorkspace(r.getWorkspaceDir(entry.Name())); err == nil {
			all = append(all, stored)
		}
	}
	return all, nil
}

// ListKnown describes every workspace in the state directory, ordered by first root. It opens none.
func (r *Registry) ListKnown() (known []*api.KnownWorkspace, err error) {
	all, err := r.loadAll()
	for _, stored := range all {
		known = append(known, r.describe(stored))
	}
	slices.SortStableFunc(known, func(a, b *api.KnownWorkspace) int { return cmp.Compare(a.GetRoots()[0], b.GetRoots()[0]) })
	return known, err
}

func (r *Registry) describe(stored storedWorkspace) *api.KnownWorkspace {
	rootState, movedTo := stored.locateRoot()
	return &api.KnownWorkspace{Id: stored.getID(), Roots: stored.Roots, State: rootState, MovedTo: api.EncodePath(movedTo), Open: r.getOpen(stored.getID()) != nil}
}

// MeasureUsage returns the disk use of the workspace with that id. It reads every directory of its state.
func (r *Registry) MeasureUsage(id string) *api.DiskUsage {
	dir := r.getWorkspaceDir(id)
	return &api.DiskUsage{Bytes: disk.MeasureTree(dir), HistoryBytes: disk.MeasureTree(history.GetRepositoryDir(dir)), OverQuota: history.IsOverQuota(dir)}
}

// Remove deletes the state of the workspace with that id, unless it is in use. It does not change its roots.
func (r *Registry) Remove(id string) (*api.KnownWorkspace, error) {
	return r.removeIf(id, func(*api.KnownWorkspace) bool { return true })
}

// RemoveGone deletes the state of the workspaces that are not in use and whose first root is nowhere on
// its file system, and returns them.
func (r *Registry) RemoveGone(ctx context.Context, dryRun bool) (removed []*api.KnownWorkspace, err error) {
	isGone := func(known *api.KnownWorkspace) bool { return known.GetState() == Gone }
	all, err := r.ListKnown()
	if err != nil {
		return nil, err
	}
	r.newRootSearch(all).run(func(int) bool { return ctx.Err() != nil })
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	for _, known := range all {
		if !isGone(known) {
			continue
		}
		if dryRun {
			known.Usage = r.MeasureUsage(known.GetId())
		} else if known, err = r.removeIf(known.GetId(), isGone); err != nil && api.CodeOf(err) != api.Busy && api.CodeOf(err) != api.NotFound {
			return removed, err
		}
		if known != nil {
			removed = append(removed, known)
		}
	}
	if dryRun {
		return removed, nil
	}
	return removed, r.finishRemovals()
}

// removeIf evaluates predicate while it holds the lock of id. It returns nil if it removed nothing.
func (r *Registry) removeIf(id string, predicate func(*api.KnownWorkspace) bool) (*api.KnownWorkspace, error) {
	unlock, err := r.lockID(id)
	if err != nil {
		return nil, err
	}
	defer unlock()
	stored, err := loadWorkspace(r.getWorkspaceDir(id))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, api.Errorf(api.NotFound, "there is no workspace %s", id).Next("Run `belay workspaces` to list them.")
	} else if err != nil {
		return nil, err
	}
	known := r.describe(stored)
	if !predicate(known) {
		return nil, nil
	}
	if w := r.getOpen(id); w != nil {
		if len(w.usage.closeIfUnused()) > 0 {
			return nil, api.Errorf(api.Busy, "workspace %s has running calls or jobs", id).Next("Wait for them, or run `belay stop`, which ends them.")
		}
		r.closeLocked(w)
	}
	known.Open, known.Usage = false, r.MeasureUsage(id)
	// After the rename, a crash cannot leave part of a history under the id.
	removedDir := r.getWorkspaceDir(removedPrefix + rand.Text())
	if err := disk.Rename(stored.dir, removedDir); err != nil {
		return nil, err
	}
	if err := disk.SyncDir(filepath.Dir(removedDir)); err != nil {
		return nil, err
	}
	for _, root := range DecodePaths(stored.Roots) {
		if pointer, _ := os.ReadFile(r.getPointerPath(root)); string(pointer) == id {
			_ = os.Remove(r.getPointerPath(root)) // a stale pointer is ignored
		}
	}
	return known, disk.ForceRemoveAll(removedDir)
}

// finishRemovals deletes what an interrupted removal left.
func (r *Registry) finishRemovals() error {
	entries, _ := os.ReadDir(r.getWorkspaceDir(""))
	var errs []error
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), removedPrefix) {
			errs = append(errs, disk.ForceRemoveAll(r.getWorkspaceDir(entry.Name())))
		}
	}
	return errors.Join(errs...)
}
