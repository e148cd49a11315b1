package policy

import (
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

func validatePath(string) error { return nil }

// canonicalizePath returns the stored form of the existing prefix of a path that
// has no symlinks. That normalizes letter case, Unicode composition, and the alias
// that each directory has under /System/Volumes/Data.
func canonicalizePath(path string) (string, error) {
	parent, name := filepath.Dir(path), filepath.Base(path)
	if parent == path {
		return path, nil
	}
	if info, err := os.Lstat(path); err == nil {
		// For a file with several hard links, F_GETPATH may return any of them.
		if info.IsDir() || info.Mode().IsRegular() && info.Sys().(*syscall.Stat_t).Nlink == 1 {
			if canonical, err := getKernelPath(path); err == nil {
				return canonical, nil
			}
		}
		name = findEntryName(parent, name, info)
	}
	parent, err := canonicalizePath(parent)
	return filepath.Join(parent, name), err
}

func getKernelPath(path string) (string, error) {
	fd, err := unix.Open(path, unix.O_EVTONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return "", err
	}
	defer unix.Close(fd)
	// libc is the only stable system call interface, and FcntlInt takes the address as an integer.
	buffer := new([unix.PathMax]byte)
	var pinner runtime.Pinner
	pinner.Pin(buffer)
	defer pinner.Unpin()
	if _, err := unix.FcntlInt(uintptr(fd), unix.F_GETPATH, int(uintptr(unsafe.Pointer(buffer)))); err != nil {
		return "", err
	}
	return unix.ByteSliceToString(buffer[:]), nil
}

// findEntryName returns the stored name of the entry in dir that name resolves to.
func findEntryName(dir, name string, found fs.FileInfo) string {
	entries, _ := os.ReadDir(dir) // if dir is unreadable, name is returned unchanged
	listed, folded := name, foldName(name)
	for _, entry := range entries {
		if entry.Name() == name {
			return name
		}
		if foldName(entry.Name()) == folded {
			if info, err := entry.Info(); err == nil && os.SameFile(info, found) {
				listed = entry.Name()
			}
		}
	}
	return listed
}

// hasNoSymlinks returns false, so that RealPath checks each component.
func hasNoSymlinks(string) bool { return false }
