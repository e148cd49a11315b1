package audit

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"belay/api"
	"belay/internal/disk"
)

const (
	activeSuffix = ".active.zlog"
	sealedSuffix = ".zlog"
)

// A segment is one file of the chain. It is active until it is known to be complete, and then
// sealed.
type segment struct {
	number int64
	name   string
}

func newSegment(number int64) segment {
	return segment{number, fmt.Sprintf("%010d.p%d%s", number, os.Getpid(), activeSuffix)}
}

func (s segment) isActive() bool { return strings.HasSuffix(s.name, activeSuffix) }

func (s segment) formatSealedName() string {
	if stem, ok := strings.CutSuffix(s.name, activeSuffix); ok {
		return stem + sealedSuffix
	}
	return s.name
}

func parseSegment(name string) (segment, bool) {
	id, _, _ := strings.Cut(name, ".p")
	number, err := strconv.ParseInt(id, 10, 64)
	return segment{number, name}, err == nil && number > 0 && strings.HasSuffix(name, sealedSuffix)
}

// A segmentReader reads the segments in a directory.
type segmentReader struct {
	dir string
	// live is the log that writes to dir, if any.
	live *Log
}

func (l *Log) newReader() segmentReader { return segmentReader{l.dir, l} }

// list returns the segments, oldest first.
func (s segmentReader) list() ([]segment, error) {
	if s.live != nil {
		// A directory listing may miss a file that is renamed concurrently.
		s.live.mu.Lock()
		defer s.live.mu.Unlock()
	}
	entries, err := disk.ReadDir(s.dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var segments []segment
	for _, entry := range entries {
		if segment, ok := parseSegment(entry.Name()); ok {
			segments = append(segments, segment)
		}
	}
	slices.SortFunc(segments, func(a, b segment) int { return cmp.Compare(a.number, b.number) })
	return segments, err
}

// read returns the complete lines of a segment up to the first corruption, and an error that describes
// the corruption. The error is errTornWrite only if a crash can explain it.
func (s segmentReader) read(segment segment) ([][]byte, error) {
	stored, err := s.readStored(segment)
	if err != nil {
		return nil, err
	}
	data, err := decodeSegment(stored)
	completeSize := bytes.LastIndexByte(data, '\n') + 1
	if err == nil && completeSize < len(data) {
		err = errTornWrite
	}
	if errors.Is(err, errTornWrite) && !segment.isActive() {
		err = errors.New("the segment is sealed, but its last block is incomplete")
	}
	return slices.Collect(bytes.Lines(data[:completeSize])), err
}

// readLastRecord returns the last record of a sealed segment that ends in a raw block, or nil. It
// lets most start-ups avoid reading a whole segment.
func (s segmentReader) readLastRecord(segment segment) *api.AuditRecord {
	file, size, err := s.open(segment)
	if err != nil {
		return nil
	}
	defer file.Close()
	tail := make([]byte, min(size, 8<<10))
	if _, err := file.ReadAt(tail, size-int64(len(tail))); err != nil || segment.isActive() {
		return nil
	}
	// JSON escapes quotes in text, so only a line can start like this.
	record, _ := parseRecord(tail[max(0, bytes.LastIndex(tail, []byte(`{"version":`))):])
	return record
}

// readStored returns the bytes of a segment's file, excluding an append in progress.
func (s segmentReader) readStored(segment segment) ([]byte, error) {
	file, size, err := s.open(segment)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if size > MaxFileBytes {
		return nil, disk.ErrTooLarge
	}
	stored := make([]byte, size)
	_, err = io.ReadFull(file, stored)
	return stored, err
}

func (s segmentReader) open(segment segment) (*os.File, int64, error) {
	if s.live != nil {
		s.live.mu.Lock()
		defer s.live.mu.Unlock()
	}
	file, info, err := disk.Open(filepath.Join(s.dir, segment.name))
	if errors.Is(err, fs.ErrNotExist) && segment.isActive() {
		file, info, err = disk.Open(filepath.Join(s.dir, segment.formatSealedName()))
	}
	if err != nil {
		return nil, 0, err
	}
	return file, info.Size(), nil
}
