package broker

import (
	"errors"
	"path"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"belay/internal/pathutil"
	"belay/internal/policy"
)

// validOpenFlags are the flags that open(2) defines. It ignores other bits, but openat2 rejects them.
const validOpenFlags = unix.O_ACCMODE | unix.O_CREAT | unix.O_EXCL | unix.O_NOCTTY | unix.O_TRUNC | unix.O_APPEND |
	unix.O_NONBLOCK | unix.O_SYNC | unix.O_DSYNC | unix.O_DIRECT | unix.O_DIRECTORY | unix.O_NOFOLLOW |
	unix.O_NOATIME | unix.O_CLOEXEC | unix.O_TMPFILE

const permissionBits = 0o7777

// An open of a file with a lease is retried for about two seconds.
const (
	maxLeaseAttempts   = 2000
	leaseRetryInterval = time.Millisecond
)

func (h openHandler) open(arg pathArg, flags, mode int) error {
	flags &= validOpenFlags
	creates := flags&unix.O_CREAT != 0
	exclusive := creates && flags&unix.O_EXCL != 0
	follow := flags&unix.O_NOFOLLOW == 0 && !exclusive
	if _, trailingSlash := arg.lastComponent(); trailingSlash && creates {
		return unix.EISDIR
	} else if trailingSlash || arg.endsInDot() {
		flags |= unix.O_DIRECTORY
		follow = true
	}
	p, err := h.paths.resolve(arg, follow)
	if err != nil {
		return err
	}
	defer p.close()
	h.requestBeforeIndexUpdate(p)
	staged := h.staging.files[p.hostPath]
	switch {
	case !p.exists() && !creates:
		return h.auth.getMissingPathError(p)
	case p.exists() && exclusive && (staged == nil || !staged.After.Removed):
		return unix.EEXIST
	case p.exists() && !p.isDir() && flags&unix.O_DIRECTORY != 0:
		return unix.ENOTDIR
	case flags&unix.O_TMPFILE == unix.O_TMPFILE:
		return h.openTmpfile(p, flags, mode)
	}
	switch p.fileType() {
	case unix.S_IFLNK:
		return unix.ELOOP
	case unix.S_IFSOCK:
		return unix.ENXIO
	case unix.S_IFCHR, unix.S_IFBLK:
		return h.openDevice(p, flags)
	}
	if content, found := h.Sanitized[p.viewPath]; found && p.exists() && flags&(unix.O_ACCMODE|unix.O_TRUNC) == 0 {
		return h.openSanitized(content, flags)
	}
	if flags&unix.O_APPEND != 0 && h.auth.isIgnoredTouch(p) {
		return h.openNullDevice(flags)
	}
	if p.exists() && flags&unix.O_ACCMODE != unix.O_WRONLY {
		if err := h.authorizeOpenForRead(p); err != nil {
			return err
		}
	}
	switch writes := flags&(unix.O_ACCMODE|unix.O_TRUNC) != 0; {
	case p.fileType() == unix.S_IFIFO:
		return h.openPipe(p, flags)
	case !p.exists() || writes && !p.isDir() || staged != nil:
		return h.openForWrite(p, flags, mode)
	}
	fd, err := h.openExisting(p, flags)
	if err == nil {
		fd, err = h.patchJDKFile(p, fd)
	}
	if err != nil {
		return err
	}
	return h.call.returnFD(fd, flags)
}

// openNullDevice returns a descriptor that discards the caller's writes.
func (h openHandler) openNullDevice(flags int) error {
	fd, err := h.view.open("/dev/null", flags&unix.O_ACCMODE, 0)
	if err != nil {
		return err
	}
	return h.call.returnFD(fd, flags)
}

// authorizeOpenForRead requests no approval for a secret file that a search program finds in a directory.
func (h openHandler) authorizeOpenForRead(p *resolvedPath) error {
	decision := h.auth.checkRead(p)
	if decision.Allowed() {
		if p.fileType() == unix.S_IFREG {
			h.auth.authorship.recordRead(p.hostPath)
		}
		return nil
	}
	if decision.Rule == policy.RuleEnvFile && h.isFoundBySearch(path.Base(p.viewPath)) {
		h.Denials.add(Denial{Decision: decision, IsProbe: true})
		return unix.EACCES
	}
	return h.auth.denyRead(decision)
}

// isFoundBySearch reports whether the caller is a search program that found the file name itself, or got it from find or xargs.
func (h openHandler) isFoundBySearch(name string) bool {
	arguments, _ := h.call.readProcEntry("cmdline") // these reads fail only if the process has exited
	if !arguments.namesProgram("grep", "rg", "ugrep", "ag") {
		return false
	}
	if !strings.Contains(string(arguments), name+"\x00") {
		return true
	}
	status, _ := h.call.readProcEntry("status")
	parentArguments, _ := readProcFile(unix.AT_FDCWD, "/proc/"+status.getStatusField("PPid")+"/cmdline")
	return parentArguments.namesProgram("find", "bfs", "fd", "xargs")
}

// openAuthorized opens the authorized path p. It uses O_NONBLOCK, so it cannot block even if p has been replaced.
func (h openHandler) openAuthorized(p *resolvedPath, flags, mode int) (fd int, err error) {
	safeFlags := flags | unix.O_NONBLOCK | unix.O_NOCTTY | unix.O_CLOEXEC
	for attempt := 1; ; attempt++ {
		if p.pathFD > 0 {
			fd, err = unix.Open(formatFDPath(p.pathFD), safeFlags&^(unix.O_NOFOLLOW|unix.O_CREAT), 0)
		} else {
			fd, err = h.view.open(p.viewPath, safeFlags, mode&permissionBits)
		}
		// O_NONBLOCK makes the open fail while the file has a lease, which disk.HasWriter briefly holds.
		if !errors.Is(err, unix.EWOULDBLOCK) || p.fileType() != unix.S_IFREG || attempt == maxLeaseAttempts {
			break
		}
		time.Sleep(leaseRetryInterval)
	}
	if err == nil && flags&unix.O_NONBLOCK == 0 {
		_, _ = unix.FcntlInt(uintptr(fd), unix.F_SETFL, flags) // only clears O_NONBLOCK; open accepted the other flags
	}
	return fd, err
}

func (h openHandler) openExisting(p *resolvedPath, flags int) (int, error) {
	if p.isDir() && flags&(unix.O_CREAT|unix.O_ACCMODE|unix.O_TRUNC) != 0 {
		return 0, unix.EISDIR
	}
	if p.isDir() {
		flags |= unix.O_DIRECTORY // p was authorized as a directory
	}
	fd, err := h.openAuthorized(p, flags&^unix.O_CREAT, 0)
	// authorizeProcPath covers only /proc, and another procfs mount would expose the daemon.
	if err == nil && unix.Major(p.stat.Dev) == 0 && !pathutil.Within(p.viewPath, "/proc") {
		var statfs unix.Statfs_t
		if unix.Fstatfs(fd, &statfs) != nil || statfs.Type == unix.PROC_SUPER_MAGIC {
			_ = unix.Close(fd)
			return 0, unix.EACCES
		}
	}
	return fd, err
}

func (h openHandler) openForWrite(p *resolvedPath, flags, mode int) (err error) {
	defer h.beginChange(h.pathMu.RLocker())()
	if flags&unix.O_CREAT == 0 {
		mode = 0
	} else if mode, err = h.call.applyUmask(mode); err != nil {
		return err
	}
	if !p.exists() && flags&unix.O_ACCMODE != unix.O_WRONLY && !h.auth.checkRead(p).Allowed() {
		flags |= unix.O_EXCL // the command may create a read-denied file, but not open one created concurrently
	}
	if decision, stages := h.auth.checkStaging(p, writeFile); stages {
		return h.openStaged(p, decision, flags, mode)
	}
	if err := h.auth.authorizeChange(p, writeFile); err != nil {
		return err
	}
	// A child of the daemon would inherit fd until its exec, and count as a writer: executing the file gives ETXTBSY.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	fd, err := h.openAuthorized(p, flags, mode)
	if err != nil {
		return err
	}
	h.autoExec.recordOpen(p, fd)
	h.auth.authorship.recordOpen(p.hostPath, fd, h.call.readExecutablePath)
	if flags&unix.O_ACCMODE != unix.O_RDONLY {
		h.Recorder.RecordOpen(formatFDPath(fd))
	}
	if (int(p.stat.Mode)|mode)&0o111 != 0 { // for any other file, a brokered chmod precedes the execution
		return h.call.returnExecutableFD(fd, flags)
	}
	return h.call.returnFD(fd, flags)
}

// openTmpfile implements O_TMPFILE in dir. Linking the file later is authorized separately.
func (h openHandler) openTmpfile(dir *resolvedPath, flags, mode int) error {
	if dir.hostPath != "" {
		if decision := h.auth.Policy.Sandbox().CheckWrite(dir.hostPath + "/tmp"); !decision.Allowed() {
			return unix.EOPNOTSUPP // the caller falls back to a named file, whose denial can be logged
		}
	}
	mode, err := h.call.applyUmask(mode)
	if err != nil {
		return err
	}
	fd, err := h.openAuthorized(dir, flags, mode)
	if err != nil {
		return err
	}
	return h.call.returnFD(fd, flags)
}

// openPipe opens a pipe or FIFO. Even reading a FIFO requires write permission, because it consumes another reader's
// data. A blocking open waits for the other end on a separate thread.
func (h openHandler) openPipe(p *resolvedPath, flags int) error {
	if p.hostPath != "" {
		if decision := h.auth.Policy.Sandbox().CheckWrite(p.hostPath); !decision.Allowed() {
			return h.auth.deny(decision)
		}
	}
	flags &^= unix.O_CREAT | unix.O_NOFOLLOW
	if p.pathFD > 0 || flags&unix.O_NONBLOCK != 0 || flags&unix.O_ACCMODE == unix.O_RDWR {
		fd, err := h.openAuthorized(p, flags, 0)
		if err != nil {
			return err
		}
		return h.call.returnFD(fd, flags)
	}
	pathFD, err := h.view.open(p.viewPath, unix.O_PATH, 0)
	if err != nil {
		return err
	}
	var stat unix.Stat_t
	if unix.Fstat(pathFD, &stat) != nil || stat.Mode&unix.S_IFMT != unix.S_IFIFO {
		_ = unix.Close(pathFD)
		return unix.ENXIO
	}
	return h.call.runAsync(func(c *call) error {
		opened := make(chan struct{})
		go newOpenHandler(c).unblockAbandonedOpen(pathFD, opened)
		fd, err := unix.Open(formatFDPath(pathFD), flags|unix.O_CLOEXEC, 0)
		opened <- struct{}{}
		if err != nil {
			return err
		}
		return c.returnFD(fd, flags)
	}, pathFD)
}

// pendingPollInterval is how often a blocked call tests whether its caller is still waiting.
const pendingPollInterval = 20 * time.Millisecond

// unblockAbandonedOpen opens the other end of pipe once the caller stops waiting, until opened receives a value.
func (h openHandler) unblockAbandonedOpen(pipe int, opened <-chan struct{}) {
	for {
		select {
		case <-opened:
			return
		case <-time.After(pendingPollInterval):
		}
		if h.call.isPending() {
			continue
		}
		fd, err := unix.Open(formatFDPath(pipe), unix.O_RDWR|unix.O_CLOEXEC, 0)
		if errors.Is(err, unix.EACCES) {
			_ = unix.Chmod(formatFDPath(pipe), 0o600)
		} else if err == nil {
			_ = unix.Close(fd)
		}
	}
}

// Device numbers, from Documentation/admin-guide/devices.txt.
const (
	memoryMajor   = 1 // minors 3, 5, 7, 8 and 9: null, zero, full, random and urandom
	terminalMajor = 5 // minors 0 and 2: tty and ptmx
	ptsMajor      = 136
)

// openDevice opens the memory devices and the session's terminals. Any other device requires a write grant even for
// reading, since reading a disk or a terminal is as sensitive as writing it.
func (h openHandler) openDevice(p *resolvedPath, flags int) (err error) {
	flags &^= unix.O_CREAT | unix.O_TRUNC
	major, minor := unix.Major(p.stat.Rdev), unix.Minor(p.stat.Rdev)
	if p.fileType() != unix.S_IFCHR || !strings.HasPrefix(p.viewPath, "/dev/") {
		major = 0
	}
	var fd int
	switch {
	case major == memoryMajor && (minor == 3 || minor == 5 || minor >= 7 && minor <= 9):
		fd, err = h.openAuthorized(p, flags, 0)
	case major == terminalMajor && minor == 0:
		fd, err = h.openControllingTerminal(flags)
	case major == terminalMajor && minor == 2:
		if fd, err = h.openAuthorized(p, flags, 0); err == nil {
			h.Session.addTerminal(&h.view, fd)
		}
	case major == ptsMajor:
		fd, err = h.openTerminal(minor, flags)
	case p.hostPath == "":
		return unix.EACCES
	default:
		if decision := h.auth.Policy.Sandbox().CheckWrite(p.hostPath); !decision.Allowed() {
			return h.auth.deny(decision)
		}
		fd, err = h.openAuthorized(p, flags, 0)
	}
	if err != nil {
		return err
	}
	return h.call.returnFD(fd, flags)
}
