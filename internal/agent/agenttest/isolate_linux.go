package agenttest

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"

	"belay/internal/belaytest"
)

// stageVariable passes the current isolation stage to a re-executed process.
const stageVariable = "AGENTTEST_STAGE"

// IsIsolated reports whether [RunIsolated] started this process. Call it first in main: in the intermediate process
// it configures the namespaces, and does not return.
func IsIsolated() bool {
	if os.Getenv(stageVariable) == "configure" {
		fmt.Fprintln(os.Stderr, "configure the namespaces:", configureNamespaces())
		os.Exit(1)
	}
	return os.Getenv(stageVariable) == "isolated"
}

// RunIsolated runs this program again with args, in namespaces that have only the loopback and an empty /tmp, so
// that no client can reach a real service.
func RunIsolated(args ...string) error {
	binary, err := belaytest.Binary() // building needs the real /tmp
	if err != nil {
		return err
	}
	command := exec.Command("/proc/self/exe", args...)
	command.Stdout, command.Stderr = os.Stdout, os.Stderr
	command.Env = append(os.Environ(), stageVariable+"=configure", "BELAY_TEST_BINARY="+binary, "TMPDIR=/tmp")
	attributes := &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWNET | unix.CLONE_NEWNS, Pdeathsig: unix.SIGKILL}
	if os.Getuid() != 0 {
		attributes.Cloneflags |= unix.CLONE_NEWUSER
		attributes.UidMappings = []syscall.SysProcIDMap{{ContainerID: os.Getuid(), HostID: os.Getuid(), Size: 1}}
		attributes.GidMappings = []syscall.SysProcIDMap{{ContainerID: os.Getgid(), HostID: os.Getgid(), Size: 1}}
		attributes.AmbientCaps = []uintptr{unix.CAP_SYS_ADMIN, unix.CAP_NET_ADMIN}
	}
	command.SysProcAttr = attributes
	runtime.LockOSThread() // Pdeathsig refers to the thread that forks
	defer runtime.UnlockOSThread()
	return command.Run()
}

// configureNamespaces mounts /tmp, brings up the loopback, and re-executes the program without ambient capabilities.
func configureNamespaces() error {
	runtime.LockOSThread() // capabilities belong to a thread
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return err
	}
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	loopback, err := unix.NewIfreq("lo")
	if err != nil {
		return err
	}
	loopback.SetUint16(unix.IFF_UP)
	err = errors.Join(
		unix.Mount("tmp", "/tmp", "tmpfs", 0, "mode=1777"),
		unix.IoctlIfreq(socket, unix.SIOCSIFFLAGS, loopback),
		unix.Prctl(unix.PR_CAP_AMBIENT, unix.PR_CAP_AMBIENT_CLEAR_ALL, 0, 0, 0),
		os.Setenv(stageVariable, "isolated"),
	)
	if err != nil {
		return err
	}
	return syscall.Exec("/proc/self/exe", os.Args, os.Environ())
}
