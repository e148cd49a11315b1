package broker

import (
	"io"
	"os"
	"path"
	"strings"

	"golang.org/x/sys/unix"

	"belay/internal/pathutil"
	"belay/internal/policy"
)

// denyRead logs a denied read and returns the errno for the command. Programs tolerate a missing optional
// file but often not an unreadable one, so a probe gets ENOENT wherever the home directory is denied.
func (c *Command) denyRead(decision policy.Decision) error {
	if strings.HasPrefix(decision.Subject, "/tmp/hsperfdata_") || strings.HasPrefix(decision.Subject, optionalLockDirPrefix) {
		return unix.EACCES // the first is where each JVM looks for stale performance counters
	}
	if decision.Subject == "/tmp" { // Jansi, which Maven uses, lists it to delete its old native libraries
		c.Denials.add(Denial{Decision: decision, IsProbe: true})
		return unix.EACCES
	}
	if !c.Policy.IsProbe(decision.Subject) {
		return c.deny(decision)
	}
	c.Denials.add(Denial{Decision: decision, IsProbe: true})
	if c.Policy.Client != nil || c.Policy.Sandbox().CanReadTree(c.Policy.Home) {
		return unix.EACCES
	}
	return unix.ENOENT
}

// isYarnPrefix reports whether dir is the missing directory of Yarn 1's global programs, where no layer can provide it.
// Yarn warns on each script unless access(2) finds it, so a command may create it, but not put anything in it.
func (b *broker) isYarnPrefix(dir string) bool {
	return !b.Namespaces && dir == b.Policy.Home+"/.yarn/bin" && !pathExists(dir) &&
		b.Policy.Sandbox().CheckWrite(dir).Verdict == policy.NeedsApproval
}

// findMasked returns the real path of the host's file that the mounts hide at viewPath, or "" if there is none.
func (c *Command) findMasked(viewPath string) string {
	var stat unix.Stat_t
	if !c.MasksHome || !pathutil.Within(viewPath, c.Policy.Home) || pathutil.WithinAny(viewPath, c.Policy.Roots) || unix.Lstat(viewPath, &stat) != nil {
		return ""
	}
	hostPath, _ := policy.RealPath(viewPath) // empty for a symlink loop
	return hostPath
}

// getMissingPathError returns the errno for opening p, which does not exist in the command's view.
func (c *Command) getMissingPathError(p *resolvedPath) error {
	if hostPath := c.findMasked(p.viewPath); hostPath != "" {
		if decision := c.Policy.Sandbox().CheckRead(hostPath); !decision.Allowed() {
			return c.denyRead(decision)
		}
	}
	return unix.ENOENT
}

// openSanitized returns a read-only file with content in place of a configuration file.
func (h openHandler) openSanitized(content []byte, flags int) error {
	fd, err := unix.MemfdCreate("sanitized", unix.MFD_CLOEXEC|unix.MFD_ALLOW_SEALING)
	if err != nil {
		return err
	}
	if _, err = unix.Pwrite(fd, content, 0); err == nil {
		_, err = unix.FcntlInt(uintptr(fd), unix.F_ADD_SEALS, unix.F_SEAL_WRITE|unix.F_SEAL_GROW|unix.F_SEAL_SHRINK)
	}
	if err != nil {
		_ = unix.Close(fd)
		return err
	}
	return h.call.returnFD(fd, flags)
}

// linkByCopy emulates a hard link between a layer and another mount, which the kernel rejects. pnpm moves its
// store if such a link fails, and uv warns.
func (h changeHandler) linkByCopy(source, target *resolvedPath) error {
	if source.fileType() != unix.S_IFREG {
		return unix.EXDEV
	}
	if err := h.auth.authorizeChange(target, createNode); err != nil {
		return err
	}
	fromFD, err := openHandler(h).openAuthorized(source, unix.O_RDONLY, 0)
	if err != nil {
		return err
	}
	from := os.NewFile(uintptr(fromFD), source.viewPath)
	defer from.Close()
	// The copy has no name until it is complete, as a link never has partial content.
	toFD, err := h.view.open(path.Dir(target.viewPath), unix.O_TMPFILE|unix.O_WRONLY, 0o600)
	if err != nil {
		return unix.EXDEV
	}
	to := os.NewFile(uintptr(toFD), target.viewPath)
	defer to.Close()
	if _, err := io.Copy(to, io.LimitReader(from, source.stat.Size)); err != nil {
		return err
	}
	if err := unix.Fchmod(toFD, source.stat.Mode&0o777); err != nil {
		return err
	}
	if err := unix.UtimesNanoAt(toFD, "", []unix.Timespec{source.stat.Atim, source.stat.Mtim}, unix.AT_EMPTY_PATH); err != nil {
		return err
	}
	return h.view.withParentDir(target.viewPath, func(dir int, name string) error {
		return unix.Linkat(unix.AT_FDCWD, formatFDPath(toFD), dir, name, unix.AT_SYMLINK_FOLLOW)
	})
}
