package workspace

import (
	"cmp"
	"log/slog"
	"slices"
	"time"
)

const (
	// sweepInterval is the time between two checks for workspaces to close.
	sweepInterval = 5 * time.Second
	// idleTimeout is the time after which an unused workspace is closed.
	idleTimeout = 30 * time.Minute
	// maxIdleCount limits the unused workspaces that stay open. Each may have an inotify instance, of
	// which Linux allows a user 128 by default.
	maxIdleCount = 32
	// minIdleTime covers the interval between Registry.Open and Workspace.Acquire.
	minIdleTime = time.Second
)

// scheduleSweepLocked starts the timer of the next sweep. A registry without open workspaces has none.
func (r *Registry) scheduleSweepLocked() {
	if r.sweepTimer != nil || r.closed || len(r.open) == 0 {
		return
	}
	r.sweepTimer = time.AfterFunc(sweepInterval, func() {
		r.closeIdle()
		r.mu.Lock()
		defer r.mu.Unlock()
		r.sweepTimer = nil
		r.scheduleSweepLocked()
	})
}

// closeIdle closes the unused workspaces that exceed idleTimeout or maxIdleCount, or whose directory is missing.
func (r *Registry) closeIdle() {
	workspaces := r.List()
	idleTimes := make(map[*Workspace]time.Duration, len(workspaces))
	for _, w := range workspaces {
		idleTimes[w] = w.usage.getIdleTime()
	}
	workspaces = slices.DeleteFunc(workspaces, func(w *Workspace) bool { return idleTimes[w] < minIdleTime })
	slices.SortFunc(workspaces, func(a, b *Workspace) int { return cmp.Compare(idleTimes[a], idleTimes[b]) })
	for index, w := range workspaces {
		if index < maxIdleCount && idleTimes[w] < idleTimeout && w.checkRoot() == nil {
			continue
		}
		unlock, err := r.lockID(w.ID)
		if err != nil {
			continue
		}
		if r.getOpen(w.ID) == w && w.usage.getIdleTime() >= minIdleTime && len(w.usage.closeIfUnused()) == 0 {
			r.closeLocked(w)
		}
		unlock()
	}
}

// closeLocked closes a workspace that has no users. The caller holds the lock of its id.
func (r *Registry) closeLocked(w *Workspace) {
	// If the last flush fails, the journal has the calls, and the next open recovers them.
	if err := w.Close(); err != nil {
		slog.Warn("cannot close a workspace cleanly", "dir", w.Dir, "error", err)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.open, w.ID)
}
