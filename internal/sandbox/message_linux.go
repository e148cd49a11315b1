package sandbox

import (
	"bytes"
	"errors"
	"io"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

// newSocketPair returns a SOCK_SEQPACKET pair. local receives each sender's PID, translated to its own PID namespace.
func newSocketPair() (local, remote int, err error) {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return 0, 0, os.NewSyscallError("socketpair", err)
	}
	if err := unix.SetsockoptInt(pair[0], unix.SOL_SOCKET, unix.SO_PASSCRED, 1); err != nil {
		closeAll(pair[:])
		return 0, 0, os.NewSyscallError("setsockopt", err)
	}
	return pair[0], pair[1], nil
}

// sendFDs sends fds over socket with SCM_RIGHTS.
func sendFDs(socket int, fds ...int) error {
	return os.NewSyscallError("sendmsg", unix.Sendmsg(socket, []byte{0}, unix.UnixRights(fds...), nil, unix.MSG_NOSIGNAL))
}

// receiveMessage blocks until a message arrives on socket. It returns io.EOF if the peer has closed.
func receiveMessage(socket int) (m message, fds []int, sender int, err error) {
	data := unsafe.Slice((*byte)(unsafe.Pointer(&m)), unsafe.Sizeof(m))
	control := make([]byte, unix.CmsgSpace(4*(maxInheritedFiles+maxMountTrees+2))+unix.CmsgSpace(unix.SizeofUcred))
	n, controlSize, flags := 0, 0, 0
	for err = unix.EINTR; errors.Is(err, unix.EINTR); {
		n, controlSize, flags, _, err = unix.Recvmsg(socket, data, control, unix.MSG_CMSG_CLOEXEC)
	}
	if err != nil {
		return m, nil, 0, os.NewSyscallError("recvmsg", err)
	}
	parts, _ := unix.ParseSocketControlMessage(control[:controlSize]) // kernel output is well formed
	for _, part := range parts {
		if credentials, err := unix.ParseUnixCredentials(&part); err == nil {
			sender = int(credentials.Pid)
		} else {
			fds, _ = unix.ParseUnixRights(&part)
		}
	}
	switch {
	case n == 0:
		err = io.EOF
	case flags&unix.MSG_CTRUNC != 0:
		closeAll(fds)
		fds, err = nil, os.NewSyscallError("recvmsg", unix.EMFILE)
	}
	return m, fds, sender, err
}

func closeAll(fds []int) {
	for _, fd := range fds {
		_ = unix.Close(fd)
	}
}

// The kinds of message that an init process or its child sends to the daemon.
const (
	messageListener = iota + 1 // SCM_RIGHTS has the seccomp listener and the root directory
	messageFailed              // value is an errno, and operation names the failed step
	messageStarted
	messageExited // value is a wait status
)

// A message is one packet on a command's socket.
type message struct {
	kind, value int32
	operation   [120]byte
}

func (m *message) getOperation() string { return string(bytes.TrimRight(m.operation[:], "\x00")) }

// sendFailure sends the end of err's text, which has the cause, in a messageFailed.
func sendFailure(socket int, err error) {
	m, text := message{kind: messageFailed}, err.Error()
	copy(m.operation[:], text[max(0, len(text)-len(m.operation)):])
	_, _ = unix.Write(socket, unsafe.Slice((*byte)(unsafe.Pointer(&m)), unsafe.Sizeof(m))) // on failure the peer reads EOF
}
