package disk

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// CanSyncFileSystem reports whether this OS supports [SyncFileSystem].
const CanSyncFileSystem = true

const (
	nonblockingFlag   = unix.O_NONBLOCK | unix.O_NOCTTY
	directoryOnlyFlag = unix.O_DIRECTORY
)

// hasOpenat2 is false before Linux 5.6 and under the seccomp filters of older container runtimes.
var hasOpenat2 = sync.OnceValue(func() bool {
	fd, err := unix.Openat2(unix.AT_FDCWD, "/", &unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC})
	return err == nil && unix.Close(fd) == nil
})

func openDescriptor(path string, flag int, perm fs.FileMode) (fd int, err error) {
	if !filepath.IsAbs(path) {
		return -1, unix.EINVAL
	}
	flag |= unix.O_CLOEXEC | unix.O_NOFOLLOW
	var mode uint32
	if flag&unix.O_CREAT != 0 {
		mode = toPermissionBits(perm)
	}
	err = retryOnEINTR(func() error {
		if !hasOpenat2() {
			fd, err = openByComponents(path, flag, mode)
			return err
		}
		how := unix.OpenHow{Flags: uint64(flag), Mode: uint64(mode), Resolve: unix.RESOLVE_NO_SYMLINKS}
		fd, err = unix.Openat2(unix.AT_FDCWD, path, &how)
		return err
	})
	return fd, err
}

// openByComponents emulates openat2 with RESOLVE_NO_SYMLINKS, with one openat per component.
func openByComponents(path string, flag int, mode uint32) (int, error) {
	const step = unix.O_PATH | unix.O_NOFOLLOW | unix.O_CLOEXEC
	parent, name := filepath.Split(path)
	if name == "" {
		name = "."
	}
	dir, err := unix.Open("/", step, 0)
	if err != nil {
		return -1, err
	}
	defer func() { _ = unix.Close(dir) }()
	for component := range strings.FieldsFuncSeq(parent, func(r rune) bool { return r == '/' }) {
		next, err := unix.Openat(dir, component, step, 0)
		if err != nil {
			return -1, err
		}
		_ = unix.Close(dir)
		dir = next
		var stat unix.Stat_t
		if err := unix.Fstat(dir, &stat); err != nil {
			return -1, err
		}
		if stat.Mode&unix.S_IFMT == unix.S_IFLNK {
			return -1, unix.ELOOP
		}
	}
	return unix.Openat(dir, name, flag, mode)
}

func retryOnEINTR(call func() error) error {
	for {
		if err := call(); !errors.Is(err, unix.EINTR) {
			return err
		}
	}
}

func wrapPathError(op, path string, err error) error {
	if err == nil {
		return nil
	}
	if errors.Is(err, unix.ELOOP) {
		err = ErrLink
	}
	return &fs.PathError{Op: op, Path: path, Err: err}
}

func toPermissionBits(mode fs.FileMode) uint32 { return ToUnixMode(mode) &^ unix.S_IFMT }

// withParentFD runs call with a descriptor of path's parent directory and path's base name.
func withParentFD(path string, call func(dir int, name string) error) error {
	dir, err := openDescriptor(filepath.Dir(path)+"/.", unix.O_PATH|unix.O_DIRECTORY, 0)
	if err != nil {
		return err
	}
	defer unix.Close(dir)
	return retryOnEINTR(func() error { return call(dir, filepath.Base(path)) })
}

func withParentFDs(from, to string, call func(fromDir int, fromName string, toDir int, toName string) error) error {
	return withParentFD(from, func(fromDir int, fromName string) error {
		if filepath.Dir(from) == filepath.Dir(to) {
			return call(fromDir, fromName, fromDir, filepath.Base(to))
		}
		return withParentFD(to, func(toDir int, toName string) error {
			return call(fromDir, fromName, toDir, toName)
		})
	})
}

func open(path string, flag int, perm fs.FileMode) (*os.File, error) {
	fd, err := openDescriptor(path, flag, perm)
	if err != nil {
		return nil, wrapPathError("open", path, err)
	}
	return os.NewFile(uintptr(fd), path), nil
}

func lstat(path string) (fs.FileInfo, error) {
	file, err := open(path, unix.O_PATH, 0)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return file.Stat()
}

func readlink(path string) (target string, err error) {
	err = withParentFD(path, func(dir int, name string) error {
		var buffer [unix.PathMax]byte
		n, err := unix.Readlinkat(dir, name, buffer[:])
		target = string(buffer[:max(n, 0)])
		return err
	})
	return target, wrapPathError("readlink", path, err)
}

func mkdir(path string, perm fs.FileMode) error {
	return wrapPathError("mkdir", path, withParentFD(path, func(dir int, name string) error {
		return unix.Mkdirat(dir, name, toPermissionBits(perm))
	}))
}

func remove(path string) error {
	return wrapPathError("remove", path, withParentFD(path, func(dir int, name string) error {
		err := unix.Unlinkat(dir, name, 0)
		if errors.Is(err, unix.EISDIR) {
			return unix.Unlinkat(dir, name, unix.AT_REMOVEDIR)
		}
		return err
	}))
}

func rename(from, to string) error {
	return wrapPathError("rename", to, withParentFDs(from, to, unix.Renameat))
}

func renameNoReplace(from, to string) error {
	err := withParentFDs(from, to, func(fromDir int, fromName string, toDir int, toName string) error {
		return unix.Renameat2(fromDir, fromName, toDir, toName, unix.RENAME_NOREPLACE)
	})
	if errors.Is(err, unix.EINVAL) || errors.Is(err, unix.ENOSYS) { // NFS and some FUSE mounts lack the flag
		return renameIfAbsent(from, to)
	}
	return wrapPathError("rename", to, err)
}

func symlink(target, path string) error {
	return wrapPathError("symlink", path, withParentFD(path, func(dir int, name string) error {
		return unix.Symlinkat(target, dir, name)
	}))
}

func link(from, to string) error {
	return wrapPathError("link", to, withParentFDs(from, to, func(fromDir int, fromName string, toDir int, toName string) error {
		return unix.Linkat(fromDir, fromName, toDir, toName, 0)
	}))
}

// chmod uses /proc/self/fd, because fchmodat cannot reject symlinks before Linux 6.6 and opening the
// file for fchmod needs read permission.
func chmod(path string, mode fs.FileMode) error {
	file, err := open(path, unix.O_PATH, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	if info, err := file.Stat(); err != nil {
		return err
	} else if info.Mode()&fs.ModeSymlink != 0 {
		return wrapPathError("chmod", path, ErrLink)
	}
	return wrapPathError("chmod", path, unix.Chmod("/proc/self/fd/"+strconv.Itoa(int(file.Fd())), toPermissionBits(mode)))
}

func setModTime(path string, modified time.Time) error {
	return wrapPathError("utimes", path, withParentFD(path, func(dir int, name string) error {
		at, err := unix.TimeToTimespec(modified)
		if err != nil {
			return err
		}
		return unix.UtimesNanoAt(dir, name, []unix.Timespec{{Nsec: unix.UTIME_OMIT}, at}, unix.AT_SYMLINK_NOFOLLOW)
	}))
}

func withDirFD(op, path string, call func(fd int) error) error {
	dir, err := openDescriptor(path, unix.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return wrapPathError(op, path, err)
	}
	defer unix.Close(dir)
	return wrapPathError(op, path, retryOnEINTR(func() error { return call(dir) }))
}

func syncDir(path string) error {
	err := withDirFD("sync", path, unix.Fsync)
	if errors.Is(err, unix.EINVAL) { // the file system does not support fsync on a directory
		return nil
	}
	return err
}

func syncFileSystem(path string) error { return withDirFD("syncfs", path, unix.Syncfs) }

// syncData uses SyscallConn so that, like Sync, it is safe to call concurrently with Close.
func syncData(file *os.File) error {
	conn, err := file.SyscallConn()
	if err != nil {
		return err
	}
	closed := conn.Control(func(fd uintptr) { err = retryOnEINTR(func() error { return unix.Fdatasync(int(fd)) }) })
	return wrapPathError("sync", file.Name(), errors.Join(closed, err))
}

// GetChangeTime returns the ctime in info, in Unix nanoseconds.
func GetChangeTime(info fs.FileInfo) int64 { return info.Sys().(*syscall.Stat_t).Ctim.Nano() }
