package undo

import (
	"slices"

	"belay/internal/history/fstx"
)

// revertEditedRenames reverts the renames in step whose destination has been edited since: the file
// returns to its old path with those edits. It returns both ends of each.
func (p *planner) revertEditedRenames(step Step) (reverted map[string]bool, err error) {
	hasRename := slices.ContainsFunc(step.Changes, func(c fstx.Change) bool { return c.RenamedFrom != "" })
	if !hasRename || p.options.CanMove == nil || p.options.Force || step.Unknown || step.NeedsPreview {
		return nil, nil
	}
	removals := map[string]fstx.Change{}
	for _, change := range step.Changes {
		if change.Before.IsFile() && !change.After.Exists() {
			removals[change.Path] = change
		}
	}
	reverted = map[string]bool{}
	for _, arrival := range step.Changes {
		removal, found := removals[arrival.RenamedFrom]
		if !found || arrival.Before.IsDir() || !p.isMergeable(arrival) || !p.isMergeable(removal) {
			continue
		}
		destination, err := p.Overlay.Lookup(arrival.Path)
		if err != nil {
			return nil, err
		}
		source, err := p.Overlay.Lookup(removal.Path)
		if err != nil {
			return nil, err
		}
		current := destination.After
		if source.After.Exists() || source.Before.BehindLink || destination.Before.BehindLink ||
			p.matches(arrival.Path, arrival.After, current) || !p.options.CanMove(arrival.Path) {
			continue
		}
		if merged, ok := p.mergeStates(fstx.Change{Path: arrival.Path, Before: removal.Before, After: arrival.After}, current); ok {
			p.setMerged(removal, source, merged)
			destination.After, destination.Ignored, destination.Restored = arrival.Before, arrival.Ignored, arrival.Metadata
			reverted[removal.Path], reverted[arrival.Path] = true, true
		}
	}
	return reverted, nil
}
