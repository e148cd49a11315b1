package search

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"slices"
	"sync"

	"belay/internal/disk"
	"belay/internal/fstree"
	"belay/internal/text"
)

const (
	// MaxBufferSize limits the bytes of a line or, if Query.needsWholeFiles, of a file.
	MaxBufferSize = 256 << 20
	bufferSize    = 128 << 10
)

var (
	errBinary   = errors.New("the file is binary")
	errTooLarge = errors.New("the line or file exceeds MaxBufferSize")
)

var bufferPool = sync.Pool{New: func() any { return new([bufferSize]byte) }}

// A reader reads files sequentially on one goroutine. Files arrive in path order, so it caches the
// descriptor of the last directory.
type reader struct {
	pooled *[bufferSize]byte
	buffer []byte

	dir     *os.File
	dirTree *fstree.Tree
	dirPath string
	section section
}

func (r *reader) close() {
	if r.dir != nil {
		_ = r.dir.Close()
	}
	if r.pooled != nil {
		bufferPool.Put(r.pooled)
	}
}

func (r *reader) open(file *File) (zero handle, err error) {
	if path := getParentDir(file.Path); r.dir == nil || r.dirTree != file.tree || r.dirPath != path {
		dir, err := disk.OpenDir(file.tree.Abs(path))
		if err != nil {
			return zero, err
		}
		if r.dir != nil {
			_ = r.dir.Close()
		}
		r.dir, r.dirTree, r.dirPath = dir, file.tree, path
	}
	return openAt(r.dir, file.Name())
}

// A section reads a span of an open file.
type section struct {
	handle handle
	span
	sizeBytes int64 // the file size at the last sync
}

func (s *section) Read(buffer []byte) (int, error) {
	buffer = buffer[:min(int64(len(buffer)), s.end-s.start)]
	n, err := s.handle.readAt(buffer, s.start)
	// A short read that ends at s.sizeBytes is treated as EOF, which saves one system call.
	s.start += int64(n)
	if err == nil && (n == 0 || s.start == s.end || s.start == s.sizeBytes && n < len(buffer)) {
		err = io.EOF
	}
	return n, err
}

// readBlocks yields the decoded text of file in blocks of complete lines, or as one block if
// wholeFile is set. If spans is not empty, it yields only those ranges, without decoding.
func (r *reader) readBlocks(ctx context.Context, file *File, spans []span, wholeFile bool, yield func(block []byte) bool) error {
	h, err := r.open(file)
	if err != nil {
		return err
	}
	defer h.close()
	if r.pooled == nil {
		r.pooled = bufferPool.Get().(*[bufferSize]byte)
		r.buffer = r.pooled[:]
	}
	if len(spans) == 0 {
		if wholeFile && file.Size > MaxBufferSize {
			wholeFile, yield, err = false, func([]byte) bool { return false }, errTooLarge // errBinary takes precedence
		}
		r.section = section{h, span{0, endOfFile}, file.Size}
		if streamErr := r.streamBlocks(ctx, &r.section, true, wholeFile, yield); streamErr != nil {
			return streamErr
		}
	}
	for i := 0; i < len(spans) && err == nil; i++ {
		r.section = section{h, spans[i], file.Size}
		err = r.streamBlocks(ctx, &r.section, false, false, yield)
	}
	return err
}

func (r *reader) streamBlocks(ctx context.Context, source io.Reader, detectEncoding, wholeFile bool, yield func([]byte) bool) error {
	buffered := 0
	for {
		n, err := readFull(source, r.buffer[buffered:])
		atEnd := errors.Is(err, io.EOF)
		if err != nil && !atEnd {
			return err
		}
		block := r.buffer[:buffered+n]
		if detectEncoding {
			detectEncoding = false
			if text.IsBinary(block) {
				return errBinary
			}
			if encoding := text.Sniff(block); encoding.BOM != "" {
				source = encoding.NewReader(io.MultiReader(bytes.NewReader(slices.Clone(block[len(encoding.BOM):])), source))
				continue
			}
		}
		end := len(block)
		if !atEnd {
			end = bytes.LastIndexByte(block, '\n') + 1
			if wholeFile {
				end = 0
			}
		}
		if end > 0 && !yield(block[:end]) || atEnd {
			return nil
		}
		if err := ctx.Err(); err != nil {
			return err
		}
		if buffered = copy(r.buffer, block[end:]); buffered > MaxBufferSize {
			return errTooLarge
		} else if buffered == len(r.buffer) {
			r.buffer = append(make([]byte, 0, min(4*buffered, MaxBufferSize+1)), r.buffer...)
			r.buffer = r.buffer[:cap(r.buffer)]
		}
	}
}

// readFull is like io.ReadFull, but returns an io.EOF that accompanies the last bytes.
func readFull(source io.Reader, buffer []byte) (filled int, err error) {
	for filled < len(buffer) && err == nil {
		var n int
		n, err = source.Read(buffer[filled:])
		filled += n
	}
	return filled, err
}
