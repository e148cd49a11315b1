package store

import (
	"cmp"
	"context"
	"slices"
	"sync"
)

// mergeThreshold is the number of small packs at which they are merged.
const mergeThreshold = 12

// A pinSet records the objects used while any [Store.Pin] is active.
type pinSet struct {
	mu    sync.Mutex // guards count and used
	count int
	used  map[ID]struct{}
}

func (h *pinSet) add(id ID) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.count > 0 {
		h.used[id] = struct{}{}
	}
}

func (h *pinSet) has(id ID) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	_, used := h.used[id]
	return used
}

// Pin protects from garbage collection every object that is stored, linked or looked
// up until release is called. It covers the interval between storing an object and
// recording a reference to it, and never blocks.
func (s *Store) Pin() (release func()) {
	h := &s.pins
	h.mu.Lock()
	defer h.mu.Unlock()
	h.count++
	if h.count == 1 {
		h.used = map[ID]struct{}{}
	}
	return sync.OnceFunc(func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		h.count--
		if h.count == 0 {
			h.used = nil
		}
	})
}

// CollectGarbage deletes the objects that are neither in the set returned by mark nor
// pinned. The store remains usable. It rewrites one pack at a time, fewest live
// bytes first, so it needs little free space.
func (s *Store) CollectGarbage(ctx context.Context, mark func() (map[ID]bool, error)) error {
	s.repackMu.Lock()
	defer s.repackMu.Unlock()
	// On a full disk, sealing succeeds only after some packs are deleted.
	sealErr := s.Seal()
	defer s.Pin()()
	packs := s.packs.listSealed()
	marked, err := mark()
	if err != nil {
		return err
	}
	reachable := &ObjectSet{store: s, ids: make(map[ID]bool, len(marked))}
	for id := range marked {
		if err := reachable.Add(id); err != nil {
			return err
		}
	}
	live := func(id ID) bool { return reachable.contains(id) || s.pins.has(id) }
	if err := s.Links.deleteUnreferenced(live); err != nil {
		return err
	}
	if err := s.repackEach(ctx, packs, live); err != nil {
		return err
	}
	if sealErr != nil {
		if err := s.Seal(); err != nil {
			return err
		}
	}
	return s.chunked.compact(s.packs.hasObject)
}

// repackEach rewrites the packs that have dead objects.
func (s *Store) repackEach(ctx context.Context, packs []*pack, live func(ID) bool) error {
	liveBytes := map[*pack]int64{}
	packs = slices.DeleteFunc(packs, func(p *pack) bool {
		deadCount := 0
		for _, e := range p.listExtents() {
			if live(e.id) {
				liveBytes[p] += e.length
			} else {
				deadCount++
			}
		}
		return deadCount == 0 && p.objectCount > 0
	})
	slices.SortFunc(packs, func(a, b *pack) int { return cmp.Compare(liveBytes[a], liveBytes[b]) })
	for _, p := range packs {
		if err := ctx.Err(); err != nil {
			return err
		}
		if err := s.repack([]*pack{p}, live); err != nil {
			return err
		}
	}
	return nil
}

// MergePacks bounds the number of packs by merging small packs of similar size. A byte
// is copied O(log n) times before its pack is full.
func (s *Store) MergePacks() error {
	s.repackMu.Lock()
	defer s.repackMu.Unlock()
	small := slices.DeleteFunc(s.packs.listSealed(), func(p *pack) bool { return p.sizeBytes >= maxPackBytes/2 })
	if len(small) < mergeThreshold {
		return nil
	}
	slices.SortFunc(small, func(a, b *pack) int { return cmp.Compare(a.sizeBytes, b.sizeBytes) })
	var total int64
	count := 0
	for i, p := range small {
		if p.sizeBytes < 2*total {
			count = i + 1
		}
		total += p.sizeBytes
	}
	return s.repack(small[:count], func(ID) bool { return true })
}

// repack replaces packs with new ones that contain their live objects. Entries are
// appended to the current active pack.
func (s *Store) repack(packs []*pack, live func(ID) bool) error {
	var dead []ID
	copied := false
	for _, p := range packs {
		for _, e := range p.listExtents() {
			if !live(e.id) {
				dead = append(dead, e.id)
				continue
			}
			if err := s.packs.copyEntry(p, e); err != nil {
				return err
			}
			copied = true
		}
	}
	if copied {
		if err := s.Seal(); err != nil {
			return err
		}
	}
	// If a dead object was pinned during the copy, the old packs are retained.
	return s.packs.deleteUnless(packs, func() bool { return slices.ContainsFunc(dead, live) })
}
