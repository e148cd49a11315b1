package store

import (
	"crypto/rand"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"belay/internal/disk"
)

// A packSet is a repository's active and sealed packs. It is safe for concurrent use.
type packSet struct {
	dir  string  // the repository
	pins *pinSet // receives each object that is stored or looked up

	// sealMu serializes syncing, sealing and removing packs, and guards activePack.syncedBytes and stem.
	// Lock it before mu.
	sealMu sync.Mutex

	// mu guards the fields below, and activePack.sizeBytes and objects.
	mu      sync.RWMutex
	current *activePack // receives new objects; may be nil
	active  []*activePack
	sealed  []*pack
	closed  bool
}

// load skips packs written by Git, which may contain deltas.
func (ps *packSet) load() error {
	entries, err := disk.ReadDir(getPackDir(ps.dir))
	if err != nil {
		return err
	}
	for _, entry := range entries {
		path := filepath.Join(getPackDir(ps.dir), entry.Name())
		stem, isPack := strings.CutSuffix(path, ".pack")
		switch {
		case strings.HasPrefix(entry.Name(), activePackPrefix):
			err = ps.loadActivePack(path)
		case !strings.HasPrefix(entry.Name(), packPrefix):
		case isPack:
			var p *pack
			if p, err = openPack(stem); err == nil {
				ps.sealed = append(ps.sealed, p)
			}
		case !slices.ContainsFunc(entries, func(other fs.DirEntry) bool { return other.Name() == strings.TrimSuffix(entry.Name(), ".idx")+".pack" }):
			err = disk.Remove(path) // an index is created before its pack and removed after it
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (ps *packSet) loadActivePack(path string) error {
	d, err := openActivePack(path)
	if err != nil {
		return err
	}
	ps.active = append(ps.active, d)
	return d.scanEntries()
}

func (ps *packSet) close() error {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	var errs []error
	for _, d := range ps.active {
		errs = append(errs, d.file.Close())
	}
	for _, p := range ps.sealed {
		errs = append(errs, p.close())
	}
	ps.current, ps.active, ps.sealed, ps.closed = nil, nil, nil, true
	return errors.Join(errs...)
}

func (ps *packSet) put(k objectKind, data []byte) (ID, error) {
	id := hashObject(k, data)
	return id, ps.add(id, k, data)
}

func (ps *packSet) add(id ID, k objectKind, data []byte) error {
	if len(data) > MaxObjectBytes {
		return fmt.Errorf("an object of %d bytes exceeds the limit of %d", len(data), MaxObjectBytes)
	}
	if ps.hasObject(id) {
		return nil
	}
	var full *activePack
	err := encodeEntry(k, data, func(entry []byte) (err error) {
		full, err = ps.append(id, entry, crc32.ChecksumIEEE(entry))
		return err
	})
	if full != nil {
		return ps.seal(full)
	}
	return err
}

// append adds entry to the current active pack, and returns that pack if it is now
// full.
func (ps *packSet) append(id ID, entry []byte, crc uint32) (full *activePack, err error) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	if ps.closed {
		return nil, fs.ErrClosed
	}
	if ps.current == nil {
		if ps.current, err = openActivePack(filepath.Join(getPackDir(ps.dir), activePackPrefix+rand.Text())); err != nil {
			return nil, err
		}
		ps.active = append(ps.active, ps.current)
	}
	if _, raced := ps.current.objects[id]; raced {
		return nil, nil
	}
	if err := ps.current.add(id, entry, crc); err != nil {
		return nil, err
	}
	if ps.current.sizeBytes >= maxPackBytes {
		full, ps.current = ps.current, nil
	}
	return full, nil
}

// locateLocked finds a packed object. The caller holds mu for as long as it uses file.
func (ps *packSet) locateLocked(id ID) (file io.ReaderAt, loc location, found bool) {
	for _, d := range ps.active {
		if loc, found := d.objects[id]; found {
			return d.file, loc, true
		}
	}
	for _, p := range ps.sealed {
		if loc, found := p.findObject(id); found {
			return p.file, loc, true
		}
	}
	return nil, location{}, false
}

// hasObject reports whether the object is in a pack, and pins it.
func (ps *packSet) hasObject(id ID) bool {
	ps.mu.RLock()
	defer ps.mu.RUnlock()
	ps.pins.add(id)
	_, _, found := ps.locateLocked(id)
	return found
}

// hasSealedObject is hasObject for sealed packs only.
func (ps *packSet) hasSealedObject(id ID) bool {
	ps.mu.RLock()
	defer ps.mu.RUnlock()
	ps.pins.add(id)
	return slices.ContainsFunc(ps.sealed, func(p *pack) bool {
		_, found := p.findObject(id)
		return found
	})
}

// readObject returns a packed object's bytes, checked against its id.
func (ps *packSet) readObject(id ID) ([]byte, error) {
	ps.mu.RLock()
	defer ps.mu.RUnlock()
	file, loc, found := ps.locateLocked(id)
	if !found {
		return nil, fmt.Errorf("%w: %s", ErrMissing, id)
	}
	k, data, _, err := decodeEntry(file, int64(loc.offset))
	if _, failed := errors.AsType[*fs.PathError](err); failed {
		return nil, err
	} else if err != nil || hashObject(k, data) != id {
		return nil, newCorruptError(ps.dir, "object %s is corrupt", id)
	}
	return data, nil
}

// getSize returns the total size in bytes of the packs and their indexes.
func (ps *packSet) getSize() (size int64) {
	ps.mu.RLock()
	defer ps.mu.RUnlock()
	for _, d := range ps.active {
		size += d.sizeBytes
	}
	for _, p := range ps.sealed {
		size += p.sizeBytes + int64(len(p.index))
	}
	return size
}

// sync makes all stored objects durable. It does no I/O if they already are.
func (ps *packSet) sync() error {
	ps.sealMu.Lock()
	defer ps.sealMu.Unlock()
	ps.mu.RLock()
	sizes := make(map[*activePack]int64, len(ps.active))
	for _, d := range ps.active {
		sizes[d] = d.sizeBytes
	}
	ps.mu.RUnlock()
	for d, size := range sizes {
		if d.syncedBytes == size {
			continue
		}
		if err := d.file.SyncData(); err != nil {
			return err
		}
		if d.syncedBytes == 0 {
			if err := disk.SyncDir(getPackDir(ps.dir)); err != nil {
				return err
			}
		}
		d.syncedBytes = size
	}
	return nil
}

// sealAll seals every active pack.
func (ps *packSet) sealAll() error {
	ps.mu.Lock()
	packs := slices.Clone(ps.active)
	ps.current = nil
	ps.mu.Unlock()
	for _, d := range packs {
		if err := ps.seal(d); err != nil {
			return err
		}
	}
	return nil
}

// seal converts an active pack that is no longer ps.current to a sealed pack.
func (ps *packSet) seal(d *activePack) error {
	ps.sealMu.Lock()
	defer ps.sealMu.Unlock()
	ps.mu.RLock()
	pending := slices.Contains(ps.active, d)
	ps.mu.RUnlock()
	if !pending {
		return nil
	}
	if d.basePath == "" {
		stem, err := d.finish()
		if err != nil {
			return err
		}
		// An interrupted merge can reproduce an existing pack. That pack is open, so
		// Windows may not allow replacing it.
		if slices.ContainsFunc(ps.listSealed(), func(p *pack) bool { return p.basePath == stem }) {
			err = disk.Remove(d.file.Name())
		} else {
			err = disk.Rename(d.file.Name(), stem+".pack")
		}
		if err != nil {
			return err
		}
		d.basePath = stem
	}
	if err := disk.SyncDir(getPackDir(ps.dir)); err != nil {
		return err
	}
	p, err := openPack(d.basePath)
	if err != nil {
		return err
	}
	ps.mu.Lock()
	ps.active = slices.DeleteFunc(ps.active, func(other *activePack) bool { return other == d })
	ps.sealed = append(ps.sealed, p)
	ps.mu.Unlock()
	return d.file.Close()
}

func (ps *packSet) listSealed() []*pack {
	ps.mu.RLock()
	defer ps.mu.RUnlock()
	return slices.Clone(ps.sealed)
}

func (ps *packSet) copyEntry(p *pack, e extent) error {
	entry := make([]byte, e.length)
	if _, err := p.file.ReadAt(entry, int64(e.offset)); err != nil {
		return err
	}
	if crc32.ChecksumIEEE(entry) != e.crc {
		return newCorruptError(ps.dir, "object %s is corrupt", e.id)
	}
	full, err := ps.append(e.id, entry, e.crc)
	if full != nil {
		return ps.seal(full)
	}
	return err
}

// deleteUnless removes packs from the set and deletes their files, unless isNeeded returns true.
// isNeeded runs with mu held, so no lookup can pin an object between the check and the removal.
func (ps *packSet) deleteUnless(packs []*pack, isNeeded func() bool) error {
	ps.mu.Lock()
	needed := isNeeded()
	if !needed {
		ps.sealed = slices.DeleteFunc(ps.sealed, func(p *pack) bool { return slices.Contains(packs, p) })
	}
	ps.mu.Unlock()
	if needed {
		return nil
	}
	return ps.removePacks(packs)
}

// measureSealedObjects records in sizes the disk use of each object in a sealed pack.
func (ps *packSet) measureSealedObjects(sizes map[ID]int64) {
	ps.mu.RLock()
	defer ps.mu.RUnlock()
	for _, p := range ps.sealed {
		for _, e := range p.listExtents() {
			sizes[e.id] = e.length + indexRowSize
		}
	}
}

// removePacks closes packs and removes their files. Packs are named by their checksum,
// so it skips files that a live pack shares.
func (ps *packSet) removePacks(packs []*pack) error {
	ps.sealMu.Lock()
	defer ps.sealMu.Unlock()
	var errs []error
	for _, p := range packs {
		errs = append(errs, p.close())
	}
	for _, p := range packs {
		if slices.ContainsFunc(ps.listSealed(), func(other *pack) bool { return other.basePath == p.basePath }) {
			continue
		}
		err := disk.RemoveAll(p.basePath + ".pack")
		if err == nil {
			err = disk.SyncDir(getPackDir(ps.dir))
		}
		if err == nil {
			err = disk.RemoveAll(p.basePath + ".idx")
		}
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}
