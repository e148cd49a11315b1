package broker

import (
	"bytes"
	"errors"
	"path"
	"slices"
	"strconv"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"
)

// maxTasks limits the /proc descriptors that a broker caches.
const maxTasks = 32

// A task is a thread of the command.
type task struct {
	// procFD is the thread's directory in the host's /proc, opened lazily. Reuse of the thread ID does not affect it.
	procFD int
	// umask is valid while epoch equals umaskCache.epoch.
	umask, epoch int
}

func (c *call) getTask() *task {
	t := c.tasks[int(c.threadID)]
	if t == nil {
		if len(c.tasks) >= maxTasks {
			c.closeTasks()
		}
		t = &task{procFD: -1}
		c.tasks[int(c.threadID)] = t
	}
	return t
}

func (b *broker) closeTasks() {
	for _, t := range b.tasks {
		t.reset()
	}
	clear(b.tasks)
}

func (t *task) reset() {
	if t.procFD >= 0 {
		_ = unix.Close(t.procFD)
	}
	*t = task{procFD: -1}
}

// withProcDir calls use with a descriptor of the caller's /proc directory.
func (c *call) withProcDir(use func(procFD int) error) error {
	if c.task.procFD >= 0 {
		if err := use(c.task.procFD); !errors.Is(err, unix.ESRCH) && !errors.Is(err, unix.ENOENT) {
			return err
		}
		c.task.reset() // procFD may belong to an earlier thread with this ID
	}
	procFD, err := unix.Open("/proc/"+strconv.Itoa(int(c.threadID)), unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	c.task.procFD = procFD
	if !c.isPending() {
		c.task.reset()
		return unix.ESRCH
	}
	return use(procFD)
}

// readProcEntry returns the content of /proc/PID/name for the caller.
func (c *call) readProcEntry(name string) (text procText, err error) {
	err = c.withProcDir(func(procFD int) (err error) {
		text, err = readProcFile(procFD, name)
		return err
	})
	return text, err
}

// readExecutablePath returns the path of the caller's executable, or "" if the caller has exited.
func (c *call) readExecutablePath() (target string) {
	_ = c.withProcDir(func(procFD int) (err error) {
		target, err = c.readlink(procFD, "exe")
		return err
	})
	return target
}

// A procText is the content of a file in /proc/PID, such as status or stat.
type procText string

func readProcFile(dir int, name string) (procText, error) {
	fd, err := unix.Openat(dir, name, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return "", err
	}
	defer unix.Close(fd)
	var buffer [8192]byte
	n, err := unix.Read(fd, buffer[:])
	return procText(buffer[:max(n, 0)]), err
}

// namesProgram reports whether the first argument in a cmdline file is one of names. The executable can have another
// name: Claude Code's also serves as ugrep and bfs.
func (s procText) namesProgram(names ...string) bool {
	program, _, _ := strings.Cut(string(s), "\x00")
	return slices.Contains(names, path.Base(program))
}

// getStatusField returns the last value on the line called name. The kernel escapes comm, so no line can be forged.
func (s procText) getStatusField(name string) string {
	_, rest, _ := strings.Cut(string(s), "\n"+name+":")
	line, _, _ := strings.Cut(rest, "\n")
	return line[strings.LastIndexByte(line, '\t')+1:]
}

// Field indexes in /proc/PID/stat, counted from the field after comm.
const (
	statParent   = 1
	statGroup    = 2
	statTerminal = 4
)

// getStatField returns the numeric field of /proc/PID/stat at index, or 0.
func (s procText) getStatField(index int) int {
	fields := strings.Fields(string(s[strings.LastIndexByte(string(s), ')')+1:]))
	if index >= len(fields) {
		return 0
	}
	n, _ := strconv.Atoi(fields[index])
	return n
}

func (c *call) getIntArg(argument int) int { return int(int32(c.args[argument])) }

// readMemory fills buffer from address in the caller's memory.
func (c *call) readMemory(address uint64, buffer []byte) error {
	if c.UseProcMem {
		return c.transferByProcMem(unix.Pread, address, buffer)
	}
	return c.transferMemory(unix.ProcessVMReadv, address, buffer)
}

// writeMemory copies data to address in the caller's memory. It fails if the thread ID may have been reused.
func (c *call) writeMemory(address uint64, data []byte) error {
	if !c.isPending() {
		return unix.ESRCH
	}
	if c.UseProcMem {
		return c.transferByProcMem(unix.Pwrite, address, data)
	}
	return c.transferMemory(unix.ProcessVMWritev, address, data)
}

// transferByProcMem opens /proc/PID/mem for each transfer, because a descriptor does not follow execve(2).
func (c *call) transferByProcMem(transfer func(int, []byte, int64) (int, error), address uint64, data []byte) error {
	fd, err := unix.Open("/proc/"+strconv.Itoa(int(c.threadID))+"/mem", unix.O_RDWR|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	if !c.isPending() {
		return unix.ESRCH
	}
	if n, _ := transfer(fd, data, int64(address)); max(n, 0) < len(data) { // an unmapped address gives EIO
		return unix.EFAULT
	}
	return nil
}

func (c *call) transferMemory(transfer func(int, []unix.Iovec, []unix.RemoteIovec, uint) (int, error), address uint64, data []byte) error {
	if len(data) == 0 {
		return nil
	}
	local := []unix.Iovec{{Base: &data[0], Len: uint64(len(data))}}
	n, err := transfer(int(c.threadID), local, []unix.RemoteIovec{{Base: uintptr(address), Len: len(data)}}, 0)
	if err == nil && n < len(data) {
		return unix.EFAULT
	}
	return err
}

func asBytes[T any](value *T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(value)), unsafe.Sizeof(*value))
}

// readString copies a NUL-terminated string from the caller's memory.
func (c *call) readString(address uint64) (string, error) {
	// An aligned chunk never crosses into the next page, which may be unmapped.
	const chunkSize = 512
	for n := 0; n < len(c.buffer); {
		next := c.buffer[n:min(n+chunkSize-int((address+uint64(n))%chunkSize), len(c.buffer))]
		if err := c.readMemory(address+uint64(n), next); err != nil {
			return "", err
		}
		if end := bytes.IndexByte(next, 0); end >= 0 {
			return string(c.buffer[:n+end]), nil
		}
		n += len(next)
	}
	return "", unix.ENAMETOOLONG
}

// A umaskCache avoids reading /proc/PID/status for every file that the command creates.
type umaskCache struct {
	initialUmask int
	// epoch counts the command's umask(2) calls.
	epoch int
	// appliedUmask is the umask of the broker thread, or -1 before it is set.
	appliedUmask int
}

func (c *call) recordUmaskCall() error {
	c.umasks.epoch++
	return c.continueInKernel()
}

// applyUmask returns the mode with which to create a file for the caller. It sets the caller's umask on the broker
// thread, so that the kernel applies it unless a default ACL overrides it. Where unshare(CLONE_FS) is denied, as in
// Docker, it masks mode itself.
func (c *call) applyUmask(mode int) (int, error) {
	mask, err := c.getCallerUmask()
	if err != nil || mask == c.umasks.appliedUmask {
		return mode, err
	}
	if unix.Unshare(unix.CLONE_FS) != nil {
		return mode &^ mask, nil
	}
	unix.Umask(mask)
	c.umasks.appliedUmask = mask
	return mode, nil
}

func (c *call) getCallerUmask() (int, error) {
	switch c.umasks.epoch {
	case 0:
		return c.umasks.initialUmask, nil
	case c.task.epoch:
		return c.task.umask, nil
	}
	text, err := c.readProcEntry("status")
	if err != nil {
		return 0, err
	}
	mask, err := strconv.ParseInt(text.getStatusField("Umask"), 8, 32)
	// Another thread's umask call may have been continued but not yet executed.
	if err == nil && text.getStatusField("Threads") == "1" {
		c.task.umask, c.task.epoch = int(mask), c.umasks.epoch
	}
	return int(mask), err
}
