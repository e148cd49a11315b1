package batch

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"path/filepath"
	"slices"
	"sync/atomic"

	"belay/internal/disk"
	"belay/internal/history"
	"belay/internal/history/fstx"
	"belay/internal/history/store"
	"belay/internal/history/undo"
)

// A task is the state of an item during one call.
type task struct {
	*Item
	index   int
	entries []entry  // the source, from listTree
	parents []string // the destination's missing ancestors, outermost first
	staged  string   // the temporary path of its copy, in the destination's directory
	// crossDevice marks a move for which rename failed with EXDEV, so it copies and
	// removes.
	crossDevice bool
	// unsavedReason, if set, is why history cannot store what the task removes.
	unsavedReason string
	// hasBegun is set once the task has changed its source or destination.
	hasBegun bool
	err      atomic.Pointer[error] // the first error
}

func (t *task) copiesSource() bool  { return t.Op == Copy || t.crossDevice }
func (t *task) removesSource() bool { return t.Op == Remove || t.crossDevice }

func (t *task) fail(err error) {
	if err != nil {
		t.err.CompareAndSwap(nil, &err)
	}
}

func (t *task) getFailure() error {
	if err := t.err.Load(); err != nil {
		return *err
	}
	return nil
}

// canContinue reports whether the task has not failed and ctx is not canceled.
func (t *task) canContinue(ctx context.Context) bool {
	t.fail(ctx.Err())
	return t.getFailure() == nil
}

// withoutFailed returns the tasks that have not failed.
func withoutFailed(tasks []*task) []*task {
	return slices.DeleteFunc(slices.Clone(tasks), func(t *task) bool { return t.getFailure() != nil })
}

// relocate returns the path that e would have if the source were at root.
func (t *task) relocate(e *entry, root string) string { return root + e.path[len(t.Path):] }

// validate lists the source, and runs every check that needs no file content.
func (t *task) validate(ctx context.Context, limit int, parents parentCache) (err error) {
	if t.entries, err = listTree(ctx, string(t.Path), limit); err != nil {
		return err
	}
	for _, e := range t.entries {
		if err := checkEntry(e.path, e.info.Mode()); err != nil {
			return err
		}
	}
	if t.Op != Copy {
		if _, err := parents.checkParents(string(t.Path)); err != nil {
			return err
		}
	}
	if t.Op == Remove {
		return t.checkRemovable()
	}
	if info, err := disk.Lstat(string(t.To)); err == nil {
		return newExistsError(string(t.To), info.Mode())
	} else if !errors.Is(err, fs.ErrNotExist) {
		return convertPathError(err, string(t.To))
	}
	if t.parents, err = parents.checkParents(string(t.To)); err == nil && (t.crossDevice || t.Op == Move && t.isCrossDeviceDir()) {
		err = t.checkRemovable()
	}
	return err
}

// isCrossDeviceDir reports whether the source is a directory on another device than
// the destination.
func (t *task) isCrossDeviceDir() bool {
	if !t.entries[0].info.IsDir() {
		return false
	}
	parent, err := disk.Lstat(filepath.Dir(append(slices.Clip(t.parents), string(t.To))[0]))
	if err != nil {
		return false
	}
	from, _, _ := disk.GetInode(t.entries[0].info)
	to, _, _ := disk.GetInode(parent)
	return from != to
}

func (t *task) totalBytes() (total int64) {
	for _, e := range t.entries {
		if e.info.Mode().IsRegular() {
			total += e.info.Size()
		}
	}
	return total
}

// planPreservation chooses between a hard link and a copy for each file that the task removes. If a copy
// would be too large, it sets t.unsavedReason.
func (t *task) planPreservation(preserver *store.Preserver) error {
	for _, minLinkedSize := range [...]int64{store.MinLinkedBytes, 0} {
		var copiedBytes int64
		for i := range t.entries {
			e := &t.entries[i]
			e.isLinked = e.info.Mode().IsRegular() && e.info.Size() >= minLinkedSize && preserver.CanLink(e.info)
			if e.info.Mode().IsRegular() && !e.isLinked {
				copiedBytes += e.info.Size()
			}
		}
		err := preserver.Reserve(copiedBytes)
		capacityErr, exceedsCapacity := errors.AsType[*store.CapacityError](err)
		if !exceedsCapacity {
			t.unsavedReason = ""
			return err
		}
		t.unsavedReason = capacityErr.Reason
	}
	return nil
}

// buildStep returns the task's changes, and the paths that undo cannot restore.
func (t *task) buildStep(umask fs.FileMode) (step history.Step) {
	if t.unsavedReason != "" {
		outcome := "deleted"
		if t.crossDevice {
			outcome = "moved to another file system"
		}
		step.Unrestorable = []undo.SkippedPath{{Path: string(t.Path), Reason: outcome + ", and " + t.unsavedReason}}
		return step
	}
	for _, dir := range t.parents {
		step.Changes = append(step.Changes, history.Change{Path: dir, After: history.State{Mode: fstx.ModeOf(getDirMode(umask))}})
	}
	if t.Op == Move && !t.crossDevice {
		step.Changes = append(step.Changes, history.Change{Path: string(t.To), From: string(t.Path), After: t.entries[0].state()})
	}
	for _, e := range t.entries {
		if t.copiesSource() {
			step.Changes = append(step.Changes, history.Change{Path: t.relocate(&e, string(t.To)), After: e.state()})
		}
		if t.removesSource() {
			removal := history.Change{Path: e.path, Before: e.state()}
			removal.Before.ID = cmp.Or(e.savedID, e.id)
			step.Changes = append(step.Changes, removal.WithMetadata(e.metadata))
		}
	}
	return step
}

func getDirMode(umask fs.FileMode) fs.FileMode { return fs.ModeDir | fs.ModePerm&^umask }
