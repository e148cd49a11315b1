package audit

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"belay/api"
	"belay/internal/disk"
)

const (
	// segmentSize is the size at which a segment is sealed. A query loads one segment at a time.
	segmentSize = 4 << 20
	// maxSegmentSize is the size at which a segment is sealed even if it has unsynced records.
	maxSegmentSize = segmentSize + segmentSize/4
	// syncDelay leaves half of the documented 100 ms for the fsync itself.
	syncDelay = 50 * time.Millisecond
	// maxBacklog is the number of records buffered in memory while the disk fails.
	maxBacklog = 10_000
)

// A Log is the audit and the evidence of one state directory. Only the daemon that holds the
// directory's lock may open it.
type Log struct {
	dir         string
	evidenceDir string
	idPrefix    string // the prefix of every record id that this process generates
	idCounter   atomic.Int64
	compressor  *compressor

	syncMu         sync.Mutex   // serializes syncs, so that waiters share the next one; acquired before mu
	syncedSequence atomic.Int64 // the last sequence known to be durable

	mu        sync.Mutex // guards the fields below
	head      chainHead
	segment   segment    // the newest
	file      *disk.File // of segment, or nil if the next record starts another
	sizeBytes int64
	nameDirty bool // the file's directory entry is not durable yet
	timer     *time.Timer
	block     bytes.Buffer
	backlog   []*api.AuditRecord
	lostCount int
	closed    bool
}

// Open continues the chain in the state directory with the given real path. Files that are not
// accessed for compressAfter are compressed.
func Open(state string, compressAfter time.Duration) (*Log, error) {
	l := &Log{
		dir:         Dir(state),
		evidenceDir: filepath.Join(state, "evidence"),
		idPrefix:    strings.ToLower(rand.Text()[:12]) + "-",
	}
	if err := l.resume(); err != nil {
		return nil, fmt.Errorf("opening the audit: %w", err)
	}
	l.syncedSequence.Store(l.head.sequence)
	l.compressor = startCompressor(l, compressAfter)
	return l, nil
}

// Dir returns the directory of the audit's segments in a state directory.
func Dir(state string) string { return filepath.Join(state, "audit") }

// resume finds the last valid record. Corruption does not stop the daemon: the chain continues from
// that record, and [Verify] reports the corruption.
func (l *Log) resume() error {
	reader := segmentReader{dir: l.dir}
	segments, err := reader.list()
	if err != nil {
		return err
	}
	if len(segments) > 0 {
		l.segment = segments[len(segments)-1]
	}
	for _, segment := range slices.Backward(segments) {
		if record := reader.readLastRecord(segment); record != nil {
			l.head = getHead(record)
			return nil
		}
		lines, damage := reader.read(segment)
		if _, unreadable := errors.AsType[*fs.PathError](damage); unreadable {
			return damage
		}
		if segment.isActive() {
			if err := l.recoverSegment(segment, damage == nil); err != nil {
				return err
			}
		}
		for _, line := range slices.Backward(lines) {
			if record, err := parseRecord(line); err == nil {
				l.head = getHead(record)
				return nil
			}
		}
	}
	return nil
}

// recoverSegment syncs what a crashed daemon wrote before the chain builds on it, and seals the
// segment if it is complete.
func (l *Log) recoverSegment(segment segment, complete bool) error {
	file, err := disk.OpenFile(filepath.Join(l.dir, segment.name), os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	if err := errors.Join(file.Sync(), file.Close()); err != nil || !complete {
		return err
	}
	return disk.Rename(filepath.Join(l.dir, segment.name), filepath.Join(l.dir, segment.formatSealedName()))
}

// Ready returns an error if a record cannot be written now. Mutating calls check it first.
func (l *Log) Ready() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.file != nil {
		// Writes to a file that another process removed or truncated would still succeed.
		if info, err := disk.Lstat(l.segmentPathLocked()); err != nil || info.Size() != l.sizeBytes {
			l.closeSegmentLocked()
		}
	}
	return errors.Join(l.writeBacklogLocked(), l.openSegmentLocked())
}

// Append sets record's sequence and hashes, and writes it. The record is durable within 100 ms, or
// once [Log.Sync] returns.
func (l *Log) Append(record *api.AuditRecord) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := l.writeBacklogLocked(); err != nil {
		return err
	}
	return l.writeSplitLocked(record)
}

// Postpone buffers a record that could not be appended until the disk accepts writes again. Until
// then [Log.Ready] fails.
func (l *Log) Postpone(record *api.AuditRecord) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.backlog) == maxBacklog {
		l.lostCount++
		return
	}
	l.backlog = append(l.backlog, record)
}

func (l *Log) writeBacklogLocked() error {
	for len(l.backlog) > 0 {
		if err := l.writeSplitLocked(l.backlog[0]); err != nil {
			return err
		}
		l.backlog = slices.Delete(l.backlog, 0, 1)
	}
	if l.lostCount > 0 {
		marker := &api.AuditRecord{Id: l.newID(), Time: formatTimestamp(time.Now()), Flags: []string{fmt.Sprintf("records_lost=%d", l.lostCount)}}
		if err := l.writeLocked(marker); err != nil {
			return err
		}
		l.lostCount = 0
	}
	return nil
}

// writeSplitLocked appends record. First it moves the changed paths that exceed maxPathListBytes to
// records with the flag more_paths, so that a retry after a failure repeats none of them.
func (l *Log) writeSplitLocked(record *api.AuditRecord) error {
	for _, start := range slices.Backward(findSplitIndexes(record.GetChanged())) {
		part := &api.AuditRecord{
			Id: l.newID(), Time: record.GetTime(), Client: record.GetClient(), Workspace: record.GetWorkspace(), Session: record.GetSession(),
			Parent: record.GetParent(), Via: record.GetVia(), Rpc: record.GetRpc(), Tool: record.GetTool(), CallId: record.GetCallId(),
			Arguments: record.GetArguments(), Decision: record.GetDecision(), Status: record.GetStatus(), Code: record.GetCode(),
			Changed: record.Changed[start:], Flags: []string{"more_paths"},
		}
		if err := l.writeLocked(part); err != nil {
			return err
		}
		record.Changed = record.Changed[:start]
	}
	return l.writeLocked(record)
}

// findSplitIndexes returns the indexes at which paths must be split into lists of about maxPathListBytes.
func findSplitIndexes(paths []string) (indexes []int) {
	byteCount := 0
	for i, path := range paths {
		if byteCount >= maxPathListBytes {
			indexes, byteCount = append(indexes, i), 0
		}
		byteCount += measurePath(path)
	}
	return indexes
}

// writeLocked appends record as one raw block, in one system call.
func (l *Log) writeLocked(record *api.AuditRecord) error {
	// Sealing blocks every call's record, so it waits for a moment when there is nothing to sync.
	if l.sizeBytes >= segmentSize && l.syncedSequence.Load() == l.head.sequence || l.sizeBytes >= maxSegmentSize {
		if err := l.sealLocked(); err != nil {
			return err
		}
	}
	if err := l.openSegmentLocked(); err != nil {
		return err
	}
	l.block.Reset()
	l.block.Write(make([]byte, blockHeaderSize))
	next, err := appendChained(&l.block, record, l.head)
	if err != nil {
		return err
	}
	size := l.block.Len() - blockHeaderSize
	putBlockHeader(l.block.Bytes(), size, size, encodingRaw)
	if _, err := l.file.Write(l.block.Bytes()); err != nil {
		if l.file.Truncate(l.sizeBytes) != nil {
			l.closeSegmentLocked()
		}
		return err
	}
	l.head, l.sizeBytes = next, l.sizeBytes+int64(l.block.Len())
	if l.timer == nil {
		l.timer = time.AfterFunc(syncDelay, l.syncDeferred)
	}
	return nil
}

func (l *Log) segmentPathLocked() string { return filepath.Join(l.dir, l.segment.name) }

// openSegmentLocked creates a segment, unless one is open.
func (l *Log) openSegmentLocked() error {
	switch {
	case l.closed:
		return fs.ErrClosed
	case l.file != nil:
		return nil
	}
	if err := disk.MkdirAll(l.dir, 0o700); err != nil {
		return err
	}
	segment := newSegment(l.segment.number + 1)
	path := filepath.Join(l.dir, segment.name)
	file, err := disk.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	if _, err := file.Write([]byte(segmentMagic)); err != nil {
		return errors.Join(err, file.Close(), disk.Remove(path))
	}
	l.segment, l.file, l.sizeBytes, l.nameDirty = segment, file, int64(len(segmentMagic)), true
	return nil
}

// sealLocked syncs and renames the open segment. It is durable before the next segment is created,
// so a power failure can truncate the chain but never leave a gap in it.
func (l *Log) sealLocked() error {
	if l.file == nil {
		return nil
	}
	if l.syncedSequence.Load() < l.head.sequence || l.nameDirty {
		if err := l.file.Sync(); err != nil {
			l.closeSegmentLocked()
			return err
		}
		if err := disk.SyncDir(l.dir); err != nil {
			return err
		}
	}
	l.syncedSequence.Store(l.head.sequence)
	l.closeSegmentLocked()
	return disk.Rename(l.segmentPathLocked(), filepath.Join(l.dir, l.segment.formatSealedName()))
}

// closeSegmentLocked closes the open segment without sealing it.
func (l *Log) closeSegmentLocked() {
	_ = l.file.Close() // nothing depends on unsynced bytes
	l.file, l.sizeBytes = nil, 0
}

func (l *Log) syncDeferred() {
	l.mu.Lock()
	l.timer = nil
	l.mu.Unlock()
	if err := l.Sync(); err != nil {
		slog.Error("the audit cannot be synced", "error", err)
	}
}

// Sync makes every record so far durable. A nil Log has none.
func (l *Log) Sync() error {
	if l == nil {
		return nil
	}
	l.mu.Lock()
	err := l.writeBacklogLocked()
	target := l.head.sequence
	l.mu.Unlock()
	if err != nil {
		return err
	}
	l.syncMu.Lock()
	defer l.syncMu.Unlock()
	if l.syncedSequence.Load() >= target {
		return nil
	}
	// The segment may be sealed, and thus synced, while flush waits for the disk.
	if err := l.flush(); err != nil && l.syncedSequence.Load() < target {
		return err
	}
	return nil
}

// flush syncs the open segment without blocking appends.
func (l *Log) flush() error {
	l.mu.Lock()
	file, written, nameDirty := l.file, l.head.sequence, l.nameDirty
	l.mu.Unlock()
	if file == nil {
		return errors.New("the audit's last segment failed before it was synced")
	}
	err := file.SyncData()
	if err == nil && nameDirty {
		err = disk.SyncDir(l.dir)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case l.file != file:
	case err != nil:
		l.closeSegmentLocked() // the kernel reports a failed write once, so a retry would prove nothing
	default:
		l.nameDirty = false
		l.syncedSequence.Store(written)
	}
	return err
}

// Sequence returns the number of records in the chain.
func (l *Log) Sequence() int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.head.sequence
}

// Close stops the compressor and seals the open segment.
func (l *Log) Close() error {
	l.compressor.stop()
	l.mu.Lock()
	defer l.mu.Unlock()
	err := errors.Join(l.writeBacklogLocked(), l.sealLocked())
	if l.file != nil {
		l.closeSegmentLocked() // sealing failed
	}
	l.closed = true
	return err
}
