package broker

import (
	"crypto/rand"
	"io/fs"
	"path"
	"time"

	"golang.org/x/sys/unix"

	"belay/internal/disk"
	"belay/internal/policy"
)

const (
	// maxStagedFiles and maxStagedBytes limit the changes that one command can have withheld.
	maxStagedFiles = 1000
	maxStagedBytes = 32 << 20
	// idlePollMillis replaces closePollMillis once a scratch file has been open for deferredCheckTimeout.
	idlePollMillis = 100
)

// A stagedFile is an auto-executed path whose state, as the command sees it, is not on disk.
type stagedFile struct {
	policy.ContentChange

	decision policy.Decision // by path
	// hasPlaceholder is set while an empty file substitutes for a new one, so that stat(2) finds it.
	hasPlaceholder bool
	// scratchPath is the file that the command has open instead of the path, or "". It supersedes After.
	scratchPath string
	openTime    time.Time
}

// A stagingArea withholds a command's changes to auto-executed paths until their content is allowed. The system calls
// succeed meanwhile, so the command continues and one approval request can list everything that it changes.
type stagingArea struct {
	*Command
	guard *autoExecGuard
	files map[string]*stagedFile
}

// acquireFile returns the entry for file, creating it from the state on disk, or nil if file cannot be staged.
func (s *stagingArea) acquireFile(file string, decision policy.Decision) *stagedFile {
	if staged := s.files[file]; staged != nil {
		return staged
	}
	if len(s.files) >= maxStagedFiles {
		return nil
	}
	// The registration excludes other commands, and renames of file's ancestors.
	if _, loaded := s.guard.supervisor.deferredChecks.LoadOrStore(file, new(deferredCheck)); loaded {
		return nil
	}
	before, err := s.guard.captureState(file)
	if err != nil {
		s.guard.supervisor.deferredChecks.Delete(file)
		return nil
	}
	s.files[file] = &stagedFile{Before: before, After: before, decision: decision}
	return s.files[file]
}

// releaseFile deletes the entry for file, with its scratch file and placeholder.
func (s *stagingArea) releaseFile(file string) {
	staged := s.files[file]
	staged.removeScratch()
	if staged.isPlaceholderIntact(file) {
		_ = disk.Remove(file) // an empty file runs nothing
	}
	delete(s.files, file)
	s.guard.supervisor.deferredChecks.Delete(file)
}

func (f *stagedFile) removeScratch() {
	if f.scratchPath != "" {
		_ = disk.Remove(f.scratchPath) // the session's temp directory is deleted with the session
		f.scratchPath = ""
	}
}

func (f *stagedFile) isPlaceholderIntact(file string) bool {
	if !f.hasPlaceholder {
		return false
	}
	info, err := disk.Lstat(file)
	return err == nil && info.Mode().IsRegular() && info.Size() == 0
}

// readState returns the state of file as the command sees it.
func (s *stagingArea) readState(file string) (FileState, error) {
	switch staged := s.files[file]; {
	case staged == nil:
		return readFileState(file)
	case staged.scratchPath != "":
		return readFileState(staged.scratchPath)
	default:
		return staged.After, nil
	}
}

// ensurePlaceholder creates the placeholder of a new file. An empty .git or commondir would break Git.
func (s *stagingArea) ensurePlaceholder(file string, mode fs.FileMode) error {
	staged := s.files[file]
	if !staged.Before.Removed || !s.guard.git.classifyPath(file).canStage() {
		return nil
	}
	if staged.hasPlaceholder {
		if staged.isPlaceholderIntact(file) {
			return applyFileState(file, FileState{Mode: mode & 0o755})
		}
		return nil
	}
	placeholder, err := disk.Create(file, mode&0o755)
	if err != nil {
		return err
	}
	staged.hasPlaceholder = true
	return placeholder.Close()
}

// changeState sets the state of file as the command sees it, and writes it to disk if that is allowed.
func (s *stagingArea) changeState(file string, decision policy.Decision, after FileState) error {
	staged := s.acquireFile(file, decision)
	if staged == nil {
		return s.deny(decision)
	}
	totalBytes := len(after.Content)
	for _, other := range s.files {
		totalBytes += len(other.Before.Content) + len(other.After.Content)
	}
	if totalBytes > maxStagedBytes {
		s.releaseFile(file)
		return s.deny(decision)
	}
	staged.removeScratch()
	staged.After = after
	return s.publishFile(file)
}

// publishFile writes the staged state of file to disk if that is allowed, and otherwise logs it as a denial.
func (s *stagingArea) publishFile(file string) error {
	staged := s.files[file]
	if !staged.isPlaceholderIntact(file) {
		// If another process has changed the file, an approval of the earlier diff no longer applies.
		current, err := readFileState(file)
		if err != nil {
			s.releaseFile(file)
			return s.deny(staged.decision)
		}
		staged.Before, staged.hasPlaceholder = current, false
	}
	if decision := s.guard.checkChange(staged.decision, staged.ContentChange); !decision.Allowed() {
		s.Denials.add(Denial{Decision: decision})
		if staged.After.Removed {
			return nil
		}
		return s.ensurePlaceholder(file, staged.After.Mode)
	}
	defer s.releaseFile(file)
	s.Denials.remove("write", file)
	if staged.After.Equal(staged.Before) && staged.After.Mode == staged.Before.Mode {
		return nil
	}
	if err := applyFileState(file, staged.After); err != nil {
		s.Denials.add(Denial{Decision: staged.decision})
		return err
	}
	staged.hasPlaceholder = false
	return nil
}

// openScratch opens a file with the staged content of p, which the command uses instead of p.
func (s *stagingArea) openScratch(view *mountView, p *resolvedPath, decision policy.Decision, flags, mode int) (int, error) {
	staged := s.acquireFile(p.hostPath, decision)
	if staged == nil {
		return 0, s.deny(decision)
	}
	if staged.scratchPath == "" {
		staged.scratchPath, staged.openTime = path.Join(s.Policy.TempDir, disk.FormatTemporaryName(rand.Text())), time.Now()
		if !staged.After.Removed {
			if err := writeFileState(staged.scratchPath, staged.After); err != nil {
				staged.removeScratch()
				return 0, err
			}
		}
	}
	if flags&unix.O_ACCMODE != unix.O_RDONLY && mode == 0 {
		flags, mode = flags|unix.O_CREAT, int(staged.Before.Mode.Perm()) // stat(2) still finds a file whose removal is withheld
	}
	fd, err := view.open(staged.scratchPath, flags|unix.O_NOCTTY|unix.O_NONBLOCK, mode&permissionBits)
	if err != nil {
		return 0, err
	}
	_, _ = unix.FcntlInt(uintptr(fd), unix.F_SETFL, flags) // only clears O_NONBLOCK; open accepted the other flags
	if !p.exists() {
		if err := s.ensurePlaceholder(p.hostPath, fs.FileMode(mode)); err != nil {
			_ = unix.Close(fd)
			s.releaseFile(p.hostPath)
			return 0, err
		}
	}
	return fd, nil
}

// beginChangeOf locks pathMu and records a change of file that happens outside a system call.
func (s *stagingArea) beginChangeOf(file string) (end func()) {
	return s.beginRevert(s.guard.supervisor.pathMu.RLocker(), file)
}

// publishClosedFiles calls changeState for each scratch file that has no writer, or for each one if all is set.
func (s *stagingArea) publishClosedFiles(all bool) {
	for file, staged := range s.files {
		if staged.scratchPath == "" || !all && !hasNoWriter(staged.scratchPath) {
			continue
		}
		endChange := s.beginChangeOf(file)
		if after, err := s.readState(file); err != nil {
			s.releaseFile(file)
			s.Denials.add(Denial{Decision: staged.decision})
		} else {
			_ = s.changeState(file, staged.decision, after) // it logs a denial
		}
		endChange()
	}
}

// publishWithheldFiles retries every withheld change, after an approval.
func (s *stagingArea) publishWithheldFiles() {
	for file, staged := range s.files {
		if staged.scratchPath == "" {
			endChange := s.beginChangeOf(file)
			_ = s.publishFile(file) // it logs a denial
			endChange()
		}
	}
}

// pollTimeoutMillis returns the timeout for the broker's poll(2): -1 unless a scratch file is open.
func (s *stagingArea) pollTimeoutMillis() int {
	timeout := -1
	for _, staged := range s.files {
		if staged.scratchPath != "" && time.Since(staged.openTime) < deferredCheckTimeout {
			return closePollMillis
		} else if staged.scratchPath != "" {
			timeout = idlePollMillis
		}
	}
	return timeout
}

// discardFiles drops the changes that are still withheld.
func (s *stagingArea) discardFiles() {
	for file := range s.files {
		endChange := s.beginChangeOf(file)
		s.releaseFile(file)
		endChange()
	}
}

// checkStaging reports whether a change of the given kind to p must go through the staging area, and returns the
// decision by path.
func (a *authorizer) checkStaging(p *resolvedPath, kind changeKind) (decision policy.Decision, stages bool) {
	if staged := a.staging.files[p.hostPath]; staged != nil && p.pathFD == 0 {
		return staged.decision, kind != setOwnerOrTimes
	}
	decision = a.checkWrite(p)
	return decision, isContentDependent(decision) && p.pathFD == 0 && !p.isDir() &&
		a.git.classifyPath(p.hostPath).canStage() && !a.autoExec.allowsChange(p, kind, decision)
}

// stageState changes the auto-executed path p to the state requested. The caller must hold pathMu.
func (a *authorizer) stageState(p *resolvedPath, decision policy.Decision, requested FileState) error {
	if err := a.prepareChange(p, Mutation{Effect: Removes}); err != nil {
		return err
	}
	if check := a.autoExec.checks[p.hostPath]; check != nil {
		a.autoExec.finishCheckLocked(p.hostPath, check, check.inode == 0 || hasNoWriter(p.hostPath))
	}
	if err := a.staging.changeState(p.hostPath, decision, requested); err != nil {
		return err
	}
	if a.staging.files[p.hostPath] != nil && !a.git.classifyPath(p.hostPath).canStage() {
		return unix.EACCES
	}
	return nil
}

// stageMetadata applies change, such as a chmod, to the staged copy of p.
func (a *authorizer) stageMetadata(p *resolvedPath, decision policy.Decision, change func(pathFD int) error) error {
	if err := a.authorizeRead(p); err != nil {
		return err // the copy is in the temp directory, where no read is denied
	}
	if err := a.prepareChange(p, Mutation{Effect: KeepsContent}); err != nil {
		return err
	}
	fd, err := a.staging.openScratch(a.view, p, decision, unix.O_RDONLY, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	return change(fd)
}

// openStaged opens the staged copy of p. The caller must hold pathMu.
func (h openHandler) openStaged(p *resolvedPath, decision policy.Decision, flags, mode int) error {
	if staged := h.staging.files[p.hostPath]; p.exists() && (staged == nil || !staged.Before.Removed) {
		if err := h.auth.authorizeRead(p); err != nil {
			return err // the copy is in the temp directory, where no read is denied
		}
	}
	if err := h.auth.prepareChange(p, Mutation{Effect: KeepsContent}); err != nil {
		return err
	}
	fd, err := h.staging.openScratch(&h.view, p, decision, flags, mode)
	if err != nil {
		return err
	}
	return h.call.returnFD(fd, flags)
}
