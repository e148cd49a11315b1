package snapshot

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"hash/crc32"
	"log/slog"

	"belay/api"
	"belay/internal/disk"
	"belay/internal/history"
	"belay/internal/wal"
)

// journalFormat is the format of the file that persists the write set, for crash recovery. A frame is a
// sequence of records:
//
//	| flags (1B) | length | call key | length | metadata as JSON | length | two baseline records |
//
// Lengths are varints. The baseline records are a write's before and last. A record replaces any
// earlier one of its path.
var journalFormat = wal.Format{Name: "belay writes", Version: 1, Polynomial: crc32.Castagnoli}

// maxJournalBytes is the size above which the end of a step rewrites the journal instead of appending.
const maxJournalBytes = 1 << 20

// The flags of a journal record.
const (
	resetFlag    = 1 << iota // no write: discard the earlier writes
	inferredFlag             // no write: the call has no broker, and the baseline was durable when it started
	sharedFlag
	openFlag
	inFlightFlag
	unsyncedFlag // no write: the call destroys content before its records are durable
)

type journal struct {
	path       string
	file       *wal.Log // nil after a failure, until the next reset
	isUnsynced bool
	buffered   wal.Frame // the records that the next append precedes its own with
}

// A journalRecord is a decoded record. write.owner and write.file are not set.
type journalRecord struct {
	write
	flags   byte
	callKey string
}

// journalContents is the state that a journal describes.
type journalContents struct {
	exists        bool
	records       map[string]journalRecord // by path
	inferredCalls map[string]bool          // by key
	unsyncedCalls map[string]bool          // by key
	// modTime is the time of the last append, by the clock of file timestamps.
	modTime int64
}

func formatCallKey(call *history.Call) string { return call.Header().Client + "\n" + call.Header().ID }

// load reads the journal, and opens it for appending if it can.
func (j *journal) load() (journalContents, error) {
	c := journalContents{records: map[string]journalRecord{}, inferredCalls: map[string]bool{}, unsyncedCalls: map[string]bool{}}
	contents, err := journalFormat.Read(j.path)
	if headerErr, ok := errors.AsType[*wal.HeaderError](err); ok && headerErr.IsUnsupportedVersion() {
		return c, api.Errorf(api.CorruptState, "%v", err)
	} else if ok {
		return c, nil
	} else if err != nil {
		return c, err
	}
	info, err := disk.Lstat(j.path)
	if err != nil {
		return c, nil //nolint:nilerr // Read has succeeded, so the file does not exist.
	}
	c.exists, c.modTime = true, info.ModTime().UnixNano()
	for _, frame := range contents.Frames {
		decodeJournalRecords(frame.Payload(), c.apply)
	}
	if !contents.HasTail {
		j.file, _ = contents.Open() // if this fails, the next reset creates the file
	}
	return c, nil
}

func (c journalContents) apply(record journalRecord) {
	switch {
	case record.flags&resetFlag != 0:
		clear(c.records)
	case record.flags&inferredFlag != 0:
		c.inferredCalls[record.callKey] = true
	case record.flags&unsyncedFlag != 0:
		c.unsyncedCalls[record.callKey] = true
	default:
		c.records[record.path] = record
	}
}

// appendWrite journals the state of w without syncing.
func (j *journal) appendWrite(w *write) {
	j.bufferWrite(w)
	j.appendBuffered()
}

// bufferWrite is appendWrite for a state whose loss in a crash can only cause a conflict.
func (j *journal) bufferWrite(w *write) {
	if j.buffered == nil {
		j.buffered = wal.NewFrame(0)
	}
	j.buffered = appendWriteRecord(j.buffered, w)
}

// appendBuffered writes the buffered records. If that fails, on a full disk for example, commands
// continue: the writes are in memory, and removing files must remain possible.
func (j *journal) appendBuffered() {
	if j.buffered != nil && len(j.buffered.Payload()) > 0 {
		_ = j.appendFrame(j.buffered)
		j.buffered = j.buffered[:len(j.buffered)-len(j.buffered.Payload())]
	}
}

func (j *journal) appendFrame(frame wal.Frame) error {
	if j.file == nil {
		return errors.New("the write journal is not open")
	}
	j.isUnsynced = true
	err := j.file.Append(frame)
	if err != nil {
		slog.Warn("cannot journal a command's writes; a crash before it ends would lose its record", "error", err)
		j.close()
	}
	return err
}

// takeUnsynced returns the file if it needs a sync, which the caller must then perform, or nil.
func (j *journal) takeUnsynced() *wal.Log {
	j.appendBuffered()
	if !j.isUnsynced {
		return nil
	}
	j.isUnsynced = false
	return j.file
}

func (j *journal) close() {
	if j.file != nil {
		_ = j.file.Close() // nothing is buffered
		j.file = nil
	}
}

// sync makes the stored contents and then file, which may be nil, durable. It needs no lock.
func (ws *writeSet) sync(file *wal.Log) {
	if file != nil && ws.store.Sync() == nil {
		_ = file.Sync() // a failure affects only recovery from a power loss
	}
}

// resetJournalLocked replaces the journal's contents with the current writes and inferred recordings.
func (ws *writeSet) resetJournalLocked() (err error) {
	frame := appendJournalRecord(wal.NewFrame(0), resetFlag, "", nil, nil)
	for _, r := range ws.snapshot.activity.listRecordings() {
		if r.isJournaledAsInferred {
			frame = appendJournalRecord(frame, inferredFlag, formatCallKey(r.call), nil, nil)
		} else if r.isJournaledAsUnsynced {
			frame = appendJournalRecord(frame, unsyncedFlag, r.callKey, nil, nil)
		}
	}
	for _, w := range ws.byPath {
		frame = appendWriteRecord(frame, w)
	}
	j := &ws.journal
	j.buffered = nil
	if j.file != nil && j.file.Size() < maxJournalBytes && j.appendFrame(frame) == nil {
		return nil
	}
	j.close()
	j.file, err = journalFormat.Create(j.path, frame)
	return err
}

// journalInferred durably records that recovery must compare the workspace with the baseline for r.
func (ws *writeSet) journalInferred(r *Recording) error {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	r.isJournaledAsInferred = true
	if err := ws.resetJournalLocked(); err != nil {
		return err
	}
	return ws.journal.file.Sync()
}

func appendWriteRecord(out []byte, w *write) []byte {
	isDisputed := w.file != nil && w.file.isDisputed
	flags := encodeFlag(w.isShared || isDisputed, sharedFlag) | encodeFlag(w.file.isOpen(), openFlag) | encodeFlag(w.isInFlight, inFlightFlag)
	var metadata []byte
	if w.before.hasContent() {
		metadata, _ = json.Marshal(w.metadata) // cannot fail for this type
	}
	entries := appendRecord(appendRecord(nil, "", w.path, w.before), w.path, w.path, entry{FileStat: w.last})
	return appendJournalRecord(out, byte(flags), w.owner.callKey, metadata, entries)
}

func appendJournalRecord(out []byte, flags byte, callKey string, metadata, entries []byte) []byte {
	out = append(out, flags)
	for _, field := range [...][]byte{[]byte(callKey), metadata, entries} {
		out = append(binary.AppendUvarint(out, uint64(len(field))), field...)
	}
	return out
}

// decodeJournalRecords calls visit for each record in data, up to the first malformed one.
func decodeJournalRecords(data []byte, visit func(journalRecord)) {
	for len(data) > 0 {
		record := journalRecord{flags: data[0]}
		data = data[1:]
		var fields [3][]byte
		for i := range fields {
			length, n := binary.Uvarint(data)
			if n <= 0 || length > uint64(len(data)-n) {
				return
			}
			fields[i], data = data[n:n+int(length)], data[n+int(length):]
		}
		record.callKey = string(fields[0])
		if len(fields[1]) > 0 && json.Unmarshal(fields[1], &record.metadata) != nil {
			return
		}
		var entries []entry
		isValid := decodeRecords(fields[2], func(path string, e entry) { record.path, entries = path, append(entries, e) })
		if isValid && len(entries) == 2 {
			record.before, record.last = entries[0], entries[1].FileStat
		} else if record.flags&(resetFlag|inferredFlag|unsyncedFlag) == 0 {
			return
		}
		visit(record)
	}
}
