//go:build unix

package cli

import (
	"errors"
	"os"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"
)

// readUmask returns the process's umask, which can be read only by setting it.
func readUmask() int {
	mask := syscall.Umask(0o077)
	syscall.Umask(mask)
	return mask
}

// resetInheritedState resets the umask and closes the descriptors inherited from the client that started the
// daemon, such as a pipe that the client's parent waits on.
func resetInheritedState() {
	syscall.Umask(0o022)
	entries, _ := os.ReadDir("/dev/fd")
	for _, entry := range entries {
		fd, _ := strconv.Atoi(entry.Name())
		// Go opens descriptors with FD_CLOEXEC, so one without it was inherited.
		if flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0); fd > 2 && err == nil && flags&unix.FD_CLOEXEC == 0 {
			_ = unix.Close(fd)
		}
	}
}

// notifyReady closes the pipe that the starting client waits on, by redirecting standard output and error to
// log. That also prevents reuse of their descriptor numbers.
func notifyReady(log *os.File) error {
	return errors.Join(unix.Dup2(int(log.Fd()), 2), unix.Dup2(int(log.Fd()), 1))
}

// openPollableStdin returns standard input in non-blocking mode, so that reads occupy no thread, if it is a pipe
// or socket that is not shared with standard output.
func openPollableStdin() *os.File {
	in, inErr := os.Stdin.Stat()
	out, outErr := os.Stdout.Stat()
	if inErr != nil || outErr != nil || in.Mode()&(os.ModeNamedPipe|os.ModeSocket) == 0 || os.SameFile(in, out) {
		return os.Stdin
	}
	fd, err := unix.FcntlInt(0, unix.F_DUPFD_CLOEXEC, 0)
	if err != nil || unix.SetNonblock(fd, true) != nil {
		return os.Stdin
	}
	return os.NewFile(uintptr(fd), os.Stdin.Name())
}

// newDetachedAttributes makes a child the leader of a new session.
func newDetachedAttributes() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setsid: true} }
