// Package workspace finds and opens workspaces: sets of root directories, each
// with an id, a directory in the state directory, and the engines that work on it.
//
// A daemon has one Workspace for each id, so every session shares its
// history, locks and index. Opening one is cheap: engines start on first use.
// One that no call or job has acquired is closed when idle.
package workspace

import (
	"errors"
	"io"
	"slices"
	"sync"

	"belay/internal/disk"
	"belay/internal/search"
)

// A Workspace is one or more root directories with one history.
type Workspace struct {
	ID string
	// Roots are real paths. Relative paths are resolved against the first.
	Roots []string
	// Dir is the workspace's subdirectory of the state directory.
	Dir string

	options      Options
	rootIdentity disk.Identity // of Roots[0] when the workspace was opened
	usage        usage
	trees        engine[treeCache]
	search       engine[*search.Engine]
	recorders    engine[recorders]
	prepareOnce  sync.Once

	mu      sync.Mutex  // guards the fields below
	started []io.Closer // engines, oldest first
	closed  bool
}

var errRootReplaced = errors.New("the root directory was replaced")

// checkRoot fails if the first root is missing, or is no longer the directory that was opened.
func (w *Workspace) checkRoot() error {
	current, err := disk.Identify(w.Roots[0])
	if err == nil && w.rootIdentity.IsDistinct(current) {
		return errRootReplaced
	}
	return err
}

// OnClose registers release, which frees what another package caches for w. If w is closed, it calls release now.
func (w *Workspace) OnClose(release func()) {
	w.mu.Lock()
	closed := w.closed
	if !closed {
		w.started = append(w.started, closerFunc(release))
	}
	w.mu.Unlock()
	if closed {
		release()
	}
}

type closerFunc func()

func (f closerFunc) Close() error {
	f()
	return nil
}

// Close stops the engines, each before those that it depends on.
func (w *Workspace) Close() error {
	w.mu.Lock()
	started := w.started
	w.started, w.closed = nil, true
	w.mu.Unlock()
	var errs []error
	for _, engine := range slices.Backward(started) {
		errs = append(errs, engine.Close())
	}
	return errors.Join(errs...)
}

// An engine is a part of a workspace that starts on first use. If that fails,
// for example on a full disk, the next call retries.
type engine[T io.Closer] struct {
	mu      sync.Mutex // guards the fields below
	value   T
	running bool
}

func (e *engine[T]) get(w *Workspace, start func() (T, error)) (zero T, err error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.running {
		return e.value, nil
	}
	if w.isClosed() {
		return zero, newClosedError()
	}
	value, err := start()
	if err != nil {
		return zero, err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.closed {
		return zero, errors.Join(newClosedError(), value.Close())
	}
	w.started = append(w.started, value)
	e.value, e.running = value, true
	return value, nil
}

func (w *Workspace) isClosed() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.closed
}
