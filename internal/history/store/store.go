// Package store stores objects and refs in a bare SHA-256 Git repository, in formats
// that Git reads, without running Git.
//
// A content, the bytes of one version of a file, has the ID of its Git blob. A small one
// is stored as that blob, and a large one as a tree of content-defined chunks, so that a
// new version costs only the chunks that changed.
//
// An object is readable after [Store.Put], durable after [Store.Sync], and visible to
// Git after [Store.Seal]. Only [Store.CollectGarbage] deletes objects. One process at
// a time may open a store; its methods are safe for concurrent use.
package store

import (
	"errors"
	"fmt"
	"path/filepath"
	"sync"

	"belay/internal/disk"
)

const (
	// MaxObjectBytes limits an object's size. It allows the record of a call that changed
	// a million paths.
	MaxObjectBytes = 1 << 30
	// maxPackBytes is the size at which a pack is sealed. It bounds the work of scanning
	// an active pack after a crash.
	maxPackBytes = 64 << 20
)

var (
	// ErrMissing means that the store does not have the object.
	ErrMissing = errors.New("the object is not in the store")
	// ErrCorrupt means that stored data is corrupt, or of an unknown version.
	ErrCorrupt = errors.New("history cannot be read")
)

// A Store is one open repository.
type Store struct {
	// Refs is the repository's refs.
	Refs RefTable
	// Links is the blobs that are stored as plain files.
	Links LinkSet

	dir               string
	getAvailableBytes func(dir string) (int64, error) // tests replace it
	packs             packSet
	chunked           chunkIndex
	pins              pinSet

	repackMu sync.Mutex // guards no field: it serializes CollectGarbage and MergePacks
}

// Open opens or creates the repository at the real path dir, and removes the temporary
// files of a crash.
func Open(dir string) (*Store, error) {
	if err := checkLayout(dir); err != nil {
		return nil, err
	}
	s := &Store{Refs: RefTable{dir: dir}, dir: dir, getAvailableBytes: disk.GetAvailableBytes, chunked: chunkIndex{path: filepath.Join(dir, "chunked")}}
	s.packs = packSet{dir: dir, pins: &s.pins}
	s.Links = LinkSet{dir: filepath.Join(dir, "linked"), pins: &s.pins, sizes: map[ID]int64{}}
	for _, step := range []func() error{s.packs.load, s.chunked.load, s.Links.load, s.Refs.clearLock} {
		if err := step(); err != nil {
			return nil, errors.Join(err, s.Close())
		}
	}
	return s, nil
}

func newCorruptError(dir, format string, args ...any) error {
	return fmt.Errorf("%w: %s: %s", ErrCorrupt, dir, fmt.Sprintf(format, args...))
}

// PutBlob stores data as one blob, never in chunks, so that `git show` prints it.
func (s *Store) PutBlob(data []byte) (ID, error) { return s.packs.put(blobKind, data) }

// Close releases the store's files. It syncs nothing.
func (s *Store) Close() error { return s.packs.close() }

// Size returns the total size in bytes of packs and linked files.
func (s *Store) Size() int64 {
	size := s.packs.getSize()
	for _, linked := range s.Links.cloneSizes() {
		size += linked
	}
	return size
}

// Sync makes all stored objects durable. It does no I/O if they already are.
func (s *Store) Sync() error {
	if err := s.packs.sync(); err != nil {
		return err
	}
	return s.chunked.sync()
}

// Seal makes all stored objects durable and visible to Git.
func (s *Store) Seal() error {
	if err := s.packs.sealAll(); err != nil {
		return err
	}
	return s.chunked.sync()
}
