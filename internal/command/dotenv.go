package command

import (
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"belay/internal/call"
	"belay/internal/disk"
	"belay/internal/policy"
)

const (
	// maxDotenvFiles and maxSearchedDirs bound the result and the cost of findDotenvFiles.
	maxDotenvFiles  = 16
	maxSearchedDirs = 128
	// The search is repeated after minSearchInterval, or searchBackoffFactor times its duration if that is longer.
	minSearchInterval   = time.Second
	searchBackoffFactor = 500
)

// dotenvSecrets has the secrets that the .env files of a workspace have had since it was opened. A replaced secret
// may still be valid, and remain in a log.
type dotenvSecrets struct {
	byPath         map[string][]string
	paths          []string // the last result of findDotenvFiles
	nextSearchTime time.Time
}

// findDotenvFiles returns the .env files in root, and those of a monorepo's packages, up to two levels
// below it. It omits those for tests, whose values source code often repeats.
func findDotenvFiles(root string) []string {
	paths := []string{filepath.Join(root, ".env"), filepath.Join(root, ".env.local")}
	var packageDirs []string
	searchDir := func(dir string) {
		entries, _ := disk.ReadDir(dir) // an unreadable directory contributes no files
		for _, entry := range entries {
			if name := entry.Name(); isPackageDir(entry) && len(packageDirs) < maxSearchedDirs {
				packageDirs = append(packageDirs, filepath.Join(dir, name))
			} else if strings.HasPrefix(name, ".env") && policy.DependsOnContent(name) && !strings.Contains(name, "test") && !slices.Contains(paths, filepath.Join(dir, name)) {
				paths = append(paths, filepath.Join(dir, name))
			}
		}
	}
	searchDir(root)
	topLevelCount := len(packageDirs)
	for _, dir := range packageDirs[:topLevelCount] {
		searchDir(dir)
	}
	for _, dir := range packageDirs[topLevelCount:] {
		for _, name := range []string{".env", ".env.local"} {
			if _, err := disk.Lstat(filepath.Join(dir, name)); err == nil {
				paths = append(paths, filepath.Join(dir, name))
			}
		}
	}
	return paths[:min(len(paths), maxDotenvFiles)]
}

func isPackageDir(entry fs.DirEntry) bool {
	return entry.IsDir() && !strings.HasPrefix(entry.Name(), ".") && entry.Name() != "node_modules" && !strings.Contains(entry.Name(), "test")
}

// listDotenvSecretsLocked returns the secrets in the .env files of c's first root, unless c's file tools may read them.
// They can reach a response through a copy, Git's objects, or the log of a command that may read them.
func (cache *maskerCache) listDotenvSecretsLocked(c *call.Call) (secrets []string) {
	known := &cache.dotenv
	if startTime := time.Now(); startTime.After(known.nextSearchTime) {
		known.paths = findDotenvFiles(c.Workspace.Roots[0])
		known.nextSearchTime = time.Now().Add(max(minSearchInterval, searchBackoffFactor*time.Since(startTime)))
	}
	// Every call gets here, so a file and Git's objects are read only when it has changed.
	byName := *c.Policy
	byName.IsCommitted, byName.ContainsSecret = nil, func(string) bool { return true }
	for _, path := range known.paths {
		for _, value := range cache.loadSecretsLocked(path, c.Policy.IsCommitted) {
			if !slices.Contains(known.byPath[path], value) && !byName.CheckRead(path).Allowed() {
				known.add(path, value)
			}
		}
	}
	for _, path := range slices.Sorted(maps.Keys(known.byPath)) {
		if !byName.CheckRead(path).Allowed() {
			secrets = append(secrets, cache.removePlaceholdersLocked(slices.Clone(known.byPath[path]), filepath.Dir(path))...)
		}
	}
	return secrets
}

// add records a secret of the file at path. At a limit, it drops the file's oldest secret, or the files that are gone.
func (d *dotenvSecrets) add(path, value string) {
	if d.byPath == nil {
		d.byPath = map[string][]string{}
	}
	if len(d.byPath) >= 2*maxDotenvFiles {
		maps.DeleteFunc(d.byPath, func(other string, _ []string) bool { return !slices.Contains(d.paths, other) })
	}
	values := d.byPath[path]
	d.byPath[path] = append(values[max(0, len(values)+1-2*maxSecretsPerFile):], value)
}

// removePlaceholdersLocked removes from secrets the values that a template in dir has too.
func (cache *maskerCache) removePlaceholdersLocked(secrets []string, dir string) []string {
	for _, name := range []string{".env.example", ".env.sample", ".env.template"} {
		if len(secrets) > 0 {
			placeholders := cache.loadSecretsLocked(filepath.Join(dir, name), nil)
			secrets = slices.DeleteFunc(secrets, func(value string) bool { return slices.Contains(placeholders, value) })
		}
	}
	return secrets
}
