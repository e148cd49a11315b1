// Package search implements glob, grep and list over a workspace's file trees.
//
// Invariant: the index affects the duration of a search, never its result. It only excludes ranges
// of files that are unchanged since they were indexed; a changed file is scanned. Every file is
// checked with Selection.Allows before it is read or counted.
package search

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"belay/internal/fstree"
	"belay/internal/pathutil"
)

// An Engine searches one workspace. It is safe for concurrent use.
type Engine struct {
	catalogs       []*catalog
	quota          *memoryQuota
	activeSearches atomic.Int32
}

// A memoryQuota limits the total bytes used by the indexes of one workspace.
type memoryQuota struct {
	limitBytes int64
	usedBytes  atomic.Int64
}

// New returns an Engine over trees, whose index may use indexMemory bytes. If indexMemory is 0,
// every search scans. The first search starts indexing in the background.
func New(trees []*fstree.Tree, indexMemory int64) *Engine {
	e := &Engine{quota: &memoryQuota{limitBytes: indexMemory}}
	for _, t := range trees {
		e.catalogs = append(e.catalogs, newCatalog(t, e.quota))
	}
	return e
}

// Close frees the index.
func (e *Engine) Close() error {
	for _, c := range e.catalogs {
		c.release()
	}
	return nil
}

// findCatalog returns the catalog that contains realDir, and realDir's relative path in it. For a
// directory outside the roots it creates a temporary catalog, which release frees.
func (e *Engine) findCatalog(ctx context.Context, realDir string) (c *catalog, dir string, release func()) {
	for _, candidate := range e.catalogs {
		if path, ok := candidate.tree.Rel(realDir); ok && (c == nil || len(path) < len(dir)) {
			c, dir = candidate, path
		}
	}
	if c != nil {
		return c, dir, func() {}
	}
	c = newCatalog(fstree.New(realDir, fstree.Options{WatchLimit: -1, CheckCanceled: ctx.Err}), new(memoryQuota))
	return c, "", func() {
		c.release()
		c.tree.Release()
	}
}

// Values of Status.State.
const (
	StateOff      = "off"      // the memory quota is 0
	StateIdle     = "idle"     // not started, or released after the idle timeout
	StateBuilding = "building" // searches scan the files that are not yet indexed
	StateFull     = "full"     // the quota is exhausted; searches scan unindexed files
	StateReady    = "ready"
)

// Status describes a workspace's index.
type Status struct {
	State                   string
	FileCount, IndexedCount int   // the number of searchable files, and of those the indexer has processed
	MemoryBytes             int64 // in bytes
	Watched                 bool  // changes arrive as events; otherwise each search rescans the tree
}

// Status returns the current state of the index without starting it.
func (e *Engine) Status() Status {
	status := Status{State: StateReady, MemoryBytes: e.quota.usedBytes.Load(), Watched: true}
	order := []string{StateOff, StateBuilding, StateIdle, StateFull, StateReady}
	for _, c := range e.catalogs {
		state, files, indexed := c.getStatus()
		if slices.Index(order, state) < slices.Index(order, status.State) {
			status.State = state
		}
		status.FileCount, status.IndexedCount = status.FileCount+files, status.IndexedCount+indexed
		status.Watched = status.Watched && c.tree.IsWatched()
	}
	return status
}

// Start updates the index in the background.
func (e *Engine) Start() error {
	for _, c := range e.catalogs {
		if err := c.refresh(); err != nil {
			return err
		}
	}
	return nil
}

// Wait blocks until the running searches and then the running builds have finished, or ctx is done.
func (e *Engine) Wait(ctx context.Context) {
	for e.activeSearches.Load() > 0 && ctx.Err() == nil {
		time.Sleep(10 * time.Millisecond)
	}
	for _, c := range e.catalogs {
		c.mu.Lock()
		build := c.buildDone
		c.mu.Unlock()
		if build != nil {
			select {
			case <-build:
			case <-ctx.Done():
			}
		}
	}
}

// List returns the entries up to depth levels below realDir.
func (e *Engine) List(ctx context.Context, realDir string, depth int, allows func(path string) bool) ([]*File, Coverage, error) {
	c, dir, release := e.findCatalog(ctx, realDir)
	defer release()
	entries, err := c.tree.List(dir, depth)
	var files []*File
	var coverage Coverage
	denied := "" // the last denied path; its descendants are skipped
	for _, entry := range entries {
		switch {
		case entry.Name() == ".git", pathutil.Within(entry.Path, denied):
		case !allows(c.tree.Abs(entry.Path)):
			coverage.Skipped[Denied]++
			denied = entry.Path
		default:
			if entry.Unreadable {
				coverage.recordSkip(Unreadable, c.tree, entry.Path)
			}
			files = append(files, &File{Entry: entry, tree: c.tree})
		}
	}
	coverage.ScannedCount = len(files)
	return files, coverage, err
}
