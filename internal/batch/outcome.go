package batch

import (
	"slices"

	"belay/api"
)

// IncompleteError returns nil if every item is Completed, and otherwise describes the
// first item that is not.
func (m *Manifest) IncompleteError() *api.Error {
	incomplete, first := 0, -1
	for i, item := range m.Items {
		if item.State == Completed {
			continue
		}
		incomplete++
		if first < 0 || m.Items[first].State == Pending && item.State != Pending {
			first = i
		}
	}
	if incomplete == 0 {
		return nil
	}
	resume := "Then call batch with action=resume and id=%q."
	switch item := m.Items[first]; item.State {
	case Pending:
		return api.Errorf(api.Canceled, "the batch was stopped with %d of %d operations remaining", incomplete, len(m.Items)).
			Next("Call batch with action=resume and id=%q.", m.ID)
	case Unknown:
		return api.Errorf(api.OutcomeUnknown, "%d of %d operations are not completed; operation %d may be partly done: %s", incomplete, len(m.Items), first+1, item.Error).
			Next("It is never retried: inspect its paths, and complete it or call undo. "+resume, m.ID)
	default:
		return api.Errorf(item.Code, "%d of %d operations are not completed; operation %d failed: %s", incomplete, len(m.Items), first+1, item.Error).
			Next("Remove the cause. "+resume, m.ID)
	}
}

// Effect returns how much of the batch [Batch.Run] applied, as an [api.Error] effect.
func (b *Batch) Effect() string {
	switch {
	case slices.ContainsFunc(b.Items, func(item Item) bool { return item.State == Unknown }):
		return api.EffectUnknown
	case len(b.applied.Changes)+len(b.applied.Unrestorable) == 0:
		return api.EffectNone
	case b.IncompleteError() == nil:
		return api.EffectApplied
	}
	return api.EffectPartial
}
