package fstree

import (
	"bytes"
	"encoding/binary"
	"errors"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

const (
	fileEventMask = unix.IN_MODIFY | unix.IN_ATTRIB | unix.IN_CLOSE_WRITE
	dirEventMask  = fileEventMask | unix.IN_CREATE | unix.IN_DELETE | unix.IN_MOVE

	zfsMagic = 0x2fc12fc1
)

// watchCount is the total for all trees, because the inotify quota is per user.
var watchCount atomic.Int64

// A watcher is an inotify instance that is read only at barriers. The kernel queues an event before
// the system call that caused it returns, so an empty queue means that nothing changed. A nil watcher
// is valid and adds no watches.
type watcher struct {
	inotifyFD   int
	mountinfoFD int // /proc/self/mountinfo, which reports POLLPRI once after each mount
	maxWatches  int64
	nodes       map[int32][]*node // hard links and bind mounts share a descriptor
	buffer      []byte
}

func newWatcher(limit int) *watcher {
	if limit < 0 {
		return nil
	}
	if limit == 0 {
		setting, _ := os.ReadFile("/proc/sys/fs/inotify/max_user_watches")
		quota, _ := strconv.Atoi(strings.TrimSpace(string(setting)))
		limit = max(quota, 8192) / 2
	}
	mounts, err := unix.Open("/proc/self/mountinfo", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil
	}
	events, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
	if err != nil {
		_ = unix.Close(mounts)
		return nil
	}
	return &watcher{events, mounts, int64(limit), map[int32][]*node{}, make([]byte, 64<<10)}
}

func (w *watcher) close() {
	if w != nil {
		watchCount.Add(-int64(len(w.nodes)))
		_ = unix.Close(w.inotifyFD)
		_ = unix.Close(w.mountinfoFD)
	}
}

// addDir returns a watch descriptor for dir, or 0 if it cannot be watched. If currentWatch is not 0,
// w.maxWatches does not apply.
func (w *watcher) addDir(dir *os.File, currentWatch int32) int32 {
	if w == nil || currentWatch == 0 && watchCount.Load() >= w.maxWatches || !deliversEvents(dir) {
		return 0
	}
	return w.addWatch("/proc/self/fd/"+strconv.Itoa(int(dir.Fd())), dirEventMask)
}

func (w *watcher) addFile(path string) int32 {
	if w == nil || watchCount.Load() >= w.maxWatches {
		return 0
	}
	// IN_MASK_ADD preserves the mask if path was replaced by a watched directory.
	return w.addWatch(path, fileEventMask|unix.IN_DONT_FOLLOW|unix.IN_MASK_ADD)
}

func (w *watcher) addWatch(path string, mask uint32) int32 {
	watch, err := unix.InotifyAddWatch(w.inotifyFD, path, mask)
	if err != nil {
		return 0
	}
	return int32(watch)
}

// deliversEvents reports whether inotify observes every change to dir's file system. That is false for
// NFS, FUSE and 9p.
func deliversEvents(dir *os.File) bool {
	var info unix.Statfs_t
	if unix.Fstatfs(int(dir.Fd()), &info) != nil {
		return false
	}
	switch uint32(info.Type) {
	case unix.EXT4_SUPER_MAGIC, unix.XFS_SUPER_MAGIC, unix.BTRFS_SUPER_MAGIC, unix.F2FS_SUPER_MAGIC,
		unix.BCACHEFS_SUPER_MAGIC, zfsMagic, unix.TMPFS_MAGIC, unix.RAMFS_MAGIC, unix.OVERLAYFS_SUPER_MAGIC:
		return true
	}
	return false
}

// assignWatch replaces the watch descriptor of n with watch, which may be 0.
func (w *watcher) assignWatch(n *node, watch int32) {
	if n.watchDescriptor == watch {
		return
	}
	if old := n.watchDescriptor; old != 0 {
		w.nodes[old] = slices.DeleteFunc(w.nodes[old], func(other *node) bool { return other == n })
		if len(w.nodes[old]) == 0 {
			delete(w.nodes, old)
			watchCount.Add(-1)
			_, _ = unix.InotifyRmWatch(w.inotifyFD, uint32(old)) // fails if the kernel has already removed the watch
		}
	}
	n.watchDescriptor = watch
	if watch != 0 {
		w.nodes[watch] = append(w.nodes[watch], n)
		if len(w.nodes[watch]) == 1 {
			watchCount.Add(1)
		}
	}
}

// drainEvents calls handle for each queued event, and returns false if events may have been lost. Its
// Path is relative to n, and empty for an event on n itself.
func (w *watcher) drainEvents(handle func(n *node, event Event)) (complete bool) {
	if w == nil {
		return true
	}
	mounts := []unix.PollFd{{Fd: int32(w.mountinfoFD), Events: unix.POLLPRI}}
	_, err := unix.Poll(mounts, 0)
	complete = err == nil && mounts[0].Revents&unix.POLLPRI == 0

	// Read only the bytes queued now, so that a continuous writer cannot prolong the loop.
	queued, err := unix.IoctlGetInt(w.inotifyFD, unix.TIOCINQ)
	for err == nil && queued > 0 {
		var size int
		if size, err = unix.Read(w.inotifyFD, w.buffer); errors.Is(err, unix.EINTR) {
			err = nil
		} else if err == nil {
			queued -= size
			complete = w.dispatchEvents(w.buffer[:size], handle) && complete
		}
	}
	return complete && err == nil
}

func (w *watcher) dispatchEvents(events []byte, handle func(n *node, event Event)) (complete bool) {
	complete = true
	for len(events) > 0 {
		watch, mask := int32(binary.NativeEndian.Uint32(events)), binary.NativeEndian.Uint32(events[4:])
		end := unix.SizeofInotifyEvent + binary.NativeEndian.Uint32(events[12:])
		name := string(bytes.TrimRight(events[unix.SizeofInotifyEvent:end], "\x00"))
		events = events[end:]
		complete = complete && mask&unix.IN_Q_OVERFLOW == 0
		for _, n := range slices.Clone(w.nodes[watch]) {
			handle(n, Event{Path: name, IsNew: mask&(unix.IN_CREATE|unix.IN_MOVED_TO) != 0, IsDir: mask&unix.IN_ISDIR != 0})
			if mask&unix.IN_IGNORED != 0 { // the inode was deleted; a new one may reuse its name and number
				w.assignWatch(n, 0)
			}
		}
	}
	return complete
}
