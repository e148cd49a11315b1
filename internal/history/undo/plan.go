// Package undo computes the file changes that revert recorded steps. It reads
// the disk and writes nothing; package history selects the steps and commits the plan.
package undo

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io/fs"
	"slices"

	"belay/internal/history/fstx"
	"belay/internal/history/store"
)

// The reasons for a conflict. Options.Force overrides the first two.
const (
	ContentChanged   = "content_changed"
	Unresolved       = "unresolved"
	MissingRecord    = "missing_record"
	OutsideWorkspace = "outside_workspace"
	InUse            = "in_use"
	PreviewChanged   = "preview_changed"
)

// A Conflict is the reason why a path, or an entire call, cannot be undone.
type Conflict struct {
	Path, Call string
	Reason     string
	// Detail is a description for display.
	Detail string
}

// A SkippedPath is a path that undo does not restore.
type SkippedPath struct {
	Path   string `json:"path"`
	Reason string `json:"reason"`
	// ContentIntact means that the call destroyed no content at Path, as when it created the path.
	ContentIntact bool `json:"content_intact,omitempty"`
	// Entries are the paths in the directory at Path that prevent its removal.
	Entries []string `json:"-"`
}

// A Step is a set of recorded changes to revert. Its moves happened last.
type Step struct {
	CallID       string
	Changes      []fstx.Change
	Unrestorable []SkippedPath
	// Unknown means that the changes may not have been made.
	Unknown bool
	// NeedsPreview means that the changes may not be the call's, and that the
	// caller has not seen a dry run of the step.
	NeedsPreview bool
}

// A Reviewer applies rules for particular files, such as those of a Git repository.
type Reviewer interface {
	// Equivalent reports whether undo may treat current as recorded although their bytes differ.
	Equivalent(path string, recorded, current fstx.State) bool
	// ReviewUndo checks the changes that an undo would make, each from the
	// current state to the restored one.
	ReviewUndo(changes []fstx.Change, readContent ContentReader) Verdict
}

// A ContentReader returns the bytes of a current or restored state of path, or nil.
type ContentReader func(path string, state fstx.State) []byte

// A Verdict is the result of [Reviewer.ReviewUndo].
type Verdict struct {
	// Skip lists paths to leave unchanged, and Remove additional paths to delete.
	Skip, Remove []string
	Conflicts    []Conflict
}

// Options configure [NewPlan].
type Options struct {
	Force bool
	// SkipConflicts leaves the paths that have a conflict unchanged, and reverts the others.
	SkipConflicts bool
	// Paths, if not empty, limits the undo to these files and directories, and to the files that
	// are consistent only with them, such as the other end of a rename.
	Paths []string
	// Outside are the paths that the caller may not restore. Each is a conflict.
	Outside map[string]bool
	// OwnerOnly are the paths that only the owner may restore. They are skipped.
	OwnerOnly map[string]bool
	// CanMove reports whether the current content of path may be moved to another path. If it is nil, none may.
	CanMove func(path string) bool
	// IgnoreWriters omits the check for processes that have a changed file open for writing.
	IgnoreWriters bool
	Umask         fs.FileMode
}

// Excludes reports whether the caller may not restore either path of change.
func (o Options) Excludes(change fstx.Change) bool {
	return o.Outside[change.Path] || o.Outside[change.From] || o.OwnerOnly[change.Path] || o.OwnerOnly[change.From]
}

// A Plan is a computed undo. It may be committed if it has no Conflicts.
type Plan struct {
	Changes   []fstx.Change
	Conflicts []Conflict
	Skipped   []SkippedPath
	// Merged are the paths at which later changes were preserved by a merge.
	Merged []string
	// SkipsOwnerOnly means that Skipped has a path of Options.OwnerOnly.
	SkipsOwnerOnly bool
	// Causes has, for each step, the Cause of each change and then of each unrestorable path.
	Causes [][]Cause
	// Contents has the results of merges, which are not in the store.
	Contents map[store.ID][]byte
	// Overlay has Changes in the layers in which they must be applied.
	Overlay *fstx.Overlay
}

// SelectChanges returns the changes of steps that an undo with Options.Paths set to paths reverts.
func SelectChanges(steps []Step, blobs fstx.Blobs, paths []string) (changes []fstx.Change) {
	for _, step := range steps {
		changes = append(changes, step.Changes...)
	}
	if len(paths) == 0 {
		return changes
	}
	excluded := newExclusions(steps, blobs, newGroupFinder(steps), paths)
	return slices.DeleteFunc(changes, func(change fstx.Change) bool { return !excluded.isSelected(change) })
}

// NewPlan simulates reverting steps, given newest first, on an overlay of the
// disk. The caller must have locked their paths.
func NewPlan(ctx context.Context, steps []Step, blobs fstx.Blobs, reviewer Reviewer, options Options) (Plan, error) {
	groups := newGroupFinder(steps)
	input := &planInput{
		steps: steps, blobs: blobs, reviewer: reviewer, options: options,
		groups: groups, excluded: newExclusions(steps, blobs, groups, options.Paths),
	}
	if err := input.observeAll(ctx); err != nil {
		return Plan{}, err
	}
	// Excluding a path changes the outcome for others, so repeat until no further path is excluded.
	for {
		p := newPlanner(input)
		if err := p.simulate(); err != nil {
			return Plan{}, err
		}
		if !p.hasNewExclusions {
			return p.finishPlan(), nil
		}
		if err := ctx.Err(); err != nil {
			return Plan{}, err
		}
		input.excluded.addDependents(steps)
	}
}

func (p *planner) finishPlan() Plan {
	p.Causes = p.excluded.listCauses(p.steps)
	p.Skipped = append(p.Skipped, p.excluded.listSkipped()...)
	slices.Sort(p.Merged)
	p.Merged = slices.Compact(p.Merged)
	for path := range p.options.OwnerOnly {
		_, skipped := p.excluded.byPath[path]
		p.SkipsOwnerOnly = p.SkipsOwnerOnly || skipped
	}
	slices.SortStableFunc(p.Conflicts, func(a, b Conflict) int { return cmp.Compare(a.Path, b.Path) })
	p.Conflicts = slices.CompactFunc(p.Conflicts, func(a, b Conflict) bool { return a.Path != "" && a.Path == b.Path && a.Reason == b.Reason })
	slices.SortStableFunc(p.Skipped, func(a, b SkippedPath) int { return cmp.Compare(a.Path, b.Path) })
	p.Skipped = slices.CompactFunc(p.Skipped, func(a, b SkippedPath) bool { return a.Path == b.Path })
	return p.Plan
}

// HasCause reports whether the plan leaves a change unreverted because of cause.
func (p *Plan) HasCause(cause Cause) bool {
	return slices.ContainsFunc(p.Causes, func(causes []Cause) bool { return slices.Contains(causes, cause) })
}

// IsPartial reports whether the plan fails to restore a selected path other than a cache.
func (p *Plan) IsPartial() bool {
	return p.HasCause(Forceable) || p.HasCause(Blocked) || p.HasCause(Permanent)
}

// Digest returns a hash of what the plan overwrites and writes, except in caches.
func (p *Plan) Digest() string {
	hash := sha256.New()
	var caches CacheFinder
	for _, change := range p.Changes {
		if caches.IsCache(change) {
			continue
		}
		fmt.Fprintf(hash, "%q %q", change.Path, change.From)
		for _, state := range [...]fstx.State{change.Before, change.After} {
			fmt.Fprintf(hash, " %o %d %s", state.Mode, state.Size, state.ID)
		}
	}
	return hex.EncodeToString(hash.Sum(nil)[:16])
}
