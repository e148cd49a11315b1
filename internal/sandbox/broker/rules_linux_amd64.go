package broker

import "golang.org/x/sys/unix"

const auditArch = unix.AUDIT_ARCH_X86_64

// kernelLargeFile is the kernel's O_LARGEFILE, which x/sys defines as 0.
const kernelLargeFile = 0o100000

// buildLegacyRules covers the file system calls that predate the *at variants.
func buildLegacyRules() []rule {
	const create = unix.O_CREAT | unix.O_WRONLY | unix.O_TRUNC
	return []rule{
		allowSyscall(unix.SYS_OPEN, argHasBits(1, unix.O_PATH)),
		notifyBroker(unix.SYS_OPEN, func(c *call) error {
			return newOpenHandler(c).open(c.readPathArg(noDirArg, 0), c.getIntArg(1), c.getIntArg(2))
		}),
		notifyBroker(unix.SYS_CREAT, func(c *call) error { return newOpenHandler(c).open(c.readPathArg(noDirArg, 0), create, c.getIntArg(1)) }),
		notifyBroker(unix.SYS_MKDIR, func(c *call) error { return newChangeHandler(c).mkdir(c.readPathArg(noDirArg, 0), c.getIntArg(1)) }),
		notifyBroker(unix.SYS_MKNOD, func(c *call) error { return newChangeHandler(c).mknod(c.readPathArg(noDirArg, 0), c.getIntArg(1)) }),
		notifyBroker(unix.SYS_SYMLINK, func(c *call) error {
			return newChangeHandler(c).symlink(c.readPathArg(noDirArg, 0), c.readPathArg(noDirArg, 1))
		}),
		notifyBroker(unix.SYS_LINK, func(c *call) error {
			return newChangeHandler(c).link(c.readPathArg(noDirArg, 0), c.readPathArg(noDirArg, 1), 0)
		}),
		notifyBroker(unix.SYS_UNLINK, func(c *call) error { return newChangeHandler(c).unlink(c.readPathArg(noDirArg, 0), 0) }),
		notifyBroker(unix.SYS_RMDIR, func(c *call) error { return newChangeHandler(c).unlink(c.readPathArg(noDirArg, 0), unix.AT_REMOVEDIR) }),
		notifyBroker(unix.SYS_RENAME, func(c *call) error {
			return newChangeHandler(c).rename(c.readPathArg(noDirArg, 0), c.readPathArg(noDirArg, 1), 0)
		}),
		notifyBroker(unix.SYS_CHMOD, func(c *call) error { return newChangeHandler(c).chmod(c.readPathArg(noDirArg, 0), c.getIntArg(1), 0) }),
		notifyBroker(unix.SYS_CHOWN, func(c *call) error {
			return newChangeHandler(c).chown(c.readPathArg(noDirArg, 0), c.getIntArg(1), c.getIntArg(2), 0)
		}),
		notifyBroker(unix.SYS_LCHOWN, func(c *call) error {
			return newChangeHandler(c).chown(c.readPathArg(noDirArg, 0), c.getIntArg(1), c.getIntArg(2), unix.AT_SYMLINK_NOFOLLOW)
		}),
		notifyBroker(unix.SYS_UTIME, func(c *call) error {
			return newChangeHandler(c).setTimes(c.readPathArg(noDirArg, 0), c.args[1], seconds, 0)
		}),
		notifyBroker(unix.SYS_UTIMES, func(c *call) error {
			return newChangeHandler(c).setTimes(c.readPathArg(noDirArg, 0), c.args[1], microseconds, 0)
		}),
		notifyBroker(unix.SYS_FUTIMESAT, func(c *call) error {
			return newChangeHandler(c).setTimes(c.readPathOrFDArg(0, 1), c.args[2], microseconds, 0)
		}),
		failSyscall(unix.SYS_USELIB, unix.ENOSYS),
	}
}

func buildLegacyTruncationRules() []rule { return buildTruncatingOpenRules(unix.SYS_OPEN, 1) }

func buildLegacyReadRules() []rule {
	return []rule{allowSyscall(unix.SYS_OPEN, argLacksBits(1, writeFlags))}
}
