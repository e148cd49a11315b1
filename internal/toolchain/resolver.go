package toolchain

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"belay/internal/pathutil"
)

// maxSymlinks is Linux's limit on the symlinks in one path resolution.
const maxSymlinks = 40

// A resolver resolves symlinks, and records what its results depend on.
type resolver struct {
	// untrusted lists the directories that commands can write. A symlink in one is never followed.
	untrusted []string
	infos     map[string]fs.FileInfo // nil for a missing path
	symlinks  map[string]string
	// modTimes has the directories in which a new entry would change a result.
	modTimes map[string]time.Time
}

func newResolver(untrusted []string) *resolver {
	return &resolver{untrusted: untrusted, infos: map[string]fs.FileInfo{}, symlinks: map[string]string{}, modTimes: map[string]time.Time{}}
}

func (r *resolver) isUntrusted(path string) bool { return pathutil.WithinAny(path, r.untrusted) }

// lstat returns nil if the real path does not exist.
func (r *resolver) lstat(path string) fs.FileInfo {
	info, cached := r.infos[path]
	if cached {
		return info
	}
	parent := filepath.Dir(path)
	if parent == path || r.lstat(parent) != nil {
		info, _ = os.Lstat(path) // an inaccessible path counts as missing
	}
	r.infos[path] = info
	if info == nil {
		r.watchDir(parent)
	}
	return info
}

func (r *resolver) watchDir(dir string) {
	if info := r.infos[dir]; info != nil {
		r.modTimes[dir] = info.ModTime()
	}
}

// resolve returns the real path for an absolute path, which need not exist. It returns "" if there is none.
func (r *resolver) resolve(path string) string {
	const separator = string(filepath.Separator)
	if !filepath.IsAbs(path) {
		return ""
	}
	resolved, rest := "", path
	for symlinkCount := 0; rest != ""; {
		if filepath.IsAbs(rest) {
			volume := filepath.VolumeName(rest)
			resolved, rest = volume+separator, rest[len(volume):]
		}
		name, after, _ := strings.Cut(filepath.FromSlash(rest), separator)
		next := filepath.Join(resolved, name)
		rest = strings.TrimLeft(after, separator)
		if info := r.lstat(next); info == nil || info.Mode().Type() != fs.ModeSymlink {
			resolved = next
			continue
		}
		target, err := os.Readlink(next)
		symlinkCount++
		if err != nil || symlinkCount > maxSymlinks || r.isUntrusted(resolved) {
			return ""
		}
		r.symlinks[next] = target
		rest = target + separator + rest
	}
	return resolved
}

// glob returns the paths that match pattern in the real directory dir.
func (r *resolver) glob(dir, pattern string) []string {
	if !strings.ContainsAny(pattern, "*[") {
		if path := filepath.Join(dir, pattern); r.lstat(path) != nil {
			return []string{path}
		}
		return nil
	}
	if r.lstat(dir) == nil {
		return nil
	}
	r.watchDir(dir)
	matches, _ := fs.Glob(os.DirFS(dir), pattern) // the table's patterns are valid
	for i, match := range matches {
		matches[i] = filepath.Join(dir, match)
	}
	return matches
}
