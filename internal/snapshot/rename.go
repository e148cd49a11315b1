package snapshot

import (
	"cmp"
	"slices"

	"belay/internal/history"
	"belay/internal/history/fstx"
	"belay/internal/sandbox/broker"
)

// A rename is normally recorded as a removal and a creation. That cannot restore a file whose content
// was not stored, so such a file is tracked by its inode.

// A fileIdentity is the subset of a FileStat that rename and chmod preserve. The inode alone is
// insufficient, because a new file may reuse the number.
type fileIdentity struct {
	inode         uint64
	size, modTime int64
}

func (e entry) identity() fileIdentity { return fileIdentity{e.Inode, e.Size, e.Modified} }

// recordRenames sets renamedFrom at the destinations of a system call, whose writes have been observed.
func recordRenames(writes []preparedWrite) {
	origins := map[uint64]string{}
	for _, p := range writes {
		if p.effect == broker.Moves && p.info != nil && (p.before.exists || p.renamedFrom != "") {
			origins[newEntry(p.info).Inode] = cmp.Or(p.renamedFrom, p.path)
		}
	}
	for _, p := range writes {
		if origin, found := origins[p.last.Inode]; found && p.last.Inode != newEntry(p.info).Inode {
			p.renamedFrom = origin
		}
	}
}

// detectRenames finds the destinations of renamed files whose content was not stored. If the
// destination is stored, its ID is used for the source. If the file is too large, it is returned in
// moves, and rest retains only the removal of any file that it replaced.
func detectRenames(differences []entryChange) (rest []entryChange, moves []history.Change) {
	if !slices.ContainsFunc(differences, func(d entryChange) bool { return d.before.skipReason != notSkipped }) {
		return differences, nil
	}
	destinations := map[fileIdentity]entryChange{}
	for _, d := range differences {
		if d.after.Inode != 0 && !d.after.Mode.IsDir() && d.isChanged() {
			destinations[d.after.identity()] = d
		}
	}
	rest = slices.Clone(differences)
	moved := map[string]bool{}
	for i, d := range differences {
		to, found := destinations[d.before.identity()]
		switch {
		case !found || d.before.skipReason == notSkipped || d.before.skipReason == notPreserved:
		case !to.after.id.IsZero():
			rest[i].before.id, rest[i].before.skipReason = to.after.id, notSkipped
		case isReversibleMove(d, to) && !moved[to.path]:
			moves = append(moves, history.Change{Path: to.path, From: d.path, After: to.after.toState()})
			moved[d.path], moved[to.path] = true, true
		}
	}
	for i, d := range rest {
		if moved[d.path] {
			rest[i].after = entry{}
		}
	}
	return slices.DeleteFunc(rest, func(d entryChange) bool {
		return moved[d.path] && (!d.before.exists || d.before.skipReason == tooLarge)
	}), moves
}

// isReversibleMove reports whether renaming a large file back would undo its change completely.
func isReversibleMove(from, to entryChange) bool {
	if from.before.skipReason != tooLarge || from.after.exists || from.before.Mode != to.after.Mode || to.before.skipReason != notSkipped || to.before.Mode.IsDir() {
		return false
	}
	for dir := range fstx.IterateAncestors(from.path) {
		if info := statPath(dir); info != nil {
			return info.IsDir()
		}
	}
	return false
}

// splitAtMoves separates the removals of the directories out of which step moves files into a second
// step. Undo reverts a step's moves first, and needs those directories for that.
func splitAtMoves(step history.Step) []history.Step {
	sourceDirs := map[string]bool{}
	for _, change := range step.Changes {
		if change.IsMove() {
			for dir := range fstx.IterateAncestors(change.From) {
				sourceDirs[dir] = true
			}
		}
	}
	var removals history.Step
	step.Changes = slices.DeleteFunc(step.Changes, func(change history.Change) bool {
		isSourceDir := sourceDirs[change.Path] && !change.After.Exists()
		if isSourceDir {
			removals.Changes = append(removals.Changes, change)
		}
		return isSourceDir
	})
	if removals.Changes == nil {
		return []history.Step{step}
	}
	return []history.Step{step, removals}
}
