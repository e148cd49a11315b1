package snapshot

import (
	"context"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	"belay/api"
	"belay/internal/history"
	"belay/internal/history/store"
	"belay/internal/history/undo"
)

const (
	// previewThreshold is the duration after which a concurrent change by another process is likely.
	// Undoing an inferred record that spans longer requires a preview.
	previewThreshold = 10 * time.Second
	// Above either limit, End returns before the command's new files are read.
	maxInlineWrites = 256
	maxInlineBytes  = 1 << 20
)

// A Recording collects the changes of one command.
type Recording struct {
	snapshot   *Snapshot
	call       *history.Call
	callKey    string
	startTime  time.Time
	isBrokered bool
	hasWrites  atomic.Bool

	// These fields are used only for an inferred recording. snapshot.updateMu guards hasStarted, and
	// snapshot.writes.mu isJournaledAsInferred.
	overQuotaDirs         []string
	hasStarted            bool
	isJournaledAsInferred bool

	// These fields are used only for a brokered recording, by its broker or with snapshot.writes.mu held.
	approveLoss           func(path, reason string) error
	approvedLosses        map[string]bool
	roots                 rootIdentities
	preserver             *store.Preserver
	syncTime              time.Duration
	isJournaledAsUnsynced bool
	inFlight              []preparedWrite
	openedFile            *openFile
	hasEnded              bool

	// snapshot.writes.mu guards result and err if isBrokered, and snapshot.updateMu otherwise.
	result Result
	err    error
}

// A Result describes what a command changed.
type Result struct {
	// Changes has one change for each path whose final state differs. Their IDs may be missing.
	Changes []history.Change
	// Unrestorable lists the changed paths whose content could not be stored.
	Unrestorable []undo.SkippedPath
	// Inferred means that the command had no broker, so Changes may include concurrent changes by other
	// processes.
	Inferred bool
}

func (s *Snapshot) newRecording(call *history.Call, isBrokered bool) *Recording {
	return &Recording{
		snapshot: s, call: call, callKey: formatCallKey(call), startTime: time.Now(), isBrokered: isBrokered,
		approvedLosses: map[string]bool{}, preserver: s.history.Store().NewPreserver(),
	}
}

// BeginBrokered starts recording into call, which must have begun, a command whose broker will use the
// result as its Recorder. It does not wait for the baseline. If a file cannot be preserved, the system
// call that would destroy it fails unless approveLoss returns nil for the top-level path that contains it.
func (s *Snapshot) BeginBrokered(call *history.Call, approveLoss func(path, reason string) error) *Recording {
	if len(s.activity.listRecordings()) > 0 {
		s.flushSteps()
	}
	r := s.newRecording(call, true)
	r.approveLoss, r.roots = approveLoss, s.scope.identifyRoots()
	s.activity.addRecording(r)
	s.refreshTimer.Reset(minRefreshInterval)
	s.resetIdleTimer()
	return r
}

// BeginInferred starts recording into call, which must have begun, a command without a broker. When it
// returns, the baseline is durable and the command may start. It first calls [Snapshot.Wait] with report.
func (s *Snapshot) BeginInferred(ctx context.Context, call *history.Call, report func(Progress)) (*Recording, error) {
	if err := s.Wait(ctx, report); err != nil {
		return nil, err
	}
	s.writes.flush()
	s.updateMu.Lock()
	defer s.updateMu.Unlock()
	// Register r before the update: a call that finishes changing files from now on must wait for
	// updateMu, or its changes could be attributed to the command.
	r := s.newRecording(call, false)
	s.activity.addRecording(r)
	err := s.syncBaselineLocked()
	if err == nil {
		err = s.writes.journalInferred(r)
	}
	if err != nil {
		s.activity.removeRecording(r)
		return nil, api.Errorf(api.CodeOf(err), "the command was not run, because the undo baseline could not be saved: %v", err)
	}
	r.startTime, r.hasStarted = time.Now(), true
	r.overQuotaDirs = s.baseline.listOverQuotaDirs()
	return r, nil
}

// OverQuotaDirs returns the directories with files that are not ignored but exceeded the quota when an
// inferred recording began.
func (r *Recording) OverQuotaDirs() []string { return r.overQuotaDirs }

// Abort replaces [Recording.End] if the command was not started.
func (r *Recording) Abort() { r.snapshot.activity.removeRecording(r) }

// End records the remaining changes. Call it exactly once, after all of the command's processes have
// exited. An error means that the record is not yet durable; the result is still valid.
func (r *Recording) End() (result Result, err error) {
	if r.isBrokered {
		result, err = r.endBrokered()
	} else {
		result, err = r.endInferred()
	}
	return Result{history.ComputeNetChanges(result.Changes), deduplicateByPath(result.Unrestorable), !r.isBrokered}, err
}

func (r *Recording) endInferred() (Result, error) {
	s := r.snapshot
	s.writes.flush()
	s.updateMu.Lock()
	defer s.updateMu.Unlock()
	if err := s.recordChangesLocked(); err != nil {
		skipped := undo.SkippedPath{Path: s.scope.sources[0].tree.Root(), Reason: "the scan for changes failed: " + err.Error()}
		r.addStepsLocked([]history.Step{{Unrestorable: []undo.SkippedPath{skipped}}})
	}
	// If no such command is running, the next BeginInferred writes the log.
	if s.activity.removeRecording(r); s.activity.hasInferredRecording() {
		s.writeLogLocked()
	}
	return r.result, r.err
}

func (r *Recording) endBrokered() (Result, error) {
	s, ws := r.snapshot, r.snapshot.writes
	if !r.hasWrites.Load() {
		s.activity.removeRecording(r)
		return Result{}, nil
	}
	s.flushInferredSteps()
	ws.mu.Lock()
	r.hasEnded = true
	r.recordMovedRootsLocked()
	if len(s.activity.listRecordings()) > 1 || !ws.isLargeLocked() {
		defer ws.mu.Unlock()
		ws.flushLocked()
		s.activity.removeRecording(r)
		return r.result, r.err
	}
	result, err := r.result, r.err
	result.Changes, result.Unrestorable = slices.Clone(result.Changes), slices.Clone(result.Unrestorable)
	for _, step := range ws.previewLocked(r) {
		result.add(step)
	}
	release, done := r.call.Retain(), make(chan struct{})
	s.deferredFlush.Store(&done)
	s.activity.removeRecording(r)
	go func() { // retains ws.mu, so that no command changes a file before it is read
		defer close(done)
		defer ws.mu.Unlock()
		ws.flushLocked()
		if err := release(); err != nil || r.err != nil {
			slog.Warn("a command's record is not durable; the next sync retries", "call", r.call.Header().ID, "add", r.err, "end", err)
		}
	}()
	return result, err
}

// isLargeLocked reports whether reading the changed files would delay a reply noticeably.
func (ws *writeSet) isLargeLocked() bool {
	if len(ws.byPath) > maxInlineWrites {
		return true
	}
	var totalBytes int64
	for path := range ws.byPath {
		totalBytes += newEntry(statPath(path)).Size
	}
	return totalBytes > maxInlineBytes
}

// WaitForRecords blocks until history has the changes of every command that has ended.
func (s *Snapshot) WaitForRecords() {
	if done := s.deferredFlush.Load(); done != nil {
		<-*done
	}
}

// Changing declares that another call will change paths and their descendants until done is
// called. It ends the current step of each running command, so that the call's changes are not
// attributed to them.
func (s *Snapshot) Changing(paths []string) (done func()) {
	s.flushSteps()
	s.activity.countExternalPaths(paths, +1)
	return func() {
		s.flushSteps()
		s.activity.countExternalPaths(paths, -1)
	}
}

// flushSteps ends the current step of every running command.
func (s *Snapshot) flushSteps() {
	s.flushInferredSteps()
	s.writes.flush()
}

func (ws *writeSet) flush() {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	ws.flushLocked()
}

func (r *Recording) addStepsLocked(steps []history.Step) {
	for _, step := range steps {
		step.Inferred = !r.isBrokered
		step.NeedsPreview = step.Inferred && time.Since(r.startTime) > previewThreshold
		r.result.add(step)
		if err := r.call.AddStep(step); err != nil {
			r.err = err
		}
	}
}

func (r *Result) add(step history.Step) {
	r.Changes = append(r.Changes, step.Changes...)
	r.Unrestorable = append(r.Unrestorable, step.Unrestorable...)
}
