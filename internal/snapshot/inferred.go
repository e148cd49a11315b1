package snapshot

import (
	"context"
	"log/slog"
	"maps"
	"slices"

	"belay/internal/history/fstx"
)

// A command without a broker is recorded by comparing the workspace with the baseline.

// flushInferredSteps ends the current step of every inferred recording.
func (s *Snapshot) flushInferredSteps() {
	if !s.activity.hasInferredRecording() {
		return
	}
	s.updateMu.Lock()
	defer s.updateMu.Unlock()
	s.recordAndSyncLocked()
}

func (s *Snapshot) recordAndSyncLocked() {
	if err := s.recordChangesLocked(); err != nil {
		slog.Warn("cannot scan the workspace; changes will be recorded by the next scan", "error", err)
	}
	s.writeLogLocked()
}

// writeLogLocked persists the baseline, so that crash recovery does not attribute already recorded
// changes to a running command.
func (s *Snapshot) writeLogLocked() {
	if err := s.log.write(&s.baseline); err != nil {
		slog.Warn("cannot write the undo baseline; retrying before the next command", "error", err)
	}
}

// recordChangesLocked updates the baseline, and adds the differences to the inferred recordings that may
// have caused them.
func (s *Snapshot) recordChangesLocked() error {
	if err := s.loadBaselineLocked(); err != nil {
		return err
	}
	defer s.baseline.store.Pin()()
	started := slices.DeleteFunc(s.activity.listRecordings(), func(r *Recording) bool { return !r.hasStarted })
	if len(s.baseline.entries) == 0 && len(started) == 0 {
		return s.baseline.populate(s.ctx)
	}
	differences, err := s.baseline.update(s.ctx)
	if len(started) == 0 {
		return err
	}
	byRecording := s.attributeDifferences(differences, started)
	for _, r := range started {
		r.addStepsLocked(s.buildSteps(byRecording[r], differences))
	}
	return err
}

// attributeDifferences assigns each difference to the newest of recordings that could have caused it,
// unless a brokered command or another call did. It preserves their order.
func (s *Snapshot) attributeDifferences(differences []entryChange, recordings []*Recording) map[*Recording][]entryChange {
	externalPaths := s.activity.cloneExternalPaths()
	linkCounts := map[fileIdentity]int{}
	for _, d := range differences {
		linkCounts[d.before.identity()]++
	}
	s.writes.mu.Lock()
	defer s.writes.mu.Unlock()
	byRecording := map[*Recording][]entryChange{}
	for _, d := range differences {
		if _, isExternal := findAncestor(externalPaths, d.path); isExternal || s.writes.wasWrittenLocked(d.path, d.after.FileStat) {
			continue
		}
		d.metadata = fstx.Metadata{ModTime: d.before.Modified}
		if linkCounts[d.before.identity()] > 1 {
			d.metadata.Inode = d.before.Inode
		}
		for _, r := range slices.Backward(recordings) {
			if r.call.Header().MayChange(d.path) {
				byRecording[r] = append(byRecording[r], d)
				break
			}
		}
	}
	return byRecording
}

// ListUnprotected returns the top-level paths that contain files which an inferred recording could not
// restore, in sorted order. It waits for the baseline.
func (s *Snapshot) ListUnprotected(ctx context.Context) ([]string, error) {
	if err := s.Wait(ctx, nil); err != nil {
		return nil, err
	}
	s.updateMu.Lock()
	defer s.updateMu.Unlock()
	if err := s.recordChangesLocked(); err != nil {
		return nil, err
	}
	paths := map[string]bool{}
	for path, e := range s.baseline.entries {
		if e.skipReason != notSkipped && e.skipReason != special {
			paths[s.scope.findTopLevelPath(path)] = true
		}
	}
	return slices.Sorted(maps.Keys(paths)), nil
}
