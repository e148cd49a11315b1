//go:build unix

package job

import (
	"errors"
	"os"
	"strconv"
	"strings"
	"syscall"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"

	"belay/api"
)

// openTerminal returns both sides of a new pseudo-terminal.
func openTerminal() (master, slave *os.File, err error) {
	blocking, slave, err := pty.Open()
	if err != nil {
		return nil, nil, err
	}
	defer blocking.Close()
	// Deadlines work only on a file that is non-blocking when its os.File is created.
	fd, err := unix.FcntlInt(blocking.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return nil, nil, errors.Join(err, slave.Close())
	}
	if err := unix.SetNonblock(fd, true); err != nil {
		return nil, nil, errors.Join(err, unix.Close(fd), slave.Close())
	}
	return os.NewFile(uintptr(fd), blocking.Name()), slave, nil
}

func resizeTerminal(master *os.File, rows, columns uint16) error {
	raw, err := master.SyscallConn() // Fd would make the file blocking again
	if err != nil {
		return err
	}
	var resizeErr error
	err = raw.Control(func(fd uintptr) {
		resizeErr = unix.IoctlSetWinsize(int(fd), unix.TIOCSWINSZ, &unix.Winsize{Row: rows, Col: columns})
	})
	return errors.Join(err, resizeErr)
}

// ParseSignal returns the signal with a name such as INT or SIGINT, or with a number.
func ParseSignal(name string) (syscall.Signal, error) {
	if number, err := strconv.Atoi(name); err == nil && unix.SignalName(syscall.Signal(number)) != "" {
		return syscall.Signal(number), nil
	}
	if signal := unix.SignalNum("SIG" + strings.TrimPrefix(strings.ToUpper(name), "SIG")); signal != 0 {
		return signal, nil
	}
	return 0, api.Errorf(api.InvalidArgument, "there is no signal %q", name).Next("Pass a name such as INT, TERM, HUP or KILL.")
}

// SignalName returns a name such as SIGINT, or "" for no signal.
func SignalName(signal syscall.Signal) string { return unix.SignalName(signal) }
