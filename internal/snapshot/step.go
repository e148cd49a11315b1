package snapshot

import (
	"bytes"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"belay/internal/disk"
	"belay/internal/history"
	"belay/internal/history/fstx"
	"belay/internal/history/store"
	"belay/internal/history/undo"
)

// buildSteps converts the differences attributed to a command into steps. all contains every difference
// of the same update of the baseline, if there was one.
func (s *Snapshot) buildSteps(attributed, all []entryChange) []history.Step {
	var step history.Step
	unreadableDirs := findUnreadableDirs(all)
	attributed, moves := detectRenames(attributed)
	for _, d := range attributed {
		if dir, found := findAncestor(unreadableDirs, filepath.Dir(d.path)); found {
			step.Unrestorable = append(step.Unrestorable, undo.SkippedPath{Path: dir, Reason: unreadableDirReason})
			continue
		}
		if d.hasLostXattr() {
			step.Unrestorable = append(step.Unrestorable, undo.SkippedPath{Path: d.path, Reason: "an extended attribute was changed or removed", ContentIntact: true})
		}
		if !d.isChanged() {
			continue
		}
		if d.isReadPermissionChange() {
			d.before.id, d.before.skipReason, d.after.id, d.after.skipReason = store.ID{}, notSkipped, store.ID{}, notSkipped
		}
		if skipped, found := d.describeUnrestorable(); found {
			step.Unrestorable = append(step.Unrestorable, skipped)
		}
		if d.isUndoable() {
			step.Changes = append(step.Changes, d.toChange())
		}
	}
	step.Changes = append(s.git.apply(step.Changes), moves...)
	step.Unrestorable = deduplicateByPath(step.Unrestorable)
	return splitAtMoves(step)
}

const unreadableDirReason = "the directory could not be listed"

// findUnreadableDirs returns the directories that could not be listed before or after the update.
// Creations and removals below them may be spurious.
func findUnreadableDirs(differences []entryChange) map[string]bool {
	dirs := map[string]bool{}
	for _, d := range differences {
		if d.before.isUnreadableDir() || d.after.isUnreadableDir() {
			dirs[d.path] = true
		}
	}
	return dirs
}

func (e entry) isUnreadableDir() bool { return e.Mode.IsDir() && e.skipReason == unreadable }

// isChanged reports whether the path changed on disk, as opposed to only in the baseline.
func (d entryChange) isChanged() bool {
	switch {
	case d.before.exists != d.after.exists || d.before.Mode != d.after.Mode:
		return true
	case d.before.Mode.IsDir():
		return false
	case d.before.id.IsZero() || d.after.id.IsZero():
		return d.before.identity() != d.after.identity()
	}
	return d.before.id != d.after.id
}

// hasLostXattr reports whether a file has the same content but lacks a user attribute that it had. Undo
// restores attributes only together with content.
func (d entryChange) hasLostXattr() bool {
	if d.metadata.Xattrs == nil || !d.after.Mode.IsRegular() || d.after.Mode&0o400 == 0 || d.before.identity() != d.after.identity() {
		return false
	}
	current := disk.ReadXattrs(d.path)
	for name, value := range d.metadata.Xattrs {
		if currentValue, found := current[name]; strings.HasPrefix(name, "user.") && (!found || !bytes.Equal(currentValue, value)) {
			return true
		}
	}
	return false
}

// isReadPermissionChange reports whether d is a chmod that made a file unreadable or readable.
// Reverting it needs no content.
func (d entryChange) isReadPermissionChange() bool {
	return d.before.Mode.IsRegular() && d.before.identity() == d.after.identity() && (d.before.skipReason == unreadable || d.after.skipReason == unreadable)
}

// isUndoable reports whether d can be recorded as a change.
func (d entryChange) isUndoable() bool {
	switch {
	case d.before.Mode.IsDir() && d.after.Mode.IsDir():
		return true
	case d.before.skipReason != notSkipped:
		return false
	case d.after.skipReason == notSkipped:
		return true
	}
	// The new content is not stored, but the content that it replaced must remain restorable.
	return d.before.exists && d.before.identity() != d.after.identity()
}

func (d entryChange) toChange() history.Change {
	change := history.Change{Path: d.path, Before: d.before.toState(), After: d.after.toState(), Shared: d.shared, RenamedFrom: d.renamedFrom}
	change.Ignored = (!d.before.exists || d.before.class == ignored) && (!d.after.exists || d.after.class == ignored)
	switch {
	case d.after.skipReason == special:
		change.After = history.State{} // undo then reports a conflict
	case d.after.Mode.IsRegular() && d.after.skipReason != notSkipped:
		// Undo uses the ID to verify that the file is unchanged. An unreadable file is compared by size.
		found, _, _ := fstx.ReadPathState(d.path, fstx.HashOnly)
		change.After.ID = found.ID
	}
	return change.WithMetadata(d.metadata)
}

func (e entry) toState() history.State {
	if !e.exists {
		return history.State{}
	}
	return history.State{Mode: fstx.ModeOf(e.Mode), Size: e.Size, ID: e.id}
}

// describeUnrestorable returns the path and reason to report if undo cannot fully revert d.
func (d entryChange) describeUnrestorable() (undo.SkippedPath, bool) {
	e := d.before
	if e.skipReason == notSkipped {
		e = d.after
		if e.skipReason == notSkipped || d.isUndoable() && !e.isUnreadableDir() {
			return undo.SkippedPath{}, false
		}
	}
	contentIntact := d.before.skipReason == notSkipped || d.before.skipReason == special || d.before.Mode.IsDir() && !d.before.isUnreadableDir()
	if e.skipReason == overQuota {
		return undo.SkippedPath{Path: getQuotaGroup(d.path, e).path, Reason: e.describeSkipReason(), ContentIntact: contentIntact}, true
	}
	verb := history.Change{Before: d.before.toState(), After: d.after.toState()}.Verb()
	return undo.SkippedPath{Path: d.path, Reason: verb + ", and " + e.describeSkipReason(), ContentIntact: contentIntact}, true
}

// describeSkipReason returns e.skipReason as a message.
func (e entry) describeSkipReason() string {
	switch {
	case e.skipReason == tooLarge:
		return fmt.Sprintf("larger than the %d MiB that undo stores for a command outside the sandbox", maxFileBytes>>20)
	case e.skipReason == notPreserved:
		return "its old content is no longer at any known path"
	case e.skipReason == lossApproved:
		return "the owner allowed that although it could not be preserved"
	case e.skipReason == special:
		return "a " + disk.FormatFileKind(e.Mode) + " cannot be stored"
	case e.isUnreadableDir():
		return unreadableDirReason
	case e.skipReason == unreadable:
		return "the file could not be read"
	case e.class == ignored:
		return "exceeds the undo quota for ignored files"
	}
	return "files in this directory exceed the undo quota"
}

// deduplicateByPath sorts skipped by path, and retains the first element for each path.
func deduplicateByPath(skipped []undo.SkippedPath) []undo.SkippedPath {
	slices.SortStableFunc(skipped, func(a, b undo.SkippedPath) int { return strings.Compare(a.Path, b.Path) })
	for i := len(skipped) - 1; i > 0; i-- {
		if skipped[i-1].Path == skipped[i].Path && !skipped[i].ContentIntact {
			skipped[i-1].ContentIntact = false
		}
	}
	return slices.CompactFunc(skipped, func(a, b undo.SkippedPath) bool { return a.Path == b.Path })
}
