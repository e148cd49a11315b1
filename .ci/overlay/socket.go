// Wine 8 has no Unix sockets. Under Wine the daemon listens on a loopback port, and the socket file
// contains the address.
package state

import (
	"context"
	"net"
	"os"
	"path/filepath"

	"belay/internal/disk"
)

func (d *Dir) Listen() (net.Listener, error) {
	listener, err := net.Listen("tcp4", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	return socketListener{listener}, os.WriteFile(filepath.Join(d.Path, socketFile), []byte(listener.Addr().String()), 0o600)
}

func SocketPath(dir string) string { return filepath.Join(dir, socketFile) }

func (d *Dir) RemoveSocket() error { return disk.Remove(filepath.Join(d.Path, socketFile)) }

func Dial(ctx context.Context, path string) (net.Conn, error) {
	address, err := os.ReadFile(filepath.Join(path, socketFile))
	if err != nil {
		return nil, &net.OpError{Op: "dial", Net: "unix", Err: err}
	}
	return new(net.Dialer).DialContext(ctx, "tcp4", string(address))
}

type socketListener struct{ net.Listener }

func (l socketListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	return socketConn{conn}, err
}

type socketConn struct{ net.Conn }

func (socketConn) LocalAddr() net.Addr { return &net.UnixAddr{Net: "unix"} }
