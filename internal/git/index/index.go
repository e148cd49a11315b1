// Package index reads the entries of a Git index file, versions 2 to 4.
//
// It discards the cached stat data, so two indexes are equal exactly when their staged content is,
// even if "git status" rewrote the file.
package index

import (
	"bytes"
	"crypto/sha1" //nolint:gosec // Only its size is used.
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// An Entry is one staged path.
type Entry struct {
	Path   string // slash-separated, relative to the top of the work tree
	Object string // the object ID as raw bytes
	Mode   uint32
	Flags  uint32 // merge stage, assume-unchanged, skip-worktree and intent-to-add
}

// An Index is the content of an index file.
type Index struct {
	// Entries are sorted by path, then by merge stage.
	Entries []Entry
	// Split is the content of the "link" extension, which names a shared index and lists the changes
	// to it. It is empty unless the index is split.
	Split string

	hashSize int
}

// ErrMalformed reports bytes that are not an index.
var ErrMalformed = errors.New("malformed Git index")

const (
	headerSize   = 12
	statSize     = 40 // ten 32-bit fields, of which only the mode matters
	modeOffset   = 24
	lengthMask   = 0x0fff
	stageMask    = 0x3000
	extendedFlag = 0x4000
)

// Parse reads an index of a SHA-1 or a SHA-256 repository.
func Parse(data []byte) (Index, error) {
	if len(data) < headerSize || string(data[:4]) != "DIRC" {
		return Index{}, ErrMalformed
	}
	version := binary.BigEndian.Uint32(data[4:])
	if version < 2 || version > 4 {
		return Index{}, fmt.Errorf("%w: version %d", ErrMalformed, version)
	}
	// The format does not identify its hash algorithm. Only the correct hashSize makes the entries and
	// extensions end where the checksum begins.
	for _, hashSize := range []int{sha1.Size, sha256.Size} {
		if len(data) < headerSize+hashSize {
			break
		}
		d := decoder{remaining: data[headerSize : len(data)-hashSize], version: version, hashSize: hashSize}
		if index, ok := d.readIndex(binary.BigEndian.Uint32(data[8:])); ok {
			return index, nil
		}
	}
	return Index{}, ErrMalformed
}

// Equal reports whether x and y have the same staged entries.
func (x Index) Equal(y Index) bool {
	return x.Split == y.Split && slices.Equal(x.Entries, y.Entries)
}

// Tracks reports whether the index contains path or a descendant of it.
func (x Index) Tracks(path string) bool {
	if _, found := x.searchPath(path); found {
		return true
	}
	prefix := path + "/"
	i, _ := x.searchPath(prefix)
	return i < len(x.Entries) && strings.HasPrefix(x.Entries[i].Path, prefix)
}

func (x Index) searchPath(path string) (int, bool) {
	return slices.BinarySearchFunc(x.Entries, path, func(e Entry, path string) int {
		return strings.Compare(e.Path, path)
	})
}

type decoder struct {
	remaining    []byte
	version      uint32
	hashSize     int
	previousPath string // the previous path, against which version 4 prefix-compresses the next
}

func (d *decoder) readIndex(count uint32) (Index, bool) {
	if uint64(count) > uint64(len(d.remaining)/(statSize+d.hashSize)) {
		return Index{}, false
	}
	index := Index{Entries: make([]Entry, count), hashSize: d.hashSize}
	for i := range index.Entries {
		if !d.readEntry(&index.Entries[i]) {
			return Index{}, false
		}
	}
	for len(d.remaining) > 0 {
		header, ok := d.readBytes(8)
		if !ok {
			return Index{}, false
		}
		body, ok := d.readBytes(int(binary.BigEndian.Uint32(header[4:])))
		if !ok {
			return Index{}, false
		}
		switch name := string(header[:4]); {
		case name == "link":
			index.Split = string(body)
		case name == "sdir": // a sparse index: an entry may be a directory
		case name[0] < 'A' || name[0] > 'Z': // only an extension that starts with an uppercase letter is optional
			return Index{}, false
		}
	}
	return index, true
}

func (d *decoder) readEntry(e *Entry) bool {
	start := len(d.remaining)
	fixed, ok := d.readBytes(statSize + d.hashSize + 2)
	if !ok {
		return false
	}
	flags := binary.BigEndian.Uint16(fixed[statSize+d.hashSize:])
	e.Mode = binary.BigEndian.Uint32(fixed[modeOffset:])
	e.Object = string(fixed[statSize : statSize+d.hashSize])
	e.Flags = uint32(flags &^ (lengthMask | extendedFlag))
	if flags&extendedFlag != 0 {
		extended, ok := d.readBytes(2)
		if !ok {
			return false
		}
		e.Flags |= uint32(binary.BigEndian.Uint16(extended)) << 16
	}
	if e.Path, ok = d.readPath(); !ok || min(len(e.Path), lengthMask) != int(flags&lengthMask) {
		return false
	}
	if d.version < 4 {
		_, ok = d.readBytes(-(start - len(d.remaining)) & 7) // entries are padded to eight bytes
	}
	return ok
}

// maxPathBytes exceeds the limit of any file system. It prevents a small version 4 file from
// expanding to paths of quadratic total length.
const maxPathBytes = 32 << 10

func (d *decoder) readPath() (string, bool) {
	prefix := ""
	if d.version == 4 {
		strip, ok := d.readStripLength()
		if !ok {
			return "", false
		}
		prefix = d.previousPath[:len(d.previousPath)-strip]
	}
	suffix, rest, ok := bytes.Cut(d.remaining, []byte{0})
	d.remaining, d.previousPath = rest, prefix+string(suffix)
	return d.previousPath, ok && len(d.previousPath) <= maxPathBytes
}

// readStripLength reads the number of bytes to remove from the end of d.previousPath, in the varint
// encoding of pack delta offsets.
func (d *decoder) readStripLength() (int, bool) {
	value := 0
	for {
		next, ok := d.readBytes(1)
		if !ok {
			return 0, false
		}
		value |= int(next[0] & 0x7f)
		if value > len(d.previousPath) {
			return 0, false
		}
		if next[0]&0x80 == 0 {
			return value, true
		}
		value = (value + 1) << 7
	}
}

func (d *decoder) readBytes(n int) ([]byte, bool) {
	if n < 0 || n > len(d.remaining) {
		return nil, false
	}
	data := d.remaining[:n]
	d.remaining = d.remaining[n:]
	return data, true
}
