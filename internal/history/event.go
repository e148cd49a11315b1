package history

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"belay/internal/history/store"
	"belay/internal/wal"
)

// An event is one frame of the journal: a line of JSON, followed by the byte strings
// whose sizes the JSON gives. It updates the state of one call. Call.applyLocked
// handles both live and replayed events.
type event struct {
	// CallNumber identifies a call within one journal file.
	CallNumber int64 `json:"ticket"`
	// Header is set in a call's first event.
	Header *Header `json:"header,omitempty"`
	Began  int64   `json:"began,omitempty"`
	Undo   *Undo   `json:"undo,omitempty"`
	// Intent is about to be applied. Committed is the sequence number with which it
	// becomes a step, and Aborted means that it had no effect.
	Intent    *intent `json:"intent,omitempty"`
	Committed int64   `json:"settled,omitempty"`
	Aborted   bool    `json:"aborted,omitempty"`
	// Step was applied outside a transaction.
	Step *Step `json:"step,omitempty"`
	// Unknown applies to the call, and to the intent if the event commits it.
	Unknown bool `json:"unknown,omitempty"`
	// Finished is the call's sequence number. Dropped ends a call without a record.
	Finished int64 `json:"finished,omitempty"`
	Dropped  bool  `json:"dropped,omitempty"`

	ReplySize       int        `json:"reply,omitempty"`
	AuditRecordSize int        `json:"note,omitempty"`
	Blobs           []blobSize `json:"blobs,omitempty"`

	reply, auditRecord []byte
	blobs              map[store.ID][]byte
}

type blobSize struct {
	ID   store.ID `json:"id"`
	Size int      `json:"size"`
}

type journaledBlob struct {
	data []byte
	// finished means that a finished call refers to the blob, so a flush will store it.
	finished bool
}

// An intent is a step that is not yet known to be applied.
type intent struct {
	Step
	// Tag is part of the names of its temporary files.
	Tag string `json:"tag"`
	// Last means that the call is complete with this step.
	Last bool `json:"last,omitempty"`
}

// A journalStart is a journal's first frame: the counters that outlive its calls.
type journalStart struct {
	Sequence int64 `json:"sequence"`
	// Collected is the size of the store after it was last collected.
	Collected int64 `json:"collected"`
}

func (e *event) mapPaths(convert func(string) string) {
	if e.Intent != nil {
		e.Intent = &intent{e.Intent.MapPaths(convert), e.Intent.Tag, e.Intent.Last}
	}
	if e.Step != nil {
		e.Step = new(e.Step.MapPaths(convert))
	}
}

// encode returns e's frame, and makes e's byte slices alias the frame so that they are
// in memory only once.
func (j *journal) encode(e *event) wal.Frame {
	stored := *e
	stored.mapPaths(j.paths.encode)
	stored.ReplySize, stored.AuditRecordSize = len(e.reply), len(e.auditRecord)
	size := len(e.reply) + len(e.auditRecord)
	for id, data := range e.blobs {
		stored.Blobs = append(stored.Blobs, blobSize{id, len(data)})
		size += len(data)
	}
	line, _ := json.Marshal(stored) // no field can fail to encode
	frame := append(append(wal.NewFrame(len(line)+1+size), line...), '\n')
	start := len(frame)
	frame = append(append(frame, e.reply...), e.auditRecord...)
	for _, blob := range stored.Blobs {
		frame = append(frame, e.blobs[blob.ID]...)
	}
	stored.sliceAttachments(frame[start:])
	e.reply, e.auditRecord, e.blobs = stored.reply, stored.auditRecord, stored.blobs
	return frame
}

func (j *journal) decode(frame wal.Frame) (*event, error) {
	line, rest, _ := bytes.Cut(frame.Payload(), []byte("\n"))
	e := new(event)
	if err := json.Unmarshal(line, e); err != nil || !e.sliceAttachments(rest) {
		return nil, errors.Join(fmt.Errorf("%w: the journal contains a malformed event", store.ErrCorrupt), err)
	}
	e.mapPaths(j.paths.decode)
	return e, nil
}

func (e *event) sliceAttachments(rest []byte) (ok bool) {
	ok = true
	take := func(size int) (data []byte) {
		ok = ok && size >= 0 && size <= len(rest)
		if ok && size > 0 {
			data, rest = rest[:size:size], rest[size:]
		}
		return data
	}
	e.reply, e.auditRecord, e.blobs = take(e.ReplySize), take(e.AuditRecordSize), make(map[store.ID][]byte, len(e.Blobs))
	for _, blob := range e.Blobs {
		e.blobs[blob.ID] = take(blob.Size)
	}
	return ok
}

// applyLocked updates the call and the journal's in-memory state with e.
func (c *Call) applyLocked(e *event, frame wal.Frame) {
	j, record := c.journal, &c.record
	if len(c.frames) == 0 {
		j.openCalls = append(j.openCalls, c)
		if script := j.calls[record.formatParentKey()]; script != nil {
			script.hasChildren = true
		}
	}
	c.frames = append(c.frames, frame)
	for id, data := range e.blobs {
		j.blobs[id] = journaledBlob{data, j.blobs[id].finished}
		c.blobs = append(c.blobs, id)
	}
	if e.reply != nil {
		record.reply = e.reply
	}
	if e.auditRecord != nil {
		c.auditRecord = e.auditRecord
	}
	if e.Undo != nil {
		record.Undo = e.Undo
	}
	if e.Began != 0 {
		record.Began, record.State = e.Began, Running
	}
	if e.Unknown {
		record.State = Unknown
	}
	c.applyStepsLocked(e)
	j.sequence = max(j.sequence, c.lastSequence(), e.Finished)
	if e.Finished != 0 || e.Dropped {
		c.ended = true
		j.openCalls = slices.DeleteFunc(j.openCalls, func(other *Call) bool { return other == c })
	}
	if e.Finished != 0 {
		record.Sequence = e.Finished
		if record.State != Unknown {
			record.State = Committed
		}
		j.finishedCalls = append(j.finishedCalls, c)
		for _, id := range c.blobs {
			j.blobs[id] = journaledBlob{j.blobs[id].data, true}
		}
	}
}

func (c *Call) applyStepsLocked(e *event) {
	switch {
	case e.Intent != nil:
		c.intent = e.Intent
	case e.Step != nil:
		c.record.Steps = append(c.record.Steps, *e.Step)
	case e.Committed != 0 && c.intent != nil:
		step := c.intent.Step
		step.Sequence, step.Unknown = e.Committed, e.Unknown
		c.record.Steps, c.intent = append(c.record.Steps, step), nil
	case e.Aborted:
		c.intent = nil
	}
}

// lastSequence returns the last sequence number assigned to the call, or zero.
func (c *Call) lastSequence() int64 {
	if steps := c.record.Steps; len(steps) > 0 {
		return steps[len(steps)-1].Sequence
	}
	return c.record.Began
}
