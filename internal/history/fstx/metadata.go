package fstx

import (
	"io"
	"io/fs"
	"slices"
	"time"

	"belay/internal/disk"
	"belay/internal/history/store"
)

// Metadata is the attributes of a file or symbolic link that undo restores in addition to its State.
// Conflict detection ignores them.
type Metadata struct {
	// ModTime, in Unix nanoseconds, is set only for a path that was removed. A modified file is restored
	// with the current time, so that build tools detect the change.
	ModTime int64             `json:"mtime,omitzero"`
	Xattrs  map[string][]byte `json:"xattrs,omitempty"`
	Sparse  bool              `json:"sparse,omitzero"`
	// Inode is set if the file had several hard links, and is equal for all of them.
	Inode uint64 `json:"inode,omitzero"`
	// LinkedTo is the path of a hard link that the change did not affect.
	LinkedTo string `json:"linked_to,omitempty"`
}

// ReadMetadata returns the Metadata of the file or symbolic link at path, whose file info is info.
func ReadMetadata(path string, info fs.FileInfo) Metadata {
	m := Metadata{ModTime: info.ModTime().UnixNano()}
	if !info.Mode().IsRegular() {
		return m
	}
	m.Xattrs, m.Sparse = disk.ReadXattrs(path), disk.IsSparse(info)
	if _, inode, links := disk.GetInode(info); links > 1 {
		m.Inode = inode
	}
	return m
}

// WithMetadata returns c with the parts of m, the metadata of c.Before, that its undo needs.
func (c Change) WithMetadata(m Metadata) Change {
	if c.After.HasBlob() {
		m.ModTime = 0
	}
	if c.Before.HasBlob() && (m.ModTime != 0 || m.Xattrs != nil || m.Sparse || m.Inode != 0) {
		c.Metadata = &m
	}
	return c
}

// A linkGroup identifies the restored files that were hard links of each other.
type linkGroup struct {
	inode uint64
	state State
}

// findLinkLeaders returns, for each change that restores a hard link of an earlier change, that change's index.
func findLinkLeaders(changes []Change) map[int]int {
	leaders, firstIndexes := map[int]int{}, map[linkGroup]int{}
	for i, change := range changes {
		if change.RestoredMetadata == nil || change.RestoredMetadata.Inode == 0 || !change.After.IsFile() {
			continue
		}
		group := linkGroup{change.RestoredMetadata.Inode, change.After}
		if first, found := firstIndexes[group]; found {
			leaders[i] = first
		} else {
			firstIndexes[group] = i
		}
	}
	return leaders
}

// stageLink stages change i as a hard link to a file that has its content, and reports whether there is one.
func (a *Applier) stageLink(i int) bool {
	change, temporary := a.changes[i], a.getTemporaryPath(i)
	if leader, found := a.linkLeaders[i]; found {
		return disk.Link(a.getTemporaryPath(leader), temporary) == nil
	}
	if change.After.ID.IsFingerprint() && a.blobs.RestoreLink(change.After.ID, temporary) {
		if disk.Chmod(temporary, change.After.Mode.FileMode()) == nil {
			return true
		}
		_ = disk.Remove(temporary) // if this fails, so does creating the copy
	}
	if change.RestoredMetadata == nil || change.RestoredMetadata.LinkedTo == "" {
		return false
	}
	sibling := change.RestoredMetadata.LinkedTo
	if _, isChanged := slices.BinarySearchFunc(a.changes, Change{Path: sibling}, ComparePaths); isChanged {
		return false
	}
	found, _, err := ReadPathState(sibling, HashOnly)
	return err == nil && found.Mode == change.After.Mode && HaveSameContent(a.blobs, sibling, found.State, change.After) &&
		disk.Link(sibling, temporary) == nil
}

// copyBlob writes the content of change.After to the empty file.
func (a *Applier) copyBlob(file *disk.File, change Change) (err error) {
	var writer io.Writer = file
	if change.RestoredMetadata != nil && change.RestoredMetadata.Sparse {
		if writer, err = disk.NewSparseWriter(file, change.After.Size); err != nil {
			return err
		}
	}
	return a.blobs.Copy(writer, change.After.ID)
}

// restoreModTime sets the mtime of the file that is staged at temporary for change, if one is known.
func (a *Applier) restoreModTime(temporary string, change Change) error {
	if a.restoreTimes != nil {
		if info := a.restoreTimes(change.Path); info != nil {
			return disk.SetModTime(temporary, info.ModTime())
		}
	}
	// A build may have used the file that is replaced, and must see the restored one as newer.
	if change.RestoredMetadata == nil || change.RestoredMetadata.ModTime == 0 || change.Before.HasBlob() {
		return nil
	}
	return disk.SetModTime(temporary, time.Unix(0, change.RestoredMetadata.ModTime))
}

// HaveSameContent is [State.HasSameContent] for states that may have fingerprints. It reads their content
// from the file at path or from blobs, which may be nil.
func HaveSameContent(blobs Blobs, path string, a, b State) bool {
	if a.HasSameContent(b) {
		return true
	}
	if !a.IsFile() || !b.IsFile() || a.Size != b.Size || !a.ID.IsFingerprint() && !b.ID.IsFingerprint() {
		return false
	}
	hash, ok := resolveHash(blobs, path, a)
	if !ok {
		return false
	}
	otherHash, ok := resolveHash(blobs, path, b)
	return ok && hash == otherHash
}

func resolveHash(blobs Blobs, path string, state State) (hash store.ID, ok bool) {
	if !state.ID.IsFingerprint() {
		return state.ID, true
	}
	if file, info, err := disk.OpenWithAccess(path); err == nil {
		defer file.Close()
		if store.FingerprintOf(info) == state.ID {
			hash, err = store.HashReader(file, state.Size)
			return hash, err == nil
		}
	}
	if blobs == nil {
		return store.ID{}, false
	}
	hash, err := store.HashWrites(state.Size, func(w io.Writer) error { return blobs.Copy(w, state.ID) })
	return hash, err == nil
}

// ChangesWithMetadata is [Overlay.Changes] with the Metadata of each file on disk.
func (o *Overlay) ChangesWithMetadata() []Change {
	changes := o.Changes()
	for i, change := range changes {
		if e := o.Entries[change.Path]; !change.IsMove() && e.Before.HasBlob() && e.Before.Info != nil {
			changes[i] = change.WithMetadata(ReadMetadata(o.GetDiskPath(change.Path), e.Before.Info))
		}
	}
	return changes
}
