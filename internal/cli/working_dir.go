package cli

import (
	"os"
	"path/filepath"
	"strings"

	"belay/api"
	"belay/internal/policy"
)

// getWorkingDir returns the working directory, even if it has been deleted: it falls back to /proc/self/cwd on
// Linux and to $PWD elsewhere.
func getWorkingDir() (string, error) {
	dir, err := os.Getwd()
	if err == nil {
		return dir, nil
	}
	linkTarget, _ := os.Readlink("/proc/self/cwd")
	for _, dir := range []string{strings.TrimSuffix(linkTarget, " (deleted)"), os.Getenv("PWD")} {
		if filepath.IsAbs(dir) {
			return dir, nil
		}
	}
	return "", api.Errorf(api.NotFound, "cannot determine the workspace: get working directory: %v", err).
		Next("Change to an existing directory, or pass --workspace.")
}

// findWorkingDir returns the working directory as a path beneath the root that contains it, so that a remote
// daemon can resolve it too. It returns "" if no root contains it.
func findWorkingDir(roots []string) string {
	dir, err := getWorkingDir()
	if err == nil {
		dir, err = policy.RealPath(dir)
	}
	if err != nil {
		return ""
	}
	for _, root := range roots {
		if resolved, err := policy.RealPath(root); err == nil {
			if relative, err := filepath.Rel(resolved, dir); err == nil && filepath.IsLocal(relative) {
				return filepath.Join(root, relative)
			}
		}
	}
	return ""
}
