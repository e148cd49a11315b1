// Package snapshot records what commands change, so that history can undo them.
//
// A command with a broker is recorded exactly. The broker reports each system call before it performs
// it, and the write set then preserves the content that the call would destroy:
//
//	recording := s.BeginBrokered(call, approveLoss)
//	// start the command with recording as its broker.Recorder, and wait until its processes have exited
//	result, err := recording.End()
//
// The changes of any other command are inferred from the baseline: an entry for every path in the
// workspace, with the contents in history's store. It is durable before such a command starts, and the
// difference afterwards is the command's record.
//
// Invariant: every path that a command changes is either in its record or reported as unrestorable.
package snapshot

import (
	"context"
	"errors"
	"log/slog"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"belay/internal/fstree"
	"belay/internal/history"
)

// Options configure a Snapshot.
type Options struct {
	// Dir is the real path of the workspace's state directory.
	Dir     string
	History *history.History
	// Roots are the trees of the workspace's roots, and GitDirs those of git dirs outside the roots.
	// No tree may contain another.
	Roots, GitDirs []*fstree.Tree
	// Exclude is a directory that is never recorded: belay's state directory, if a root contains it.
	Exclude string
	Limits  Limits
}

// A Snapshot is the baseline of one workspace and the commands that are being
// recorded against it. It is safe for concurrent use.
type Snapshot struct {
	history  *history.History
	limits   Limits
	writes   *writeSet
	scope    *scope
	activity activityTracker
	git      gitRules

	ctx                     context.Context
	cancel                  context.CancelFunc
	ready                   chan struct{} // closed when the first update has finished
	startOnce               sync.Once
	refreshTimer, idleTimer *time.Timer
	deferredFlush           atomic.Pointer[chan struct{}] // closed when the flush that End deferred has finished

	// updateMu guards baseline, log and loaded. It is held for a whole update, from the scan until the
	// steps are recorded. Lock it before writes.mu and activity.mu.
	updateMu sync.RWMutex
	baseline baseline
	log      log
	loaded   bool
}

// New returns a workspace's Snapshot. It does no I/O. Register it with options.History before any
// other use.
func New(options Options) *Snapshot {
	recorded := newScope(options)
	s := &Snapshot{
		history:  options.History,
		limits:   options.Limits,
		ready:    make(chan struct{}),
		log:      log{path: filepath.Join(options.Dir, logFile)},
		scope:    recorded,
		activity: activityTracker{externalPaths: map[string]int{}},
		git:      gitRules{history: options.History},
		baseline: baseline{scope: recorded, store: options.History.Store(), quota: quota{limits: options.Limits}},
	}
	s.baseline.reset()
	s.writes = newWriteSet(s, filepath.Join(options.Dir, "writes"))
	s.refreshTimer, s.idleTimer = newStoppedTimer(s.refreshInBackground), newStoppedTimer(s.unloadBaseline)
	s.ctx, s.cancel = context.WithCancel(context.Background())
	return s
}

// Start begins the first update of the baseline in the background. Later calls do nothing.
func (s *Snapshot) Start() {
	s.startOnce.Do(func() {
		go func() {
			defer close(s.ready)
			if err := s.history.Store().Links.BreakShared(); err != nil {
				slog.Warn("cannot copy a file that history shares with the workspace", "error", err)
			}
			if err := s.syncBaseline(); err != nil && s.ctx.Err() == nil {
				slog.Warn("cannot build the undo baseline; retrying before the next command", "error", err)
			}
		}()
	})
}

// Close stops work in the background. Every recording must have ended.
func (s *Snapshot) Close() error {
	s.cancel()
	s.startOnce.Do(func() { close(s.ready) })
	<-s.ready
	s.updateMu.Lock()
	defer s.updateMu.Unlock()
	s.refreshTimer.Stop()
	s.idleTimer.Stop()
	s.writes.mu.Lock()
	defer s.writes.mu.Unlock()
	s.writes.files.closeWatcherLocked()
	s.writes.journal.close()
	return s.log.close()
}

// peekBaseline returns the baseline's entry for path, or the zero entry if the baseline is in use.
func (s *Snapshot) peekBaseline(path string) entry {
	if !s.updateMu.TryRLock() {
		return entry{}
	}
	defer s.updateMu.RUnlock()
	return s.baseline.entries[path]
}

// progressInterval is the time between calls of the report function of [Snapshot.Wait].
const progressInterval = 250 * time.Millisecond

// Wait calls Start and blocks until the first update has finished. Meanwhile it calls report, if that
// is not nil.
func (s *Snapshot) Wait(ctx context.Context, report func(Progress)) error {
	s.Start()
	for {
		select {
		case <-s.ready:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(progressInterval):
			if report != nil {
				report(s.baseline.progress.load())
			}
		}
	}
}

// syncBaseline updates the baseline and makes it durable.
func (s *Snapshot) syncBaseline() error {
	s.updateMu.Lock()
	defer s.updateMu.Unlock()
	return s.syncBaselineLocked()
}

func (s *Snapshot) syncBaselineLocked() error {
	if err := s.recordChangesLocked(); err != nil {
		return err
	}
	// Close cancels capture, and the files that it skipped must not be logged as unreadable.
	if err := s.ctx.Err(); err != nil {
		return err
	}
	return errors.Join(s.log.write(&s.baseline), s.baseline.checkSaved())
}

// loadBaselineLocked reads the log, unless the baseline is already in memory.
func (s *Snapshot) loadBaselineLocked() error {
	s.resetIdleTimer()
	if s.loaded {
		return nil
	}
	err := s.log.load(&s.baseline)
	s.loaded = err == nil
	return err
}
