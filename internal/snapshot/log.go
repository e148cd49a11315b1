package snapshot

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"

	"belay/api"
	"belay/internal/disk"
	"belay/internal/history/store"
	"belay/internal/wal"
)

// logFormat is the format of the file that persists the baseline. A frame is a
// sequence of records, each of which replaces the entry of one path. The first
// frame contains every entry.
var logFormat = wal.Format{Name: "belay baseline", Version: 1, Polynomial: crc32.IEEE}

const logFile = "baseline"

// rewriteMarginBytes is added to twice log.baseBytes to give the size at which the log is rewritten.
const rewriteMarginBytes = 1 << 20

// The flags of a record.
const (
	existsFlag = 1 << iota
	racyFlag
	idFlag
)

type log struct {
	path      string
	file      *wal.Log // nil if the next write must rewrite the file
	baseBytes int64    // the size of the first frame, or 0 if there is none
}

// exists reports whether the log contains a complete baseline.
func (l *log) exists() bool { return l.baseBytes != 0 }

// load reads the log into b, skipping paths outside b.sources. A missing or
// corrupt log is treated as empty.
func (l *log) load(b *baseline) error {
	contents, err := logFormat.Read(l.path)
	if headerErr, ok := errors.AsType[*wal.HeaderError](err); ok {
		if headerErr.IsUnsupportedVersion() {
			return api.Errorf(api.CorruptState, "%v", err)
		}
		return nil
	} else if err != nil {
		return err
	}
	restoreEntry := func(path string, e entry) {
		if b.isInSource(path) {
			b.putEntry(path, e)
		}
	}
	for _, frame := range contents.Frames {
		if !decodeRecords(frame.Payload(), restoreEntry) {
			return nil
		}
		l.baseBytes = int64(len(contents.Frames[0]))
	}
	if l.exists() && !contents.HasTail {
		l.file, err = contents.Open()
	}
	return err
}

// write makes b durable: first the contents in the store, then the entries.
func (l *log) write(b *baseline) error {
	if len(b.unlogged) == 0 && l.exists() {
		return nil
	}
	if err := b.store.Sync(); err != nil {
		return err
	}
	var err error
	if l.file == nil || l.file.Size() > 2*l.baseBytes+rewriteMarginBytes {
		err = l.rewrite(b)
	} else {
		err = l.appendChanges(b)
	}
	if err != nil {
		return errors.Join(err, l.close()) // after a failed sync the file may have lost data, so force a rewrite
	}
	b.unlogged = map[string]struct{}{}
	return nil
}

func (l *log) appendChanges(b *baseline) error {
	if err := l.file.Append(encodeFrame(slices.Sorted(maps.Keys(b.unlogged)), b.entries)); err != nil {
		return err
	}
	return l.file.Sync()
}

func (l *log) rewrite(b *baseline) error {
	if err := l.close(); err != nil {
		return err
	}
	frame := encodeFrame(slices.Sorted(maps.Keys(b.entries)), b.entries)
	file, err := logFormat.Create(l.path, frame)
	if err != nil {
		return err
	}
	l.file, l.baseBytes = file, int64(len(frame))
	return nil
}

func (l *log) close() error {
	if l.file == nil {
		return nil
	}
	file := l.file
	l.file = nil
	return file.Close()
}

func encodeFrame(paths []string, entries map[string]entry) wal.Frame {
	const typicalRecordSize = 96
	frame := wal.NewFrame(typicalRecordSize * len(paths))
	previous := ""
	for _, path := range paths {
		frame = appendRecord(frame, previous, path, entries[path])
		previous = path
	}
	return frame
}

// A record consists of these varints, then the path suffix, then the ID if idFlag is set.
const (
	prefixField = iota // the length of the prefix shared with the previous record's path
	suffixField
	flagsField
	skipReasonField
	classField
	groupLengthField
	modeField
	sizeField
	modifiedField
	changedField // ctime minus mtime, which is usually zero
	inodeField
	fieldCount
)

func appendRecord(out []byte, previous, path string, e entry) []byte {
	shared := 0
	for shared < min(len(previous), len(path)) && previous[shared] == path[shared] {
		shared++
	}
	for _, field := range [fieldCount]int64{
		prefixField:      int64(shared),
		suffixField:      int64(len(path) - shared),
		flagsField:       encodeFlag(e.exists, existsFlag) | encodeFlag(e.racy, racyFlag) | encodeFlag(!e.id.IsZero(), idFlag),
		skipReasonField:  int64(e.skipReason),
		classField:       int64(e.class),
		groupLengthField: int64(e.groupLength),
		modeField:        int64(e.Mode),
		sizeField:        e.Size,
		modifiedField:    e.Modified,
		changedField:     e.Changed - e.Modified,
		inodeField:       int64(e.Inode),
	} {
		out = binary.AppendVarint(out, field)
	}
	out = append(out, path[shared:]...)
	if !e.id.IsZero() {
		out = append(out, e.id[:]...)
	}
	return out
}

func encodeFlag(set bool, bit int64) int64 {
	if set {
		return bit
	}
	return 0
}

func decodeRecords(data []byte, visit func(string, entry)) bool {
	path := ""
	for len(data) > 0 {
		var f [fieldCount]int64
		for i := range f {
			value, n := binary.Varint(data)
			if n <= 0 {
				return false
			}
			f[i], data = value, data[n:]
		}
		if uint64(f[prefixField]) > uint64(len(path)) || uint64(f[suffixField]) > uint64(len(data)) {
			return false
		}
		path, data = path[:f[prefixField]]+string(data[:f[suffixField]]), data[f[suffixField]:]
		e := entry{
			exists: f[flagsField]&existsFlag != 0, racy: f[flagsField]&racyFlag != 0,
			skipReason: skipReason(f[skipReasonField]), class: quotaClass(f[classField]), groupLength: int32(f[groupLengthField]),
		}
		e.Mode, e.Size, e.Inode = fs.FileMode(f[modeField]), f[sizeField], uint64(f[inodeField])
		e.Modified, e.Changed = f[modifiedField], f[modifiedField]+f[changedField]
		if f[flagsField]&idFlag != 0 {
			if len(data) < len(store.ID{}) {
				return false
			}
			data = data[copy(e.id[:], data):]
		}
		if e.skipReason > lossApproved || e.class > ignored || uint64(f[groupLengthField]) > uint64(len(path)) {
			return false
		}
		visit(path, e)
	}
	return true
}

// DiscardBaseline removes the baseline from the state directory dir of a workspace that is not open.
// Its paths are absolute, so it is invalid once the workspace's root has been renamed.
func DiscardBaseline(dir string) error { return disk.RemoveAll(filepath.Join(dir, logFile)) }
