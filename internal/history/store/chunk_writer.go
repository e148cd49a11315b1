package store

import (
	"errors"
	"fmt"
	"hash"
	"io"
	"io/fs"
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/restic/chunker"

	"belay/internal/disk"
	"belay/internal/parallel"
)

// A change to these parameters leaves stored contents readable, but new contents
// would share no chunks with them.
const (
	// maxUnchunkedBytes is the size of the largest content that is stored as one blob.
	maxUnchunkedBytes = 256 << 10
	// rabinPolynomial is irreducible and of degree 53, as package chunker requires.
	rabinPolynomial = chunker.Pol(0x3DA3358B4DC173)
	// coarseChunkOffset is the offset in a content from which its chunks average 64 KiB
	// instead of 12 KiB. An edit of a source file thus costs little, and a database has
	// few objects. A rule based on the total size would move every boundary of a file
	// that grows past it.
	coarseChunkOffset = 8 << 20

	// A tree ends after an entry whose ID starts with a multiple of treeSplitModulus,
	// so an inserted chunk changes only one tree at each level.
	treeSplitModulus = 32
	minTreeEntries   = 16
	maxTreeEntries   = 256

	// A content that exceeds the free space may use 1/lowSpaceDivisor of it.
	lowSpaceDivisor = 32

	// readBufferSize must exceed the maximum size of a chunk.
	readBufferSize = 2 << 20
)

var readBuffers = sync.Pool{New: func() any { return new([readBufferSize]byte) }}

// findChunkEnd returns the length of the chunk that starts data, which is at offset in
// its content, or -1 if the chunk does not end within data.
func findChunkEnd(data []byte, offset int64) int {
	minSize, maxSize, averageBits := uint(4<<10), uint(64<<10), 13
	if offset >= coarseChunkOffset {
		minSize, maxSize, averageBits = 32<<10, 256<<10, 15
	}
	splitter := chunker.NewBase(rabinPolynomial, chunker.WithBaseBoundaries(minSize, maxSize), chunker.WithBaseAverageBits(averageBits))
	return splitter.NextSplitPoint(data)
}

// A chunkWriter stores one content as content-defined chunks, under a tree of Git trees
// whose blobs, in Git's order, are the content. Its memory is logarithmic in the
// content's size.
type chunkWriter struct {
	store *Store
	// contentHash, if not nil, receives the content.
	contentHash hash.Hash
	offset      int64
	// quotaBytes is the number of bytes of new chunks that may still be stored.
	quotaBytes atomic.Int64
	// levels has the entries of the unfinished tree at each height, chunks first.
	levels [][]TreeEntry
}

// newChunkWriter returns a writer for a content of size bytes. If that exceeds the free space, the
// content fits only by sharing chunks. The writer then fails early, so that an attempt to store the
// file that filled the disk leaves space for the calls that remove it.
func (s *Store) newChunkWriter(size int64) *chunkWriter {
	w := &chunkWriter{store: s}
	w.quotaBytes.Store(size)
	if free, err := s.getAvailableBytes(s.dir); err == nil && size > free {
		w.quotaBytes.Store(free / lowSpaceDivisor)
	}
	return w
}

func (w *chunkWriter) putChunk(chunk []byte) (ID, error) {
	id := Hash(chunk)
	if w.store.packs.hasObject(id) {
		return id, nil
	}
	if w.quotaBytes.Add(-int64(len(chunk))) < 0 {
		return ID{}, &fs.PathError{Op: "store a file in", Path: w.store.dir, Err: disk.ErrNoSpace}
	}
	return id, w.store.packs.add(id, blobKind, chunk)
}

// writeChunks stores the complete chunks of data, and returns their total length. If
// isFinal is set, the end of data ends a chunk.
func (w *chunkWriter) writeChunks(data []byte, isFinal bool) (length int, err error) {
	var chunks [][]byte
	for length < len(data) {
		size := findChunkEnd(data[length:], w.offset+int64(length))
		if size < 0 && !isFinal {
			break
		} else if size < 0 {
			size = len(data) - length
		}
		chunks = append(chunks, data[length:length+size])
		length += size
	}
	var hashing sync.WaitGroup
	defer hashing.Wait()
	if w.contentHash != nil {
		hashing.Go(func() { w.contentHash.Write(data[:length]) })
	}
	ids := make([]ID, len(chunks))
	err = parallel.For(len(chunks), runtime.GOMAXPROCS(0), func(i int) (err error) {
		ids[i], err = w.putChunk(chunks[i])
		return err
	})
	if err != nil {
		return 0, err
	}
	for _, id := range ids {
		if err := w.addEntry(0, id); err != nil {
			return 0, err
		}
	}
	w.offset += int64(length)
	return length, nil
}

// readFrom stores the next size bytes of r.
func (w *chunkWriter) readFrom(r io.Reader, size int64) error {
	buffer := readBuffers.Get().(*[readBufferSize]byte)
	defer readBuffers.Put(buffer)
	buffered := 0
	for w.offset < size {
		data := buffer[:min(readBufferSize, size-w.offset)]
		if err := readExactly(r, data[buffered:]); err != nil {
			return err
		}
		length, err := w.writeChunks(data, w.offset+int64(len(data)) == size)
		if err != nil {
			return err
		}
		buffered = copy(data, data[length:])
	}
	return nil
}

func readExactly(r io.Reader, data []byte) error {
	_, err := io.ReadFull(r, data)
	if errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	return err
}

func (w *chunkWriter) addEntry(height int, id ID) error {
	if height == len(w.levels) {
		w.levels = append(w.levels, nil)
	}
	name := fmt.Sprintf("%02x", len(w.levels[height]))
	w.levels[height] = append(w.levels[height], TreeEntry{Name: name, ID: id, IsTree: height > 0})
	count := len(w.levels[height])
	if count == maxTreeEntries || count >= minTreeEntries && id[0]%treeSplitModulus == 0 {
		return w.endTree(height)
	}
	return nil
}

func (w *chunkWriter) endTree(height int) error {
	tree, err := w.store.PutTree(w.levels[height])
	if err != nil {
		return err
	}
	w.levels[height] = w.levels[height][:0]
	return w.addEntry(height+1, tree)
}

// finish stores the unfinished trees, and records their root as that of content.
func (w *chunkWriter) finish(content ID) error {
	for height := 0; ; height++ {
		entries := w.levels[height]
		if height == len(w.levels)-1 && len(entries) == 1 && entries[0].IsTree {
			return w.store.chunked.setRoot(content, entries[0].ID)
		}
		if len(entries) == 0 {
			continue
		}
		if err := w.endTree(height); err != nil {
			return err
		}
	}
}
