package broker

import (
	"bytes"
	"path"
	"unsafe"

	"golang.org/x/sys/unix"

	"belay/internal/pathutil"
)

// resolveCached is RESOLVE_CACHED, which x/sys lacks.
const resolveCached = 0x20

const (
	validResolveFlags  = unix.RESOLVE_NO_XDEV | unix.RESOLVE_NO_MAGICLINKS | unix.RESOLVE_NO_SYMLINKS | scopedResolveFlags | resolveCached
	scopedResolveFlags = unix.RESOLVE_BENEATH | unix.RESOLVE_IN_ROOT
	// maxOpenHowBytes is the size above which the kernel rejects a struct open_how.
	maxOpenHowBytes = 4096
)

// buildOpenat2Rules brokers openat2. Its flags are in memory, where the filter alone cannot check them.
func (f Features) buildOpenat2Rules() []rule {
	if !f.Broker {
		return []rule{failSyscall(unix.SYS_OPENAT2, unix.ENOSYS)}
	}
	return []rule{notifyBroker(unix.SYS_OPENAT2, func(c *call) error { return newOpenHandler(c).openat2() })}
}

func (h openHandler) openat2() error {
	how, err := h.readOpenHow()
	if err != nil {
		return err
	}
	arg := h.call.readPathArg(0, 1)
	arg.resolveFlags = how.Resolve
	flags := int(how.Flags)
	if flags&unix.O_PATH == 0 {
		return h.open(arg, flags, int(how.Mode))
	}
	// The kernel cannot inject an O_PATH descriptor, and must not continue the call, whose flags the
	// command could rewrite. A read-only descriptor supports all that one with O_PATH does.
	p, err := h.paths.resolve(arg, flags&unix.O_NOFOLLOW == 0)
	if err != nil {
		return err
	}
	defer p.close()
	if p.exists() && flags&unix.O_DIRECTORY == 0 && !p.isDir() && p.fileType() != unix.S_IFREG || p.exists() && !h.auth.checkRead(p).Allowed() {
		return unix.ENOSYS // the caller falls back to openat
	}
	return h.open(arg, flags&^unix.O_PATH, 0)
}

// readOpenHow copies and validates the caller's struct open_how, as openat2(2) specifies.
func (h openHandler) readOpenHow() (how unix.OpenHow, err error) {
	const knownSize = uint64(unsafe.Sizeof(how))
	size := h.call.args[3]
	if size < knownSize {
		return how, unix.EINVAL
	} else if size > maxOpenHowBytes {
		return how, unix.E2BIG
	}
	data := make([]byte, size)
	if err := h.call.readMemory(h.call.args[2], data); err != nil {
		return how, err
	}
	copy(asBytes(&how), data)
	creates := how.Flags&unix.O_CREAT != 0 || how.Flags&unix.O_TMPFILE == unix.O_TMPFILE
	switch {
	case len(bytes.Trim(data[knownSize:], "\x00")) > 0:
		return how, unix.E2BIG
	case how.Flags&^(validOpenFlags|unix.O_PATH|unix.O_ASYNC|kernelLargeFile) != 0, how.Resolve&^validResolveFlags != 0,
		how.Resolve&scopedResolveFlags == scopedResolveFlags, how.Mode&^permissionBits != 0, how.Mode != 0 && !creates,
		how.Flags&unix.O_PATH != 0 && how.Flags&^(unix.O_PATH|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC) != 0:
		return how, unix.EINVAL
	case how.Resolve&resolveCached != 0:
		return how, unix.EAGAIN // the caller retries without the flag
	}
	return how, nil
}

// A resolveScope applies the RESOLVE_* flags of openat2 to a path walk. The zero value restricts nothing.
type resolveScope struct {
	flags uint64
	// start is the real path at which the walk began.
	start string
}

// jumpToRoot returns the directory from which an absolute path or symlink target is resolved.
func (s resolveScope) jumpToRoot() (string, error) {
	switch {
	case s.flags&unix.RESOLVE_BENEATH != 0:
		return "", unix.EXDEV
	case s.flags&unix.RESOLVE_IN_ROOT != 0:
		return s.start, nil
	}
	return "/", nil
}

// step returns the path of the component name in the directory current.
func (s resolveScope) step(view *mountView, current, name string) (string, error) {
	next := path.Join(current, name)
	if s.flags&scopedResolveFlags != 0 && !pathutil.Within(next, s.start) {
		return s.jumpToRoot()
	}
	if s.flags&unix.RESOLVE_NO_XDEV != 0 {
		if mountID := view.getMountID(next); mountID != 0 && mountID != view.getMountID(s.start) {
			return "", unix.EXDEV
		}
	}
	return next, nil
}

// checkSymlink returns the error for following a symlink, which may be a magic link of /proc.
func (s resolveScope) checkSymlink(isMagic bool) error {
	switch {
	case s.flags&unix.RESOLVE_NO_SYMLINKS != 0, isMagic && s.flags&unix.RESOLVE_NO_MAGICLINKS != 0:
		return unix.ELOOP
	case isMagic && s.flags&(scopedResolveFlags|unix.RESOLVE_NO_XDEV) != 0:
		return unix.EXDEV
	}
	return nil
}

// resolveScoped resolves a path argument of openat2 that has RESOLVE_* flags.
func (r pathResolver) resolveScoped(arg pathArg, follow bool) (_ *resolvedPath, err error) {
	scope := resolveScope{flags: arg.resolveFlags, start: "/"}
	if !path.IsAbs(arg.text) || scope.flags&unix.RESOLVE_IN_ROOT != 0 {
		if scope.start, err = r.readDirFDPath(arg.dirFD); err != nil {
			return nil, err
		}
	} else if _, err := scope.jumpToRoot(); err != nil {
		return nil, err
	}
	return r.walkPath(scope.start, arg.text, follow, scope)
}

// getMountID returns 0 if viewPath does not exist.
func (v *mountView) getMountID(viewPath string) uint64 {
	fd, err := v.open(viewPath, unix.O_PATH|unix.O_NOFOLLOW, 0)
	if err != nil {
		return 0
	}
	defer unix.Close(fd)
	var stat unix.Statx_t
	_ = unix.Statx(fd, "", unix.AT_EMPTY_PATH, unix.STATX_MNT_ID, &stat) // cannot fail for an open descriptor
	return stat.Mnt_id
}
