package broker

import (
	"errors"
	"path"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"belay/internal/pathutil"
)

// maxSymlinks is the kernel's MAXSYMLINKS.
const maxSymlinks = 40

// shmDir is the directory in which shm_open and sem_open create files.
const shmDir = "/dev/shm"

// A pathArg is an unresolved path argument of a system call.
type pathArg struct {
	dirFD int // a descriptor of the caller, or AT_FDCWD
	text  string
	// emptyPath makes an empty text refer to dirFD itself, as AT_EMPTY_PATH does.
	emptyPath bool
	// resolveFlags are the RESOLVE_* flags of openat2.
	resolveFlags uint64
	err          error
}

// readPathArg copies the path in argument textIndex, which is relative to the descriptor in argument dirIndex.
func (c *call) readPathArg(dirIndex, textIndex int) pathArg {
	arg := pathArg{dirFD: unix.AT_FDCWD}
	if dirIndex != noDirArg {
		arg.dirFD = c.getIntArg(dirIndex)
	}
	arg.text, arg.err = c.readString(c.args[textIndex])
	return arg
}

func (c *call) getFDArg(argument int) pathArg {
	if c.getIntArg(argument) < 0 {
		return pathArg{err: unix.EBADF}
	}
	return pathArg{dirFD: c.getIntArg(argument), emptyPath: true}
}

func (c *call) readPathOrFDArg(dirIndex, textIndex int) pathArg {
	if c.args[textIndex] == 0 {
		return c.getFDArg(dirIndex)
	}
	return c.readPathArg(dirIndex, textIndex)
}

// lastComponent returns the last component of the path, and whether a slash follows it.
func (arg pathArg) lastComponent() (last string, trailingSlash bool) {
	trimmed := strings.TrimRight(arg.text, "/")
	return trimmed[strings.LastIndexByte(trimmed, '/')+1:], trimmed != arg.text
}

// endsInDot reports whether the last component is "." or "..", which no call can create or remove.
func (arg pathArg) endsInDot() bool {
	last, _ := arg.lastComponent()
	return last == "." || last == ".."
}

// A resolvedPath is the file that a pathArg refers to.
type resolvedPath struct {
	// viewPath is the real path in the command's mount namespace.
	viewPath string
	// hostPath is the path that the policy checks. It is empty for pipes, memfds, the session's shared memory and its entries of /tmp.
	hostPath string
	// stat is zero if the file does not exist.
	stat unix.Stat_t
	// pathFD is an O_PATH descriptor if the file is deleted or anonymous, and 0 otherwise.
	pathFD int
}

func (p *resolvedPath) exists() bool     { return p.stat.Mode != 0 }
func (p *resolvedPath) fileType() uint32 { return p.stat.Mode & unix.S_IFMT }
func (p *resolvedPath) isDir() bool      { return p.fileType() == unix.S_IFDIR }

func (p *resolvedPath) close() {
	if p.pathFD > 0 {
		_ = unix.Close(p.pathFD)
	}
}

// A pathResolver resolves the path arguments of one call in the caller's mount namespace.
type pathResolver struct {
	*broker
	call *call
}

// resolve resolves arg as the kernel would for the caller. The last component need not exist. If follow is set, a final
// symlink is followed and the result must be closed.
func (r pathResolver) resolve(arg pathArg, follow bool) (*resolvedPath, error) {
	switch {
	case arg.err != nil:
		return nil, arg.err
	case !r.call.isPending():
		return nil, unix.ESRCH // the thread ID may have been reused, so arg may come from another process
	case arg.text == "" && arg.emptyPath:
		return r.resolveDescriptor(arg.dirFD)
	case arg.text == "":
		return nil, unix.ENOENT
	case arg.resolveFlags != 0:
		return r.resolveScoped(arg, follow)
	}
	start := "/"
	if arg.text[0] != '/' {
		var err error
		if start, err = r.readDirFDPath(arg.dirFD); err != nil {
			return nil, err
		}
	}
	// Most paths contain no symlink, which one lookup proves. start is a real path, so leading ".." components can be
	// resolved lexically; a later one may follow a symlink.
	remainder := arg.text
	for strings.HasPrefix(remainder, "../") {
		remainder = remainder[len("../"):]
	}
	if joined := path.Join(start, arg.text); !strings.Contains(remainder, "..") && !pathutil.Within(joined, "/proc") {
		p, err := r.lookup(joined)
		if !errors.Is(err, unix.ELOOP) && (err != nil || !follow || p.fileType() != unix.S_IFLNK) {
			return p, err
		}
	}
	return r.walkPath(start, arg.text, follow, resolveScope{})
}

// lookup stats the real path viewPath.
func (r pathResolver) lookup(viewPath string) (*resolvedPath, error) {
	p := &resolvedPath{viewPath: viewPath, hostPath: r.view.toHostPath(viewPath)}
	switch {
	case pathutil.Within(viewPath, shmDir):
		r.redirectShm(p)
	case r.isSessionTmpEntry(viewPath):
		p.hostPath = ""
	default:
		r.redirectLockDir(p)
	}
	if err := r.view.stat(p.viewPath, &p.stat); err != nil && !isMissing(err) {
		return nil, err
	}
	return p, nil
}

// redirectShm isolates the session's shared memory. Without a private mount, p moves beneath its temp directory.
func (r pathResolver) redirectShm(p *resolvedPath) {
	if r.PrivateShm {
		p.hostPath = ""
		return
	}
	top, _, _ := strings.Cut(strings.TrimPrefix(p.viewPath[len(shmDir):], "/"), "/")
	if slices.ContainsFunc(slices.Concat(r.Policy.Roots, r.Policy.Sandbox().WritablePaths()), func(dir string) bool { return top != "" && pathutil.Within(dir, shmDir+"/"+top) }) {
		return // the workspace is in this directory
	}
	dir := r.Policy.TempDir + "/.shm"
	_ = r.view.withParentDir(dir, func(temp int, name string) error { return unix.Mkdirat(temp, name, 0o700) })
	p.viewPath = dir + p.viewPath[len(shmDir):]
	p.hostPath = p.viewPath
}

func formatProcEntry(fd int) string {
	if fd == unix.AT_FDCWD {
		return "cwd"
	}
	return "fd/" + strconv.Itoa(fd)
}

func (b *broker) readlink(dir int, name string) (string, error) {
	n, err := unix.Readlinkat(dir, name, b.buffer[:])
	return string(b.buffer[:max(n, 0)]), err
}

// readDirFDPath returns the real path of the caller's directory descriptor fd.
func (r pathResolver) readDirFDPath(fd int) (target string, err error) {
	err = r.call.withProcDir(func(procFD int) (err error) {
		target, err = r.readlink(procFD, formatProcEntry(fd))
		return err
	})
	switch {
	case isMissing(err):
		return "", unix.EBADF
	case err == nil && target[0] != '/':
		return "", unix.ENOTDIR
	}
	return target, err
}

func (r pathResolver) resolveDescriptor(fd int) (*resolvedPath, error) {
	var pathFD int
	err := r.call.withProcDir(func(procFD int) (err error) {
		pathFD, err = unix.Openat(procFD, formatProcEntry(fd), unix.O_PATH|unix.O_CLOEXEC, 0)
		return err
	})
	if isMissing(err) {
		return nil, unix.EBADF
	} else if err != nil {
		return nil, err
	}
	return r.resolvePathFD(pathFD)
}

// resolvePathFD takes ownership of pathFD and resolves its file. A deleted file is authorized by its former path;
// otherwise deleting a read-denied file would make it readable.
func (r pathResolver) resolvePathFD(pathFD int) (*resolvedPath, error) {
	p := &resolvedPath{pathFD: pathFD}
	target, err := r.readlink(unix.AT_FDCWD, formatFDPath(pathFD))
	if err = errors.Join(err, unix.Fstat(pathFD, &p.stat)); err != nil {
		p.close()
		return nil, err
	}
	if target[0] != '/' || strings.HasPrefix(target, "/memfd:") {
		return p, nil
	}
	if linked, err := r.lookup(target); err == nil && linked.stat.Ino == p.stat.Ino && linked.stat.Dev == p.stat.Dev {
		p.close()
		return linked, r.authorizeProcPath(target)
	}
	former, deleted := strings.CutSuffix(target, " (deleted)")
	if !deleted || p.fileType() != unix.S_IFREG || pathutil.Within(former, "/proc") {
		p.close()
		return nil, unix.ENOENT
	}
	p.viewPath = former
	if !r.PrivateShm || !pathutil.Within(former, shmDir) {
		p.hostPath = r.view.toHostPath(former)
	}
	return p, nil
}

// walkPath resolves rest, relative to current, one component at a time.
func (r pathResolver) walkPath(current, rest string, follow bool, scope resolveScope) (*resolvedPath, error) {
	for links := 0; rest != ""; {
		var part string
		part, rest, _ = strings.Cut(rest, "/")
		rest = strings.TrimLeft(rest, "/")
		next, err := scope.step(&r.view, current, part)
		if err != nil {
			return nil, err
		}
		if part == "" || part == "." || part == ".." || rest == "" && !follow {
			current = next
			continue
		}
		target, err := r.readSymlink(next)
		if err == nil {
			err = scope.checkSymlink(parseProcPID(next) != "")
		}
		switch {
		case errors.Is(err, unix.EINVAL), isMissing(err) && rest == "":
			current = next
			continue
		case err != nil:
			return nil, err
		case links == maxSymlinks:
			return nil, unix.ELOOP
		case rest == "" && parseProcPID(next) != "":
			// A magic link refers to an open file, which its text may not name.
			pathFD, err := unix.Openat(r.view.rootFD, "."+next, unix.O_PATH|unix.O_CLOEXEC, 0)
			if err != nil {
				return nil, err
			}
			return r.resolvePathFD(pathFD)
		case path.IsAbs(target):
			if current, err = scope.jumpToRoot(); err != nil {
				return nil, err
			}
		}
		rest = target + "/" + rest
		links++
	}
	if err := r.authorizeProcPath(current); err != nil {
		return nil, err
	}
	return r.lookup(current)
}

// readSymlink reads a symlink as the caller would: /proc/self and /proc/thread-self refer to the caller.
func (r pathResolver) readSymlink(viewPath string) (string, error) {
	if viewPath != "/proc/self" && viewPath != "/proc/thread-self" {
		if err := r.authorizeProcPath(viewPath); err != nil {
			return "", err
		}
		return r.readlink(r.view.rootFD, "."+viewPath)
	}
	text, err := r.call.readProcEntry("status")
	if viewPath == "/proc/self" {
		return text.getStatusField("NStgid"), err
	}
	return text.getStatusField("NStgid") + "/task/" + text.getStatusField("NSpid"), err
}

// resolveNew resolves a path that is to be created, and fails if it exists.
func (r pathResolver) resolveNew(arg pathArg, isDir bool) (*resolvedPath, error) {
	p, err := r.resolve(arg, false)
	if err != nil {
		return nil, err
	}
	if p.exists() {
		return nil, unix.EEXIST
	}
	if _, trailingSlash := arg.lastComponent(); trailingSlash && !isDir || arg.endsInDot() {
		return nil, unix.ENOENT
	}
	return p, nil
}

// resolveExisting resolves a path that is to be removed or renamed.
func (r pathResolver) resolveExisting(arg pathArg) (*resolvedPath, error) {
	p, err := r.resolve(arg, false)
	if err != nil {
		return nil, err
	}
	switch _, trailingSlash := arg.lastComponent(); {
	case !p.exists():
		return nil, unix.ENOENT
	case arg.endsInDot():
		return nil, unix.EINVAL
	case trailingSlash && !p.isDir():
		return nil, unix.ENOTDIR
	}
	return p, nil
}

// withPathFD calls use with an O_PATH descriptor of p, without following a final symlink.
func (r pathResolver) withPathFD(p *resolvedPath, use func(pathFD int) error) error {
	if p.pathFD > 0 {
		return use(p.pathFD)
	}
	pathFD, err := r.view.open(p.viewPath, unix.O_PATH|unix.O_NOFOLLOW, 0)
	if err != nil {
		return err
	}
	defer unix.Close(pathFD)
	return use(pathFD)
}
