package sandbox

import (
	"unsafe"

	"golang.org/x/sys/unix"

	"belay/internal/resource"
	"belay/internal/sandbox/broker"
)

// A spawnRequest is sent to a launcher with descriptors: a message socket, any Landlock ruleset, the mount trees, then
// the command's files.
type spawnRequest struct {
	// SocketFamily, if nonzero, requests a TCP socket in the launcher's network namespace instead of a command.
	SocketFamily int

	Program   string
	Argv, Env []string
	Dir       string
	Umask     int
	Terminal  bool
	Rlimits   []resource.Rlimit
	Mounts    mountConfig
	// DirectReads selects broker.BuildDirectReadFilter.
	DirectReads bool
}

// The operations whose failure is an error of the command rather than of the sandbox.
const (
	opChdir = "chdir"
	opExec  = "exec"
)

// spawnFDs are the descriptors of one spawnRequest. inherited are the launcher's, which init must close.
type spawnFDs struct {
	socketFD, rulesetFD     int
	trees, files, inherited []int
}

// newCloneArgs plans the system calls that start a command. With zero Features the command is unconfined.
func newCloneArgs(request *spawnRequest, f broker.Features, filter []unix.SockFilter, fds spawnFDs) *cloneArgs {
	args := &cloneArgs{socketFD: uintptr(fds.socketFD)}
	for _, fd := range fds.inherited {
		args.setup.add("close", unix.SYS_CLOSE, fd)
	}
	if f.Namespaces {
		args.namespaceFlags = unix.CLONE_NEWPID | unix.CLONE_NEWNS
		// When the init process of a PID namespace exits, the kernel kills all processes in it.
		args.setup.add("set the parent-death signal", unix.SYS_PRCTL, unix.PR_SET_PDEATHSIG, int(unix.SIGKILL))
		request.Mounts.addSteps(&args.setup, fds.trees)
	} else {
		args.setup.add("set PR_SET_CHILD_SUBREAPER", unix.SYS_PRCTL, unix.PR_SET_CHILD_SUBREAPER, 1)
	}
	planReadRules(&args.setup, fds.rulesetFD, request.Mounts.Readable, unix.LANDLOCK_ACCESS_FS_READ_FILE)
	planReadRules(&args.setup, fds.rulesetFD, request.Mounts.Listable, unix.LANDLOCK_ACCESS_FS_READ_DIR)

	p := &args.command
	p.add("setsid", unix.SYS_SETSID)
	for target, fd := range fds.files {
		p.add("dup", unix.SYS_DUP3, fd, target, 0)
		args.cleanup.add("close", unix.SYS_CLOSE, fd)
	}
	if request.Terminal {
		p.add("set the controlling terminal", unix.SYS_IOCTL, 1, unix.TIOCSCTTY, 0)
	}
	p.add("umask", unix.SYS_UMASK, request.Umask)
	planDefaultSignals(p)
	planRlimits(p, request.Rlimits)
	if filter != nil {
		planConfinement(p, f, filter, fds)
	}
	p.add(opChdir, unix.SYS_CHDIR, request.Dir)
	p.add("unblock signals", unix.SYS_RT_SIGPROCMASK, unix.SIG_SETMASK, new(uint64), 0, sigsetSize)
	p.add(opExec, unix.SYS_EXECVEAT, unix.AT_FDCWD, request.Program, p.newCStringArray(request.Argv), p.newCStringArray(request.Env), 0)
	return args
}

func planConfinement(p *plan, f broker.Features, filter []unix.SockFilter, fds spawnFDs) {
	// With PR_SET_NO_NEW_PRIVS, even root regains no capability through execve.
	p.add("set PR_SET_NO_NEW_PRIVS", unix.SYS_PRCTL, unix.PR_SET_NO_NEW_PRIVS, 1)
	p.add("drop capabilities", unix.SYS_CAPSET, &unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, new([2]unix.CapUserData))
	if f.Landlock > 0 {
		p.add("apply Landlock", unix.SYS_LANDLOCK_RESTRICT_SELF, fds.rulesetFD, 0)
	}
	program := &unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	if !f.Broker {
		p.add("apply seccomp", unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, 0, program)
		return
	}
	rights := &struct {
		header         unix.Cmsghdr
		listener, root int32
	}{header: unix.Cmsghdr{Len: uint64(unix.CmsgLen(8)), Level: unix.SOL_SOCKET, Type: unix.SCM_RIGHTS}}
	p.add("open the root directory", unix.SYS_OPENAT, unix.AT_FDCWD, "/", unix.O_PATH|unix.O_CLOEXEC)
	p.storeResultAt(&rights.root)
	p.add("apply seccomp", unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, probeListenerFlags(), program)
	p.storeResultAt(&rights.listener)
	payload := &message{kind: messageListener}
	p.add("send the seccomp listener", unix.SYS_SENDMSG, fds.socketFD, &unix.Msghdr{
		Iov: &unix.Iovec{Base: (*byte)(unsafe.Pointer(payload)), Len: uint64(unsafe.Sizeof(*payload))}, Iovlen: 1,
		Control: (*byte)(unsafe.Pointer(rights)), Controllen: uint64(unsafe.Sizeof(*rights)),
	}, 0)
}

// probeListenerFlags returns the seccomp flags for creating a listener. WAIT_KILLABLE_RECV (Linux 5.19) prevents a
// signal from restarting a call that the broker is already executing.
func probeListenerFlags() int {
	flags := unix.SECCOMP_FILTER_FLAG_NEW_LISTENER | unix.SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV
	// The kernel validates flags before it dereferences the nil program.
	if _, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, uintptr(flags), 0); errno == unix.EINVAL {
		return unix.SECCOMP_FILTER_FLAG_NEW_LISTENER
	}
	return flags
}

// sigsetSize is the size in bytes of the kernel's sigset_t.
const sigsetSize = 8

// planDefaultSignals resets the Go runtime's handlers and any SIG_IGN disposition that the daemon inherited.
func planDefaultSignals(p *plan) {
	defaultAction := new([4]uint64) // a struct sigaction with SIG_DFL
	for signal := 1; signal <= 8*sigsetSize; signal++ {
		if signal != int(unix.SIGKILL) && signal != int(unix.SIGSTOP) {
			p.add("reset a signal", unix.SYS_RT_SIGACTION, signal, defaultAction, 0, sigsetSize)
		}
	}
}
