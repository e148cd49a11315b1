package policy

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"

	"belay/internal/git/layout"
)

// maxSymlinks is Linux's limit on the symlinks in one path resolution.
const maxSymlinks = 40

// RealPath resolves an absolute path as the kernel does, symlinks before "..".
// Neither the path nor a symlink's target need exist: the result is where the file
// would be created. On macOS and Windows, where a file has many equivalent names,
// the existing prefix is returned in its canonical form.
func RealPath(path string) (string, error) {
	const separator = string(filepath.Separator)
	if err := validatePath(path); err != nil {
		return "", err
	}
	if hasNoSymlinks(path) {
		return filepath.Clean(path), nil
	}
	resolved, rest := splitRoot(filepath.FromSlash(path))
	for symlinkCount := 0; rest != ""; {
		var name string
		name, rest, _ = strings.Cut(rest, separator)
		next := filepath.Join(resolved, name)
		if name == "" || name == "." || name == ".." {
			resolved = next
			continue
		}
		target, err := readLink(next)
		switch {
		case err != nil:
			return "", err
		case target == "":
			resolved = next
			continue
		case symlinkCount == maxSymlinks:
			return "", &fs.PathError{Op: "resolve", Path: next, Err: syscall.ELOOP}
		case filepath.IsAbs(target):
			if err := validatePath(target); err != nil {
				return "", err
			}
			resolved, target = splitRoot(target)
		}
		symlinkCount++
		rest = target + separator + rest
	}
	return canonicalizePath(resolved)
}

// RealPathNoFollow is RealPath, but does not follow a symlink in the last component.
func RealPathNoFollow(path string) (string, error) {
	if err := validatePath(path); err != nil {
		return "", err
	}
	dir, name := filepath.Split(strings.TrimRight(filepath.FromSlash(path), string(filepath.Separator)))
	dir, err := RealPath(dir)
	if err != nil {
		return "", err
	}
	return canonicalizePath(filepath.Join(dir, name))
}

// FindRepository returns the real paths of the Git repository that contains dir.
func FindRepository(dir string) (layout.Repository, bool) { return layout.Find(dir, RealPath) }

func splitRoot(path string) (root, rest string) {
	volume := filepath.VolumeName(path)
	return volume + string(filepath.Separator), path[len(volume):]
}

// readLink returns "" if path is not a symlink. It ignores an Lstat error, because
// opening the path fails with the same error after the policy check.
func readLink(path string) (string, error) {
	info, err := os.Lstat(path)
	if err != nil || info.Mode()&(fs.ModeSymlink|fs.ModeIrregular) == 0 { // a junction is irregular
		return "", nil //nolint:nilerr // see above
	}
	target, err := os.Readlink(path)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.EINVAL) {
		return "", nil // replaced since Lstat, or an irregular file that is not a junction
	}
	return target, err
}

// IgnoresCase reports whether dir is case-insensitive. It tests an existing entry,
// and falls back to the operating system's default.
func IgnoresCase(dir string) bool {
	var names []string
	if file, err := os.Open(dir); err == nil {
		names, _ = file.Readdirnames(16)
		_ = file.Close()
	}
	for _, name := range names {
		for _, variant := range []string{strings.ToUpper(name), strings.ToLower(name)} {
			if variant != name && !slices.Contains(names, variant) {
				listed, listedErr := os.Lstat(filepath.Join(dir, name))
				found, foundErr := os.Lstat(filepath.Join(dir, variant))
				return listedErr == nil && foundErr == nil && os.SameFile(listed, found)
			}
		}
	}
	return runtime.GOOS == "darwin" || runtime.GOOS == "windows"
}
