package fstx

import (
	"context"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"time"

	"belay/api"
	"belay/internal/disk"
)

// fileLockTimeout bounds the wait for another process's file lock.
const fileLockTimeout = 10 * time.Second

// A LockTable orders this process's transactions. Each requests all its paths at once
// and waits only for earlier requests that overlap, so none can deadlock or starve. A
// lock on a directory covers its descendants.
type LockTable struct {
	mu    sync.Mutex // guards queue
	queue []*pathLock
}

type pathLock struct {
	// names is true for each locked path, and false for their ancestors.
	names    map[string]bool
	released chan struct{}
}

func (l *pathLock) overlaps(other *pathLock) bool {
	if len(other.names) < len(l.names) {
		l, other = other, l
	}
	for name, locked := range l.names {
		if otherLocked, shared := other.names[name]; shared && (locked || otherLocked) {
			return true
		}
	}
	return false
}

// Lock waits for earlier locks that overlap paths, and then locks paths.
func (t *LockTable) Lock(ctx context.Context, paths []string) (unlock func(), err error) {
	l := &pathLock{names: map[string]bool{}, released: make(chan struct{})}
	for _, path := range paths {
		path = strings.ToLower(path) // required on case-insensitive file systems, harmless on others
		l.names[path] = true
		for dir := range IterateAncestors(path) {
			if _, seen := l.names[dir]; seen {
				break
			}
			l.names[dir] = false
		}
	}
	t.mu.Lock()
	earlier := slices.Clone(t.queue)
	t.queue = append(t.queue, l)
	t.mu.Unlock()
	unlock = sync.OnceFunc(func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.queue = slices.DeleteFunc(t.queue, func(other *pathLock) bool { return other == l })
		close(l.released)
	})
	for _, other := range earlier {
		if !l.overlaps(other) {
			continue
		}
		select {
		case <-other.released:
		case <-ctx.Done():
			unlock()
			return nil, ctx.Err()
		}
	}
	return unlock, nil
}

// LockFiles takes advisory locks on paths, to exclude other daemons. It never waits
// with a lock held, so lock order does not matter. Files beyond the limit of
// [disk.TryLock] are protected only by the stat before each rename.
func LockFiles(ctx context.Context, paths []string) (disk.Locks, error) {
	deadline := time.Now().Add(fileLockTimeout)
	for backoff := 200 * time.Microsecond; ; backoff = min(2*backoff, 4*time.Millisecond) {
		locks, contended := disk.TryLock(paths)
		if contended == "" {
			return locks, nil
		}
		if time.Now().After(deadline) {
			return locks, api.Errorf(api.Busy, "timed out on the lock of %s after %v: another process has it locked", contended, fileLockTimeout).
				Next("Wait for that process to finish, then call again.")
		}
		select {
		case <-time.After(rand.N(backoff)):
		case <-ctx.Done():
			return locks, ctx.Err()
		}
	}
}
