package history

import (
	"cmp"
	"iter"
	"math"
	"slices"

	"belay/internal/history/fstx"
	"belay/internal/history/undo"
)

// A traversal iterates over history, newest first, and tracks which steps are undone.
// An undo is in effect unless a later one reverted it, so a step's state is known once
// the traversal has visited all the undos after that step.
type traversal struct {
	finder      finder
	minSequence int64
	// reversions has the undos in effect, by the sequence number of each of their steps.
	reversions map[int64][]reversion
	// undoFilter, if set, selects the active undos that count.
	undoFilter func(*Record) bool
	// lookaheadMinSequence is the sequence number down to which undos were visited out of order.
	lookaheadMinSequence int64
}

// A reversion is the effect of one undo on one step.
type reversion struct {
	// part is nil if the undo reverted the whole step.
	part *PartialRevert
	// redone contains the paths at which the undo has itself been undone.
	redone map[string]bool
}

// An activeStep is the part of a step that is not undone.
type activeStep struct {
	Step
	// indexes maps Changes and then Unrestorable to their indexes in the recorded step.
	// It is nil if no undo has affected the step.
	indexes []int
	// exhausted means that an undo has found all of it impossible to revert.
	exhausted bool
}

func (f finder) newTraversal() *traversal {
	return &traversal{finder: f, reversions: map[int64][]reversion{}, lookaheadMinSequence: math.MaxInt64}
}

// iterateRecords yields the calls in scope that pass filter, each with its current state.
func (w *traversal) iterateRecords(scope Scope, filter func(*row) bool) iter.Seq2[*Record, error] {
	inScope := scope.newRowFilter()
	return func(yield func(*Record, error) bool) {
		matches := false
		for record, err := range w.finder.iterateRecords(&w.minSequence, func(r *row) bool {
			matches = inScope(r) && filter(r)
			return matches || r.flags&flagUndo != 0
		}) {
			if err == nil {
				err = w.visitUndosDuring(record)
			}
			if err != nil {
				yield(nil, err)
				return
			}
			w.visit(record)
			if matches && scope.contains(record.Header) && !yield(record, nil) {
				return
			}
		}
	}
}

// visitUndosDuring visits the undos between the first step of record and its end, such as the
// rollback of a command. Calls are sorted by their end, so the traversal has not reached these yet.
func (w *traversal) visitUndosDuring(record *Record) error {
	if record.Began == 0 || len(record.Steps) == 0 {
		return nil
	}
	floor := record.Steps[0].Sequence
	ceiling := min(cmp.Or(record.Sequence, math.MaxInt64), w.lookaheadMinSequence)
	if floor >= ceiling {
		return nil
	}
	for undoRecord, err := range w.finder.iterateRecordsBelow(ceiling, &floor, func(r *row) bool { return r.flags&flagUndo != 0 }) {
		if err != nil {
			return err
		}
		w.visit(undoRecord)
	}
	w.lookaheadMinSequence = floor
	return nil
}

func (w *traversal) visit(record *Record) {
	active := w.listActiveSteps(record)
	isReduced := func(step activeStep) bool { return step.indexes != nil }
	counts := record.Undo != nil && record.State == Committed && record.Sequence < w.lookaheadMinSequence && (w.undoFilter == nil || w.undoFilter(record))
	var redone map[string]bool
	switch {
	case record.State == Running:
	case len(record.Steps) > 0 && len(active) == 0:
		record.State = Undone
		return
	case record.State == Committed && (len(active) < len(record.Steps) || slices.ContainsFunc(active, isReduced)):
		record.State = PartlyUndone
		redone = listRevertedPaths(record, active)
	}
	if !counts {
		return
	}
	for _, sequence := range record.Undo.Steps {
		r := reversion{redone: redone}
		if part, found := record.Undo.PartialReverts[sequence]; found {
			r.part = &part
		}
		w.reversions[sequence] = append(w.reversions[sequence], r)
	}
}

// listRevertedPaths returns the paths that record changed and its active steps do not.
func listRevertedPaths(record *Record, active []activeStep) map[string]bool {
	paths := map[string]bool{}
	for _, path := range fstx.ListPaths(record.Changes()) {
		paths[path] = true
	}
	for _, step := range active {
		for _, path := range fstx.ListPaths(step.Changes) {
			delete(paths, path)
		}
	}
	return paths
}

// listActiveSteps returns the parts of record's steps that are not undone.
func (w *traversal) listActiveSteps(record *Record) (active []activeStep) {
	for _, step := range record.Steps {
		reversions := w.reversions[step.Sequence]
		if len(reversions) == 0 {
			active = append(active, activeStep{Step: step})
		} else if rest := subtractReversions(step, reversions); rest.hasChanges() {
			active = append(active, rest)
		}
	}
	return active
}

func subtractReversions(step Step, reversions []reversion) activeStep {
	rest := activeStep{Step: step, exhausted: true}
	rest.Changes, rest.Unrestorable = nil, nil
	isActive := func(index int, path string) bool {
		permanent := false
		for _, r := range reversions {
			if (r.part == nil || containsIndex(r.part.Reverted, index)) && !r.redone[path] {
				return false
			}
			permanent = permanent || r.part != nil && containsIndex(r.part.Permanent, index)
		}
		rest.indexes = append(rest.indexes, index)
		rest.exhausted = rest.exhausted && permanent
		return true
	}
	for i, change := range step.Changes {
		if isActive(i, change.Path) {
			rest.Changes = append(rest.Changes, change)
		}
	}
	for i, skipped := range step.Unrestorable {
		if isActive(len(step.Changes)+i, skipped.Path) {
			rest.Unrestorable = append(rest.Unrestorable, skipped)
		}
	}
	return rest
}

func containsIndex(sorted []int, index int) bool {
	_, found := slices.BinarySearch(sorted, index)
	return found
}

// newPart converts the causes of a plan for s, and reports whether they mean that the
// whole recorded step is reverted.
func (s activeStep) newPart(causes []undo.Cause) (part PartialRevert, complete bool) {
	for i, cause := range causes {
		if s.indexes != nil {
			i = s.indexes[i]
		}
		switch cause {
		case 0:
			part.Reverted = append(part.Reverted, i)
		case undo.Permanent:
			part.Permanent = append(part.Permanent, i)
		default:
		}
	}
	return part, s.indexes == nil && len(part.Reverted) == len(causes)
}
