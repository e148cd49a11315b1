//go:build !linux

package disk

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"
)

// CanSyncFileSystem reports whether this OS supports [SyncFileSystem].
const CanSyncFileSystem = false

const nonblockingFlag = syscall.O_NONBLOCK

// rejectSymlinks returns ErrLink if a component of path is a symlink. Unlike on Linux, a component can
// be replaced between this check and the use of path.
func rejectSymlinks(path string) error {
	for ancestor := path; ancestor != filepath.Dir(ancestor); ancestor = filepath.Dir(ancestor) {
		if info, err := os.Lstat(ancestor); err == nil && isLink(ancestor, info) {
			return &fs.PathError{Op: "open", Path: path, Err: ErrLink}
		}
	}
	return nil
}

// isLink reports whether path is a symlink or a junction. Go reports both junctions and OneDrive
// placeholders as ModeIrregular, but only junctions redirect.
func isLink(path string, info fs.FileInfo) bool {
	if info.Mode()&fs.ModeIrregular != 0 {
		_, err := os.Readlink(path)
		return !errors.Is(err, fs.ErrNotExist)
	}
	return info.Mode()&fs.ModeSymlink != 0
}

// withCheckedParents runs call unless the parent directory of one of paths contains a symlink
// component.
func withCheckedParents(call func() error, paths ...string) error {
	for _, path := range paths {
		if err := rejectSymlinks(filepath.Dir(path)); err != nil {
			return err
		}
	}
	return call()
}

func open(path string, flag int, perm fs.FileMode) (*os.File, error) {
	if err := rejectSymlinks(path); err != nil {
		return nil, err
	}
	return openNative(path, flag, perm)
}

func lstat(path string) (fs.FileInfo, error) {
	if err := rejectSymlinks(filepath.Dir(path)); err != nil {
		return nil, err
	}
	return lstatNative(path)
}

func readlink(path string) (string, error) {
	if err := rejectSymlinks(filepath.Dir(path)); err != nil {
		return "", err
	}
	return os.Readlink(path)
}

func mkdir(path string, perm fs.FileMode) error {
	return withCheckedParents(func() error { return os.Mkdir(path, perm) }, path)
}

func remove(path string) error {
	return withCheckedParents(func() error { return removeNative(path) }, path)
}

func rename(from, to string) error {
	return withCheckedParents(func() error { return renameNative(from, to) }, from, to)
}

func symlink(target, path string) error {
	return withCheckedParents(func() error { return os.Symlink(target, path) }, path)
}

func link(from, to string) error {
	return withCheckedParents(func() error { return os.Link(from, to) }, from, to)
}

func chmod(path string, mode fs.FileMode) error {
	if err := rejectSymlinks(path); err != nil {
		return err
	}
	return os.Chmod(path, mode)
}

// setModTime skips symlinks, because os.Chtimes would modify their targets.
func setModTime(path string, modified time.Time) error {
	info, err := lstat(path)
	if err != nil || isLink(path, info) {
		return err
	}
	return os.Chtimes(path, time.Time{}, modified)
}

func syncFileSystem(string) error { return errors.ErrUnsupported }

func syncData(file *os.File) error { return file.Sync() }
