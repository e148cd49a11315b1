package history

import (
	"context"
	"log/slog"
	"slices"
	"time"

	"belay/internal/history/store"
)

const (
	// A call is flushed within flushInterval, or once the backlog reaches flushThresholdBytes
	// bytes, which bounds the journal's memory. Above maxBacklogBytes, commits wait for a
	// flush.
	flushInterval       = 2 * time.Second
	flushThresholdBytes = 8 << 20
	maxBacklogBytes     = 64 << 20
	// flushRetryInterval is the delay after a failed flush, as on a full disk.
	flushRetryInterval = 10 * time.Second
)

func (h *History) flushInBackground(ctx context.Context) {
	var due <-chan time.Time // nil while there is nothing to flush
	failing := false
	for {
		select {
		case <-ctx.Done():
			return
		case <-h.journal.wake:
			if due == nil {
				due = time.After(flushInterval)
			}
			if failing || h.journal.getBacklogBytes() < flushThresholdBytes {
				continue
			}
		case <-due:
		}
		err := h.Flush()
		due, failing = nil, err != nil
		if failing {
			slog.Warn("cannot flush the journal", "dir", h.options.Dir, "error", err)
			due = time.After(flushRetryInterval)
		} else {
			h.maintainStore(ctx)
		}
	}
}

// Flush moves the finished calls from the journal to the Git repository. It writes
// objects, then refs, then the catalog, each durably before the next, and only then
// removes the calls from the journal.
func (h *History) Flush() error {
	h.archive.mu.Lock()
	defer h.archive.mu.Unlock()
	h.journal.mu.Lock()
	calls, backlogBytes := slices.Clone(h.journal.finishedCalls), h.journal.backlogBytes
	h.journal.mu.Unlock()
	if len(calls) == 0 && backlogBytes < flushThresholdBytes {
		return nil
	}
	// Sync first, so that a sequence number in a ref is not reassigned after a crash.
	if err := h.journal.sync(); err != nil {
		return ClassifyError(err)
	}
	if err := h.archiveCalls(calls); err != nil {
		return ClassifyError(err)
	}
	h.journal.syncMu.Lock()
	defer h.journal.syncMu.Unlock()
	return ClassifyError(h.journal.rewriteLocked())
}

func (h *History) archiveCalls(calls []*Call) error {
	if err := h.stateDir.checkIdentity(); err != nil || len(calls) == 0 {
		return err
	}
	defer h.store.Pin()()
	rows, refs := make([]row, len(calls)), make([]store.RefUpdate, len(calls))
	for i, call := range calls {
		if err := h.journal.flushBlobs(call.record.Changes()); err != nil {
			return err
		}
		commit, err := h.archive.writeRecord(&call.record)
		if err != nil {
			return err
		}
		rows[i], refs[i] = newRow(&call.record, h.paths), store.RefUpdate{Name: call.record.formatRefName(), New: commit}
		rows[i].commit = commit
	}
	if err := h.store.Seal(); err != nil {
		return err
	}
	if err := h.store.Refs.Update(refs); err != nil {
		return err
	}
	// The journal's copies of the audit records are about to be removed.
	if err := h.options.Audit.Sync(); err != nil {
		return err
	}
	if err := h.archive.catalog.append(rows); err != nil {
		return err
	}
	h.journal.dropFlushed(rows[len(rows)-1].sequence)
	h.archive.allocateReserve()
	return nil
}
