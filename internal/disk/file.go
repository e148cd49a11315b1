package disk

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

// A File is open for writing.
type File struct {
	file *os.File
}

// Create creates a file with the mode perm, before umask. It fails if path exists.
func Create(path string, perm fs.FileMode) (*File, error) {
	return OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_EXCL, perm)
}

// OpenFile is [os.OpenFile] for belay's internal files.
func OpenFile(path string, flag int, perm fs.FileMode) (*File, error) {
	if err := intercept(OpCreate, path); err != nil {
		return nil, err
	}
	file, err := open(path, flag, perm)
	if err != nil {
		return nil, err
	}
	return &File{file}, nil
}

// Name returns the path that the file was opened by.
func (f *File) Name() string { return f.file.Name() }

// Stat returns the file info of f.
func (f *File) Stat() (fs.FileInfo, error) { return Stat(f.file) }

// Close closes the file without syncing it.
func (f *File) Close() error { return f.file.Close() }

// ReadAt implements [io.ReaderAt].
func (f *File) ReadAt(p []byte, offset int64) (int, error) { return f.file.ReadAt(p, offset) }

// Write implements [io.Writer]. An injected fault writes half of p, to simulate a full disk.
func (f *File) Write(p []byte) (int, error) {
	if err := intercept(OpWrite, f.Name()); err != nil {
		n, _ := f.file.Write(p[:len(p)/2])
		return n, err
	}
	return f.file.Write(p)
}

// WriteAt implements [io.WriterAt].
func (f *File) WriteAt(p []byte, offset int64) (int, error) {
	if err := intercept(OpWrite, f.Name()); err != nil {
		n, _ := f.file.WriteAt(p[:len(p)/2], offset)
		return n, err
	}
	return f.file.WriteAt(p, offset)
}

// ReadFrom implements [io.ReaderFrom], copying inside the kernel where it can.
func (f *File) ReadFrom(r io.Reader) (int64, error) {
	if err := intercept(OpWrite, f.Name()); err != nil {
		return 0, err
	}
	return f.file.ReadFrom(r)
}

// Truncate sets the file's size.
func (f *File) Truncate(size int64) error {
	return runIntercepted(OpWrite, f.Name(), func() error { return truncate(f.file, size) })
}

// Chmod sets the file's exact mode.
func (f *File) Chmod(mode fs.FileMode) error {
	return runIntercepted(OpChmod, f.Name(), func() error { return f.file.Chmod(mode) })
}

// Sync makes the file's content and attributes durable, but not its directory entry.
func (f *File) Sync() error {
	return runIntercepted(OpSync, f.Name(), f.file.Sync)
}

// SyncData is [File.Sync] without the timestamps, which saves a metadata write if the file's blocks
// were already allocated.
func (f *File) SyncData() error {
	return runIntercepted(OpSync, f.Name(), func() error { return syncData(f.file) })
}

// CopyMetadata copies the owner, group and extended attributes of old to f, as far as the current user
// is permitted. chown clears the set-ID bits, so call [File.Chmod] afterwards.
func (f *File) CopyMetadata(old *os.File, info fs.FileInfo) error {
	return runIntercepted(OpChmod, f.Name(), func() error { return copyMetadata(f.file, old, info) })
}

// WriteFile atomically and durably replaces one of belay's internal files. Callers must serialize
// writes to one path, because they share the temporary file path + ".tmp".
func WriteFile(path string, data []byte, perm fs.FileMode) error {
	temporary := path + ".tmp"
	file, err := OpenFile(temporary, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, perm)
	if err != nil {
		return err
	}
	if _, err = file.Write(data); err == nil {
		err = file.Sync()
	}
	if err = errors.Join(err, file.Close()); err == nil {
		err = Rename(temporary, path)
	}
	if errors.Is(err, syscall.EBUSY) {
		err = OverwriteMountPoint(temporary, path)
	}
	if err != nil {
		_ = Remove(temporary)
		return err
	}
	return SyncDir(filepath.Dir(path))
}
