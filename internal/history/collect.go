package history

import (
	"cmp"
	"context"
	"log/slog"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"belay/internal/history/store"
)

const (
	// minCollectionGrowthBytes is the minimum growth of the store, in bytes, that triggers a
	// garbage collection.
	minCollectionGrowthBytes = 256 << 20
	// minExpiryAge is the age below which no version of a file expires.
	minExpiryAge = 7 * 24 * time.Hour
)

// reconcileCatalog deletes the rows that have no ref, and returns the refs.
func (a *archive) reconcileCatalog() (map[string]store.ID, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	refs, err := a.store.Refs.List()
	if err != nil {
		return nil, err
	}
	referenced := make(map[store.ID]bool, len(refs))
	for _, commit := range refs {
		referenced[commit] = true
	}
	var rows []row
	orphans := false
	for r, err := range a.catalog.iterateRowsBefore(math.MaxInt64) {
		if err != nil {
			return nil, err
		}
		orphans = orphans || !referenced[r.commit]
		if referenced[r.commit] {
			rows = append(rows, r)
		}
	}
	if orphans {
		err = a.catalog.replace(rows)
	}
	return refs, err
}

// maintainStore merges small packs, and collects garbage once the store has grown
// enough to amortize reading every record.
func (h *History) maintainStore(ctx context.Context) {
	collected := h.journal.collectedSize()
	size, limit := h.store.Size(), h.options.MaxSize()
	var err error
	if growth := size - collected; growth > max(minCollectionGrowthBytes, collected) || size > limit && growth > limit/10 {
		err = h.CollectGarbage(ctx)
	}
	if err == nil {
		err = h.store.MergePacks()
	}
	if err != nil && ctx.Err() == nil {
		slog.Warn("history maintenance failed", "dir", h.options.Dir, "error", err)
	}
}

// CollectGarbage deletes unreferenced blobs and, above Options.MaxSize, the oldest
// versions of ignored files that are older than a week. It deletes no call's record.
func (h *History) CollectGarbage(ctx context.Context) error {
	if err := h.stateDir.checkIdentity(); err != nil {
		return err
	}
	if err := h.store.CollectGarbage(ctx, func() (map[store.ID]bool, error) { return h.markLive(ctx) }); err != nil {
		return ClassifyError(err)
	}
	return ClassifyError(h.journal.saveCollectedSize())
}

// markLive returns the live objects. It visits the baseline, the journal and the refs
// in the order in which a blob moves through them, so that a concurrent move cannot
// hide one.
func (h *History) markLive(ctx context.Context) (map[store.ID]bool, error) {
	baseline := map[store.ID]bool{}
	if err := h.recorder.MarkLive(func(id store.ID) { baseline[id] = true }); err != nil {
		return nil, err
	}
	m := markSet{live: map[store.ID]bool{}, ignored: map[store.ID]time.Time{}}
	m.markSteps(h.journal.listUnflushedSteps(), time.Now())
	refs, err := h.archive.reconcileCatalog()
	if err != nil {
		return nil, err
	}
	for name, commit := range refs {
		if !strings.HasPrefix(name, refPrefix) && !h.store.Has(commit) {
			continue // a ref created with Git, whose objects are in Git's packs
		}
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		if err := h.archive.markCommit(commit, m); err != nil {
			return nil, err
		}
	}
	isOverQuota := false
	if h.store.Size() > h.options.MaxSize() {
		if isOverQuota, err = m.expire(h.store.NewMeasuredSet(), baseline, h.options.MaxSize()); err != nil {
			return nil, err
		}
	}
	setOverQuota(h.options.Dir, isOverQuota)
	for id := range m.ignored {
		m.live[id] = true
	}
	maps.Copy(m.live, baseline)
	return m.live, nil
}

func (a *archive) markCommit(commit store.ID, m markSet) error {
	tree, entries, err := a.store.ReadTree(commit)
	if err != nil {
		return err
	}
	m.live[commit], m.live[tree] = true, true
	for _, entry := range entries {
		m.live[entry.ID] = true
	}
	record, err := a.decodeRecord(entries)
	if err == nil {
		m.markSteps(record.Steps, record.Time)
	}
	return err
}

type markSet struct {
	live map[store.ID]bool
	// ignored maps each version of an ignored file to the time of the last step that used it.
	ignored map[store.ID]time.Time
}

// markSteps marks the contents of steps. callTime applies to a step without a time.
func (m markSet) markSteps(steps []Step, callTime time.Time) {
	for _, step := range steps {
		stepTime := cmp.Or(step.Time, callTime)
		for _, change := range step.Changes {
			for _, id := range [...]store.ID{change.Before.ID, change.After.ID} {
				if !change.Ignored {
					m.live[id] = true
				} else if used, found := m.ignored[id]; !found || stepTime.After(used) {
					m.ignored[id] = stepTime
				}
			}
		}
	}
}

// expire unmarks the ignored versions that are older than minExpiryAge and do not fit in
// limit bytes, oldest first. The baseline has a separate quota, and is not counted.
func (m markSet) expire(retained *store.ObjectSet, baseline map[store.ID]bool, limit int64) (isOverQuota bool, err error) {
	for id := range baseline {
		if err := retained.Add(id); err != nil {
			return false, err
		}
	}
	limit += retained.Size()
	for id := range m.live {
		if err := retained.Add(id); err != nil {
			return false, err
		}
	}
	isOverQuota = retained.Size() > limit
	newestFirst := slices.SortedFunc(maps.Keys(m.ignored), func(a, b store.ID) int { return m.ignored[b].Compare(m.ignored[a]) })
	for _, id := range newestFirst {
		if err := retained.Add(id); err != nil {
			return false, err
		}
		if retained.Size() > limit && time.Since(m.ignored[id]) > minExpiryAge {
			delete(m.ignored, id)
		} else {
			isOverQuota = retained.Size() > limit
		}
	}
	return isOverQuota, nil
}
