package workspace

import (
	"os"
	"path/filepath"
	"slices"
)

// FindEnclosing returns the roots of the workspace that a real path dir belongs to:
// the nearer of a known workspace and the Git top level, else dir
// itself. It never selects the home directory or a file system root, which
// must be named explicitly, and returns nil if dir is one of those.
func (r *Registry) FindEnclosing(dir, home string) []string {
	isHomeOrRoot := func(path string) bool { return path == home || path == filepath.Dir(path) }
	for ancestor := dir; !isHomeOrRoot(ancestor); ancestor = filepath.Dir(ancestor) {
		if roots := r.findLastRoots(ancestor); roots != nil && !slices.ContainsFunc(roots, isHomeOrRoot) {
			return roots
		}
		if _, err := os.Lstat(filepath.Join(ancestor, ".git")); err == nil {
			return []string{ancestor}
		}
	}
	if isHomeOrRoot(dir) {
		return nil
	}
	return []string{dir}
}

// findLastRoots returns the roots of the workspace last opened on root, or nil.
func (r *Registry) findLastRoots(root string) []string {
	id, err := os.ReadFile(r.getPointerPath(root))
	if err != nil || !IsID(string(id)) {
		return nil
	}
	roots, err := r.LoadRoots(string(id))
	if err != nil || !slices.Contains(roots, root) {
		return nil
	}
	return roots
}
