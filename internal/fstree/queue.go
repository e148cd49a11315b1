package fstree

import "belay/internal/pathutil"

// A scanQueue contains the directories whose cached entries may be out of date.
type scanQueue struct {
	byScope [Everything + 1]map[*node]struct{} // by the narrowest scope that includes the directory
	barrier uint64                             // the sequence number of the current barrier, from 1
}

// addEvent queues an event for the entry name in the directory n, or for n itself if name is empty.
func (q *scanQueue) addEvent(n *node, name string) {
	switch {
	case name != "":
		q.invalidateEntry(n, name)
	case n.directory == nil:
		q.invalidateEntry(n.parent, n.Name())
	default:
		n.stale = true
		q.enqueue(n)
	}
}

func (q *scanQueue) invalidateEntry(dir *node, name string) {
	if dir.dirtyNames == nil {
		dir.dirtyNames = map[string]struct{}{}
		q.enqueue(dir)
	}
	dir.dirtyNames[name] = struct{}{}
}

// invalidateSubtree queues a full listing of n and every directory below it.
func (q *scanQueue) invalidateSubtree(n *node) {
	n.stale = true
	q.enqueue(n)
	for _, c := range n.children {
		if c.directory != nil {
			q.invalidateSubtree(c)
		}
	}
}

// enqueue updates the membership of the directory n in q.byScope to match its state.
func (q *scanQueue) enqueue(n *node) {
	delete(q.byScope[Visible], n)
	delete(q.byScope[Everything], n)
	if !n.removed && (n.stale || n.unwatched || n.dirtyNames != nil) {
		q.byScope[n.minScope()][n] = struct{}{}
	}
}

// needsScan reports whether the current barrier must still scan the directory n.
func (q *scanQueue) needsScan(n *node) bool {
	return n.stale || n.dirtyNames != nil || n.unwatched && n.listedBarrier != q.barrier
}

// collectDirs returns the directories queued in scope, in or below dir, that match filter.
func (q *scanQueue) collectDirs(dir *node, scope Scope, filter func(*node) bool) (dirs []*node) {
	for n := range q.byScope[scope] {
		if filter(n) && (dir.Path == "" || pathutil.Within(n.Path, dir.Path)) {
			dirs = append(dirs, n)
		}
	}
	return dirs
}

// hasUnwatchedDir reports whether a directory that can be listed has no watch.
func (q *scanQueue) hasUnwatchedDir() bool {
	for _, dirs := range q.byScope {
		for n := range dirs {
			if n.unwatched && n.err == nil {
				return true
			}
		}
	}
	return false
}
