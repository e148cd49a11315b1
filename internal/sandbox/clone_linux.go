package sandbox

import (
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A stack is large enough for any nosplit call chain, which the linker limits to less than 1 KB.
type stack [8 << 10]byte

// cloneArgs is the state of an init process and its child. Both share the launcher's address space (CLONE_VM), which
// avoids copying its page tables twice, so a cloneArgs must stay reachable until init has been reaped.
type cloneArgs struct {
	// setup runs in init, then command runs in its child and ends in execve, then cleanup runs in init.
	setup, command, cleanup plan
	namespaceFlags          uintptr
	socketFD                uintptr
	message                 message
	initStack, commandStack stack
}

// clone starts a process that calls entry, which must not return. It returns the PID or a negated errno. The calling
// thread must be locked and have all signals blocked, so that no Go signal handler runs in the new process.
//
//go:nosplit
//go:norace
//go:nocheckptr
func (args *cloneArgs) clone(flags uintptr, childStack *stack, entry func(*cloneArgs)) int {
	stackTop := (uintptr(unsafe.Pointer(childStack)) + unsafe.Sizeof(*childStack)) &^ 15
	return cloneOnStack(flags|unix.CLONE_VM|uintptr(unix.SIGCHLD), stackTop, entry, args)
}

// cloneOnStack calls clone(2), and the child calls entry on the stack at stackTop. entry is a func value because a
// direct call would go through an ABI wrapper that the race detector instruments.
func cloneOnStack(flags, stackTop uintptr, entry func(*cloneArgs), args *cloneArgs) int

// execCommand is the entry function of init's child.
//
//go:nosplit
//go:norace
func execCommand(args *cloneArgs) { args.runPlan(&args.command) }

// runInit is the entry function of the init process. It starts the command and reaps children until none remain.
//
//go:nosplit
//go:norace
//go:nocheckptr
func runInit(args *cloneArgs) {
	args.runPlan(&args.setup)
	// CLONE_VFORK suspends init until the child has called execve or exited.
	child := args.clone(unix.CLONE_VFORK, &args.commandStack, execCommand)
	if child < 0 {
		args.exitWithError("fork", syscall.Errno(-child))
	}
	args.sendMessage(messageStarted, 0)
	args.runPlan(&args.cleanup)
	for {
		pid, _, errno := syscall.RawSyscall6(unix.SYS_WAIT4, ^uintptr(0), uintptr(unsafe.Pointer(&args.message.value)), unix.WALL, 0, 0, 0)
		if int(pid) == child {
			args.sendMessage(messageExited, args.message.value)
		} else if errno == unix.ECHILD {
			args.exit()
		}
	}
}

//go:nosplit
//go:norace
func (args *cloneArgs) runPlan(p *plan) {
	for i := range p.steps {
		s := &p.steps[i]
		for j := range s.inputs {
			if s.inputs[j] != nil {
				s.args[j] = uintptr(*s.inputs[j])
			}
		}
		value, _, errno := syscall.RawSyscall6(s.syscallNumber, s.args[0], s.args[1], s.args[2], s.args[3], s.args[4], s.args[5])
		if errno != 0 && !s.optional {
			args.exitWithError(s.operation, errno)
		}
		*s.result = int32(value)
	}
}

//go:nosplit
//go:norace
func (args *cloneArgs) exitWithError(operation string, errno syscall.Errno) {
	for i := 0; i < len(operation) && i < len(args.message.operation); i++ {
		args.message.operation[i] = operation[i]
	}
	args.sendMessage(messageFailed, int32(errno))
	args.exit()
}

//go:nosplit
//go:norace
//go:nocheckptr
func (args *cloneArgs) sendMessage(kind, value int32) {
	args.message.kind, args.message.value = kind, value
	_, _, _ = syscall.RawSyscall6(unix.SYS_WRITE, args.socketFD, uintptr(unsafe.Pointer(&args.message)), unsafe.Sizeof(args.message), 0, 0, 0)
}

// exit terminates the process. It shuts down the socket first, so the daemon need not wait for namespace teardown.
//
//go:nosplit
//go:norace
func (args *cloneArgs) exit() {
	_, _, _ = syscall.RawSyscall6(unix.SYS_SHUTDOWN, args.socketFD, unix.SHUT_RDWR, 0, 0, 0, 0)
	_, _, _ = syscall.RawSyscall6(unix.SYS_EXIT_GROUP, 0, 0, 0, 0, 0, 0)
}
