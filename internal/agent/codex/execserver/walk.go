package execserver

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// walkOptions bound fs/walk, with which Codex finds skills. See WalkOptions in codex-rs/file-system/src/lib.rs.
type walkOptions struct {
	MaxDepth                int  `json:"maxDepth"`
	MaxDirectories          int  `json:"maxDirectories"`
	MaxEntries              int  `json:"maxEntries"`
	FollowDirectorySymlinks bool `json:"followDirectorySymlinks"`
	PruneHiddenDirectories  bool `json:"pruneHiddenDirectories"`
}

type walkEntry struct {
	Path fileURI `json:"path"`
	// Kind is directory or file.
	Kind string `json:"kind"`
}

type walkError struct {
	Path    fileURI `json:"path"`
	Message string  `json:"message"`
}

type walkResult struct {
	Entries   []walkEntry `json:"entries"`
	Errors    []walkError `json:"errors"`
	Truncated bool        `json:"truncated"`
}

// walkTree lists the descendants of root breadth first. It enters each real directory once.
func walkTree(root string, options walkOptions) walkResult {
	type pendingDir struct {
		path  string
		depth int
	}
	result := walkResult{Entries: []walkEntry{}, Errors: []walkError{}}
	visited := map[string]bool{}
	entryCount := 0
	for queue := []pendingDir{{root, 0}}; len(queue) > 0; queue = queue[1:] {
		dir := queue[0]
		realPath, _ := filepath.EvalSymlinks(dir.path) // os.ReadDir reports the same error
		if visited[realPath] {
			continue
		}
		if len(visited) >= options.MaxDirectories {
			result.Truncated = true
			return result
		}
		visited[realPath] = true
		children, err := os.ReadDir(dir.path)
		if err != nil {
			result.Errors = append(result.Errors, walkError{fileURI(dir.path), err.Error()})
		}
		for _, child := range children {
			entryCount++
			if entryCount > options.MaxEntries {
				result.Truncated = true
				return result
			}
			path := filepath.Join(dir.path, child.Name())
			if child.Type().IsRegular() {
				result.Entries = append(result.Entries, walkEntry{fileURI(path), "file"})
			} else if child.IsDir() || options.FollowDirectorySymlinks && isDirectorySymlink(path, child) {
				result.Entries = append(result.Entries, walkEntry{fileURI(path), "directory"})
				if dir.depth < options.MaxDepth && (!options.PruneHiddenDirectories || !strings.HasPrefix(child.Name(), ".")) {
					queue = append(queue, pendingDir{path, dir.depth + 1})
				}
			}
		}
	}
	return result
}

func isDirectorySymlink(path string, entry fs.DirEntry) bool {
	if entry.Type()&fs.ModeSymlink == 0 {
		return false
	}
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}
