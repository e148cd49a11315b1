package search

import (
	"cmp"
	"context"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"belay/internal/cores"
	"belay/internal/disk"
	"belay/internal/fstree"
	"belay/internal/parallel"
	"belay/internal/pathutil"
)

// minParallelChecks is the number of files from which a new policy is evaluated on every core.
const minParallelChecks = 4096

// A Selection specifies the files that a search covers. Glob, grep and replace share it, so they
// select the same files.
type Selection struct {
	// Paths are real paths of directories or files. Each is searched even if it is ignored, and
	// overlapping paths are searched once.
	Paths []string
	// Globs filter the files. A glob that starts with ! excludes.
	Globs          []string
	IncludeIgnored bool

	// Allows reports whether the caller's policy permits a real path. It must be safe for concurrent use.
	Allows func(path string) bool
	// PolicyKey, if not empty, is the key under which results of Allows are cached. Two calls may
	// share a key only if their Allows functions are equivalent.
	PolicyKey string
	// IsUncacheable, if set, reports that the result of Allows for a path must not be cached.
	IsUncacheable func(path string) bool
}

// A traversal is one iteration over a Selection.
type traversal struct {
	Selection
	Coverage
	// visit is called for each selected, allowed file or symlink. If c is not nil, c.mu is held.
	visit func(c *catalog, e *entry)
	// excludesBlock, if set, reports that visit would only count the files of b as scanned.
	excludesBlock func(c *catalog, b *block) bool
	// unordered is set if visit was not called in path order.
	unordered bool
	cleanups  []func()
	// filteredLinks are the symlinks that did not match Globs, but may lead to files that would.
	filteredLinks []*File
}

// release unpins the cached content of the visited entries, which must not be read afterwards. It
// starts indexing the catalogs, which would have slowed the search if it had started earlier.
func (p *traversal) release() {
	for _, cleanup := range slices.Backward(p.cleanups) {
		cleanup()
	}
}

func (e *Engine) traverse(ctx context.Context, p *traversal) error {
	e.activeSearches.Add(1)
	p.cleanups = append(p.cleanups, func() { e.activeSearches.Add(-1) })
	p.unordered = len(p.Paths) > 1
	if p.unordered && hasOverlap(p.Paths) {
		p.deduplicateVisits()
	}
	for _, path := range p.Paths {
		info, err := disk.Lstat(path)
		if err != nil {
			return err
		}
		if info.IsDir() {
			err = p.traverseDir(e.findCatalog(ctx, path))
		} else {
			err = p.traverseFile(path, fstree.NewFileStat(info))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// hasOverlap reports whether one of paths equals or contains another.
func hasOverlap(paths []string) bool {
	// With a trailing separator, a directory sorts immediately before its descendants.
	const separator = string(filepath.Separator)
	keys := make([]string, len(paths))
	for i, path := range paths {
		keys[i] = strings.TrimSuffix(path, separator) + separator
	}
	slices.Sort(keys)
	for i := 1; i < len(keys); i++ {
		if strings.HasPrefix(keys[i], keys[i-1]) {
			return true
		}
	}
	return false
}

// deduplicateVisits wraps p.visit so that it is called once per real path.
func (p *traversal) deduplicateVisits() {
	visit, visited := p.visit, map[string]bool{}
	p.excludesBlock = nil
	p.visit = func(c *catalog, e *entry) {
		if path := e.file.RealPath(); !visited[path] {
			visited[path] = true
			visit(c, e)
		}
	}
}

func (p *traversal) traverseFile(path string, stat fstree.FileStat) error {
	dir, name := filepath.Dir(path), filepath.Base(path)
	f, err := newFilter(p.Globs, dir)
	if err == nil {
		p.visitUncataloged(fstree.New(dir, fstree.Options{}), fstree.Entry{Path: name, FileStat: stat}, f, 0)
	}
	return err
}

func (p *traversal) traverseDir(c *catalog, dir string, release func()) error {
	defer release()
	f, err := newFilter(p.Globs, c.tree.Abs(dir))
	if err != nil {
		return err
	}
	if _, err := c.tree.List(dir, 0); err != nil {
		return err
	}
	prefixLen := len(dir) + min(len(dir), 1)
	overrides, hidden, err := p.findIgnoreOverrides(c.tree, dir, f)
	if err != nil {
		return err
	}
	for _, found := range hidden {
		p.visitUncataloged(c.tree, found, f, prefixLen)
		p.unordered = true
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.syncLocked(); err != nil {
		return err
	}
	c.queryID++
	p.cleanups = append(p.cleanups, c.startBuildIfDue, c.reclaimer.pin())
	bit, isNewPolicy := c.getPolicyBitLocked(p.PolicyKey)
	first, end := c.findSubtreeRangeLocked(dir)
	from, to := c.findSubtreeRangeLocked(fstree.Join(dir, f.baseDir))
	p.FilteredCount += end - first - (to - from)
	if isNewPolicy && len(p.Globs) == 0 && to-from >= minParallelChecks {
		_ = parallel.For(to-from, cores.Count(), func(i int) error {
			p.checkPolicy(&c.entries[from+i], bit)
			return nil
		})
	}
	useBlocks := p.excludesBlock != nil && len(p.Globs) == 0
	for i := from; i < to; i++ {
		if useBlocks && i%blockSize == 0 && i+blockSize <= to {
			if b := c.blockAtLocked(i); b.segment != nil && b.allowedPolicyMask&bit != 0 && p.excludesBlock(c, b) {
				p.ScannedCount += blockSize
				i += blockSize - 1
				continue
			}
		}
		e := &c.entries[i]
		if e.skipReason == Ignored && isWithinAny(overrides, e.path) || !p.applyFilter(e, f, prefixLen) {
			continue
		}
		if e.checkedPolicyMask&bit == 0 {
			c.invalidateBlockLocked(i)
		}
		p.visitIfAllowed(c, e, bit)
	}
	return nil
}

// applyFilter reports whether e.path[prefixLen:] matches f, and counts a file that does not.
func (p *traversal) applyFilter(e *entry, f *filter, prefixLen int) bool {
	if (e.skipReason == Ignored || e.skipReason == Unreadable) && e.file.Mode.IsDir() {
		return f.mayMatchUnder(e.path[prefixLen:])
	}
	if f.matches(e.path[prefixLen:]) {
		return true
	}
	if e.file.Mode.Type() == fs.ModeSymlink && f.mayMatchUnder(e.path[prefixLen:]) {
		p.filteredLinks = append(p.filteredLinks, e.file)
	}
	p.FilteredCount++
	return false
}

// visitIfAllowed calls p.visit if the policy allows e. The check precedes everything that depends
// on the file's content, including counts.
func (p *traversal) visitIfAllowed(c *catalog, e *entry, bit uint8) {
	if e.checkedPolicyMask&bit == 0 {
		p.checkPolicy(e, bit)
	}
	switch {
	case e.deniedPolicyMask&bit != 0:
		p.Skipped[Denied]++
	case e.skipReason == Ignored || e.skipReason == Unreadable || e.skipReason == Special:
		p.recordSkip(e.skipReason, e.file.tree, e.path)
	default:
		p.visit(c, e)
	}
}

// checkPolicy sets bit in e.denied if the policy denies e, and in e.checked if that can be cached.
func (p *traversal) checkPolicy(e *entry, bit uint8) {
	e.checkedPolicyMask, e.deniedPolicyMask = e.checkedPolicyMask|bit, e.deniedPolicyMask&^bit
	if !p.Allows(e.file.RealPath()) {
		e.deniedPolicyMask |= bit
	}
	if p.IsUncacheable != nil && p.IsUncacheable(e.path) {
		e.checkedPolicyMask &^= bit
	}
}

// visitUncataloged filters and visits an entry that is in no catalog.
func (p *traversal) visitUncataloged(t *fstree.Tree, found fstree.Entry, f *filter, prefixLen int) {
	visible := found
	visible.Ignored, visible.InGit = false, false
	if e, ok := newEntry(t, visible); ok && p.applyFilter(&e, f, prefixLen) {
		e.file.Ignored = found.Ignored
		p.visitIfAllowed(nil, &e, 1)
	}
}

// findIgnoreOverrides returns the paths at which this search overrides ignore rules, and the hidden
// entries under them. A Git directory stays hidden unless a glob names it.
func (p *traversal) findIgnoreOverrides(t *fstree.Tree, dir string, f *filter) (overrides []string, hidden []fstree.Entry, err error) {
	literals := f.literalPaths
	if p.IncludeIgnored || dir != "" && t.HidesContents(dir) {
		literals = append([]literalPath{{path: f.baseDir}}, literals...)
	}
	slices.SortStableFunc(literals, func(a, b literalPath) int { return len(a.path) - len(b.path) })
	for _, literal := range literals {
		path := fstree.Join(dir, literal.path)
		found, err := t.Lookup(path)
		if err != nil || !literal.isFile && !found.Mode.IsDir() {
			p.recordSymlinkSkip(t, path)
		}
		if err != nil || isWithinAny(overrides, path) && !found.InGit || literal.isFile == found.Mode.IsDir() {
			continue // a missing path matches nothing
		}
		if literal.isFile && found.IsHidden() {
			overrides = append(overrides, path)
			hidden = append(hidden, found)
		}
		if literal.isFile || !p.IncludeIgnored && !t.HidesContents(path) {
			continue
		}
		overrides = append(overrides, path)
		if err := t.Walk(path, fstree.Everything, func(e fstree.Entry) bool {
			if e.IsHidden() && e.InGit == found.InGit {
				hidden = append(hidden, e)
			}
			return e.InGit == found.InGit
		}); err != nil {
			return nil, nil, err
		}
	}
	slices.SortFunc(hidden, func(a, b fstree.Entry) int { return strings.Compare(a.Path, b.Path) })
	return overrides, slices.CompactFunc(hidden, func(a, b fstree.Entry) bool { return a.Path == b.Path }), nil
}

// recordSymlinkSkip counts the deepest existing ancestor of path as skipped if it is a symlink.
func (p *traversal) recordSymlinkSkip(t *fstree.Tree, path string) {
	for ; path != ""; path = getParentDir(path) {
		if found, err := t.Lookup(path); err == nil {
			if found.Mode.Type() == fs.ModeSymlink && p.Allows(t.Abs(path)) {
				p.recordSkip(Symlink, t, path)
			}
			return
		}
	}
}

func isWithinAny(roots []string, path string) bool {
	return slices.ContainsFunc(roots, func(root string) bool { return root == "" || pathutil.Within(path, root) })
}

// growIfFull quadruples the capacity of a full list. The smaller growth factor of append would copy
// a long list about five times over.
func growIfFull[T any](list []T) []T {
	if len(list) < cap(list) {
		return list
	}
	return slices.Grow(list, 3*len(list)+16)
}

func compareFiles(a, b *File) int {
	if a.tree != b.tree && a.tree.Root() != b.tree.Root() {
		return strings.Compare(a.RealPath(), b.RealPath())
	}
	return strings.Compare(a.Path, b.Path)
}

// Glob returns the selected files and symlinks, in path order.
func (e *Engine) Glob(ctx context.Context, selection Selection) ([]*File, Coverage, error) {
	var files []*File
	p := &traversal{Selection: selection, visit: func(_ *catalog, e *entry) { files = append(growIfFull(files), e.file) }}
	defer p.release()
	if err := e.traverse(ctx, p); err != nil {
		return nil, Coverage{}, err
	}
	if p.unordered {
		slices.SortFunc(files, compareFiles)
	}
	if len(files) == 0 && p.Skipped[Symlink] == 0 {
		for _, link := range p.filteredLinks {
			if p.Allows(link.RealPath()) {
				p.recordSkip(Symlink, link.tree, link.Path)
			}
		}
	}
	p.ScannedCount = len(files) + p.FilteredCount
	return files, p.Coverage, nil
}

// SortNewestFirst stably sorts files by descending modification time.
func SortNewestFirst(files []*File) {
	// Sorting contiguous keys is several times faster than dereferencing each *File.
	type key struct {
		modified int64
		index    int
	}
	keys, unsorted := make([]key, len(files)), slices.Clone(files)
	for i, file := range files {
		keys[i] = key{file.Modified, i}
	}
	slices.SortFunc(keys, func(a, b key) int {
		if a.modified != b.modified {
			return cmp.Compare(b.modified, a.modified)
		}
		return a.index - b.index
	})
	for i, k := range keys {
		files[i] = unsorted[k.index]
	}
}
