package disk

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"golang.org/x/sys/windows"
)

const directoryOnlyFlag = 0

// sharingTimeout is how long an operation waits for another process to close a file. Virus scanners
// and indexers briefly open every new file.
const sharingTimeout = 2 * time.Second

// openNative uses [os.Root], which opens with FILE_SHARE_DELETE. A file from os.OpenFile cannot be
// renamed or replaced while it is open.
func openNative(path string, flag int, perm fs.FileMode) (*os.File, error) {
	if path == filepath.Dir(path) {
		return os.OpenFile(path, flag, perm)
	}
	parent, err := os.OpenRoot(filepath.Dir(path))
	if err != nil {
		return nil, err
	}
	defer parent.Close()
	file, err := parent.OpenFile(filepath.Base(path), flag, perm.Perm())
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		failure.Path = path
	}
	return file, err
}

func removeNative(path string) error {
	return retryWhileInUse(path, func() error { return os.Remove(path) })
}

// renameNative replaces to even if it has the read-only attribute, as on other systems. Callers check
// [IsWritable] where the attribute matters.
func renameNative(from, to string) error {
	info, err := os.Lstat(to)
	readOnly := err == nil && info.Mode().IsRegular() && !IsWritable(to, info)
	if readOnly {
		if err := os.Chmod(to, 0o666); err != nil {
			return err
		}
	}
	err = retryWhileInUse(to, func() error {
		err := moveFile(from, to, windows.MOVEFILE_REPLACE_EXISTING)
		if errors.Is(err, fs.ErrPermission) && filepath.Dir(from) == filepath.Dir(to) && renamePOSIX(from, to) == nil {
			return nil
		}
		return err
	})
	if err != nil && readOnly {
		err = errors.Join(err, os.Chmod(to, info.Mode()))
	}
	return err
}

// renamePOSIX renames with POSIX semantics, which NTFS supports. It can replace an open file if every
// handle has FILE_SHARE_DELETE.
func renamePOSIX(from, to string) error {
	parent, err := os.OpenRoot(filepath.Dir(to))
	if err != nil {
		return err
	}
	defer parent.Close()
	return parent.Rename(filepath.Base(from), filepath.Base(to))
}

func renameNoReplace(from, to string) error {
	return withCheckedParents(func() error { return retryWhileInUse(from, func() error { return moveFile(from, to, 0) }) }, from, to)
}

func moveFile(from, to string, flags uint32) error {
	source, sourceErr := toVerbatimPath(from)
	target, targetErr := toVerbatimPath(to)
	err := errors.Join(sourceErr, targetErr)
	if err == nil {
		err = windows.MoveFileEx(source, target, flags|windows.MOVEFILE_WRITE_THROUGH)
	}
	if errors.Is(err, windows.ERROR_NOT_SAME_DEVICE) {
		err = syscall.EXDEV
	}
	if err != nil {
		return &fs.PathError{Op: "rename", Path: to, Err: err}
	}
	return nil
}

// toVerbatimPath returns the extended-length form of path, which is exempt from MAX_PATH.
func toVerbatimPath(path string) (*uint16, error) {
	return windows.UTF16PtrFromString(`\\?\` + filepath.Clean(path))
}

// retryWhileInUse retries change, up to sharingTimeout, while it fails with one of the two errors that
// mean that another process may have path open.
func retryWhileInUse(path string, change func() error) error {
	deadline := time.Now().Add(sharingTimeout)
	for delay := time.Millisecond; ; delay = min(2*delay, sharingTimeout/10) {
		err := change()
		if !errors.Is(err, windows.ERROR_SHARING_VIOLATION) && !errors.Is(err, windows.ERROR_ACCESS_DENIED) {
			return err
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("%w (another program may have %s open)", err, filepath.Base(path))
		}
		time.Sleep(delay)
	}
}

// syncDir is a no-op, because Windows cannot flush a directory. Renames use MOVEFILE_WRITE_THROUGH
// instead.
func syncDir(string) error { return nil }
