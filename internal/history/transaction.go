package history

import (
	"context"
	"io/fs"
	"slices"

	"belay/api"
	"belay/internal/disk"
	"belay/internal/history/fstx"
	"belay/internal/history/store"
	"belay/internal/text"
)

// A Transaction locks paths and accumulates changes to them. Nothing is written before
// [Transaction.Commit], so unlocking without committing is a dry run. It is not safe
// for concurrent use.
type Transaction struct {
	// Umask applies to the files and directories that it creates.
	Umask fs.FileMode

	history *History
	unlock  func()
	files   disk.Locks
	overlay *fstx.Overlay
	data    map[store.ID][]byte
	spool   *Spool // set by WriteSpool if its content is not in data

	committed bool
}

// A File is the state and content of a path within a transaction.
type File struct {
	State
	// Data is the bytes of a file or the target of a link. Do not modify it.
	Data []byte
	// Links is the file's hard link count. A write detaches this path from the other
	// links.
	Links uint64
}

// Lock starts a transaction on real, absolute paths, which need not exist. It
// waits for other transactions on them, also those of other daemons.
func (h *History) Lock(ctx context.Context, paths ...string) (*Transaction, error) {
	paths = slices.Compact(slices.Sorted(slices.Values(paths)))
	unlock, err := h.locks.Lock(ctx, paths)
	if err != nil {
		return nil, err
	}
	files, err := fstx.LockFiles(ctx, paths)
	if err != nil {
		unlock()
		return nil, err
	}
	return &Transaction{Umask: 0o022, history: h, unlock: unlock, files: files, overlay: fstx.NewOverlay(nil), data: map[store.ID][]byte{}}, nil
}

// Unlock ends the transaction. It may be called more than once.
func (t *Transaction) Unlock() {
	if t.committed {
		// Closing a replaced file frees its blocks, which can be slow.
		go t.files.Release()
	} else {
		t.files.Release()
	}
	t.files = disk.Locks{}
	t.unlock()
}

// Read returns the file at path, including uncommitted changes. It rejects a special
// file, and a file larger than [text.MaxFileBytes].
func (t *Transaction) Read(path string) (File, error) {
	e, err := t.loadEntry(path)
	if err != nil {
		return File{}, err
	}
	file := File{State: e.After, Data: t.data[e.After.ID]}
	if e.Before.IsFile() {
		_, _, file.Links = disk.GetInode(e.Before.Info)
	}
	return file, nil
}

func (t *Transaction) loadEntry(path string) (*fstx.Entry, error) {
	if e := t.overlay.Entries[path]; e != nil {
		return e, nil
	}
	found, data, err := fstx.ReadPathState(path, fstx.WithData)
	switch {
	case err != nil:
		return nil, err
	case found.HasBlob():
		t.data[found.ID] = data
	case found.Exists() && !found.IsDir():
		return nil, api.Errorf(api.SpecialFile, "%v", &disk.KindError{Path: path, Mode: found.Info.Mode()})
	}
	return t.overlay.Add(path, found), nil
}

// Write makes path a regular file that contains data. An existing file retains its
// mode, owner and extended attributes. Missing parent directories are created.
func (t *Transaction) Write(path string, data []byte) error {
	e, err := t.loadEntry(path)
	switch {
	case err != nil:
		return err
	case e.After.IsDir():
		return api.Errorf(api.IsDirectory, "%s is a directory", path)
	case e.After.IsFile():
		return t.Put(path, e.After.Mode, data)
	}
	return t.Put(path, fstx.Regular|Mode(0o666&^t.Umask), data)
}

// Put replaces path with a file, symbolic link or directory of this mode. It rejects
// new content for a file that the user may not write.
func (t *Transaction) Put(path string, mode Mode, data []byte) error {
	e, err := t.loadEntry(path)
	if err != nil {
		return err
	}
	if len(data) > text.MaxFileBytes {
		return fstx.NewTooLargeError(path, int64(len(data)))
	}
	var after State
	if mode != 0 {
		after.Mode = fstx.ModeOf(mode.FileMode())
	}
	if after.HasBlob() {
		after.Size, after.ID = int64(len(data)), store.Hash(data)
		t.data[after.ID] = data
	}
	if e.Before.IsFile() && e.After.IsFile() && after.IsFile() && after.ID != e.Before.ID && !disk.IsWritable(path, e.Before.Info) {
		return newReadOnlyError(path, e.Before.Mode)
	}
	e.After = after
	return nil
}

func newReadOnlyError(path string, mode Mode) error {
	return api.Errorf(api.AccessDenied, "%s is read-only (mode %04o)", path, uint32(mode.Perm())).
		Next("If it is meant to change, run `chmod u+w` on it first.")
}

// Remove deletes path. A directory that would not be empty is not deleted.
func (t *Transaction) Remove(path string) error { return t.Put(path, 0, nil) }

// Changes returns the changes that Commit would apply, including new parent
// directories. It fails if a path's type prevents them.
func (t *Transaction) Changes() ([]Change, error) {
	conflicts, err := t.overlay.Complete(t.Umask)
	if err != nil {
		return nil, err
	}
	for _, conflict := range conflicts {
		switch conflict.Kind {
		case fstx.ParentIsFile, fstx.ParentIsSymlink:
			return nil, api.Errorf(api.NotDirectory, "%s is not a directory, so no file can be created in it", conflict.Path)
		case fstx.DirNotReplaceable:
			return nil, api.Errorf(api.IsDirectory, "%s is a directory that is not empty", conflict.Path)
		case fstx.DirNotEmpty:
		}
	}
	return t.overlay.Changes(), nil
}
