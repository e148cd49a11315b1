package undo

import (
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"belay/internal/git/layout"
	"belay/internal/git/refs"
	"belay/internal/history/fstx"
	"belay/internal/history/store"
)

// Git replaces the files of a reftable stack whenever any ref changes. If that has happened since a
// step, restoring its files would discard the later changes or name tables that no longer exist. The
// step is then reverted ref by ref, by appending a table to the current stack.

// stackVersions are the states of one git dir's reftable stack that reverting a step involves.
type stackVersions struct {
	before, after, current *refs.Stack
	// list is the current content of refs.TableList.
	list []byte
}

// revertReftables reverts the stacks of step that have changed since, and returns their directories.
// The caller must not revert the files in those.
func (p *planner) revertReftables(step Step) (reverted map[string]bool, err error) {
	const listSuffix = "/" + refs.TableList
	stacks := map[string]stackVersions{}
	var outdated []fstx.Change
	for _, change := range step.Changes {
		if !strings.HasSuffix(filepath.ToSlash(change.Path), listSuffix) || change.IsMove() || !change.Before.IsFile() || !change.After.IsFile() ||
			change.Shared && !p.options.Force || step.Unknown || p.options.Excludes(change) || p.excluded.findCause(change) != 0 {
			continue
		}
		current, err := p.Overlay.Peek(change.Path, fstx.HashOnly)
		if err != nil {
			return nil, err
		}
		// If a stack is unreadable, its files are compared like any others.
		if versions, ok := p.readStackVersions(step, change, current); ok {
			stacks[change.Path[:len(change.Path)-len(listSuffix)]] = versions
			if !change.After.HasSameContent(current) {
				outdated = append(outdated, change)
			}
		}
	}
	reverted = map[string]bool{}
	for _, change := range outdated {
		gitDir := change.Path[:len(change.Path)-len(listSuffix)]
		reverted[filepath.Dir(change.Path)] = true
		p.checkHeads(step, gitDir, stacks)
		if err := p.appendInverseTable(step, change.Path, stacks[gitDir]); err != nil {
			return nil, err
		}
	}
	return reverted, nil
}

// readStackVersions reads the stack whose refs.TableList is changed by list, and now has the state current.
func (p *planner) readStackVersions(step Step, list fstx.Change, current fstx.State) (versions stackVersions, ok bool) {
	// A table never changes, so any state that it has had identifies its content.
	readTable := func(name string) []byte {
		path := filepath.Join(filepath.Dir(list.Path), name)
		state, _ := p.Overlay.Peek(path, fstx.HashOnly) // an unreadable table has the zero state
		if i := slices.IndexFunc(step.Changes, func(c fstx.Change) bool { return c.Path == path }); i >= 0 && !state.IsFile() {
			if state = step.Changes[i].After; !state.IsFile() {
				state = step.Changes[i].Before
			}
		}
		table, _ := p.readContent(path, state)
		return table
	}
	var stacks [3]*refs.Stack
	for i, state := range [...]fstx.State{list.Before, list.After, current} {
		if versions.list, ok = p.readContent(list.Path, state); !ok || !state.IsFile() {
			return versions, false
		}
		var err error
		if stacks[i], err = refs.ReadStack(versions.list, readTable, !list.After.HasSameContent(current)); err != nil {
			return versions, false
		}
	}
	versions.before, versions.after, versions.current = stacks[0], stacks[1], stacks[2]
	return versions, true
}

// checkHeads adds a conflict if gitDir's stack has the HEAD, or the checked-out branch, of a worktree
// whose state step changed, and that ref has changed since. The restored index would not match it.
func (p *planner) checkHeads(step Step, gitDir string, stacks map[string]stackVersions) {
	for _, change := range step.Changes {
		worktreeDir := filepath.Dir(change.Path)
		worktree, found := stacks[worktreeDir]
		if !found || filepath.Base(change.Path) != "HEAD" || p.options.Force {
			continue
		}
		var names []string
		if worktreeDir == gitDir {
			names = append(names, "HEAD")
		}
		if p.findCommonDir(worktreeDir) == gitDir {
			names = append(names, worktree.after.Refs["HEAD"].Target)
		}
		for _, name := range names {
			if v := stacks[gitDir]; v.current.Refs[name] != v.after.Refs[name] && v.before.Refs[name] == v.after.Refs[name] {
				p.addConflict(step, filepath.Join(gitDir, refs.TableList), ContentChanged, name+" has been changed since")
			}
		}
	}
}

func (p *planner) findCommonDir(gitDir string) string {
	path := filepath.Join(gitDir, "commondir")
	state, _ := p.Overlay.Peek(path, fstx.HashOnly) // the file is optional
	if !state.IsFile() {
		return gitDir
	}
	content, _ := p.readContent(path, state)
	return filepath.Clean(layout.FindCommonDir(gitDir, content))
}

// appendInverseTable appends a table to the stack at listPath that reverts the refs and reflog entries
// which differ between v.before and v.after.
func (p *planner) appendInverseTable(step Step, listPath string, v stackVersions) error {
	restoredRefs, restoredLogs := invertChanges(v.before.Refs, v.after.Refs), invertChanges(v.before.Logs, v.after.Logs)
	for _, name := range slices.Sorted(maps.Keys(restoredRefs)) {
		switch current := v.current.Refs[name]; {
		case current == restoredRefs[name]:
			delete(restoredRefs, name)
		case current != v.after.Refs[name] && !p.options.Force:
			p.addConflict(step, listPath, ContentChanged, name+" has been changed since")
		case current == refs.Value{}:
			if other := findOverlappingRef(name, v.current.Refs, restoredRefs); other != "" {
				p.addConflict(step, listPath, ContentChanged, name+" cannot be restored while "+other+" exists")
			}
		}
	}
	if len(restoredRefs)+len(restoredLogs) == 0 {
		return nil
	}
	name, table, err := v.current.EncodeTable(restoredRefs, restoredLogs)
	if err != nil {
		return err
	}
	list, err := p.Overlay.Lookup(listPath)
	if err != nil {
		return err
	}
	for path, content := range map[string][]byte{filepath.Join(filepath.Dir(listPath), name): table, listPath: slices.Concat(v.list, []byte(name+"\n"))} {
		e, err := p.Overlay.Lookup(path)
		if err != nil {
			return err
		}
		e.After = fstx.State{Mode: list.After.Mode, Size: int64(len(content)), ID: store.Hash(content)}
		p.Contents[e.After.ID] = content
	}
	return nil
}

// invertChanges returns the value in before, which may be zero, of each key that has another value in after.
func invertChanges[V comparable](before, after map[string]V) map[string]V {
	inverse := map[string]V{}
	for _, version := range [...]map[string]V{before, after} {
		for key := range version {
			if before[key] != after[key] {
				inverse[key] = before[key]
			}
		}
	}
	return inverse
}

// findOverlappingRef returns a ref of current, other than those that restored deletes, that is a path
// prefix of name or has name as one. Git does not allow both to exist.
func findOverlappingRef(name string, current, restored map[string]refs.Value) string {
	for other := range current {
		if strings.HasPrefix(other, name) && other[len(name)] == '/' || strings.HasPrefix(name, other) && name[len(other)] == '/' {
			if value, isRestored := restored[other]; !isRestored || value != (refs.Value{}) {
				return other
			}
		}
	}
	return ""
}
