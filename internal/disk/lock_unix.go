//go:build linux || darwin

package disk

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// lockPaths calls flock(2) on each file. It skips paths that cannot be opened as regular files, and
// succeeds on a file system without lock support.
func (l *Locks) lockPaths(paths []string) (contended string) {
	locked := map[[2]uint64]bool{}
	for _, path := range paths {
		if len(l.handles) == maxLocks {
			break
		}
		file, info, err := Open(path)
		if err != nil {
			continue
		}
		l.handles = append(l.handles, file)
		device, inode, _ := GetInode(info)
		if locked[[2]uint64{device, inode}] {
			continue // a hard link to a file that is already locked
		}
		locked[[2]uint64{device, inode}] = true
		if errors.Is(unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB), unix.EWOULDBLOCK) {
			return path
		}
		// The previous lock owner may have replaced the file by a rename before unlocking.
		if current, err := Lstat(path); err != nil || !os.SameFile(info, current) {
			return path
		}
	}
	return ""
}
