package directread

import (
	"io/fs"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"belay/internal/fstree"
	"belay/internal/policy"
)

// scanTimeout limits how long a command waits for the first scan of a workspace.
const scanTimeout = time.Second

// An Inventory tracks the paths in a workspace that commands may be unable to read. It is safe for concurrent use.
type Inventory struct {
	trees []*fstree.Tree
	// resumeTime, in Unix nanoseconds, is the end of a pause in direct reads.
	resumeTime atomic.Int64
	// isScanning is set while an update that has exceeded scanTimeout continues.
	isScanning atomic.Bool

	mu            sync.Mutex // guards the fields below
	subscriptions []*fstree.Subscription
	fingerprint   string
	// candidates has, for each tree, the entries whose readability depends on grants or content, by absolute path.
	candidates []map[string]fstree.Entry
}

// NewInventory returns the Inventory of a workspace's roots and git dirs. It does no I/O.
func NewInventory(trees []*fstree.Tree) *Inventory {
	inventory := &Inventory{trees: trees, candidates: make([]map[string]fstree.Entry, len(trees))}
	for _, tree := range trees {
		subscription := tree.Subscribe(fstree.Everything)
		subscription.IgnoresMappings = true // each command checks the content of the candidates again
		inventory.subscriptions = append(inventory.subscriptions, subscription)
	}
	return inventory
}

// ListSecretFiles returns the .env files and key files that commands need approval to read under p. It returns
// none if they are not known in time.
func (inv *Inventory) ListSecretFiles(p *policy.Policy) []string {
	paths, _ := inv.listUnreadablePaths(p)
	return slices.DeleteFunc(paths, func(path string) bool { return p.Sandbox().CheckRead(path).Rule != policy.RuleEnvFile })
}

// listUnreadablePaths returns the paths in the trees that must have no read rule under p. ok is false if they are not known in
// time, or if p denies a directory, whose listing Landlock cannot deny beneath one that it allows.
func (inv *Inventory) listUnreadablePaths(p *policy.Policy) (closed []string, ok bool) {
	if inv.isScanning.Load() || time.Now().UnixNano() < inv.resumeTime.Load() {
		return nil, false
	}
	result := make(chan map[string]fstree.Entry, 1)
	go func() {
		result <- inv.update(p)
	}()
	var candidates map[string]fstree.Entry
	select {
	case candidates = <-result:
	case <-time.After(scanTimeout):
		inv.isScanning.Store(true)
		go func() {
			<-result
			inv.isScanning.Store(false)
		}()
	}
	for _, path := range slices.Sorted(maps.Keys(candidates)) {
		switch entry := candidates[path]; {
		case entry.Mode.IsDir() && !p.Sandbox().CheckList(path).Allowed():
			return nil, false
		case isOpaque(entry), !entry.Mode.IsDir() && !p.Sandbox().CheckRead(path).Allowed():
			closed = append(closed, path)
		}
	}
	return closed, candidates != nil
}

// update applies the changes in the trees, and returns all candidates, or nil after an error.
func (inv *Inventory) update(p *policy.Policy) map[string]fstree.Entry {
	inv.mu.Lock()
	defer inv.mu.Unlock()
	if fingerprint := p.ReadFingerprint(); fingerprint != inv.fingerprint {
		inv.fingerprint = fingerprint
		for _, subscription := range inv.subscriptions {
			subscription.Reset()
		}
	}
	all := map[string]fstree.Entry{}
	for i, tree := range inv.trees {
		changes, err := inv.subscriptions[i].Poll()
		if err != nil {
			return nil
		}
		if changes.Full {
			inv.candidates[i] = map[string]fstree.Entry{}
		}
		for _, path := range changes.Removed {
			delete(inv.candidates[i], tree.Abs(path))
		}
		for _, entry := range changes.Entries {
			if path := tree.Abs(entry.Path); entry.Mode&fs.ModeSymlink == 0 && (isOpaque(entry) || p.Sandbox().MayDenyRead(path)) {
				inv.candidates[i][path] = entry
			} else {
				delete(inv.candidates[i], path)
			}
		}
		maps.Copy(all, inv.candidates[i])
	}
	return all
}

// isOpaque reports whether the path of entry does not identify the data that a read could return.
func isOpaque(entry fstree.Entry) bool { return entry.Unreadable || entry.Mode&fs.ModeDevice != 0 }

// pauseScans makes the commands of the next minute use the broker, so that running a stopped command again succeeds.
func (inv *Inventory) pauseScans() { inv.resumeTime.Store(time.Now().Add(time.Minute).UnixNano()) }
