package fstree

import (
	"os"
	"path/filepath"
	"slices"
	"time"

	"belay/internal/disk"
	"belay/internal/git/ignore"
)

// A repository is an [ignore.Repository] with the stat data of its input files,
// which are not watched. The root has one even outside a Git worktree.
type repository struct {
	*ignore.Repository
	inputs []inputFile
}

// An inputFile is a path on which a repository depends.
type inputFile struct {
	path string
	stat FileStat // zero if path does not exist
	racy bool
}

func loadRepository(absDir, dir string) *repository {
	r := new(repository)
	r.Repository = ignore.Load(absDir, dir, r.readInput)
	return r
}

func (r *repository) isStale() bool {
	return slices.ContainsFunc(r.inputs, func(f inputFile) bool { return f.racy || statPath(f.path) != f.stat })
}

// readInput records path in r.inputs and returns its content, or nil on failure.
// Like Git it follows symlinks, which dotfile managers commonly create.
func (r *repository) readInput(path string, maxSize int64) []byte {
	now := time.Now()
	stat := statPath(path)
	r.inputs = append(r.inputs, inputFile{path, stat, stat.IsRacy(now)})
	if stat.Size == 0 {
		return nil
	}
	resolved, err := filepath.EvalSymlinks(path)
	if err != nil {
		return nil
	}
	data, _, _ := disk.ReadFile(resolved, maxSize)
	return data
}

func statPath(path string) FileStat {
	info, err := os.Stat(path)
	if err != nil {
		return FileStat{}
	}
	return NewFileStat(info)
}
