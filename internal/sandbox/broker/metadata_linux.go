package broker

import (
	"golang.org/x/sys/unix"
)

// changeMetadata authorizes and applies a change to an existing file. flags are the AT_* flags of the system call.
func (h changeHandler) changeMetadata(arg pathArg, flags int, kind changeKind, change func(pathFD int) error) error {
	defer h.beginChange(&h.pathMu)()
	arg.emptyPath = arg.emptyPath || flags&unix.AT_EMPTY_PATH != 0
	_, trailingSlash := arg.lastComponent()
	p, err := h.paths.resolve(arg, flags&unix.AT_SYMLINK_NOFOLLOW == 0 || trailingSlash || arg.endsInDot())
	if err != nil {
		return err
	}
	defer p.close()
	switch {
	case !p.exists():
		return unix.ENOENT
	case p.fileType() == unix.S_IFCHR && kind != writeFile:
		return nil // a no-op for touch /dev/null or a terminal's cleanup; nothing depends on the result
	case kind == setOwnerOrTimes && h.auth.isIgnoredTouch(p):
		return nil
	}
	if kind == setMode && p.isDir() && p.hostPath != "" {
		if _, written := h.autoExec.findChecksBeneathLocked(p.hostPath); written {
			return unix.EBUSY // a read-only directory would prevent reverting the write
		}
	}
	if decision, stages := h.auth.checkStaging(p, kind); stages && p.fileType() == unix.S_IFREG {
		return h.auth.stageMetadata(p, decision, change)
	}
	if err := h.auth.authorizeChange(p, kind); err != nil {
		return err
	}
	return h.paths.withPathFD(p, change)
}

func (h changeHandler) truncate(arg pathArg, size int64) error {
	return h.changeMetadata(arg, 0, writeFile, func(pathFD int) error { return unix.Truncate(formatFDPath(pathFD), size) })
}

func (h changeHandler) chmod(arg pathArg, mode, flags int) error {
	return h.changeMetadata(arg, flags, setMode, func(pathFD int) error { return unix.Chmod(formatFDPath(pathFD), uint32(mode)) })
}

func (h changeHandler) chown(arg pathArg, user, group, flags int) error {
	return h.changeMetadata(arg, flags, setOwnerOrTimes, func(pathFD int) error { return unix.Fchownat(pathFD, "", user, group, unix.AT_EMPTY_PATH) })
}

// A timeUnit is the unit, in nanoseconds, of the fractional part of a system call's timestamps. utime has none.
type timeUnit int64

const (
	seconds      timeUnit = 0
	nanoseconds  timeUnit = 1
	microseconds timeUnit = 1000
)

func (h changeHandler) setTimes(arg pathArg, address uint64, unit timeUnit, flags int) error {
	times, err := h.readTimes(address, unit)
	if err != nil {
		return err
	}
	return h.changeMetadata(arg, flags, setOwnerOrTimes, func(pathFD int) error { return unix.UtimesNanoAt(pathFD, "", times, unix.AT_EMPTY_PATH) })
}

// readTimes copies the access and modification times from the caller's memory. A nil result means the current time.
func (h changeHandler) readTimes(address uint64, unit timeUnit) ([]unix.Timespec, error) {
	if address == 0 {
		return nil, nil
	}
	var times [2]unix.Timespec
	if unit == seconds {
		err := h.call.readMemory(address, asBytes(&times[0]))
		return []unix.Timespec{{Sec: times[0].Sec}, {Sec: times[0].Nsec}}, err
	}
	err := h.call.readMemory(address, asBytes(&times))
	times[0].Nsec *= int64(unit)
	times[1].Nsec *= int64(unit)
	return times[:], err
}

// maxXattrBytes is XATTR_SIZE_MAX.
const maxXattrBytes = 64 << 10

func (h changeHandler) setXattr(arg pathArg, flags int) error {
	if h.call.args[3] > maxXattrBytes {
		return unix.E2BIG
	}
	key, err := h.call.readString(h.call.args[1])
	if err != nil {
		return err
	}
	value := make([]byte, h.call.args[3])
	if err := h.call.readMemory(h.call.args[2], value); err != nil {
		return err
	}
	return h.changeMetadata(arg, flags, setMode, func(pathFD int) error { return unix.Setxattr(formatFDPath(pathFD), key, value, h.call.getIntArg(4)) })
}

func (h changeHandler) removeXattr(arg pathArg, flags int) error {
	key, err := h.call.readString(h.call.args[1])
	if err != nil {
		return err
	}
	return h.changeMetadata(arg, flags, setMode, func(pathFD int) error { return unix.Removexattr(formatFDPath(pathFD), key) })
}
