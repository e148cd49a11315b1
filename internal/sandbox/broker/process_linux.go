package broker

import (
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

func readProcStat(pid int) procText {
	stat, _ := readProcFile(unix.AT_FDCWD, "/proc/"+strconv.Itoa(pid)+"/stat") // empty for an exited process, whose parent is then 0
	return stat
}

// ListDescendants returns the PIDs of all descendants of ancestor, parents before children.
func ListDescendants(ancestor int) []int {
	children := map[int][]int{}
	entries, _ := os.ReadDir("/proc") // on error, a partial list
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil {
			parent := readProcStat(pid).getStatField(statParent)
			children[parent] = append(children[parent], pid)
		}
	}
	found := children[ancestor]
	delete(children, ancestor)
	for i := 0; i < len(found); i++ {
		found = append(found, children[found[i]]...)
		delete(children, found[i])
	}
	return found
}

// ownsProcess reports whether the process or thread with the host PID pid belongs to the command.
func (c *Command) ownsProcess(pid int) bool {
	for pid > 1 {
		pid = readProcStat(pid).getStatField(statParent)
		if pid == c.InitPID {
			return true
		}
	}
	return false
}

// authorizePID continues a call that affects the process id, or the process group -id, if it belongs to the command. id
// is passed in a register, so the caller cannot change it after the check.
func (h processHandler) authorizePID(id int) error {
	switch {
	case id == 0, id > 0 && h.ownsProcess(id):
		return h.call.continueInKernel()
	case id > 0 && readProcStat(id) != "":
		return unix.EPERM
	// A process group cannot span sessions, and the command runs in sessions that it created.
	case id < -1 && slices.ContainsFunc(ListDescendants(h.InitPID), func(pid int) bool { return readProcStat(pid).getStatField(statGroup) == -id }):
		return h.call.continueInKernel()
	}
	return unix.ESRCH
}

// addSIGCHLDRestart adds SA_RESTART to a SIGCHLD handler. A signal interrupts a call that is waiting for the broker,
// and programs do not expect EINTR from a local file: dash would treat a directory as empty whenever a background job
// exited.
func (h processHandler) addSIGCHLDRestart() error {
	const restart, defaultOrIgnore = 0x10000000, 1
	var action struct{ handler, flags uint64 }
	if h.call.readMemory(h.call.args[1], asBytes(&action)) == nil && action.handler > defaultOrIgnore && action.flags&restart == 0 {
		action.flags |= restart
		_ = h.call.writeMemory(h.call.args[1], asBytes(&action)) // a struct sigaction in read-only memory is left unchanged
	}
	return h.call.continueInKernel()
}

// parseProcPID returns the PID component of a path beneath /proc, or "".
func parseProcPID(viewPath string) string {
	rest, ok := strings.CutPrefix(viewPath, "/proc/")
	if !ok || rest[0] < '0' || rest[0] > '9' {
		return ""
	}
	number, _, _ := strings.Cut(rest, "/")
	return number
}

// authorizeProcPath denies other processes' /proc directories. The kernel would allow them, since the daemon opens them.
func (r pathResolver) authorizeProcPath(viewPath string) error {
	number := parseProcPID(viewPath)
	if number == "" || r.Namespaces && number != "1" {
		return nil
	}
	if r.Namespaces {
		// These files of the init process are readable so that ps and pstree can print the process tree.
		if rest := viewPath[len("/proc/1"):]; slices.Contains([]string{"", "/stat", "/statm", "/status", "/comm", "/cmdline", "/cgroup"}, rest) {
			return nil
		}
	} else if pid, _ := strconv.Atoi(number); r.ownsProcess(pid) {
		return nil
	}
	return unix.EACCES
}

// A systemVObject is a shared memory segment, semaphore set or message queue.
type systemVObject struct {
	controlSyscall uint32 // the *ctl system call for the object's type
	id             int
}

func (o systemVObject) remove() {
	// IPC_RMID is 0, so the same arguments work for semctl, which takes the command one position later.
	_, _, _ = unix.Syscall6(uintptr(o.controlSyscall), uintptr(o.id), unix.IPC_RMID, 0, 0, 0, 0)
}

// buildSystemVRules restricts a session to the System V IPC objects that it created.
func buildSystemVRules() []rule {
	var rules []rule
	for _, kind := range []struct {
		get, control uint32
		flags        int // index of the flags argument of get
		uses         []uint32
	}{
		{unix.SYS_SHMGET, unix.SYS_SHMCTL, 2, []uint32{unix.SYS_SHMAT}},
		{unix.SYS_SEMGET, unix.SYS_SEMCTL, 2, []uint32{unix.SYS_SEMOP, unix.SYS_SEMTIMEDOP}},
		{unix.SYS_MSGGET, unix.SYS_MSGCTL, 1, []uint32{unix.SYS_MSGSND, unix.SYS_MSGRCV}},
	} {
		rules = append(rules, notifyBroker(kind.get, func(c *call) error { return newProcessHandler(c).getIPCObject(kind.control, kind.flags) }))
		for _, use := range append(kind.uses, kind.control) {
			rules = append(rules, notifyBroker(use, func(c *call) error { return newProcessHandler(c).authorizeIPCObject(kind.control) }))
		}
	}
	return rules
}

// getIPCObject creates or looks up a System V object. Only objects that it creates are registered with the session.
func (h processHandler) getIPCObject(control uint32, flagsArgument int) error {
	flags := h.call.getIntArg(flagsArgument)
	if flags&unix.IPC_CREAT == 0 && h.call.getIntArg(0) != unix.IPC_PRIVATE {
		return h.call.continueInKernel()
	}
	args := h.call.args
	args[flagsArgument] |= unix.IPC_EXCL
	id, _, errno := unix.Syscall(uintptr(h.call.syscallNumber), uintptr(args[0]), uintptr(args[1]), uintptr(args[2]))
	if errno == unix.EEXIST {
		return h.call.continueInKernel()
	} else if errno != 0 {
		return errno
	}
	h.Session.mu.Lock()
	defer h.Session.mu.Unlock()
	h.Session.ipcObjects[systemVObject{control, int(id)}] = true
	h.call.reply(int(id), nil, 0)
	return nil
}

func (h processHandler) authorizeIPCObject(control uint32) error {
	h.Session.mu.Lock()
	defer h.Session.mu.Unlock()
	if !h.Session.ipcObjects[systemVObject{control, h.call.getIntArg(0)}] {
		return unix.EINVAL
	}
	return h.call.continueInKernel()
}
