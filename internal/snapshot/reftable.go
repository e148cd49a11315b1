package snapshot

import (
	"path/filepath"

	"belay/internal/git/refs"
	"belay/internal/history"
	"belay/internal/history/undo"
)

// listStackFiles returns the files of gitDir's reftable stack, or nil if it has none. A step records
// them all, so that undo can compare single refs after Git has compacted the stack.
func listStackFiles(gitDir string, readFile func(path string) []byte) (paths []string) {
	listPath := filepath.Join(gitDir, refs.TableList)
	list := readFile(listPath)
	if list == nil {
		return nil
	}
	for _, name := range refs.ParseTableList(list) {
		paths = append(paths, filepath.Join(filepath.Dir(listPath), name))
	}
	return append(paths, listPath)
}

// readStacks returns the current and the restored refs of the stack whose refs.TableList is changed by
// list. A stack that is missing or unreadable has no refs.
func readStacks(list history.Change, planned map[string]history.State, readContent undo.ContentReader) (current, restored *refs.Stack) {
	read := func(state history.State, planned map[string]history.State) *refs.Stack {
		stack, err := refs.ReadStack(readContent(list.Path, state), func(name string) []byte {
			path := filepath.Join(filepath.Dir(list.Path), name)
			if table := planned[path]; table.IsFile() {
				return readContent(path, table)
			}
			return readDiskFile(path)
		}, false)
		if err != nil {
			return new(refs.Stack)
		}
		return stack
	}
	return read(list.Before, nil), read(list.After, planned)
}

// findChangedBranch returns the file whose planned change moves the branch that is checked out in
// the linked worktree of gitDir, or "".
func findChangedBranch(common, gitDir string, changes []history.Change, planned map[string]history.State, readContent undo.ContentReader) string {
	head := readDiskFile(filepath.Join(gitDir, "HEAD"))
	if !refs.UsesReftable(head) {
		branch := getBranchPath(common, head)
		if _, moves := planned[branch]; moves {
			return branch
		}
		return ""
	}
	worktree, err := refs.LoadStack(gitDir)
	if err != nil {
		return ""
	}
	for _, change := range changes {
		if change.Path != filepath.Join(common, refs.TableList) {
			continue
		}
		current, restored := readStacks(change, planned, readContent)
		if branch := worktree.Refs["HEAD"].Target; current.Refs[branch] != restored.Refs[branch] {
			return change.Path
		}
	}
	return ""
}
