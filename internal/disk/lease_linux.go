package disk

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// HasWriter reports whether any process has the read-only file open or mapped for writing, by
// acquiring and releasing a read lease. It fails unless the current user owns the file.
func HasWriter(file *os.File) (bool, error) {
	_, err := unix.FcntlInt(file.Fd(), unix.F_SETLEASE, unix.F_RDLCK)
	if errors.Is(err, unix.EAGAIN) {
		return true, nil
	} else if err != nil {
		return false, err
	}
	_, err = unix.FcntlInt(file.Fd(), unix.F_SETLEASE, unix.F_UNLCK) // explicit, because a forked child may share the descriptor
	return false, err
}

// IsOnTmpfs reports whether path is on a tmpfs, where a write through a mapping need not update the mtime.
func IsOnTmpfs(path string) bool {
	var stat unix.Statfs_t
	return unix.Statfs(path, &stat) == nil && stat.Type == unix.TMPFS_MAGIC
}
