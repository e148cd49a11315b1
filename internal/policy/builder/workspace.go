package builder

import (
	"errors"
	"io"
	"io/fs"
	"log/slog"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"belay/internal/disk"
	"belay/internal/git/layout"
	"belay/internal/git/object"
	"belay/internal/git/refs"
	"belay/internal/pathutil"
	"belay/internal/policy"
	"belay/internal/secret"
	"belay/internal/state"
	"belay/internal/text"
	"belay/internal/workspace"
)

const (
	firstCommitsFile    = "first-commits.json"
	firstCommitsVersion = 1
	// maxCachedPaths bounds the memory that a command can consume by probing file names.
	maxCachedPaths  = 4096
	maxScannedBytes = 1 << 20
	// maxComparedBytes bounds the guesses at a secret line that a command can put in one commit.
	maxComparedBytes = 16 << 10
)

// WorkspaceInfo is the state of a workspace when it was opened. It is not
// reloaded while a command can run, so that no command can extend a policy by changing the workspace.
type WorkspaceInfo struct {
	// GitDirs are the common git dirs of the roots.
	GitDirs   []string
	workTrees []string
	// repositoryKey and cachesDir are from repositoryIndex.register.
	repositoryKey, cachesDir string
	foldCase                 bool
	committed                *committedFiles
}

// WorkspaceInfo returns the WorkspaceInfo of w. Loading it may sync a file, which blocks only the calls in w.
func (b *Builder) WorkspaceInfo(w *workspace.Workspace) *WorkspaceInfo {
	load, found := b.workspaces.Load(w)
	if !found {
		load, _ = b.workspaces.LoadOrStore(w, sync.OnceValue(func() *WorkspaceInfo {
			w.OnClose(func() { b.workspaces.Delete(w) })
			info := loadWorkspaceInfo(w, b.options.Dirs.Home)
			info.repositoryKey, info.cachesDir = b.repositories.registerWorkspace(w, info.GitDirs)
			return info
		}))
	}
	return load.(func() *WorkspaceInfo)()
}

func loadWorkspaceInfo(w *workspace.Workspace, home string) *WorkspaceInfo {
	info := &WorkspaceInfo{foldCase: slices.ContainsFunc(w.Roots, policy.IgnoresCase), committed: new(committedFiles)}
	for _, root := range w.Roots {
		if repository, found := policy.FindRepository(root); found {
			head, _ := refs.Resolve(repository.GitDir, repository.CommonDir, "HEAD") // empty before the first commit
			info.GitDirs = append(info.GitDirs, repository.CommonDir)
			// Git reads the whole work tree, also from a subdirectory. A repository of dotfiles must not expose the home directory.
			if !pathutil.Within(home, repository.TopLevelDir) {
				info.workTrees = append(info.workTrees, repository.TopLevelDir)
			}
			info.committed.checkouts = append(info.committed.checkouts, checkout{repository: repository, head: head})
		}
	}
	if err := info.committed.loadFirstHeads(filepath.Join(w.Dir, firstCommitsFile)); err != nil {
		slog.Warn("committed .env files and keys are readable only while unchanged", "error", err)
	}
	return info
}

// A checkout is a repository of a workspace.
type checkout struct {
	repository layout.Repository
	// head is HEAD when this daemon opened the workspace, and firstHead when any daemon first did.
	head, firstHead string
}

// committedFiles identifies the files that match a secret pattern but are part of the project.
// A command can commit any name, and each daemon reads HEAD again. So a file that is not in
// firstHead qualifies only while its content equals the committed blob, which is not secret.
// A file without a secret also qualifies if it is in firstHead, or adds only plain settings to its blob in the current HEAD.
type committedFiles struct {
	checkouts []checkout

	mu    sync.Mutex // guards cache
	cache map[string]committedBlob
}

// loadFirstHeads reads each checkout's firstHead from path, which it creates if necessary.
func (f *committedFiles) loadFirstHeads(path string) error {
	stored := struct {
		Version int      `json:"version"`
		Commits []string `json:"commits"`
	}{Version: firstCommitsVersion}
	for _, c := range f.checkouts {
		stored.Commits = append(stored.Commits, c.head)
	}
	err := state.ReadJSON(path, firstCommitsVersion, &stored)
	if errors.Is(err, fs.ErrNotExist) {
		err = state.WriteJSON(path, stored)
	}
	if err != nil {
		return err
	}
	for i := range min(len(f.checkouts), len(stored.Commits)) {
		f.checkouts[i].firstHead = stored.Commits[i]
	}
	return nil
}

// A committedBlob is the version of a file in a checkout's head. The zero value means that there is none.
type committedBlob struct {
	id          string
	inFirstHead bool
}

func (f *committedFiles) contains(path string) bool {
	blob := f.findBlob(path)
	return hasContentOfBlob(path, blob.id) || (blob.inFirstHead || addsOnlyPlainSettings(path)) && !containsSecret(path)
}

// hasContentOfBlob is false if id is "".
func hasContentOfBlob(path, id string) bool {
	if id == "" {
		return false
	}
	data, _, err := disk.ReadFile(path, text.MaxFileBytes)
	return err == nil && object.HasID(id, "blob", data)
}

// addsOnlyPlainSettings reports whether the file at path is in the current HEAD of the innermost repository around
// it, and each of its lines is either committed or cannot be a secret.
func addsOnlyPlainSettings(path string) bool {
	repository, found := policy.FindRepository(filepath.Dir(path))
	if !found {
		return false
	}
	head, _ := refs.Resolve(repository.GitDir, repository.CommonDir, "HEAD") // empty before the first commit
	id := lookupBlob(repository, head, path)
	if id == "" || hasContentOfBlob(path, id) {
		return id != ""
	}
	current, _, err := disk.ReadFile(path, maxComparedBytes)
	_, committed, readErr := object.Open(repository.CommonDir).Read(id)
	if err != nil || readErr != nil || len(committed) > maxComparedBytes {
		return false
	}
	committedLines := strings.Split(strings.ReplaceAll(string(committed), "\r", ""), "\n")
	for line := range strings.Lines(string(current)) {
		if line = strings.TrimRight(line, "\r\n"); !slices.Contains(committedLines, line) && !secret.IsPlainSetting(line) {
			return false
		}
	}
	return true
}

// findBlob caches only what the commits determine, never the content of the file.
func (f *committedFiles) findBlob(path string) committedBlob {
	f.mu.Lock()
	defer f.mu.Unlock()
	blob, cached := f.cache[path]
	if cached {
		return blob
	}
	for _, c := range f.checkouts {
		if blob.id = lookupBlob(c.repository, c.head, path); blob.id != "" {
			blob.inFirstHead = lookupBlob(c.repository, c.firstHead, path) != ""
			break
		}
	}
	if f.cache == nil || len(f.cache) == maxCachedPaths {
		f.cache = map[string]committedBlob{}
	}
	f.cache[path] = blob
	return blob
}

// containsSecret reports whether the first maxScannedBytes of the regular file path contain a secret.
func containsSecret(path string) bool {
	file, _, err := disk.Open(path)
	if err != nil {
		return errors.Is(err, fs.ErrPermission) // a command could change the mode after this check
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, maxScannedBytes))
	return err != nil || secret.IsKeyFileContent(string(data))
}

// isStoredInGit reports whether the innermost repository around path has a blob with the file's content. A command
// cannot add that blob without reading the file.
func isStoredInGit(path string) bool {
	repository, found := policy.FindRepository(filepath.Dir(path))
	if !found {
		return false
	}
	data, _, err := disk.ReadFile(path, maxScannedBytes)
	return err == nil && object.Open(repository.CommonDir).HasBlob(data)
}

// lookupBlob returns the object id of a real path in commit, or "". It follows the commit's gitlink into a submodule.
func lookupBlob(repository layout.Repository, commit, path string) string {
	if !pathutil.Within(path, repository.TopLevelDir) {
		return ""
	}
	inner, found := policy.FindRepository(filepath.Dir(path))
	if found && len(inner.TopLevelDir) > len(repository.TopLevelDir) {
		repository, commit = inner, lookupBlob(repository, commit, inner.TopLevelDir)
	}
	relative, _ := filepath.Rel(repository.TopLevelDir, path)
	entry, _ := object.Open(repository.CommonDir).Lookup(commit, filepath.ToSlash(relative))
	return entry.ID
}
