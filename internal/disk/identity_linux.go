package disk

import (
	"errors"
	"io/fs"
	"time"

	"golang.org/x/sys/unix"
)

// statIdentity also returns a number that is unique to the mount that contains path.
func statIdentity(path string) (identity Identity, mount uint64, err error) {
	var stat unix.Statx_t
	err = unix.Statx(unix.AT_FDCWD, path, unix.AT_SYMLINK_NOFOLLOW|unix.AT_STATX_DONT_SYNC, unix.STATX_INO|unix.STATX_BTIME|unix.STATX_MNT_ID, &stat)
	if errors.Is(err, unix.ENOSYS) || errors.Is(err, unix.EPERM) { // a container's seccomp filter may deny statx
		info, err := Lstat(path)
		if err != nil {
			return Identity{}, 0, err
		}
		mount, identity.Inode, _ = GetInode(info)
		return identity, mount, nil
	} else if err != nil {
		return Identity{}, 0, &fs.PathError{Op: "statx", Path: path, Err: err}
	}
	identity.Inode = stat.Ino
	if stat.Mask&unix.STATX_BTIME != 0 {
		identity.BirthTime = time.Unix(stat.Btime.Sec, int64(stat.Btime.Nsec)).UnixNano()
	}
	if stat.Mask&unix.STATX_MNT_ID == 0 { // before Linux 5.8
		return identity, unix.Mkdev(stat.Dev_major, stat.Dev_minor), nil
	}
	return identity, stat.Mnt_id, nil
}

// stabilizeIdentity copies up a directory of an overlay's lower layer, as in a container image.
// Otherwise the first write beneath it would do that, and change its birth time.
func stabilizeIdentity(path string) {
	var stat unix.Statfs_t
	if unix.Statfs(path, &stat) == nil && stat.Type == unix.OVERLAYFS_SUPER_MAGIC {
		_ = unix.Lchown(path, -1, -1) // if the mount is read-only, nothing is ever copied up
	}
}
