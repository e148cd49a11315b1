//go:build linux || darwin

package disk

import (
	"io/fs"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// IsSparse reports whether the file has fewer blocks allocated than its size needs.
func IsSparse(info fs.FileInfo) bool {
	const statBlockSize = 512
	return info.Sys().(*syscall.Stat_t).Blocks*statBlockSize+minHoleBytes <= info.Size()
}

// ReadXattrs returns the readable extended attributes of path itself, or nil. It omits the security
// namespace, which the kernel manages. Unlike other functions, it follows a symlink in an ancestor.
func ReadXattrs(path string) (xattrs map[string][]byte) {
	names, _ := readXattr(func(buffer []byte) (int, error) { return unix.Llistxattr(path, buffer) })
	for name := range strings.FieldsFuncSeq(string(names), func(r rune) bool { return r == 0 }) {
		if strings.HasPrefix(name, "security.") {
			continue
		}
		value, err := readXattr(func(buffer []byte) (int, error) { return unix.Lgetxattr(path, name, buffer) })
		if err != nil {
			continue
		}
		if xattrs == nil {
			xattrs = map[string][]byte{}
		}
		xattrs[name] = value
	}
	return xattrs
}

// SetXattrs sets extended attributes, as far as the current user and the file system permit.
func (f *File) SetXattrs(xattrs map[string][]byte) error {
	for name, value := range xattrs {
		if err := unix.Fsetxattr(int(f.file.Fd()), name, value, 0); err != nil && !isNotPermitted(err) {
			return &fs.PathError{Op: "set extended attribute of", Path: f.Name(), Err: err}
		}
	}
	return nil
}

// ErrNoSpace is the error of a write to a full disk.
const ErrNoSpace = unix.ENOSPC

// GetAvailableBytes returns the space that the current user may still allocate in the file system of dir.
func GetAvailableBytes(dir string) (int64, error) {
	var stat unix.Statfs_t
	if err := unix.Statfs(dir, &stat); err != nil {
		return 0, &fs.PathError{Op: "statfs", Path: dir, Err: err}
	}
	return int64(stat.Bavail) * int64(stat.Bsize), nil //nolint:unconvert // The widths vary by platform.
}
