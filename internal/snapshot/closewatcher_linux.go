package snapshot

import (
	"encoding/binary"
	"os"

	"golang.org/x/sys/unix"
)

// A closeWatcher is an inotify instance that reports each close of a writable descriptor. A nil
// closeWatcher is valid and adds no watches.
type closeWatcher struct {
	file *os.File
	fd   int
}

// startCloseWatcher returns nil on failure. It calls notify, which must call drainCloses, as soon as
// there are events: the kernel merges identical events that are still unread.
func startCloseWatcher(notify func()) *closeWatcher {
	fd, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
	if err != nil {
		return nil
	}
	w := &closeWatcher{os.NewFile(uintptr(fd), "inotify"), fd}
	conn, _ := w.file.SyscallConn() // fails only for a closed file
	hasEvents := func(fd uintptr) bool {
		queued, err := unix.IoctlGetInt(int(fd), unix.TIOCINQ)
		return err == nil && queued > 0
	}
	go func() {
		for conn.Read(hasEvents) == nil {
			notify()
		}
	}()
	return w
}

// addWatch returns a watch descriptor, or 0 on failure.
func (w *closeWatcher) addWatch(path string) int32 {
	if w == nil {
		return 0
	}
	watch, _ := unix.InotifyAddWatch(w.fd, path, unix.IN_CLOSE_WRITE)
	return int32(max(watch, 0))
}

func (w *closeWatcher) removeWatch(watch int32) {
	_, _ = unix.InotifyRmWatch(w.fd, uint32(watch)) // fails if the file no longer exists
}

// drainCloses calls handle for each queued close.
func (w *closeWatcher) drainCloses(handle func(watch int32)) {
	var buffer [64 * unix.SizeofInotifyEvent]byte // an event of a watched file has no name
	for w != nil {
		size, err := unix.Read(w.fd, buffer[:])
		if err != nil {
			return
		}
		for event := buffer[:size]; len(event) > 0; event = event[unix.SizeofInotifyEvent+binary.NativeEndian.Uint32(event[12:]):] {
			if binary.NativeEndian.Uint32(event[4:])&unix.IN_CLOSE_WRITE != 0 {
				handle(int32(binary.NativeEndian.Uint32(event)))
			}
		}
	}
}

func (w *closeWatcher) close() {
	if w != nil {
		_ = w.file.Close()
	}
}
