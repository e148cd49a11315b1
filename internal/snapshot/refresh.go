package snapshot

import (
	"time"

	"belay/internal/disk"
	"belay/internal/fstree"
	"belay/internal/history/store"
)

const (
	// minRefreshInterval is the minimum time between background refreshes while commands run.
	minRefreshInterval = 500 * time.Millisecond
	// refreshBackoffFactor times the duration of a refresh is also a minimum for the interval.
	refreshBackoffFactor = 30
	// maxLastContentBytes bounds the total size of write.lastContent.
	maxLastContentBytes = 4 << 20
	// maxTimestampLag is an upper bound on how far file timestamps lag the system clock.
	maxTimestampLag = 50 * time.Millisecond
)

// refreshInBackground detects the files that brokered commands have closed, so that later changes by other
// processes are not attributed to them, and makes the write set durable.
func (s *Snapshot) refreshInBackground() {
	if len(s.activity.listRecordings()) == 0 || s.ctx.Err() != nil {
		return
	}
	ws := s.writes
	ws.mu.Lock()
	startTime := time.Now()
	ws.files.refreshLocked()
	ws.forgetUnchangedLocked()
	ws.readClosedFilesLocked()
	if ws.journal.file == nil && len(ws.byPath) > 0 && s.ctx.Err() == nil {
		_ = ws.resetJournalLocked() // the first failure was logged
	}
	unsynced := ws.journal.takeUnsynced()
	ws.mu.Unlock()
	interval := max(minRefreshInterval, refreshBackoffFactor*time.Since(startTime))
	ws.sync(unsynced)
	s.refreshTimer.Reset(interval)
}

// readClosedFilesLocked sets lastContent, unless the change is a bulk one.
func (ws *writeSet) readClosedFilesLocked() {
	if len(ws.byPath) > maxProbesPerRefresh {
		return
	}
	remainingBytes := int64(maxLastContentBytes)
	for _, w := range ws.byPath {
		remainingBytes -= int64(len(w.lastContent))
	}
	for _, w := range ws.byPath {
		if w.lastContent != nil || w.index != nil || w.isShared || w.file.isOpen() || w.isUnchanged() ||
			w.last.Inode == 0 || !w.last.Mode.IsRegular() || w.last.Size > min(remainingBytes, maxInlineBytes) {
			continue
		}
		remainingBytes -= w.last.Size
		data, _, err := disk.ReadFile(w.path, w.last.Size)
		if err == nil && newEntry(statPath(w.path)).FileStat == w.last {
			w.lastContent = data
		}
	}
}

// MarkLive calls mark for each blob that the baseline or the write set references. It first updates the
// baseline, so that garbage collection frees the files removed since the last update.
func (s *Snapshot) MarkLive(mark func(store.ID)) error {
	s.updateMu.Lock()
	defer s.updateMu.Unlock()
	if err := s.ctx.Err(); err != nil {
		return err
	}
	if err := s.loadBaselineLocked(); err != nil {
		return err
	}
	if s.log.exists() && !s.activity.hasInferredRecording() {
		s.recordAndSyncLocked()
	}
	for _, e := range s.baseline.entries {
		if !e.id.IsZero() {
			mark(e.id)
		}
	}
	s.writes.mu.Lock()
	defer s.writes.mu.Unlock()
	for _, w := range s.writes.byPath {
		if !w.before.id.IsZero() {
			mark(w.before.id)
		}
	}
	return nil
}

func (s *Snapshot) resetIdleTimer() { s.idleTimer.Reset(fstree.IdleTimeout) }

// unloadBaseline frees the memory of a Snapshot that has been idle for fstree.IdleTimeout. The baseline
// can be reloaded from the log.
func (s *Snapshot) unloadBaseline() {
	s.updateMu.Lock()
	defer s.updateMu.Unlock()
	if s.ctx.Err() != nil {
		return
	}
	if len(s.activity.listRecordings()) > 0 || s.baseline.checkSaved() != nil || s.log.exists() && s.log.write(&s.baseline) != nil {
		s.resetIdleTimer()
		return
	}
	_ = s.log.close() // every write has been synced
	s.log, s.loaded = log{path: s.log.path}, false
	s.baseline.reset()
	ws := s.writes
	ws.mu.Lock()
	defer ws.mu.Unlock()
	ws.contents, ws.flushed = map[fstree.FileStat]store.ID{}, map[string]fstree.FileStat{}
	if len(ws.files.byInode) == 0 {
		ws.files.closeWatcherLocked()
	}
}

// newStoppedTimer returns a timer that calls f only after it is reset.
func newStoppedTimer(f func()) *time.Timer {
	timer := time.AfterFunc(time.Hour, f)
	timer.Stop()
	return timer
}
