package snapshot

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"maps"
	"os"
	"slices"
	"sync/atomic"
	"time"

	"belay/internal/cores"
	"belay/internal/disk"
	"belay/internal/fstree"
	"belay/internal/history/store"
	"belay/internal/parallel"
)

// Progress counts the new and modified files that an update has read.
type Progress struct {
	Files, TotalFiles int64
}

type progressCounters struct {
	fileCount, totalFileCount atomic.Int64
}

func (p *progressCounters) load() Progress {
	return Progress{p.fileCount.Load(), p.totalFileCount.Load()}
}

// A captureResult is the result of capturing one file or symlink.
type captureResult struct {
	entry
	saveErr error
}

// captureFiles stores the files in u.unread, in parallel.
func (u *update) captureFiles(ctx context.Context) {
	paths := slices.Sorted(maps.Keys(u.unread))
	moved := u.indexRemovedFiles()
	results := make([]captureResult, len(paths))
	u.progress.fileCount.Store(0)
	u.progress.totalFileCount.Store(int64(len(paths)))
	_ = parallel.ForWithState(len(paths), cores.Count(), func(buffer *bytes.Buffer, i int) error {
		e := u.entries[paths[i]]
		if id, found := moved[e.FileStat]; found {
			e.id, e.skipReason = id, notSkipped
			results[i] = captureResult{entry: e}
		} else if err := ctx.Err(); err != nil {
			e.id, e.skipReason = store.ID{}, unreadable
			results[i] = captureResult{e, err}
		} else {
			results[i] = u.captureFile(paths[i], e, buffer)
		}
		u.progress.fileCount.Add(1)
		return nil // each result has its own saveErr
	})

	for i, path := range paths {
		u.setEntry(path, results[i].entry)
		delete(u.unsaved, path)
		if results[i].saveErr != nil {
			u.unsaved[path] = results[i].saveErr
		}
	}
}

// indexRemovedFiles maps the FileStat of each file that this update removed to its content ID.
// Renaming a directory does not change the FileStat of its descendants, so they need not be read
// again.
func (u *update) indexRemovedFiles() map[fstree.FileStat]store.ID {
	removed := map[fstree.FileStat]store.ID{}
	for path, old := range u.before {
		if _, unsaved := u.unsaved[path]; !unsaved && !u.entries[path].exists && !old.id.IsZero() && !old.racy && old.Inode != 0 {
			removed[old.FileStat] = old.id
		}
	}
	return removed
}

// captureFile stores one file or symlink. If it changes during the read, the tree reports it again and
// the next update corrects the entry.
func (b *baseline) captureFile(path string, e entry, buffer *bytes.Buffer) captureResult {
	e.id, e.skipReason = store.ID{}, notSkipped
	if e.Size > maxFileBytes && isPack(path) {
		return b.capturePack(path, e)
	}
	switch err := readContent(path, &e, buffer); {
	case errors.Is(err, fs.ErrNotExist):
		return captureResult{}
	case errors.Is(err, disk.ErrTooLarge):
		e.skipReason = tooLarge
		return captureResult{entry: e}
	case err != nil:
		e.skipReason = unreadable
		if _, replaced := errors.AsType[*disk.KindError](err); replaced || errors.Is(err, fs.ErrPermission) || !isUnchangedOnDisk(path, e) {
			err = nil // a retry would fail too
		}
		return captureResult{e, err}
	}
	e.id = store.Hash(buffer.Bytes())
	return captureResult{e, b.store.PutHashed(e.id, buffer.Bytes())}
}

// capturePack stores a pack that is too large to read into memory.
func (b *baseline) capturePack(path string, e entry) captureResult {
	file, info, err := disk.Open(path)
	if err != nil {
		e.skipReason = unreadable
		return captureResult{entry: e}
	}
	defer file.Close()
	e.FileStat = fstree.NewFileStat(info)
	if e.id, err = b.store.PutReader(file, e.Size); err != nil {
		e.id, e.skipReason = store.ID{}, unreadable
	}
	return captureResult{e, err}
}

// maxDirtyPageAge is an upper bound on the time until the kernel writes back a modified page. The next
// write through a mapping then updates the mtime again.
const maxDirtyPageAge = 10 * time.Minute

// isRacy reports whether file, which had the FileStat stat at readTime, may change while stat does not.
func isRacy(file *os.File, stat fstree.FileStat, readTime time.Time) bool {
	if stat.IsRacy(readTime) {
		return true
	} else if stat.Changed < readTime.Add(-maxDirtyPageAge).UnixNano() {
		return false
	}
	isOpen, _ := disk.HasWriter(file)
	return isOpen
}

// readContent fills buffer with a file's content or a symlink's target, and updates e.FileStat and e.racy.
func readContent(path string, e *entry, buffer *bytes.Buffer) error {
	buffer.Reset()
	startTime := time.Now()
	e.racy = e.IsRacy(startTime)
	if !e.Mode.IsRegular() {
		target, err := disk.Readlink(path)
		buffer.WriteString(target)
		return err
	}
	file, info, err := disk.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	e.FileStat = fstree.NewFileStat(info)
	e.racy = isRacy(file, e.FileStat, startTime)
	if e.Size > maxFileBytes {
		return disk.ErrTooLarge
	}
	buffer.Grow(int(e.Size) + bytes.MinRead)
	e.Size, err = buffer.ReadFrom(io.LimitReader(file, e.Size))
	return err
}

func isUnchangedOnDisk(path string, e entry) bool {
	info, err := disk.Lstat(path)
	return err == nil && fstree.NewFileStat(info) == e.FileStat
}
