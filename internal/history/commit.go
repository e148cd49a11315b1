package history

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"slices"
	"sync"

	"google.golang.org/protobuf/proto"

	"belay/api"
	"belay/internal/audit"
	"belay/internal/disk"
	"belay/internal/history/fstx"
	"belay/internal/history/store"
	"belay/internal/parallel"
)

// maxJournaledBytes limits the blob bytes embedded in one intent. The excess is
// written to the store, which costs a second sync.
const maxJournaledBytes = 8 << 20

// Commit applies the changes atomically and durably, and completes call with reply.
// Between [Call.Begin] and [Call.End] it only adds a step to call, and ignores reply.
func (t *Transaction) Commit(ctx context.Context, call *Call, reply proto.Message) error {
	if _, err := t.Changes(); err != nil {
		return err
	}
	return t.commit(ctx, call, reply, nil)
}

func (t *Transaction) commit(ctx context.Context, call *Call, reply proto.Message, reverted *Undo) (err error) {
	h := t.history
	if err := ctx.Err(); err != nil {
		return err
	}
	if h.journal.getBacklogBytes() > maxBacklogBytes {
		if err := h.Flush(); err != nil {
			return newUnrecordedError(err)
		}
	}
	defer h.store.Pin()()
	layers := t.overlay.Layers()
	steps := make([][]Change, len(layers))
	for i, s := range layers {
		steps[i] = s.ChangesWithMetadata()
	}
	blobs := blobSource{h.journal, t.data, new(sync.Map)}
	defer blobs.dropSharedLinks()
	defer h.recorder.Changing(fstx.ListPaths(slices.Concat(steps...)))()
	for i, s := range layers {
		e := &event{Intent: &intent{Changes: steps[i], Tag: rand.Text()[:12]}}
		e.Intent.Last = i == len(layers)-1 && call.record.Began == 0
		if e.Intent.Last {
			e.Undo, e.auditRecord = reverted, audit.EmbedRecord(ctx, reply)
			e.reply, err = encodeReply(reply)
		}
		applier := t.newApplier(blobs, e.Intent.Tag, steps[i])
		applier.Observed = func(path string) fs.FileInfo { return s.Entries[path].Before.Info }
		if err == nil {
			err = t.logIntent(call, e, blobs)
		}
		if err == nil {
			err = applier.Apply()
		}
		if err != nil {
			if rollbackErr := call.abort(applier.Touched(), applier); rollbackErr != nil {
				return call.markUnknown(errors.Join(err, rollbackErr))
			}
			if i > 0 {
				_ = h.journal.sync() // otherwise recovery would roll back the earlier steps again
			}
			return ClassifyError(err)
		}
		call.commitIntent()
	}
	t.committed = true
	// If the outcome were lost and one of several files then restored by another
	// process, recovery would see a partial commit. If this sync fails, the next one
	// writes the outcome.
	if len(steps) > 1 || len(steps[0]) > 1 {
		_ = h.journal.sync()
	}
	return nil
}

// logIntent makes e's intent durable, with the old and new contents.
func (t *Transaction) logIntent(call *Call, e *event, blobs blobSource) (err error) {
	h := t.history
	if e.blobs, err = t.saveBlobs(e.Intent.Changes, blobs); err != nil {
		return err
	}
	h.journal.mu.Lock()
	err = call.tryAppendLocked(e)
	h.journal.mu.Unlock()
	if err == nil {
		err = h.journal.sync()
	}
	if err != nil {
		return newUnrecordedError(err)
	}
	return nil
}

// saveBlobs returns the blobs to embed in the journal, and makes the others durable in
// the store.
func (t *Transaction) saveBlobs(changes []Change, blobs blobSource) (map[store.ID][]byte, error) {
	h := t.history
	journaled, remaining := map[store.ID][]byte{}, maxJournaledBytes
	var stored []func() error
	for _, change := range changes {
		for _, side := range [...]State{change.Before, change.After} {
			data, inMemory := t.data[side.ID]
			_, embedded := journaled[side.ID]
			switch {
			case !side.HasBlob() || change.IsMove() || embedded:
			case inMemory && side == change.Before && h.journal.isRetained(side.ID):
			case inMemory && len(data) <= remaining:
				journaled[side.ID], remaining = data, remaining-len(data)
			case inMemory:
				stored = append(stored, func() error { return h.store.PutHashed(side.ID, data) })
			case side == change.Before && !change.After.HasSameContent(side):
				stored = append(stored, func() error { return blobs.saveFromDisk(change.Path, side) })
			}
		}
	}
	if len(stored) == 0 {
		return journaled, nil
	}
	if err := parallel.For(len(stored), fstx.GetWorkerCount(), func(i int) error { return stored[i]() }); err != nil {
		return nil, err
	}
	if err := h.store.Sync(); err != nil {
		return nil, newUnrecordedError(err)
	}
	return journaled, nil
}

// saveFromDisk stores the content of path, unless history already has it.
func (b blobSource) saveFromDisk(path string, state State) (err error) {
	if b.Has(state.ID) {
		return nil
	}
	var id store.ID
	switch s := b.journal.store; {
	case state.IsLink():
		var target string
		if target, err = disk.WithAccess(path, disk.Readlink); err == nil {
			id, err = s.Put([]byte(target))
		}
	case !state.ID.IsFingerprint():
		if id, err = s.PutFile(path); errors.Is(err, disk.ErrNoSpace) {
			if linkedID, linkErr := s.Link(path); linkErr == nil { // a hard link needs no space
				id, err = linkedID, nil
				b.linked.Store(id, nil)
			}
		}
	default:
		if id, err = s.Link(path); err == nil {
			b.linked.Store(id, nil)
		} else {
			id, err = s.Links.CopyFingerprinted(path)
		}
	}
	if err != nil {
		return err
	}
	if id != state.ID {
		return fstx.NewConcurrentChangeError(path)
	}
	return nil
}

// commitIntent appends the call's intent to its steps.
func (c *Call) commitIntent() {
	j := c.journal
	j.mu.Lock()
	defer j.mu.Unlock()
	if e := (&event{Committed: j.sequence + 1}); c.intent.Last {
		c.finishLocked(e)
	} else {
		c.appendLocked(e)
	}
}

// markUnknown records a call whose files are in neither the old nor the intended
// state. The record has both states, so a forced undo can restore the files.
func (c *Call) markUnknown(cause error) error {
	j := c.journal
	slog.Warn("the outcome of a call is unknown", "call", c.record.ID, "error", cause)
	failure := api.Errorf(api.OutcomeUnknown, "call %s was not completed, and could not be rolled back: %v", c.record.ID, cause).
		WithEffect(api.EffectUnknown).Next("Check its files. To restore them, call undo with calls=[%q] and force.", c.record.ID)
	e := &event{Unknown: true}
	e.reply, _ = encodeReply(failure) // without one, a retry gets a generic outcome_unknown error
	j.mu.Lock()
	defer j.mu.Unlock()
	if c.intent != nil {
		e.Committed = j.sequence + 1
	}
	if c.record.Began == 0 {
		c.finishLocked(e)
	} else {
		c.appendLocked(e)
	}
	return failure
}

// abort rolls back the touched changes of the intent and, unless the call is
// long-running, its earlier steps. If failed is not nil, files regain the modification
// times that it observed.
func (c *Call) abort(touched []Change, failed *fstx.Applier) error {
	j := c.journal
	j.mu.Lock()
	in, steps, logged := c.intent, c.record.Steps, len(c.frames) > 0
	j.mu.Unlock()
	if in != nil {
		if err := fstx.RollBack(blobSource{journal: j}, in.Tag, in.Changes, touched, failed); err != nil {
			return err
		}
	}
	longRunning := c.record.Began != 0
	if longRunning {
		steps = nil
	}
	for _, step := range slices.Backward(steps) {
		if err := fstx.RollBack(blobSource{journal: j}, fmt.Sprint("step", step.Sequence), step.Changes, step.Changes, nil); err != nil {
			return err
		}
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	if logged {
		c.appendLocked(&event{Aborted: true, Dropped: !longRunning})
	}
	return nil
}
