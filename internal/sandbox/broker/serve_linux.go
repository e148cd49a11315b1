package broker

import (
	"errors"
	"net/netip"
	"sync"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"

	"belay/internal/git/trust"
	"belay/internal/policy"
)

// A Supervisor is the state that the brokers of all commands share.
type Supervisor struct {
	Features
	handlers   map[uint32]func(*call) error
	provenance *trust.ProvenanceLog
	// pathMu guards the file system, so that a path refers to the same file from authorization to change. Renames and
	// metadata changes hold it exclusively; other changes hold it shared.
	pathMu sync.RWMutex
	// deferredChecks maps each host path to its pending *deferredCheck, across all commands.
	deferredChecks sync.Map
	replaced       replacedVersions
	// work passes a function to an idle thread. idleThreads counts those threads.
	work        chan func(error)
	idleThreads atomic.Int32
	// blockedCalls counts the calls that runAsync has started and that have not finished.
	blockedCalls atomic.Int32
}

// NewSupervisor returns a Supervisor that stores the provenance of Git commits in the file provenancePath.
func NewSupervisor(f Features, provenancePath string) *Supervisor {
	s := &Supervisor{Features: f, handlers: map[uint32]func(*call) error{}, provenance: trust.NewProvenanceLog(provenancePath), work: make(chan func(error))}
	for _, r := range append(f.buildRules(), buildExecRule()) {
		if r.handle != nil {
			s.handlers[r.syscallNumber] = r.handle
		}
	}
	return s
}

// A Command describes a confined command to its broker.
type Command struct {
	Policy  *policy.Policy
	Session *Session
	// Listener is the seccomp listener, and Root the command's root directory. Serve closes both.
	Listener, Root int
	// InitPID is the init process, an ancestor of all the command's processes.
	InitPID int
	// If PrivateTmp is set, /tmp is the session's temp directory, except for the entries in HostTmpEntries.
	HostTmpEntries []string
	PrivateTmp     bool
	// PrivateShm is set if /dev/shm is a mount private to the session.
	PrivateShm bool
	// LayeredDirs have a private layer mounted on them. If MasksHome is set, the mounts hide denied paths in the home directory.
	LayeredDirs []string
	MasksHome   bool
	// Sanitized maps real paths to the content that a read gets instead.
	Sanitized map[string][]byte
	// Terminal is the path of the command's controlling terminal, or "".
	Terminal string
	Umask    int
	Denials  *DenialLog
	// Recorder and Approver may be nil.
	Recorder Recorder
	Approver Approver
	// Redirect and JDKPatches are as in sandbox.Command.
	Redirect   func(to netip.AddrPort) (port int)
	JDKPatches map[string]func(original []byte) []byte
	// OnListen, which may be nil, is called with each TCP port of the session's network namespace on which the command
	// listens. The port is zero for a socket that is not bound.
	OnListen func(port int)
	// OnInstall, which may be nil, is called when the command changes a program in a private cache.
	OnInstall func()
	// MayExecute is required under BuildDirectReadFilter, and is as in sandbox.DirectReads.
	MayExecute func(caller, program string) bool

	lastDenial *policy.Decision // of the current system call
}

// A broker handles the notifications of one command sequentially, on a dedicated thread.
type broker struct {
	*Supervisor
	Command
	view       mountView
	tasks      map[int]*task
	umasks     umaskCache
	git        *gitGuard
	autoExec   *autoExecGuard
	staging    *stagingArea
	auth       *authorizer
	sockets    socketCache
	asyncCalls sync.WaitGroup // calls that runAsync has moved to other threads
	buffer     [unix.PathMax]byte

	// defersSignals is set if no signal can interrupt a call between its notification and its reply.
	defersSignals bool
}

// Serve starts handling the notifications of command. It calls done after the last process has exited and all deferred
// checks have run. After an error, the command's brokered system calls fail.
func (s *Supervisor) Serve(command Command, done func(error)) {
	if command.Recorder == nil {
		command.Recorder = nopRecorder{}
	}
	b := &broker{Supervisor: s, Command: command, tasks: map[int]*task{}, umasks: umaskCache{initialUmask: command.Umask, appliedUmask: -1}}
	// The guards share a copy of command, whose Policy an approval replaces. Asynchronous calls read only b.Command.
	guarded := new(command)
	b.git = &gitGuard{Command: guarded, provenance: s.provenance, histories: map[string]*trust.History{}}
	b.autoExec = &autoExecGuard{Command: guarded, supervisor: s, git: b.git, checks: map[string]*deferredCheck{}, initialStates: map[string]FileState{}}
	b.staging = &stagingArea{Command: guarded, guard: b.autoExec, files: map[string]*stagedFile{}}
	b.autoExec.staging = b.staging
	b.auth = &authorizer{Command: guarded, view: &b.view, git: b.git, autoExec: b.autoExec, staging: b.staging, linkedTmpfiles: map[uint64]bool{}}
	b.auth.authorship = &authorshipTracker{Command: guarded, candidates: map[string]authoredCandidate{}}
	s.runOnThread(func(err error) {
		attachErr := b.view.attach(command) // even after an error, so that close releases Root
		if err = errors.Join(err, attachErr); err == nil {
			err = b.serve()
		}
		b.close()
		done(err)
	})
}

func (b *broker) serve() error {
	// SYNC_WAKE_UP (Linux 6.6) lets the caller and the broker alternate on one CPU. A kernel that has it also has
	// WAIT_KILLABLE_RECV, which defers non-fatal signals.
	b.defersSignals = unix.IoctlSetInt(b.Listener, unix.SECCOMP_IOCTL_NOTIF_SET_FLAGS, unix.SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP) == nil
	listener := []unix.PollFd{{Fd: int32(b.Listener), Events: unix.POLLIN}}
	for {
		_, err := unix.Poll(listener, b.autoExec.pollTimeoutMillis())
		if err != nil && !errors.Is(err, unix.EINTR) {
			return err
		}
		b.autoExec.finishClosedChecks()
		switch events := listener[0].Revents; {
		case events&unix.POLLIN != 0:
			b.handleNotification()
		case events&unix.POLLHUP != 0:
			return nil
		}
	}
}

func (b *broker) close() {
	b.autoExec.finishAllChecks()
	b.auth.authorship.publishAllCandidates()
	b.requestApproval()
	b.staging.discardFiles()
	b.git.unwatchRefs()
	b.asyncCalls.Wait()
	b.closeTasks()
	b.sockets.close()
	b.view.close()
	_ = unix.Close(b.Listener)
}

// notification is struct seccomp_notif.
type notification struct {
	id            uint64
	threadID      uint32
	_             uint32
	syscallNumber uint32
	_             uint32
	_             uint64
	args          [6]uint64
}

// A call is one suspended system call. It provides access to the calling thread and sends the response.
type call struct {
	*broker
	notification
	task    *task
	replied bool
}

func (b *broker) handleNotification() {
	c := &call{broker: b}
	if b.ioctl(unix.SECCOMP_IOCTL_NOTIF_RECV, unsafe.Pointer(&c.notification)) != nil {
		return // a signal interrupted the call
	}
	c.task = c.getTask()
	err := b.runHandler(c)
	if err != nil && !c.replied && b.requestRetryApproval(err, b.auth.lastDenial) {
		err = b.runHandler(c)
	}
	if !c.replied {
		c.reply(0, err, 0)
	}
}

func (b *broker) runHandler(c *call) error {
	b.auth.lastDenial, b.auth.lastWrite.policy = nil, nil
	err := b.handlers[c.syscallNumber](c)
	for errors.Is(err, errUnprepared) {
		mutations := b.auth.unprepared
		b.auth.unprepared = nil
		if err = b.prepareMutations(mutations); err == nil {
			err = b.handlers[c.syscallNumber](c)
		}
	}
	b.auth.unprepared = nil
	return err
}

func (b *broker) ioctl(request uintptr, argument unsafe.Pointer) error {
	if _, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(b.Listener), request, uintptr(argument)); errno != 0 {
		return errno
	}
	return nil
}

// isPending reports whether the caller is still waiting. While it is, its thread ID cannot have been reused.
func (c *call) isPending() bool {
	return c.ioctl(unix.SECCOMP_IOCTL_NOTIF_ID_VALID, unsafe.Pointer(&c.id)) == nil
}

func (c *call) reply(value int, err error, flags uint32) {
	response := struct {
		id    uint64
		value int64
		errno int32
		flags uint32
	}{id: c.id, value: int64(value), flags: flags}
	if err != nil {
		errno, ok := errors.AsType[unix.Errno](err)
		if !ok {
			errno = unix.EIO
		}
		response.errno = -int32(errno)
	}
	c.replied = true
	_ = c.ioctl(unix.SECCOMP_IOCTL_NOTIF_SEND, unsafe.Pointer(&response)) // fails only if the caller has exited
}

// continueInKernel lets the kernel execute the call, which reads the arguments again.
func (c *call) continueInKernel() error {
	c.reply(0, nil, unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE)
	return nil
}

// maxBlockedCalls limits the daemon threads that blocked calls can occupy.
const maxBlockedCalls = 2000

// runAsync runs finish, which may block, on another thread and then closes fds. The broker meanwhile serves other
// calls, including any that finish waits for. finish must return once the call is no longer pending.
func (c *call) runAsync(finish func(*call) error, fds ...int) error {
	release := func() {
		c.blockedCalls.Add(-1)
		for _, fd := range fds {
			_ = unix.Close(fd)
		}
	}
	if c.blockedCalls.Add(1) > maxBlockedCalls {
		release()
		return unix.ENOMEM
	}
	asyncCall := *c
	c.replied = true
	c.asyncCalls.Add(1)
	c.runOnThread(func(err error) {
		defer asyncCall.asyncCalls.Done()
		if err == nil {
			err = finish(&asyncCall)
		}
		release()
		if !asyncCall.replied {
			asyncCall.reply(0, err, 0)
		}
	})
	return nil
}

// A handler is the state with which a group of system calls is emulated for one call.
type handler struct {
	*broker
	call  *call
	paths pathResolver
}

type (
	openHandler    handler // open(2) and its variants
	changeHandler  handler // calls that change directory entries or metadata
	socketHandler  handler // calls that create, bind and connect sockets
	processHandler handler // calls that affect other processes or System V objects
)

func newHandler(c *call) handler               { return handler{c.broker, c, pathResolver{c.broker, c}} }
func newOpenHandler(c *call) openHandler       { return openHandler(newHandler(c)) }
func newChangeHandler(c *call) changeHandler   { return changeHandler(newHandler(c)) }
func newSocketHandler(c *call) socketHandler   { return socketHandler(newHandler(c)) }
func newProcessHandler(c *call) processHandler { return processHandler(newHandler(c)) }
