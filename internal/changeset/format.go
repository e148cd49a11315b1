package changeset

import (
	"slices"

	"belay/api"
	"belay/internal/call"
	"belay/internal/history"
	"belay/internal/history/undo"
)

// FormatChanges converts changes, oldest first, to the net changes that a response lists.
// Ignored files and then git dirs come last, because a long list is truncated.
func FormatChanges(c *call.Call, changes []history.Change) []*api.Change {
	var regular, ignored, inGitDir []*api.Change
	for _, change := range history.ComputeNetChanges(expandMoves(changes)) {
		row := &api.Change{Path: c.FormatPath(change.Path), Change: change.Verb()}
		switch {
		case c.Policy.InGitDir(change.Path):
			inGitDir = append(inGitDir, row)
		case change.Ignored:
			row.Ignored = new(true)
			ignored = append(ignored, row)
		default:
			regular = append(regular, row)
		}
	}
	return slices.Concat(regular, ignored, inGitDir)
}

// expandMoves replaces each move with a removal and a creation, so that an intermediate path has no net change.
func expandMoves(changes []history.Change) []history.Change {
	expanded := make([]history.Change, 0, len(changes))
	for _, change := range changes {
		if change.From != "" {
			expanded = append(expanded, history.Change{Path: change.From, Before: change.After, Ignored: change.Ignored})
			change = history.Change{Path: change.Path, After: change.After, Ignored: change.Ignored}
		}
		expanded = append(expanded, change)
	}
	return expanded
}

// FormatUnrestorable converts the paths that undo cannot restore to their form in a response.
func FormatUnrestorable(c *call.Call, unrestorable []undo.SkippedPath) (paths []*api.UncoveredPath) {
	for _, skipped := range unrestorable {
		paths = append(paths, &api.UncoveredPath{Path: c.FormatPath(skipped.Path), Reason: skipped.Reason})
	}
	return paths
}
