package history

import (
	"context"
	"slices"

	"google.golang.org/protobuf/proto"

	"belay/internal/history/fstx"
	"belay/internal/history/undo"
)

// A preview identifies a step of which a session has seen a dry run.
type preview struct {
	client, session string
	stepSequence    int64
}

// A PendingUndo is an undo in progress. Create it with [History.BeginUndo], authorize
// its paths, call [PendingUndo.BuildPlan], and commit it if the plan has no conflicts.
type PendingUndo struct {
	// Calls are the calls that have steps to revert, newest first.
	Calls []*Record
	// AlreadyUndone are the ids of named calls that were undone before.
	AlreadyUndone []string

	// Jobs are the running calls that a rewind must stop before it commits.
	Jobs []*Record

	// Plan is set by BuildPlan.
	undo.Plan

	history   *History
	selection Selection
	targets   []target
	tx        *Transaction
}

// BeginUndo selects the steps to revert. Other undos wait for [PendingUndo.Close], so
// each sees the result of the previous one.
func (h *History) BeginUndo(ctx context.Context, selection Selection) (*PendingUndo, error) {
	if err := h.stateDir.checkIdentity(); err != nil {
		return nil, err
	}
	if err := h.undoSemaphore.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	if !selection.DryRun || selection.StopJobs {
		h.Timeline().FlushSteps()
	}
	u := &PendingUndo{history: h, selection: selection}
	if err := u.selectSteps(); err != nil {
		u.Close()
		return nil, err
	}
	return u, nil
}

// Close releases the undo's locks.
func (u *PendingUndo) Close() {
	if u.tx != nil {
		u.tx.Unlock()
	}
	u.history.undoSemaphore.Release(1)
}

// RecordedChanges returns the changes that are to be reverted.
func (u *PendingUndo) RecordedChanges() []Change {
	return undo.SelectChanges(u.listSteps(), blobSource{journal: u.history.journal}, u.selection.Paths)
}

func (u *PendingUndo) listSteps() []undo.Step {
	steps := make([]undo.Step, len(u.targets))
	for i, t := range u.targets {
		steps[i] = undo.Step{CallID: t.call.ID, Changes: t.Changes, Unrestorable: t.Unrestorable, Unknown: t.Unknown}
	}
	return steps
}

// BuildPlan locks the recorded paths and computes u.Plan. It writes nothing.
func (u *PendingUndo) BuildPlan(ctx context.Context, options undo.Options) (err error) {
	h, scope := u.history, u.selection.Scope
	// Jobs are stopped before the commit, so the files that they have open are no conflict.
	options.Paths, options.IgnoreWriters = u.selection.Paths, len(u.Jobs) > 0
	if u.tx, err = h.Lock(ctx, fstx.ListPaths(slices.DeleteFunc(u.RecordedChanges(), options.Excludes))...); err != nil {
		return err
	}
	var previews []preview
	steps := u.listSteps()
	for i, t := range u.targets {
		key := preview{scope.Client, scope.Session, t.Sequence}
		if t.NeedsPreview && u.selection.DryRun {
			previews = append(previews, key)
		} else {
			steps[i].NeedsPreview = t.NeedsPreview && !h.previewed[key]
		}
	}
	plan, err := undo.NewPlan(ctx, steps, blobSource{journal: h.journal}, h.recorder, options)
	if err != nil {
		return err
	}
	for _, key := range previews {
		h.previewed[key] = true
	}
	// A running job may have written to its files again since its last step.
	jobPaths := map[string]bool{}
	for _, job := range u.Jobs {
		for _, path := range fstx.ListPaths(job.Changes()) {
			jobPaths[path] = true
		}
	}
	plan.Conflicts = slices.DeleteFunc(plan.Conflicts, func(c undo.Conflict) bool { return jobPaths[c.Path] && c.Reason == undo.ContentChanged })
	plan.Conflicts = slices.Concat(u.Conflicts, plan.Conflicts) // selectSteps found the missing records
	u.Plan, u.tx.overlay, u.tx.data = plan, plan.Overlay, plan.Contents
	return nil
}

// ListIncompleteCalls returns the IDs of the calls that u.Plan fails to revert completely, newest first.
func (u *PendingUndo) ListIncompleteCalls() (ids []string) {
	listed := map[string]bool{}
	for i, t := range u.targets {
		if id := t.listedAs.ID; !listed[id] && slices.ContainsFunc(u.Causes[i], func(cause undo.Cause) bool { return cause > undo.Unselected }) {
			listed[id], ids = true, append(ids, id)
		}
	}
	return ids
}

// HasEffect reports whether committing u.Plan changes a file or the default target of undo.
func (u *PendingUndo) HasEffect() bool {
	for i, t := range u.targets {
		if part, _ := t.newPart(u.Causes[i]); len(part.Reverted) > 0 || len(part.Permanent) > 0 && !t.exhausted {
			return true
		}
	}
	return len(u.Changes) > 0
}

// Commit atomically applies u.Plan, which must have no conflicts.
func (u *PendingUndo) Commit(ctx context.Context, call *Call, reply proto.Message) error {
	var reverted *Undo
	if len(u.targets) > 0 {
		reverted = &Undo{Redo: true, CallCount: len(u.Calls), NewestTitle: u.Calls[0].formatTitle(), PartialReverts: map[int64]PartialRevert{}}
		reverted.Rollback = slices.Contains(u.selection.Calls, u.selection.Script)
		for i, t := range u.targets {
			reverted.Steps = append(reverted.Steps, t.Sequence)
			reverted.Redo = reverted.Redo && t.call.Undo != nil && !t.call.Undo.Redo
			if part, complete := t.newPart(u.Causes[i]); !complete {
				reverted.PartialReverts[t.Sequence] = part
			}
			if t.call.Undo == nil {
				reverted.Sessions = append(reverted.Sessions, t.call.Session)
			} else {
				reverted.Sessions = append(reverted.Sessions, t.call.Undo.Sessions...)
			}
		}
		slices.Sort(reverted.Sessions)
		reverted.Sessions = slices.Compact(reverted.Sessions)
	}
	return u.tx.commit(ctx, call, reply, reverted)
}
