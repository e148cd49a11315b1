package policy

import (
	"path/filepath"
	"slices"

	"belay/internal/pathutil"
)

// Bounds classifies paths for a Policy: which are in bounds, which a paired
// client can see, and which are auto-executed or protected. It makes no Decision.
type Bounds struct {
	Roots     []string // the workspace's root directories
	GitDirs   []string // the git dirs of Roots
	BoundDirs []string // directories and worktrees bound to the session tree
	WorkTrees []string // the Git work trees that contain Roots; read-only outside Roots
	Home      string   // the owner's home directory
	TempDir   string   // the session's temporary directory
	CacheDir  string   // the workspace's toolchain caches

	// Client restricts all other fields for a paired client. It is nil for the owner.
	Client     *Client
	Lists      Lists
	Toolchains Toolchains
	// FoldCase is set if the file system is case-insensitive.
	FoldCase bool
	// Exists is called only for the entries that make a directory a git dir. If it
	// is nil, none exist.
	Exists func(path string) bool

	pendingHeads map[string]bool // by match key; see Policy.WithPendingWrites
}

// Contains reports whether path equals dir or is a descendant of it, honoring FoldCase.
func (b *Bounds) Contains(dir, path string) bool {
	if b.FoldCase {
		return pathutil.WithinFold(path, dir)
	}
	return pathutil.Within(path, dir)
}

func (b *Bounds) anyContains(dirs []string, path string) bool {
	return slices.ContainsFunc(dirs, func(dir string) bool { return b.Contains(dir, path) })
}

func (b *Bounds) isInBounds(path string) bool {
	return b.anyContains(b.Roots, path) || b.anyContains(b.BoundDirs, path) || b.anyContains(b.GitDirs, path)
}

// matchKey returns the form of path that Patterns are matched against.
func (b *Bounds) matchKey(path string) string {
	if b.FoldCase {
		path = foldName(path)
	}
	return filepath.ToSlash(path)
}

// ContainsProtected reports whether dir is an ancestor of a control plane or
// deny-read path. Renaming dir would move that path out of its rule's scope.
func (b *Bounds) ContainsProtected(dir string) bool {
	if b.Contains(b.TempDir, dir) || b.Contains(b.CacheDir, dir) {
		return false
	}
	key := b.matchKey(dir)
	return b.Lists.ControlPlane.hasPatternBelow(key) || b.Lists.DenyRead.hasPatternBelow(key) || b.Toolchains.Secrets.hasPatternBelow(key)
}
