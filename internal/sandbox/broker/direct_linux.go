package broker

import "golang.org/x/sys/unix"

// writeFlags are the flags with which open(2) can create or change a file. O_TMPFILE needs one of the access modes.
const writeFlags = unix.O_ACCMODE | unix.O_CREAT | unix.O_TRUNC

// BuildDirectReadFilter is BuildFilter for a command whose reads Landlock restricts. The first program must be started
// with execveat, since no broker can respond before it runs.
func BuildDirectReadFilter(f Features) []unix.SockFilter {
	rules := append(buildLegacyReadRules(), allowSyscall(unix.SYS_OPENAT, argLacksBits(2, writeFlags)), buildExecRule())
	return compileFilter(append(rules, f.buildRules()...), unix.SECCOMP_RET_ALLOW)
}

func buildExecRule() rule {
	return notifyBroker(unix.SYS_EXECVE, func(c *call) error { return newOpenHandler(c).authorizeExec(c.readPathArg(noDirArg, 0)) })
}

// authorizeExec calls Command.MayExecute. The caller is one of the programs that it has allowed, so it does not
// rewrite the path afterwards.
func (h openHandler) authorizeExec(arg pathArg) error {
	p, err := h.paths.resolve(arg, true)
	if err != nil {
		return err
	}
	defer p.close()
	if !p.exists() {
		return unix.ENOENT
	}
	if !h.MayExecute(h.call.readExecutablePath(), p.viewPath) {
		return unix.EACCES
	}
	return h.call.continueInKernel()
}
