// Package fstx applies a set of file changes atomically.
//
// A caller locks paths with a [LockTable], plans changes on an [Overlay], makes
// them durable in a log of its own, and writes them with an [Applier]. After a
// failure or a crash, [Inspect] determines whether they were all applied, and
// [RollBack] reverts those that were.
package fstx

import (
	"errors"
	"io"
	"io/fs"
	"iter"
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"belay/internal/cores"
	"belay/internal/disk"
	"belay/internal/history/store"
	"belay/internal/parallel"
)

// Blobs provides file contents by ID.
type Blobs interface {
	// Has reports whether the blob is available.
	Has(id store.ID) bool
	// Copy writes the blob to a.
	Copy(w io.Writer, id store.ID) error
	// RestoreLink creates path as a hard link to the blob's file, if that is possible.
	RestoreLink(id store.ID, path string) bool
}

// minWorkers exceeds the core count of a small machine, since workers mostly wait for I/O.
const minWorkers = 8

// GetWorkerCount returns the number of goroutines to use for file I/O.
func GetWorkerCount() int { return max(minWorkers, cores.Count()) }

// ownerAccess is the permission that a directory needs while its entries change.
const ownerAccess = 0o700

// An Applier writes one set of changes to disk. Everything that can fail for lack of
// space comes first: directories are created, and new contents are written and synced
// under temporary names. Only then are paths removed and replaced.
type Applier struct {
	blobs Blobs
	tag   string
	// changes are sorted by path, so a directory precedes its entries. A change's index
	// is part of its temporary file's name. A change with no path is a placeholder.
	changes []Change
	// Observed, if set, returns a path's stat data from when the changes were planned.
	Observed func(path string) fs.FileInfo
	// Unnamed, if set, has the content of the only file that is written, and becomes that file.
	Unnamed *disk.UnnamedFile
	// restoreTimes, if set, returns the modification time to give each new file.
	restoreTimes func(path string) fs.FileInfo

	linkLeaders map[int]int // from findLinkLeaders
	bulk        bool
	staged      []bool
	touched     []bool
}

// NewApplier returns an Applier whose temporary file names contain tag.
func NewApplier(blobs Blobs, tag string, changes []Change) *Applier {
	return &Applier{
		blobs: blobs, tag: tag, changes: changes,
		linkLeaders: findLinkLeaders(changes),
		bulk:        useBulkSync(len(changes)),
		staged:      make([]bool, len(changes)), touched: make([]bool, len(changes)),
	}
}

func (a *Applier) getTemporaryPath(i int) string {
	return filepath.Join(filepath.Dir(a.changes[i].Path), disk.FormatTemporaryName(a.tag+"-"+strconv.Itoa(i)))
}

// Touched returns the changes that Apply made, completely or partly.
func (a *Applier) Touched() (touched []Change) {
	for i, change := range a.changes {
		if a.touched[i] {
			touched = append(touched, change)
		}
	}
	return touched
}

// Apply makes the changes durably. If it fails, pass [Applier.Touched] to [RollBack].
func (a *Applier) Apply() error {
	if err := a.forEach(a.prepareDir); err != nil {
		return err
	}
	for _, followers := range [...]bool{false, true} {
		err := parallel.For(len(a.changes), GetWorkerCount(), func(i int) error {
			if _, isFollower := a.linkLeaders[i]; isFollower != followers {
				return nil
			}
			return a.stageContents(i)
		})
		if err != nil {
			return err
		}
	}
	if a.bulk && slices.Contains(a.staged, true) {
		if err := a.syncDirs(); err != nil {
			return err
		}
	}
	if err := parallel.For(len(a.changes), GetWorkerCount(), a.removeFile); err != nil {
		return err
	}
	if err := a.forEachBackward(a.removeDir); err != nil {
		return err
	}
	if err := parallel.For(len(a.changes), GetWorkerCount(), a.replace); err != nil {
		return err
	}
	if err := a.forEachBackward(a.setMode); err != nil {
		return err
	}
	if slices.ContainsFunc(a.changes, Change.IsMove) {
		// Directories must be synced under their paths from before the moves.
		if err := a.syncDirs(); err != nil {
			return err
		}
		if err := a.applyMoves(); err != nil {
			return err
		}
	}
	return a.syncDirs()
}

func (a *Applier) forEach(fn func(int, Change) error) error {
	return a.iterate(slices.All(a.changes), fn)
}

func (a *Applier) forEachBackward(fn func(int, Change) error) error {
	return a.iterate(slices.Backward(a.changes), fn)
}

func (a *Applier) iterate(changes iter.Seq2[int, Change], fn func(int, Change) error) error {
	for i, change := range changes {
		if change.Path != "" && !change.IsMove() {
			if err := fn(i, change); err != nil {
				return err
			}
		}
	}
	return nil
}

// prepareDir creates a directory, or grants ownerAccess to an existing one until
// setMode.
func (a *Applier) prepareDir(i int, change Change) error {
	switch {
	case change.Before.IsDir() && change.Before.Mode&ownerAccess != ownerAccess:
		return a.markTouched(i, disk.Chmod(change.Path, (change.Before.Mode|ownerAccess).FileMode()))
	case change.Before.IsDir() || !change.After.IsDir():
		return nil
	case change.Before.Exists():
		if err := a.unlink(i, change.Path); err != nil {
			return err
		}
	}
	err := disk.Mkdir(change.Path, (change.After.Mode | ownerAccess).FileMode())
	if errors.Is(err, fs.ErrExist) {
		if info, statErr := disk.Lstat(change.Path); statErr == nil && info.IsDir() {
			return nil // a concurrent call created the directory
		}
	}
	return a.markTouched(i, err)
}

func (a *Applier) markTouched(i int, err error) error {
	a.touched[i] = a.touched[i] || err == nil
	return err
}

// needsStaging is false for a mode change that chmod can make. A file with other hard
// links is replaced instead, because chmod would affect them too.
func (a *Applier) needsStaging(change Change) bool {
	if !change.After.HasBlob() || change.IsMove() || change.Before == change.After {
		return false
	}
	if !change.Before.HasSameContent(change.After) {
		return true
	}
	info, err := disk.Lstat(change.Path)
	if err != nil {
		return false
	}
	_, _, links := disk.GetInode(info)
	return links > 1 && a.blobs.Has(change.After.ID)
}

func (a *Applier) stageContents(i int) error {
	change := a.changes[i]
	a.staged[i] = a.needsStaging(change)
	if !a.staged[i] {
		return nil
	}
	if change.After.IsLink() {
		var target strings.Builder
		if err := a.blobs.Copy(&target, change.After.ID); err != nil {
			return err
		}
		if err := disk.Symlink(target.String(), a.getTemporaryPath(i)); err != nil {
			return err
		}
		return a.restoreModTime(a.getTemporaryPath(i), change)
	}
	if a.Unnamed != nil {
		if err := a.Unnamed.Link(a.getTemporaryPath(i)); err != nil {
			return err
		}
		return a.finishFile(a.Unnamed.File, change)
	}
	if a.stageLink(i) {
		return nil
	}
	file, err := disk.Create(a.getTemporaryPath(i), 0o600)
	if err == nil {
		err = errors.Join(a.writeContent(file, change), file.Close())
	}
	// Report the destination path instead of the temporary one.
	if failure, ok := errors.AsType[*fs.PathError](err); ok && failure.Path == a.getTemporaryPath(i) {
		failure.Op, failure.Path = "write", change.Path
		return failure
	}
	return err
}

func (a *Applier) writeContent(file *disk.File, change Change) error {
	if err := a.copyBlob(file, change); err != nil {
		return err
	}
	return a.finishFile(file, change)
}

// finishFile sets the attributes of a staged file, and syncs it.
func (a *Applier) finishFile(file *disk.File, change Change) error {
	if change.Before.IsFile() {
		old, info, err := disk.OpenWithAccess(change.Path)
		if isNotExist(err) {
			return NewConcurrentChangeError(change.Path)
		} else if err != nil {
			return err
		}
		if err := errors.Join(file.CopyMetadata(old, info), old.Close()); err != nil {
			return err
		}
	}
	if change.RestoredMetadata != nil {
		if err := file.SetXattrs(change.RestoredMetadata.Xattrs); err != nil {
			return err
		}
	}
	if err := file.Chmod(change.After.Mode.FileMode()); err != nil {
		return err
	}
	if err := a.restoreModTime(file.Name(), change); err != nil {
		return err
	}
	if a.bulk {
		return nil
	}
	return file.Sync()
}

// checkUnchanged stats path again just before it is replaced or removed, in case a
// process that takes no locks has written to it.
func (a *Applier) checkUnchanged(path string) error {
	if a.Observed == nil || a.Observed(path) == nil {
		return nil
	}
	same, err := isUnchanged(path, a.Observed(path))
	if err == nil && !same {
		return NewConcurrentChangeError(path)
	}
	return err
}

func (a *Applier) unlink(i int, path string) error {
	if err := a.checkUnchanged(path); err != nil {
		return err
	}
	return a.markTouched(i, disk.Remove(path))
}

func (a *Applier) removeFile(i int) error {
	if change := a.changes[i]; change.Before.Exists() && !change.Before.IsDir() && !change.After.Exists() {
		return a.unlink(i, change.Path)
	}
	return nil
}

func (a *Applier) removeDir(i int, change Change) error {
	if !change.Before.IsDir() || change.After.IsDir() {
		return nil
	}
	err := a.markTouched(i, disk.Remove(change.Path))
	if !change.After.Exists() && (errors.Is(err, syscall.ENOTEMPTY) || errors.Is(err, fs.ErrNotExist)) {
		return nil // a concurrent call added an entry or removed the directory
	}
	return err
}

func (a *Applier) replace(i int) error {
	change := a.changes[i]
	if !a.staged[i] {
		return nil
	}
	if change.Before.Exists() && !change.Before.IsDir() {
		if err := a.checkUnchanged(change.Path); err != nil {
			return err
		}
		err := disk.Rename(a.getTemporaryPath(i), change.Path)
		if errors.Is(err, syscall.EBUSY) && change.Before.IsFile() && change.After.IsFile() {
			a.touched[i] = true
			return disk.OverwriteMountPoint(a.getTemporaryPath(i), change.Path)
		}
		return a.markTouched(i, err)
	}
	err := a.markTouched(i, disk.RenameNoReplace(a.getTemporaryPath(i), change.Path))
	if errors.Is(err, fs.ErrExist) {
		return NewConcurrentChangeError(change.Path)
	}
	return err
}

func (a *Applier) setMode(i int, change Change) error {
	differs := change.Before.Mode != change.After.Mode
	dir := change.After.IsDir() && (differs || a.touched[i])
	file := change.After.IsFile() && differs && !a.staged[i]
	if !dir && !file {
		return nil
	}
	if err := a.markTouched(i, disk.Chmod(change.Path, change.After.Mode.FileMode())); err != nil || a.bulk || dir {
		return err
	}
	return disk.Sync(change.Path)
}

func (a *Applier) applyMoves() error {
	for i, change := range a.changes {
		if change.IsMove() {
			if err := a.markTouched(i, disk.RenameNoReplace(change.From, change.Path)); err != nil {
				return err
			}
		}
	}
	return nil
}

// syncDirs makes the entries of every affected directory durable.
func (a *Applier) syncDirs() error {
	dirs := map[string]bool{}
	for _, change := range a.changes {
		if change.Path != "" {
			dirs[filepath.Dir(change.Path)] = true
		}
		if change.IsMove() {
			dirs[filepath.Dir(change.From)] = true
		} else if change.After.IsDir() {
			dirs[change.Path] = true
		}
	}
	syncer := newDirSyncer(a.bulk)
	for _, dir := range slices.Backward(slices.Sorted(maps.Keys(dirs))) {
		err := syncer.sync(dir)
		// A directory without read permission cannot be opened for fsync.
		if err != nil && !isNotExist(err) && !errors.Is(err, fs.ErrPermission) {
			return err
		}
	}
	return nil
}

// removeTemporaryFiles durably removes the files staged by a failed Apply.
func (a *Applier) removeTemporaryFiles() error {
	removed := false
	for i, change := range a.changes {
		if !change.After.HasBlob() && !change.Before.HasBlob() {
			continue
		}
		if _, err := disk.Lstat(a.getTemporaryPath(i)); isNotExist(err) {
			continue
		}
		if err := disk.Remove(a.getTemporaryPath(i)); err != nil && !isNotExist(err) {
			return err
		}
		removed = true
	}
	if removed {
		return a.syncDirs()
	}
	return nil
}
