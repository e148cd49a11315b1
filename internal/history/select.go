package history

import (
	"cmp"
	"slices"

	"belay/api"
	"belay/internal/history/undo"
	"belay/internal/pathutil"
)

// A Selection specifies the calls to undo. By default it is the newest call in scope
// that changed something other than a cache and is not undone.
type Selection struct {
	Scope Scope
	// Calls are call IDs, from any session of the scope's client unless CallsInSession is set.
	Calls          []string
	CallsInSession bool
	// Since is the id of a call to undo with all later ones.
	Since string
	// Range, if set, selects all the calls in it.
	Range *Range
	// Redo selects the newest undo instead.
	Redo bool
	// Paths, if not empty, limits the undo to these files and directories.
	Paths []string
	// StopJobs lists the running calls that began in Range in [PendingUndo.Jobs], instead
	// of failing.
	StopJobs bool
	// Script is the ID of the requesting script. Only it may undo itself while it runs.
	Script string
	// DryRun counts as a preview. Without StopJobs, it writes nothing to history either.
	DryRun bool
}

// affectsPaths reports whether step changed any of s.Paths, or s.Paths is empty.
func (s Selection) affectsPaths(step Step) bool {
	return len(s.Paths) == 0 || slices.ContainsFunc(s.Paths, func(path string) bool {
		overlaps := func(p undo.SkippedPath) bool { return pathutil.Within(p.Path, path) || pathutil.Within(path, p.Path) }
		return slices.ContainsFunc(step.Changes, func(c Change) bool { return c.Affects(path) }) || slices.ContainsFunc(step.Unrestorable, overlaps)
	})
}

// A target is a step to revert.
type target struct {
	activeStep
	call *Record
	// listedAs is the selected script that made the call, or else the call.
	listedAs *Record
}

// A stepSet contains the steps of selected calls that are not undone.
type stepSet struct {
	// targets are sorted newest first.
	targets []target
	// calls are the selected calls, with or without targets.
	calls []*Record
}

// collectSteps returns the steps in r. If named is not empty, it returns only those of
// these calls and their children.
func (f finder) collectSteps(r Range, named []*Record) (set stepSet, err error) {
	keys, ids := map[string]bool{}, map[uint64]bool{}
	for _, record := range named {
		keys[record.key()], ids[hashName(record.ID)] = true, true
	}
	// An undo and the steps that it reverted cancel out, if both are in the range.
	isSelected := func(record *Record) bool {
		member := keys[record.key()] || keys[record.formatParentKey()] || len(named) == 0 && r.Scope.contains(record.Header)
		return member && (record.Undo == nil || keys[record.key()] || slices.Min(record.Undo.Steps) < r.StartSequence)
	}
	w := f.newTraversal()
	w.minSequence = r.StartSequence
	w.undoFilter = func(record *Record) bool { return !isSelected(record) && r.contains(record.Sequence) }
	byKey := map[string]*Record{}
	for record, err := range w.iterateRecords(r.Scope, func(candidate *row) bool {
		if len(named) > 0 {
			return ids[candidate.id] || ids[candidate.parent]
		}
		return candidate.flags&flagCheckpoint == 0
	}) {
		if err != nil {
			return stepSet{}, err
		}
		if !isSelected(record) {
			continue
		}
		set.calls, byKey[record.key()] = append(set.calls, record), record
		for _, step := range w.listActiveSteps(record) {
			if r.contains(step.Sequence) && (step.hasChanges() || record.Undo != nil) {
				set.targets = append(set.targets, target{activeStep: step, call: record})
			}
		}
	}
	for i, t := range set.targets {
		set.targets[i].listedAs = cmp.Or(byKey[t.call.formatParentKey()], t.call)
	}
	slices.SortFunc(set.targets, func(a, b target) int { return cmp.Compare(b.Sequence, a.Sequence) })
	return set, nil
}

// selectSteps sets u.targets, newest first, and the exported lists of u.
func (u *PendingUndo) selectSteps() error {
	s := u.selection
	r, named, err := u.resolveSelection()
	if err != nil || r.StartSequence == 0 {
		return err
	}
	set, err := u.history.finder.collectSteps(r, named)
	if err != nil {
		return err
	}
	u.targets = slices.DeleteFunc(set.targets, func(t target) bool { return !s.affectsPaths(t.Step) })
	for _, record := range set.calls {
		isNamed := record.ID == s.Since || slices.ContainsFunc(named, func(other *Record) bool { return other.key() == record.key() })
		switch {
		case record.State == Undone && isNamed:
			u.AlreadyUndone = append(u.AlreadyUndone, record.ID)
		case record.State != Running || record.ID == s.Script:
		case s.StopJobs && record.Began >= r.StartSequence:
			u.Jobs = append(u.Jobs, record)
		case len(named) == 0 && !u.hasChangesToRevert(record, r.StartSequence):
			u.targets = slices.DeleteFunc(u.targets, func(t target) bool { return t.call == record })
		case s.Range == nil || record.Began >= r.StartSequence:
			return &RunningError{record}
		default: // a job from before the range, such as a code generator, keeps running while its steps are reverted
		}
	}
	listed := map[*Record]bool{}
	for _, t := range u.targets {
		if !listed[t.listedAs] {
			listed[t.listedAs], u.Calls = true, append(u.Calls, t.listedAs)
		}
	}
	return nil
}

// hasChangesToRevert reports whether the running call job has changes that the undo must revert.
// Caches never count, nor do the ignored files of a server that began before floor.
func (u *PendingUndo) hasChangesToRevert(job *Record, floor int64) bool {
	var caches undo.CacheFinder
	return slices.ContainsFunc(u.targets, func(t target) bool {
		return (t.call == job || t.listedAs == job) && !t.changesOnlyCaches(&caches) && (job.Began >= floor || t.hasUnignoredChanges())
	})
}

// A RunningError reports that a selected call has not ended.
type RunningError struct{ Call *Record }

func (e *RunningError) Error() string {
	return "call " + e.Call.ID + " (" + e.Call.formatTitle() + ") is still running, so it cannot be undone"
}

// Unwrap returns the error for callers of the API.
func (e *RunningError) Unwrap() error {
	return api.Errorf(api.Busy, "%s", e.Error()).Next("Stop it with job action=kill job_id=%q, or name other calls from history.", e.Call.ID)
}

// resolveSelection returns the range to search, and the calls in it that u.selection
// names, explicitly or by default. The range is zero if none of them exists.
func (u *PendingUndo) resolveSelection() (r Range, named []*Record, err error) {
	f, s := u.history.finder, u.selection
	anySession := s.Scope
	anySession.OneSession = false
	switch {
	case s.Range != nil:
		return *s.Range, nil, nil
	case s.Since != "":
		first, err := u.findCalls(s.Scope, s.Since)
		if len(first) == 0 {
			return Range{}, nil, err
		}
		return Range{Scope: s.Scope, StartSequence: first[0].firstSequence()}, nil, nil
	case len(s.Calls) > 0:
		scope := s.Scope
		scope.OneSession = s.CallsInSession
		named, err = u.findCalls(scope, s.Calls...)
	default:
		named = make([]*Record, 1)
		named[0], err = f.findNewest(s)
	}
	if err != nil || len(named) == 0 {
		return Range{}, nil, err
	}
	oldest := slices.MinFunc(named, func(a, b *Record) int { return cmp.Compare(a.firstSequence(), b.firstSequence()) })
	return Range{Scope: anySession, StartSequence: oldest.firstSequence()}, named, nil
}

// findCalls returns the calls with these IDs, and adds a conflict for each missing one.
func (u *PendingUndo) findCalls(scope Scope, ids ...string) (records []*Record, err error) {
	for _, id := range ids {
		record, err := u.history.finder.find(scope, id)
		if err != nil {
			return nil, err
		} else if record != nil {
			records = append(records, record)
			continue
		}
		conflict := undo.Conflict{Call: id, Reason: undo.MissingRecord, Detail: "no call with this id is in history"}
		if scope.OneSession {
			conflict.Detail = "this session has no call with this id in history"
		}
		u.Conflicts = append(u.Conflicts, conflict)
	}
	return records, nil
}

// findNewest returns the default target of an undo or redo. Calls are listed by end
// time, but a job is ranked by its last change. A command that changed only caches is
// selected only if nothing else is left.
func (f finder) findNewest(s Selection) (newest *Record, err error) {
	var cacheOnly *Record
	var caches undo.CacheFinder
	w := f.newTraversal()
	for record, err := range w.iterateRecords(s.Scope, func(r *row) bool { return r.flags&flagUndo != 0 == s.Redo && r.flags&(flagChanges|flagUndo) != 0 }) {
		if err != nil {
			return nil, err
		}
		steps := slices.DeleteFunc(w.listActiveSteps(record), func(step activeStep) bool { return step.exhausted || !s.affectsPaths(step.Step) })
		switch {
		case len(steps) == 0, s.Redo && (record.Undo.Redo || record.Undo.Rollback):
		case record.State == Running && !slices.ContainsFunc(steps, activeStep.hasUnignoredChanges):
		case record.Began != 0 && len(s.Paths) == 0 && !slices.ContainsFunc(steps, func(step activeStep) bool { return !step.changesOnlyCaches(&caches) }):
			if cacheOnly == nil && record.State != Running {
				cacheOnly = record
			}
		case steps[len(steps)-1].Sequence > w.minSequence:
			newest, w.minSequence = record, steps[len(steps)-1].Sequence
		}
	}
	switch newest = cmp.Or(newest, cacheOnly); {
	case newest == nil && s.Redo:
		return nil, api.Errorf(api.NoHistory, "there is no undo to redo")
	case newest == nil && len(s.Paths) > 0:
		return nil, api.Errorf(api.NoHistory, "no change at the given paths is left to undo")
	case newest == nil && s.Scope.OneSession:
		return nil, api.Errorf(api.NoHistory, "this session has no change left to undo").
			Next("To undo another session's call, find its id with history and pass it in calls.")
	case newest == nil:
		return nil, api.Errorf(api.NoHistory, "there is no change left to undo")
	case newest.Parent == "" || newest.Parent == s.Script || s.Redo:
		return newest, nil
	}
	script, err := f.find(Scope{Client: newest.Client}, newest.Parent)
	return cmp.Or(script, newest), err
}
