package undo

import (
	"context"
	"maps"
	"path/filepath"
	"slices"

	"belay/internal/history/fstx"
	"belay/internal/history/store"
	"belay/internal/parallel"
	"belay/internal/text"
)

const ignoredChangedReason = "ignored, and changed since"

// A planInput is the state that the simulations of one undo share.
type planInput struct {
	steps    []Step
	blobs    fstx.Blobs
	reviewer Reviewer
	options  Options
	groups   *groupFinder
	caches   CacheFinder
	excluded *exclusions
	// recorded contains the paths that steps change, and observed their state on disk.
	recorded map[string]bool
	observed map[string]fstx.Observation
}

// A planner builds a Plan in one simulation.
type planner struct {
	Plan
	*planInput
	stepIndex int // of the current step
	// revertedCallIDs has, for each path, the call of the oldest step that has been reverted there.
	revertedCallIDs map[string]string
	links           map[string]bool // the paths where the current step created or removed a symbolic link
	// mergedIDs has the newest merged content of each path, and referenceCounts counts those paths.
	mergedIDs       map[string]store.ID
	referenceCounts map[store.ID]int
	// lostSource is a path whose destroyed content cannot be restored, or "".
	lostSource       string
	hasNewExclusions bool
}

func newPlanner(input *planInput) *planner {
	p := &planner{
		Overlay: fstx.NewOverlay(nil), Contents: map[store.ID][]byte{}, planInput: input,
		revertedCallIDs: map[string]string{},
		links:           map[string]bool{}, mergedIDs: map[string]store.ID{}, referenceCounts: map[store.ID]int{},
	}
	for path, found := range input.observed {
		p.Overlay.Add(path, found)
	}
	return p
}

// observeAll hashes the current files in parallel, before the simulation needs them.
func (in *planInput) observeAll(ctx context.Context) error {
	in.recorded = map[string]bool{}
	pathSet := map[string]bool{}
	for _, step := range in.steps {
		for _, change := range step.Changes {
			in.recorded[change.Path] = true
			if !change.IsMove() && !isUnhashed(change) && !in.options.Excludes(change) && in.excluded.isSelected(change) {
				pathSet[change.Path] = true
			}
		}
	}
	paths := slices.Collect(maps.Keys(pathSet))
	found := make([]fstx.Observation, len(paths))
	err := parallel.For(len(paths), fstx.GetWorkerCount(), func(i int) (err error) {
		if err := ctx.Err(); err != nil {
			return err
		}
		found[i], _, err = fstx.ReadPathState(paths[i], fstx.HashOnly)
		return err
	})
	in.observed = make(map[string]fstx.Observation, len(paths))
	for i, path := range paths {
		in.observed[path] = found[i]
	}
	return err
}

// simulate reverts all steps on the overlay. If it sets p.hasNewExclusions, the result is obsolete.
func (p *planner) simulate() error {
	for i, step := range p.steps {
		p.stepIndex = i
		if err := p.revertStep(step); err != nil {
			return err
		}
	}
	if err := p.completeLayer(); err != nil {
		return err
	}
	for _, layer := range p.Overlay.Layers() {
		p.Changes = append(p.Changes, layer.Changes()...)
	}
	p.retainDerivedFiles()
	if !p.options.IgnoreWriters {
		p.checkWriters()
	}
	for _, conflict := range p.Conflicts {
		switch {
		case !p.options.SkipConflicts:
		case conflict.Reason == ContentChanged || conflict.Reason == Unresolved:
			p.skipPath(conflict.Path, conflict.Detail, Forceable)
		default:
			p.skipPath(conflict.Path, conflict.Detail, Blocked)
		}
	}
	return nil
}

// retainDerivedFiles skips the removal of every file if a source is lost. Any of them may contain
// the only copy of its data, as after gzip or tar.
func (p *planner) retainDerivedFiles() {
	if p.lostSource == "" {
		return
	}
	for _, change := range p.Changes {
		removesData := change.Before.IsFile() && change.Before.Size > 0 && !change.After.Exists()
		if removesData && p.groups.findGroup(change.Path).kind != gitRepository && !p.caches.IsCache(change) {
			p.skipPath(change.Path, "not removed, because it may be derived from "+filepath.Base(p.lostSource)+", which cannot be restored", Permanent)
		}
	}
}

// checkWriters adds a conflict for each changed file that another process has open for writing.
// That process would continue to use the replaced file.
func (p *planner) checkWriters() {
	var paths []string
	for _, change := range p.Changes {
		if g := p.groups.findGroup(change.Path); g.kind == sqliteDatabase {
			paths = append(paths, g.path)
		}
		if change.Before.IsFile() && !change.Before.HasSameContent(change.After) && !p.caches.IsCache(change) {
			paths = append(paths, change.Path)
		}
	}
	for path, process := range findWriters(paths) {
		p.addConflict(Step{}, path, InUse, process+" has it open for writing")
	}
}

// isUnhashed reports whether change's file was too large to hash.
func isUnhashed(change fstx.Change) bool {
	return change.After.IsFile() && change.After.ID.IsZero() && change.After.Size > text.MaxFileBytes
}

func (p *planner) revertStep(step Step) error {
	for _, skipped := range step.Unrestorable {
		cause := p.excluded.findUnrestorableCause(step, skipped.Path)
		if cause != Unselected {
			p.Skipped = append(p.Skipped, skipped)
		}
		if cause == Permanent && !skipped.ContentIntact {
			p.lostSource = skipped.Path
		}
	}
	clear(p.links)
	for _, change := range step.Changes {
		if change.Before.IsLink() || change.After.IsLink() {
			p.links[change.Path] = true
		}
	}
	for _, moves := range [...]bool{true, false} {
		if !slices.ContainsFunc(step.Changes, func(c fstx.Change) bool { return c.IsMove() == moves }) {
			continue
		}
		if len(p.Overlay.Moves) > 0 {
			if err := p.completeLayer(); err != nil {
				return err
			}
			p.Overlay = fstx.NewOverlay(p.Overlay)
			clear(p.mergedIDs) // the completed layer needs its merged contents
		}
		var revertedDirs, revertedPaths map[string]bool
		if !moves {
			var err error
			if revertedDirs, err = p.revertReftables(step); err != nil {
				return err
			}
			if revertedPaths, err = p.revertEditedRenames(step); err != nil {
				return err
			}
		}
		for _, change := range step.Changes {
			if change.IsMove() != moves || revertedDirs[filepath.Dir(change.Path)] || revertedPaths[change.Path] || !p.checkPreconditions(step, change) {
				continue
			}
			revert := p.revertChange
			if moves {
				revert = p.revertMove
			}
			if err := revert(step, change); err != nil {
				return err
			}
		}
	}
	return nil
}

// checkPreconditions records the conflicts that need no I/O, and reports whether
// change should be compared with the disk.
func (p *planner) checkPreconditions(step Step, change fstx.Change) bool {
	switch {
	case p.excluded.findCauseInStep(p.stepIndex, change) != 0:
		return false
	case p.options.OwnerOnly[change.Path] || p.options.OwnerOnly[change.From]:
		p.skipPath(change.Path, "outside the workspace, where only the owner can undo", Permanent)
		return false
	case p.options.Excludes(change):
		p.addConflict(step, change.Path, OutsideWorkspace, "it is outside the paths that this call may change")
		return false
	case isUnhashed(change) && !change.IsMove():
		p.skipChange(change, "too large to store", Permanent)
		return false
	case p.options.Force:
	case change.Shared && p.stopAtExternalVersion(step, change):
		return false
	case change.Shared && p.isSkippable(change):
		p.skipChange(change, ignoredChangedReason, Forceable)
		return false
	case change.Shared:
		p.addContentConflict(step, change, "another process changed it after the command did")
	case step.Unknown:
		p.addConflict(step, change.Path, Unresolved, "the call was interrupted, and its effect on this path is unknown")
		return false
	case step.NeedsPreview && change.Before != change.After:
		p.addConflict(step, change.Path, Unresolved, "it changed while the command ran, possibly by another process; preview the undo with a dry run first")
	}
	return true
}

func (p *planner) addConflict(step Step, path, reason, detail string) {
	p.Conflicts = append(p.Conflicts, Conflict{Path: path, Call: step.CallID, Reason: reason, Detail: detail})
}

// addSkipped reports a path that stays as it is without making the undo partial.
func (p *planner) addSkipped(path, reason string) {
	p.Skipped = append(p.Skipped, SkippedPath{Path: path, Reason: reason})
}

// skipPath excludes path from the undo, which makes the undo partial.
func (p *planner) skipPath(path, reason string, cause Cause) {
	if p.excluded.addPath(path, exclusion{reason, cause}) {
		p.hasNewExclusions = true
	}
}

// skipChange is addSkipped for a change to a cache and skipPath for any other. It reports which.
func (p *planner) skipChange(change fstx.Change, reason string, cause Cause) (isCache bool) {
	if isCache = p.isCache(change); isCache {
		p.addSkipped(change.Path, reason)
	} else {
		p.skipPath(change.Path, reason, cause)
	}
	return isCache
}

func (p *planner) isCache(change fstx.Change) bool {
	return p.caches.IsCache(change) || p.groups.isSQLiteIndex(change.Path)
}

// isSkippable reports whether a later change of the path makes undo skip it instead of failing.
func (p *planner) isSkippable(change fstx.Change) bool { return change.Ignored || p.isCache(change) }

func (p *planner) revertChange(step Step, change fstx.Change) error {
	e, err := p.Overlay.Lookup(change.Path)
	if err != nil {
		return err
	}
	current := e.After
	switch {
	case e.Before.BehindLink && p.hasUnexpectedLinkAncestor(change.Path):
		p.addConflict(step, change.Path, OutsideWorkspace, "a parent directory is now a symbolic link")
		return nil
	case p.matches(change.Path, change.After, current):
		e.After = restoreState(change, current)
	case change.Before != change.After && p.matches(change.Path, change.Before, current):
		p.checkRestoredExternally(change)
	case p.mergeChange(change, e):
		p.revertedCallIDs[change.Path] = step.CallID
		return nil
	case p.options.Force:
		if change.Before != change.After {
			e.After = change.Before
		}
	case p.stopAtExternalVersion(step, change):
	case p.isSkippable(change):
		p.skipChange(change, ignoredChangedReason, Forceable)
	default:
		p.addContentConflict(step, change, describeDifference(change.After, current))
		e.After = change.Before // so that older steps are checked independently of this conflict
	}
	e.Ignored = change.Ignored
	if e.After != current {
		e.Restored, p.revertedCallIDs[change.Path] = change.Metadata, step.CallID
	}
	return nil
}

// hasReplacedExternalVersion reports whether another process wrote change.Path after step, which conflicts
// with that write, and a newer step of the same call replaced its version. No selection of calls restores it.
func (p *planner) hasReplacedExternalVersion(step Step, change fstx.Change) bool {
	callID, found := p.revertedCallIDs[change.Path]
	return found && callID == step.CallID && p.groups.findGroup(change.Path) == group{} && !p.isCache(change)
}

// stopAtExternalVersion skips such a conflict by leaving the path at the other process's version, and
// reports whether it did.
func (p *planner) stopAtExternalVersion(step Step, change fstx.Change) bool {
	if !p.options.SkipConflicts || !p.hasReplacedExternalVersion(step, change) {
		return false
	}
	p.excluded.addOlderSteps(change.Path, p.stepIndex)
	p.hasNewExclusions = true
	return true
}

func (p *planner) addContentConflict(step Step, change fstx.Change, detail string) {
	if p.hasReplacedExternalVersion(step, change) {
		detail = "another process changed it between two changes by the call; skipping conflicts restores that process's version"
	}
	p.addConflict(step, change.Path, ContentChanged, detail)
}

// checkRestoredExternally handles a change whose path is already in its old state. That needs no
// action, unless the path is a SQLite log, which disappears when SQLite applies it.
func (p *planner) checkRestoredExternally(change fstx.Change) {
	database, suffix := cutSQLiteSuffix(change.Path)
	if suffix == walSuffix && change.After.Size > 0 && p.groups.databases[database] && !p.recorded[database] {
		p.skipPath(change.Path, "SQLite has since copied its transactions to the database", Permanent)
	}
}

// hasUnexpectedLinkAncestor reports whether an ancestor of path is a symbolic link in
// the overlay that the current step does not change.
func (p *planner) hasUnexpectedLinkAncestor(path string) bool {
	for dir := range fstx.IterateAncestors(path) {
		if state, _ := p.Overlay.Peek(dir, fstx.StatOnly); state.IsLink() && !p.links[dir] {
			return true
		}
	}
	return false
}

func (p *planner) matches(path string, recorded, current fstx.State) bool {
	return recorded.Matches(current) || fstx.HaveSameContent(p.blobs, p.Overlay.GetDiskPath(path), recorded, current) || p.reviewer.Equivalent(path, recorded, current)
}

// restoreState reverts only the attributes that change modified. Content or mode that
// it did not modify retains its current value.
func restoreState(change fstx.Change, current fstx.State) fstx.State {
	state := change.Before
	if state.HasSameContent(change.After) {
		state.Size, state.ID = current.Size, current.ID
	}
	if state.Mode == change.After.Mode {
		state.Mode = current.Mode
	}
	return state
}

func describeDifference(recorded, current fstx.State) string {
	switch {
	case !current.Exists():
		return "it has been removed since"
	case !recorded.Exists():
		return "the path has been created since"
	}
	return "it has been changed since"
}

// revertMove moves a directory back with its current contents, so no data is lost.
func (p *planner) revertMove(step Step, move fstx.Change) error {
	overlay := p.Overlay
	depth := fstx.HashOnly
	if move.After.ID.IsZero() {
		depth = fstx.StatOnly
	}
	moved, err := overlay.Peek(move.Path, depth)
	if err != nil {
		return err
	}
	origin, err := overlay.Peek(move.From, fstx.StatOnly)
	switch {
	case err != nil:
		return err
	case !moved.Exists() && origin.Exists():
	case origin.Exists():
		p.addConflict(step, move.From, ContentChanged, "the path has been created since; move it away first")
	case !moved.Exists() && p.options.Force:
		p.skipPath(move.Path, "removed since it was moved", Permanent)
	case move.After.Exists() && !move.After.Matches(moved) && !p.options.Force, !moved.Exists():
		p.addConflict(step, move.Path, ContentChanged, describeDifference(move.After, moved))
	default:
		inverse := fstx.Change{Path: move.From, From: move.Path, After: moved}
		overlay.Moves[inverse.Path], overlay.Moves[inverse.From] = inverse, inverse
	}
	return nil
}

// completeLayer validates the top layer of the overlay, and makes it applicable.
func (p *planner) completeLayer() error {
	overlay := p.Overlay
	if err := p.checkContents(); err != nil {
		return err
	}
	if err := p.checkGroups(overlay.Changes()); err != nil {
		return err
	}
	verdict := p.reviewer.ReviewUndo(overlay.Changes(), func(path string, state fstx.State) []byte {
		if !state.IsFile() {
			return nil
		}
		if content, found := p.readContent(path, state); found {
			return content
		}
		return nil
	})
	if err := p.applyVerdict(verdict); err != nil {
		return err
	}
	pathConflicts, err := overlay.Complete(p.options.Umask)
	if err != nil {
		return err
	}
	for _, pathConflict := range pathConflicts {
		conflict := Conflict{Path: pathConflict.Path, Reason: ContentChanged}
		switch pathConflict.Kind {
		case fstx.DirNotEmpty:
			if !p.excluded.containsExcluded(pathConflict.Path) {
				p.Skipped = append(p.Skipped, SkippedPath{Path: pathConflict.Path, Reason: "a directory that now contains other files", Entries: pathConflict.Entries})
			}
			continue
		case fstx.ParentIsSymlink:
			conflict.Reason, conflict.Detail = OutsideWorkspace, "this directory is now a symbolic link"
		case fstx.ParentIsFile:
			conflict.Detail = "undo needs a directory at this path; move the file away first"
		case fstx.DirNotReplaceable:
			conflict.Detail = "it is now a directory that contains other files; move it away first"
		}
		p.Conflicts = append(p.Conflicts, conflict)
	}
	return overlay.MarkReadOnlyDirs()
}

func (p *planner) applyVerdict(verdict Verdict) error {
	overlay := p.Overlay
	for _, path := range verdict.Skip {
		if e := overlay.Entries[path]; e != nil {
			e.After, e.Pinned = e.Before.State, true
		}
	}
	for _, path := range verdict.Remove {
		e, err := overlay.Lookup(path)
		if err != nil {
			return err
		}
		e.After = fstx.State{}
	}
	for _, conflict := range verdict.Conflicts {
		if !p.options.Force || conflict.Reason != ContentChanged {
			p.Conflicts = append(p.Conflicts, conflict)
		}
	}
	return nil
}
