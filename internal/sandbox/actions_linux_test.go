package sandbox

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"unsafe"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"
)

// actionVariable names the action that the test binary performs, instead of the tests, when a script runs it.
const actionVariable = "SANDBOX_TEST_ACTION"

func runAction(action string, args []string) int {
	actions := map[string]func(args []string) error{
		"rename": func(a []string) error { return unix.Rename(a[0], a[1]) },
		"exchange": func(a []string) error {
			return unix.Renameat2(unix.AT_FDCWD, a[0], unix.AT_FDCWD, a[1], unix.RENAME_EXCHANGE)
		},
		"truncate":        func(a []string) error { return unix.Truncate(a[0], 0) },
		"open-truncate":   truncateByOpening,
		"peer":            signalPeer,
		"serve":           serveOnce,
		"dial":            dialAndPrint,
		"reuse":           reuseFreePort,
		"pair":            sendOverDatagramPair,
		"datagram":        func(a []string) error { _, err := net.Dial("unixgram", a[0]); return err },
		"openat2":         printOpenat2Results,
		"create":          createByOpenat2,
		"udp":             exchangeDatagram,
		"tmpfile":         linkTmpfile,
		"reopen":          reopenAfterRemoval,
		"terminal":        useNewTerminal,
		"segment":         attachSegment,
		"affinity":        setOpenerAffinity,
		"bypasses":        printOpenBypasses,
		"drop-privileges": printAccessAfterDrop,
	}
	if err := actions[action](args); err != nil {
		fmt.Fprintln(os.Stderr, action+":", err)
		return 1
	}
	return 0
}

// truncateByOpening truncates a file with an open that does not request write access.
func truncateByOpening(args []string) error {
	_, err := unix.Open(args[0], unix.O_RDONLY|unix.O_TRUNC, 0)
	if err != nil {
		_, err = unix.Open(args[0], unix.O_ACCMODE|unix.O_TRUNC, 0)
	}
	return err
}

// signalPeer sends signal 0 to the creator of a datagram pair, which is the broker.
func signalPeer([]string) error {
	pair, _ := unix.Socketpair(unix.AF_UNIX, unix.SOCK_DGRAM, 0)
	peer, err := unix.GetsockoptInt(pair[0], unix.SOL_SOCKET, unix.SO_PEERPIDFD)
	if err != nil {
		return err
	}
	return unix.PidfdSendSignal(peer, 0, nil, 0)
}

// serveOnce listens, prints the address or port, and sends a greeting to one client.
func serveOnce(args []string) error {
	listener, err := net.Listen(args[0], args[1])
	if err != nil {
		return err
	}
	defer listener.Close()
	if address, ok := listener.Addr().(*net.TCPAddr); ok {
		fmt.Println(address.Port)
	} else {
		fmt.Println(listener.Addr())
	}
	return sendGreeting(listener)
}

func sendGreeting(listener net.Listener) error {
	connection, err := listener.Accept()
	if err != nil {
		return err
	}
	_, err = io.WriteString(connection, "hello\n")
	return errors.Join(err, connection.Close())
}

func dialAndPrint(args []string) error {
	connection, err := net.Dial(args[0], args[1])
	if err == nil {
		_, err = io.Copy(os.Stdout, connection)
	}
	return err
}

// reuseFreePort finds a free port as test frameworks do, by binding and closing. It retries, because another program,
// or a forked child with a copy of the broker's socket, may be using the port.
func reuseFreePort([]string) (err error) {
	for range 5 {
		if err = bindTwice(); !errors.Is(err, unix.EADDRINUSE) {
			break
		}
	}
	return err
}

func bindTwice() error {
	fd, _ := unix.Socket(unix.AF_INET, unix.SOCK_STREAM, 0)
	err := unix.Bind(fd, &unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}})
	bound, _ := unix.Getsockname(fd)
	err = errors.Join(err, unix.Close(fd))
	fd, _ = unix.Socket(unix.AF_INET, unix.SOCK_STREAM, 0)
	return errors.Join(err, unix.Bind(fd, bound), unix.Listen(fd, 1))
}

func sendOverDatagramPair([]string) error {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_DGRAM, 0)
	_, _ = unix.Write(pair[0], []byte("one\n"))
	_, _ = unix.Write(pair[0], []byte("two\n"))
	buffer := make([]byte, 64)
	n, _ := unix.Read(pair[1], buffer)
	fmt.Print(string(buffer[:max(n, 0)]))
	return err
}

func linkTmpfile(args []string) error {
	fd, err := unix.Open(".", unix.O_TMPFILE|unix.O_WRONLY, 0o644)
	_, _ = unix.Write(fd, []byte("whole\n"))
	return errors.Join(err, unix.Linkat(unix.AT_FDCWD, "/proc/self/fd/"+strconv.Itoa(fd), unix.AT_FDCWD, args[0], unix.AT_SYMLINK_FOLLOW))
}

func reopenAfterRemoval(args []string) error {
	fd, err := unix.Open(args[0], unix.O_PATH, 0)
	if err = errors.Join(err, os.Remove(args[0])); err != nil {
		return err
	}
	data, err := os.ReadFile("/proc/self/fd/" + strconv.Itoa(fd))
	fmt.Print(string(data))
	return err
}

func useNewTerminal([]string) error {
	master, err := pty.Start(exec.Command("bash", "-c", "echo typed > /dev/tty"))
	if err == nil {
		_, _ = io.Copy(os.Stdout, master)
	}
	return err
}

// attachSegment attaches the System V segment with the ID args[0], or a new one if args[0] is "new".
func attachSegment(args []string) (err error) {
	id, _ := strconv.Atoi(args[0])
	if args[0] == "new" {
		if id, err = unix.SysvShmGet(unix.IPC_PRIVATE, 4096, unix.IPC_CREAT|0o600); err != nil {
			return err
		}
	}
	_, err = unix.SysvShmAttach(id, 0, 0)
	return err
}

// printOpenBypasses prints each system call that could bypass the broker and is not denied.
func printOpenBypasses([]string) error {
	report := func(name string, errno, expected unix.Errno) {
		if errno != expected {
			fmt.Println(name, errno)
		}
	}
	const x32, setxattrat = 0x40000000, 463
	for name, call := range map[string]uintptr{
		"io_uring": unix.SYS_IO_URING_SETUP, "clone3": unix.SYS_CLONE3,
		"x32": x32 | unix.SYS_GETPID, "setxattrat": setxattrat,
	} {
		_, _, errno := unix.Syscall6(call, 0, 0, 0, 0, 0, 0)
		report(name, errno, unix.ENOSYS)
	}
	_, _, errno := unix.Syscall(unix.SYS_UNSHARE, unix.CLONE_NEWUSER, 0, 0)
	report("unshare", errno, unix.EPERM)
	_, _, errno = unix.Syscall(unix.SYS_IOCTL, 1, unix.TIOCSTI, uintptr(unsafe.Pointer(new(byte))))
	report("TIOCSTI", errno, unix.EPERM)
	return nil
}

// printAccessAfterDrop prints each kind of access that remains after DropPrivileges.
func printAccessAfterDrop(args []string) error {
	if err := DropPrivileges(); err != nil {
		return err
	}
	_, read := os.ReadFile(args[0])
	_, stat := os.Stat(args[0])
	_, socket := unix.Socket(unix.AF_INET, unix.SOCK_STREAM, 0)
	for name, err := range map[string]error{
		"read": read, "stat": stat, "socket": socket, "remove": os.Remove(args[0]),
		"exec": unix.Exec("/bin/echo", []string{"echo", "exec"}, nil), "signal": unix.Kill(os.Getppid(), 0),
	} {
		if !errors.Is(err, unix.EPERM) {
			fmt.Println(name, err)
		}
	}
	fmt.Println("stdout works")
	return nil
}

// setOpenerAffinity sets and gets the affinity of a thread that opens a file in a loop.
func setOpenerAffinity([]string) error {
	var all, first, actual unix.CPUSet
	if err := unix.SchedGetaffinity(0, &all); err != nil {
		return err
	}
	for cpu := 0; first.Count() == 0; cpu++ {
		if all.IsSet(cpu) {
			first.Set(cpu)
		}
	}
	threadIDs := make(chan int)
	go func() {
		runtime.LockOSThread()
		threadIDs <- unix.Gettid()
		for {
			fd, _ := unix.Open("/dev/null", unix.O_RDONLY, 0)
			_ = unix.Close(fd)
		}
	}()
	thread := <-threadIDs
	for round := range 400 {
		expected := [...]unix.CPUSet{all, first}[round%2]
		if err := unix.SchedSetaffinity(thread, &expected); err != nil {
			return err
		}
		for range 5 {
			if err := unix.SchedGetaffinity(thread, &actual); err != nil || actual != expected {
				return errors.Join(err, fmt.Errorf("affinity mask: expected %x, actual %x", expected[0], actual[0]))
			}
		}
	}
	return nil
}
