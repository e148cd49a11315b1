package fstree

import "belay/internal/git/ignore"

// updateIgnoreState updates the ignore flags that the listing l affects. added contains its new
// entries.
func (s *scanner) updateIgnoreState(l *listing, added []*node) {
	dir := l.dir
	changed := false
	if l.ignoreFile != nil && *l.ignoreFile != dir.ignoreFile.Text {
		dir.ignoreFile = ignore.File{Text: *l.ignoreFile}
		changed = true
	}
	if hasMarker := dir != s.rootNode && (dir.findChild("pyvenv.cfg") != nil || dir.findChild("CACHEDIR.TAG") != nil); hasMarker != dir.hasMarker {
		dir.hasMarker = hasMarker
		changed = true
	}
	if (s.repositories[dir] != nil) != s.isRepositoryRoot(dir) || changed {
		s.classifySubtree(dir)
		return
	}
	for _, n := range added {
		s.classifyNode(n)
	}
}

// isRepositoryRoot reports whether the directory n has its own repository instead of inheriting its
// parent's rules.
func (s *scanner) isRepositoryRoot(n *node) bool {
	return n == s.rootNode || !n.IsHidden() && n.findChild(".git") != nil
}

func (s *scanner) classifySubtree(n *node) {
	s.classifyNode(n)
	if n.directory == nil {
		s.watchFile(n)
		return
	}
	for _, c := range n.children {
		s.classifySubtree(c)
	}
}

// classifyNode sets the ignore flags of n and, for a directory, the rules for its children.
func (s *scanner) classifyNode(n *node) {
	if n != s.rootNode {
		previous := n.Entry
		n.InGit = n.parent.InGit || n.Name() == ".git"
		n.excluded, n.Ignored = n.parent.Ignored, n.parent.Ignored
		if !n.InGit && !n.Ignored {
			n.excluded, n.Ignored = n.evaluateRules()
		}
		if n.Entry != previous {
			s.subscribers.notify(n)
		}
		if n.IsHidden() != previous.IsHidden() && n.directory != nil {
			s.subscribers.notifyChildren(n)
		}
	}
	if n.directory != nil {
		s.setRules(n)
		s.queue.enqueue(n)
	}
}

// evaluateRules applies the ignore rules to n, whose parent must be visible. As in Git, no pattern
// re-includes a path in an excluded directory, and a tracked file is never ignored.
func (n *node) evaluateRules() (excluded, ignored bool) {
	isDir, rules := n.directory != nil, n.parent.rules
	result := rules.Match(n.Path, isDir)
	if isDir && (n.hasMarker || n.Name() == "node_modules") && result != ignore.Included {
		return true, true
	}
	excluded = result == ignore.Excluded || n.parent.excluded && rules.Repository().Dir != n.parent.Path
	return excluded, excluded && !rules.Repository().Tracks(n.Path)
}

func (s *scanner) setRules(n *node) {
	n.rules = nil
	if !s.isRepositoryRoot(n) {
		delete(s.repositories, n)
		if n.IsHidden() {
			return
		}
		n.rules = n.parent.rules
	} else {
		if s.repositories[n] == nil {
			s.repositories[n] = loadRepository(joinAbsPath(s.root, n.Path), n.Path)
		}
		n.rules = s.repositories[n].Rules
	}
	if n.ignoreFile.Text != "" {
		n.rules = n.rules.Extend(&n.ignoreFile, n.Path)
	}
}

// reloadRepositories detects changes to the unwatched inputs of the rules: Git's config, exclude files
// and index, and .gitignore files above the root.
func (s *scanner) reloadRepositories() {
	for n, old := range s.repositories {
		if !old.isStale() {
			continue
		}
		reloaded := loadRepository(joinAbsPath(s.root, n.Path), n.Path)
		if reloaded.Digest() == old.Digest() {
			old.inputs = reloaded.inputs
			continue
		}
		s.repositories[n] = reloaded
		s.classifySubtree(n)
	}
}
