package disk

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"

	"golang.org/x/sys/unix"
)

// writebackBytes is how much an UnnamedFile accumulates before it starts writing to the device.
const writebackBytes = 8 << 20

// An UnnamedFile is a file opened with O_TMPFILE. Unless it is linked, it is deleted on close, also if
// the process is killed.
type UnnamedFile struct {
	*File

	size, writebackOffset int64
}

// CreateUnnamed returns an empty file that can be linked beside path and renamed to it. It is created in
// the nearest existing ancestor of path, so it inherits the same group and ACL as a file created at path.
func CreateUnnamed(path string) (*UnnamedFile, error) {
	var stat unix.Statx_t
	if unix.Statx(unix.AT_FDCWD, path, unix.AT_SYMLINK_NOFOLLOW, 0, &stat) == nil && stat.Attributes&unix.STATX_ATTR_MOUNT_ROOT != 0 {
		return nil, wrapPathError("replace", path, unix.EBUSY)
	}
	for dir := filepath.Dir(path); ; dir = filepath.Dir(dir) {
		var file *os.File
		err := withParentFD(filepath.Join(dir, "_"), func(dirFD int, _ string) error {
			fd, err := unix.Openat(dirFD, ".", unix.O_TMPFILE|unix.O_RDWR|unix.O_CLOEXEC, 0o600)
			if err == nil {
				file = os.NewFile(uintptr(fd), path)
			}
			return err
		})
		if errors.Is(err, fs.ErrNotExist) && dir != "/" {
			continue
		} else if err != nil {
			return nil, wrapPathError("create a file in", dir, err)
		}
		unnamed := &UnnamedFile{File: &File{file}}
		if _, err := os.Lstat(unnamed.getProcPath()); err != nil { // Link needs /proc
			return nil, errors.Join(err, file.Close())
		}
		return unnamed, nil
	}
}

func (f *UnnamedFile) getProcPath() string { return "/proc/self/fd/" + strconv.Itoa(int(f.file.Fd())) }

// Write appends p. It starts writeback as it goes, so that a later Sync has little to wait for.
func (f *UnnamedFile) Write(p []byte) (int, error) {
	n, err := f.File.Write(p)
	f.size += int64(n)
	if f.size-f.writebackOffset >= writebackBytes {
		end := f.size - f.size%writebackBytes
		_ = unix.SyncFileRange(int(f.file.Fd()), f.writebackOffset, end-f.writebackOffset, unix.SYNC_FILE_RANGE_WRITE) // Sync reports errors
		f.writebackOffset = end
	}
	return n, err
}

// Link gives the file the name path, which must not exist.
func (f *UnnamedFile) Link(path string) error {
	return runIntercepted(OpCreate, path, func() error {
		return wrapPathError("link", path, withParentFD(path, func(dir int, name string) error {
			return unix.Linkat(unix.AT_FDCWD, f.getProcPath(), dir, name, unix.AT_SYMLINK_FOLLOW)
		}))
	})
}
