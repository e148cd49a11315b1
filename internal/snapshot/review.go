package snapshot

import (
	"encoding/hex"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"belay/internal/disk"
	"belay/internal/git/index"
	"belay/internal/git/object"
	"belay/internal/git/refs"
	"belay/internal/history"
	"belay/internal/history/fstx"
	"belay/internal/history/undo"
	"belay/internal/pathutil"
)

// Equivalent reports whether undo may treat current as recorded although their bytes differ.
func (s *Snapshot) Equivalent(path string, recorded, current history.State) bool {
	return s.git.areEquivalent(path, recorded, current)
}

// ReviewUndo checks the effect of an undo on repositories. In each change, Before is the current state
// and After is the restored one.
func (s *Snapshot) ReviewUndo(changes []history.Change, readContent undo.ContentReader) (v undo.Verdict) {
	dirs := newGitDirFinder(existsOnDisk, readDiskFile)
	byRepository := map[string][]history.Change{}
	planned := make(map[string]history.State, len(changes))
	for _, change := range changes {
		planned[change.Path] = change.After
		if dir, _ := dirs.splitPath(change.Path); dir != "" {
			common := dirs.findCommonDir(dir)
			byRepository[common] = append(byRepository[common], change)
		}
	}
	for dir, changes := range byRepository {
		if head, found := planned[filepath.Join(dir, "HEAD")]; !found || head.Exists() {
			v.Skip = append(v.Skip, listRemovedObjects(dir, changes)...)
			v.Conflicts = slices.Concat(v.Conflicts, findDanglingRefs(dirs, dir, changes, planned, readContent), findWorktreeConflicts(dir, changes, planned, readContent))
		} else if laterPaths := listUnplanned(dir, planned, "index", "packed-refs", "refs", "reftable", "worktrees", "modules"); slices.ContainsFunc(laterPaths, isFile) {
			// The undo would remove the whole repository. Preserve all of it, even with force.
			v.Skip = append(v.Skip, fstx.ListPaths(changes)...)
			v.Conflicts = append(v.Conflicts, undo.Conflict{
				Path: laterPaths[slices.IndexFunc(laterPaths, isFile)], Reason: undo.ContentChanged,
				Detail: "the file was created later in a repository that the undo would remove",
			})
		} else {
			// These objects are unreferenced; undos of later calls preserved them.
			v.Remove = append(v.Remove, listUnplanned(dir, planned, "objects")...)
		}
	}
	return v
}

// listRemovedObjects returns the objects that changes would remove. They must be preserved: Git does
// not rewrite an existing object, so a later commit may reference any of them.
func listRemovedObjects(dir string, changes []history.Change) (paths []string) {
	objects := filepath.Join(dir, "objects")
	for _, change := range changes {
		shared := strings.HasPrefix(filepath.Base(change.Path), "sharedindex.")
		if !change.After.Exists() && (pathutil.Within(change.Path, objects) || shared) {
			paths = append(paths, change.Path)
		}
	}
	return paths
}

// listUnplanned returns the existing paths, at or below names in dir, that are not in planned.
func listUnplanned(dir string, planned map[string]history.State, names ...string) (paths []string) {
	for i := 0; i < len(names); i++ {
		path := filepath.Join(dir, names[i])
		if _, known := planned[path]; !known && existsOnDisk(path) {
			paths = append(paths, path)
		}
		entries, _ := disk.ReadDir(path) // fails for a file
		for _, entry := range entries {
			names = append(names, filepath.Join(names[i], entry.Name()))
		}
	}
	return paths
}

func isFile(path string) bool {
	_, err := disk.ReadDir(path)
	return err != nil
}

// findWorktreeConflicts returns a conflict for each changed branch that is checked out in a linked
// worktree which changes does not otherwise affect.
func findWorktreeConflicts(dir string, changes []history.Change, planned map[string]history.State, readContent undo.ContentReader) (conflicts []undo.Conflict) {
	if _, repacks := planned[filepath.Join(dir, "packed-refs")]; repacks {
		return nil // packing removes a loose ref without changing its value
	}
	worktrees, _ := disk.ReadDir(filepath.Join(dir, "worktrees")) // the directory is optional
	for _, worktree := range worktrees {
		worktreeGitDir := filepath.Join(dir, "worktrees", worktree.Name())
		branch := findChangedBranch(dir, worktreeGitDir, changes, planned, readContent)
		if branch != "" && !slices.ContainsFunc(changes, func(c history.Change) bool { return pathutil.Within(c.Path, worktreeGitDir) }) {
			conflicts = append(conflicts, undo.Conflict{Path: branch, Reason: undo.ContentChanged, Detail: "a linked worktree has since checked out this branch"})
		}
	}
	return conflicts
}

// findDanglingRefs returns a conflict for each restored ref or index that would reference an object
// which Git has since pruned.
func findDanglingRefs(dirs gitDirFinder, dir string, changes []history.Change, planned map[string]history.State, readContent undo.ContentReader) (conflicts []undo.Conflict) {
	if mayGainObjects(dir, changes) {
		return nil
	}
	database := object.Open(dir)
	for _, change := range changes {
		_, name := dirs.splitPath(change.Path)
		if !isStateFile(name) || !change.After.IsFile() {
			continue
		}
		current, restored := listReferencedIDs(name, change, planned, readContent)
		for id := range restored {
			loose := filepath.Join(dir, "objects", id[:2], id[2:])
			if !current[id] && !planned[loose].Exists() && !database.Has(id) {
				conflicts = append(conflicts, undo.Conflict{
					Path: change.Path, Reason: undo.MissingRecord,
					Detail: "the restored file would reference an object that Git has since pruned",
				})
				break
			}
		}
	}
	return conflicts
}

// mayGainObjects reports whether an object missing from dir could become available: from a pack that
// changes restores, or from the remote of a partial clone.
func mayGainObjects(dir string, changes []history.Change) bool {
	packs, _ := disk.ReadDir(filepath.Join(dir, "objects", "pack")) // the directory is optional
	return slices.ContainsFunc(changes, func(c history.Change) bool { return c.After.Exists() && isPack(c.Path) }) ||
		slices.ContainsFunc(packs, func(e fs.DirEntry) bool { return strings.HasSuffix(e.Name(), ".promisor") })
}

// listReferencedIDs returns the object IDs that the file name of a git dir references before and after change.
func listReferencedIDs(name string, change history.Change, planned map[string]history.State, readContent undo.ContentReader) (current, restored map[string]bool) {
	if name != refs.TableList {
		return parseReferencedIDs(name, readContent(change.Path, change.Before)), parseReferencedIDs(name, readContent(change.Path, change.After))
	}
	currentStack, restoredStack := readStacks(change, planned, readContent)
	return newIDSet(currentStack.ListIDs()), newIDSet(restoredStack.ListIDs())
}

func newIDSet(ids []string) map[string]bool {
	set := map[string]bool{}
	for _, id := range ids {
		set[id] = true
	}
	return set
}

// parseReferencedIDs returns the object IDs in data, the content of the index or ref file name.
func parseReferencedIDs(name string, data []byte) map[string]bool {
	objects := map[string]bool{}
	switch {
	case name == "index":
		parsed, _ := index.Parse(data)
		for _, entry := range parsed.Entries {
			// A submodule's commit is in another repository.
			if entry.Mode != object.ModeSubmodule && strings.Trim(entry.Object, "\x00") != "" {
				objects[hex.EncodeToString([]byte(entry.Object))] = true
			}
		}
	case refs.IsRefFile(name):
		return newIDSet(refs.ParseObjectIDs(data))
	}
	return objects
}
