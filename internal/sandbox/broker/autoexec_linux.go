package broker

import (
	"path"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"belay/internal/disk"
	"belay/internal/pathutil"
	"belay/internal/policy"
)

const (
	// deferredCheckTimeout is how long an auto-executed file may stay open before its current content is checked.
	deferredCheckTimeout = 2 * time.Second
	// closePollMillis is the interval at which an idle broker tests whether such a file has been closed.
	closePollMillis = 1
)

// isContentDependent reports whether d denies an auto-executed path that may still be allowed by its content.
func isContentDependent(d policy.Decision) bool {
	return d.DependsOnContent() && !d.OutOfBounds
}

// A deferredCheck is a change to an auto-executed path that can be authorized only after it is made: a write when the
// file is closed, a removal when the command exits.
type deferredCheck struct {
	decision policy.Decision
	before   FileState
	// inode identifies the file that the command is writing. It is 0 after a removal.
	inode    uint64
	deadline time.Time
}

// An autoExecGuard authorizes one command's changes to auto-executed paths by their content. Git records the inode of
// each file that it writes, so changes to tracked files are made in place and reverted if denied. All others are staged.
type autoExecGuard struct {
	*Command
	supervisor *Supervisor
	git        *gitGuard
	staging    *stagingArea
	checks     map[string]*deferredCheck
	// initialStates maps each path to its state before the command's first change. Restoring that is always allowed.
	initialStates map[string]FileState
}

// pollTimeoutMillis returns the timeout for the broker's poll(2): -1 unless a deferred write is open.
func (g *autoExecGuard) pollTimeoutMillis() int {
	for _, check := range g.checks {
		if check.inode != 0 {
			return closePollMillis
		}
	}
	return g.staging.pollTimeoutMillis()
}

// allowsChange reports whether a change to the auto-executed path p may proceed, possibly with a deferred check.
func (g *autoExecGuard) allowsChange(p *resolvedPath, kind changeKind, decision policy.Decision) bool {
	role := g.git.classifyPath(p.hostPath)
	switch {
	case kind == setOwnerOrTimes, role == gitSample, p.isDir():
		return true // only an empty directory can be removed
	case kind == createDir:
		return true // an empty directory runs nothing
	case kind == removeEntry && (role == notGit || role == gitHook) && g.findNestedProject(p.hostPath) != "":
		return g.deferCheck(p, kind, decision)
	case kind == createNode, role == gitHook:
		return false
	case g.checks[p.hostPath] != nil:
		return g.deferCheck(p, kind, decision)
	case role == notGit:
		return g.git.isTracked(p.hostPath) && g.deferCheck(p, kind, decision)
	case kind == setMode:
		return role == gitConfig // git init tests whether the file system stores modes
	case g.git.isWorkspaceRepository(p.hostPath):
		return false
	case kind == removeEntry:
		return true
	}
	// Git replaces its config by rename, so only copying a repository writes one directly.
	return (role != gitConfig || !p.exists()) && g.deferCheck(p, kind, decision)
}

// findNestedProject returns the directory that file configures, or "" if it is a workspace root or is not writable.
func (g *autoExecGuard) findNestedProject(file string) string {
	dir := path.Dir(file)
	for dir != "/" && (g.git.canRedirect(dir) || isContentDependent(g.Policy.Sandbox().CheckWrite(dir))) {
		dir = path.Dir(dir)
	}
	if g.git.isWorkspaceRepository(dir+"/.git") || !g.Policy.Sandbox().CheckWrite(dir).Allowed() {
		return ""
	}
	return dir
}

// allowsMove reports whether the auto-executed file source may move with its project to target. The files of a nested
// checkout are unchecked, so they must not replace those of a directory that the workspace's repository tracks.
func (g *autoExecGuard) allowsMove(source, target string) bool {
	project := g.findNestedProject(target)
	if g.Policy.InGitDir(target) || project == "" || !g.git.isWorkspaceDir(project) {
		return true
	}
	state, err := readFileState(source)
	return err == nil && g.git.isCommitted(target, state)
}

// deferCheck registers a deferred check of p, and reports whether it succeeded.
func (g *autoExecGuard) deferCheck(p *resolvedPath, kind changeKind, decision policy.Decision) bool {
	// Reverting a write requires a writable parent directory.
	if kind != removeEntry && unix.Faccessat2(unix.AT_FDCWD, path.Dir(p.hostPath), unix.W_OK|unix.X_OK, unix.AT_EACCESS) != nil {
		return false
	}
	check := g.checks[p.hostPath]
	if check == nil {
		check = &deferredCheck{decision: decision}
		if _, loaded := g.supervisor.deferredChecks.LoadOrStore(p.hostPath, check); loaded {
			return false
		}
		var err error
		if check.before, err = g.captureState(p.hostPath); err != nil {
			g.supervisor.deferredChecks.Delete(p.hostPath)
			return false
		}
		g.checks[p.hostPath] = check
	}
	if kind != removeEntry && check.inode == 0 {
		check.inode, check.deadline = p.stat.Ino, time.Now().Add(deferredCheckTimeout)
	}
	return true
}

// captureState reads the state of path before a change, and stores the first result in initialStates.
func (g *autoExecGuard) captureState(path string) (FileState, error) {
	state, err := readFileState(path)
	if _, seen := g.initialStates[path]; err == nil && !seen {
		g.initialStates[path] = state
	}
	return state, err
}

// recordOpen stores the inode of fd in p's deferred check, if there is one.
func (g *autoExecGuard) recordOpen(p *resolvedPath, fd int) {
	if check := g.checks[p.hostPath]; check != nil {
		check.inode = getInode(fd)
	}
}

// recordRemoval clears the inode of p's deferred check: a file that appears at p later belongs to another process.
func (g *autoExecGuard) recordRemoval(p *resolvedPath) {
	if check := g.checks[p.hostPath]; check != nil {
		check.inode = 0
	}
}

// findChecksBeneathLocked reports whether dir contains a path with a deferred check, and whether any such path is being
// written. The caller must hold pathMu exclusively.
func (g *autoExecGuard) findChecksBeneathLocked(dir string) (found, written bool) {
	for path, check := range g.supervisor.deferredChecks.Range {
		if pathutil.Within(path.(string), dir) {
			found = true
			written = written || check.(*deferredCheck).inode != 0
		}
	}
	return found, written
}

// checkChange completes decision, which is by path, for a change whose result is known.
func (g *autoExecGuard) checkChange(decision policy.Decision, change policy.ContentChange) policy.Decision {
	file := decision.Target.Name
	netChange := change
	if initial, found := g.initialStates[file]; found && change.Before.Removed {
		netChange.Before = initial // Git removes a file before it writes the new version
	}
	checked := g.Policy.CheckContent(decision, netChange)
	if !checked.Allowed() && (g.Policy.CheckApproval(decision.Target).Allowed() || g.allowsTransition(file, change.Before, change.After)) {
		return policy.Decision{Verdict: policy.Allow}
	}
	return checked
}

// allowsTransition reports whether the command's earlier changes or Git's rules allow the auto-executed file to change
// from before to after.
func (g *autoExecGuard) allowsTransition(file string, before, after FileState) bool {
	if after.Equal(g.initialStates[file]) {
		return true
	}
	if project := g.findNestedProject(file); after.Removed && project != "" && isEmptyOrMissing(project) {
		return true // the whole project was removed
	}
	role := g.git.classifyPath(file)
	switch {
	case role == notGit:
		return g.git.isCommitted(file, after) || g.supervisor.replaced.contains(file, after) || g.isCopyOfRootFile(file, after)
	case role == gitSample:
		return true
	case after.Removed || !after.Mode.IsRegular():
		return false
	case role == gitConfig:
		return g.git.isSafeConfigChange(path.Dir(file), before.Content, after.Content)
	case role == gitEntry:
		return !g.git.isWorkspaceRepository(file) && g.git.pointsToProtectedGitDir(file, after.Content)
	}
	return role == gitCommonDir && isStandardCommonDir(path.Dir(file), after.Content)
}

// isCopyOfRootFile reports whether the command creates file in a nested project, as a copy of the trusted and protected
// file at the same path in a root. Extracting git archive does that.
func (g *autoExecGuard) isCopyOfRootFile(file string, state FileState) bool {
	project := g.findNestedProject(file)
	return project != "" && g.initialStates[file].Removed && slices.ContainsFunc(g.Policy.Roots, func(root string) bool {
		original := root + file[len(project):]
		return isContentDependent(g.Policy.Sandbox().CheckWrite(original)) && g.git.isCommitted(original, state)
	})
}

// finishClosedChecks runs the deferred checks of files that have been closed or have passed their deadline.
func (g *autoExecGuard) finishClosedChecks() {
	for path, check := range g.checks {
		if check.inode == 0 {
			continue
		}
		if closed := hasNoWriter(path); closed || time.Now().After(check.deadline) {
			g.finishCheck(path, check, closed)
		}
	}
	g.staging.publishClosedFiles(false)
}

func (g *autoExecGuard) finishAllChecks() {
	for path, check := range g.checks {
		g.finishCheck(path, check, check.inode == 0 || hasNoWriter(path))
	}
	g.staging.publishClosedFiles(true)
}

func (g *autoExecGuard) finishCheck(path string, check *deferredCheck, closed bool) {
	defer g.beginRevert(g.supervisor.pathMu.RLocker(), path)()
	g.finishCheckLocked(path, check, closed)
}

// finishCheckLocked runs a deferred check. It reverts a denied change, and moves it to the staging area. The caller must
// hold pathMu.
func (g *autoExecGuard) finishCheckLocked(path string, check *deferredCheck, closed bool) {
	after, reverted, err := g.revertIfDenied(path, check, closed)
	g.removeCheck(path)
	switch {
	case err != nil:
		g.Denials.add(Denial{Decision: check.decision})
	case reverted:
		_ = g.staging.changeState(path, check.decision, after) // it logs a denial
	}
}

// revertIfDenied restores check.before unless the state of path is allowed. It returns that state, or an error if it
// was unreadable.
func (g *autoExecGuard) revertIfDenied(path string, check *deferredCheck, closed bool) (after FileState, reverted bool, err error) {
	if info, err := disk.Lstat(path); err == nil {
		if _, inode, _ := disk.GetInode(info); inode != check.inode {
			return after, false, nil // another process has replaced the file
		}
	}
	after, err = readFileState(path)
	if err == nil && g.checkChange(check.decision, policy.ContentChange{Before: check.before, After: after}).Allowed() {
		// If the file is still open, replace it with a copy, which the open descriptor cannot modify.
		if closed || applyFileState(path, after) == nil {
			if !after.Equal(check.before) {
				g.supervisor.replaced.add(path, check.before)
			}
			return after, false, nil
		}
	}
	if applyFileState(path, check.before) != nil {
		_ = disk.Remove(path) // history has the old content, and the denied content must not remain
	}
	return after, true, err
}

func (g *autoExecGuard) removeCheck(path string) {
	delete(g.checks, path)
	g.supervisor.deferredChecks.Delete(path)
}

// hasNoWriter reports whether no process has path open or mapped for writing. It is true for a file that cannot be
// opened: that file is missing, or finishCheck reverts it as unreadable.
func hasNoWriter(path string) bool {
	file, _, err := disk.Open(path)
	if err != nil {
		return true
	}
	defer file.Close()
	hasWriter, err := disk.HasWriter(file)
	return err == nil && !hasWriter
}

func isEmptyOrMissing(dir string) bool {
	entries, err := disk.ReadDir(dir)
	return err == nil && len(entries) == 0 || !pathExists(dir)
}
