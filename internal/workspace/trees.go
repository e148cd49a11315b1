package workspace

import (
	"slices"

	"belay/internal/config"
	"belay/internal/fstree"
	"belay/internal/policy"
)

// treeCache contains the in-memory directory trees that a workspace's engines share.
type treeCache struct {
	roots   []*fstree.Tree // in the order of Workspace.Roots
	gitDirs []*fstree.Tree // only those outside the roots
}

func (c treeCache) Close() error {
	for _, tree := range slices.Concat(c.roots, c.gitDirs) {
		tree.Release()
	}
	return nil
}

func (w *Workspace) loadTrees() (treeCache, error) {
	return w.trees.get(w, func() (c treeCache, err error) {
		options := fstree.Options{WatchLimit: w.loadSettings().WatchLimit}
		for _, root := range w.Roots {
			c.roots = append(c.roots, fstree.New(root, options))
			if repository, found := policy.FindRepository(root); found {
				c.gitDirs = append(c.gitDirs, fstree.New(repository.CommonDir, options))
			}
		}
		c.gitDirs = selectOutermost(c.gitDirs, c.roots)
		return c, nil
	})
}

// selectOutermost returns the trees that are inside neither another of trees nor one of excluded.
func selectOutermost(trees, excluded []*fstree.Tree) (outermost []*fstree.Tree) {
	byRootLength := func(a, b *fstree.Tree) int { return len(a.Root()) - len(b.Root()) }
	for _, tree := range slices.SortedStableFunc(slices.Values(trees), byRootLength) {
		if !treesContain(outermost, tree.Root()) && !treesContain(excluded, tree.Root()) {
			outermost = append(outermost, tree)
		}
	}
	return outermost
}

func treesContain(trees []*fstree.Tree, path string) bool {
	return slices.ContainsFunc(trees, func(tree *fstree.Tree) bool {
		_, inside := tree.Rel(path)
		return inside
	})
}

// loadSettings returns the settings for an engine that is starting. While the config
// file is invalid every call is rejected, so the defaults affect no call.
func (w *Workspace) loadSettings() *config.Config {
	if w.options.Settings != nil {
		if current, err := w.options.Settings.Current(); err == nil {
			return current
		}
	}
	return config.Default()
}

// ListTrees returns the trees of the roots, and of the git dirs outside them.
func (w *Workspace) ListTrees() ([]*fstree.Tree, error) {
	trees, err := w.loadTrees()
	return slices.Concat(trees.roots, trees.gitDirs), err
}
