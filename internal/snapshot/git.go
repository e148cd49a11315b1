package snapshot

import (
	"bytes"
	"crypto/sha1"
	"crypto/sha256"
	"hash"
	"path/filepath"
	"slices"
	"strings"

	"belay/internal/disk"
	"belay/internal/git/index"
	"belay/internal/git/layout"
	"belay/internal/git/refs"
	"belay/internal/history"
	"belay/internal/history/store"
)

// A git dir is recorded like any directory, except for the rules in this file and in review.go, which
// prevent an undo from leaving a repository inconsistent.

// isPack reports whether path is a Git pack or pack index, which the baseline stores at any size.
func isPack(path string) bool {
	stem, found := strings.CutSuffix(path, ".pack")
	if !found {
		stem, found = strings.CutSuffix(path, ".idx")
	}
	return found && strings.HasSuffix(filepath.ToSlash(filepath.Dir(stem)), "/objects/pack")
}

// A gitDirFinder maps paths to their enclosing git dirs, and caches the results.
type gitDirFinder struct {
	exists        func(path string) bool
	readFile      func(path string) []byte // returns nil on failure
	enclosingDirs map[string]string        // the enclosing git dir, by directory
	commonDirs    map[string]string        // by git dir
}

func newGitDirFinder(exists func(path string) bool, readFile func(path string) []byte) gitDirFinder {
	return gitDirFinder{exists, readFile, map[string]string{}, map[string]string{}}
}

// splitPath returns the innermost git dir that contains path, or "", and the slash-separated name of
// path within it.
func (g gitDirFinder) splitPath(path string) (dir, name string) {
	if dir = g.findGitDir(filepath.Dir(path)); dir != "" {
		name = filepath.ToSlash(path[len(dir)+1:])
	}
	return dir, name
}

func (g gitDirFinder) findGitDir(dir string) string {
	gitDir, found := g.enclosingDirs[dir]
	switch {
	case found:
		return gitDir
	case layout.IsGitDir(dir, g.exists):
		gitDir = dir
	case filepath.Dir(dir) != dir:
		gitDir = g.findGitDir(filepath.Dir(dir))
	}
	g.enclosingDirs[dir] = gitDir
	return gitDir
}

// findCommonDir returns the directory that contains the objects and branches of dir.
func (g gitDirFinder) findCommonDir(dir string) string {
	common, cached := g.commonDirs[dir]
	if !cached {
		common = filepath.Clean(layout.FindCommonDir(dir, g.readFile(filepath.Join(dir, "commondir"))))
		g.commonDirs[dir] = common
	}
	return common
}

// isStateFile reports whether the file name in a git dir defines what is checked out, staged or
// committed.
func isStateFile(name string) bool {
	return refs.IsRefFile(name) || name == "index" || name == "logs/HEAD" || strings.HasPrefix(name, "reftable/")
}

// gitRules adjusts the changes that are recorded in git dirs. It is safe for concurrent use.
type gitRules struct {
	history *history.History // has the contents of the compared states
}

// apply removes insignificant changes in git dirs, and adds preconditions so that undo fails
// if the state of an affected repository changes later.
func (g gitRules) apply(changes []history.Change) []history.Change {
	dirs := newGitDirFinder(existsOnDisk, readDiskFile)
	stateChanged := map[string]bool{}
	retained := changes[:0]
	for _, change := range changes {
		switch dir, name := dirs.splitPath(change.Path); {
		case dir == "":
		case strings.HasSuffix(name, ".lock") && change.Before.IsFile():
			continue // another Git process owned the lock, and restoring it would block the repository
		case g.areEquivalent(change.Path, change.Before, change.After):
			continue
		default:
			change.Ignored = name == "FETCH_HEAD" // editors fetch in the background
			stateChanged[dir] = stateChanged[dir] || isStateFile(name)
		}
		retained = append(retained, change)
	}
	return append(retained, g.buildPreconditions(dirs, stateChanged, retained)...)
}

// buildPreconditions returns no-op changes for HEAD, its branch, the index, packed-refs and the reftables
// of each git dir whose state changed. changes must be sorted by path.
func (g gitRules) buildPreconditions(dirs gitDirFinder, stateChanged map[string]bool, changes []history.Change) (preconditions []history.Change) {
	for dir := range stateChanged {
		if common := dirs.findCommonDir(dir); common != dir && stateChanged[dir] {
			delete(stateChanged, common) // a commit in a linked worktree does not depend on the main worktree's HEAD
		}
	}
	var paths []string
	for dir := range stateChanged {
		if !stateChanged[dir] {
			continue
		}
		head, common := filepath.Join(dir, "HEAD"), dirs.findCommonDir(dir)
		paths = append(paths, head, filepath.Join(dir, "index"), filepath.Join(common, "packed-refs"))
		paths = slices.Concat(paths, listStackFiles(dir, dirs.readFile), listStackFiles(common, dirs.readFile))
		if branch := getBranchPath(common, dirs.readFile(head)); branch != "" {
			paths = append(paths, branch)
		}
	}
	slices.Sort(paths)
	for _, path := range slices.Compact(paths) {
		_, changed := slices.BinarySearchFunc(changes, path, func(c history.Change, path string) int { return strings.Compare(c.Path, path) })
		if changed {
			continue
		}
		if e := g.captureEntry(path); e.skipReason == notSkipped {
			preconditions = append(preconditions, history.Change{Path: path, Before: e.toState(), After: e.toState()})
		}
	}
	return preconditions
}

// getBranchPath returns the path of the branch that the content head refers to, or "".
func getBranchPath(common string, head []byte) string {
	if branch, ok := refs.ParseSymbolic(head); ok && !refs.UsesReftable(head) {
		return filepath.Join(common, branch)
	}
	return ""
}

// areEquivalent reports whether a and b are Git indexes with the same staged entries. Any "git status"
// may rewrite the index with new stat data.
func (g gitRules) areEquivalent(path string, a, b history.State) bool {
	return a.IsFile() && b.IsFile() && isIndex(path) && areIndexesEqual(g.readState(path, a), g.readState(path, b))
}

func areIndexesEqual(a, b []byte) bool {
	x, errX := index.Parse(a)
	y, errY := index.Parse(b)
	return errX == nil && errY == nil && x.Equal(y) && hasValidChecksum(a) && hasValidChecksum(b)
}

// hasValidChecksum verifies the trailer of a Git index, which is zero under index.skipHash.
func hasValidChecksum(data []byte) bool {
	for _, h := range [...]hash.Hash{sha1.New(), sha256.New()} {
		length := max(len(data)-h.Size(), 0)
		h.Write(data[:length])
		if trailer := data[length:]; bytes.Equal(trailer, h.Sum(nil)) || bytes.Equal(trailer, make([]byte, h.Size())) {
			return true
		}
	}
	return false
}

func isIndex(path string) bool {
	return filepath.Base(path) == "index" && existsOnDisk(filepath.Join(filepath.Dir(path), "HEAD"))
}

// readState returns the content of state, from history or else from path, or nil.
func (g gitRules) readState(path string, state history.State) []byte {
	if !state.IsFile() {
		return nil
	}
	if data, err := g.history.ReadBlob(state.ID); err == nil {
		return data
	}
	if data, _, err := disk.ReadFile(path, state.Size); err == nil && store.Hash(data) == state.ID {
		return data
	}
	return nil
}

// captureEntry returns the current entry of path, with its content stored.
func (g gitRules) captureEntry(path string) entry {
	o := outcome{write: &write{path: path}, after: newEntry(statPath(path))}
	if o.after.hasContent() {
		o.readContent(g.history.Store(), true)
	}
	return o.after
}

func readDiskFile(path string) []byte {
	data, _, _ := disk.ReadFile(path, maxFileBytes)
	return data
}

func existsOnDisk(path string) bool {
	_, err := disk.Lstat(path)
	return err == nil
}
