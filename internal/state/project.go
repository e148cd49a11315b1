package state

import (
	"os"
	"path/filepath"
	"slices"

	"belay/internal/pathutil"
	"belay/internal/policy"
)

// Projects are the real paths of the directories that a client process can identify as agent-writable,
// without calling a daemon. A variable that points into them must not select a daemon or its settings.
type Projects []string

// FindProjects returns the projects that contain the absolute paths dirs, innermost first: each enclosing
// Git work tree, or else the directory itself. Like an implicit workspace, a project is never home or a file
// system root. It contains home only if it is a work tree.
func FindProjects(home string, dirs ...string) (projects Projects) {
	home = resolvePath(home)
	for _, dir := range dirs {
		dir = resolvePath(dir)
		count := len(projects)
		for ancestor := dir; ancestor != home && ancestor != filepath.Dir(ancestor); ancestor = filepath.Dir(ancestor) {
			if pathExists(filepath.Join(ancestor, ".git")) {
				projects = append(projects, ancestor)
			}
		}
		if len(projects) == count && !pathutil.Within(home, dir) {
			projects = append(projects, dir)
		}
	}
	return projects
}

// Contains reports whether the real path of path is in one of the projects.
func (p Projects) Contains(path string) bool { return pathutil.WithinAny(resolvePath(path), p) }

// IsAgentWritable reports whether path, or a symbolic link that leads to it, is in one of the projects or
// beneath a state directory, which has the temporary directories and caches of sessions.
func (p Projects) IsAgentWritable(path string) bool {
	path, err := filepath.Abs(path)
	if err != nil || pathutil.Within(path, "/proc") { // its links differ between the client and the daemon
		return true
	}
	if slices.ContainsFunc(listAncestors(path), p.Contains) {
		return true
	}
	// A config file may be beside the state directory's own files, so the search starts one level higher.
	return slices.ContainsFunc(listAncestors(filepath.Dir(filepath.Dir(resolvePath(path)))), func(dir string) bool {
		return pathExists(filepath.Join(dir, lockFile)) && pathExists(filepath.Join(dir, identityFile))
	})
}

// listAncestors returns path and its ancestors, except the root.
func listAncestors(path string) (ancestors []string) {
	for ; path != filepath.Dir(path); path = filepath.Dir(path) {
		ancestors = append(ancestors, path)
	}
	return ancestors
}

// resolvePath returns the real path of path, or path itself if it cannot be resolved.
func resolvePath(path string) string {
	if resolved, err := policy.RealPath(path); err == nil {
		return resolved
	}
	return path
}

func pathExists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}
