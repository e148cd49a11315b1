package fstx

import (
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"belay/internal/disk"
)

// An Overlay is a set of planned changes layered over the disk, or over a previous
// Overlay. Only an undo of moves needs several layers, because a move changes what the
// paths of later changes refer to.
type Overlay struct {
	previous *Overlay
	Entries  map[string]*Entry
	// Moves are applied after Entries. The source and the destination of each are keys.
	Moves map[string]Change
	// readOnlyDirs are the directories whose mode prevents the changes inside them.
	readOnlyDirs map[string]bool
}

// An Entry is the state of one path before and after an overlay.
type Entry struct {
	Before  Observation
	After   State
	Ignored bool
	// Restored, which may be nil, is the metadata of After.
	Restored *Metadata
	// Pinned means that the path stays unchanged, and is not reported as skipped.
	Pinned bool
}

func (e *Entry) isChanged() bool { return e.Before.State != e.After }

// NewOverlay returns an empty overlay on previous, or on the disk if that is nil.
func NewOverlay(previous *Overlay) *Overlay {
	return &Overlay{previous: previous, Entries: map[string]*Entry{}, Moves: map[string]Change{}, readOnlyDirs: map[string]bool{}}
}

// Add adds an unchanged entry for path.
func (o *Overlay) Add(path string, found Observation) *Entry {
	e := &Entry{Before: found, After: found.State}
	o.Entries[path] = e
	return e
}

// Lookup returns the entry of path, adding it from the lower layers if necessary.
func (o *Overlay) Lookup(path string) (*Entry, error) {
	if e := o.Entries[path]; e != nil {
		return e, nil
	}
	found, err := o.observeLower(path, HashOnly)
	if err != nil {
		return nil, err
	}
	return o.Add(path, found), nil
}

// Peek returns the state of path after o.Entries, without adding an entry.
func (o *Overlay) Peek(path string, depth Depth) (State, error) {
	if e := o.Entries[path]; e != nil {
		return e.After, nil
	}
	found, err := o.observeLower(path, depth)
	return found.State, err
}

// observeLower returns the state of path before o is applied.
func (o *Overlay) observeLower(path string, depth Depth) (Observation, error) {
	for earlier := o.previous; earlier != nil; earlier = earlier.previous {
		path = earlier.getPathBeforeMoves(path)
		if path == "" {
			return Observation{}, nil
		}
		if e := earlier.Entries[path]; e != nil && e.isChanged() {
			return Observation{State: e.After}, nil
		}
	}
	found, _, err := ReadPathState(path, depth)
	return found, err
}

// getPathBeforeMoves returns the path that o.Moves rename to path, or "" if they move
// path away.
func (o *Overlay) getPathBeforeMoves(path string) string {
	if len(o.Moves) == 0 {
		return path
	}
	for _, end := range slices.AppendSeq([]string{path}, IterateAncestors(path)) {
		if move, found := o.Moves[end]; found && end == move.From {
			return ""
		} else if found {
			return move.From + strings.TrimPrefix(path, end)
		}
	}
	return path
}

// A PathConflict is a path whose type or contents prevent an overlay's changes.
type PathConflict struct {
	Path string
	Kind ConflictKind
	// Entries are the paths that remain in the directory, for DirNotEmpty.
	Entries []string
}

// A ConflictKind classifies a [PathConflict].
type ConflictKind int

// The kinds of conflict.
const (
	ParentIsFile      ConflictKind = iota // a directory is required, but the path is a file
	ParentIsSymlink                       // a directory is required, but the path is a symbolic link
	DirNotEmpty                           // a directory is not removed, because it has entries
	DirNotReplaceable                     // a non-empty directory cannot be replaced by a file or link
)

// Complete makes the overlay a valid tree: it adds missing parent directories, and
// retains directories that would not be empty.
func (o *Overlay) Complete(umask fs.FileMode) (conflicts []PathConflict, err error) {
	var needed, removedDirs []string
	for path, e := range o.Entries {
		if e.isChanged() && e.After.Exists() {
			needed = append(needed, path)
		}
	}
	for end, move := range o.Moves {
		if end == move.Path {
			needed = append(needed, end)
		}
	}
	slices.Sort(needed)
	for _, path := range needed {
		if _, err := o.ensureDir(filepath.Dir(path), umask, &conflicts); err != nil {
			return nil, err
		}
	}
	for path, e := range o.Entries {
		if e.Before.IsDir() && !e.After.IsDir() {
			removedDirs = append(removedDirs, path)
		}
	}
	slices.Sort(removedDirs)
	for _, path := range slices.Backward(removedDirs) {
		if err := o.retainNonEmptyDir(path, &conflicts); err != nil {
			return nil, err
		}
	}
	return slices.CompactFunc(conflicts, func(a, b PathConflict) bool { return a.Path == b.Path && a.Kind == b.Kind }), nil
}

// ensureDir ensures that path will be a directory, and returns its mode.
func (o *Overlay) ensureDir(path string, umask fs.FileMode, conflicts *[]PathConflict) (Mode, error) {
	const setgid = 0o2000
	e, err := o.Lookup(path)
	switch {
	case err != nil:
		return 0, err
	case e.After.IsDir():
	case e.After.IsLink():
		*conflicts = append(*conflicts, PathConflict{Path: path, Kind: ParentIsSymlink})
	case e.After.Exists():
		*conflicts = append(*conflicts, PathConflict{Path: path, Kind: ParentIsFile})
	case e.Before.IsDir():
		e.After = e.Before.State
	default:
		parentMode, err := o.ensureDir(filepath.Dir(path), umask, conflicts)
		if err != nil {
			return 0, err
		}
		e.After = State{Mode: ModeOf(fs.ModeDir|0o777&^umask) | parentMode&setgid}
	}
	return e.After.Mode, nil
}

func (o *Overlay) retainNonEmptyDir(path string, conflicts *[]PathConflict) error {
	e := o.Entries[path]
	names, err := o.listNames(path)
	if err != nil {
		return err
	}
	var remaining []string
	for _, name := range names {
		child := filepath.Join(path, name)
		childEntry := o.Entries[child]
		if childEntry != nil && childEntry.Pinned {
			e.Pinned = true
			continue
		}
		if childEntry == nil && o.previous != nil {
			if childEntry, err = o.Lookup(child); err != nil {
				return err
			}
		}
		if childEntry == nil || childEntry.After.Exists() {
			remaining = append(remaining, child)
		}
	}
	if len(remaining) == 0 && !e.Pinned {
		return nil
	}
	if e.After.Exists() {
		*conflicts = append(*conflicts, PathConflict{Path: path, Kind: DirNotReplaceable})
	} else if len(remaining) > 0 {
		*conflicts = append(*conflicts, PathConflict{Path: path, Kind: DirNotEmpty, Entries: remaining})
	}
	e.After, e.Pinned = e.Before.State, true
	return nil
}

// GetDiskPath returns the location of path before the moves of lower layers, or "" if they
// move it away.
func (o *Overlay) GetDiskPath(path string) string {
	for earlier := o.previous; earlier != nil && path != ""; earlier = earlier.previous {
		path = earlier.getPathBeforeMoves(path)
	}
	return path
}

// listNames lists the directory at path, at its location on disk.
func (o *Overlay) listNames(path string) (names []string, err error) {
	path = o.GetDiskPath(path)
	entries, err := disk.WithAccess(path, disk.ReadDir)
	if path == "" || isNotExist(err) {
		return nil, nil
	}
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names, err
}

// Changes returns the layer's changes, sorted by path, with the moves last.
func (o *Overlay) Changes() []Change {
	var changes []Change
	for path, e := range o.Entries {
		if e.isChanged() || o.readOnlyDirs[path] {
			changes = append(changes, Change{Path: path, Before: e.Before.State, After: e.After, Ignored: e.Ignored, RestoredMetadata: e.Restored})
		}
	}
	slices.SortFunc(changes, ComparePaths)
	for _, end := range slices.Sorted(maps.Keys(o.Moves)) {
		if move := o.Moves[end]; end == move.Path {
			changes = append(changes, move)
		}
	}
	return changes
}

// Layers returns o and the layers under it, lowest first.
func (o *Overlay) Layers() (stages []*Overlay) {
	for ; o != nil; o = o.previous {
		stages = append(stages, o)
	}
	slices.Reverse(stages)
	return stages
}

// MarkReadOnlyDirs marks the directories that must be writable or searchable while the changes are
// applied. Commands can leave read-only directories, as Go does in its module cache.
func (o *Overlay) MarkReadOnlyDirs() error {
	const ownerSearch = 0o100
	searchableDirs := map[string]bool{}
	for _, path := range ListPaths(o.Changes()) {
		for dir := range IterateAncestors(path) {
			e, err := o.Lookup(dir)
			if err != nil {
				return err
			}
			required := Mode(ownerSearch)
			if dir == filepath.Dir(path) {
				required = ownerAccess
			} else if searchableDirs[dir] {
				break
			}
			searchableDirs[dir] = true
			if e.Before.IsDir() && e.Before.Mode&required != required {
				o.readOnlyDirs[dir] = true
			}
		}
	}
	return nil
}
