package history

import (
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"slices"

	"belay/api"
	"belay/internal/audit"
	"belay/internal/history/fstx"
	"belay/internal/history/store"
	"belay/internal/wal"
)

// recoverJournal replays the journal, and inspects the files of each intent that has
// no outcome to determine whether it was applied.
func (h *History) recoverJournal() error {
	contents, err := journalFormat.Read(h.journal.path())
	if _, isHeaderError := errors.AsType[*wal.HeaderError](err); isHeaderError {
		return fmt.Errorf("%w: %w", store.ErrCorrupt, err)
	} else if err != nil {
		return err
	}
	calls, err := h.journal.replay(contents.Frames)
	if err != nil {
		return err
	}
	// The first sync rewrites the file. Until then, history can be read and pruned even
	// on a full disk.
	h.journal.stale, h.journal.appendedCount = true, int64(len(calls)) // the frames of a killed process may not be durable
	for _, call := range slices.Clone(h.journal.openCalls) {
		if err := call.recoverOutcome(); err != nil {
			return err
		}
	}
	var pending []audit.PendingRecord
	for _, call := range calls {
		pending = append(pending, audit.PendingRecord{Data: call.auditRecord, Effect: call.getEffect()})
	}
	if err := h.options.Audit.Recover(pending); err != nil {
		return err
	}
	if err := h.skipFlushed(); err != nil {
		return err
	}
	if err := h.journal.sync(); err != nil {
		slog.Warn("cannot write the journal; the next sync retries", "dir", h.options.Dir, "error", err)
	}
	return nil
}

func (j *journal) replay(frames []wal.Frame) (calls []*Call, err error) {
	if len(frames) == 0 {
		return nil, nil
	}
	var start journalStart
	if err := json.Unmarshal(frames[0].Payload(), &start); err != nil {
		return nil, fmt.Errorf("%w: the journal's first frame is malformed: %w", store.ErrCorrupt, err)
	}
	j.sequence, j.collectedBytes = start.Sequence, start.Collected
	replied := make(chan struct{})
	close(replied)
	byNumber := map[int64]*Call{}
	for _, frame := range frames[1:] {
		e, err := j.decode(frame)
		if err != nil {
			return nil, err
		}
		if e.Header != nil {
			call := &Call{journal: j, number: e.CallNumber, replied: replied, record: Record{Header: *e.Header}}
			byNumber[e.CallNumber], j.calls[e.Header.key()], j.lastCallNumber = call, call, max(j.lastCallNumber, e.CallNumber)
			calls = append(calls, call)
		}
		call := byNumber[e.CallNumber]
		if call == nil {
			return nil, fmt.Errorf("%w: the journal contains an event of the unknown call number %d", store.ErrCorrupt, e.CallNumber)
		}
		call.applyLocked(e, frame)
		if e.Dropped {
			call.releaseIDLocked()
		}
	}
	return calls, nil
}

// skipFlushed drops the calls of a flush that was interrupted just before it rewrote
// the journal.
func (h *History) skipFlushed() error {
	first := h.journal.sequence + 1
	if len(h.journal.finishedCalls) > 0 {
		first = h.journal.finishedCalls[0].record.Sequence
	}
	last, err := h.archive.catalog.repair(first)
	h.journal.sequence = max(h.journal.sequence, last)
	h.journal.dropFlushed(last)
	return err
}

func (c *Call) getEffect() string {
	switch {
	case c.record.State == Committed:
		return api.EffectApplied
	case c.ended && c.record.Sequence == 0:
		return api.EffectNone
	}
	return api.EffectUnknown
}

// ListInterrupted returns the long-running calls that a crash interrupted, oldest
// first. Use it before [History.Start], to add the changes that they made.
func (h *History) ListInterrupted() []*Call {
	h.journal.mu.Lock()
	defer h.journal.mu.Unlock()
	return slices.Clone(h.journal.openCalls)
}

func (h *History) endInterrupted() {
	for _, call := range h.ListInterrupted() {
		if !call.Header().Atomic {
			call.endRecovered()
		}
	}
}

// EndRolledBack ends an interrupted atomic script after its rollback, and stores
// response for retries. Until then the script stays open, so that a second crash
// repeats the rollback.
func (c *Call) EndRolledBack(response *api.Error) {
	e := new(event)
	e.reply, _ = encodeReply(response) // without one, a retry gets a generic outcome_unknown error
	c.journal.mu.Lock()
	c.appendLocked(e)
	c.journal.mu.Unlock()
	c.endRecovered()
}

func (c *Call) endRecovered() {
	if err := c.End(); err != nil {
		slog.Warn("cannot write the journal; the next sync retries", "call", c.record.ID, "error", err)
	}
}

// recoverOutcome commits, rolls back or marks unknown a call that has no end event. A
// long-running call stays open for [History.ListInterrupted].
func (c *Call) recoverOutcome() (err error) {
	longRunning, applied := c.record.Began != 0, false
	var begun []Change
	if in := c.intent; in != nil {
		applied, err = fstx.Inspect(in.Tag, in.Changes)
		applied, begun = applied && (in.Last || longRunning), in.Changes
	}
	if err == nil && applied {
		c.commitIntent()
	} else if err == nil {
		err = c.abort(begun, nil)
	}
	// These errors may be transient, so leave the call for the next start to recover.
	if code := api.CodeOf(err); code == api.DiskFull || code == api.IOError {
		return err
	} else if err != nil {
		_ = c.markUnknown(err) // the error is stored as the call's reply
	}
	if longRunning {
		c.active = true
		c.appendLocked(&event{Unknown: true})
	} else if c.record.Sequence == 0 {
		c.releaseIDLocked()
	}
	return nil
}
