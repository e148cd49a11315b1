package workspace

import (
	"context"
	"errors"
	"slices"
	"time"

	"belay/internal/batch"
	"belay/internal/external"
	"belay/internal/history"
	"belay/internal/snapshot"
)

// recorders are the history and the engines that append to it. They start
// together, because crash recovery involves all of them.
type recorders struct {
	history  *history.History
	snapshot *snapshot.Snapshot
	batches  *batch.Engine
	edits    *external.Recorder
}

func (r recorders) Close() error { return errors.Join(r.snapshot.Close(), r.history.Close()) }

// History returns the workspace's history, recovering it on first use. It contains the changes of
// every command that has ended, and the external edits that were made but not ended.
func (w *Workspace) History() (*history.History, error) {
	r, err := w.recorders.get(w, w.startRecorders)
	if err == nil {
		r.snapshot.WaitForRecords()
		r.edits.Reconcile(context.Background())
	}
	return r.history, err
}

// ClaimableHistory is [Workspace.History] for claiming a call ID. It does not wait for commands' changes.
func (w *Workspace) ClaimableHistory() (*history.History, error) {
	r, err := w.recorders.get(w, w.startRecorders)
	if err == nil {
		r.edits.Reconcile(context.Background())
	}
	return r.history, err
}

// ExternalEdits returns the recorder of other programs' edits.
func (w *Workspace) ExternalEdits() (*external.Recorder, error) {
	r, err := w.recorders.get(w, w.startRecorders)
	return r.edits, err
}

// Snapshot returns the recorder of the workspace's commands.
func (w *Workspace) Snapshot() (*snapshot.Snapshot, error) {
	r, err := w.recorders.get(w, w.startRecorders)
	return r.snapshot, err
}

// Batches returns the engine of the workspace's batches.
func (w *Workspace) Batches() (*batch.Engine, error) {
	r, err := w.recorders.get(w, w.startRecorders)
	return r.batches, err
}

const (
	// baselineDelay prevents the undo baseline from competing with the first response.
	baselineDelay = 500 * time.Millisecond
	// indexWaitTimeout bounds the wait for the search index, a low-priority task that the baseline would starve.
	indexWaitTimeout = time.Minute
)

// PrepareUndo schedules the undo baseline in the background, so that the first
// command outside the sandbox need not wait for it. Calls after the first have no effect.
func (w *Workspace) PrepareUndo() {
	w.prepareOnce.Do(func() {
		time.AfterFunc(baselineDelay, func() {
			ctx, cancel := context.WithTimeout(context.Background(), indexWaitTimeout)
			defer cancel()
			if index, err := w.Search(); err == nil {
				index.Wait(ctx)
			}
			release, err := w.Acquire(nil)
			if err != nil {
				return
			}
			defer release()
			if s, err := w.Snapshot(); err == nil { // the first call that needs it reports a failure
				s.Start()
			}
		})
	})
}

func (w *Workspace) startRecorders() (r recorders, err error) {
	trees, err := w.loadTrees()
	if err != nil {
		return r, err
	}
	const mebibyte = 1 << 20
	r.history, err = history.Open(history.Options{
		Dir: w.Dir, Root: w.Roots[0], Audit: w.options.Audit,
		MaxSize: func() int64 { return int64(w.loadSettings().Undo.HistoryMB) * mebibyte },
	})
	if err != nil {
		return r, err
	}
	limits := w.loadSettings().Undo
	r.snapshot = snapshot.New(snapshot.Options{
		Dir: w.Dir, History: r.history, Exclude: w.options.StateDir,
		Roots: selectOutermost(trees.roots, nil), GitDirs: trees.gitDirs,
		Limits: snapshot.Limits{TotalBytes: int64(limits.BaselineMB) * mebibyte, IgnoredBytes: int64(limits.IgnoredMB) * mebibyte},
	})
	r.batches = batch.New(w.Dir, r.history, r.snapshot.Changing)
	if r.edits, err = external.Open(w.Dir, r.history, r.snapshot.Changing); err != nil {
		return recorders{}, errors.Join(err, r.Close())
	}
	if err := r.start(scriptRecovery{r.history, w.options.Audit, w.ID, slices.Concat(trees.roots, trees.gitDirs)}); err != nil {
		return recorders{}, errors.Join(history.ClassifyError(err), r.Close())
	}
	return r, nil
}

// start recovers the calls that a crash interrupted, and starts the history. If
// it fails, those calls stay in the journal for the next attempt.
func (r recorders) start(scripts scriptRecovery) error {
	calls := r.history.ListInterrupted()
	// Batches are recovered first, so that their changes are not attributed to a command.
	if err := r.batches.Recover(calls); err != nil {
		return err
	}
	if err := r.snapshot.Recover(calls); err != nil {
		return err
	}
	r.history.Start(r.snapshot)
	headers := make([]history.Header, len(calls))
	for i, call := range calls {
		headers[i] = call.Header()
	}
	for _, call := range slices.Backward(calls) {
		if call.Header().Atomic {
			call.EndRolledBack(scripts.rollBack(call.Header(), headers))
		}
	}
	return nil
}
