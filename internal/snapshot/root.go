package snapshot

import (
	"maps"

	"belay/internal/disk"
	"belay/internal/history"
	"belay/internal/history/undo"
	"belay/internal/pathutil"
	"belay/internal/sandbox/broker"
)

// A command's mounts follow a root that another process renames, but its changes are recorded by their old paths. Content
// could then be destroyed without being preserved, so the remaining changes beneath that root fail with ESTALE.

// rootIdentities maps each root to the identity that it had when a command started.
type rootIdentities map[string]disk.Identity

func (sc *scope) identifyRoots() rootIdentities {
	roots := rootIdentities{}
	for _, s := range sc.sources {
		if identity, err := disk.Identify(s.tree.Root()); err == nil {
			roots[s.tree.Root()] = identity
		}
	}
	return roots
}

func (roots rootIdentities) isMoved(root string) bool {
	current, err := disk.WithAccess(root, disk.Identify)
	return err != nil || roots[root].IsDistinct(current)
}

// isStale reports whether m is beneath a root that another process has moved. It forgets a root that m itself moves.
func (roots rootIdentities) isStale(m broker.Mutation) bool {
	if m.Effect == broker.Moves || m.Effect == broker.Removes {
		maps.DeleteFunc(roots, func(root string, _ disk.Identity) bool { return pathutil.Within(root, m.Path) })
	}
	for root := range roots {
		if pathutil.Within(m.Path, root) && roots.isMoved(root) {
			return true
		}
	}
	return false
}

// recordMovedRootsLocked marks the record of r as incomplete for each root that another process has moved.
func (r *Recording) recordMovedRootsLocked() {
	const reason = "the directory was moved while the command ran, so later changes were denied and earlier ones may be unrecorded"
	for root := range r.roots {
		if r.roots.isMoved(root) {
			r.addStepsLocked([]history.Step{{Unrestorable: []undo.SkippedPath{{Path: root, Reason: reason}}}})
		}
	}
}
