package store

import (
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"maps"
	"path/filepath"
	"sync"

	"belay/internal/disk"
)

// ErrShared means that a file cannot be stored by hard link, because it could still be modified.
var ErrShared = errors.New("the file has another hard link or is open for writing")

// A LinkSet is the set of blobs that are stored as plain files, most of them as the only remaining
// hard link of a removed file.
type LinkSet struct {
	dir  string
	pins *pinSet

	mu    sync.RWMutex // guards sizes and the blobs' directory entries
	sizes map[ID]int64
}

func (l *LinkSet) getPath(id ID) string { return filepath.Join(l.dir, id.String()) }

func (l *LinkSet) load() error {
	entries, err := disk.ReadDir(l.dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	for _, entry := range entries {
		var id ID
		if id.UnmarshalText([]byte(entry.Name())) != nil {
			if err := disk.Remove(filepath.Join(l.dir, entry.Name())); err != nil {
				return err
			}
			continue
		}
		info, err := disk.Lstat(l.getPath(id))
		if err != nil {
			return err
		}
		l.sizes[id] = info.Size()
	}
	return nil
}

func (l *LinkSet) has(id ID) bool {
	l.mu.RLock()
	defer l.mu.RUnlock()
	_, found := l.sizes[id]
	return found
}

func (l *LinkSet) insert(path string, id ID, size int64) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.pins.add(id)
	if err := disk.Rename(path, l.getPath(id)); err != nil {
		return err
	}
	l.sizes[id] = size
	return nil
}

func (l *LinkSet) copy(w io.Writer, id ID) error {
	file, info, err := disk.OpenWithAccess(l.getPath(id))
	if err != nil {
		return err
	}
	defer file.Close()
	if id.IsFingerprint() && id.matchesCopy(info) {
		_, err := io.CopyN(w, file, info.Size())
		return err
	}
	copied, err := HashReader(io.TeeReader(file, w), info.Size())
	if err == nil && copied != id {
		return newCorruptError(l.dir, "the file of blob %s was modified in place", id)
	}
	return err
}

func (l *LinkSet) deleteUnreferenced(live func(ID) bool) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	for id := range l.sizes {
		if !live(id) {
			if err := disk.Remove(l.getPath(id)); err != nil {
				return err
			}
			delete(l.sizes, id)
		}
	}
	return nil
}

// add durably stores the blob id, whose file create makes at a temporary path.
func (l *LinkSet) add(id ID, size int64, create func(temporary string) error) error {
	if err := disk.MkdirAll(l.dir, 0o700); err != nil {
		return err
	}
	temporary := filepath.Join(l.dir, activePackPrefix+rand.Text())
	// rename(2) does nothing if both paths are links to one inode, so remove temporary
	// after success too.
	defer func() { _ = disk.Remove(temporary) }()
	if err := create(temporary); err != nil {
		return err
	}
	if err := l.insert(temporary, id, size); err != nil {
		return err
	}
	return disk.SyncDir(l.dir)
}

// isShared reports whether the file of the blob id has another hard link.
func (l *LinkSet) isShared(id ID) bool {
	info, err := disk.Lstat(l.getPath(id))
	return err == nil && disk.CountLinks(info) > 1
}

func (l *LinkSet) cloneSizes() map[ID]int64 {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return maps.Clone(l.sizes)
}

// Link durably stores a file that is about to be removed as a hard link, and returns its ID from
// [IdentifyFile]. It fails across file systems, and with ErrShared. If the file is then not removed,
// the caller must call [LinkSet.DropShared].
func (s *Store) Link(path string) (ID, error) {
	file, info, err := disk.OpenWithAccess(path)
	if err != nil {
		return ID{}, err
	}
	defer file.Close()
	if hasWriter, _ := disk.HasWriter(file); hasWriter || disk.CountLinks(info) > 1 {
		return ID{}, ErrShared
	}
	id, err := IdentifyFile(file, info)
	if err != nil || s.Has(id) {
		return id, err
	}
	return id, s.Links.add(id, info.Size(), func(temporary string) error {
		if err := disk.Link(path, temporary); err != nil {
			return err
		}
		if linked, err := disk.Lstat(temporary); err != nil || FingerprintOf(linked) != FingerprintOf(info) {
			return ErrShared // another process has just modified or replaced the file
		}
		return nil
	})
}

// CopyFingerprinted durably stores a copy of the file at path under its fingerprint.
func (l *LinkSet) CopyFingerprinted(path string) (ID, error) {
	file, info, err := disk.OpenWithAccess(path)
	if err != nil {
		return ID{}, err
	}
	defer file.Close()
	id := FingerprintOf(info)
	return id, l.add(id, info.Size(), func(temporary string) error { return disk.CopyFile(temporary, file, info) })
}

// Restore creates path as a hard link to the removed file with the fingerprint id, and reports
// whether that was possible. The caller must later call [LinkSet.DropShared].
func (l *LinkSet) Restore(id ID, path string) bool {
	info, err := disk.Lstat(l.getPath(id))
	return err == nil && FingerprintOf(info) == id && disk.CountLinks(info) == 1 && disk.Link(l.getPath(id), path) == nil
}

// DropShared deletes the blob id if its file has another hard link, through which it could be modified.
func (l *LinkSet) DropShared(id ID) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if _, found := l.sizes[id]; !found || !l.isShared(id) {
		return nil
	}
	delete(l.sizes, id)
	return disk.Remove(l.getPath(id))
}

// BreakShared replaces each blob's file that has another hard link with a copy. A crash can
// leave such a file.
func (l *LinkSet) BreakShared() error {
	var errs []error
	for id := range l.cloneSizes() {
		if l.isShared(id) {
			errs = append(errs, disk.BreakHardLink(l.getPath(id)))
		}
	}
	return errors.Join(errs...)
}
