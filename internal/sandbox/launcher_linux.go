package sandbox

import (
	"encoding/gob"
	"errors"
	"fmt"
	"maps"
	"os"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"belay/internal/resource"
	"belay/internal/sandbox/broker"
)

// launcherName is the argv[0] with which this binary runs as a launcher.
const launcherName = "belay-launcher"

// A launcher reads spawn requests from stdin and their descriptors from controlSocket. It writes any startup error to
// stdout, and closes stdout when it is ready.
const controlSocket = 3

// maxInheritedFiles limits the length of Command.Files.
const maxInheritedFiles = 16

// Main runs the launcher, the mounter or the self-test and exits, if argv[0] selects one. Call it before starting any command.
func Main() {
	switch os.Args[0] {
	case launcherName:
		if err := runLauncher(); err != nil {
			fmt.Println(err)
		}
		syscall.Exit(0) // os.Exit sleeps for a second under the race detector
	case mounterName:
		if err := runMounter(); err != nil {
			fmt.Println(err)
		}
		syscall.Exit(0)
	case selfTestName:
		syscall.Exit(runSelfTestChild(os.Args[1:]))
	}
}

// A launcher is the process that clones a session's init processes. It has none of the daemon's secrets in memory. When
// the daemon exits, it kills all commands and then exits.
type launcher struct {
	features broker.Features
	// The filters are nil for host commands.
	filter, directReadFilter []unix.SockFilter

	mu sync.Mutex // guards initSockets
	// initSockets maps each init PID to its socket, which stays open until init is reaped. The daemon therefore reads
	// EOF only after all processes of a killed init have exited.
	initSockets map[int]int
}

func runLauncher() error {
	runtime.LockOSThread() // PR_SET_PDEATHSIG fires when the parent thread exits
	if err := setCloseOnExec(); err != nil {
		return err
	}
	resource.RaiseOOMScore() // commands inherit it
	// The Go runtime raises RLIMIT_NOFILE at startup, and restores it before any exec, even one that fails.
	_ = syscall.Exec("", nil, nil)

	l := &launcher{initSockets: map[int]int{}}
	requests := gob.NewDecoder(os.Stdin)
	if err := requests.Decode(&l.features); err != nil {
		return err
	}
	if l.features.Namespaces {
		if err := setupNamespaces(); err != nil {
			return err
		}
	}
	if l.features != (broker.Features{}) {
		l.filter, l.directReadFilter = broker.BuildFilter(l.features), broker.BuildDirectReadFilter(l.features)
	}
	if err := unix.Dup3(2, 1, 0); err != nil { // EOF on stdout signals readiness
		return err
	}
	defer l.killAll()
	for {
		var request spawnRequest
		if err := requests.Decode(&request); err != nil {
			return err
		}
		_, fds, _, err := receiveMessage(controlSocket)
		if err != nil || len(fds) == 0 {
			return err
		}
		if request.SocketFamily != 0 {
			sendNewSocket(fds[0], request.SocketFamily)
		} else {
			l.startInit(&request, fds)
		}
	}
}

// setCloseOnExec prevents commands from inheriting descriptors that the daemon inherited.
func setCloseOnExec() error {
	entries, err := os.ReadDir("/proc/self/fd")
	for _, entry := range entries {
		if fd, _ := strconv.Atoi(entry.Name()); fd >= controlSocket {
			syscall.CloseOnExec(fd)
		}
	}
	return err
}

// sendNewSocket creates a TCP socket in the launcher's network namespace and sends it over replySocket.
func sendNewSocket(replySocket, family int) {
	defer unix.Close(replySocket)
	if fd, err := unix.Socket(family, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0); err == nil {
		_ = sendFDs(replySocket, fd) // on failure the daemon reads EOF
		_ = unix.Close(fd)
	}
}

func (l *launcher) startInit(request *spawnRequest, fds []int) {
	// Move the descriptors above the range into which dup3 places the command's files.
	for i, fd := range fds {
		fds[i], _ = unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, maxInheritedFiles)
		_ = unix.Close(fd)
	}
	defer closeAll(fds[1:])
	spawn := spawnFDs{socketFD: fds[0], files: fds[1:]}
	if l.features.Landlock > 0 {
		spawn.rulesetFD, spawn.files = fds[1], fds[2:]
	}
	spawn.trees, spawn.files = spawn.files[:len(request.Mounts.Trees)], spawn.files[len(request.Mounts.Trees):]
	l.mu.Lock()
	defer l.mu.Unlock()
	spawn.inherited = append(slices.Collect(maps.Values(l.initSockets)), 0, controlSocket)
	filter := l.filter
	if request.DirectReads {
		filter = l.directReadFilter
	}
	args := newCloneArgs(request, l.features, filter, spawn)

	var all, previous unix.Sigset_t
	all.Val[0] = ^uint64(0)
	_ = unix.PthreadSigmask(unix.SIG_SETMASK, &all, &previous)
	pid := args.clone(args.namespaceFlags, &args.initStack, runInit)
	_ = unix.PthreadSigmask(unix.SIG_SETMASK, &previous, nil)
	if pid < 0 {
		copy(args.message.operation[:], "clone")
		args.sendMessage(messageFailed, int32(-pid))
		_ = unix.Close(spawn.socketFD)
		return
	}
	l.initSockets[pid] = spawn.socketFD
	go l.reapInit(pid, args)
}

func (l *launcher) reapInit(initPID int, args *cloneArgs) {
	defer runtime.KeepAlive(args)
	for {
		if _, err := unix.Wait4(initPID, nil, 0, nil); !errors.Is(err, unix.EINTR) {
			break
		}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	_ = unix.Close(l.initSockets[initPID])
	delete(l.initSockets, initPID)
}

// killAll kills commands until every init is reaped. It times out on an unkillable process, such as sudo on the host.
func (l *launcher) killAll() {
	for start := time.Now(); time.Since(start) < 10*time.Second; {
		l.mu.Lock()
		remaining := len(l.initSockets)
		for initPID := range l.initSockets {
			killTree(initPID, l.features.Namespaces)
		}
		l.mu.Unlock()
		if remaining == 0 {
			return
		}
		time.Sleep(killInterval)
	}
}

// killInterval is the delay before rescanning for processes that were forked during a kill.
const killInterval = 5 * time.Millisecond

// killTree sends SIGKILL to the descendants of initPID. In a PID namespace one call suffices; otherwise repeat it.
func killTree(initPID int, hasPIDNamespace bool) {
	if hasPIDNamespace {
		_ = unix.Kill(initPID, unix.SIGKILL)
		return
	}
	for _, pid := range broker.ListDescendants(initPID) {
		_ = unix.Kill(-pid, unix.SIGKILL) // killing the process group is atomic with respect to fork
		_ = unix.Kill(pid, unix.SIGKILL)
	}
}
