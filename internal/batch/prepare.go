package batch

import (
	"context"
	"io/fs"
	"iter"
	"log/slog"
	"slices"

	"belay/api"
	"belay/internal/history"
	"belay/internal/history/store"
	"belay/internal/policy"
)

// An Access is one permission that a batch needs on a path.
type Access struct {
	Permission policy.Permission
	Path       string
	Item       *Item
	// Mode is the entry's file type. It is zero in the first call of Options.Authorize.
	Mode fs.FileMode
}

// Options are the dependencies that the calling RPC provides.
type Options struct {
	// Authorize is called twice: with the sources and destinations before any is listed,
	// and with every entry before any is read.
	Authorize func(iter.Seq[Access]) error
	// AuthorizeUnrestorable is called with the sources of removals that undo could not restore, if the batch is
	// to run and there are any.
	AuthorizeUnrestorable func(paths []string) error
	// Call records the effects, and must have begun. If it is nil, the batch can only be
	// planned.
	Call *history.Call
	// Umask applies to the parent directories created for destinations.
	Umask    fs.FileMode
	FoldCase bool
	// Progress, which may be nil, is called at the start of each phase.
	Progress func(phase string)
}

// A Batch is a manifest that has been validated against the disk, with its paths
// locked. It is not safe for concurrent use, and must be closed.
type Batch struct {
	*Manifest
	engine    *Engine
	options   Options
	tasks     []*task // the items to attempt
	closers   []func()
	preserver *store.Preserver
	applied   history.Step
}

// Prepare validates a new batch and hashes its sources. It changes no file.
func (e *Engine) Prepare(ctx context.Context, request Request, options Options) (*Batch, error) {
	if err := checkOverlaps(request, options.FoldCase); err != nil {
		return nil, err
	}
	b, err := e.claim(request.Client, request.ID, options)
	if err != nil {
		return nil, err
	}
	b.Manifest = &Manifest{Version: manifestVersion, Request: request}
	return b.closeOnError(b.prepare(ctx))
}

func (b *Batch) prepare(ctx context.Context) (err error) {
	for i := range b.Items {
		b.Items[i].State = Pending
		b.tasks = append(b.tasks, &task{Item: &b.Items[i], index: i})
	}
	if err := b.lock(ctx); err != nil {
		return err
	}
	if b.RootDevice, b.RootInode, err = statRootIdentity(b.Root); err != nil {
		return err
	}
	if err := b.scanSources(ctx, b.tasks, true); err != nil {
		return err
	}
	for _, t := range b.tasks {
		t.Observed, t.Entries, t.Bytes = digestTree(t.entries), len(t.entries), t.totalBytes()
	}
	return nil
}

// Reopen validates the incomplete items of a stored batch against their stored
// digests. It changes no file, and uses only request.ID and request.Client.
func (e *Engine) Reopen(ctx context.Context, request Request, options Options) (*Batch, error) {
	b, err := e.claim(request.Client, request.ID, options)
	if err != nil {
		return nil, err
	}
	if b.Manifest, err = e.Load(request.Client, request.ID); err != nil {
		return b.closeOnError(err)
	}
	return b.closeOnError(b.reopen(ctx))
}

func (b *Batch) reopen(ctx context.Context) error {
	for i := range b.Items {
		if b.Items[i].State != Completed {
			b.tasks = append(b.tasks, &task{Item: &b.Items[i], index: i})
		}
	}
	if err := b.lock(ctx); err != nil {
		return err
	}
	if err := b.checkProtections(); err != nil {
		return err
	}
	if device, inode, err := statRootIdentity(b.Root); err != nil || device != b.RootDevice || inode != b.RootInode {
		return api.Errorf(api.RevisionConflict, "%s is no longer the directory that batch %q was created for", b.Root, b.ID).
			Next("Call batch with the operations again.")
	}
	var retryable []*task
	for _, t := range b.tasks {
		if t.State != Unknown {
			retryable = append(retryable, t)
		} else if t.isDone(ctx) {
			t.setState(Completed, nil)
		}
	}
	err := b.verifySources(ctx, retryable)
	b.tasks = withoutFailed(retryable)
	return err
}

// checkProtections checks the items against the current real paths of b.Protect.
func (b *Batch) checkProtections() error {
	resolved := Request{Items: b.Items}
	for _, path := range b.Protect {
		if target, err := policy.RealPath(string(path)); err == nil {
			resolved.Protect = append(resolved.Protect, Path(target))
		}
	}
	return checkOverlaps(resolved, b.options.FoldCase)
}

// verifySources fails each task whose source no longer matches its stored digest.
func (b *Batch) verifySources(ctx context.Context, tasks []*task) error {
	if err := b.scanSources(ctx, tasks, false); err != nil {
		return err
	}
	for _, t := range tasks {
		if t.getFailure() == nil && digestTree(t.entries) != t.Observed {
			t.fail(newChangedError(string(t.Path)))
		}
		if err := t.getFailure(); err != nil {
			t.setState(Failed, err)
		} else {
			t.setState(Pending, nil)
		}
	}
	return nil
}

func newChangedError(path string) error {
	return api.Errorf(api.RevisionConflict, "%s has changed since the batch observed it", path)
}

// isDone checks the postcondition of an item whose outcome is unknown.
func (t *task) isDone(ctx context.Context) bool {
	if t.Op != Copy && !isAbsent(string(t.Path)) {
		return false
	}
	if t.Op == Remove {
		return true
	}
	var err error
	t.entries, err = listTree(ctx, string(t.To), t.Entries)
	t.fail(err)
	forEachEntry(ctx, []*task{t}, func(_ *task, e *entry) error { return e.computeID(false) })
	return t.getFailure() == nil && digestTree(t.entries) == t.Observed
}

func (e *Engine) claim(client, id string, options Options) (*Batch, error) {
	key := formatManifestKey(client, id)
	if _, busy := e.busy.LoadOrStore(key, nil); busy {
		return nil, api.Errorf(api.Busy, "batch %q is running", id)
	}
	b := &Batch{engine: e, options: options, preserver: e.history.Store().NewPreserver()}
	b.closers = []func(){func() { e.busy.Delete(key) }, e.history.Store().Pin()}
	return b, nil
}

// Close releases the batch's locks.
func (b *Batch) Close() {
	for _, release := range b.closers {
		release()
	}
	b.closers = nil
}

func (b *Batch) closeOnError(err error) (*Batch, error) {
	if err != nil {
		b.Close()
		return nil, err
	}
	return b, nil
}

// lock authorizes the source and destination of every task, and locks those that
// change. A copy's source needs no lock, since the copy is verified by hash.
func (b *Batch) lock(ctx context.Context) error {
	if err := b.options.Authorize(listAccesses(b.tasks, false)); err != nil {
		return err
	}
	tx, err := b.engine.history.Lock(ctx, listChangedPaths(b.tasks)...)
	if err == nil {
		b.closers = append(b.closers, tx.Unlock)
	}
	return err
}

// listAccesses yields the accesses of tasks to their sources and destinations or, if
// recursive, to every entry and new directory.
func listAccesses(tasks []*task, recursive bool) iter.Seq[Access] {
	needs := map[Op]policy.Permission{Copy: policy.Read, Move: policy.Read | policy.Delete, Remove: policy.Delete}
	return func(yield func(Access) bool) {
		for _, t := range tasks {
			from, to := string(t.Path), string(t.To)
			yieldPair := func(e *entry, mode fs.FileMode) bool {
				return yield(Access{needs[t.Op], e.path, t.Item, mode}) &&
					(to == "" || yield(Access{policy.Write, t.relocate(e, to), t.Item, mode}))
			}
			if !recursive && !yieldPair(&entry{path: from}, 0) {
				return
			}
			for i := 0; recursive && i < len(t.entries); i++ {
				if !yieldPair(&t.entries[i], t.entries[i].info.Mode().Type()) {
					return
				}
			}
			for _, dir := range t.parents {
				if !yield(Access{policy.Write, dir, t.Item, fs.ModeDir}) {
					return
				}
			}
		}
	}
}

// scanSources lists, authorizes and hashes the tasks' sources. If the batch is to run,
// it also stores the content that they remove. An error fails its task and, if strict,
// the batch.
func (b *Batch) scanSources(ctx context.Context, tasks []*task, strict bool) error {
	b.reportProgress("checking")
	remaining, parents := maxEntries, parentCache{}
	for _, t := range tasks {
		t.fail(t.validate(ctx, remaining, parents))
		remaining -= len(t.entries)
		if t.getFailure() == nil && t.removesSource() {
			t.fail(t.planPreservation(b.preserver))
		}
		if strict && t.getFailure() != nil {
			return t.buildBatchError()
		}
	}
	if err := b.options.Authorize(listAccesses(withoutFailed(tasks), true)); err != nil {
		return err
	}
	if err := b.authorizeLosses(withoutFailed(tasks)); err != nil {
		return err
	}
	b.closers = slices.Insert(b.closers, 0, func() { b.dropSharedLinks(tasks) })
	forEachEntry(ctx, tasks, func(t *task, e *entry) error {
		if t.removesSource() && t.unsavedReason == "" && b.options.Call != nil {
			if err := e.preserve(b.engine.history.Store()); err != nil {
				return err
			}
		}
		return e.computeID(t.copiesSource())
	})
	for _, t := range tasks {
		if strict && t.getFailure() != nil {
			return t.buildBatchError()
		}
	}
	return ctx.Err()
}

// authorizeLosses authorizes the removals that cannot be preserved. A move loses no content.
func (b *Batch) authorizeLosses(tasks []*task) error {
	var paths []string
	for _, t := range tasks {
		if t.Op == Remove && t.unsavedReason != "" {
			paths = append(paths, string(t.Path))
		}
	}
	if paths == nil || b.options.Call == nil {
		return nil
	}
	return b.options.AuthorizeUnrestorable(paths)
}

// dropSharedLinks deletes history's hard links to the files that tasks did not remove.
func (b *Batch) dropSharedLinks(tasks []*task) {
	for _, t := range tasks {
		for _, e := range t.entries {
			if !e.isLinked {
				continue
			}
			if err := b.engine.history.Store().Links.DropShared(e.savedID); err != nil {
				slog.Warn("cannot unlink a file from history; the next start copies it", "path", e.path, "error", err)
			}
		}
	}
}

// buildBatchError returns the task's error as an error of the batch.
func (t *task) buildBatchError() error {
	cause := api.AsError(t.getFailure())
	return api.Errorf(api.Code(cause.GetCode()), "operation %d: %s", t.index+1, cause.GetMessage()).Next("%s", cause.GetNextAction())
}

func (b *Batch) reportProgress(phase string) {
	if b.options.Progress != nil {
		b.options.Progress(phase)
	}
}

// Preview returns what running the batch would change.
func (b *Batch) Preview() history.Step {
	steps := make([]history.Step, len(b.tasks))
	for i, t := range b.tasks {
		steps[i] = t.buildStep(b.options.Umask)
	}
	return mergeSteps(steps)
}

// Save stores the batch as a plan, for [Engine.Reopen].
func (b *Batch) Save() error { return b.engine.save(b.Manifest) }
