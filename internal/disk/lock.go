package disk

import "io"

// maxLocks bounds the descriptors in one Locks. Further paths are not locked.
const maxLocks = 2048

// Locks is a set of advisory file locks. They exclude only other callers that lock the same files, and
// are released when the process exits.
type Locks struct{ handles []io.Closer }

// TryLock locks all of paths or none. If one is already locked, it returns that path as contended.
func TryLock(paths []string) (locks Locks, contended string) {
	if contended = locks.lockPaths(paths); contended != "" {
		locks.Release()
		return Locks{}, contended
	}
	return locks, ""
}

// Release releases every lock in l.
func (l Locks) Release() {
	for _, lock := range l.handles {
		_ = lock.Close() // nothing was written through it
	}
}
