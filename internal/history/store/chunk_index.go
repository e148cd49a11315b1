package store

import (
	"errors"
	"io/fs"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"belay/internal/disk"
)

// chunkRecordSize is the size of one record of the index: a content's ID, then its root's.
const chunkRecordSize = 2 * len(ID{})

// A chunkIndex maps the ID of each chunked content to the root of its tree.
//
// An entry does not imply that the tree is complete: a crash or a garbage collection can
// leave an entry without its chunks. The file therefore needs no write order relative to
// the packs, and no checksum: a corrupt record names a missing object.
type chunkIndex struct {
	path string

	writeMu   sync.Mutex // serializes writes to the file; guards size
	sizeBytes int64      // the length of the file's complete records

	mu       sync.RWMutex // guards roots and unsynced
	roots    map[ID]ID
	unsynced map[ID]struct{} // the contents whose records may not be durable
}

func (x *chunkIndex) load() error {
	x.roots, x.unsynced = map[ID]ID{}, map[ID]struct{}{}
	if err := disk.RemoveAll(x.path + ".tmp"); err != nil {
		return err
	}
	data, _, err := disk.ReadFile(x.path, math.MaxInt64)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	data = data[:len(data)-len(data)%chunkRecordSize]
	for record := range slices.Chunk(data, chunkRecordSize) {
		x.roots[ID(record)] = ID(record[len(ID{}):])
	}
	x.sizeBytes = int64(len(data))
	// The records of a killed process may be only in the page cache.
	return errors.Join(disk.Sync(x.path), disk.SyncDir(filepath.Dir(x.path)))
}

func (x *chunkIndex) findRoot(content ID) (root ID, found bool) {
	x.mu.RLock()
	defer x.mu.RUnlock()
	root, found = x.roots[content]
	return root, found
}

func (x *chunkIndex) isSynced(content ID) bool {
	x.mu.RLock()
	defer x.mu.RUnlock()
	_, unsynced := x.unsynced[content]
	return !unsynced
}

func (x *chunkIndex) cloneRoots() map[ID]ID {
	x.mu.RLock()
	defer x.mu.RUnlock()
	return maps.Clone(x.roots)
}

// setRoot adds an entry, and appends its record without syncing.
func (x *chunkIndex) setRoot(content, root ID) error {
	x.writeMu.Lock()
	defer x.writeMu.Unlock()
	if current, _ := x.findRoot(content); current == root {
		return nil
	}
	file, err := disk.OpenFile(x.path, os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	_, err = file.WriteAt(slices.Concat(content[:], root[:]), x.sizeBytes)
	if err := errors.Join(err, file.Close()); err != nil {
		return err
	}
	x.sizeBytes += int64(chunkRecordSize)
	x.mu.Lock()
	defer x.mu.Unlock()
	x.roots[content] = root
	x.unsynced[content] = struct{}{}
	return nil
}

// sync makes all entries durable. It does no I/O if they already are.
func (x *chunkIndex) sync() error {
	x.writeMu.Lock()
	defer x.writeMu.Unlock()
	x.mu.RLock()
	unsyncedCount := len(x.unsynced)
	x.mu.RUnlock()
	if unsyncedCount == 0 {
		return nil
	}
	if err := errors.Join(disk.Sync(x.path), disk.SyncDir(filepath.Dir(x.path))); err != nil {
		return err
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	clear(x.unsynced)
	return nil
}

// compact deletes the entries whose root does not exist.
func (x *chunkIndex) compact(exists func(root ID) bool) error {
	x.writeMu.Lock()
	defer x.writeMu.Unlock()
	roots := x.cloneRoots()
	maps.DeleteFunc(roots, func(_, root ID) bool { return !exists(root) })
	if int64(len(roots)*chunkRecordSize) == x.sizeBytes {
		return nil
	}
	var data []byte
	for content, root := range roots {
		data = append(append(data, content[:]...), root[:]...)
	}
	// After a failure the file is the old one or the new one. Appending at the old size
	// is correct for both, since a gap reads as records of zeros.
	if err := disk.WriteFile(x.path, data, 0o600); err != nil {
		return err
	}
	x.sizeBytes = int64(len(data))
	x.mu.Lock()
	defer x.mu.Unlock()
	x.roots = roots
	clear(x.unsynced)
	return nil
}
