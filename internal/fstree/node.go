package fstree

import (
	"cmp"
	"slices"
	"strings"

	"belay/internal/git/ignore"
)

// A node is an Entry in the cached tree.
type node struct {
	Entry
	*directory      // nil unless the entry is a directory
	parent          *node
	watchDescriptor int32 // the watch descriptor, or 0
	excluded        bool  // a pattern excludes it; a tracked entry is still not Ignored
	racy            bool  // see [FileStat.IsRacy]
	hardLinked      bool  // a regular file with more than one hard link
	removed         bool  // no longer in the cached tree
}

// A directory is the cached state of a directory's contents.
type directory struct {
	children []*node // in the order of compareNodes
	err      error   // the error of the last full listing

	dirtyNames    map[string]struct{} // the names in events since the last scan
	stale         bool                // needs a full listing
	unwatched     bool                // events may be missed, so every barrier needs a full listing
	listedBarrier uint64              // the barrier of the last full listing, or 0

	ignoreFile ignore.File
	rules      *ignore.Rules // the ignore rules for children
	hasMarker  bool          // contains pyvenv.cfg or CACHEDIR.TAG
}

// compareNodes orders siblings consistently with the paths of their descendants: a directory sorts as
// its name followed by a slash.
func compareNodes(a, b *node) int {
	return compareNames(a.Path, a.directory != nil, b.Path, b.directory != nil)
}

func compareNames(a string, aIsDir bool, b string, bIsDir bool) int {
	n := min(len(a), len(b))
	if order := strings.Compare(a[:n], b[:n]); order != 0 {
		return order
	}
	getNextByte := func(rest string, isDir bool) int {
		switch {
		case rest != "":
			return int(rest[0])
		case isDir:
			return '/'
		}
		return -1
	}
	return cmp.Compare(getNextByte(a[n:], aIsDir), getNextByte(b[n:], bIsDir))
}

// findChild returns the child of n with that name, or nil.
func (n *node) findChild(name string) *node {
	if n.directory == nil {
		return nil
	}
	start := len(n.Path) + min(len(n.Path), 1)
	for _, isDir := range [...]bool{false, true} {
		i, found := slices.BinarySearchFunc(n.children, name, func(c *node, name string) int {
			return compareNames(c.Path[start:], c.directory != nil, name, isDir)
		})
		if found {
			return n.children[i]
		}
	}
	return nil
}

// findDescendant returns the node at path, relative to n, or nil.
func (n *node) findDescendant(path string) *node {
	for name := range strings.SplitSeq(path, "/") {
		if n = n.findChild(name); n == nil {
			break
		}
	}
	return n
}

// updateChildren deletes the children marked as removed and inserts added.
func (n *node) updateChildren(added []*node) {
	n.children = slices.DeleteFunc(n.children, func(c *node) bool { return c.removed })
	if len(added) > 8 {
		n.children = append(n.children, added...)
		slices.SortFunc(n.children, compareNodes)
		return
	}
	for _, c := range added {
		i, _ := slices.BinarySearchFunc(n.children, c, compareNodes)
		n.children = slices.Insert(n.children, i, c)
	}
}

func (n *node) walk(scope Scope, visit func(*node) bool) {
	for _, c := range n.children {
		if visit(c) && c.directory != nil && c.isInScope(scope) {
			c.walk(scope, visit)
		}
	}
}

// isInScope reports whether scope includes the contents of the directory n.
func (n *node) isInScope(scope Scope) bool { return scope == Everything || !n.IsHidden() }

// minScope returns the narrowest scope that must scan the directory n. A directory hidden by a marker
// file is Visible, because the marker may be removed.
func (n *node) minScope() Scope {
	if !n.IsHidden() || n.hasMarker && !n.parent.IsHidden() {
		return Visible
	}
	return Everything
}
