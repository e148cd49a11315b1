package broker

import (
	"slices"

	"golang.org/x/sys/unix"
)

// Features are the available confinement mechanisms. They determine what the filter and the broker must enforce.
type Features struct {
	// Namespaces gives a command private PID, network, IPC and mount namespaces.
	Namespaces bool
	// Landlock is the Landlock ABI version, or 0 if Landlock is unavailable.
	Landlock int
	// Broker is false where a seccomp listener cannot be created.
	Broker bool
	// PidfdGetfd is true where pidfd_getfd(2) works. Docker denies it.
	PidfdGetfd bool
	// UseProcMem is true where process_vm_readv(2) is denied, as by containerd 1.6. /proc/PID/mem is slower.
	UseProcMem bool
}

// ScopesSignals reports whether Landlock restricts signals to the command's processes.
func (f Features) ScopesSignals() bool { return f.Landlock >= 6 }

func (f Features) buildRules() []rule {
	return slices.Concat(f.buildTruncationRules(), buildFileRules(), buildLegacyRules(), f.buildOpenat2Rules(), f.buildSocketRules(), f.buildProcessRules(), buildBypassRules())
}

// noDirArg is the dirIndex of a system call that has no directory descriptor argument.
const noDirArg = -1

func buildFileRules() []rule {
	return []rule{
		// O_PATH grants no access, and each use of the descriptor is authorized like a path.
		allowSyscall(unix.SYS_OPENAT, argHasBits(2, unix.O_PATH)),
		notifyBroker(unix.SYS_OPENAT, func(c *call) error {
			return newOpenHandler(c).open(c.readPathArg(0, 1), c.getIntArg(2), c.getIntArg(3))
		}),
		notifyBroker(unix.SYS_MKDIRAT, func(c *call) error { return newChangeHandler(c).mkdir(c.readPathArg(0, 1), c.getIntArg(2)) }),
		notifyBroker(unix.SYS_MKNODAT, func(c *call) error { return newChangeHandler(c).mknod(c.readPathArg(0, 1), c.getIntArg(2)) }),
		notifyBroker(unix.SYS_SYMLINKAT, func(c *call) error {
			return newChangeHandler(c).symlink(c.readPathArg(noDirArg, 0), c.readPathArg(1, 2))
		}),
		notifyBroker(unix.SYS_LINKAT, func(c *call) error {
			return newChangeHandler(c).link(c.readPathArg(0, 1), c.readPathArg(2, 3), c.getIntArg(4))
		}),
		notifyBroker(unix.SYS_UNLINKAT, func(c *call) error { return newChangeHandler(c).unlink(c.readPathArg(0, 1), c.getIntArg(2)) }),
		notifyBroker(unix.SYS_RENAMEAT, func(c *call) error { return newChangeHandler(c).rename(c.readPathArg(0, 1), c.readPathArg(2, 3), 0) }),
		notifyBroker(unix.SYS_RENAMEAT2, func(c *call) error {
			return newChangeHandler(c).rename(c.readPathArg(0, 1), c.readPathArg(2, 3), c.getIntArg(4))
		}),
		notifyBroker(unix.SYS_TRUNCATE, func(c *call) error { return newChangeHandler(c).truncate(c.readPathArg(noDirArg, 0), int64(c.args[1])) }),
		notifyBroker(unix.SYS_FCHMOD, func(c *call) error { return newChangeHandler(c).chmod(c.getFDArg(0), c.getIntArg(1), 0) }),
		notifyBroker(unix.SYS_FCHMODAT, func(c *call) error { return newChangeHandler(c).chmod(c.readPathArg(0, 1), c.getIntArg(2), 0) }),
		notifyBroker(unix.SYS_FCHMODAT2, func(c *call) error {
			return newChangeHandler(c).chmod(c.readPathArg(0, 1), c.getIntArg(2), c.getIntArg(3))
		}),
		notifyBroker(unix.SYS_FCHOWN, func(c *call) error {
			return newChangeHandler(c).chown(c.getFDArg(0), c.getIntArg(1), c.getIntArg(2), 0)
		}),
		notifyBroker(unix.SYS_FCHOWNAT, func(c *call) error {
			return newChangeHandler(c).chown(c.readPathArg(0, 1), c.getIntArg(2), c.getIntArg(3), c.getIntArg(4))
		}),
		notifyBroker(unix.SYS_UTIMENSAT, func(c *call) error {
			return newChangeHandler(c).setTimes(c.readPathOrFDArg(0, 1), c.args[2], nanoseconds, c.getIntArg(3))
		}),
		notifyBroker(unix.SYS_SETXATTR, func(c *call) error { return newChangeHandler(c).setXattr(c.readPathArg(noDirArg, 0), 0) }),
		notifyBroker(unix.SYS_LSETXATTR, func(c *call) error {
			return newChangeHandler(c).setXattr(c.readPathArg(noDirArg, 0), unix.AT_SYMLINK_NOFOLLOW)
		}),
		notifyBroker(unix.SYS_FSETXATTR, func(c *call) error { return newChangeHandler(c).setXattr(c.getFDArg(0), 0) }),
		notifyBroker(unix.SYS_REMOVEXATTR, func(c *call) error { return newChangeHandler(c).removeXattr(c.readPathArg(noDirArg, 0), 0) }),
		notifyBroker(unix.SYS_LREMOVEXATTR, func(c *call) error {
			return newChangeHandler(c).removeXattr(c.readPathArg(noDirArg, 0), unix.AT_SYMLINK_NOFOLLOW)
		}),
		notifyBroker(unix.SYS_FREMOVEXATTR, func(c *call) error { return newChangeHandler(c).removeXattr(c.getFDArg(0), 0) }),
		notifyBroker(unix.SYS_UMASK, (*call).recordUmaskCall),
		notifyBroker(unix.SYS_RT_SIGACTION, func(c *call) error { return newProcessHandler(c).addSIGCHLDRestart() }, argEquals(0, uint32(unix.SIGCHLD)), argDiffers(1, 0)),
	}
}

// buildTruncationRules allows truncation only through writable descriptors, unless Landlock 3 or the like restricts it.
func (f Features) buildTruncationRules() []rule {
	if f.Broker || f.Namespaces || f.Landlock >= 3 {
		return nil
	}
	return slices.Concat([]rule{failSyscall(unix.SYS_TRUNCATE, unix.EACCES)}, buildTruncatingOpenRules(unix.SYS_OPENAT, 2), buildLegacyTruncationRules())
}

// buildTruncatingOpenRules denies O_TRUNC with the two access modes that do not write.
func buildTruncatingOpenRules(number, flagsArgument uint32) []rule {
	const mask = unix.O_TRUNC | unix.O_ACCMODE
	return []rule{
		failSyscall(number, unix.EACCES, condition{flagsArgument, mask, unix.O_TRUNC | unix.O_RDONLY, false}),
		failSyscall(number, unix.EACCES, condition{flagsArgument, mask, unix.O_TRUNC | unix.O_ACCMODE, false}),
	}
}

func (f Features) buildSocketRules() []rule {
	unixDomain, stream := argEquals(0, unix.AF_UNIX), condition{1, socketTypeMask, unix.SOCK_STREAM, false}
	packets := condition{1, socketTypeMask, unix.SOCK_SEQPACKET, false}
	// The filter cannot read a datagram's destination, so outside a network namespace only the broker sends any.
	rules := []rule{
		f.buildSocketRule(unixDomain, stream),
		f.buildSocketRule(unixDomain, packets),
		allowSyscall(unix.SYS_SOCKET, argEquals(0, unix.AF_NETLINK), argEquals(2, unix.NETLINK_ROUTE)),
		allowSyscall(unix.SYS_SOCKETPAIR, unixDomain, stream),
		allowSyscall(unix.SYS_SOCKETPAIR, unixDomain, packets),
		notifyBroker(unix.SYS_SOCKETPAIR, func(c *call) error { return newSocketHandler(c).createDatagramPair() }, unixDomain),
		failSyscall(unix.SYS_SOCKETPAIR, unix.EOPNOTSUPP),
		notifyBroker(unix.SYS_BIND, func(c *call) error { return newSocketHandler(c).bind() }),
		notifyBroker(unix.SYS_CONNECT, func(c *call) error { return newSocketHandler(c).connect() }),
	}
	if f.Namespaces {
		return append(rules,
			allowSyscall(unix.SYS_SOCKET, argEquals(0, unix.AF_INET)),
			allowSyscall(unix.SYS_SOCKET, argEquals(0, unix.AF_INET6)),
			allowSyscall(unix.SYS_SOCKET, argEquals(0, unix.AF_NETLINK), argEquals(2, unix.NETLINK_SOCK_DIAG)),
			notifyBroker(unix.SYS_LISTEN, func(c *call) error { return newSocketHandler(c).reportListen() }),
			failSyscall(unix.SYS_SOCKET, unix.EAFNOSUPPORT))
	}
	for _, family := range []uint32{unix.AF_INET, unix.AF_INET6} {
		rules = append(rules, f.buildSocketRule(argEquals(0, family), stream, argEquals(2, 0)), f.buildSocketRule(argEquals(0, family), stream, argEquals(2, unix.IPPROTO_TCP)))
	}
	return append(append(rules, f.buildUDPRules()...),
		failSyscall(unix.SYS_SOCKET, unix.EAFNOSUPPORT),
		notifyBroker(unix.SYS_LISTEN, func(c *call) error { return newSocketHandler(c).listen() }),
		// TCP Fast Open connects without connect(2), and source routing sends a connection through any address.
		failSyscall(unix.SYS_SENDTO, unix.EOPNOTSUPP, argHasBits(3, unix.MSG_FASTOPEN)),
		failSyscall(unix.SYS_SENDMSG, unix.EOPNOTSUPP, argHasBits(2, unix.MSG_FASTOPEN)),
		failSyscall(unix.SYS_SENDMMSG, unix.EOPNOTSUPP, argHasBits(3, unix.MSG_FASTOPEN)),
		failSyscall(unix.SYS_SETSOCKOPT, unix.EPERM, argEquals(1, unix.IPPROTO_IP), argEquals(2, unix.IP_OPTIONS)),
		failSyscall(unix.SYS_SETSOCKOPT, unix.EPERM, argEquals(1, unix.IPPROTO_IPV6), argEquals(2, unix.IPV6_RTHDR)),
		failSyscall(unix.SYS_SETSOCKOPT, unix.EPERM, argEquals(1, unix.IPPROTO_IPV6), argEquals(2, unix.IPV6_2292PKTOPTIONS)))
}

// buildSocketRule allows socket(2). Without pidfd_getfd, the broker creates the socket and caches a duplicate.
func (f Features) buildSocketRule(conditions ...condition) rule {
	if f.PidfdGetfd {
		return allowSyscall(unix.SYS_SOCKET, conditions...)
	}
	return notifyBroker(unix.SYS_SOCKET, func(c *call) error { return newSocketHandler(c).createSocket() }, conditions...)
}

// Constants that x/sys lacks, from the kernel's uapi headers.
const (
	ioprioWhoProcess = 1
	fioSetOwner      = 0x8901     // FIOSETOWN
	setFileAttribute = 0x401c5820 // FS_IOC_FSSETXATTR
	setFileVersion   = 0x40087602 // FS_IOC_SETVERSION
	btrfsIoctls      = 0x9400     // the type byte, which FICLONE and FICLONERANGE share
)

// buildProcessRules protects other processes where no PID namespace hides them. Landlock already denies ptrace access.
func (f Features) buildProcessRules() []rule {
	if f.Namespaces {
		return nil
	}
	authorizeArg0 := func(c *call) error { return newProcessHandler(c).authorizePID(c.getIntArg(0)) }
	authorizeArg1 := func(c *call) error { return newProcessHandler(c).authorizePID(c.getIntArg(1)) }
	rules := []rule{
		// The broker cannot read the memory of a non-dumpable process.
		failSyscall(unix.SYS_PRCTL, 0, argEquals(0, unix.PR_SET_DUMPABLE), argEquals(1, 0)),
		failSyscall(unix.SYS_SETPRIORITY, unix.EPERM, argDiffers(0, unix.PRIO_PROCESS)),
		notifyBroker(unix.SYS_SETPRIORITY, authorizeArg1, argDiffers(1, 0)),
		failSyscall(unix.SYS_IOPRIO_SET, unix.EPERM, argDiffers(0, ioprioWhoProcess)),
		notifyBroker(unix.SYS_IOPRIO_SET, authorizeArg1, argDiffers(1, 0)),
		failSyscall(unix.SYS_MQ_OPEN, unix.ENOSYS),
		failSyscall(unix.SYS_MQ_UNLINK, unix.ENOSYS),
	}
	for _, number := range []uint32{unix.SYS_PRLIMIT64, unix.SYS_SCHED_SETAFFINITY, unix.SYS_SCHED_SETATTR, unix.SYS_SCHED_SETPARAM, unix.SYS_SCHED_SETSCHEDULER} {
		rules = append(rules, notifyBroker(number, authorizeArg0, argDiffers(0, 0)))
	}
	rules = append(rules, buildSystemVRules()...)
	if f.ScopesSignals() {
		return rules
	}
	for _, number := range []uint32{unix.SYS_KILL, unix.SYS_TKILL, unix.SYS_TGKILL, unix.SYS_RT_SIGQUEUEINFO, unix.SYS_RT_TGSIGQUEUEINFO, unix.SYS_PIDFD_OPEN} {
		rules = append(rules, notifyBroker(number, authorizeArg0))
	}
	// A descriptor's owner receives SIGIO, or a signal that the caller selects.
	return append(rules,
		notifyBroker(unix.SYS_FCNTL, func(c *call) error { return newProcessHandler(c).authorizePID(c.getIntArg(2)) }, argEquals(1, unix.F_SETOWN)),
		failSyscall(unix.SYS_FCNTL, unix.EPERM, argEquals(1, unix.F_SETOWN_EX)),
		failSyscall(unix.SYS_IOCTL, unix.EPERM, argEquals(1, fioSetOwner)),
		failSyscall(unix.SYS_IOCTL, unix.EPERM, argEquals(1, unix.SIOCSPGRP)),
		// Since Linux 6.5 a socket can return a pidfd of its peer, which may be the daemon.
		failSyscall(unix.SYS_GETSOCKOPT, unix.ENOPROTOOPT, argEquals(1, unix.SOL_SOCKET), argEquals(2, unix.SO_PEERPIDFD)),
		failSyscall(unix.SYS_SETSOCKOPT, unix.ENOPROTOOPT, argEquals(1, unix.SOL_SOCKET), argEquals(2, unix.SO_PASSPIDFD)))
}

// buildBypassRules denies the system calls that would bypass the broker.
func buildBypassRules() []rule {
	rules := []rule{
		// In a new user namespace, a command could mount any file at any path.
		failSyscall(unix.SYS_UNSHARE, unix.EPERM, argHasBits(0, unix.CLONE_NEWUSER)),
		failSyscall(unix.SYS_CLONE, unix.EPERM, argHasBits(0, unix.CLONE_NEWUSER)),
		// The listener of a later filter would receive notifications instead of the broker.
		failSyscall(unix.SYS_SECCOMP, unix.EBUSY, argEquals(0, unix.SECCOMP_SET_MODE_FILTER), argHasBits(1, unix.SECCOMP_FILTER_FLAG_NEW_LISTENER)),
		allowSyscall(unix.SYS_IOCTL, argEquals(1, unix.FICLONE)),
		allowSyscall(unix.SYS_IOCTL, argEquals(1, unix.FICLONERANGE)),
		failSyscall(unix.SYS_IOCTL, unix.ENOTTY, condition{1, 0xff00, btrfsIoctls, false}),
	}
	// These requests inject terminal input, or modify a file that is open only for reading.
	for _, request := range []uint32{unix.TIOCSTI, unix.TIOCLINUX, unix.FS_IOC_SETFLAGS, setFileAttribute, setFileVersion, unix.FS_IOC_ENABLE_VERITY, unix.FS_IOC_SET_ENCRYPTION_POLICY} {
		rules = append(rules, failSyscall(unix.SYS_IOCTL, unix.EPERM, argEquals(1, request)))
	}
	// clone3 and io_uring take arguments from memory, which the filter cannot read. Keyrings contain secrets.
	for _, number := range []uint32{
		unix.SYS_CLONE3, unix.SYS_IO_URING_SETUP, unix.SYS_IO_URING_ENTER, unix.SYS_IO_URING_REGISTER,
		unix.SYS_KEYCTL, unix.SYS_ADD_KEY, unix.SYS_REQUEST_KEY,
		unix.SYS_OPEN_BY_HANDLE_AT, unix.SYS_SETNS, unix.SYS_BPF, unix.SYS_PERF_EVENT_OPEN, unix.SYS_USERFAULTFD, unix.SYS_SYSLOG,
	} {
		rules = append(rules, failSyscall(number, unix.ENOSYS))
	}
	return rules
}

// BuildComputeOnlyFilter returns a seccomp program that allows only the Go runtime's calls and I/O on open descriptors.
func BuildComputeOnlyFilter() []unix.SockFilter {
	self := uint32(unix.Getpid())
	rules := []rule{
		allowSyscall(unix.SYS_CLONE, argHasBits(0, unix.CLONE_THREAD)),
		failSyscall(unix.SYS_CLONE3, unix.ENOSYS),
		allowSyscall(unix.SYS_TGKILL, argEquals(0, self)),
		allowSyscall(unix.SYS_FCNTL, argEquals(1, unix.F_GETFL)),
		allowSyscall(unix.SYS_FCNTL, argEquals(1, unix.F_SETFL), argLacksBits(2, unix.O_ASYNC)),
		allowSyscall(unix.SYS_PRLIMIT64, argEquals(0, 0)),
		allowSyscall(unix.SYS_PRCTL, argEquals(0, unix.PR_SET_VMA)),
	}
	for _, number := range []uint32{
		unix.SYS_READ, unix.SYS_READV, unix.SYS_PREAD64, unix.SYS_WRITE, unix.SYS_WRITEV, unix.SYS_CLOSE, unix.SYS_FSTAT,
		unix.SYS_MMAP, unix.SYS_MUNMAP, unix.SYS_MREMAP, unix.SYS_MPROTECT, unix.SYS_MADVISE, unix.SYS_BRK,
		unix.SYS_FUTEX, unix.SYS_SCHED_YIELD, unix.SYS_SCHED_GETAFFINITY, unix.SYS_NANOSLEEP, unix.SYS_CLOCK_NANOSLEEP,
		unix.SYS_CLOCK_GETTIME, unix.SYS_GETTIMEOFDAY, unix.SYS_GETRANDOM, unix.SYS_GETRUSAGE, unix.SYS_GETPID, unix.SYS_GETTID,
		unix.SYS_RT_SIGACTION, unix.SYS_RT_SIGPROCMASK, unix.SYS_RT_SIGRETURN, unix.SYS_SIGALTSTACK, unix.SYS_RESTART_SYSCALL,
		unix.SYS_EPOLL_CREATE1, unix.SYS_EPOLL_CTL, unix.SYS_EPOLL_PWAIT, unix.SYS_EVENTFD2, unix.SYS_SET_ROBUST_LIST, unix.SYS_RSEQ,
		unix.SYS_EXIT, unix.SYS_EXIT_GROUP,
	} {
		rules = append(rules, allowSyscall(number))
	}
	return compileFilter(rules, unix.SECCOMP_RET_ERRNO|uint32(unix.EPERM))
}
