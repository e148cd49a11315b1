// Package reload keeps a value that is parsed from files up to date, so that an
// edit takes effect on the next use without a restart or a file watcher.
package reload

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"slices"
	"sync"
	"time"
)

// racyInterval is the age from which an mtime proves that a file is unchanged:
// two writes within one tick of a coarse clock have the same mtime.
const racyInterval = 2 * time.Second

// A File is a value parsed from one file, or from several that belong together.
// Set the exported fields before the first Load.
type File[T any] struct {
	Paths []string
	// Read returns the content of one of Paths.
	Read func(path string) ([]byte, error)
	// Parse receives the contents of Paths, in order, whenever they have changed.
	// Calls to it are serialized.
	Parse func(contents [][]byte) (T, error)
	// OnError, if set, is called once for each new error, unless the error is
	// that a file has never existed. It must not call the methods of File.
	OnError func(error)
	// TrustStat skips Read while the inode, size and mtime of every file are
	// unchanged. It misses an in-place edit that preserves size and mtime.
	TrustStat bool

	mu       sync.Mutex    // guards the fields below
	stats    []fs.FileInfo // nil unless they prove that contents is current
	contents [][]byte      // the input of the last Parse; nil after a read error
	wasRead  bool
	value    T
	err      error
}

// Load returns the current value, or the error from Read or Parse.
func (f *File[T]) Load() (T, error) {
	var stats []fs.FileInfo
	if f.TrustStat {
		stats = statFiles(f.Paths)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.stats != nil && slices.EqualFunc(f.stats, stats, isUnchanged) {
		return f.value, f.err
	}
	previousErr := f.err
	f.reloadLocked()
	f.stats = nil
	if f.err == nil && !slices.ContainsFunc(stats, isRacy) {
		f.stats = stats
	}
	f.reportErrorLocked(previousErr)
	return f.value, f.err
}

// WasRead reports whether any Load has read all of the files.
func (f *File[T]) WasRead() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.wasRead
}

func (f *File[T]) reloadLocked() {
	contents := make([][]byte, len(f.Paths))
	for i, path := range f.Paths {
		data, err := f.Read(path)
		if err != nil {
			var zero T
			f.contents, f.value, f.err = nil, zero, err
			return
		}
		contents[i] = data
	}
	f.wasRead = true
	if !slices.EqualFunc(contents, f.contents, bytes.Equal) {
		f.contents = contents
		f.value, f.err = f.Parse(contents)
	}
}

func (f *File[T]) reportErrorLocked(previousErr error) {
	if f.OnError == nil || f.err == nil {
		return
	}
	isRepeated := previousErr != nil && previousErr.Error() == f.err.Error()
	neverExisted := !f.wasRead && errors.Is(f.err, fs.ErrNotExist)
	if !isRepeated && !neverExisted {
		f.OnError(f.err)
	}
}

// statFiles returns nil for a path that cannot be statted. Read reports the cause.
func statFiles(paths []string) []fs.FileInfo {
	stats := make([]fs.FileInfo, len(paths))
	for i, path := range paths {
		stats[i], _ = os.Stat(path)
	}
	return stats
}

func isRacy(info fs.FileInfo) bool {
	return info != nil && time.Since(info.ModTime()).Abs() <= racyInterval
}

func isUnchanged(a, b fs.FileInfo) bool {
	if a == nil || b == nil {
		return a == nil && b == nil
	}
	return os.SameFile(a, b) && a.Size() == b.Size() && a.ModTime().Equal(b.ModTime())
}
