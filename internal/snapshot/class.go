package snapshot

import (
	"path/filepath"

	"belay/internal/disk"
	"belay/internal/fstree"
	"belay/internal/git/index"
	"belay/internal/history/store"
	"belay/internal/policy"
)

// An indexCache caches parsed Git indexes by path.
type indexCache map[string]cachedIndex

type cachedIndex struct {
	index.Index
	stat fstree.FileStat
}

// loadIndex returns the index of gitDir. A missing or unreadable index is treated as empty, which only
// lowers the class of its files.
func (t indexCache) loadIndex(gitDir string) index.Index {
	path := filepath.Join(gitDir, "index")
	info, err := disk.Lstat(path)
	if err != nil {
		delete(t, path)
		return index.Index{}
	}
	if stat := fstree.NewFileStat(info); t[path].stat != stat {
		parsed, _ := index.Load(func(name string) []byte {
			data, _, _ := disk.ReadFile(filepath.Join(gitDir, name), store.MaxObjectBytes)
			return data
		})
		t[path] = cachedIndex{parsed, stat}
	}
	return t[path].Index
}

// A classifier assigns classes to the entries of one source during one update. It must be called for a
// directory before its contents.
type classifier struct {
	*baseline
	source    source
	worktrees map[string]*worktree // by directory; nil outside any repository
}

type worktree struct {
	top   string
	index index.Index
}

func (b *baseline) newClassifier(s source) classifier {
	return classifier{b, s, map[string]*worktree{}}
}

// classifyEntry returns the class and groupLength of an entry.
func (c classifier) classifyEntry(path string, scanned fstree.Entry) (quotaClass, int32) {
	dir := filepath.Dir(path)
	parent := c.entries[dir]
	inGit := scanned.InGit || c.source.gitDir
	switch {
	case scanned.Path == "":
		return tracked, int32(len(path))
	case inGit && parent.class != ignored:
		return repository, int32(len(dir))
	case !inGit && c.isTracked(dir, path):
		return tracked, int32(len(dir))
	case !inGit && !scanned.Ignored:
		return untracked, int32(len(dir))
	case parent.class == ignored:
		return ignored, parent.groupLength
	}
	return ignored, int32(len(path))
}

func (c classifier) isTracked(dir, path string) bool {
	found := c.findWorktree(dir)
	if found == nil {
		return false
	}
	relative, err := filepath.Rel(found.top, path)
	return err == nil && found.index.Tracks(filepath.ToSlash(relative))
}

// findWorktree returns the innermost worktree that contains dir, or nil.
func (c classifier) findWorktree(dir string) *worktree {
	found, known := c.worktrees[dir]
	if known {
		return found
	}
	if _, err := disk.Lstat(filepath.Join(dir, ".git")); err != nil && dir != c.source.tree.Root() {
		found = c.findWorktree(filepath.Dir(dir))
	} else if repository, ok := policy.FindRepository(dir); ok {
		found = &worktree{repository.TopLevelDir, c.indexes.loadIndex(repository.GitDir)}
	}
	c.worktrees[dir] = found
	return found
}
