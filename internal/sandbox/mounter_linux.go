package sandbox

import (
	"encoding/gob"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"belay/api"
	"belay/internal/disk"
	"belay/internal/pathutil"
)

// mounterName is the argv[0] with which this binary runs as the mounter: one process for each daemon, which owns the
// overlays and assembles the view of HOME once. Each command gets a copy of that mount tree.
const mounterName = "belay-mounter"

// stagingDir is where the mounter assembles mounts. It exists on every system and is never a source.
const stagingDir = "/dev/pts"

const (
	// maxMountTrees limits the mount trees of one command.
	maxMountTrees = 96
	// maxMountViews limits the views that the mounter retains.
	maxMountViews = 16
)

// A mountRequest requests from the mounter a detached copy of each tree of Entries.
type mountRequest struct {
	Entries []mountEntry
	// MountPoints are directories to create, on which the command's init process mounts others.
	MountPoints []string
}

// A mounterClient is the daemon's connection to its mounter. The zero value is ready for use.
type mounterClient struct {
	mu      sync.Mutex // guards process
	process *launcherClient
}

// cloneTrees returns a descriptor of a detached mount for each of listTreeRoots(request.Entries).
func (c *mounterClient) cloneTrees(request *mountRequest) ([]*os.File, error) {
	process, err := c.getProcess()
	if err != nil {
		return nil, err
	}
	socket, err := process.sendRequest(request)
	if err != nil {
		return nil, err
	}
	defer unix.Close(socket)
	m, fds, _, err := receiveMessage(socket)
	if err != nil {
		return nil, fmt.Errorf("the mounter did not respond: %w", err)
	} else if m.kind == messageFailed {
		return nil, api.Errorf(api.SandboxUnavailable, "cannot mount the toolchains: %s", m.getOperation())
	}
	trees := make([]*os.File, len(fds))
	for i, fd := range fds {
		trees[i] = os.NewFile(uintptr(fd), "mount")
	}
	return trees, nil
}

func (c *mounterClient) getProcess() (_ *launcherClient, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.process == nil || c.process.closeIfExited() {
		// overlayfs accesses the layers with the capabilities of the process that mounted it.
		attributes := newNamespaceAttributes(0, unix.CAP_SYS_ADMIN, unix.CAP_DAC_OVERRIDE, unix.CAP_FOWNER, unix.CAP_CHOWN)
		c.process, err = startHelper(mounterName, attributes, nil)
	}
	return c.process, err
}

// A mounter is the process that owns the overlays. One upper layer must not be mounted twice, and all
// sessions of a repository share it, so a daemon has one mounter. It exits with the daemon.
type mounter struct {
	views []*mountView // the most recently used is last
	// overlays maps an entry to a descriptor of its overlay's root, which stays mounted.
	overlays  map[mountEntry]int
	nextIndex int
}

// A mountView is the assembled mounts for a list of entries.
type mountView struct {
	entries []mountEntry
	// trees maps the path of each outermost entry to its mount point in stagingDir.
	trees map[string]string
	roots []string
}

func runMounter() error {
	if err := unix.Mount("staging", stagingDir, "tmpfs", 0, "mode=700"); err != nil {
		return os.NewSyscallError("mount "+stagingDir, err)
	}
	if err := unix.Dup3(2, 1, 0); err != nil { // EOF on stdout signals readiness
		return err
	}
	m := &mounter{overlays: map[mountEntry]int{}}
	for requests := gob.NewDecoder(os.Stdin); ; {
		var request mountRequest
		if err := requests.Decode(&request); err != nil {
			return err
		}
		_, fds, _, err := receiveMessage(controlSocket)
		if err != nil || len(fds) == 0 {
			return err
		}
		trees, err := m.cloneTrees(&request)
		if err == nil {
			err = sendFDs(fds[0], trees...)
		}
		if err != nil {
			sendFailure(fds[0], err)
		}
		closeAll(append(trees, fds[0]))
	}
}

func (m *mounter) cloneTrees(request *mountRequest) (trees []int, err error) {
	v, err := m.getView(request.Entries)
	if err != nil {
		return nil, err
	}
	for _, path := range request.MountPoints {
		if staged := v.findStaged(path); staged != "" {
			_ = disk.MkdirAllUnsynced(staged, 0o700) // the init process reports a missing mount point
		}
	}
	for _, entry := range v.entries {
		if overlay, found := m.overlays[entry]; found {
			dropDentries(overlay)
		}
	}
	for _, root := range v.roots {
		tree, err := unix.OpenTree(unix.AT_FDCWD, v.trees[root], unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_RECURSIVE)
		if err != nil {
			return trees, os.NewSyscallError("open_tree "+root, err)
		}
		trees = append(trees, tree)
		if slices.ContainsFunc(v.entries, func(entry mountEntry) bool { return entry.Path == root && entry.Kind == mountEmpty }) {
			if err := setReadOnly(tree, 0); err != nil {
				return trees, err
			}
		}
	}
	return trees, nil
}

// dropDentries makes an overlay expose what the owner has installed since its last lookups. The
// kernel shrinks the dentry cache of a file system whenever it is reconfigured.
func dropDentries(overlay int) {
	if context, err := unix.Fspick(overlay, "", unix.FSPICK_EMPTY_PATH|unix.FSPICK_CLOEXEC); err == nil {
		_ = unix.FsconfigReconfigure(context) // on failure, the command may download a package again
		_ = unix.Close(context)
	}
}

// getView returns the view for entries, and assembles it unless an intact one exists.
func (m *mounter) getView(entries []mountEntry) (*mountView, error) {
	if index := slices.IndexFunc(m.views, func(v *mountView) bool { return slices.Equal(v.entries, entries) }); index >= 0 {
		v := m.views[index]
		m.views = slices.Delete(m.views, index, index+1)
		if v.isIntact() {
			m.views = append(m.views, v)
			return v, nil
		}
		v.unmount()
	}
	if len(m.views) == maxMountViews {
		m.views[0].unmount()
		m.views = m.views[1:]
	}
	v := &mountView{entries: entries, roots: listTreeRoots(entries), trees: map[string]string{}}
	if len(v.roots) > maxMountTrees {
		return nil, fmt.Errorf("%d mount trees exceed the maximum of %d", len(v.roots), maxMountTrees)
	}
	for _, root := range v.roots {
		v.trees[root] = m.newStagingPath()
	}
	for _, entry := range entries {
		// An entry that the host has just removed stays inaccessible. A missing layer would expose the host's directory.
		if err := m.mountEntry(entry, v.findStaged(entry.Path)); err != nil && entry.Kind != mountHost && entry.Kind != mountSymlink {
			v.unmount()
			return nil, fmt.Errorf("%s: %w", entry.Path, err)
		}
	}
	m.views = append(m.views, v)
	return v, nil
}

func (m *mounter) newStagingPath() string {
	m.nextIndex++
	return stagingDir + "/" + strconv.Itoa(m.nextIndex)
}

// findStaged returns the path in stagingDir that a command sees as path, or "".
func (v *mountView) findStaged(path string) string {
	for _, root := range v.roots {
		if pathutil.Within(path, root) {
			return v.trees[root] + path[len(root):]
		}
	}
	return ""
}

// isIntact reports whether the nested mounts are in place. Renaming or removing a mount point's
// directory from another mount namespace moves or detaches the mount.
func (v *mountView) isIntact() bool {
	for _, entry := range v.entries {
		if entry.Kind == mountSymlink || entry.Kind == mountEmpty {
			continue
		}
		var stat unix.Statx_t
		err := unix.Statx(unix.AT_FDCWD, v.findStaged(entry.Path), unix.AT_SYMLINK_NOFOLLOW|unix.AT_STATX_DONT_SYNC, 0, &stat)
		if err != nil || stat.Attributes&unix.STATX_ATTR_MOUNT_ROOT == 0 {
			return false
		}
	}
	return true
}

// unmount releases the view. Running commands keep their copies.
func (v *mountView) unmount() {
	for _, staged := range v.trees {
		_ = unix.Unmount(staged, unix.MNT_DETACH) // it is not mounted if assembling the view failed
		_ = os.Remove(staged)
	}
}

// mountEntry creates entry at target. It follows no symlinks, because commands can modify the layers.
func (m *mounter) mountEntry(entry mountEntry, target string) error {
	if err := disk.MkdirAllUnsynced(filepath.Dir(target), 0o700); err != nil {
		return err
	}
	if entry.Kind == mountSymlink {
		return disk.Symlink(entry.Content, target)
	}
	tree, err := m.createMount(entry)
	if err != nil {
		return err
	}
	defer unix.Close(tree)
	return attachMount(tree, target)
}

// createMount returns a detached mount for entry.
func (m *mounter) createMount(entry mountEntry) (int, error) {
	switch entry.Kind {
	case mountEmpty:
		return createFileSystem("tmpfs", "mode", "700")
	case mountContent:
		source := m.newStagingPath()
		if err := os.WriteFile(source, []byte(entry.Content), 0o600); err != nil {
			return -1, err
		}
		return cloneMount(source, true)
	case mountOverlay:
		if overlay, err := m.getOverlay(entry); err == nil {
			return unix.OpenTree(overlay, "", unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_EMPTY_PATH)
		}
		// The state directory's file system cannot be an upper layer, or the host's directory contains a mount.
		if entry.IsInstallation {
			return cloneMount(entry.Path, true)
		}
		return cloneMount(entry.Layer, false)
	case mountLayer:
		return cloneMount(entry.Layer, false)
	}
	return cloneMount(entry.Path, true)
}

// getOverlay returns a descriptor of the overlay for entry, and mounts it on first use.
func (m *mounter) getOverlay(entry mountEntry) (int, error) {
	if overlay, found := m.overlays[entry]; found {
		return overlay, nil
	}
	workDir := entry.Layer + ".work"
	if err := disk.MkdirAllUnsynced(workDir, 0o700); err != nil {
		return -1, err
	}
	// Without these features, overlayfs tolerates changes to the lower layer.
	options := []string{"userxattr", "", "index", "off", "metacopy", "off", "xino", "off"}
	for option, path := range map[string]string{"lowerdir": entry.Path, "upperdir": entry.Layer, "workdir": workDir} {
		fd, err := openNoSymlinks(path)
		if err != nil {
			return -1, err
		}
		defer unix.Close(fd)
		options = append(options, option, "/proc/self/fd/"+strconv.Itoa(fd))
	}
	overlay, err := createFileSystem("overlay", options...)
	if err != nil {
		return -1, err
	}
	_ = os.Chmod(workDir+"/work", 0o700) // with mode 0, the owner could not remove the layer
	// overlayfs mounts read-only if it cannot use workDir.
	var stat unix.Statfs_t
	if err = unix.Fstatfs(overlay, &stat); err == nil && stat.Flags&unix.ST_RDONLY != 0 {
		err = unix.EROFS
	}
	if err == nil {
		err = attachMount(overlay, m.newStagingPath())
	}
	if err != nil {
		return -1, errors.Join(err, unix.Close(overlay))
	}
	m.overlays[entry] = overlay
	return overlay, nil
}

// createFileSystem returns a detached mount. options alternates names and values; a flag has an empty value.
func createFileSystem(fsType string, options ...string) (int, error) {
	context, err := unix.Fsopen(fsType, unix.FSOPEN_CLOEXEC)
	if err != nil {
		return -1, os.NewSyscallError("fsopen "+fsType, err)
	}
	defer unix.Close(context)
	for option := range slices.Chunk(options, 2) {
		if option[1] == "" {
			err = unix.FsconfigSetFlag(context, option[0])
		} else {
			err = unix.FsconfigSetString(context, option[0], option[1])
		}
		if err != nil {
			return -1, os.NewSyscallError("fsconfig "+option[0], err)
		}
	}
	if err := unix.FsconfigCreate(context); err != nil {
		return -1, os.NewSyscallError("fsconfig", err)
	}
	return unix.Fsmount(context, unix.FSMOUNT_CLOEXEC, unix.MOUNT_ATTR_NOSUID|unix.MOUNT_ATTR_NODEV)
}

func openNoSymlinks(path string) (int, error) {
	return unix.Openat2(unix.AT_FDCWD, path, &unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS})
}

// cloneMount returns a detached bind mount of source, with the mounts beneath it.
func cloneMount(source string, readOnly bool) (int, error) {
	fd, err := openNoSymlinks(source)
	if err != nil {
		return -1, err
	}
	defer unix.Close(fd)
	tree, err := unix.OpenTree(fd, "", unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_RECURSIVE|unix.AT_EMPTY_PATH)
	if err != nil || !readOnly {
		return tree, err
	}
	if err := setReadOnly(tree, unix.AT_RECURSIVE); err != nil {
		return -1, errors.Join(err, unix.Close(tree))
	}
	return tree, nil
}

func setReadOnly(tree int, flags uint) error {
	return os.NewSyscallError("mount_setattr", unix.MountSetattr(tree, "", flags|unix.AT_EMPTY_PATH, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY}))
}

// attachMount mounts tree on target. It creates target, or replaces what a command has put there in a layer.
func attachMount(tree int, target string) error {
	var stat unix.Stat_t
	if err := unix.Fstat(tree, &stat); err != nil {
		return err
	}
	needsDir := stat.Mode&unix.S_IFMT == unix.S_IFDIR
	if info, err := disk.Lstat(target); err != nil || info.IsDir() != needsDir || !info.IsDir() && !info.Mode().IsRegular() {
		if err := createMountPoint(target, needsDir); err != nil {
			return err
		}
	}
	fd, err := openNoSymlinks(target)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	return os.NewSyscallError("move_mount", unix.MoveMount(tree, "", fd, "", unix.MOVE_MOUNT_F_EMPTY_PATH|unix.MOVE_MOUNT_T_EMPTY_PATH))
}

func createMountPoint(path string, needsDir bool) error {
	if err := disk.RemoveAll(path); err != nil && !errors.Is(err, syscall.ENOENT) {
		return err
	}
	if needsDir {
		return disk.Mkdir(path, 0o700)
	}
	file, err := disk.Create(path, 0o600)
	if err != nil {
		return err
	}
	return file.Close()
}
