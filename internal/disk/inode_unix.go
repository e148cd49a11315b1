//go:build linux || darwin

package disk

import (
	"errors"
	"io/fs"
	"os"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// ErrNotDir means that a path exists but is not a directory.
const ErrNotDir = syscall.ENOTDIR

const syncAccess = os.O_RDONLY

// GetInode returns the device number, inode number and hard link count of a file.
func GetInode(info fs.FileInfo) (device, inode, links uint64) {
	stat := info.Sys().(*syscall.Stat_t)
	return uint64(stat.Dev), stat.Ino, uint64(stat.Nlink) //nolint:unconvert // The widths vary by platform.
}

// IsSameFile is [os.SameFile] for file info returned by this package.
func IsSameFile(a, b fs.FileInfo) bool { return os.SameFile(a, b) }

// Stat returns the file info of an open file or directory.
func Stat(file *os.File) (fs.FileInfo, error) { return file.Stat() }

// List returns the file info of each entry in dir, in unspecified order. dir must be an unread result
// of [OpenDir].
func List(dir *os.File) ([]fs.FileInfo, error) { return dir.Readdir(-1) }

// GetEffectiveMode returns the mode that a file has after a chmod to mode.
func GetEffectiveMode(mode fs.FileMode) fs.FileMode { return mode }

func truncate(file *os.File, size int64) error { return file.Truncate(size) }

// IsWritable reports whether the current user may write to path. A file without any write bit is not
// writable, even for root.
func IsWritable(path string, info fs.FileInfo) bool {
	return info.Mode()&0o222 != 0 && unix.Access(path, unix.W_OK) == nil
}

func copyMetadata(file, old *os.File, info fs.FileInfo) error {
	stat := info.Sys().(*syscall.Stat_t)
	err := file.Chown(int(stat.Uid), int(stat.Gid))
	if isNotPermitted(err) {
		err = file.Chown(-1, int(stat.Gid))
	}
	if err != nil && !isNotPermitted(err) {
		return err
	}
	from, to := int(old.Fd()), int(file.Fd())
	names, err := readXattr(func(buffer []byte) (int, error) { return unix.Flistxattr(from, buffer) })
	for name := range strings.FieldsFuncSeq(string(names), func(r rune) bool { return r == 0 }) {
		// The kernel removes these on any write, because they apply only to the old content.
		if name == "security.capability" || name == "security.ima" || name == "security.evm" {
			continue
		}
		var value []byte
		value, err = readXattr(func(buffer []byte) (int, error) { return unix.Fgetxattr(from, name, buffer) })
		if err == nil {
			err = unix.Fsetxattr(to, name, value, 0)
		}
		if err != nil && !isNotPermitted(err) {
			break
		}
	}
	if err != nil && !isNotPermitted(err) {
		return &fs.PathError{Op: "copy extended attributes of", Path: old.Name(), Err: err}
	}
	return nil
}

// isNotPermitted reports whether err means that the user or file system cannot perform the operation.
func isNotPermitted(err error) bool {
	return errors.Is(err, fs.ErrPermission) || errors.Is(err, errors.ErrUnsupported) || errors.Is(err, unix.EINVAL)
}

// readXattr calls get once for the size and once for the value.
func readXattr(get func(buffer []byte) (int, error)) ([]byte, error) {
	size, err := get(nil)
	if err != nil || size == 0 {
		return nil, err
	}
	buffer := make([]byte, size)
	size, err = get(buffer)
	return buffer[:max(size, 0)], err
}
