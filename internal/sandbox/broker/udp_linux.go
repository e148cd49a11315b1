package broker

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// socketTypeMask selects the type, without flags, from the second argument of socket(2).
const socketTypeMask = 0xf

// maxDatagramBytes is the limit of UDP's length field.
const maxDatagramBytes = 1<<16 - 1

// buildUDPRules lets a session's commands send each other datagrams on the host's loopback, as Gradle's
// processes do to transfer file locks.
func (f Features) buildUDPRules() (rules []rule) {
	if !f.Broker {
		return nil
	}
	create := func(c *call) error { return newSocketHandler(c).createSocket() }
	for _, family := range []uint32{unix.AF_INET, unix.AF_INET6} {
		for _, protocol := range []uint32{0, unix.IPPROTO_UDP} {
			rules = append(rules, notifyBroker(unix.SYS_SOCKET, create, argEquals(0, family), condition{1, socketTypeMask, unix.SOCK_DGRAM, false}, argEquals(2, protocol)))
		}
	}
	return append(rules, notifyBroker(unix.SYS_SENDTO, func(c *call) error { return newSocketHandler(c).sendTo() }, argLacksBits(3, unix.MSG_FASTOPEN), argDiffers(4, 0)))
}

// createUDPSocket returns a socket that receives only on the loopback, and on which the kernel sends nothing.
func (h socketHandler) createUDPSocket() error {
	fd, err := unix.Socket(h.call.getIntArg(0), h.call.getIntArg(1)|unix.SOCK_CLOEXEC, unix.IPPROTO_UDP)
	if err != nil {
		return err
	}
	// For an unconnected socket, shutdown returns ENOTCONN and takes effect nevertheless.
	_ = unix.Shutdown(fd, unix.SHUT_WR)
	if err := bindToLoopback(fd); err != nil {
		_ = unix.Close(fd)
		return err
	}
	h.Session.mu.Lock()
	h.Session.udpSockets[getInode(fd)] = true
	h.Session.mu.Unlock()
	return h.call.returnFD(fd, h.call.getIntArg(1))
}

// isUDPSocket reports whether the caller's descriptor fd is from createUDPSocket.
func (h socketHandler) isUDPSocket(fd int) bool {
	var stat unix.Stat_t
	if h.Namespaces || h.call.withProcDir(func(procFD int) error { return unix.Fstatat(procFD, formatProcEntry(max(fd, -1)), &stat, 0) }) != nil {
		return false
	}
	h.Session.mu.Lock()
	defer h.Session.mu.Unlock()
	return stat.Mode&unix.S_IFMT == unix.S_IFSOCK && h.Session.udpSockets[stat.Ino]
}

// sendTo sends a datagram to a loopback port that only the session has bound. Its source port is not the caller's.
func (h socketHandler) sendTo() error {
	if !h.isUDPSocket(h.call.getIntArg(0)) {
		return h.call.continueInKernel() // no other socket of the command uses the address
	}
	address, err := h.readSockaddrAt(4)
	if err != nil {
		return err
	}
	to, ok := address.inetAddr()
	if !ok || !to.Addr().IsLoopback() && !to.Addr().IsUnspecified() {
		return unix.ENETUNREACH
	}
	if h.call.args[2] > maxDatagramBytes {
		return unix.EMSGSIZE
	}
	data := make([]byte, h.call.args[2]+1) // never empty, so that it has an address
	size := len(data) - 1
	if size > 0 {
		if err := h.call.readMemory(h.call.args[1], data[:size]); err != nil {
			return err
		}
	}
	switch bySession, byOthers := h.Session.findUDPSockets(int(to.Port())); {
	case byOthers:
		return unix.EPERM
	case bySession:
		if err := sendDatagram(data, size, address); err != nil {
			return err
		}
	}
	h.call.reply(size, nil, 0)
	return nil
}

func sendDatagram(data []byte, size int, to sockaddr) error {
	fd, err := unix.Socket(to.family(), unix.SOCK_DGRAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	_, _, errno := unix.Syscall6(unix.SYS_SENDTO, uintptr(fd), uintptr(unsafe.Pointer(&data[0])), uintptr(size), 0, uintptr(unsafe.Pointer(&to[0])), uintptr(len(to)))
	if errno != 0 {
		return errno
	}
	return nil
}

// findUDPSockets reports whether the session, and whether any other process, has bound a UDP port of the host.
func (s *Session) findUDPSockets(port int) (bySession, byOthers bool) {
	inodes := append(readListenerInodes("/proc/net/udp", port), readListenerInodes("/proc/net/udp6", port)...)
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, inode := range inodes {
		bySession = bySession || s.udpSockets[inode]
		byOthers = byOthers || !s.udpSockets[inode]
	}
	return bySession, byOthers
}
