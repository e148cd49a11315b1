package sandbox

import (
	"os"
	"runtime"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"

	"belay/internal/pathutil"
	"belay/internal/sandbox/broker"
)

// getLandlockVersion returns the Landlock ABI version, or 0 if Landlock is unavailable.
func getLandlockVersion() int {
	version, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, 0, 0, unix.LANDLOCK_CREATE_RULESET_VERSION)
	if errno != 0 {
		return 0
	}
	return int(version)
}

// getWriteRights returns all access rights that modify files in the given Landlock ABI version.
func getWriteRights(version int) uint64 {
	rights := uint64(unix.LANDLOCK_ACCESS_FS_WRITE_FILE | unix.LANDLOCK_ACCESS_FS_REMOVE_DIR | unix.LANDLOCK_ACCESS_FS_REMOVE_FILE |
		unix.LANDLOCK_ACCESS_FS_MAKE_CHAR | unix.LANDLOCK_ACCESS_FS_MAKE_DIR | unix.LANDLOCK_ACCESS_FS_MAKE_REG | unix.LANDLOCK_ACCESS_FS_MAKE_SOCK |
		unix.LANDLOCK_ACCESS_FS_MAKE_FIFO | unix.LANDLOCK_ACCESS_FS_MAKE_BLOCK | unix.LANDLOCK_ACCESS_FS_MAKE_SYM)
	if version >= 2 {
		rights |= unix.LANDLOCK_ACCESS_FS_REFER
	}
	if version >= 3 {
		rights |= unix.LANDLOCK_ACCESS_FS_TRUNCATE
	}
	return rights
}

// newRuleset creates a command's Landlock ruleset. With a broker, the command modifies no file itself, so only
// MAKE_SOCK is granted and any call that the filter misses fails. Landlock also denies ptrace of other processes.
func newRuleset(f broker.Features, mounts mountConfig) (*os.File, error) {
	writable := slices.Clone(mounts.Writable)
	attributes := unix.LandlockRulesetAttr{Handled_access_fs: getWriteRights(f.Landlock)}
	if f.ScopesSignals() {
		attributes.Scoped = unix.LANDLOCK_SCOPE_SIGNAL | unix.LANDLOCK_SCOPE_ABSTRACT_UNIX_SOCKET
	}
	granted := attributes.Handled_access_fs
	// planReadRules grants these rights.
	if mounts.Readable != nil {
		attributes.Handled_access_fs |= unix.LANDLOCK_ACCESS_FS_READ_FILE
	}
	if mounts.Listable != nil {
		attributes.Handled_access_fs |= unix.LANDLOCK_ACCESS_FS_READ_DIR
	}
	if f.Broker {
		granted = unix.LANDLOCK_ACCESS_FS_MAKE_SOCK
	} else {
		writable = append(writable, "/dev/null", "/dev/tty", "/dev/ptmx")
	}
	writable = append(writable, listShmDirs()...)
	if f.Namespaces {
		writable = []string{"/"} // the read-only mounts already restrict writes
	}
	fd, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, uintptr(unsafe.Pointer(&attributes)), unsafe.Sizeof(attributes), 0)
	if errno != 0 {
		return nil, os.NewSyscallError("landlock_create_ruleset", errno)
	}
	for _, path := range writable {
		addPathRule(fd, path, granted)
	}
	return os.NewFile(fd, "ruleset"), nil
}

// listReadRules returns the paths beneath which Landlock lets c read files and list directories. Nil means no
// restriction. A broker that sees each open enforces the same list, and can also explain a denial. Without namespaces, the
// sanitized configuration files exist only through the broker.
func listReadRules(f broker.Features, c *Command, mounts mountConfig) (files, dirs []string) {
	tempDirs := []string{c.Policy.TempDir}
	if mounts.TempDir != "" {
		tempDirs = append(tempDirs, "/tmp")
	}
	if c.DirectReads != nil {
		// A rule on /tmp would cover a workspace that is mounted beneath it.
		if len(mounts.HostTmpEntries) > 0 {
			tempDirs = nil
		}
		return slices.Concat(c.DirectReads.Files, tempDirs), slices.Concat(c.DirectReads.Dirs, tempDirs)
	}
	if f.Broker || !f.Namespaces || f.Landlock == 0 || c.Policy.Sandbox().CanReadTree("/") {
		return nil, nil
	}
	paths := slices.Concat(c.Policy.Sandbox().ReadablePaths(), c.Home.listPaths(), tempDirs)
	if executable, err := os.Executable(); err == nil && c.execSelf {
		paths = append(paths, executable)
	}
	return pathutil.SelectOutermost(paths), nil
}

// planReadRules adds the rules after the mounts, because they apply to inodes. A missing path gets none.
func planReadRules(p *plan, ruleset int, paths []string, rights uint64) {
	for _, path := range paths {
		how := &unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS}
		rule := &unix.LandlockPathBeneathAttr{Allowed_access: rights, Parent_fd: -1}
		p.addOptional("open "+path, unix.SYS_OPENAT2, unix.AT_FDCWD, path, how, int(unsafe.Sizeof(*how)))
		p.storeResultAt(&rule.Parent_fd)
		p.addOptional("allow reading "+path, unix.SYS_LANDLOCK_ADD_RULE, ruleset, unix.LANDLOCK_RULE_PATH_BENEATH, rule, 0)
		p.addOptional("close", unix.SYS_CLOSE, stepResult{&rule.Parent_fd})
	}
}

// addPathRule grants rights beneath path. On failure path stays denied, which is safe.
func addPathRule(ruleset uintptr, path string, rights uint64) {
	fd, err := unix.Open(path, unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return
	}
	defer unix.Close(fd)
	var stat unix.Stat_t
	if unix.Fstat(fd, &stat) == nil && stat.Mode&unix.S_IFMT != unix.S_IFDIR {
		rights &= unix.LANDLOCK_ACCESS_FS_WRITE_FILE | unix.LANDLOCK_ACCESS_FS_TRUNCATE
	}
	rule := unix.LandlockPathBeneathAttr{Allowed_access: rights, Parent_fd: int32(fd)}
	_, _, _ = unix.Syscall6(unix.SYS_LANDLOCK_ADD_RULE, ruleset, unix.LANDLOCK_RULE_PATH_BENEATH, uintptr(unsafe.Pointer(&rule)), 0, 0, 0)
}

// DropPrivileges irreversibly removes this process's file, network and exec access. Open descriptors remain usable.
func DropPrivileges() error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return os.NewSyscallError("prctl", err)
	}
	filter := broker.BuildComputeOnlyFilter()
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	const allThreads = unix.SECCOMP_FILTER_FLAG_TSYNC | unix.SECCOMP_FILTER_FLAG_TSYNC_ESRCH
	if _, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, allThreads, uintptr(unsafe.Pointer(&program))); errno != 0 {
		return os.NewSyscallError("seccomp", errno)
	}
	return nil
}
