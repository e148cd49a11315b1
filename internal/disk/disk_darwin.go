package disk

import (
	"errors"
	"io/fs"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

const directoryOnlyFlag = unix.O_DIRECTORY

// openNative uses O_NOFOLLOW_ANY, which also rejects a symlink created after rejectSymlinks ran.
func openNative(path string, flag int, perm fs.FileMode) (*os.File, error) {
	file, err := os.OpenFile(path, flag|unix.O_NOFOLLOW_ANY|unix.O_NOCTTY, perm)
	if errors.Is(err, unix.ELOOP) {
		err = &fs.PathError{Op: "open", Path: path, Err: ErrLink}
	}
	return file, err
}

func lstatNative(path string) (fs.FileInfo, error) { return os.Lstat(path) }

func removeNative(path string) error { return os.Remove(path) }

func renameNative(from, to string) error { return os.Rename(from, to) }

func renameNoReplace(from, to string) error {
	return withCheckedParents(func() error {
		switch err := unix.RenamexNp(from, to, unix.RENAME_EXCL); {
		case errors.Is(err, errors.ErrUnsupported):
			return renameIfAbsent(from, to)
		case err != nil:
			return &fs.PathError{Op: "rename", Path: to, Err: err}
		}
		return nil
	}, from, to)
}

// syncDir also flushes the drive's cache, because [os.File.Sync] uses F_FULLFSYNC on macOS.
func syncDir(path string) error {
	dir, err := open(path, os.O_RDONLY|directoryOnlyFlag, 0)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

// GetChangeTime returns the ctime in info, in Unix nanoseconds.
func GetChangeTime(info fs.FileInfo) int64 { return info.Sys().(*syscall.Stat_t).Ctimespec.Nano() }
