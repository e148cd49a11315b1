package history

import (
	"encoding/json"
	"hash/crc32"
	"path/filepath"
	"slices"
	"sync"

	"belay/internal/history/store"
	"belay/internal/wal"
)

// journalFormat is the journal's encoding: a journalStart frame, then one frame for each event.
var journalFormat = wal.Format{Name: "belay journal", Version: 1, Polynomial: crc32.Castagnoli, Salted: true, Preallocated: true}

// A journal is the write-ahead log, with the in-memory state of the calls that
// are not yet flushed to the archive.
type journal struct {
	stateDir stateDir
	paths    pathCodec
	store    *store.Store  // has the blobs that are not in frames
	wake     chan struct{} // signals that there is something to flush

	// syncMu serializes syncs and rewrites. It guards synced.
	syncMu      sync.Mutex
	syncedCount int64 // the number of appended frames that are durable

	// mu guards the fields below, and the mutable fields of each Call.
	mu             sync.Mutex
	file           *wal.Log         // replaced only with syncMu held too
	stale          bool             // file lacks events, and must be rewritten
	appendedCount  int64            // the number of frames appended
	backlogBytes   int              // the bytes appended since the last rewrite
	sequence       int64            // the last sequence number assigned
	collectedBytes int64            // the store's size after the last garbage collection
	lastCallNumber int64            // the last call number assigned
	calls          map[string]*Call // claimed and not yet flushed, by key
	openCalls      []*Call          // started and not ended
	finishedCalls  []*Call          // ended and not yet flushed, by sequence
	blobs          map[store.ID]journaledBlob
}

func newJournal(dir stateDir, paths pathCodec, objects *store.Store) *journal {
	return &journal{
		stateDir: dir, paths: paths, store: objects, wake: make(chan struct{}, 1),
		calls: map[string]*Call{}, blobs: map[store.ID]journaledBlob{},
	}
}

func (j *journal) path() string { return filepath.Join(j.stateDir.path, "journal") }

func (j *journal) close() error {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.file == nil {
		return nil
	}
	return j.file.Close()
}

// tryAppendLocked appends e to the journal, without syncing, and applies it. If the
// write fails, e is not applied.
func (c *Call) tryAppendLocked(e *event) error {
	frame := c.encodeFrameLocked(e)
	if err := c.journal.appendFrameLocked(frame); err != nil {
		return err
	}
	c.applyLocked(e, frame)
	return nil
}

// appendLocked applies e even if it cannot be appended. In that case it sets
// journal.stale, so that the next sync rewrites the file.
func (c *Call) appendLocked(e *event) {
	frame := c.encodeFrameLocked(e)
	if c.journal.appendFrameLocked(frame) != nil {
		c.journal.stale = true
		c.journal.appendedCount++
	}
	c.applyLocked(e, frame)
}

func (c *Call) encodeFrameLocked(e *event) wal.Frame {
	e.CallNumber = c.number
	if len(c.frames) == 0 {
		e.Header = &c.record.Header
	}
	return c.journal.encode(e)
}

func (j *journal) appendFrameLocked(frame wal.Frame) error {
	if !j.stale {
		if err := j.file.Append(frame); err != nil {
			return err
		}
	}
	j.appendedCount++
	j.backlogBytes += len(frame)
	return nil
}

// sync makes all appended events durable. Callers that arrive during one fsync share
// the next (group commit).
func (j *journal) sync() error {
	j.mu.Lock()
	target := j.appendedCount
	j.mu.Unlock()

	j.syncMu.Lock()
	defer j.syncMu.Unlock()
	if j.syncedCount >= target {
		return nil
	}
	j.mu.Lock()
	covered, stale := j.appendedCount, j.stale
	j.mu.Unlock()
	if stale {
		return j.rewriteLocked()
	}
	if err := j.file.Sync(); err != nil {
		// The kernel may have dropped the dirty pages, so a second fsync would prove
		// nothing.
		j.mu.Lock()
		j.stale = true
		j.mu.Unlock()
		return err
	}
	j.syncedCount = covered
	return nil
}

// rewriteLocked replaces the file with one that contains only the unflushed calls. The
// caller holds syncMu, but not mu.
func (j *journal) rewriteLocked() error {
	if err := j.stateDir.checkIdentity(); err != nil {
		return err
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	line, _ := json.Marshal(journalStart{j.sequence, j.collectedBytes}) // no field can fail to encode
	frames := []wal.Frame{append(wal.NewFrame(len(line)), line...)}
	blobs := map[store.ID]journaledBlob{}
	for _, call := range slices.Concat(j.finishedCalls, j.openCalls) {
		frames = append(frames, call.frames...)
		for _, id := range call.blobs {
			blobs[id] = j.blobs[id]
		}
	}
	j.blobs = blobs
	if j.file != nil {
		j.file.Trim() // on a full disk, the new file may need this space
		_ = j.file.Close()
		j.file, j.stale = nil, true
	}
	next, err := journalFormat.Create(j.path(), frames...)
	if err != nil {
		return err
	}
	j.file, j.stale, j.syncedCount, j.backlogBytes = next, false, j.appendedCount, 0
	return nil
}

func (j *journal) notifyFlusher() {
	select {
	case j.wake <- struct{}{}:
	default:
	}
}

func (j *journal) allocateSequence() int64 {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.sequence + 1
}

func (j *journal) getBacklogBytes() int {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.backlogBytes
}

// dropFlushed removes the finished calls with sequence numbers up to last.
func (j *journal) dropFlushed(last int64) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.finishedCalls = slices.DeleteFunc(j.finishedCalls, func(call *Call) bool {
		if call.record.Sequence <= last {
			call.releaseIDLocked()
		}
		return call.record.Sequence <= last
	})
}

// listUnflushedRecords returns copies of the records that are only in the journal, and the
// sequence number below which the catalog has all others.
func (j *journal) listUnflushedRecords() (records []*Record, below int64) {
	j.mu.Lock()
	defer j.mu.Unlock()
	below = j.sequence + 1
	for _, call := range slices.Backward(j.openCalls) {
		if call.record.Began != 0 {
			records = append(records, new(call.record))
		}
	}
	for _, call := range slices.Backward(j.finishedCalls) {
		records, below = append(records, new(call.record)), call.record.Sequence
	}
	return records, below
}

func (j *journal) listUnflushedSteps() (steps []Step) {
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, call := range slices.Concat(j.openCalls, j.finishedCalls) {
		steps = append(steps, call.record.Steps...)
		if call.intent != nil {
			steps = append(steps, Step{Sequence: j.sequence, Changes: call.intent.Changes})
		}
	}
	return steps
}

func (j *journal) collectedSize() int64 {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.collectedBytes
}

// saveCollectedSize durably records the store's size after a garbage collection.
func (j *journal) saveCollectedSize() error {
	j.syncMu.Lock()
	defer j.syncMu.Unlock()
	j.mu.Lock()
	j.collectedBytes = j.store.Size()
	j.mu.Unlock()
	return j.rewriteLocked()
}
