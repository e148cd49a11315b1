package sandbox

import (
	"errors"
	"io"
	"net"
	"net/netip"
	"os"
	"strconv"
	"sync"

	"golang.org/x/sys/unix"

	"belay/api"
	"belay/internal/sandbox/broker"
)

// Listen listens on a free port of the session's loopback. The session's confined commands may connect to it.
func (s *Session) Listen() (net.Listener, error) {
	b, err := s.sandbox.getBackend()
	if err != nil {
		return nil, err
	}
	return s.listen(b, 0)
}

func (s *Session) listen(b *backend, port int) (net.Listener, error) {
	file, err := s.createSocket(b, unix.AF_INET)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	fd := int(file.Fd())
	if err := unix.Bind(fd, &unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}, Port: port}); err != nil {
		return nil, os.NewSyscallError("bind", err)
	}
	s.resources.AddListener(fd)
	if err := unix.Listen(fd, unix.SOMAXCONN); err != nil {
		return nil, err
	}
	return net.FileListener(file)
}

// createSocket returns a TCP socket in the session's network namespace.
func (s *Session) createSocket(b *backend, family int) (*os.File, error) {
	l, err := s.getLauncher(b.features)
	if err != nil {
		return nil, err
	}
	replySocket, err := l.sendRequest(&spawnRequest{SocketFamily: family})
	if err != nil {
		return nil, err
	}
	defer unix.Close(replySocket)
	_, fds, _, err := receiveMessage(replySocket)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fds[0]), "socket"), nil
}

// dial connects to port on the session's loopback, trying IPv4 and then IPv6.
func (s *Session) dial(b *backend, port int) (connection net.Conn, err error) {
	for _, target := range []struct {
		family  int
		address unix.Sockaddr
	}{
		{unix.AF_INET, &unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}, Port: port}},
		{unix.AF_INET6, &unix.SockaddrInet6{Addr: netip.IPv6Loopback().As16(), Port: port}},
	} {
		var file *os.File
		if file, err = s.createSocket(b, target.family); err != nil {
			return nil, err
		}
		if err = unix.Connect(int(file.Fd()), target.address); err == nil {
			connection, err = net.FileConn(file)
		}
		_ = file.Close()
		if err == nil {
			break
		}
	}
	return connection, err
}

// Publish forwards port on the host's loopback to the same port on the session's, until the result is closed.
func (s *Session) Publish(port int) (io.Closer, error) {
	b, err := s.sandbox.getBackend()
	if err != nil {
		return nil, err
	}
	if !b.features.Namespaces {
		return io.NopCloser(nil), nil // the session's loopback is the host's
	}
	listener, err := net.Listen("tcp4", "127.0.0.1:"+strconv.Itoa(port))
	if err != nil {
		return nil, api.Errorf(api.Busy, "cannot publish port %d: %v", port, err).Next("Choose another port, or stop the process that is listening on this one.")
	}
	// The listener belongs to the session, so a refused connection to this port is not a denial.
	if raw, err := listener.(*net.TCPListener).SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { s.resources.AddListener(int(fd)) }) // fails only if listener is closed
	}
	go relayConnections(listener, func() (net.Conn, error) { return s.dial(b, port) })
	return listener, nil
}

// forwardHostPorts forwards ports from the session's loopback to the host's. The broker requires a grant to connect.
func (s *Session) forwardHostPorts(b *backend, ports []int) error {
	for _, port := range ports {
		listener, err := s.listen(b, port)
		if errors.Is(err, unix.EADDRINUSE) {
			continue // the port is already forwarded, or a job of the session listens on it
		} else if err != nil {
			return err
		}
		s.resources.AddForwardedPort(port)
		s.mu.Lock()
		s.forwarders[port] = listener
		if s.closed {
			_ = listener.Close()
		}
		s.mu.Unlock()
		go relayConnections(listener, func() (net.Conn, error) { return dialHostLoopback(port) })
	}
	return nil
}

// dialHostLoopback tries IPv4 and then IPv6. It does not resolve localhost, which /etc/hosts may lack.
func dialHostLoopback(port int) (net.Conn, error) {
	if connection, err := net.Dial("tcp4", "127.0.0.1:"+strconv.Itoa(port)); err == nil {
		return connection, nil
	}
	return net.Dial("tcp6", "[::1]:"+strconv.Itoa(port))
}

// relayConnections relays each connection that listener accepts to one from dial, until listener is closed.
func relayConnections(listener net.Listener, dial func() (net.Conn, error)) {
	for {
		local, err := listener.Accept()
		if err != nil {
			return
		}
		go func() {
			defer local.Close()
			remote, err := dial()
			if err != nil {
				return
			}
			defer remote.Close()
			var sending sync.WaitGroup
			sending.Go(func() { copyHalf(remote, local) })
			copyHalf(local, remote)
			sending.Wait()
		}()
	}
}

// copyHalf copies one direction of a connection and then half-closes the destination.
func copyHalf(to, from net.Conn) {
	_, _ = io.Copy(to, from) // the peers see a failure as EOF
	_ = to.(*net.TCPConn).CloseWrite()
}

// OwnsConnection reports whether one of p's processes has the TCP socket that connects client to server.
func (p *Process) OwnsConnection(client, server netip.AddrPort) bool {
	return !p.isDone() && broker.OwnsConnection(p.rootID, client, server)
}
