package state

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"runtime"
)

// maxSocketPathBytes is the longest path that fits in sun_path on every system.
const maxSocketPathBytes = 103

// SocketPath returns the path of the daemon's socket in the state directory dir.
func SocketPath(dir string) string { return filepath.Join(dir, socketFile) }

// Listen opens the daemon's socket, replacing a stale one.
func (d *Dir) Listen() (net.Listener, error) {
	if err := d.RemoveSocket(); err != nil {
		return nil, err
	}
	return withSocketAddress(d.Path, func(address string) (net.Listener, error) {
		listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: address, Net: "unix"})
		if err != nil {
			return nil, err
		}
		listener.SetUnlinkOnClose(false) // the address may refer to a descriptor that is closed by then
		return listener, nil
	})
}

// RemoveSocket unlinks the socket if it exists.
func (d *Dir) RemoveSocket() error {
	if err := os.Remove(SocketPath(d.Path)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// Dial connects to the daemon of the state directory at path.
func Dial(ctx context.Context, path string) (net.Conn, error) {
	return withSocketAddress(path, func(address string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", address)
	})
}

// withSocketAddress calls use with an address of the socket in dir. On Linux, a path
// that is too long is shortened through a descriptor of dir.
func withSocketAddress[T any](dir string, use func(address string) (T, error)) (zero T, err error) {
	address := SocketPath(dir)
	if len(address) <= maxSocketPathBytes {
		return use(address)
	}
	if runtime.GOOS != "linux" {
		return zero, fmt.Errorf("the path of the state directory is too long for a socket (%s); set BELAY_STATE_DIR to a shorter path", dir)
	}
	file, err := os.Open(dir)
	if err != nil {
		return zero, err
	}
	defer file.Close()
	return use(fmt.Sprintf("/proc/self/fd/%d/%s", file.Fd(), socketFile))
}
