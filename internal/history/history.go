// Package history records every call that changes a workspace, so that it can be
// listed, undone, and replayed to a retry instead of being executed twice.
//
// No file changes before its old and new bytes are durable here, and a transaction is
// atomic. Calls are appended to a journal, and flushed in the background to a Git
// repository with one ref for each. History is append-only: an undo is recorded like
// any other call.
//
// A typical transaction:
//
//	call, previous, err := h.Claim(ctx, header)
//	tx, err := h.Lock(ctx, path)
//	defer tx.Unlock()
//	file, err := tx.Read(path)
//	err = tx.Write(path, edited(file.Data))
//	err = tx.Commit(ctx, call, reply)
//	err = call.SaveReply(ctx, reply)
package history

import (
	"context"
	"errors"
	"sync"

	"golang.org/x/sync/semaphore"

	"belay/api"
	"belay/internal/audit"
	"belay/internal/disk"
	"belay/internal/history/fstx"
	"belay/internal/history/store"
	"belay/internal/history/undo"
)

// DefaultMaxBytes is the default for Options.MaxSize.
const DefaultMaxBytes = 5 << 30

// Options configure a History.
type Options struct {
	// Dir is the real path of the workspace's state directory.
	Dir string
	// Root is the workspace's first root. Paths inside it are stored relative to it.
	Root string
	// Audit, which may be nil, receives the audit records that only the journal has
	// after a crash.
	Audit *audit.Log
	// MaxSize returns the size in bytes above which old versions of ignored files
	// expire. If it is nil, the limit is DefaultMaxBytes.
	MaxSize func() int64
}

// A Recorder records what commands change, concurrently with transactions and
// in the same store. The implementation is snapshot.Snapshot.
type Recorder interface {
	// Changing is called with a transaction's paths locked, before it changes
	// them; done is called afterwards.
	Changing(paths []string) (done func())
	// MarkLive calls mark for each blob that garbage collection must retain
	// although no record refers to it.
	MarkLive(mark func(store.ID)) error
	undo.Reviewer
}

// NopRecorder is the [Recorder] of a history in which no commands are recorded.
type NopRecorder struct{}

// Changing does nothing.
func (NopRecorder) Changing([]string) func() { return func() {} }

// MarkLive marks no blob.
func (NopRecorder) MarkLive(func(store.ID)) error { return nil }

// Equivalent returns false.
func (NopRecorder) Equivalent(string, State, State) bool { return false }

// ReviewUndo accepts every change.
func (NopRecorder) ReviewUndo([]Change, undo.ContentReader) undo.Verdict { return undo.Verdict{} }

// A History is the history of one workspace. One process at a time may open it.
//
// Lock order: undoSemaphore, archive.mu, journal.syncMu, journal.mu.
type History struct {
	options  Options
	stateDir stateDir
	paths    pathCodec
	store    *store.Store
	journal  *journal
	archive  *archive
	finder   finder
	locks    fstx.LockTable
	recorder Recorder

	// undoSemaphore serializes undo and prune, so that two undos revert two
	// different calls. It guards previewed.
	undoSemaphore *semaphore.Weighted
	previewed     map[preview]bool

	stop       context.CancelFunc
	background sync.WaitGroup
}

// Open opens or creates a workspace's history, and completes or rolls back every
// transaction that a crash interrupted. Its cost is independent of the history's
// size. [History.Start] must follow.
func Open(options Options) (h *History, err error) {
	if options.MaxSize == nil {
		options.MaxSize = func() int64 { return DefaultMaxBytes }
	}
	h = &History{
		options: options, stateDir: stateDir{path: options.Dir}, paths: pathCodec{options.Root},
		recorder: NopRecorder{}, undoSemaphore: semaphore.NewWeighted(1), previewed: map[preview]bool{}, stop: func() {},
	}
	if h.store, err = store.Open(GetRepositoryDir(options.Dir)); err != nil {
		return nil, ClassifyError(err)
	}
	if h.stateDir.handle, err = disk.OpenDir(options.Dir); err != nil {
		return nil, errors.Join(err, h.store.Close())
	}
	h.journal = newJournal(h.stateDir, h.paths, h.store)
	h.archive = &archive{dir: options.Dir, paths: h.paths, store: h.store}
	h.finder = finder{h.journal, h.archive}
	if err = h.archive.openCatalog(); err == nil {
		err = h.recoverJournal()
	}
	if err != nil {
		return nil, errors.Join(ClassifyError(err), h.closeFiles())
	}
	return h, nil
}

// Start ends the [History.ListInterrupted] calls, except atomic scripts, and starts
// flushing the journal in the background.
func (h *History) Start(recorder Recorder) {
	h.recorder = recorder
	h.endInterrupted()
	ctx, stop := context.WithCancel(context.Background())
	h.stop = stop
	h.background.Go(func() { h.flushInBackground(ctx) })
	h.journal.notifyFlusher()
}

// Close flushes the journal, so that Git can read every finished call, and closes all
// files.
func (h *History) Close() error {
	h.stop()
	h.background.Wait()
	return errors.Join(h.Flush(), h.closeFiles())
}

func (h *History) closeFiles() error {
	return errors.Join(h.store.Close(), h.stateDir.handle.Close(), h.journal.close())
}

// Store returns the object store that contains the blobs of records.
func (h *History) Store() *store.Store { return h.store }

// ReadBlob returns the content of a recorded state, or [store.ErrMissing] if it was
// never stored, has expired, or is stored only as a hard link.
func (h *History) ReadBlob(id store.ID) ([]byte, error) {
	if data, found := h.journal.lookupBlob(id); found {
		return data, nil
	}
	return h.store.Read(id)
}

// ClassifyError converts the errors of package store to [api.CorruptState], and
// returns any other error unchanged.
func ClassifyError(err error) error {
	if errors.Is(err, store.ErrCorrupt) || errors.Is(err, store.ErrMissing) || errors.Is(err, store.ErrRefMoved) {
		return api.Errorf(api.CorruptState, "%v", err)
	}
	return err
}
