package history

import (
	"context"
	"time"

	"belay/api"
	"belay/internal/history/store"
)

// Claim reserves header's call ID. If the ID is new, it returns a Call to execute. If
// the same call was made before, it returns that call's record, waiting for its reply
// if necessary. An ID reused with another digest is rejected.
func (h *History) Claim(ctx context.Context, header Header) (*Call, *Record, error) {
	if err := h.stateDir.checkIdentity(); err != nil {
		return nil, nil, err
	}
	header.Time = time.Now().UTC()
	for {
		call, isNew := h.journal.reserve(header)
		if isNew {
			return h.claimUnlessFlushed(call)
		}
		select {
		case <-call.replied:
		default:
			if call.record.Digest != header.Digest {
				return nil, nil, checkDigest(header, call.record.Header)
			}
		}
		if err := call.waitForReply(ctx); err != nil {
			return nil, nil, err
		}
		h.journal.mu.Lock()
		record, recorded := call.record, h.journal.calls[header.key()] == call
		h.journal.mu.Unlock()
		if recorded {
			return nil, &record, checkDigest(header, record.Header)
		}
	}
}

func (j *journal) reserve(header Header) (call *Call, isNew bool) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if call := j.calls[header.key()]; call != nil {
		return call, false
	}
	j.lastCallNumber++
	call = &Call{journal: j, number: j.lastCallNumber, replied: make(chan struct{}), record: Record{Header: header}}
	j.calls[header.key()] = call
	return call, true
}

func (h *History) claimUnlessFlushed(call *Call) (*Call, *Record, error) {
	header := call.record.Header
	if !h.store.IsPacked(store.Hash([]byte(header.key()))) {
		return call, nil, nil
	}
	record, err := h.finder.find(Scope{Client: header.Client}, header.ID)
	if record == nil && err == nil {
		return call, nil, nil
	}
	h.journal.mu.Lock()
	call.releaseIDLocked()
	close(call.replied)
	h.journal.mu.Unlock()
	if err != nil {
		return nil, nil, ClassifyError(err)
	}
	return nil, record, checkDigest(header, record.Header)
}

func checkDigest(header, first Header) error {
	if header.Digest == first.Digest {
		return nil
	}
	return api.Errorf(api.CallIDReused, "call id %q was already used, for a call of %s with other arguments", header.ID, first.Tool)
}

func (c *Call) waitForReply(ctx context.Context) error {
	c.waiterCount.Add(1)
	defer c.waiterCount.Add(-1)
	select {
	case <-c.replied:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// HasWaiters reports whether a retry of the call is waiting for its reply.
func (c *Call) HasWaiters() bool { return c.waiterCount.Load() > 0 }

// releaseIDLocked makes the call's ID available again.
func (c *Call) releaseIDLocked() {
	if key := c.record.key(); c.journal.calls[key] == c {
		delete(c.journal.calls, key)
	}
}
