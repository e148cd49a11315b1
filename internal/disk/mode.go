package disk

import "io/fs"

// The bits of st_mode, which are the same in POSIX and Git.
const (
	typeMask    = 0o170000
	typeRegular = 0o100000
	typeDir     = 0o040000
	typeSymlink = 0o120000
	typeFIFO    = 0o010000
	setuidBit   = 0o4000
	setgidBit   = 0o2000
	stickyBit   = 0o1000
)

// ToUnixMode converts mode to st_mode bits. Every special file type maps to S_IFIFO.
func ToUnixMode(mode fs.FileMode) uint32 {
	bits := uint32(mode.Perm())
	switch mode.Type() {
	case 0:
		bits |= typeRegular
	case fs.ModeDir:
		bits |= typeDir
	case fs.ModeSymlink:
		bits |= typeSymlink
	default:
		bits |= typeFIFO
	}
	if mode&fs.ModeSetuid != 0 {
		bits |= setuidBit
	}
	if mode&fs.ModeSetgid != 0 {
		bits |= setgidBit
	}
	if mode&fs.ModeSticky != 0 {
		bits |= stickyBit
	}
	return bits
}

// ToFileMode is the inverse of [ToUnixMode].
func ToFileMode(bits uint32) fs.FileMode {
	mode := fs.FileMode(bits).Perm()
	switch bits & typeMask {
	case typeRegular:
	case typeDir:
		mode |= fs.ModeDir
	case typeSymlink:
		mode |= fs.ModeSymlink
	default:
		mode |= fs.ModeNamedPipe
	}
	if bits&setuidBit != 0 {
		mode |= fs.ModeSetuid
	}
	if bits&setgidBit != 0 {
		mode |= fs.ModeSetgid
	}
	if bits&stickyBit != 0 {
		mode |= fs.ModeSticky
	}
	return mode
}
