package snapshot

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"belay/internal/history/store"
)

// maxFileBytes is the size above which the baseline does not store a file, unless it is a Git pack.
const maxFileBytes = store.MaxHashedBytes

// Limits bounds the total size, in bytes, of the files that the baseline stores.
type Limits struct {
	TotalBytes   int64
	IgnoredBytes int64 // the maximum for ignored files, included in TotalBytes
}

// A quotaClass is a priority for the quota, highest first. The values are stored in the log.
type quotaClass uint8

const (
	tracked quotaClass = iota
	repository
	untracked
	ignored
)

// A quotaGroup is the unit that the quota includes or excludes: an outermost ignored entry with its
// descendants, or the files of one class in one directory. A partially restored node_modules would be
// unusable.
type quotaGroup struct {
	class quotaClass
	path  string
}

func getQuotaGroup(path string, e entry) quotaGroup { return quotaGroup{e.class, path[:e.groupLength]} }

type groupUsage struct {
	entryCount int
	totalBytes int64
}

// A quota selects the groups to store. It uses only their sizes, so the result is independent of the
// order in which files were created.
type quota struct {
	limits   Limits
	usage    map[quotaGroup]groupUsage
	byClass  [ignored + 1]int64
	excluded map[quotaGroup]bool
}

// addUsage adds e to the usage if sign is +1, and subtracts it if sign is -1.
func (b *quota) addUsage(path string, e entry, sign int) {
	if !e.exists {
		return
	}
	p := getQuotaGroup(path, e)
	s := b.usage[p]
	s.entryCount += sign
	if e.Mode.IsRegular() && (e.Size <= maxFileBytes || isPack(path)) {
		s.totalBytes += int64(sign) * e.Size
		b.byClass[e.class] += int64(sign) * e.Size
	}
	if s.entryCount == 0 {
		delete(b.usage, p)
	} else {
		b.usage[p] = s
	}
}

// checkEntry returns overQuota if e's group is excluded. A directory uses no quota, so it is skipped
// only as a member of an ignored group.
func (b *quota) checkEntry(path string, e entry) skipReason {
	if b.excluded[getQuotaGroup(path, e)] && (e.class == ignored || !e.Mode.IsDir()) {
		return overQuota
	}
	return notSkipped
}

// computeExclusions returns the groups that exceed the limits when the quota is allocated by class,
// and within a class to the smallest groups first.
func (b *quota) computeExclusions() map[quotaGroup]bool {
	unignoredBytes := b.byClass[tracked] + b.byClass[repository] + b.byClass[untracked]
	if b.byClass[ignored] <= min(b.limits.IgnoredBytes, b.limits.TotalBytes-unignoredBytes) {
		return nil
	}
	type candidate struct {
		quotaGroup
		bytes int64
	}
	remaining := b.limits.TotalBytes
	var candidates []candidate
	for p, s := range b.usage {
		if p.class != ignored && unignoredBytes <= b.limits.TotalBytes {
			remaining -= s.totalBytes
		} else {
			candidates = append(candidates, candidate{p, s.totalBytes})
		}
	}
	slices.SortFunc(candidates, func(x, y candidate) int {
		return cmp.Or(cmp.Compare(x.class, y.class), cmp.Compare(x.bytes, y.bytes), strings.Compare(x.path, y.path))
	})
	excluded := map[quotaGroup]bool{}
	for _, c := range candidates {
		if c.class == ignored {
			remaining = min(remaining, b.limits.IgnoredBytes)
		}
		if c.bytes > remaining {
			excluded[c.quotaGroup] = true
		} else {
			remaining -= c.bytes
		}
	}
	return excluded
}

// applyQuota recomputes the excluded groups and updates the affected entries.
func (u *update) applyQuota() {
	previous := u.quota.excluded
	u.quota.excluded = u.quota.computeExclusions()
	if !maps.Equal(previous, u.quota.excluded) {
		for path, e := range u.entries {
			if p := getQuotaGroup(path, e); previous[p] != u.quota.excluded[p] {
				u.reapplyQuota(path, e)
			}
		}
	}
	for path := range u.unread {
		e := u.entries[path]
		switch {
		case !e.exists || e.Mode.IsDir() || e.skipReason == tooLarge || e.skipReason == special:
			delete(u.unread, path) // the unsaved file has since been replaced
			delete(u.unsaved, path)
		case u.quota.checkEntry(path, e) == overQuota && u.before[path].id.IsZero():
			// A file whose previous version is stored is read despite the quota, so that the change
			// that exceeded the quota can be undone.
			delete(u.unread, path)
			delete(u.unsaved, path)
			e.id, e.skipReason = store.ID{}, overQuota
			u.setEntry(path, e)
		}
	}
}

// reapplyQuota updates an entry whose group has entered or left the excluded set.
func (u *update) reapplyQuota(path string, e entry) {
	if e.skipReason != notSkipped && e.skipReason != overQuota {
		return
	}
	_, unread := u.unread[path]
	switch reason := u.quota.checkEntry(path, e); {
	case unread:
	case reason == notSkipped && !e.Mode.IsDir():
		u.unread[path] = struct{}{}
	default:
		e.id, e.skipReason = store.ID{}, reason
		u.setEntry(path, e)
	}
}

// dropOverQuota clears the IDs of the files that were read despite the quota.
func (u *update) dropOverQuota() {
	for path := range u.unread {
		if e := u.entries[path]; !e.id.IsZero() && u.quota.checkEntry(path, e) == overQuota {
			e.id, e.skipReason = store.ID{}, overQuota
			u.putEntry(path, e)
		}
	}
}

// listOverQuotaDirs returns the roots and top-level directories that contain excluded files which are
// not ignored. At this granularity the result is stable as files are created and removed.
func (b *baseline) listOverQuotaDirs() (dirs []string) {
	for p := range b.quota.excluded {
		for _, s := range b.sources {
			if relative, inside := s.tree.Rel(p.path); inside && p.class != ignored {
				top, _, _ := strings.Cut(relative, "/")
				dirs = append(dirs, s.tree.Abs(top))
			}
		}
	}
	slices.Sort(dirs)
	return slices.Compact(dirs)
}
