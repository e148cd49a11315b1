package batch

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"belay/api"
	"belay/internal/cores"
	"belay/internal/disk"
	"belay/internal/history"
	"belay/internal/history/fstx"
	"belay/internal/history/store"
	"belay/internal/parallel"
	"belay/internal/text"
)

// An entry is one file, directory or symbolic link of a source.
type entry struct {
	path string
	info fs.FileInfo
	id   store.ID // zero for a directory, and for a large file that is not hashed

	// These fields are set if a removal of the entry is preserved for undo.
	isLinked bool // it is preserved by hard link instead of by copy
	savedID  store.ID
	metadata fstx.Metadata
}

func (e entry) isLarge() bool { return e.info.Mode().IsRegular() && e.info.Size() > text.MaxFileBytes }

func (e entry) state() history.State {
	s := history.State{Mode: fstx.ModeOf(e.info.Mode()), ID: e.id}
	if !e.info.IsDir() {
		s.Size = e.info.Size()
	}
	return s
}

// listTree returns the tree at root in preorder, with siblings sorted by name. It
// fails if there are more than limit entries.
func listTree(ctx context.Context, root string, limit int) ([]entry, error) {
	info, err := disk.Lstat(root)
	if err != nil {
		return nil, convertPathError(err, root)
	}
	var entries []entry
	var visit func(path string, info fs.FileInfo, depth int) error
	visit = func(path string, info fs.FileInfo, depth int) error {
		entries = append(entries, entry{path: path, info: info})
		switch {
		case len(entries) > limit:
			return api.Errorf(api.QuotaExceeded, "with %s the batch exceeds its limit of %d entries", root, maxEntries)
		case depth > maxDepth:
			return api.Errorf(api.QuotaExceeded, "%s exceeds the limit of %d directory levels", root, maxDepth)
		case !info.IsDir():
			return nil
		}
		children, err := listDir(ctx, path)
		for i := 0; i < len(children) && err == nil; i++ {
			err = visit(filepath.Join(path, children[i].Name()), children[i], depth+1)
		}
		return err
	}
	err = visit(root, info, 0)
	return entries, err
}

func listDir(ctx context.Context, path string) ([]fs.FileInfo, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	dir, err := disk.OpenDir(path)
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	children, err := disk.List(dir)
	slices.SortFunc(children, func(a, b fs.FileInfo) int { return strings.Compare(a.Name(), b.Name()) })
	return children, err
}

// computeID sets e.id, except for a large file unless hashLarge is set.
func (e *entry) computeID(hashLarge bool) (err error) {
	switch {
	case e.info.IsDir(), e.isLarge() && !hashLarge:
	case !e.savedID.IsZero() && !e.savedID.IsFingerprint():
		e.id = e.savedID
	case e.info.Mode().IsRegular():
		e.id, err = store.HashFile(e.path)
	default:
		var target string
		target, err = disk.Readlink(e.path)
		e.id = store.Hash([]byte(target))
	}
	return err
}

// preserve stores the content and metadata of e, which is to be removed.
func (e *entry) preserve(s *store.Store) (err error) {
	if e.info.IsDir() {
		return nil
	}
	e.metadata = fstx.ReadMetadata(e.path, e.info)
	if !e.info.Mode().IsRegular() {
		target, err := disk.Readlink(e.path)
		if err == nil {
			e.savedID, err = s.Put([]byte(target))
		}
		return err
	}
	if e.isLinked {
		if e.savedID, err = s.Link(e.path); err == nil {
			return nil
		}
	}
	e.savedID, err = s.PutFile(e.path)
	return err
}

// digestTree hashes a tree's relative names, modes and contents. For a large file it
// uses size and modification time instead, so that a rename need not read it.
func digestTree(entries []entry) string {
	hash := sha256.New()
	for _, e := range entries {
		s := e.state()
		fmt.Fprintf(hash, "%s\x00%o %d ", filepath.ToSlash(e.path[len(entries[0].path):]), s.Mode, s.Size)
		if e.isLarge() {
			fmt.Fprintf(hash, "%d\n", e.info.ModTime().Unix())
		} else {
			hash.Write(s.ID[:])
		}
	}
	return hex.EncodeToString(hash.Sum(nil))
}

// forEachEntry calls fn in parallel for the entries of all tasks. An error fails only
// its own task, whose remaining entries are skipped.
func forEachEntry(ctx context.Context, tasks []*task, fn func(*task, *entry) error) {
	type workItem struct {
		task  *task
		entry *entry
	}
	var items []workItem
	for _, t := range tasks {
		for i := range t.entries {
			items = append(items, workItem{t, &t.entries[i]})
		}
	}
	_ = parallel.For(len(items), cores.Count(), func(i int) error {
		if p := items[i]; p.task.canContinue(ctx) {
			p.task.fail(fn(p.task, p.entry))
		}
		return nil
	})
}
