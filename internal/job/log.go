package job

import (
	"errors"
	"io"
	"log/slog"
	"os"

	"belay/internal/disk"
)

// memoryBytes is how much of a stream is buffered in memory. Most commands print less, and need no
// file.
const memoryBytes = 64 << 10

// A log retains the head and the tail of a stream, addressed by offset in the whole stream. The
// head is stored linearly, and the tail after it as a ring buffer.
type log struct {
	dir                  string
	headBytes, tailBytes int64 // capacities
	sizeBytes            int64 // bytes ever appended
	tailStart            int64 // the tail contains nothing before this offset

	memory     buffer
	file       *os.File // replaces memory once the stream outgrows it
	memoryOnly bool     // the file was closed, and only memory is used
}

type storage interface {
	io.ReaderAt
	io.WriterAt
}

func (l *log) storage() storage {
	if l.file != nil {
		return l.file
	}
	return &l.memory
}

// append never fails: a full disk must not stall a command or hide how it ended, so on an error
// the log falls back to a small head and tail in memory.
func (l *log) append(data []byte) {
	if err := l.store(data); err != nil {
		slog.Warn("cannot spill command output to disk; retaining only its head and tail", "error", err)
		l.shrink()
		_ = l.store(data) // a write to memory cannot fail
	}
	l.sizeBytes += int64(len(data))
}

func (l *log) store(data []byte) error {
	if l.file == nil && !l.memoryOnly && l.sizeBytes+int64(len(data)) > memoryBytes {
		file, err := disk.CreateAnonymous(l.dir)
		if err != nil {
			return err
		}
		l.file = file
		if _, err := file.WriteAt(l.memory, 0); err != nil {
			return err
		}
	}
	for offset := l.sizeBytes; len(data) > 0; {
		position, capacity := l.locate(offset)
		n, err := l.storage().WriteAt(data[:min(int64(len(data)), capacity)], position)
		if err != nil {
			return err
		}
		data, offset = data[n:], offset+int64(n)
	}
	return nil
}

// locate returns the storage position of the byte at offset, and the contiguous capacity from
// there.
func (l *log) locate(offset int64) (position, capacity int64) {
	if offset < l.headBytes {
		return offset, l.headBytes - offset
	}
	within := (offset - l.headBytes) % l.tailBytes
	return l.headBytes + within, l.tailBytes - within
}

// droppedRange returns the offsets that are no longer retained. It is empty until the tail wraps.
func (l *log) droppedRange() (start, end int64) {
	return l.headBytes, max(l.headBytes, l.tailStart, l.sizeBytes-l.tailBytes)
}

// read fills data with retained bytes from offset or, if offset is in the dropped range, from the
// end of that range. It stops at the dropped range, so the returned bytes are contiguous.
func (l *log) read(data []byte, offset int64) (retained []byte, start int64, err error) {
	end := l.sizeBytes
	if dropStart, dropEnd := l.droppedRange(); dropStart < dropEnd {
		if offset < dropStart {
			end = dropStart
		} else {
			offset = max(offset, dropEnd)
		}
	}
	data = data[:max(0, min(int64(len(data)), end-offset))]
	for filled := 0; filled < len(data); {
		position, capacity := l.locate(offset + int64(filled))
		n, err := l.storage().ReadAt(data[filled:min(int64(len(data)), int64(filled)+capacity)], position)
		if err != nil {
			return nil, offset, err
		}
		filled += n
	}
	return data, offset, nil
}

// shrink closes the file, and retains only the part of the head that is in memory.
func (l *log) shrink() {
	if l.file != nil {
		_ = l.file.Close() // the file is unlinked, so there is nothing to flush
	}
	l.file, l.memoryOnly = nil, true
	l.headBytes, l.tailBytes, l.tailStart = min(l.headBytes, int64(len(l.memory))), memoryBytes, l.sizeBytes
}

// A buffer is storage in memory.
type buffer []byte

func (b *buffer) WriteAt(data []byte, position int64) (int, error) {
	if missing := int(position) + len(data) - len(*b); missing > 0 {
		*b = append(*b, make([]byte, missing)...)
	}
	return copy((*b)[position:], data), nil
}

func (b *buffer) ReadAt(data []byte, position int64) (int, error) {
	if int(position)+len(data) > len(*b) {
		return 0, errors.New("read past the end of the output")
	}
	return copy(data, (*b)[position:]), nil
}
