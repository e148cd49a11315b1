package broker

import (
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"belay/internal/pathutil"
	"belay/internal/policy"
)

// A changeKind classifies the change that a system call makes to a path.
type changeKind int

const (
	writeFile changeKind = iota
	createDir
	createNode // a FIFO, a socket or a hard link
	removeEntry
	setMode // or an extended attribute, which can be an ACL
	setOwnerOrTimes
)

// toEffect returns what a change of this kind does to an existing file.
func (k changeKind) toEffect() Effect {
	switch k {
	case writeFile:
		return Writes
	case removeEntry:
		return Removes
	case setMode:
		return SetsAttributes
	}
	return KeepsContent
}

// An authorizer checks one command's file accesses against its policy. It logs denials and records allowed changes.
type authorizer struct {
	*Command
	view       *mountView
	git        *gitGuard
	autoExec   *autoExecGuard
	staging    *stagingArea
	authorship *authorshipTracker
	// unprepared contains the mutations that made the current attempt at a call fail with errUnprepared.
	unprepared []Mutation
	// linkedTmpfiles contains the inodes of the O_TMPFILE files that the command has linked.
	linkedTmpfiles map[uint64]bool
	// lastWrite caches the policy's decision for one system call, which checks its path several times.
	lastWrite struct {
		policy   *policy.Policy
		decision policy.Decision
	}
	// createdKeyFiles contains the paths of the .env files and key files that the command has created.
	createdKeyFiles map[string]bool
}

func (a *authorizer) checkRead(p *resolvedPath) policy.Decision {
	switch {
	case p.hostPath == "":
		return policy.Decision{Verdict: policy.Allow}
	case a.view.isLayered(p.viewPath):
		return a.Policy.Sandbox().CheckLayeredRead(p.viewPath)
	case p.isDir():
		return a.Policy.Sandbox().CheckList(p.hostPath)
	}
	a.authorship.publishCandidate(p.hostPath)
	return a.Policy.Sandbox().CheckRead(p.hostPath)
}

func (a *authorizer) checkWrite(p *resolvedPath) policy.Decision {
	if p.hostPath == "" {
		return policy.Decision{Verdict: policy.Allow}
	}
	if a.view.isLayered(p.viewPath) && p.exists() {
		return a.checkRead(p) // a change copies the host's file into the layer
	}
	if last := &a.lastWrite; last.policy != a.Policy || last.decision.Subject != p.hostPath {
		last.policy, last.decision = a.Policy, a.Policy.Sandbox().CheckWrite(p.hostPath)
	}
	decision := a.git.checkBareRepository(p.hostPath, a.lastWrite.decision)
	if isContentDependent(decision) && a.staging.files[p.hostPath] == nil && a.git.isNestedCheckoutWrite(p.hostPath) {
		return policy.Decision{Verdict: policy.Allow}
	}
	return decision
}

func (a *authorizer) authorizeRead(p *resolvedPath) error {
	if decision := a.checkRead(p); !decision.Allowed() {
		return a.denyRead(decision)
	}
	return nil
}

// authorizeChange authorizes a change of the given kind to p, and records it.
func (a *authorizer) authorizeChange(p *resolvedPath, kind changeKind) error {
	decision := a.checkWrite(p)
	if decision.Allowed() && a.autoExec.checks[p.hostPath] != nil {
		a.autoExec.removeCheck(p.hostPath) // this change supersedes the one that was to be checked
	}
	if decision.Allowed() || isContentDependent(decision) && p.pathFD == 0 && a.autoExec.allowsChange(p, kind, decision) {
		return a.prepareChange(p, Mutation{Effect: kind.toEffect()})
	}
	return a.denyChange(p, decision)
}

// authorizeSymlink authorizes creating a symlink to target at p, without staging it.
func (a *authorizer) authorizeSymlink(p *resolvedPath, target string) error {
	if decision := a.checkWrite(p); !decision.Allowed() {
		return a.denyChange(p, decision)
	}
	if p.hostPath != "" {
		if err := a.git.authorizeSymlink(p.hostPath, target); err != nil {
			return err
		}
	}
	return a.prepareChange(p, Mutation{Effect: Removes})
}

// prepareChange is the last step before any change that the policy allows by path. It completes m with p's path.
func (a *authorizer) prepareChange(p *resolvedPath, m Mutation) error {
	a.Session.recordTmpEntry(p)
	a.reportPrivateInstall(p)
	if p.hostPath == "" {
		return nil
	} else if p.pathFD > 0 {
		return a.checkUnlinkedChange(p)
	}
	if err := a.authorizeOverwrite(p, m.Effect); err != nil {
		return err
	}
	if err := a.git.authorizeRepositoryCreation(p.hostPath); err != nil {
		return err
	}
	if err := a.git.watchRefs(p.hostPath); err != nil {
		return err
	}
	// A scratch file matters only if it may be a hard link of a workspace file.
	if !a.isScratchPath(p.hostPath) || p.fileType() == unix.S_IFREG && p.stat.Nlink > 1 {
		m.Path, m.IsMissing = p.hostPath, !p.exists()
		a.recordMutation(m)
	}
	if len(a.unprepared) > 0 {
		return errUnprepared
	}
	return nil
}

// reportPrivateInstall calls OnInstall if p is in the private copy of a directory to which a toolchain installs programs.
func (a *authorizer) reportPrivateInstall(p *resolvedPath) {
	dir, _ := path.Split(p.viewPath)
	if a.OnInstall != nil && strings.HasSuffix(dir, "/bin/") && slices.Contains([]string{"go", ".cargo", "cargo", ".bun"}, path.Base(path.Dir(path.Clean(dir)))) &&
		(a.view.isLayered(p.viewPath) || a.Policy.Contains(a.Policy.CacheDir, p.hostPath)) {
		a.OnInstall()
	}
}

// authorizeOverwrite denies the loss of a secret that the command may not read, unless it created the file.
func (a *authorizer) authorizeOverwrite(p *resolvedPath, effect Effect) error {
	switch {
	case effect != Writes && effect != Removes, !policy.DependsOnContent(p.hostPath), a.createdKeyFiles[p.hostPath]:
	case !p.exists():
		if a.createdKeyFiles == nil {
			a.createdKeyFiles = map[string]bool{}
		}
		a.createdKeyFiles[p.hostPath] = true
	default:
		if decision := a.Policy.Sandbox().CheckOverwrite(p.hostPath); !decision.Allowed() {
			return a.deny(decision)
		}
	}
	return nil
}

// denyChange returns the errno for a denied change to p, and logs it unless p has no parent or is an optional write.
func (a *authorizer) denyChange(p *resolvedPath, decision policy.Decision) error {
	var parent unix.Stat_t
	if err := a.view.stat(path.Dir(p.viewPath), &parent); isMissing(err) && a.findMasked(path.Dir(p.viewPath)) == "" {
		return err
	}
	if isOptionalWrite(p) {
		return unix.EACCES
	}
	if isCondaProbe(p.viewPath) {
		a.Denials.add(Denial{Decision: decision, IsProbe: true})
		return unix.EACCES
	}
	return a.deny(decision)
}

// isCondaProbe reports whether conda writes viewPath to find a writable prefix or package cache. It may need neither.
func isCondaProbe(viewPath string) bool {
	return strings.HasSuffix(viewPath, "/conda-meta/history") || strings.HasSuffix(viewPath, "/pkgs/urls.txt") ||
		path.Base(viewPath) == "pkgs" && pathExists(path.Dir(viewPath)+"/conda-meta")
}

// isIgnoredTouch reports whether p is an unwritable file that conda touches, or in which micromamba lists a new
// environment. They fail or warn unless that succeeds, although a variable names a private directory for environments.
func (a *authorizer) isIgnoredTouch(p *resolvedPath) bool {
	isCondaFile := strings.HasSuffix(p.viewPath, "/.conda_envs_dir_test") || strings.HasSuffix(p.viewPath, "/.conda/environments.txt")
	return isCondaFile && !a.checkWrite(p).Allowed()
}

// isOptionalWrite reports whether p is a path that programs try to write on every run and do not need: Python bytecode,
// JVM performance counters, Go's telemetry directory, Vitest's token and Chromium's crash reports with their ancestors, conda's
// list of environments, a lock directory of pnpm, and the directories that Yarn 1 tries.
func isOptionalWrite(p *resolvedPath) bool {
	for _, part := range []string{"/__pycache__", "/hsperfdata_", "/.config/go/telemetry", "/usr/local/share/.cache", "/Crash Reports", "/.conda/environments.txt", "/.local/share/vitest", optionalLockDirPrefix} {
		if strings.Contains(p.viewPath, part) {
			return true
		}
	}
	return pathutil.Within(p.viewPath, "/proc") || !p.exists() && slices.ContainsFunc([]string{"/.yarn", "/.config", "/.config/go", "/.config/chromium"},
		func(suffix string) bool { return strings.HasSuffix(p.viewPath, suffix) })
}

// deny logs decision and returns the errno for the command. Only the broker's own thread may call it.
func (c *Command) deny(decision policy.Decision) error {
	c.Denials.add(Denial{Decision: decision})
	c.lastDenial = &decision
	return unix.EACCES
}

// isScratchPath reports whether path is in the session's temp or cache directory, where no deny list applies.
func (c *Command) isScratchPath(path string) bool {
	return c.Policy.Contains(c.Policy.TempDir, path) || c.Policy.Contains(c.Policy.CacheDir, path)
}
