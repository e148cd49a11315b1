package store

import (
	"bytes"
	"fmt"
	"io"

	"belay/internal/disk"
)

// Put stores a content and returns its ID, which is [Hash](data) whether or not it is
// stored in chunks.
func (s *Store) Put(data []byte) (ID, error) {
	id := Hash(data)
	return id, s.PutHashed(id, data)
}

// PutHashed is [Store.Put] for a caller that already has id = [Hash](data).
func (s *Store) PutHashed(id ID, data []byte) error {
	if len(data) <= maxUnchunkedBytes {
		return s.packs.add(id, blobKind, data)
	}
	if s.IsPacked(id) {
		return nil
	}
	writer := s.newChunkWriter(int64(len(data)))
	if _, err := writer.writeChunks(data, true); err != nil {
		return err
	}
	return writer.finish(id)
}

// PutReader is [Store.Put] for the next size bytes of r, in constant memory. If r ends
// early, the error is [io.ErrUnexpectedEOF].
func (s *Store) PutReader(r io.Reader, size int64) (ID, error) {
	if size <= maxUnchunkedBytes {
		data := make([]byte, size)
		if err := readExactly(r, data); err != nil {
			return ID{}, err
		}
		return s.Put(data)
	}
	writer := s.newChunkWriter(size)
	writer.contentHash = newHash(blobKind, size)
	if err := writer.readFrom(r, size); err != nil {
		return ID{}, err
	}
	id := ID(writer.contentHash.Sum(nil))
	return id, writer.finish(id)
}

// PutFile is [Store.PutReader] for the regular file at the real path.
func (s *Store) PutFile(path string) (ID, error) {
	file, info, err := disk.OpenWithAccess(path)
	if err != nil {
		return ID{}, err
	}
	defer file.Close()
	return s.PutReader(file, info.Size())
}

// findContent returns the object that represents id in a tree, if predicate accepts it
// and all the objects beneath it.
func (s *Store) findContent(id ID, predicate func(ID) bool) (entry TreeEntry, found bool) {
	if predicate(id) {
		return TreeEntry{ID: id}, true
	}
	root, found := s.chunked.findRoot(id)
	if !found {
		return TreeEntry{}, false
	}
	entry = TreeEntry{ID: root, IsTree: true}
	err := s.packs.walkTree(entry, func(object TreeEntry) error {
		if !predicate(object.ID) {
			return ErrMissing
		}
		return nil
	})
	return entry, err == nil
}

// FindEntry returns the blob, or the tree of chunks, by which a tree can refer to a
// content. It does not find files stored by [Store.Link].
func (s *Store) FindEntry(id ID) (entry TreeEntry, found bool) {
	return s.findContent(id, s.packs.hasObject)
}

// IsPacked reports whether [Store.FindEntry] finds id.
func (s *Store) IsPacked(id ID) bool {
	_, found := s.FindEntry(id)
	return found
}

// IsSealed reports whether all of a content is in sealed packs, and therefore durable.
func (s *Store) IsSealed(id ID) bool {
	_, found := s.findContent(id, s.packs.hasSealedObject)
	return found && s.chunked.isSynced(id)
}

// Has reports whether the store has the object, or all of the content.
func (s *Store) Has(id ID) bool { return s.IsPacked(id) || s.Links.has(id) }

// Read returns the bytes of a packed object or content of at most [MaxObjectBytes] bytes.
func (s *Store) Read(id ID) ([]byte, error) {
	data, err := s.packs.readObject(id)
	root, isChunked := s.chunked.findRoot(id)
	if err == nil || !isChunked {
		return data, err
	}
	var content bytes.Buffer
	err = s.packs.readChunks(root, func(chunk []byte) error {
		if content.Len()+len(chunk) > MaxObjectBytes {
			return fmt.Errorf("content %s exceeds the limit of %d bytes for reading into memory", id, MaxObjectBytes)
		}
		content.Write(chunk)
		return nil
	})
	if err != nil {
		return nil, err
	}
	return content.Bytes(), nil
}

// Copy writes a content of any size to w, in constant memory. Every object is checked
// against its ID. After an error, w may have received incorrect bytes.
func (s *Store) Copy(w io.Writer, id ID) error {
	write := func(data []byte) error {
		_, err := bytes.NewReader(data).WriteTo(w)
		return err
	}
	entry, isPacked := s.FindEntry(id)
	if !isPacked && s.Links.has(id) {
		return s.Links.copy(w, id)
	}
	if entry.IsTree { // if a chunk is missing or corrupt, the error names it
		return s.packs.readChunks(entry.ID, write)
	}
	data, err := s.packs.readObject(id)
	if err != nil {
		return err
	}
	return write(data)
}

// readChunks passes the chunks beneath root to consume, in order.
func (ps *packSet) readChunks(root ID, consume func(chunk []byte) error) error {
	return ps.walkTree(TreeEntry{ID: root, IsTree: true}, func(object TreeEntry) error {
		if object.IsTree {
			return nil
		}
		chunk, err := ps.readObject(object.ID)
		if err != nil {
			return err
		}
		return consume(chunk)
	})
}

// walkTree visits object and then its descendants, depth first.
func (ps *packSet) walkTree(object TreeEntry, visit func(TreeEntry) error) error {
	if err := visit(object); err != nil || !object.IsTree {
		return err
	}
	entries, err := ps.readEntries(object.ID)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if err := ps.walkTree(entry, visit); err != nil {
			return err
		}
	}
	return nil
}
