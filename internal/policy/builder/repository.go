package builder

import (
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"belay/internal/disk"
	gitconfig "belay/internal/git/config"
	"belay/internal/pathutil"
	"belay/internal/state"
	"belay/internal/workspace"
)

const (
	repositoryFile    = "repository.json"
	repositoryVersion = 1
	cachesDirName     = "caches"
	maxGitConfigBytes = 1 << 20
)

// A repositoryRecord identifies a workspace's repository. It is written once, because a command can change a remote.
type repositoryRecord struct {
	Version int `json:"version"`
	// Key is equal for the worktrees and clones of one repository. It is empty outside a repository.
	Key    string   `json:"key"`
	GitDir string   `json:"git_dir"`
	Roots  []string `json:"roots"`

	dir string // the workspace's directory in the state directory
}

// A repositoryIndex finds the workspaces that share grants and caches. The zero value is ready for use.
type repositoryIndex struct {
	mu      sync.Mutex // guards records
	records []repositoryRecord
}

// registerWorkspace returns the key of w's repository, and the directory of the caches that w shares.
func (x *repositoryIndex) registerWorkspace(w *workspace.Workspace, gitDirs []string) (key, cachesDir string) {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.records = loadRepositoryRecords(filepath.Dir(w.Dir))
	index := slices.IndexFunc(x.records, func(record repositoryRecord) bool { return record.dir == w.Dir })
	if index < 0 {
		index = len(x.records)
		x.records = append(x.records, newRepositoryRecord(w, gitDirs, x.records))
		if err := state.WriteJSON(filepath.Join(w.Dir, repositoryFile), x.records[index]); err != nil {
			slog.Warn("the workspace shares no grants or caches with its clones", "error", err)
			x.records[index].Key = ""
		}
	}
	key = x.records[index].Key
	for _, record := range x.records {
		if dir := filepath.Join(record.dir, cachesDirName); key != "" && record.Key == key && PathExists(dir) {
			return key, dir
		}
	}
	cachesDir = filepath.Join(w.Dir, cachesDirName)
	_ = os.Mkdir(cachesDir, 0o700) // it attracts later clones; on failure, they get their own
	return key, cachesDir
}

// listWorkspaces returns the ids of the workspaces whose repository has key.
func (x *repositoryIndex) listWorkspaces(key string) (ids []string) {
	x.mu.Lock()
	defer x.mu.Unlock()
	for _, record := range x.records {
		if key != "" && record.Key == key {
			ids = append(ids, filepath.Base(record.dir))
		}
	}
	return ids
}

func loadRepositoryRecords(workspacesDir string) (records []repositoryRecord) {
	entries, _ := os.ReadDir(workspacesDir) // without the list, nothing is shared
	for _, entry := range entries {
		record := repositoryRecord{dir: filepath.Join(workspacesDir, entry.Name())}
		if err := state.ReadJSON(filepath.Join(record.dir, repositoryFile), repositoryVersion, &record); err == nil {
			records = append(records, record)
		} else if !errors.Is(err, fs.ErrNotExist) {
			records = append(records, repositoryRecord{dir: record.dir}) // never replace an unreadable record
		}
	}
	return records
}

func newRepositoryRecord(w *workspace.Workspace, gitDirs []string, others []repositoryRecord) repositoryRecord {
	record := repositoryRecord{Version: repositoryVersion, Roots: w.Roots, dir: w.Dir}
	if len(gitDirs) != 1 || len(w.Roots) != 1 {
		return record
	}
	record.GitDir, record.Key = gitDirs[0], gitDirs[0]
	if index := slices.IndexFunc(others, func(other repositoryRecord) bool { return other.GitDir == record.GitDir }); index >= 0 {
		record.Key = others[index].Key
		return record
	}
	// A command may have created a repository inside another workspace, with any remote.
	if slices.ContainsFunc(others, func(other repositoryRecord) bool { return pathutil.WithinAny(record.GitDir, other.Roots) }) {
		return record
	}
	content, _, _ := disk.ReadFile(filepath.Join(record.GitDir, "config"), maxGitConfigBytes) // no file, no remote
	settings, _ := gitconfig.ParseStrict(content)
	for _, setting := range settings {
		if setting.Section == "remote" && setting.Subsection == "origin" && setting.Key == "url" {
			record.Key = normalizeRemote(setting.Value, record.GitDir, others)
		}
	}
	return record
}

// normalizeRemote returns the same key for the HTTPS, SSH and scp-like URLs of one repository, and for a local
// clone the key of its source. See "Git URLs" in git-clone(1).
func normalizeRemote(url, gitDir string, others []repositoryRecord) string {
	url = strings.TrimSuffix(strings.TrimPrefix(url, "file://"), "/")
	if filepath.IsAbs(url) {
		source := filepath.Clean(url)
		if PathExists(filepath.Join(source, ".git")) {
			source = filepath.Join(source, ".git")
		}
		if index := slices.IndexFunc(others, func(other repositoryRecord) bool { return other.GitDir == source }); index >= 0 {
			return others[index].Key
		}
		return source
	}
	_, location, hasScheme := strings.Cut(url, "://")
	if !hasScheme {
		if !strings.Contains(url, ":") {
			return gitDir // a relative path
		}
		location = strings.Replace(url, ":", "/", 1)
	}
	authority, path, _ := strings.Cut(location, "/")
	return strings.ToLower(authority[strings.LastIndexByte(authority, '@')+1:]) + "/" + strings.TrimSuffix(path, ".git")
}
