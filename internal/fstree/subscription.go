package fstree

import (
	"maps"
	"slices"
)

// maxQueuedEvents is the maximum size of Subscription.changed. On overflow, the next Poll returns a full
// listing.
const maxQueuedEvents = 1 << 18

// A Subscription accumulates the changes in a Tree for a single consumer.
type Subscription struct {
	// IgnoresMappings omits writes through shared mappings, which saves a scan of all processes. Set it before the first Poll.
	IgnoresMappings bool

	tree    *Tree
	scope   Scope
	changed map[string]struct{} // guarded by tree.mu; nil if the next Poll must return a full listing
}

// Changes is the difference between two calls of [Subscription.Poll].
type Changes struct {
	// Full means that Entries is the complete listing, which replaces the consumer's state. It is set
	// on the first Poll and after a Release or Reset.
	Full bool
	// Entries are the entries that are new, had an event, or have a different FileStat or flags. It
	// includes every descendant of a new or renamed directory. Parents precede their children.
	Entries []Entry
	// Removed are the sorted paths that no longer exist or have left the scope, including the contents
	// of a directory that became unreadable. It may contain paths that Poll never returned in Entries.
	Removed []string
}

// Subscribe returns a subscription to the changes in scope, which lasts as long as t.
func (t *Tree) Subscribe(scope Scope) *Subscription {
	t.mu.Lock()
	defer t.mu.Unlock()
	s := &Subscription{tree: t, scope: scope}
	t.subscribers = append(t.subscribers, s)
	return s
}

// Poll runs a barrier and returns the changes since the previous Poll.
func (s *Subscription) Poll() (Changes, error) {
	t := s.tree
	t.mu.Lock()
	defer t.mu.Unlock()
	if !s.IgnoresMappings {
		t.invalidateMappedLocked()
	}
	rootNode, err := t.refreshLocked("", s.scope)
	if err != nil {
		return Changes{}, err
	}
	if s.changed != nil && len(s.changed) == 0 {
		return Changes{}, nil
	}
	changes := Changes{Full: s.changed == nil}
	if changes.Full {
		// Counting first is much cheaper than growing a large slice. The extra capacity lets the
		// caller insert the root.
		count := 1
		rootNode.walk(s.scope, func(*node) bool {
			count++
			return true
		})
		changes.Entries = make([]Entry, 0, count)
		rootNode.walk(s.scope, func(n *node) bool {
			changes.Entries = append(changes.Entries, n.Entry)
			return true
		})
	}
	for _, path := range slices.Sorted(maps.Keys(s.changed)) {
		if n := rootNode.findDescendant(path); n != nil && n.parent.isInScope(s.scope) {
			changes.Entries = append(changes.Entries, n.Entry)
		} else {
			changes.Removed = append(changes.Removed, path)
		}
	}
	s.changed = map[string]struct{}{}
	return changes, nil
}

// Reset makes the next Poll return a full listing.
func (s *Subscription) Reset() {
	s.tree.mu.Lock()
	defer s.tree.mu.Unlock()
	s.changed = nil
}

func (s *Subscription) addPath(path string) {
	if len(s.changed) >= maxQueuedEvents {
		s.changed = nil
	}
	if s.changed != nil {
		s.changed[path] = struct{}{}
	}
}

type subscribers []*Subscription

// notify records a change of n in each subscription whose scope includes it.
func (all subscribers) notify(n *node) {
	for _, s := range all {
		if n.parent != nil && n.parent.isInScope(s.scope) {
			s.addPath(n.Path)
		}
	}
}

// notifyChildren records a change of each child of n, after n enters or leaves the Visible scope.
func (all subscribers) notifyChildren(n *node) {
	for _, s := range all {
		for _, c := range n.children {
			s.addPath(c.Path)
		}
	}
}

// invalidateMappedLocked queues an event for each cached file that a process may be writing through a mapping.
func (t *Tree) invalidateMappedLocked() {
	if t.scanner == nil {
		return
	}
	for _, absolute := range listMappedFiles(t.root) {
		path, _ := t.Rel(absolute)
		if n := t.scanner.rootNode.findDescendant(path); n != nil {
			t.scanner.queue.invalidateEntry(n.parent, n.Name())
		}
	}
}
