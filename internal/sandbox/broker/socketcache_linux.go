package broker

import (
	"errors"
	"strconv"
	"sync"

	"golang.org/x/sys/unix"
)

// dupTargetFD returns a duplicate of the caller's socket fd.
func (h socketHandler) dupTargetFD(fd int) (int, error) {
	if !h.PidfdGetfd {
		return h.dupCachedSocket(fd)
	}
	text, err := h.call.readProcEntry("status")
	if err != nil {
		return -1, err
	}
	pid, _ := strconv.Atoi(text.getStatusField("Tgid"))
	process, err := unix.PidfdOpen(pid, 0)
	if err != nil {
		return -1, err
	}
	defer unix.Close(process)
	if !h.call.isPending() {
		return -1, unix.ESRCH
	}
	return unix.PidfdGetfd(process, fd, 0)
}

// createDatagramPair substitutes SOCK_SEQPACKET, which preserves message boundaries but cannot send to other addresses.
func (h socketHandler) createDatagramPair() error {
	flags := h.call.getIntArg(1) & (unix.SOCK_NONBLOCK | unix.SOCK_CLOEXEC)
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC|flags, 0)
	if err != nil {
		return err
	}
	defer unix.Close(pair[0])
	defer unix.Close(pair[1])
	var numbers [2]int32
	for i, fd := range pair {
		number, err := h.call.injectFD(fd, flags, 0)
		if err != nil {
			return err
		}
		numbers[i] = int32(number)
	}
	return h.call.writeMemory(h.call.args[3], asBytes(&numbers))
}

// maxCachedSockets limits the daemon's descriptors that one command's unconnected sockets can occupy.
const maxCachedSockets = 1024

// A socketCache replaces pidfd_getfd: it stores, by inode, a duplicate of each socket not yet connected or listening.
type socketCache struct {
	mu  sync.Mutex // guards all fields
	fds map[uint64]int
	// sweepThreshold is the cache size above which add evicts closed sockets.
	sweepThreshold int
}

func (h socketHandler) createSocket() error {
	if h.call.getIntArg(1)&socketTypeMask == unix.SOCK_DGRAM {
		return h.createUDPSocket()
	}
	fd, err := unix.Socket(h.call.getIntArg(0), h.call.getIntArg(1)|unix.SOCK_CLOEXEC, h.call.getIntArg(2))
	if err != nil {
		return err
	}
	if err := h.sockets.add(fd, h.InitPID); err != nil {
		_ = unix.Close(fd)
		return err
	}
	return h.call.returnFD(fd, h.call.getIntArg(1))
}

func (cache *socketCache) add(fd, initPID int) error {
	cache.mu.Lock()
	full := len(cache.fds) >= min(cache.sweepThreshold+64, maxCachedSockets)
	cache.mu.Unlock()
	if full {
		cache.evictClosed(initPID)
	}
	cached, err := duplicateFD(fd)
	if err != nil {
		return err
	}
	cache.mu.Lock()
	defer cache.mu.Unlock()
	if len(cache.fds) >= maxCachedSockets {
		_ = unix.Close(cached)
		return unix.ENFILE
	}
	if cache.fds == nil {
		cache.fds = map[uint64]int{}
	}
	cache.fds[getInode(fd)] = cached
	return nil
}

// dupCachedSocket duplicates the cached copy of the caller's socket fd. An uncached socket is connected or listening.
func (h socketHandler) dupCachedSocket(fd int) (int, error) {
	var stat unix.Stat_t
	switch err := h.call.withProcDir(func(procFD int) error { return unix.Fstatat(procFD, formatProcEntry(max(fd, -1)), &stat, 0) }); {
	case errors.Is(err, unix.ENOENT):
		return -1, unix.EBADF
	case err != nil:
		return -1, err
	case stat.Mode&unix.S_IFMT != unix.S_IFSOCK:
		return -1, unix.ENOTSOCK
	}
	h.sockets.mu.Lock()
	defer h.sockets.mu.Unlock()
	if cached, ok := h.sockets.fds[stat.Ino]; ok {
		return duplicateFD(cached)
	}
	return -1, unix.EISCONN
}

// remove uncaches the socket fd, so that it closes when the command closes it.
func (cache *socketCache) remove(fd int) {
	cache.mu.Lock()
	defer cache.mu.Unlock()
	if len(cache.fds) == 0 {
		return
	}
	inode := getInode(fd)
	if cached, ok := cache.fds[inode]; ok {
		_ = unix.Close(cached)
		delete(cache.fds, inode)
	}
}

// evictClosed uncaches the sockets that the command has closed, which would otherwise keep their bound ports in use.
func (cache *socketCache) evictClosed(initPID int) {
	cache.mu.Lock()
	defer cache.mu.Unlock()
	if len(cache.fds) < 2 {
		return
	}
	open := listSocketInodes(initPID)
	for inode, cached := range cache.fds {
		if !open[inode] {
			_ = unix.Close(cached)
			delete(cache.fds, inode)
		}
	}
	cache.sweepThreshold = 2 * len(cache.fds)
}

func (cache *socketCache) close() {
	for _, cached := range cache.fds {
		_ = unix.Close(cached)
	}
}

func duplicateFD(fd int) (int, error) { return unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0) }

// getInode returns the inode number of fd, or 0.
func getInode(fd int) uint64 {
	var stat unix.Stat_t
	_ = unix.Fstat(fd, &stat)
	return stat.Ino
}
