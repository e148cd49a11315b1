package sandbox

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"

	"belay/internal/disk"
)

// mountConfig describes a command's mount namespace: the host's tree, read-only except for Writable, with the session's
// temp directory on /tmp. The broker makes every change through these mounts, so the kernel enforces them too.
type mountConfig struct {
	Writable []string
	// Readable and Listable are from listReadRules.
	Readable, Listable []string
	// TempDir is the directory to mount on /tmp. It is empty if the workspace contains /tmp.
	TempDir string
	// HostTmpEntries names the entries of the host's /tmp that remain visible.
	HostTmpEntries []string
	// PrivateShm selects the session's /dev/shm. It is false if the workspace is in the host's.
	PrivateShm bool
	// Trees lists the mount points of the mounter's trees. MaskedHome is one of them, or empty.
	Trees      []string
	MaskedHome string
}

// newMountConfig computes the mounts for c, and creates their mount points in the session's temp directory.
func newMountConfig(c *Command) (mountConfig, error) {
	r := c.Policy
	m := mountConfig{Writable: listWritableDirs(r)}
	m.PrivateShm = !slices.ContainsFunc(slices.Concat(m.Writable, r.Roots), func(dir string) bool { return r.Contains("/dev/shm", dir) })
	needed := slices.Concat(r.Sandbox().ReadablePaths(), r.Sandbox().WritablePaths(), r.Roots, r.GitDirs, r.BoundDirs, c.Home.listPaths(), []string{c.Dir, c.getenv("HOME"), c.Argv[0]}, filepath.SplitList(c.getenv("PATH")))
	if slices.ContainsFunc(slices.Concat(m.Writable, r.Roots), func(dir string) bool { return r.Contains(dir, "/tmp") }) {
		return m, nil
	}
	m.TempDir = r.TempDir
	for _, path := range needed {
		rest, ok := strings.CutPrefix(filepath.Clean(path), "/tmp/")
		top, _, _ := strings.Cut(rest, "/")
		if !ok || slices.Contains(m.HostTmpEntries, top) {
			continue
		}
		if info, err := disk.Lstat("/tmp/" + top); err != nil || !info.IsDir() {
			continue
		}
		if err := disk.Mkdir(filepath.Join(r.TempDir, top), 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
			return m, err
		}
		m.HostTmpEntries = append(m.HostTmpEntries, top)
	}
	return m, nil
}

// addSteps appends the mount calls to p. It follows no symlinks, since other commands can modify the paths concurrently.
func (m mountConfig) addSteps(p *plan, trees []int) {
	open := func(path string) stepResult {
		how := &unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS}
		return p.add("open "+path, unix.SYS_OPENAT2, unix.AT_FDCWD, path, how, int(unsafe.Sizeof(*how)))
	}
	type bind struct {
		tree   stepResult
		target string
	}
	cloneDir := func(source, target string) bind {
		const flags = unix.OPEN_TREE_CLONE | unix.OPEN_TREE_CLOEXEC | unix.AT_RECURSIVE | unix.AT_EMPTY_PATH
		return bind{p.add("clone the mount of "+source, unix.SYS_OPEN_TREE, open(source), "", flags), target}
	}

	writable := m.Writable
	if m.PrivateShm {
		writable = append(writable, listShmDirs()...)
	} else {
		p.add("unmount /dev/shm", unix.SYS_UMOUNT2, "/dev/shm", unix.MNT_DETACH)
	}
	// A cloned mount retains the flags that its source had when it was cloned.
	var tmpBinds, writableBinds []bind
	if m.TempDir != "" {
		tmpBinds = append(tmpBinds, cloneDir(m.TempDir, "/tmp"))
	}
	if !slices.Contains(m.Writable, "/") {
		for _, dir := range writable {
			writableBinds = append(writableBinds, cloneDir(dir, dir))
		}
		readOnly := &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY}
		p.add("make the root read-only", unix.SYS_MOUNT_SETATTR, unix.AT_FDCWD, "/", unix.AT_RECURSIVE, readOnly, int(unsafe.Sizeof(*readOnly)))
	}
	for _, top := range m.HostTmpEntries {
		tmpBinds = append(tmpBinds, cloneDir("/tmp/"+top, "/tmp/"+top))
	}
	// The writable directories go on the masked home directory, and the other trees on the writable directories.
	var homeBinds, treeBinds []bind
	for i, target := range m.Trees {
		b := bind{stepResult{new(int32(trees[i]))}, target}
		if target == m.MaskedHome {
			homeBinds = append(homeBinds, b)
		} else {
			treeBinds = append(treeBinds, b)
		}
	}
	for _, b := range slices.Concat(tmpBinds, homeBinds, writableBinds, treeBinds) {
		p.add("mount "+b.target, unix.SYS_MOVE_MOUNT, b.tree, "", open(b.target), "", unix.MOVE_MOUNT_F_EMPTY_PATH|unix.MOVE_MOUNT_T_EMPTY_PATH)
	}
	p.add("mount /proc", unix.SYS_MOUNT, "proc", "/proc", "proc", unix.MS_NOSUID|unix.MS_NODEV|unix.MS_NOEXEC, 0)
}

// listShmDirs returns /dev/shm if it is a directory, and nil otherwise.
func listShmDirs() []string {
	if info, err := os.Lstat("/dev/shm"); err != nil || !info.IsDir() {
		return nil
	}
	return []string{"/dev/shm"}
}

// setupNamespaces mounts /dev/shm and brings up the loopback in the launcher's namespaces.
func setupNamespaces() error {
	for _, dir := range listShmDirs() {
		if err := unix.Mount("shm", dir, "tmpfs", unix.MS_NOSUID|unix.MS_NODEV, "mode=1777"); err != nil {
			return os.NewSyscallError("mount "+dir, err)
		}
	}
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return os.NewSyscallError("socket", err)
	}
	defer unix.Close(fd)
	loopback, _ := unix.NewIfreq("lo") // fails only if the name is too long
	loopback.SetUint16(unix.IFF_UP)
	if err := unix.IoctlIfreq(fd, unix.SIOCSIFFLAGS, loopback); err != nil {
		return os.NewSyscallError("bring up the loopback", err)
	}
	// Yarn 1 warns that the machine is offline if it has no address except 127.0.0.1 and ::1.
	alias, _ := unix.NewIfreq("lo:0")
	_ = alias.SetInet4Addr([]byte{127, 0, 0, 2}) // fails only if the length is not 4
	return os.NewSyscallError("add an address to the loopback", unix.IoctlIfreq(fd, unix.SIOCSIFADDR, alias))
}
