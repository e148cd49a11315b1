package broker

import (
	"errors"
	"path"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"belay/internal/pathutil"
)

// A mountView opens real paths in the command's mount namespace. It follows no symlinks, so it opens what was checked.
type mountView struct {
	rootFD int
	// tmpFD is the session's temp directory where it is mounted on /tmp, or -1.
	tmpFD          int
	tempDir        string
	hostTmpEntries []string
	layeredDirs    []string
	// layerPrefix is a path in the cache directory that does not exist.
	layerPrefix string
	// grantedPaths were granted after the command had started, so its mounts hide them or are read-only.
	grantedPaths []string
}

func (v *mountView) attach(c Command) (err error) {
	*v = mountView{rootFD: c.Root, tmpFD: -1, tempDir: c.Policy.TempDir, hostTmpEntries: c.HostTmpEntries}
	v.layeredDirs, v.layerPrefix = c.LayeredDirs, c.Policy.CacheDir+"/.layer"
	if c.PrivateTmp {
		v.tmpFD, err = v.open("/tmp", unix.O_PATH, 0)
	}
	return err
}

func (v *mountView) close() {
	_ = unix.Close(v.rootFD)
	_ = unix.Close(v.tmpFD)
}

// cutTmpPrefix returns viewPath without its /tmp prefix, if viewPath is in the session's temp directory.
func (v *mountView) cutTmpPrefix(viewPath string) (rest string, ok bool) {
	if v.tmpFD < 0 || !pathutil.Within(viewPath, "/tmp") {
		return "", false
	}
	rest = viewPath[len("/tmp"):]
	top, _, _ := strings.Cut(strings.TrimPrefix(rest, "/"), "/")
	return rest, !slices.Contains(v.hostTmpEntries, top)
}

// toHostPath converts viewPath to the path that the policy checks. A path in a layered directory is not the
// host's file of that name, so it maps into the cache directory.
func (v *mountView) toHostPath(viewPath string) string {
	if v.isLayered(viewPath) {
		return v.layerPrefix + viewPath
	}
	if rest, ok := v.cutTmpPrefix(viewPath); ok {
		return v.tempDir + rest
	}
	return viewPath
}

func (v *mountView) isLayered(viewPath string) bool {
	return pathutil.WithinAny(viewPath, v.layeredDirs)
}

func (v *mountView) open(viewPath string, flags, mode int) (int, error) {
	how := unix.OpenHow{Flags: uint64(flags | unix.O_CLOEXEC), Mode: uint64(mode), Resolve: unix.RESOLVE_NO_SYMLINKS}
	if rest, ok := v.cutTmpPrefix(viewPath); ok {
		// A renamed mount point must not be treated as part of the temp directory.
		how.Resolve |= unix.RESOLVE_NO_XDEV
		return unix.Openat2(v.tmpFD, "."+rest, &how)
	}
	if (flags&unix.O_DIRECTORY == 0 || flags&(unix.O_PATH|unix.O_ACCMODE) != 0) && v.isGranted(viewPath) {
		return openOnHost(viewPath, &how)
	}
	return unix.Openat2(v.rootFD, "."+viewPath, &how)
}

// openOnHost opens hostPath outside the command's mounts. The descriptor of a directory would lead the command out of
// them, so it is opened only with O_PATH, which the broker never returns to the command.
func openOnHost(hostPath string, how *unix.OpenHow) (int, error) {
	fd, err := unix.Openat2(unix.AT_FDCWD, hostPath, how)
	var stat unix.Stat_t
	if err == nil && how.Flags&unix.O_PATH == 0 && (unix.Fstat(fd, &stat) != nil || stat.Mode&unix.S_IFMT == unix.S_IFDIR) {
		_ = unix.Close(fd)
		return 0, unix.EISDIR
	}
	return fd, err
}

// addGrantedPath makes accesses at and beneath hostPath bypass the command's mounts.
func (v *mountView) addGrantedPath(hostPath string) {
	v.grantedPaths = append(v.grantedPaths, hostPath)
}

func (v *mountView) isGranted(viewPath string) bool {
	return pathutil.WithinAny(viewPath, v.grantedPaths) && !v.isLayered(viewPath)
}

// openParentDir opens the directory in which the entry viewPath can be changed.
func (v *mountView) openParentDir(viewPath string) (int, error) {
	if v.isGranted(viewPath) {
		return openOnHost(path.Dir(viewPath), &unix.OpenHow{Flags: unix.O_PATH | unix.O_DIRECTORY | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS})
	}
	return v.open(path.Dir(viewPath), unix.O_PATH|unix.O_DIRECTORY, 0)
}

// stat stats viewPath without following a final symlink.
func (v *mountView) stat(viewPath string, stat *unix.Stat_t) error {
	fd, err := v.open(viewPath, unix.O_PATH|unix.O_NOFOLLOW, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	return unix.Fstat(fd, stat)
}

// withParentDir calls change with a descriptor of viewPath's parent directory and its base name.
func (v *mountView) withParentDir(viewPath string, change func(dir int, name string) error) error {
	dir, err := v.openParentDir(viewPath)
	if err != nil {
		return err
	}
	defer unix.Close(dir)
	name := path.Base(viewPath)
	if name == "/" {
		return unix.EBUSY
	}
	return change(dir, name)
}

// formatFDPath returns a path that refers to the daemon's descriptor fd, for system calls that take only paths.
func formatFDPath(fd int) string { return "/proc/self/fd/" + strconv.Itoa(fd) }

func isMissing(err error) bool { return errors.Is(err, unix.ENOENT) }
