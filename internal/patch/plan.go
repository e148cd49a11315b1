package patch

import (
	"cmp"
	"io/fs"
	"maps"
	"slices"
	"strings"

	"belay/api"
	"belay/internal/text"
)

// An Entry is the state of a path. The zero Entry means that the path does not exist.
type Entry struct {
	Exists bool
	Mode   fs.FileMode
	Data   []byte // a file's content or a symlink's target
}

// A Change is the effect of a patch on one path.
type Change struct {
	Path          string
	Before, After Entry
}

// A PathError is a failure to patch the file at a real path.
type PathError struct {
	Path string
	Err  error
}

func (e *PathError) Error() string { return e.Path + ": " + e.Err.Error() }
func (e *PathError) Unwrap() error { return e.Err }

// A plan is the state of the files after the file patches applied so far.
type plan struct {
	changes  map[string]*Change
	umask    fs.FileMode
	warnings []string

	// Git file patches are unordered: one may create a path that a later one removes.
	// pendingRemovals counts those later patches per path, and displaced stores their input.
	pendingRemovals map[string]int
	displaced       map[string]Entry

	sizeBytes, comparisonCount int
}

// Plan computes the changes of a resolved patch, sorted by path, and warnings about inexact
// matches. read returns the current state of a path. New files get mode 0o666 &^ umask.
func (p *Patch) Plan(read func(path string) (Entry, error), umask fs.FileMode) ([]Change, []string, error) {
	pl := plan{changes: map[string]*Change{}, umask: umask, warnings: p.warnings, pendingRemovals: map[string]int{}, displaced: map[string]Entry{}}
	for _, f := range p.files {
		for _, path := range []string{f.sourcePath, f.path} {
			if path == "" || pl.changes[path] != nil {
				continue
			}
			entry, err := read(path)
			if err != nil {
				return nil, nil, err
			}
			pl.sizeBytes += len(entry.Data)
			if err := text.CheckTotalSize(pl.sizeBytes); err != nil {
				return nil, nil, err
			}
			pl.changes[path] = &Change{path, entry, entry}
		}
		if f.hasGitHeader {
			pl.pendingRemovals[f.removedPath()]++
		}
	}
	for _, f := range p.files {
		if err := pl.applyFile(f); err != nil {
			return nil, nil, err
		}
	}
	var changes []Change
	for _, path := range slices.Sorted(maps.Keys(pl.changes)) {
		changes = append(changes, *pl.changes[path])
	}
	return changes, pl.warnings, nil
}

// removedPath returns the path that f deletes or renames, or "".
func (f *filePatch) removedPath() string {
	switch f.operation {
	case remove:
		return f.path
	case rename:
		return f.sourcePath
	}
	return ""
}

// isImplicitCreate reports whether only an "@@ -0,0" header marks f's file as new.
func (f *filePatch) isImplicitCreate() bool {
	return f.operation == modify && !f.inBlock && !f.isGitGenerated() && len(f.hunks) == 1 &&
		f.hunks[0].hasLineNumbers && f.hunks[0].oldStart == 0 && len(f.hunks[0].listSideLines(removed)) == 0
}

func (pl *plan) applyFile(f *filePatch) error {
	from := cmp.Or(f.sourcePath, f.path)
	entry, err := pl.takeInput(f, from)
	if err != nil {
		return &PathError{from, err}
	}
	var warnings []string
	if entry.Data, warnings, err = f.apply(entry.Data, &pl.comparisonCount); err != nil {
		return &PathError{from, err}
	}
	for _, warning := range warnings {
		pl.warnings = append(pl.warnings, text.EscapeInvalid(f.name)+": "+warning+".")
	}
	if f.operation == remove {
		return nil
	}
	if f.operation != modify {
		if err := pl.reserveDestination(f); err != nil {
			return &PathError{f.path, err}
		}
	}
	if entry.Mode, err = pl.computeResultMode(f, entry); err != nil {
		return &PathError{f.path, err}
	}
	pl.changes[f.path].After, pl.sizeBytes = entry, pl.sizeBytes+len(entry.Data)
	return text.CheckTotalSize(pl.sizeBytes)
}

// takeInput returns the entry that f applies to, and marks its path as absent if f removes it.
func (pl *plan) takeInput(f *filePatch, from string) (Entry, error) {
	change := pl.changes[from]
	entry := change.After
	switch displaced, wasDisplaced := pl.displaced[from]; {
	case f.operation == create:
		return Entry{Exists: true}, nil
	case f.operation == duplicate && change.Before.Exists:
		entry = change.Before // Git copies from the state before the patch
	case f.removedPath() != "" && wasDisplaced:
		entry = displaced
		delete(pl.displaced, from)
	case f.removedPath() != "":
		change.After = Entry{}
	}
	if f.hasGitHeader {
		pl.pendingRemovals[f.removedPath()]--
	}

	isLink := entry.Mode&fs.ModeSymlink != 0
	switch {
	case f.isImplicitCreate() && len(entry.Data) > 0:
		return entry, newExistsError().Next("The header @@ -0,0 marks a new file. To insert before the first line, include that line as context.")
	case f.isImplicitCreate() && !entry.Exists:
		return Entry{Exists: true, Mode: 0o666 &^ pl.umask}, nil
	case !entry.Exists:
		return entry, api.Errorf(api.NotFound, "the patch changes this file, which does not exist").
			Next("Check its name with glob. To create a file, use *** Add File: or --- /dev/null.")
	case entry.Mode.IsDir():
		return entry, api.Errorf(api.IsDirectory, "the path is a directory, and a patch changes only files").Next("Use batch to move or remove a directory.")
	case f.oldMode != 0 && isLink != (f.oldMode&typeMask == typeLink), isLink && f.inBlock && len(f.hunks) > 0:
		return entry, api.Errorf(api.EditConflict, "the patch and the workspace differ in whether this is a symbolic link")
	}
	return entry, nil
}

// reserveDestination checks that f.path does not exist or is removed by a later file patch.
func (pl *plan) reserveDestination(f *filePatch) error {
	existing := pl.changes[f.path].After
	_, alreadyDisplaced := pl.displaced[f.path]
	switch {
	case !existing.Exists, existing.Mode.IsDir() && !f.inBlock: // the caller replaces a directory only if it becomes empty
		return nil
	case f.hasGitHeader && pl.pendingRemovals[f.path] > 0 && !alreadyDisplaced:
		pl.displaced[f.path] = existing
		return nil
	}
	return newExistsError()
}

func newExistsError() *api.Error {
	return api.Errorf(api.AlreadyExists, "the patch would create this file, which exists").
		Next("Update the file instead, or delete it earlier in the same patch.")
}

// computeResultMode returns the file's mode after f. Git records only the executable bit, so the other
// permission bits are preserved.
func (pl *plan) computeResultMode(f *filePatch, entry Entry) (fs.FileMode, error) {
	mode := entry.Mode
	if before := pl.changes[f.path].Before; f.operation == create && before.Exists && before.Mode.IsRegular() {
		mode = before.Mode // delete followed by create preserves the mode
	} else if f.operation == create || mode&fs.ModeSymlink != 0 && f.newMode != 0 {
		mode = 0o666 &^ pl.umask
	}
	switch {
	case f.newMode&typeMask == typeLink, mode&fs.ModeSymlink != 0:
		if len(entry.Data) == 0 || strings.ContainsRune(string(entry.Data), 0) {
			return 0, api.Errorf(api.InvalidPatch, "the symlink target is empty or contains a NUL")
		}
		return fs.ModeSymlink, nil
	case f.newMode == 0:
		return mode, nil
	case f.newMode&0o100 != 0:
		return mode | mode&0o444>>2, nil
	}
	return mode &^ 0o111, nil
}
