package policy

import (
	"errors"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

func validatePath(string) error { return nil }

// canonicalizePath returns path unchanged. Bounds.FoldCase handles case-insensitive directories.
func canonicalizePath(path string) (string, error) { return path, nil }

// hasNoSymlinks reports whether the existing prefix of path has no symlink, with one lookup instead of one for each
// component. It returns false if that is undecidable: ".." can lead from a missing directory back to a symlink.
func hasNoSymlinks(path string) bool {
	if !filepath.IsAbs(path) || strings.Contains(path, "..") {
		return false
	}
	fd, err := unix.Openat2(unix.AT_FDCWD, path, &unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS})
	if err == nil {
		_ = unix.Close(fd) // an O_PATH descriptor has nothing to flush
	}
	return err == nil || errors.Is(err, unix.ENOENT)
}
