package fstree

import (
	"io/fs"
	"strings"
)

// FindIgnored reports for each of entries whether it is ignored, by their Path and Mode. An entry need
// not exist: the rules of its nearest existing ancestor then apply. Ignored directories are not scanned.
func (t *Tree) FindIgnored(entries []Entry) ([]bool, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if err := t.beginBarrierLocked(); err != nil {
		return nil, err
	}
	ignored := make([]bool, len(entries))
	for i, entry := range entries {
		ignored[i] = entry.Path != "" && t.scanner.isIgnored(entry.Path, entry.Mode)
	}
	return ignored, nil
}

func (s *scanner) isIgnored(path string, mode fs.FileMode) bool {
	n := s.rootNode
	for name := range strings.SplitSeq(path, "/") {
		if n.directory != nil && !n.removed && s.queue.needsScan(n) {
			s.scanDirs([]*node{n})
		}
		if n.IsHidden() {
			break
		}
		child := n.findChild(name)
		if child == nil || child.directory == nil && child.Path != path {
			child = newMissingNode(n, name, mode.IsDir() || Join(n.Path, name) != path)
		}
		n = child
	}
	return n.Ignored
}

// newMissingNode returns the node that the entry name would have in the visible directory parent.
func newMissingNode(parent *node, name string, isDir bool) *node {
	n := &node{Path: Join(parent.Path, name), InGit: name == ".git", parent: parent, removed: true}
	if isDir {
		n.directory = &directory{rules: parent.rules}
	}
	if !n.InGit {
		n.excluded, n.Ignored = n.evaluateRules()
	}
	return n
}

// ListHardLinks returns the paths of the regular files that have several hard links, by inode.
func (t *Tree) ListHardLinks() (map[uint64][]string, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	rootNode, err := t.refreshLocked("", Everything)
	if err != nil {
		return nil, err
	}
	links := map[uint64][]string{}
	rootNode.walk(Everything, func(n *node) bool {
		if n.hardLinked {
			links[n.Inode] = append(links[n.Inode], n.Path)
		}
		return true
	})
	return links, nil
}
