// Package disk implements all of belay's file operations by path.
//
// Every function takes a real, absolute path and follows no symlink in any component, including the
// last. A caller resolves a path, authorizes it, and passes it here: if a directory in it has since
// been replaced by a symlink, the call fails with [ErrLink] instead of accessing an unauthorized path.
//
// Nothing is durable until it is synced: content by [File.Sync], directory entries by [SyncDir]. Each
// call first runs the hooks of [Intercept], so that tests can inject faults.
package disk

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"
)

var (
	// ErrLink means that a component of the path is a symlink.
	ErrLink = errors.New("a path component is a symbolic link")
	// ErrTooLarge means that a file exceeds the limit given to [ReadFile].
	ErrTooLarge = errors.New("the file exceeds the size limit")
)

// A KindError reports that Path is not a regular file.
type KindError struct {
	Path string
	Mode fs.FileMode
}

func (e *KindError) Error() string {
	return fmt.Sprintf("%s is a %s, not a regular file", e.Path, FormatFileKind(e.Mode))
}

// FormatFileKind returns the name of mode's file type, for use in messages.
func FormatFileKind(mode fs.FileMode) string {
	switch {
	case mode.IsRegular():
		return "file"
	case mode.IsDir():
		return "directory"
	case mode&fs.ModeSymlink != 0:
		return "symlink"
	case mode&fs.ModeNamedPipe != 0:
		return "FIFO"
	case mode&fs.ModeSocket != 0:
		return "socket"
	case mode&fs.ModeDevice != 0:
		return "device"
	}
	return "special file"
}

// Open opens a regular file for reading. For any other file type it returns a [*KindError], so it
// never blocks on a FIFO.
func Open(path string) (*os.File, fs.FileInfo, error) {
	if err := intercept(OpOpen, path); err != nil {
		return nil, nil, err
	}
	file, err := open(path, os.O_RDONLY|nonblockingFlag, 0)
	if err != nil {
		if !errors.Is(err, fs.ErrNotExist) {
			if info, statErr := lstat(path); statErr == nil && !info.Mode().IsRegular() {
				return nil, nil, &KindError{path, info.Mode()}
			}
		}
		return nil, nil, err
	}
	info, err := Stat(file)
	if err == nil && !info.Mode().IsRegular() {
		err = &KindError{path, info.Mode()}
	}
	if err != nil {
		_ = file.Close()
		return nil, nil, err
	}
	return file, info, nil
}

// OpenDir opens a directory, to list it or to open entries relative to it.
func OpenDir(path string) (*os.File, error) {
	if err := intercept(OpOpen, path); err != nil {
		return nil, err
	}
	return open(path, os.O_RDONLY|directoryOnlyFlag, 0)
}

// ReadFile returns the contents of a regular file of at most limit bytes.
func ReadFile(path string, limit int64) ([]byte, fs.FileInfo, error) {
	file, info, err := Open(path)
	if err != nil {
		return nil, nil, err
	}
	defer file.Close()
	data, err := ReadAll(file, info, limit)
	return data, info, err
}

// ReadAll reads the rest of a file from [Open], up to limit bytes.
func ReadAll(file *os.File, info fs.FileInfo, limit int64) ([]byte, error) {
	if info.Size() <= limit {
		buffer := bytes.NewBuffer(make([]byte, 0, info.Size()+bytes.MinRead))
		if _, err := buffer.ReadFrom(io.LimitReader(file, max(limit+1, limit))); err != nil {
			return nil, err
		}
		if int64(buffer.Len()) <= limit {
			return buffer.Bytes(), nil
		}
	}
	return nil, &fs.PathError{Op: "read", Path: file.Name(), Err: ErrTooLarge}
}

// ReadDir returns the entries of a directory, in unspecified order.
func ReadDir(path string) ([]fs.DirEntry, error) {
	dir, err := OpenDir(path)
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	return dir.ReadDir(-1)
}

// Lstat returns the file info of path itself, which may be a symlink.
func Lstat(path string) (fs.FileInfo, error) {
	if err := intercept(OpStat, path); err != nil {
		return nil, err
	}
	return lstat(path)
}

// Readlink returns the target of a symbolic link.
func Readlink(path string) (string, error) {
	if err := intercept(OpStat, path); err != nil {
		return "", err
	}
	return readlink(path)
}

// Mkdir creates a directory with the mode perm, before umask.
func Mkdir(path string, perm fs.FileMode) error {
	return runIntercepted(OpMkdir, path, func() error { return mkdir(path, perm) })
}

// MkdirAll durably creates a directory and its missing parents.
func MkdirAll(path string, perm fs.FileMode) error {
	info, err := Lstat(path)
	if err == nil && info.IsDir() {
		return nil
	}
	parent := filepath.Dir(path)
	if errors.Is(err, fs.ErrNotExist) && parent != path {
		if err := MkdirAll(parent, perm); err != nil {
			return err
		}
	}
	if err := Mkdir(path, perm); err != nil {
		if info, statErr := lstat(path); statErr != nil || !info.IsDir() {
			return err
		}
	}
	return SyncDir(parent)
}

// Remove removes a file, a symlink or an empty directory.
func Remove(path string) error {
	return runIntercepted(OpRemove, path, func() error { return remove(path) })
}

// RemoveAll removes path and its descendants. It returns nil if path does not exist.
func RemoveAll(path string) error {
	err := Remove(path)
	if err == nil || errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	entries, listErr := ReadDir(path)
	if listErr != nil {
		return err
	}
	for _, entry := range entries {
		if err := RemoveAll(filepath.Join(path, entry.Name())); err != nil {
			return err
		}
	}
	return Remove(path)
}

// Rename atomically renames from to to, replacing a file or symlink at to.
func Rename(from, to string) error {
	return runIntercepted(OpRename, to, func() error { return rename(from, to) })
}

// RenameNoReplace is [Rename], but fails with [fs.ErrExist] if to exists.
func RenameNoReplace(from, to string) error {
	return runIntercepted(OpRename, to, func() error { return renameNoReplace(from, to) })
}

// Symlink creates a symlink to target at path.
func Symlink(target, path string) error {
	return runIntercepted(OpCreate, path, func() error { return symlink(target, path) })
}

// Link creates to as a hard link to from.
func Link(from, to string) error {
	return runIntercepted(OpCreate, to, func() error { return link(from, to) })
}

// Chmod sets the mode of a file or directory, regardless of umask.
func Chmod(path string, mode fs.FileMode) error {
	return runIntercepted(OpChmod, path, func() error { return chmod(path, mode) })
}

// SetModTime sets the mtime of a file, a directory or a symlink itself.
func SetModTime(path string, modified time.Time) error {
	return runIntercepted(OpChmod, path, func() error { return setModTime(path, modified) })
}

// SyncDir makes the entries of a directory durable.
func SyncDir(path string) error {
	return runIntercepted(OpSyncDir, path, func() error { return syncDir(path) })
}

// Sync makes the content and mode of a regular file durable. Without permission to open the file, it
// syncs the parent directory instead.
func Sync(path string) error {
	file, err := OpenFile(path, syncAccess|nonblockingFlag, 0)
	if errors.Is(err, fs.ErrPermission) {
		return SyncDir(filepath.Dir(path))
	} else if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}

// SyncFileSystem syncs the whole file system that contains the directory path. For hundreds of files
// it is much faster than syncing each. It requires [CanSyncFileSystem].
func SyncFileSystem(path string) error {
	return runIntercepted(OpSyncAll, path, func() error { return syncFileSystem(path) })
}

// renameIfAbsent emulates RENAME_NOREPLACE. It is not atomic: another process can create to between
// the lstat and the rename.
func renameIfAbsent(from, to string) error {
	if _, err := lstat(to); err == nil {
		return &fs.PathError{Op: "rename", Path: to, Err: fs.ErrExist}
	} else if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return rename(from, to)
}
