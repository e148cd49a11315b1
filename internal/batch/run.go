package batch

import (
	"context"
	"errors"
	"io/fs"
	"path/filepath"
	"slices"
	"syscall"

	"belay/api"
	"belay/internal/disk"
	"belay/internal/fstree"
	"belay/internal/history"
	"belay/internal/history/fstx"
)

// Run executes the incomplete items, and returns the changes. Items fail individually:
// an error means that the batch could not be recorded.
func (b *Batch) Run(ctx context.Context) (history.Step, error) {
	if err := b.Save(); err != nil || len(b.tasks) == 0 {
		return history.Step{}, err
	}
	err := b.runRound(ctx, b.tasks)
	// Only rename(2) itself shows whether a rename is possible: bind mounts and
	// overlayfs return EXDEV within one device.
	var crossDevice []*task
	for _, t := range b.tasks {
		if t.Op == Move && errors.Is(t.getFailure(), syscall.EXDEV) {
			crossDevice = append(crossDevice, &task{Item: t.Item, index: t.index, crossDevice: true})
		}
	}
	if err == nil && len(crossDevice) > 0 {
		if err = b.verifySources(ctx, crossDevice); err == nil {
			err = b.runRound(ctx, withoutFailed(crossDevice))
		}
	}
	return b.applied, err
}

// runRound takes tasks through these phases, each durable before the next:
//
//  1. The intent is written, so that recovery can record and clean up.
//  2. Copies are written and verified under temporary names.
//  3. The items are marked unknown.
//  4. Copies and moved sources are renamed to their destinations.
//  5. Sources are removed.
//  6. The changes are added to history, and the final states to the manifest.
func (b *Batch) runRound(ctx context.Context, tasks []*task) error {
	in := b.newIntent(tasks)
	defer b.engine.beginChange(listChangedPaths(tasks))()
	if err := b.engine.writeIntent(in); err != nil {
		return err
	}
	b.stage(ctx, tasks)
	for _, t := range withoutFailed(tasks) {
		t.setState(Unknown, api.Errorf(api.OutcomeUnknown, "the daemon stopped during this operation"))
	}
	if err := b.Save(); err != nil {
		for _, t := range tasks {
			t.fail(err)
		}
	}
	b.publish(ctx, withoutFailed(tasks))
	b.removeSources(ctx, withoutFailed(tasks))

	b.reportProgress("recording")
	for i, t := range tasks {
		in.Tasks[i].Begun = t.hasBegun
		switch err := t.getFailure(); {
		case err == nil:
			t.setState(Completed, nil)
		case t.hasBegun:
			t.setState(Unknown, err)
		case ctx.Err() != nil && errors.Is(err, ctx.Err()):
			t.setState(Pending, nil)
		default:
			t.setState(Failed, err)
		}
	}
	step, err := b.engine.finishRound(in, b.Manifest, b.options.Call)
	b.applied.Changes = append(b.applied.Changes, step.Changes...)
	b.applied.Unrestorable = append(b.applied.Unrestorable, step.Unrestorable...)
	return err
}

// listChangedPaths returns the roots of the trees that tasks change.
func listChangedPaths(tasks []*task) (paths []string) {
	for _, t := range tasks {
		if t.Op != Copy {
			paths = append(paths, string(t.Path))
		}
		paths = append(append(paths, string(t.To), t.staged), t.parents...)
	}
	return slices.DeleteFunc(paths, func(path string) bool { return path == "" })
}

// publish renames copies and moved sources to their destinations.
func (b *Batch) publish(ctx context.Context, tasks []*task) {
	b.reportProgress("moving")
	var dirs []string
	for _, t := range tasks {
		if t.Op == Remove || !t.canContinue(ctx) {
			continue
		}
		from := string(t.Path)
		if t.copiesSource() {
			from = t.staged
		}
		err := disk.RenameNoReplace(from, string(t.To))
		if errors.Is(err, fs.ErrExist) {
			err = api.Errorf(api.AlreadyExists, "another process concurrently created %s, and a batch never overwrites", t.To)
		}
		t.fail(err)
		if err == nil {
			t.hasBegun = true
			dirs = append(dirs, filepath.Dir(from), filepath.Dir(string(t.To)))
		}
	}
	failAll(tasks, fstx.Sync(nil, dirs), func(t *task) bool { return t.hasBegun })
}

// removeSources unlinks the sources of removals and cross-device moves. It unlinks an
// entry only if it is unchanged since it was stored or copied.
func (b *Batch) removeSources(ctx context.Context, tasks []*task) {
	b.reportProgress("removing")
	var dirs []string
	for _, t := range tasks {
		if !t.removesSource() || !t.canContinue(ctx) {
			continue
		}
		// Check the entire tree first, so that a concurrent change usually leaves it
		// intact.
		t.fail(t.checkUnchanged(ctx))
		if t.getFailure() == nil {
			t.fail(t.unlink())
			dirs = append(dirs, filepath.Dir(string(t.Path)))
		}
	}
	failAll(tasks, fstx.Sync(nil, dirs), func(t *task) bool { return t.hasBegun && t.removesSource() })
}

func (t *task) checkUnchanged(ctx context.Context) error {
	current, err := listTree(ctx, string(t.Path), maxEntries)
	if err == nil && !slices.EqualFunc(current, t.entries, func(a, b entry) bool { return a.path == b.path && isSameFile(a.info, b.info) }) {
		return newChangedError(string(t.Path))
	}
	return err
}

// unlink ignores cancellation, so that it does not leave a partly removed tree.
func (t *task) unlink() error {
	for _, e := range slices.Backward(t.entries) {
		info, err := disk.Lstat(e.path)
		if err != nil {
			return err
		} else if !isSameFile(info, e.info) {
			return newChangedError(e.path)
		}
		if err := disk.Remove(e.path); err != nil {
			return err
		}
		t.hasBegun = true
	}
	return nil
}

// isSameFile ignores ctime, which changes when another hard link is removed.
func isSameFile(a, b fs.FileInfo) bool {
	x, y := fstree.NewFileStat(a), fstree.NewFileStat(b)
	x.Changed = y.Changed
	return x == y
}

func failAll(tasks []*task, err error, affected func(*task) bool) {
	for _, t := range tasks {
		if affected(t) {
			t.fail(err)
		}
	}
}

func isAbsent(path string) bool {
	_, err := disk.Lstat(path)
	return errors.Is(err, fs.ErrNotExist)
}
