package snapshot

import (
	"cmp"
	"path/filepath"
	"slices"
	"time"

	"belay/internal/disk"
	"belay/internal/fstree"
	"belay/internal/history"
	"belay/internal/history/undo"
)

// commandTool is the tool whose calls are recorded here.
const commandTool = "run"

// Recover adds the changes of the commands in calls, which a crash interrupted, to their records. Call
// it once, before any recording.
func (s *Snapshot) Recover(calls []*history.Call) error {
	s.writes.mu.Lock()
	journaled, err := s.writes.journal.load()
	s.writes.mu.Unlock()
	if err != nil {
		return err
	}
	var inferred []*Recording
	brokered := map[string]*Recording{}
	for _, call := range calls {
		switch key := formatCallKey(call); {
		case call.Header().Tool != commandTool:
		case journaled.inferredCalls[key] || !journaled.exists: // the first format had only the baseline
			inferred = append(inferred, s.newRecording(call, false))
		default:
			brokered[key] = s.newRecording(call, true)
		}
	}
	s.writes.restore(journaled, brokered)
	if err := s.recoverInferred(inferred, calls); err != nil {
		return err
	}
	s.writes.mu.Lock()
	defer s.writes.mu.Unlock()
	s.writes.flushLocked()
	for key, r := range brokered {
		if journaled.unsyncedCalls[key] && journaled.modTime < getBootTime().UnixNano() {
			skipped := undo.SkippedPath{Path: s.scope.sources[0].tree.Root(), Reason: "the system stopped during the command, and its last changes may be unrecorded"}
			r.addStepsLocked([]history.Step{{Unrestorable: []undo.SkippedPath{skipped}}})
		}
	}
	if s.writes.journal.file == nil {
		_ = s.writes.resetJournalLocked() // a later step retries; history must open on a full disk
	}
	return nil
}

// restore adds the journaled writes of recordings, by call key, to the write set. A change that may be
// from after the crash is attributed to another process.
func (ws *writeSet) restore(journaled journalContents, recordings map[string]*Recording) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	for _, record := range journaled.records {
		w := &record.write
		if w.owner = recordings[record.callKey]; w.owner == nil || !ws.snapshot.scope.containsPath(w.path) {
			continue
		}
		if w.metadata.Inode != 0 {
			_ = disk.Remove(disk.GetLinkCopyPath(w.path)) // exists only if the crash interrupted breakHardLinkLocked
		}
		w.owner.hasEnded, w.isShared = true, record.flags&sharedFlag != 0
		stat := newEntry(statPath(w.path)).FileStat
		switch isOpen, isInFlight := record.flags&openFlag != 0, record.flags&inFlightFlag != 0; {
		case isSameVersion(stat, w.last):
		case isOpen && stat.Inode == w.last.Inode && stat.Changed < journaled.modTime,
			isInFlight && (stat.Inode == 0 || stat.Mode.IsDir()),
			(isOpen || isInFlight) && !w.before.exists && stat.Mode.IsRegular() && stat.Size == 0: // an empty new file contains nobody's work
			w.last = stat
		case isOpen || isInFlight:
			w.isShared = true
		}
		ws.addLocked(w)
	}
}

// recoverInferred attributes the changes since the last durable baseline to recordings. calls are all
// interrupted calls.
func (s *Snapshot) recoverInferred(recordings []*Recording, calls []*history.Call) error {
	if len(recordings) == 0 {
		return nil
	}
	s.updateMu.Lock()
	defer s.updateMu.Unlock()
	if err := s.loadBaselineLocked(); err != nil || !s.log.exists() {
		return err // without a baseline, no command was started
	}
	var recordedSteps []history.Step
	for _, call := range calls {
		recordedSteps = append(recordedSteps, call.Steps()...)
	}
	s.baseline.replaySteps(recordedSteps)
	defer s.baseline.store.Pin()()
	differences, err := s.baseline.update(s.ctx)
	if err != nil {
		return err
	}
	byRecording := s.attributeDifferences(differences, recordings)
	for _, r := range recordings {
		for _, step := range s.buildSteps(byRecording[r], differences) {
			step.Inferred, step.NeedsPreview = true, !allChangedSoonAfter(r.call.Header().Time, step.Changes)
			_ = r.call.AddStep(step) // history retains the step in memory if the write fails
		}
	}
	return nil
}

// replaySteps applies steps that are in history but may be missing from the log, so that no change is
// recorded twice.
func (b *baseline) replaySteps(steps []history.Step) {
	slices.SortFunc(steps, func(x, y history.Step) int { return cmp.Compare(x.Sequence, y.Sequence) })
	for _, step := range steps {
		for _, change := range step.Changes {
			e := b.entries[change.Path]
			if e.toState() != change.Before || change.Before == change.After || change.From != "" {
				continue
			}
			e.FileStat = fstree.FileStat{Mode: change.After.Mode.FileMode(), Size: change.After.Size}
			e.exists, e.id = change.After.Exists(), change.After.ID
			b.putEntry(change.Path, e)
			b.unlogged[change.Path] = struct{}{}
		}
	}
}

// allChangedSoonAfter reports whether every change occurred within previewThreshold after start.
// Otherwise it may be a user's change from while the daemon was down.
func allChangedSoonAfter(start time.Time, changes []history.Change) bool {
	changeTimes := map[string]time.Time{}
	for _, change := range changes {
		if change.Before == change.After {
			continue
		}
		if age := getChangeTime(change.Path, changeTimes).Sub(start); age < -maxTimestampLag || age > previewThreshold {
			return false
		}
	}
	return true
}

// getChangeTime returns when path last changed or, if it does not exist, when its nearest existing
// ancestor did.
func getChangeTime(path string, cache map[string]time.Time) time.Time {
	changeTime, found := cache[path]
	if found {
		return changeTime
	}
	switch info, err := disk.Lstat(path); {
	case err == nil && info.IsDir():
		changeTime = info.ModTime()
	case err == nil:
		changeTime = time.Unix(0, fstree.NewFileStat(info).Changed)
	case filepath.Dir(path) != path:
		changeTime = getChangeTime(filepath.Dir(path), cache)
	}
	cache[path] = changeTime
	return changeTime
}
