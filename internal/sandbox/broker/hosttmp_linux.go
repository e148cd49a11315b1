package broker

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sys/unix"
)

// Without a mount namespace /tmp is the host's, and the JVM uses it regardless of TMPDIR; every variable that
// changes that makes it print a notice. So commands may create the entries that a JVM does. No program on the
// host opens such a name, as it might for a cache or a socket with a predictable one.
var (
	// randomNamePattern matches the names of File.createTempFile, and those of extracted native libraries.
	randomNamePattern = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\d{13}|[0-9a-f]{12}.*\.so(\.lck)?$`) })
	// attachNamePattern matches the socket and the trigger file of the Attach API, and captures the target's PID.
	attachNamePattern = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^\.(?:java|attach)_pid(\d+)(?:\.tmp)?$`) })
)

// isSessionTmpEntry reports whether viewPath is in an entry of the host's /tmp that the session has created or may create.
func (b *broker) isSessionTmpEntry(viewPath string) bool {
	rest, isInTmp := strings.CutPrefix(viewPath, "/tmp/")
	if !isInTmp || b.Namespaces {
		return false
	}
	name, _, _ := strings.Cut(rest, "/")
	if match := attachNamePattern().FindStringSubmatch(name); match != nil {
		pid, _ := strconv.Atoi(match[1])
		return name == rest && slices.Contains(ListDescendants(b.InitPID), pid)
	}
	if !randomNamePattern().MatchString(name) {
		return false
	}
	b.Session.mu.Lock()
	isCreated := b.Session.tmpEntries[name]
	b.Session.mu.Unlock()
	return isCreated || name == rest && !pathExists(viewPath) && !b.Policy.Sandbox().CheckWrite(viewPath).Allowed()
}

// optionalLockDirPrefix starts a directory that is denied silently, since pnpm has a fallback. If it were redirected, pnpm
// would wait for stat(2), which is not brokered, to find its lock file.
const optionalLockDirPrefix = "/tmp/pnpm-dir-locks-"

// isLockDir reports whether dir is one of pnpm 12's lock directories in the host's /tmp, for which it ignores TMPDIR.
func (b *broker) isLockDir(dir string) bool {
	name, hasSuffix := strings.CutSuffix(dir, "-locks-"+strconv.Itoa(unix.Geteuid()))
	return !b.Namespaces && hasSuffix && (name == "/tmp/pnpm-store-operation" || name == "/tmp/pnpm-verify-deps-install")
}

// redirectLockDir moves p into the session's temp directory if it is in a lock directory of pnpm. The locks protect a
// store, and the command's store is not the host's.
func (b *broker) redirectLockDir(p *resolvedPath) {
	rest, hasPrefix := strings.CutPrefix(p.viewPath, "/tmp/pnpm-")
	if name, _, _ := strings.Cut(rest, "/"); hasPrefix && b.isLockDir("/tmp/pnpm-"+name) {
		p.viewPath = b.Policy.TempDir + p.viewPath[len("/tmp"):]
		p.hostPath = p.viewPath
	}
}

// recordTmpEntry records p, which is about to be created or changed, if isSessionTmpEntry has selected it.
func (s *Session) recordTmpEntry(p *resolvedPath) {
	if name, isInTmp := strings.CutPrefix(p.viewPath, "/tmp/"); isInTmp && p.hostPath == "" && !strings.Contains(name, "/") && !attachNamePattern().MatchString(name) {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.tmpEntries[name] = true
	}
}

// bindInHostTmp binds the caller's socket to p. Landlock denies the command that, because it could rewrite the address.
func (h socketHandler) bindInHostTmp(p *resolvedPath) error {
	socket, err := h.dupTargetFD(h.call.getIntArg(0))
	if err != nil {
		return err
	}
	defer unix.Close(socket)
	if _, err := h.call.applyUmask(0); err != nil {
		return err
	}
	return h.view.withParentDir(p.viewPath, func(dir int, name string) error {
		return unix.Bind(socket, &unix.SockaddrUnix{Name: formatFDPath(dir) + "/" + name})
	})
}
