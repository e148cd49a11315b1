package fstree

import (
	"io/fs"
	"slices"
	"strings"
	"time"

	"belay/internal/disk"
)

// batchSize is the number of directories scanned at once. It bounds the memory of a full rescan, and
// how long the first scan of ignored directories blocks a search.
const batchSize = 64

// beginBarrierLocked creates the scanner if there is none or the root was replaced, and begins a
// barrier.
func (t *Tree) beginBarrierLocked() error {
	info, err := disk.Lstat(t.root)
	if err == nil && !info.IsDir() {
		err = newListError(t.root, disk.ErrNotDir)
	}
	if err != nil {
		t.releaseLocked()
		return err
	}
	if t.scanner != nil && t.scanner.rootNode.FileStat != NewFileStat(info) {
		t.releaseLocked()
	}
	if t.scanner == nil {
		t.scanner = newScanner(t.root, NewFileStat(info), t.options, &t.subscribers)
		t.idleTimer = time.AfterFunc(IdleTimeout, t.Release)
	}
	t.idleTimer.Reset(IdleTimeout)
	t.scanner.beginBarrier()
	return nil
}

// lookupLocked runs a barrier that scans only path and its ancestors, and returns path's node.
func (t *Tree) lookupLocked(path string) (*node, error) {
	if err := t.beginBarrierLocked(); err != nil {
		return nil, err
	}
	n := t.scanner.rootNode
	for rest := path; ; {
		if n.directory != nil && t.scanner.queue.needsScan(n) {
			t.scanner.scanDirs([]*node{n})
		}
		if rest == "" {
			return n, nil
		}
		if n.directory != nil && n.err != nil {
			return nil, n.err
		}
		var name string
		name, rest, _ = strings.Cut(rest, "/")
		if n = n.findChild(name); n == nil {
			return nil, newListError(t.Abs(path), fs.ErrNotExist)
		}
	}
}

// lookupDirLocked is lookupLocked, but fails unless dir is a readable directory.
func (t *Tree) lookupDirLocked(dir string) (*node, error) {
	n, err := t.lookupLocked(dir)
	switch {
	case err != nil:
		return nil, err
	case n.directory == nil:
		return nil, newListError(t.Abs(dir), disk.ErrNotDir)
	}
	return n, n.err
}

// refreshLocked runs a barrier for every descendant of dir in scope, and returns dir's node.
func (t *Tree) refreshLocked(dir string, scope Scope) (*node, error) {
	n, err := t.lookupDirLocked(dir)
	if err == nil && scope == Everything && t.scanHiddenLocked(n) {
		n, err = t.lookupDirLocked(dir)
	}
	if err != nil {
		return nil, err
	}
	t.scanner.drainQueue(n, scope)
	if t.scanner.invalidateHardLinks() {
		t.scanner.drainQueue(n, scope)
	}
	return n, t.options.CheckCanceled()
}

// scanHiddenLocked does the first scan of the hidden directories below dir. They can be very large, so
// it unlocks t.mu between batches, and reports whether it did.
func (t *Tree) scanHiddenLocked(dir *node) (unlocked bool) {
	s := t.scanner
	s.drainQueue(dir, Visible) // visible directories get the watch quota first
	for {
		unlisted := s.queue.collectDirs(dir, Everything, func(n *node) bool { return n.listedBarrier == 0 })
		if len(unlisted) == 0 || t.options.CheckCanceled() != nil {
			return unlocked
		}
		for batch := range slices.Chunk(unlisted, batchSize) {
			s.scanDirs(batch)
			t.mu.Unlock()
			unlocked = true
			t.mu.Lock()
			if t.scanner != s {
				return true
			}
		}
	}
}
