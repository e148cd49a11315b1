package snapshot

import (
	"slices"
	"strings"
	"sync"

	"belay/internal/disk"
	"belay/internal/pathutil"
)

// A scope is the set of paths whose changes are recorded. Its fields are immutable.
type scope struct {
	sources   []source
	exclude   string      // see Options.Exclude
	isOnTmpfs func() bool // reports whether any of sources is on a tmpfs
}

func newScope(options Options) *scope {
	sc := &scope{exclude: options.Exclude}
	for _, root := range options.Roots {
		sc.sources = append(sc.sources, newSource(root, false))
	}
	for _, gitDir := range options.GitDirs {
		sc.sources = append(sc.sources, newSource(gitDir, true))
	}
	sc.isOnTmpfs = sync.OnceValue(func() bool {
		return slices.ContainsFunc(sc.sources, func(s source) bool { return disk.IsOnTmpfs(s.tree.Root()) })
	})
	return sc
}

// isInSource reports whether path is within one of sc.sources, even if it is within sc.exclude.
func (sc *scope) isInSource(path string) bool {
	return slices.ContainsFunc(sc.sources, func(s source) bool { return pathutil.Within(path, s.tree.Root()) })
}

// containsPath reports whether changes to path are recorded.
func (sc *scope) containsPath(path string) bool {
	return sc.isInSource(path) && !pathutil.Within(path, sc.exclude)
}

// findTopLevelPath returns the entry of a root that is or contains path, or else path.
func (sc *scope) findTopLevelPath(path string) string {
	for _, source := range sc.sources {
		if relative, inside := source.tree.Rel(path); inside {
			top, _, _ := strings.Cut(relative, "/")
			return source.tree.Abs(top)
		}
	}
	return path
}
