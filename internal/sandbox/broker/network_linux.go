package broker

import (
	"bufio"
	"encoding/binary"
	"errors"
	"net/netip"
	"os"
	"strconv"
	"strings"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"belay/internal/pathutil"
	"belay/internal/policy"
)

// A sockaddr is the bytes of a struct sockaddr.
type sockaddr []byte

func (h socketHandler) readSockaddr() (sockaddr, error) { return h.readSockaddrAt(1) }

// readSockaddrAt copies the address in the argument at index, whose size is the next argument.
func (h socketHandler) readSockaddrAt(index int) (sockaddr, error) {
	size := h.call.getIntArg(index + 1)
	if size < 2 || size > 128 {
		return nil, unix.EINVAL
	}
	a := make(sockaddr, size)
	return a, h.call.readMemory(h.call.args[index], a)
}

func (a sockaddr) family() int { return int(binary.NativeEndian.Uint16(a)) }

// unixPath returns the path of a pathname Unix socket address.
func (a sockaddr) unixPath() (arg pathArg, ok bool) {
	text, _, _ := strings.Cut(string(a[2:]), "\x00")
	return pathArg{dirFD: unix.AT_FDCWD, text: text}, a.family() == unix.AF_UNIX && text != ""
}

func (a sockaddr) inetAddr() (to netip.AddrPort, ok bool) {
	var ip netip.Addr
	switch {
	case a.family() == unix.AF_INET && len(a) >= 8:
		ip = netip.AddrFrom4([4]byte(a[4:8]))
	case a.family() == unix.AF_INET6 && len(a) >= 24:
		ip = netip.AddrFrom16([16]byte(a[8:24])).Unmap()
	default:
		return to, false
	}
	return netip.AddrPortFrom(ip, binary.BigEndian.Uint16(a[2:])), true
}

// bind continues the call in the kernel, because a socket stores its address as given. By rewriting the address after
// the check, a command can at most create a socket file, which is not executable, in a directory that the kernel lets
// it write.
func (h socketHandler) bind() error {
	a, err := h.readSockaddr()
	if err != nil {
		return err
	}
	h.sockets.evictClosed(h.InitPID)
	arg, ok := a.unixPath()
	if !ok {
		return h.call.continueInKernel()
	}
	p, err := h.paths.resolveNew(arg, false)
	if errors.Is(err, unix.EEXIST) {
		return unix.EADDRINUSE
	} else if err != nil {
		return err
	}
	if err := h.auth.authorizeChange(p, createNode); err != nil {
		return err
	}
	if h.isSessionTmpEntry(p.viewPath) {
		return h.bindInHostTmp(p)
	}
	return h.call.continueInKernel()
}

// listen restricts a socket in the host's network namespace to the loopback, and registers it with the session.
func (h socketHandler) listen() error {
	socket, err := h.dupTargetFD(h.call.getIntArg(0))
	if errors.Is(err, unix.EISCONN) {
		return nil // the socket is already listening; its backlog is unchanged
	} else if err != nil {
		return err
	}
	defer unix.Close(socket)
	local, err := unix.Getsockname(socket)
	if err != nil {
		return err
	}
	if local, ok := local.(*unix.SockaddrUnix); ok {
		h.Session.mu.Lock()
		h.Session.abstractSockets[strings.TrimRight(local.Name, "\x00")] = true
		h.Session.mu.Unlock()
	} else if err := bindToLoopback(socket); err != nil {
		return err
	} else {
		h.Session.AddListener(socket)
	}
	if err := unix.Listen(socket, h.call.getIntArg(1)); err != nil {
		return err
	}
	h.sockets.remove(socket)
	return nil
}

// reportListen calls OnListen for a TCP socket in the session's network namespace. It enforces nothing, so the call
// continues in the kernel even if the socket cannot be inspected.
func (h socketHandler) reportListen() error {
	if h.OnListen == nil {
		return h.call.continueInKernel()
	}
	if socket, err := h.dupTargetFD(h.call.getIntArg(0)); err == nil {
		local, _ := unix.Getsockname(socket)
		_ = unix.Close(socket)
		switch local := local.(type) {
		case *unix.SockaddrInet4:
			h.OnListen(local.Port)
		case *unix.SockaddrInet6:
			h.OnListen(local.Port)
		}
	}
	return h.call.continueInKernel()
}

// bindToLoopback sets SO_BINDTODEVICE to the loopback device. Undoing that requires CAP_NET_RAW.
func bindToLoopback(socket int) error {
	if device, _ := unix.GetsockoptString(socket, unix.SOL_SOCKET, unix.SO_BINDTODEVICE); device == "lo" {
		return nil
	}
	return unix.BindToDevice(socket, "lo")
}

func (h socketHandler) connect() error {
	a, err := h.readSockaddr()
	if err != nil {
		return err
	}
	if h.isUDPSocket(h.call.getIntArg(0)) {
		return unix.ENETUNREACH
	}
	socket, err := h.dupTargetFD(h.call.getIntArg(0))
	if err != nil {
		return err
	}
	a, pathFD, err := h.authorizeConnect(socket, a)
	if err != nil {
		_ = unix.Close(socket)
		return err
	}
	// The caller can clear O_NONBLOCK at any time, so connect(2) always runs on another thread.
	return h.call.runAsync(func(c *call) error { return newSocketHandler(c).dial(socket, a) }, socket, pathFD)
}

// authorizeConnect returns the address to use in place of a, and a descriptor to keep open until connected, or -1.
func (h socketHandler) authorizeConnect(socket int, a sockaddr) (authorized sockaddr, pathFD int, err error) {
	if arg, ok := a.unixPath(); ok {
		if pathFD, err = h.openSocketFile(arg); err != nil {
			return nil, -1, err
		}
		return append(a[:2:2], formatFDPath(pathFD)+"\x00"...), pathFD, nil
	}
	if to, ok := a.inetAddr(); ok {
		if redirected := h.redirectConnect(socket, a, to); redirected != nil {
			return redirected, -1, nil
		}
		return a, -1, h.authorizeInetAddr(socket, to)
	}
	if a.family() != unix.AF_UNIX || h.Namespaces {
		return a, -1, nil
	}
	h.Session.mu.Lock()
	defer h.Session.mu.Unlock()
	if len(a) < 3 || !h.Session.abstractSockets["@"+strings.TrimRight(string(a[3:]), "\x00")] {
		return nil, -1, unix.ECONNREFUSED
	}
	return a, -1, nil
}

// openSocketFile returns an O_PATH descriptor of a socket file that the command may both read and write.
func (h socketHandler) openSocketFile(arg pathArg) (int, error) {
	p, err := h.paths.resolve(arg, true)
	if err != nil {
		return -1, err
	}
	defer p.close()
	if !p.exists() {
		return -1, unix.ENOENT
	}
	if p.pathFD > 0 || p.fileType() != unix.S_IFSOCK {
		return -1, unix.ECONNREFUSED
	}
	for _, decision := range []policy.Decision{h.auth.checkRead(p), h.auth.checkWrite(p)} {
		if decision.Allowed() {
			continue
		}
		// The C library probes these sockets and falls back if they are missing.
		if strings.Contains(p.viewPath, "/run/nscd/") || pathutil.Within(p.viewPath, "/run/systemd") {
			return -1, unix.ENOENT
		}
		decision.Action = "connect to"
		return -1, h.deny(decision)
	}
	return h.view.open(p.viewPath, unix.O_PATH, 0)
}

// authorizeInetAddr authorizes a connection to the loopback. Connections to other hosts must use the proxy.
func (h socketHandler) authorizeInetAddr(socket int, to netip.AddrPort) error {
	port := int(to.Port())
	if !to.Addr().IsLoopback() && !to.Addr().IsUnspecified() {
		// Programs connect datagram sockets only to discover their local address, so those are not logged.
		if kind, _ := unix.GetsockoptInt(socket, unix.SOL_SOCKET, unix.SO_TYPE); kind == unix.SOCK_STREAM {
			h.Denials.add(Denial{Decision: newDirectConnectionDenial(to)})
		}
		return unix.ENETUNREACH
	}
	decision := h.Policy.Network().CheckPort(port)
	if decision.Allowed() {
		return nil
	}
	h.Session.mu.Lock()
	forwarded := h.Session.forwardedPorts[port]
	h.Session.mu.Unlock()
	if h.Namespaces && !forwarded {
		return nil
	}
	bySession, byOthers := h.Session.findListeners(port)
	if byOthers || forwarded {
		h.Denials.add(Denial{Decision: decision})
	}
	if byOthers || forwarded || !bySession {
		return unix.ECONNREFUSED
	}
	return nil
}

// dial connects socket to a. A blocking connect is abandoned when the caller stops waiting.
func (h socketHandler) dial(socket int, a sockaddr) error {
	if flags, _ := unix.FcntlInt(uintptr(socket), unix.F_GETFL, 0); flags&unix.O_NONBLOCK == 0 {
		return h.dialBlocking(socket, a)
	}
	err := connectSocket(socket, a)
	h.finishDial(socket, a, err)
	return err
}

// dialBlocking connects a blocking socket. It sets SO_SNDTIMEO to pendingPollInterval to test isPending periodically.
func (h socketHandler) dialBlocking(socket int, a sockaddr) error {
	timeout, err := unix.GetsockoptTimeval(socket, unix.SOL_SOCKET, unix.SO_SNDTIMEO)
	if err != nil {
		return err
	}
	interval := unix.NsecToTimeval(int64(pendingPollInterval))
	_ = unix.SetsockoptTimeval(socket, unix.SOL_SOCKET, unix.SO_SNDTIMEO, &interval)
	defer unix.SetsockoptTimeval(socket, unix.SOL_SOCKET, unix.SO_SNDTIMEO, timeout) //nolint:errcheck // the kernel returned this value
	for start := time.Now(); ; {
		err := connectSocket(socket, a)
		inProgress := errors.Is(err, unix.EINPROGRESS) || errors.Is(err, unix.EALREADY) || errors.Is(err, unix.EAGAIN)
		if !inProgress || !h.call.isPending() || timeout.Nano() > 0 && time.Since(start) > time.Duration(timeout.Nano()) {
			h.finishDial(socket, a, err)
			return err
		}
	}
}

func connectSocket(socket int, a sockaddr) error {
	if _, _, errno := unix.Syscall(unix.SYS_CONNECT, uintptr(socket), uintptr(unsafe.Pointer(&a[0])), uintptr(len(a))); errno != 0 {
		return errno
	}
	return nil
}

// finishDial uncaches a socket that is connected or connecting. It logs a denial if the connection failed because the
// listener is on the host's loopback, outside the session's network namespace.
func (h socketHandler) finishDial(socket int, a sockaddr, err error) {
	started := errors.Is(err, unix.EINPROGRESS)
	if err == nil || started {
		h.sockets.remove(socket)
	}
	to, ok := a.inetAddr()
	if !ok || !h.Namespaces {
		return
	}
	// On the loopback, a reset has arrived by the time connect returns.
	state := []unix.PollFd{{Fd: int32(socket)}}
	_, _ = unix.Poll(state, 0)
	if errors.Is(err, unix.ECONNREFUSED) || started && state[0].Revents&unix.POLLERR != 0 {
		decision := h.Policy.Network().CheckPort(int(to.Port()))
		if _, byOthers := h.Session.findListeners(int(to.Port())); byOthers && !decision.Allowed() {
			h.Denials.add(Denial{Decision: decision})
		}
	}
}

// findListeners reports whether the session, and whether any other process, listens on a TCP port of the host.
func (s *Session) findListeners(port int) (bySession, byOthers bool) {
	inodes := append(readListenerInodes("/proc/net/tcp", port), readListenerInodes("/proc/net/tcp6", port)...)
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, inode := range inodes {
		bySession = bySession || s.listeners[inode]
		byOthers = byOthers || !s.listeners[inode]
	}
	return bySession, byOthers
}

// readListenerInodes returns the inodes that listen on port in table, such as /proc/net/tcp, which lists them first.
// In a table of UDP sockets, each one counts.
func readListenerInodes(table string, port int) (inodes []uint64) {
	const localField, stateField, inodeField, listen = 1, 3, 9, "0A"
	file, err := os.Open(table)
	if err != nil {
		return nil // IPv6 is disabled
	}
	defer file.Close()
	isTCP := strings.Contains(table, "tcp")
	lines := bufio.NewScanner(file)
	lines.Scan() // skip the header
	for lines.Scan() {
		fields := strings.Fields(lines.Text())
		if len(fields) <= inodeField || isTCP && fields[stateField] != listen {
			break
		}
		_, hex, _ := strings.Cut(fields[localField], ":")
		if local, _ := strconv.ParseUint(hex, 16, 16); int(local) == port {
			inode, _ := strconv.ParseUint(fields[inodeField], 10, 64)
			inodes = append(inodes, inode)
		}
	}
	return inodes
}

// newDirectConnectionDenial returns the decision for a connection that bypasses the proxy.
func newDirectConnectionDenial(to netip.AddrPort) policy.Decision {
	return policy.Decision{Rule: policy.RuleNoProxy, Action: "connect to", Subject: to.String()}
}
