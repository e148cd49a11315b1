package broker

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// returnFD injects fd into the caller as the result of the system call, and closes the broker's copy.
func (c *call) returnFD(fd, flags int) error {
	defer unix.Close(fd)
	_, err := c.injectFD(fd, flags, unix.SECCOMP_ADDFD_FLAG_SEND)
	c.replied = err == nil
	return err
}

// returnExecutableFD is returnFD for a writable descriptor of an executable file. It closes the broker's copy before the
// caller resumes, which is slower: until then, executing the file fails with ETXTBSY.
func (c *call) returnExecutableFD(fd, flags int) error {
	if !c.defersSignals {
		return c.returnFD(fd, flags)
	}
	number, err := c.injectFD(fd, flags, 0)
	_ = unix.Close(fd)
	c.reply(number, err, 0)
	return nil
}

// injectFD duplicates fd into the caller with SECCOMP_IOCTL_NOTIF_ADDFD, and returns its number there.
func (c *call) injectFD(fd, flags int, addFlags uint32) (int, error) {
	request := struct {
		id                                    uint64
		addFlags, source, target, targetFlags uint32
	}{id: c.id, addFlags: addFlags, source: uint32(fd), targetFlags: uint32(flags & unix.O_CLOEXEC)}
	number, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(c.Listener), unix.SECCOMP_IOCTL_NOTIF_ADDFD, uintptr(unsafe.Pointer(&request)))
	if errno != 0 {
		return 0, errno
	}
	return int(number), nil
}
