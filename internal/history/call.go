package history

import (
	"context"
	"sync/atomic"
	"time"

	"google.golang.org/protobuf/proto"

	"belay/api"
	"belay/internal/audit"
	"belay/internal/history/store"
	"belay/internal/wal"
)

// A Call is a call in progress. One that changes files through a [Transaction] needs
// no further steps. A long-running call, whose effects history does not apply itself,
// brackets them with [Call.Begin] and [Call.End]. In both cases the caller of
// [History.Claim] must call [Call.SaveReply].
type Call struct {
	journal *journal
	number  int64
	// replied is closed when retries can stop waiting.
	replied     chan struct{}
	waiterCount atomic.Int32 // the number of retries that wait on replied

	// journal.mu guards the fields below.
	record        Record
	intent        *intent
	auditRecord   []byte      // the call's encoded audit record
	frames        []wal.Frame // its events, which a rewrite copies to the new journal file
	blobs         []store.ID  // the blobs in those frames
	active        bool        // between Begin and End
	isRetained    bool        // between Retain and its release
	isEndDeferred bool        // End was called while isRetained
	hasChildren   bool        // it is a script with at least one recorded call
	ended         bool        // finished or dropped
}

// Header returns the call's header.
func (c *Call) Header() Header { return c.record.Header }

// Steps returns what the call has recorded so far. Do not modify them.
func (c *Call) Steps() []Step {
	c.journal.mu.Lock()
	defer c.journal.mu.Unlock()
	return c.record.Steps
}

// Begin durably records that the call's effects are about to start. After a crash
// before [Call.End], the call's state is [Unknown] and it is never executed again.
func (c *Call) Begin(ctx context.Context) error {
	j := c.journal
	auditRecord := audit.EmbedRecord(ctx, nil)
	j.mu.Lock()
	err := c.tryAppendLocked(&event{Began: j.sequence + 1, auditRecord: auditRecord})
	c.active = err == nil
	j.mu.Unlock()
	if err != nil {
		return newUnrecordedError(err)
	}
	if err := j.sync(); err != nil {
		j.mu.Lock()
		c.active = false
		j.mu.Unlock()
		return newUnrecordedError(err)
	}
	return nil
}

// Begun reports whether [Call.Begin] was called.
func (c *Call) Begun() bool {
	c.journal.mu.Lock()
	defer c.journal.mu.Unlock()
	return c.record.Began != 0
}

// AddStep durably records changes that the call has made since [Call.Begin]. Their
// blobs must be in the store. It locks no paths. If it fails, the step stays in memory
// and the next sync writes it.
func (c *Call) AddStep(step Step) error {
	j := c.journal
	if !step.hasChanges() {
		return nil
	}
	if step.Time.IsZero() {
		step.Time = time.Now()
	}
	syncErr := j.store.Sync()
	j.mu.Lock()
	if c.ended {
		j.mu.Unlock()
		return api.Errorf(api.Internal, "cannot add a step to call %s: it has ended", c.record.ID)
	}
	step.Sequence = j.sequence + 1
	c.appendLocked(&event{Step: &step})
	j.mu.Unlock()
	if syncErr != nil {
		return ClassifyError(syncErr)
	}
	return ClassifyError(j.sync())
}

// End declares that the call will have no more effects. It is idempotent, and may
// precede or follow [Call.SaveReply].
func (c *Call) End() error {
	j := c.journal
	j.mu.Lock()
	if c.isRetained {
		c.isEndDeferred = true
		j.mu.Unlock()
		return nil
	}
	finish := c.active && c.hasReplied() && !c.ended
	c.active = false
	if finish {
		c.finishLocked(&event{})
	}
	j.mu.Unlock()
	if !finish {
		return nil
	}
	return ClassifyError(j.sync())
}

// Retain defers [Call.End] until release is called, so that steps can be added after the reply.
func (c *Call) Retain() (release func() error) {
	j := c.journal
	j.mu.Lock()
	defer j.mu.Unlock()
	c.isRetained = true
	return func() error {
		j.mu.Lock()
		c.isRetained = false
		isEndDeferred := c.isEndDeferred
		j.mu.Unlock()
		if !isEndDeferred {
			return nil
		}
		return c.End()
	}
}

func (c *Call) hasReplied() bool {
	select {
	case <-c.replied:
		return true
	default:
		return false
	}
}

// SaveReply durably stores reply for retries, unless a commit already has. A failure
// without effect is not stored, and its call ID becomes reusable.
func (c *Call) SaveReply(ctx context.Context, reply proto.Message) error {
	j := c.journal
	j.mu.Lock()
	e := c.newReplyEventLocked(reply)
	if e == nil {
		close(c.replied)
		j.mu.Unlock()
		return nil
	}
	j.mu.Unlock()

	encoded, err := encodeReply(reply)
	e.reply = encoded
	if _, failed := reply.(*api.Error); !failed {
		e.auditRecord = audit.EmbedRecord(ctx, reply)
	}
	j.mu.Lock()
	if c.active {
		c.appendLocked(e)
	} else {
		c.finishLocked(e)
	}
	close(c.replied)
	j.mu.Unlock()
	if err != nil {
		return err
	}
	return ClassifyError(j.sync())
}

// newReplyEventLocked returns the event that will store reply, or nil if nothing is to
// be stored.
func (c *Call) newReplyEventLocked(reply proto.Message) *event {
	failure, failed := reply.(*api.Error)
	switch {
	case c.ended && c.record.Sequence == 0:
		c.releaseIDLocked()
		return nil
	case c.ended:
		return nil
	case failed && failure.GetEffect() == api.EffectNone && !c.active && !c.hasChildren && len(c.record.Steps) == 0:
		if len(c.frames) > 0 {
			c.appendLocked(&event{Dropped: true})
		}
		c.releaseIDLocked()
		return nil
	}
	return &event{Unknown: failed && failure.GetEffect() == api.EffectUnknown}
}

// finishLocked completes the call with e.
func (c *Call) finishLocked(e *event) {
	j := c.journal
	// Reuse the sequence number of the last step, unless another was assigned since.
	e.Finished = max(e.Committed, c.lastSequence())
	if e.Finished < j.sequence || e.Finished == 0 {
		e.Finished = j.sequence + 1
	}
	c.appendLocked(e)
	j.notifyFlusher()
}

// newUnrecordedError is the error of a call that stops before any effect, because err
// prevented recording it.
func newUnrecordedError(err error) error {
	failure := api.AsError(ClassifyError(err))
	return api.Errorf(api.Code(failure.GetCode()), "nothing was changed, because the call could not be recorded in history: %v", err)
}
