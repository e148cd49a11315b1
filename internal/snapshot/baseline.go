package snapshot

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"belay/internal/disk"
	"belay/internal/fstree"
	"belay/internal/history/fstx"
	"belay/internal/history/store"
	"belay/internal/pathutil"
)

// A skipReason is the reason why the baseline cannot restore an entry. The values are stored in the
// log.
type skipReason uint8

const (
	notSkipped skipReason = iota
	tooLarge
	overQuota
	unreadable // for a directory: its contents are unknown
	special
	notPreserved // the content is only in the workspace
	lossApproved
)

// An entry is the baseline's state for one path. Every existing path has one, even if its content is
// not stored, so that a skipped path is never mistaken for a missing one. The zero entry is a missing
// path.
type entry struct {
	fstree.FileStat
	id         store.ID // the file's content or the symlink's target; zero if skipped
	exists     bool
	racy       bool // an equal FileStat does not imply that id is current
	skipReason skipReason
	class      quotaClass
	// groupLength is the length of the prefix of the entry's path that identifies its quotaGroup.
	groupLength int32
}

// A entryChange is a path whose entry an update replaced.
type entryChange struct {
	path          string
	before, after entry
	metadata      fstx.Metadata // of before
	// shared means that another process changed path after the command to which it is attributed.
	shared bool
	// renamedFrom is the path from which the command renamed after, or "" if none is known.
	renamedFrom string
}

// A baseline is the state of the workspace at its last update, with the contents in store. It is not
// safe for concurrent use.
type baseline struct {
	*scope

	store   *store.Store
	entries map[string]entry // by real path
	quota   quota
	indexes indexCache
	// unsaved maps each path whose content could not be stored to the error. Every update retries
	// them.
	unsaved map[string]error
	// unlogged contains the paths that changed since the log was last written.
	unlogged map[string]struct{}
	progress progressCounters
}

// reset empties the baseline, so that the next update scans every path.
func (b *baseline) reset() {
	b.entries, b.indexes = map[string]entry{}, indexCache{}
	b.unsaved, b.unlogged = map[string]error{}, map[string]struct{}{}
	b.quota = quota{limits: b.quota.limits, usage: map[quotaGroup]groupUsage{}}
	for _, s := range b.sources {
		s.subscription.Reset()
	}
}

// An update is one pass that synchronizes the baseline with the disk.
type update struct {
	*baseline
	before map[string]entry // each changed path's entry at the start of the pass; nil in populate
	unread map[string]struct{}
}

// update synchronizes the baseline and returns the differences, sorted by path, even with an error.
// Its cost is proportional to their number.
func (b *baseline) update(ctx context.Context) ([]entryChange, error) {
	u := update{b, map[string]entry{}, map[string]struct{}{}}
	err := u.pollSources()
	if len(u.before) == 0 && len(u.unread) == 0 {
		return nil, err
	}
	u.applyQuota()
	u.captureFiles(ctx)
	differences := make([]entryChange, 0, len(u.before))
	for _, path := range slices.Sorted(maps.Keys(u.before)) {
		differences = append(differences, entryChange{path: path, before: u.before[path], after: b.entries[path]})
	}
	u.dropOverQuota()
	return differences, err
}

// populate is update for an empty baseline. It computes no differences, which would include every path
// and need twice the memory of the baseline.
func (b *baseline) populate(ctx context.Context) error {
	u := update{baseline: b, unread: map[string]struct{}{}}
	err := u.pollSources()
	u.applyQuota()
	u.captureFiles(ctx)
	return err
}

func (u *update) pollSources() error {
	var errs []error
	for _, s := range u.sources {
		errs = append(errs, u.pollSource(s))
	}
	for path := range u.unsaved {
		u.unread[path] = struct{}{}
	}
	return errors.Join(errs...)
}

// pollSource applies the changes of s to the entries, without reading any file.
func (u *update) pollSource(s source) error {
	changes, err := s.pollChanges(u.entries)
	if err != nil {
		return err
	}
	for _, path := range changes.Removed {
		u.setEntry(s.tree.Abs(path), entry{})
	}
	classifier := u.newClassifier(s)
	for _, scanned := range changes.Entries {
		path := s.tree.Abs(scanned.Path)
		if disk.IsTemporary(scanned.Name()) || pathutil.Within(path, u.exclude) {
			continue
		}
		old := u.entries[path]
		e := entry{FileStat: scanned.FileStat, exists: true}
		e.class, e.groupLength = classifier.classifyEntry(path, scanned)
		switch {
		case scanned.Unreadable:
			e.skipReason = unreadable
		case e.Mode.IsDir():
			e.skipReason = u.quota.checkEntry(path, e)
		case !e.Mode.IsRegular() && e.Mode.Type() != fs.ModeSymlink:
			e.skipReason = special
		case e.Size > maxFileBytes && !isPack(path):
			e.skipReason = tooLarge
		case !isContentCurrent(path, old, e, changes.Full) || !u.store.Has(old.id):
			u.unread[path] = struct{}{}
		default:
			e.id = old.id
		}
		u.setEntry(path, e)
	}
	return nil
}

// isContentCurrent reports whether old.id can be assumed to be the content of current. Outside a full
// listing the entry had an event, which overrides an equal FileStat.
func isContentCurrent(path string, old, current entry, fullListing bool) bool {
	if isPack(path) { // Git updates the mtime of packs that it reuses, and replaces them only by rename
		return old.Inode == current.Inode && old.Size == current.Size && current.Mode&0o222 == 0
	}
	return fullListing && !old.racy && old.FileStat == current.FileStat
}

// setEntry replaces the entry of path, and records the old one in u.before.
func (u *update) setEntry(path string, e entry) {
	old := u.entries[path]
	if old == e {
		return
	}
	if _, recorded := u.before[path]; !recorded && u.before != nil {
		u.before[path] = old
	}
	u.putEntry(path, e)
	u.unlogged[path] = struct{}{}
}

// putEntry replaces the entry of path and updates the quota usage.
func (b *baseline) putEntry(path string, e entry) {
	b.quota.addUsage(path, e, +1)
	b.quota.addUsage(path, b.entries[path], -1)
	if e.exists {
		b.entries[path] = e
	} else {
		delete(b.entries, path)
	}
}

// checkSaved returns one of the errors in b.unsaved, or nil if there is none.
func (b *baseline) checkSaved() error {
	for _, err := range b.unsaved {
		return err
	}
	return nil
}

// findAncestor returns path, or its nearest ancestor, that is a key of set.
func findAncestor[V any](set map[string]V, path string) (string, bool) {
	for len(set) > 0 {
		if _, found := set[path]; found {
			return path, true
		}
		end := strings.LastIndexByte(path, filepath.Separator)
		if end < 0 {
			break
		}
		path = path[:end]
	}
	return "", false
}
