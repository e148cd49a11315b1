package batch

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"path/filepath"
	"slices"

	"belay/api"
	"belay/internal/disk"
	"belay/internal/history/fstx"
	"belay/internal/history/store"
)

// stage creates the destinations' parent directories, and writes each copy, verified
// and durable, under a temporary name in its destination's directory.
func (b *Batch) stage(ctx context.Context, tasks []*task) {
	b.reportProgress("copying")
	var copies []*task
	var files, dirs []string
	mkdirResults := map[string]error{}
	for _, t := range tasks {
		for _, dir := range t.parents {
			if _, tried := mkdirResults[dir]; !tried {
				mkdirResults[dir] = createParent(dir, b.options.Umask)
				dirs = append(dirs, filepath.Dir(dir))
			}
			t.fail(mkdirResults[dir])
		}
		if t.copiesSource() && t.canContinue(ctx) {
			t.fail(t.createDirs())
			copies = append(copies, t)
		}
	}
	forEachEntry(ctx, copies, (*task).copyEntry)
	for _, t := range withoutFailed(copies) {
		t.fail(t.finishDirs())
		dirs = append(dirs, filepath.Dir(t.staged))
		for _, e := range t.entries {
			if e.info.IsDir() {
				dirs = append(dirs, t.relocate(&e, t.staged))
			} else if e.info.Mode().IsRegular() {
				files = append(files, t.relocate(&e, t.staged))
			}
		}
	}
	failAll(tasks, fstx.Sync(files, dirs), func(t *task) bool { return t.Op != Remove })
}

func createParent(path string, umask fs.FileMode) error {
	err := disk.Mkdir(path, fs.ModePerm&^umask)
	if errors.Is(err, fs.ErrExist) {
		return nil // a concurrent call created it
	} else if err != nil {
		return err
	}
	info, err := disk.Lstat(path)
	if err != nil {
		return err
	}
	return disk.Chmod(path, getDirMode(umask)|info.Mode()&fs.ModeSetgid) // override the daemon's umask
}

func (t *task) createDirs() error {
	for _, e := range t.entries {
		if e.info.IsDir() {
			if err := disk.Mkdir(t.relocate(&e, t.staged), 0o700); err != nil {
				return err
			}
		}
	}
	return nil
}

// finishDirs sets the times and modes of directories, after their entries are written.
func (t *task) finishDirs() error {
	for _, e := range slices.Backward(t.entries) {
		if e.info.IsDir() {
			path := t.relocate(&e, t.staged)
			if err := errors.Join(disk.SetModTime(path, e.info.ModTime()), disk.Chmod(path, e.info.Mode())); err != nil {
				return err
			}
		}
	}
	return nil
}

func (t *task) copyEntry(e *entry) (err error) {
	path := t.relocate(e, t.staged)
	switch {
	case e.info.IsDir():
		return nil
	case e.info.Mode().IsRegular():
		err = copyFile(e, path)
	default:
		err = copyLink(e, path)
	}
	if err != nil {
		return err
	}
	return disk.SetModTime(path, e.info.ModTime())
}

func copyLink(e *entry, path string) error {
	target, err := disk.Readlink(e.path)
	if err != nil {
		return err
	} else if store.Hash([]byte(target)) != e.id {
		return newChangedError(e.path)
	}
	return disk.Symlink(target, path)
}

// copyFile copies in the kernel, which uses a reflink where the file system supports
// it, and then hashes the copy to verify it against e.id.
func copyFile(e *entry, path string) (err error) {
	source, info, err := disk.Open(e.path)
	if err != nil {
		return err
	}
	defer source.Close()
	if !isSameFile(info, e.info) {
		return newChangedError(e.path)
	}
	file, err := disk.Create(path, 0o600)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	if _, err := file.ReadFrom(io.LimitReader(source, info.Size())); err != nil {
		return err
	}
	if id, err := store.HashReader(io.NewSectionReader(file, 0, info.Size()), info.Size()); err != nil {
		return err
	} else if id != e.id {
		return api.Errorf(api.RevisionConflict, "the copy of %s differs from what the batch observed", e.path)
	}
	if err := file.CopyMetadata(source, info); err != nil {
		return err
	}
	return file.Chmod(info.Mode())
}

// removeStaged removes a staged copy, whose directories may be read-only.
func removeStaged(path string) error {
	info, err := disk.Lstat(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	if info.IsDir() {
		if err := disk.Chmod(path, 0o700); err != nil {
			return err
		}
		children, err := disk.ReadDir(path)
		for i := 0; i < len(children) && err == nil; i++ {
			err = removeStaged(filepath.Join(path, children[i].Name()))
		}
		if err != nil {
			return err
		}
	}
	return disk.Remove(path)
}
