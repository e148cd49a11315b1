// Package wal implements an append-only log file of checksummed frames.
//
// A file is a header followed by frames. Integers are little-endian.
//
//	+-------------------------+-----------+---------+---------+-----+---------+
//	| Name " " Version "\n"   | salt (4B) | frame 0 | frame 1 | ... | zeros   |
//	+-------------------------+-----------+---------+---------+-----+---------+
//	                           if Salted                             if Preallocated
//
//	frame:
//	+-------------+-------------+--------------------+
//	| length (4B) | CRC-32 (4B) | payload (length B) |
//	+-------------+-------------+--------------------+
//
// The CRC covers the payload, and its initial value is the salt (zero in an
// unsalted format). The log ends at the first frame that is incomplete or fails
// its checksum, so a write torn by a crash loses only that frame.
package wal

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"math"
	"math/rand/v2"
	"os"
	"strings"

	"belay/internal/disk"
)

const (
	saltSize        = 4
	frameHeaderSize = 8
	// maxPreallocationBytes is the largest run of zeros written after the last frame.
	maxPreallocationBytes = 1 << 20
)

// zeros is never written, so its pages are never resident.
var zeros [maxPreallocationBytes]byte

// A Format defines the encoding of one kind of log. Every field is stored data.
type Format struct {
	// Name and Version form the first line of the file.
	Name    string
	Version int
	// Polynomial is [crc32.IEEE] or [crc32.Castagnoli].
	Polynomial uint32
	// Salted gives each file a random salt, so that payload bytes left by a
	// failed write cannot be parsed as a frame.
	Salted bool
	// Preallocated extends the file with zeros ahead of the last frame: syncing a
	// write to allocated blocks needs no metadata commit. An empty frame is then
	// indistinguishable from the zeros, and ends the log.
	Preallocated bool
}

func (f Format) magic() string { return fmt.Sprintf("%s %d\n", f.Name, f.Version) }

// A Frame is space for a frame header followed by a payload, so that a payload
// is written without being copied. Append the payload to the result of [NewFrame].
type Frame []byte

// NewFrame returns a frame with an empty payload of the given capacity.
func NewFrame(capacity int) Frame { return make(Frame, frameHeaderSize, frameHeaderSize+capacity) }

// Payload returns the frame without its header.
func (f Frame) Payload() []byte { return f[frameHeaderSize:] }

// A HeaderError reports a file that does not start with its format's header.
type HeaderError struct {
	Path   string
	Format Format
	// Found is the start of the file's first line.
	Found string
}

func (e *HeaderError) Error() string {
	return fmt.Sprintf("%s has the header %q; this version of belay supports only %q", e.Path, e.Found, strings.TrimSpace(e.Format.magic()))
}

// IsUnsupportedVersion reports whether the header has the format's name. If it
// does not, the file is corrupt or of another kind.
func (e *HeaderError) IsUnsupportedVersion() bool {
	return strings.HasPrefix(e.Found, e.Format.Name+" ")
}

// Contents is the result of [Format.Read].
type Contents struct {
	// Frames are the valid frames, in order.
	Frames []Frame
	// HasTail means that bytes follow the last valid frame: a torn write, or preallocated zeros.
	HasTail bool

	path string
	log  Log // positioned after Frames, with no file
}

// Read parses the log at path, and removes the temporary file of an interrupted
// [Format.Create]. A missing file has no frames. A wrong header is a [*HeaderError].
func (f Format) Read(path string) (Contents, error) {
	if err := disk.RemoveAll(path + ".tmp"); err != nil {
		return Contents{}, err
	}
	data, _, err := disk.ReadFile(path, math.MaxInt64)
	if errors.Is(err, fs.ErrNotExist) {
		return Contents{path: path}, nil
	} else if err != nil {
		return Contents{}, err
	}
	return f.parse(path, data)
}

func (f Format) parse(path string, data []byte) (Contents, error) {
	magic := f.magic()
	rest, ok := bytes.CutPrefix(data, []byte(magic))
	if !ok || f.Salted && len(rest) < saltSize {
		line, _, _ := bytes.Cut(data[:min(len(data), 2*len(magic))], []byte("\n"))
		return Contents{}, &HeaderError{Path: path, Format: f, Found: string(line)}
	}
	c := Contents{path: path, log: Log{format: f}}
	if f.Salted {
		c.log.salt, rest = binary.LittleEndian.Uint32(rest), rest[saltSize:]
	}
	for len(rest) >= frameHeaderSize {
		end := frameHeaderSize + int64(binary.LittleEndian.Uint32(rest))
		if end > int64(len(rest)) || f.Preallocated && end == frameHeaderSize {
			break
		}
		frame := Frame(rest[:end:end])
		if c.log.computeChecksum(frame) != binary.LittleEndian.Uint32(frame[4:]) {
			break
		}
		c.Frames, rest = append(c.Frames, frame), rest[end:]
	}
	c.HasTail = len(rest) > 0
	c.log.sizeBytes, c.log.allocatedBytes = int64(len(data)-len(rest)), int64(len(data))
	return c, nil
}

// Open opens the file that c was read from, to append after c.Frames. If
// c.HasTail, use [Format.Create] instead: the tail could contain a valid frame.
func (c Contents) Open() (*Log, error) { return c.log.open(c.path) }

// A Log is a log file open for appending. Sync may run concurrently with Append;
// the caller serializes all other calls.
type Log struct {
	format         Format
	file           *disk.File
	salt           uint32
	sizeBytes      int64 // the offset after the last frame
	allocatedBytes int64 // size plus the preallocated zeros
}

// Create atomically and durably replaces the file at path with a log of frames.
func (f Format) Create(path string, frames ...Frame) (*Log, error) {
	l := Log{format: f}
	header := []byte(f.magic())
	if f.Salted {
		l.salt = rand.Uint32()
		header = binary.LittleEndian.AppendUint32(header, l.salt)
	}
	parts := [][]byte{header}
	for _, frame := range frames {
		l.writeHeader(frame)
		parts = append(parts, frame)
	}
	data := bytes.Join(parts, nil)
	if err := disk.WriteFile(path, data, 0o600); err != nil {
		return nil, err
	}
	l.sizeBytes, l.allocatedBytes = int64(len(data)), int64(len(data))
	return l.open(path)
}

func (l *Log) open(path string) (_ *Log, err error) {
	if l.file, err = disk.OpenFile(path, os.O_WRONLY, 0); err != nil {
		return nil, err
	}
	return l, nil
}

func (l *Log) computeChecksum(frame Frame) uint32 {
	return crc32.Update(l.salt, crc32.MakeTable(l.format.Polynomial), frame.Payload())
}

func (l *Log) writeHeader(frame Frame) {
	binary.LittleEndian.PutUint32(frame, uint32(len(frame.Payload())))
	binary.LittleEndian.PutUint32(frame[4:], l.computeChecksum(frame))
}

// Append fills in frame's header and writes frame, without syncing. If it fails,
// the log's frames are unchanged.
func (l *Log) Append(frame Frame) error {
	l.writeHeader(frame)
	if _, err := l.file.WriteAt(frame, l.sizeBytes); err != nil {
		l.Trim()
		return err
	}
	l.sizeBytes += int64(len(frame))
	if l.format.Preallocated && l.sizeBytes > l.allocatedBytes {
		growth := min(2*l.sizeBytes, maxPreallocationBytes) // a small log stays a small file
		l.allocatedBytes = l.sizeBytes + growth
		if _, err := l.file.WriteAt(zeros[:growth], l.sizeBytes); err != nil {
			l.Trim() // preallocation is only an optimization
		}
	}
	return nil
}

// Sync makes the appended frames durable. After a failure the kernel may have
// dropped the dirty pages, so do not retry: replace the file with [Format.Create].
func (l *Log) Sync() error { return l.file.SyncData() }

// Size returns the file offset after the last frame.
func (l *Log) Size() int64 { return l.sizeBytes }

// Trim frees the disk space after the last frame.
func (l *Log) Trim() {
	_ = l.file.Truncate(l.sizeBytes) // any bytes that remain fail their checksum
	l.allocatedBytes = l.sizeBytes
}

// Close closes the file without syncing it.
func (l *Log) Close() error { return l.file.Close() }
