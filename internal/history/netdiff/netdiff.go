// Package netdiff combines recorded changes into one change for each file. Where another writer
// changed a file between two of them, it omits that change.
package netdiff

import (
	"bytes"
	"cmp"
	"path/filepath"
	"slices"

	"belay/internal/disk"
	"belay/internal/history/fstx"
	"belay/internal/pathutil"
	"belay/internal/text"
)

// A File is the net change of one file, or the move of a directory.
type File struct {
	// OldPath differs from Path if the file was moved.
	OldPath, Path string
	Ignored       bool
	// IsDir marks the move of a directory.
	IsDir bool

	// segments are the runs of consecutive changes, oldest first. A pure move has none.
	segments []fstx.Change
	// isAbsent means that no file is at Path after the last change.
	isAbsent bool
}

// Before returns the state before the first change. It is zero for a pure move.
func (f *File) Before() fstx.State {
	if f.IsPureMove() {
		return fstx.State{}
	}
	return f.segments[0].Before
}

// After returns the state after the last change. It is zero for a pure move.
func (f *File) After() fstx.State {
	if f.IsPureMove() {
		return fstx.State{}
	}
	return f.segments[len(f.segments)-1].After
}

// IsPureMove reports whether only the path changed.
func (f *File) IsPureMove() bool { return len(f.segments) == 0 }

// newRename combines the deletion of one file and the creation of another.
func newRename(deleted, created *File) *File {
	return &File{OldPath: deleted.OldPath, Path: created.Path, segments: []fstx.Change{{Before: deleted.Before(), After: created.After()}}}
}

// IsContiguous reports whether no other writer changed the file between its changes.
func (f *File) IsContiguous() bool { return len(f.segments) <= 1 }

func (f *File) addChange(change fstx.Change) {
	// Git records no directory.
	if !change.Before.HasBlob() {
		change.Before = fstx.State{}
	}
	if !change.After.HasBlob() {
		change.After = fstx.State{}
	}
	f.isAbsent = !change.After.Exists()
	if last := len(f.segments) - 1; last >= 0 && isSameFile(f.segments[last].After, change.Before) {
		change.Before, f.segments = f.segments[last].Before, f.segments[:last]
	}
	if !isSameFile(change.Before, change.After) {
		f.segments, f.Ignored = append(f.segments, change), change.Ignored
	}
}

func isSameFile(a, b fstx.State) bool { return a.Mode == b.Mode && a.HasSameContent(b) }

// A tracker follows files through moves.
type tracker struct {
	byPath map[string]*File
	// replaced has the deleted files whose paths were reused by a move.
	replaced []*File
	dirMoves []fstx.Change
}

// Compute returns the net changes of changes, which are given oldest first, sorted by path. If
// expandDirs is set, the move of a directory is replaced by moves of the files that it contains now.
func Compute(changes []fstx.Change, expandDirs bool) []*File {
	t := &tracker{byPath: map[string]*File{}}
	for _, change := range changes {
		switch {
		case !change.IsMove():
			t.lookup(change.Path).addChange(change)
		case change.After.IsDir():
			t.moveDir(change)
		default:
			file := t.lookup(change.From)
			file.Ignored = change.Ignored
			t.moveFile(file, change.Path)
		}
	}
	files := t.replaced
	for i, move := range t.dirMoves {
		path := move.Path
		for _, later := range t.dirMoves[i+1:] {
			path = rebasePath(path, later.From, later.Path)
		}
		if expandDirs {
			t.addFilesIn(path, move.Ignored)
		} else {
			files = append(files, &File{OldPath: move.From, Path: move.Path, Ignored: move.Ignored, IsDir: true})
		}
	}
	for _, file := range t.byPath {
		files = append(files, file)
	}
	for _, file := range files {
		if !file.IsContiguous() && !file.Before().Exists() && !file.After().Exists() {
			file.segments = file.segments[len(file.segments)-1:] // the deletion of another writer's version
		}
		switch {
		case file.IsPureMove():
		case !file.Before().Exists():
			file.OldPath = file.Path
		case !file.After().Exists():
			file.Path = file.OldPath
		}
	}
	files = slices.DeleteFunc(files, func(f *File) bool {
		return f.IsPureMove() && (f.OldPath == f.Path || f.isAbsent) || !f.IsPureMove() && !f.Before().Exists() && !f.After().Exists()
	})
	// At one path, a deletion precedes a creation.
	slices.SortStableFunc(files, func(a, b *File) int {
		return cmp.Or(cmp.Compare(a.Path, b.Path), cmp.Compare(a.After().Mode, b.After().Mode))
	})
	return files
}

func (t *tracker) lookup(path string) *File {
	file := t.byPath[path]
	if file == nil {
		file = &File{OldPath: path, Path: path}
		for _, move := range slices.Backward(t.dirMoves) {
			file.OldPath = rebasePath(file.OldPath, move.Path, move.From)
		}
		t.byPath[path] = file
	}
	return file
}

func (t *tracker) moveFile(file *File, to string) {
	if deleted := t.byPath[to]; deleted != nil {
		t.replaced = append(t.replaced, deleted)
	}
	delete(t.byPath, file.Path)
	file.Path, t.byPath[to] = to, file
}

func (t *tracker) moveDir(move fstx.Change) {
	var moved []*File
	for path, file := range t.byPath {
		if pathutil.Within(path, move.From) {
			moved = append(moved, file)
		}
	}
	for _, file := range moved {
		t.moveFile(file, rebasePath(file.Path, move.From, move.Path))
	}
	t.dirMoves = append(t.dirMoves, move)
}

// addFilesIn tracks the files that are in dir now. History records only the move of dir itself.
func (t *tracker) addFilesIn(dir string, ignored bool) {
	entries, _ := disk.ReadDir(dir) // it may have been removed since
	for _, entry := range entries {
		path := filepath.Join(dir, entry.Name())
		if entry.IsDir() {
			t.addFilesIn(path, ignored)
		} else if t.byPath[path] == nil {
			t.lookup(path).Ignored = ignored
		}
	}
}

// rebasePath returns the location of path after a move of from to to.
func rebasePath(path, from, to string) string {
	if pathutil.Within(path, from) {
		return to + path[len(from):]
	}
	return path
}

// A Version is the mode and content of a file. The zero Version is an absent file.
type Version struct {
	Mode fstx.Mode
	Data []byte
}

// Contents are the two sides of a File.
type Contents struct {
	Before, After Version
	// Mixed means that they also differ by a change that another writer made, because it
	// overlaps the recorded ones.
	Mixed bool
}

// LoadContents returns the file's first version, and that version with only the recorded changes.
// If a change depends on another's earlier change, that one is applied to both sides instead.
// Content that did not change is not read.
func (f *File) LoadContents(readBlob func(fstx.State) ([]byte, error)) (c Contents, err error) {
	before, after := f.Before(), f.After()
	if f.IsContiguous() && before.HasSameContent(after) && (f.IsPureMove() || !before.ID.IsZero()) {
		return Contents{Before: Version{Mode: before.Mode}, After: Version{Mode: after.Mode}}, nil
	}
	for i, segment := range f.segments {
		var versions [2]Version
		for side, state := range [...]fstx.State{segment.Before, segment.After} {
			versions[side].Mode = state.Mode
			if !state.Exists() {
				continue
			}
			if versions[side].Data, err = readBlob(state); err != nil {
				return Contents{}, err
			}
		}
		if i == 0 {
			c.Before, c.After = versions[0], versions[1]
		} else {
			c.applySegment(versions[0], versions[1])
		}
	}
	return c, nil
}

// applySegment adds the change from start to end, where start differs from c.After.
func (c *Contents) applySegment(start, end Version) {
	isFile := func(v Version) bool { return fstx.State{Mode: v.Mode}.IsFile() }
	if !isFile(c.After) || !isFile(start) || !isFile(end) {
		c.After, c.Mixed = end, c.Mixed || end.Mode != 0
		return
	}
	if start.Mode != end.Mode {
		c.After.Mode = end.Mode
	}
	if merged, ok := text.Merge(start.Data, c.After.Data, end.Data); ok {
		// The merge omits a part that only reverts the other writer's change. Reverting it then has a different result.
		if reverted, ok := text.Merge(end.Data, merged, start.Data); !ok || bytes.Equal(reverted, c.After.Data) {
			c.After.Data = merged
			return
		}
	}
	rebased, ok := text.Merge(c.After.Data, start.Data, c.Before.Data)
	if ok && isFile(c.Before) {
		c.Before.Data = rebased
	} else {
		c.Mixed = true
	}
	c.After.Data = end.Data
}
