package history

import (
	"slices"
	"time"

	"belay/api"
	"belay/internal/history/undo"
)

// A Range is an interval of the calls in a scope.
type Range struct {
	Scope Scope
	// StartSequence is the first sequence number in the range. Ceiling, if not zero, is the first after it.
	StartSequence, EndSequence int64
	// Start is the call or checkpoint at which the range starts, or nil.
	Start *Record
}

func (r Range) contains(sequence int64) bool {
	return sequence >= r.StartSequence && (r.EndSequence == 0 || sequence < r.EndSequence)
}

// newSessionRange returns the range of start's session from start onward.
func newSessionRange(start *Record) Range {
	return Range{Scope: Scope{Client: start.Client, OneSession: true, Session: start.Session}, StartSequence: start.firstSequence(), Start: start}
}

// A Timeline serves queries about the checkpoints, sessions and ranges of a History.
type Timeline struct{ history *History }

// Timeline returns the history's Timeline.
func (h *History) Timeline() Timeline { return Timeline{h} }

// FindRangeFrom returns the range that starts at the call or checkpoint id and contains the rest
// of its session, and whether scope has such a call.
func (t Timeline) FindRangeFrom(scope Scope, id string) (r Range, found bool, err error) {
	start, err := t.history.finder.find(scope, id)
	if start == nil {
		return Range{}, false, err
	}
	return newSessionRange(start), true, nil
}

// FindRangeAfter returns the range of scope from the first call that began at or after cutoff.
func (t Timeline) FindRangeAfter(scope Scope, cutoff time.Time) (Range, error) {
	f, inScope := t.history.finder, scope.newRowFilter()
	floor := f.journal.allocateSequence()
	// Rows are sorted by end time and contain the start time, so all of them must be scanned.
	for record, err := range f.iterateRecords(new(int64), func(r *row) bool { return r.time >= cutoff.Unix() && inScope(r) }) {
		if err != nil {
			return Range{}, err
		}
		if !record.Time.Before(cutoff) {
			floor = min(floor, record.firstSequence())
		}
	}
	return Range{Scope: scope, StartSequence: floor}, nil
}

// FindNewestRange returns the range since the newest checkpoint of the newest session in scope, or
// all of that session if it has no checkpoint. The newest session is the one with the last change
// or checkpoint. The CLI's default session never ends, so without checkpoints it is the last choice.
func (t Timeline) FindNewestRange(scope Scope) (Range, error) {
	f, inScope := t.history.finder, scope.newRowFilter()
	var newest *Record
	isRelevant := func(r *row) bool {
		switch {
		case !inScope(r) || r.flags&flagUndo != 0:
			return false
		case r.flags&flagCheckpoint != 0:
			return true
		}
		return newest == nil && r.flags&flagChanges != 0
	}
	for record, err := range f.iterateRecords(new(int64), isRelevant) {
		switch {
		case err != nil:
			return Range{}, err
		case record.State == Running && !scope.OneSession:
			// A job that has run for long does not make its session the newest.
		case record.IsCheckpoint() && (newest == nil || newest.Session == api.CLISession || record.sessionHash() == newest.sessionHash()):
			return newSessionRange(record), nil
		case newest == nil:
			newest = record
		}
	}
	if newest == nil {
		return Range{Scope: scope, StartSequence: 1}, nil
	}
	return Range{Scope: newSessionRange(newest).Scope, StartSequence: 1}, nil
}

// FindRewindRange returns the range since the newest checkpoint in scope whose session has later
// changes to undo, and whether there is one. Undos and changes to caches do not count. If paths is
// not empty, only changes to them do. It does not pass over another session's newer changes, which
// [Timeline.FindNewestRange] selects.
func (t Timeline) FindRewindRange(scope Scope, paths []string) (r Range, found bool, err error) {
	lastChanges := map[sessionHash]int64{}
	var newest *Record // the newest finished call with such changes, outside the CLI's default session
	var caches undo.CacheFinder
	w := t.history.finder.newTraversal()
	for record, err := range w.iterateRecords(scope, func(r *row) bool {
		last := lastChanges[r.sessionHash()]
		if r.flags&flagCheckpoint != 0 {
			return r.sequence < last
		}
		return r.flags&(flagChanges|flagUndo) == flagChanges && (r.sequence == 0 || r.sequence > last)
	}) {
		if err != nil {
			return Range{}, false, err
		}
		key := record.sessionHash()
		if record.IsCheckpoint() && (newest == nil || lastChanges[key] >= lastChanges[newest.sessionHash()]) {
			return newSessionRange(record), true, nil
		}
		for _, step := range w.listActiveSteps(record) {
			// A rewind does not revert the ignored files of a server that began before its checkpoint.
			isServerOutput := record.State == Running && !step.hasUnignoredChanges()
			if !step.exhausted && !isServerOutput && !step.changesOnlyCaches(&caches) && (Selection{Paths: paths}).affectsPaths(step.Step) {
				lastChanges[key] = max(lastChanges[key], step.Sequence)
				if newest == nil && record.State != Running && record.Session != api.CLISession {
					newest = record
				}
			}
		}
	}
	if newest != nil && !scope.OneSession {
		return Range{}, false, api.Errorf(api.NoHistory, "no checkpoint precedes the newest changes in their own session, %q", AbbreviateSessionID(newest.Session)).
			Next("To rewind to another point, pass a call id or an age such as 10m, or select a session.")
	}
	return Range{}, false, nil
}

// ListSteps returns the steps in r that are not undone, oldest first.
func (t Timeline) ListSteps(r Range) ([]Step, error) {
	t.FlushSteps()
	set, err := t.history.finder.collectSteps(r, nil)
	steps := make([]Step, 0, len(set.targets))
	for _, target := range slices.Backward(set.targets) {
		steps = append(steps, target.Step)
	}
	return steps, err
}

// FlushSteps records the changes that running commands have made so far.
func (t Timeline) FlushSteps() { t.history.recorder.Changing(nil)() }
