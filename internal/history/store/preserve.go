package store

import (
	"fmt"
	"io/fs"

	"belay/internal/disk"
)

const (
	// MaxCopiedBytes is the maximum size that one call copies to preserve files before the owner must approve.
	MaxCopiedBytes = 4 << 30
	// MinLinkedBytes is the size from which a removed file is stored by hard link, which is faster than
	// a copy but is neither compressed nor readable by Git.
	MinLinkedBytes = 8 << 20
	// minFreeBytes is the space that a copy must leave, so that its record can still be written.
	minFreeBytes = 4 << 20
)

// A CapacityError means that preserving a file would need too large a copy.
type CapacityError struct {
	// Reason completes the phrase "the file was deleted, and".
	Reason string
}

func (e *CapacityError) Error() string { return e.Reason }

// A Preserver stores the files that one call is about to destroy. It is not safe for concurrent use.
type Preserver struct {
	store       *Store
	copiedBytes int64
	// availableBytes is a lower estimate of the free space, which saves a statfs for each file.
	availableBytes int64
}

// NewPreserver returns a Preserver that has copied nothing.
func (s *Store) NewPreserver() *Preserver { return &Preserver{store: s} }

// Reserve accounts for a copy of size bytes, or returns a [*CapacityError].
func (p *Preserver) Reserve(size int64) error {
	if p.copiedBytes+size > MaxCopiedBytes {
		return &CapacityError{fmt.Sprintf("preserving it would copy more than %d GiB", MaxCopiedBytes>>30)}
	}
	if size+minFreeBytes > p.availableBytes {
		available, err := disk.GetAvailableBytes(p.store.dir)
		if err != nil {
			return err
		}
		p.availableBytes = available
	}
	if size > 0 && size+min(size, minFreeBytes) > p.availableBytes {
		return &CapacityError{"a copy of it does not fit in the state directory"}
	}
	p.copiedBytes += size
	p.availableBytes -= size
	return nil
}

// CanLink reports whether [Store.Link] is expected to accept the file that info describes.
func (p *Preserver) CanLink(info fs.FileInfo) bool {
	dir, err := disk.Lstat(p.store.dir)
	if err != nil {
		return false
	}
	storeDevice, _, _ := disk.GetInode(dir)
	device, _, links := disk.GetInode(info)
	return device == storeDevice && links == 1
}

// Copy stores a copy of the regular file at path, and returns its hash. A small file whose content is
// already stored needs no capacity.
func (p *Preserver) Copy(path string) (ID, error) {
	file, info, err := disk.OpenWithAccess(path)
	if err != nil {
		return ID{}, err
	}
	defer file.Close()
	if err := p.Reserve(info.Size()); err != nil {
		if id, _ := IdentifyFile(file, info); !id.IsFingerprint() && p.store.Has(id) {
			return id, nil
		}
		return ID{}, err
	}
	return p.store.PutReader(file, info.Size())
}

// PreserveRemoved stores the regular file of size bytes at path, which is about to be removed, by
// [Store.Link] or by copy. If the file is then not removed, the caller must call [LinkSet.DropShared].
func (p *Preserver) PreserveRemoved(path string, size int64) (ID, error) {
	first, second := p.Copy, p.store.Link
	if size >= MinLinkedBytes {
		first, second = second, first
	}
	id, firstErr := first(path)
	if firstErr == nil {
		return id, nil
	}
	id, err := second(path)
	if err != nil && size < MinLinkedBytes {
		return ID{}, firstErr // the error of Copy is the informative one
	}
	return id, err
}
