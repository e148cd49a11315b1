package history

import (
	"path/filepath"
	"slices"
	"time"

	"belay/internal/history/fstx"
	"belay/internal/history/undo"
)

// Records are made of these types, so users of history need not import fstx.
type (
	// Mode is a file's type and permissions.
	Mode = fstx.Mode
	// State is the type, permissions and content of one path.
	State = fstx.State
	// Change is the transition of one path between two states.
	Change = fstx.Change
)

// A Step is a set of changes to distinct paths, with one sequence number. Its moves
// happen after its other changes. Most calls have one step; a job has one for each
// interval between other calls.
type Step struct {
	// Sequence is set by history.
	Sequence int64 `json:"sequence"`
	// Time defaults to the time of [Call.Add]. It is zero for a transaction's step.
	Time    time.Time `json:"time,omitzero"`
	Changes []Change  `json:"changes"`
	// Unrestorable lists the changed paths whose old content could not be stored.
	Unrestorable []undo.SkippedPath `json:"uncovered,omitempty"`
	// Inferred means that the changes happened while the call ran, but another process
	// may have made some. If NeedsPreview is set, undo requires a dry run or force.
	Inferred     bool `json:"inferred,omitempty"`
	NeedsPreview bool `json:"needs_preview,omitempty"`
	// Unknown means that the changes may not have been made.
	Unknown bool `json:"unknown,omitempty"`
}

// MapPaths returns a copy of the step with convert applied to each path.
func (s Step) MapPaths(convert func(string) string) Step {
	s.Changes, s.Unrestorable = slices.Clone(s.Changes), slices.Clone(s.Unrestorable)
	for i := range s.Changes {
		change := &s.Changes[i]
		change.Path = convert(change.Path)
		if change.IsMove() {
			change.From = convert(change.From)
		}
		if change.RenamedFrom != "" {
			change.RenamedFrom = convert(change.RenamedFrom)
		}
		if change.Metadata != nil && change.Metadata.LinkedTo != "" {
			change.Metadata = new(*change.Metadata)
			change.Metadata.LinkedTo = convert(change.Metadata.LinkedTo)
		}
	}
	for i := range s.Unrestorable {
		s.Unrestorable[i].Path = convert(s.Unrestorable[i].Path)
	}
	return s
}

// hasChanges reports whether the step has anything for undo to revert or report.
func (s Step) hasChanges() bool {
	return len(s.Unrestorable) > 0 || slices.ContainsFunc(s.Changes, func(c Change) bool { return c.Before != c.After })
}

func (s Step) hasUnignoredChanges() bool {
	return slices.ContainsFunc(s.Changes, func(c Change) bool { return !c.Ignored && c.Before != c.After })
}

// changesOnlyCaches reports whether all that the step changed is rebuilt on demand.
func (s Step) changesOnlyCaches(caches *undo.CacheFinder) bool {
	return !slices.ContainsFunc(s.Changes, func(c Change) bool { return c.Before != c.After && !caches.IsCache(c) }) &&
		!slices.ContainsFunc(s.Unrestorable, func(p undo.SkippedPath) bool { return !caches.IsCache(Change{Path: p.Path, Ignored: true}) })
}

// ComputeNetChanges merges changes, given oldest first, into a sorted summary with one change
// for each path whose state differs. A created or deleted directory is omitted if a
// change inside it implies it.
func ComputeNetChanges(changes []Change) []Change {
	net := make([]Change, 0, len(changes))
	index := make(map[string]int, len(changes))
	externalVersions, isShared := map[string]State{}, map[string]bool{}
	for _, change := range changes {
		if index, seen := index[change.Path]; seen && !change.IsMove() {
			if net[index].After != change.Before || isShared[change.Path] {
				externalVersions[change.Path] = change.Before
			}
			net[index].After, isShared[change.Path] = change.After, change.Shared
			continue
		}
		if !change.IsMove() {
			index[change.Path] = len(net)
		}
		if change.Shared {
			isShared[change.Path] = true
		}
		net = append(net, change)
	}
	for path, version := range externalVersions {
		if change := &net[index[path]]; change.Before == change.After {
			change.Before = version // the changes cancel out, but they have destroyed another writer's version
		}
	}
	net = slices.DeleteFunc(net, func(c Change) bool { return c.Before == c.After })
	parents := map[string]bool{}
	for _, path := range fstx.ListPaths(net) {
		parents[filepath.Dir(path)] = true
	}
	net = slices.DeleteFunc(net, func(c Change) bool { return parents[c.Path] && c.Verb() != "modified" && !c.IsMove() })
	slices.SortStableFunc(net, fstx.ComparePaths)
	return net
}
