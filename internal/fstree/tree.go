// Package fstree caches a directory tree: every entry below a root, with its stat data and whether
// Git's rules ignore it.
//
// Invariant: the result of a query includes every change that any process completed before the query
// began. Each query first runs a barrier, which drains the kernel's event queue and rescans the paths
// in the events. Directories that cannot be watched are rescanned in full. Nothing runs between
// queries, so an idle tree uses no CPU.
//
// Paths are slash-separated and relative to the root, whose path is "". Symlinks are never followed.
package fstree

import (
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"
)

// IdleTimeout is the time without queries after which a Tree releases its cache and watches.
const IdleTimeout = 15 * time.Minute

// An Entry describes a regular file, directory, symlink or special file.
type Entry struct {
	Path string
	FileStat
	Ignored    bool // by an ignore pattern, a marker file or an ignored parent
	InGit      bool // the entry or an ancestor is named .git
	Unreadable bool // a directory that cannot be listed, so its contents are unknown
}

// Name returns the last element of the path.
func (e *Entry) Name() string { return e.Path[strings.LastIndexByte(e.Path, '/')+1:] }

// IsHidden reports whether searches skip the entry by default.
func (e *Entry) IsHidden() bool { return e.Ignored || e.InGit }

// A Scope selects the directories whose contents a query includes.
type Scope int

const (
	// Visible includes the contents of directories that are not hidden, and therefore the outermost
	// hidden entries.
	Visible Scope = iota
	// Everything also includes ignored directories and git dirs, which are scanned and watched only
	// after the first query with this scope.
	Everything
)

// Options configures a Tree.
type Options struct {
	// WatchLimit is the maximum number of watches in this process. Zero means half of the user's
	// quota. If it is negative, every barrier rescans the whole tree.
	WatchLimit int
	// CheckCanceled, if set, is called between batches of directories; an error from it aborts the
	// query. Use it only for a Tree that serves a single call.
	CheckCanceled func() error
}

// A Tree is the cache of one root directory. It is safe for concurrent use.
type Tree struct {
	root    string
	options Options

	mu          sync.Mutex // guards the fields below
	scanner     *scanner   // nil before the first query and after Release
	subscribers subscribers
	idleTimer   *time.Timer
}

// New returns a Tree for root, which must be absolute and free of symlinks. It does no I/O.
func New(root string, options Options) *Tree {
	if options.CheckCanceled == nil {
		options.CheckCanceled = func() error { return nil }
	}
	return &Tree{root: root, options: options}
}

// Root returns the absolute path of the root directory.
func (t *Tree) Root() string { return t.root }

// Abs returns the absolute form of a path in the tree.
func (t *Tree) Abs(path string) string { return joinAbsPath(t.root, path) }

func joinAbsPath(root, path string) string {
	if path == "" {
		return root
	}
	return strings.TrimSuffix(root, string(filepath.Separator)) + string(filepath.Separator) + filepath.FromSlash(path)
}

// Rel is the inverse of Abs. It reports false for a path outside the tree.
func (t *Tree) Rel(absolute string) (path string, ok bool) {
	if absolute == t.root {
		return "", true
	}
	path, ok = strings.CutPrefix(absolute, strings.TrimSuffix(t.root, string(filepath.Separator))+string(filepath.Separator))
	return filepath.ToSlash(path), ok
}

// Walk calls visit for each descendant of dir, for a directory before its contents and for files in
// the byte order of their paths. It descends into a directory if visit returns true and scope includes
// it. visit runs with t.mu held and must not block.
func (t *Tree) Walk(dir string, scope Scope, visit func(Entry) bool) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	n, err := t.refreshLocked(dir, scope)
	if err == nil {
		n.walk(scope, func(n *node) bool { return visit(n.Entry) })
	}
	return err
}

// List returns the entries up to depth levels below dir, in the order of Walk. It descends into hidden
// directories only if [Tree.HidesContents] is true for dir. Unlike Walk, it scans only the levels that
// it needs.
func (t *Tree) List(dir string, depth int) ([]Entry, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	n, err := t.lookupDirLocked(dir)
	if err != nil {
		return nil, err
	}
	scope := Visible
	if n.hidesContents() {
		scope = Everything
	}
	shouldDescend := func(c *node) bool { return c.directory != nil && c.InGit == n.InGit }
	// The last level is scanned too, because only a directory's listing shows whether it has a marker
	// file or is unreadable.
	for level, i := []*node{n}, 0; i < depth && len(level) > 0; i++ {
		var next []*node
		for _, parent := range level {
			for _, c := range parent.children {
				if shouldDescend(c) && parent.isInScope(scope) && c.minScope() <= scope {
					next = append(next, c)
				}
			}
		}
		pending := slices.DeleteFunc(slices.Clone(next), func(c *node) bool { return !t.scanner.queue.needsScan(c) })
		for batch := range slices.Chunk(pending, batchSize) {
			t.scanner.scanDirs(batch)
		}
		level = next
	}
	var entries []Entry
	n.walk(scope, func(c *node) bool {
		entries = append(entries, c.Entry)
		return shouldDescend(c) && strings.Count(strings.TrimPrefix(c.Path[len(dir):], "/"), "/")+1 < depth
	})
	return entries, t.options.CheckCanceled()
}

// Lookup returns the entry at path, or an error that wraps fs.ErrNotExist.
func (t *Tree) Lookup(path string) (Entry, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	n, err := t.lookupLocked(path)
	if err != nil {
		return Entry{}, err
	}
	return n.Entry, nil
}

// HidesContents reports whether a default search of dir would find nothing, because dir is hidden or a
// pattern specific to it, such as `gen/*`, ignores all its contents.
func (t *Tree) HidesContents(dir string) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	n, err := t.lookupDirLocked(dir)
	return err == nil && n.hidesContents()
}

func (n *node) hidesContents() bool {
	return n.parent != nil && (n.IsHidden() || n.excluded || n.rules.ExcludesContents(n.Path))
}

// IsWatched reports whether the root had a watch at the last barrier. Without one, every barrier rescans
// it.
func (t *Tree) IsWatched() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.scanner != nil && !t.scanner.rootNode.unwatched
}

// Release frees the cache and its watches. The next query rebuilds them.
func (t *Tree) Release() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.releaseLocked()
}

func (t *Tree) releaseLocked() {
	if t.scanner == nil {
		return
	}
	t.idleTimer.Stop()
	t.scanner.watcher.close()
	t.scanner = nil
	for _, s := range t.subscribers {
		s.changed = nil
	}
}

func newListError(path string, err error) error {
	return &fs.PathError{Op: "list", Path: path, Err: err}
}

// Join returns the path of the entry name in dir.
func Join(dir, name string) string {
	if dir == "" || name == "" {
		return dir + name
	}
	return dir + "/" + name
}
