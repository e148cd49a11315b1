package undo

import (
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"belay/internal/history/fstx"
	"belay/internal/pathutil"
)

// A Cause is the reason why a change is not reverted.
type Cause int

// The causes, in increasing order of severity. The zero Cause is that of a reverted change.
const (
	// Unselected means that the change is outside Options.Paths.
	Unselected Cause = iota + 1
	// Forceable means that an undo with Options.Force would revert the change.
	Forceable
	// Blocked means that the cause must be removed first, such as a process that writes the file.
	Blocked
	// Permanent means that this caller cannot revert the change.
	Permanent
)

// An exclusion is the reason why a path is left unchanged.
type exclusion struct {
	reason string
	cause  Cause
}

// exclusions are the paths that a plan leaves unchanged. Reverting an older step at a path without
// the newer ones, or only some files of a group, would produce a state that never existed.
type exclusions struct {
	groups  *groupFinder
	byPath  map[string]exclusion
	byGroup map[group]Cause
	// ancestors contains the ancestors of the keys of byPath.
	ancestors map[string]bool
	// byTree has the paths whose descendants are excluded too: those with a conflict, which may
	// prevent a directory, and both ends of each excluded move.
	byTree map[string]Cause
	// fromStep has the paths that are excluded only from the step with that index, and all older ones.
	fromStep map[string]int
	// getRenames reads contents on its first call, which only an undo that excludes something makes.
	getRenames func() renameGraph
	// selectedPaths is Options.Paths. selectedGroups has the groups of the selected changes, and
	// selectedEnds has the other ends of their renames.
	selectedPaths  []string
	selectedGroups map[group]bool
	selectedEnds   map[string]bool
}

func newExclusions(steps []Step, blobs fstx.Blobs, groups *groupFinder, selectedPaths []string) *exclusions {
	x := &exclusions{
		groups: groups, byPath: map[string]exclusion{}, byGroup: map[group]Cause{}, byTree: map[string]Cause{}, fromStep: map[string]int{},
		selectedPaths: selectedPaths, selectedGroups: map[group]bool{}, selectedEnds: map[string]bool{}, ancestors: map[string]bool{},
		getRenames: sync.OnceValue(func() renameGraph { return findRenames(steps, blobs) }),
	}
	for isGrowing := len(selectedPaths) > 0; isGrowing; {
		isGrowing = x.extendSelection(steps)
	}
	return x
}

// extendSelection selects the group and the other rename ends of each selected change, and reports
// whether any of them was not selected before.
func (x *exclusions) extendSelection(steps []Step) bool {
	previousCount := len(x.selectedGroups) + len(x.selectedEnds)
	for _, step := range steps {
		for _, change := range step.Changes {
			if !x.isSelected(change) {
				continue
			}
			if g := x.groups.findGroup(change.Path); g != (group{}) {
				x.selectedGroups[g] = true
			}
			x.selectOtherEnds(change.Path)
		}
	}
	return len(x.selectedGroups)+len(x.selectedEnds) > previousCount
}

func (x *exclusions) selectOtherEnds(path string) {
	for _, end := range x.getRenames()[path] {
		if !x.selectedEnds[end] {
			x.selectedEnds[end] = true
			x.selectOtherEnds(end)
		}
	}
}

func (x *exclusions) isNamed(change fstx.Change) bool {
	return slices.ContainsFunc(x.selectedPaths, func(dir string) bool {
		return pathutil.Within(change.Path, dir) || change.IsMove() && pathutil.Within(change.From, dir)
	})
}

func (x *exclusions) isSelected(change fstx.Change) bool {
	return len(x.selectedPaths) == 0 || x.isNamed(change) || x.selectedEnds[change.Path] || x.selectedGroups[x.groups.findGroup(change.Path)]
}

// findCause returns why change is excluded, or zero.
func (x *exclusions) findCause(change fstx.Change) Cause {
	if !x.isSelected(change) {
		return Unselected
	}
	cause := max(x.byPath[change.Path].cause, x.byPath[change.From].cause)
	if len(x.byGroup) > 0 {
		cause = max(cause, x.byGroup[x.groups.findGroup(change.Path)])
	}
	if len(x.byTree) > 0 {
		cause = max(cause, x.byTree[change.Path])
		for dir := range fstx.IterateAncestors(change.Path) {
			cause = max(cause, x.byTree[dir])
		}
	}
	return cause
}

// findCauseInStep is findCause for a change in the step with the index stepIndex.
func (x *exclusions) findCauseInStep(stepIndex int, change fstx.Change) Cause {
	if first, found := x.fromStep[change.Path]; found && stepIndex >= first {
		return max(x.findCause(change), Forceable)
	}
	return x.findCause(change)
}

// addOlderSteps excludes path and the other ends of its renames from the step with the index stepIndex, and
// from all older ones.
func (x *exclusions) addOlderSteps(path string, stepIndex int) {
	if first, found := x.fromStep[path]; found && first <= stepIndex {
		return
	}
	x.fromStep[path] = stepIndex
	for dir := range fstx.IterateAncestors(path) {
		x.ancestors[dir] = true
	}
	for _, end := range x.getRenames()[path] {
		x.addOlderSteps(end, stepIndex)
	}
}

// addPath excludes path with its group, and reports whether it was not excluded before.
func (x *exclusions) addPath(path string, e exclusion) bool {
	if _, found := x.byPath[path]; found {
		return false
	}
	x.byPath[path] = e
	if e.cause != Permanent {
		x.byTree[path] = e.cause
	}
	for dir := range fstx.IterateAncestors(path) {
		x.ancestors[dir] = true
	}
	// Git tolerates a missing file better than a repository that stays deleted.
	if g := x.groups.findGroup(path); g != (group{}) && (g.kind != gitRepository || e.cause != Permanent) {
		x.byGroup[g] = max(x.byGroup[g], e.cause)
	}
	return true
}

// containsExcluded reports whether dir is an ancestor of an excluded path.
func (x *exclusions) containsExcluded(dir string) bool { return x.ancestors[dir] }

// addDependents excludes the trees at both ends of each excluded move, the other ends of each
// excluded rename, and the changes that came from a stash which is not restored.
func (x *exclusions) addDependents(steps []Step) {
	for previousCount := -1; previousCount < len(x.byPath)+len(x.byTree); {
		previousCount = len(x.byPath) + len(x.byTree)
		for _, step := range steps {
			for _, change := range step.Changes {
				switch cause := x.findCause(change); {
				case cause <= Unselected:
				case change.IsMove():
					x.byTree[change.Path], x.byTree[change.From] = cause, cause
				case isStashDrop(change):
					x.excludeWorkTree(step, cause)
				default:
					x.excludeOtherEnds(change.Path, cause)
				}
			}
		}
	}
}

// isStashDrop reports whether change removes an entry from the reflog that lists Git's stashes.
func isStashDrop(change fstx.Change) bool {
	return change.After.Size < change.Before.Size && strings.HasSuffix(filepath.ToSlash(change.Path), "/logs/refs/stash")
}

// excludeWorkTree excludes the files that step changed outside git dirs.
func (x *exclusions) excludeWorkTree(step Step, cause Cause) {
	for _, change := range step.Changes {
		if x.findCause(change) == 0 && x.groups.findGroup(change.Path).kind != gitRepository {
			x.addPath(change.Path, exclusion{"it may have the only copy of a stash that is not restored", cause})
		}
	}
}

func (x *exclusions) excludeOtherEnds(path string, cause Cause) {
	for _, end := range x.getRenames()[path] {
		if x.findCause(fstx.Change{Path: end}) == 0 {
			x.addPath(end, exclusion{"the other end of its rename, " + filepath.Base(path) + ", is skipped", cause})
			x.excludeOtherEnds(end, cause)
		}
	}
}

// listSkipped returns the excluded paths, and one entry for each excluded group.
func (x *exclusions) listSkipped() (skipped []SkippedPath) {
	for path, e := range x.byPath {
		skipped = append(skipped, SkippedPath{Path: path, Reason: e.reason})
	}
	for path := range x.fromStep {
		skipped = append(skipped, SkippedPath{Path: path, Reason: "reverted only to the version that another process wrote during the call"})
	}
	for g := range x.byGroup {
		if _, listed := x.byPath[g.path]; !listed {
			skipped = append(skipped, SkippedPath{Path: g.path, Reason: "its files are restored together or not at all"})
		}
	}
	return skipped
}

// listCauses returns, for each step, the Cause of each change and then of each unrestorable path.
func (x *exclusions) listCauses(steps []Step) [][]Cause {
	causes := make([][]Cause, len(steps))
	parentCauses := map[string]Cause{}
	for i, step := range steps {
		for _, change := range step.Changes {
			cause := x.findCauseInStep(i, change)
			causes[i] = append(causes[i], cause)
			for dir := filepath.Dir(change.Path); parentCauses[dir] < cause; dir = filepath.Dir(dir) {
				parentCauses[dir] = cause
			}
		}
		for _, skipped := range step.Unrestorable {
			causes[i] = append(causes[i], x.findUnrestorableCause(step, skipped.Path))
		}
	}
	// A created directory is removed by the undo that removes its last entry.
	for i, step := range steps {
		for j, change := range step.Changes {
			if change.After.IsDir() && !change.Before.Exists() && !change.IsMove() {
				causes[i][j] = max(causes[i][j], parentCauses[change.Path])
			}
		}
	}
	return causes
}

// findUnrestorableCause returns the Cause for one of step.Unrestorable.
func (x *exclusions) findUnrestorableCause(step Step, path string) Cause {
	// A directory is listed as unrestorable when its new mode hides its entries. Undo restores the mode.
	changesDirMode := func(c fstx.Change) bool {
		return c.Path == path && c.Before.IsDir() && c.After.IsDir() && c.Before.Mode != c.After.Mode
	}
	containsSelected := func(selected string) bool { return pathutil.Within(selected, path) }
	switch {
	case !x.isSelected(fstx.Change{Path: path}) && !slices.ContainsFunc(x.selectedPaths, containsSelected):
		return Unselected
	case new(CacheFinder).IsCache(fstx.Change{Path: path, Ignored: true}), slices.ContainsFunc(step.Changes, changesDirMode):
		return 0
	}
	return Permanent
}
