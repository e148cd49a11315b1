package search

import (
	"io/fs"
	"slices"
	"strings"
	"sync"
	"time"

	"belay/internal/fstree"
)

// A File is one version of a tree entry.
type File struct {
	fstree.Entry
	tree *fstree.Tree
}

// RealPath returns the file's real, absolute path.
func (f *File) RealPath() string { return f.tree.Abs(f.Path) }

// A catalog lists the visible entries of a tree in path order, each with its index location.
type catalog struct {
	tree    *fstree.Tree
	changes *fstree.Subscription
	quota   *memoryQuota

	mu          sync.Mutex // guards the fields below
	entries     []entry
	blocks      []block // one per blockSize entries, computed lazily
	reclaimer   reclaimer
	idleTimer   *time.Timer // nil while the catalog is released
	policyKeys  [8]string   // the Selection.PolicyKey for each bit of entry.checkedPolicyMask
	policyCount int         // the number of policyKeys slots assigned so far
	queryID     uint64

	backlogBytes int64         // the estimateScanCost of the files changed since the last build started
	buildDone    chan struct{} // closed when the running build ends; nil if none is running
	isFull       bool          // the last build exceeded the quota
}

// An entry stores inline the fields needed to skip a file, so file is rarely dereferenced.
type entry struct {
	path string
	file *File
	location
	skipReason                          Reason
	checkedPolicyMask, deniedPolicyMask uint8 // one bit per slot of catalog.policyKeys
}

func newCatalog(t *fstree.Tree, quota *memoryQuota) *catalog {
	return &catalog{tree: t, changes: t.Subscribe(fstree.Visible), quota: quota}
}

// newEntry returns ok == false for an entry that searches neither report nor count.
func newEntry(t *fstree.Tree, treeEntry fstree.Entry) (e entry, ok bool) {
	switch {
	case treeEntry.InGit:
		return e, false
	case treeEntry.Ignored:
		e.skipReason = Ignored
	case treeEntry.Unreadable:
		e.skipReason = Unreadable
	case treeEntry.Mode.IsDir():
		return e, false
	case treeEntry.Mode&fs.ModeSymlink != 0:
		e.skipReason = Symlink
	case !treeEntry.Mode.IsRegular():
		e.skipReason = Special
	}
	e.path, e.file = treeEntry.Path, &File{Entry: treeEntry, tree: t}
	return e, true
}

func compareEntries(a, b entry) int { return strings.Compare(a.path, b.path) }

// syncLocked applies the tree's pending changes. A changed file gets a new entry with no index
// location, so it is scanned.
func (c *catalog) syncLocked() error {
	if c.idleTimer == nil {
		c.idleTimer = time.AfterFunc(fstree.IdleTimeout, c.release)
	}
	c.idleTimer.Reset(fstree.IdleTimeout)
	changes, err := c.changes.Poll()
	if err != nil {
		return err
	}
	var added []entry
	if changes.Full {
		c.clearLocked()
		c.entries, c.backlogBytes = nil, minBacklogBytes
		added = make([]entry, 0, len(changes.Entries))
	}
	var removedIndexes []int
	for _, path := range changes.Removed {
		if i, found := c.findLocked(path); found {
			c.clearLocationLocked(i)
			removedIndexes = append(removedIndexes, i)
		}
	}
	for _, changed := range changes.Entries {
		e, ok := newEntry(c.tree, changed)
		if ok && e.skipReason == searchable {
			c.backlogBytes += estimateScanCost(e.file)
		}
		i, found := c.findLocked(changed.Path)
		if found {
			c.clearLocationLocked(i)
		}
		switch {
		case found && ok:
			c.entries[i] = e
		case found:
			removedIndexes = append(removedIndexes, i)
		case ok:
			added = append(added, e)
		}
	}
	c.spliceLocked(removedIndexes, added)
	c.reclaimer.flush()
	return nil
}

// spliceLocked deletes removedIndexes and inserts added, moving other entries at most twice.
func (c *catalog) spliceLocked(removedIndexes []int, added []entry) {
	slices.Sort(removedIndexes)
	if len(removedIndexes) > 0 {
		c.invalidateBlocksFromLocked(removedIndexes[0])
	}
	for n, i := range removedIndexes {
		end := len(c.entries)
		if n+1 < len(removedIndexes) {
			end = removedIndexes[n+1]
		}
		copy(c.entries[i-n:], c.entries[i+1:end])
	}
	c.entries = slices.Delete(c.entries, len(c.entries)-len(removedIndexes), len(c.entries))

	slices.SortFunc(added, compareEntries)
	end := len(c.entries)
	if end == 0 {
		c.entries = added
		c.invalidateBlocksFromLocked(0)
		return
	}
	c.entries = append(c.entries, added...)
	for n, e := range slices.Backward(added) {
		i, _ := slices.BinarySearchFunc(c.entries[:end], e, compareEntries)
		copy(c.entries[i+n+1:], c.entries[i:end])
		c.entries[i+n], end = e, i
		c.invalidateBlocksFromLocked(i)
	}
}

func (c *catalog) findLocked(path string) (int, bool) {
	return slices.BinarySearchFunc(c.entries, entry{path: path}, compareEntries)
}

// findSubtreeRangeLocked returns the index range of the entries under dir, at any depth.
func (c *catalog) findSubtreeRangeLocked(dir string) (start, end int) {
	if dir == "" {
		return 0, len(c.entries)
	}
	start, _ = c.findLocked(dir + "/")
	end, _ = c.findLocked(dir + string('/'+1))
	return start, end
}

// getPolicyBitLocked returns the bit under which entries cache the decisions of the policy key. If isNew
// is set, no entry has one yet.
func (c *catalog) getPolicyBitLocked(key string) (bit uint8, isNew bool) {
	slot := slices.Index(c.policyKeys[:], key)
	isNew = slot < 0 || key == ""
	if isNew {
		slot = c.policyCount % len(c.policyKeys)
		c.policyKeys[slot] = key
		c.policyCount++
		c.invalidateBlocksFromLocked(0)
		for i := range c.entries {
			c.entries[i].checkedPolicyMask &^= 1 << slot
		}
	}
	return 1 << slot, isNew
}

// release frees all memory. The next search rebuilds the catalog.
func (c *catalog) release() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.idleTimer != nil {
		c.idleTimer.Stop()
	}
	c.idleTimer = nil
	c.clearLocked()
	c.changes.Reset()
}

func (c *catalog) clearLocked() {
	for i := range c.entries {
		c.clearLocationLocked(i)
	}
	c.entries, c.blocks, c.isFull = nil, nil, false
	c.reclaimer.flush()
}
