package snapshot

import (
	"maps"
	"slices"
	"sync"
)

// An activityTracker tracks what may be changing the workspace: the running commands, and the other
// calls that have declared their paths. It is safe for concurrent use.
type activityTracker struct {
	// mu guards the fields below. It is never held during I/O, so edits wait for the baseline only while
	// a command is running.
	mu            sync.Mutex
	running       []*Recording   // oldest first
	externalPaths map[string]int // reference counts of the paths that other calls are changing
}

func (a *activityTracker) addRecording(r *Recording) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.running = append(a.running, r)
}

func (a *activityTracker) removeRecording(r *Recording) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.running = slices.DeleteFunc(a.running, func(other *Recording) bool { return other == r })
}

func (a *activityTracker) listRecordings() []*Recording {
	a.mu.Lock()
	defer a.mu.Unlock()
	return slices.Clone(a.running)
}

func (a *activityTracker) hasInferredRecording() bool {
	return slices.ContainsFunc(a.listRecordings(), func(r *Recording) bool { return !r.isBrokered })
}

// countExternalPaths adds sign, +1 or -1, to the reference count of each of paths.
func (a *activityTracker) countExternalPaths(paths []string, sign int) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, path := range paths {
		a.externalPaths[path] += sign
		if a.externalPaths[path] == 0 {
			delete(a.externalPaths, path)
		}
	}
}

func (a *activityTracker) cloneExternalPaths() map[string]int {
	a.mu.Lock()
	defer a.mu.Unlock()
	return maps.Clone(a.externalPaths)
}
