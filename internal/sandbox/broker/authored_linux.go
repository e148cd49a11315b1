package broker

import (
	"io"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"belay/internal/disk"
	"belay/internal/policy"
)

// maxAuthoringTime is how long after a command's open or rename a change to the file is still attributed to the
// command. The broker does not see the writes themselves, and a later change may be the owner's.
const maxAuthoringTime = time.Second

// An authorshipTracker adds the .env files and key files that one command writes to [policy.Policy.Authored].
type authorshipTracker struct {
	*Command
	// candidates has, by path, the files that contain only what the command could read.
	candidates map[string]authoredCandidate
}

type authoredCandidate struct {
	device, inode uint64
	// deadline is the latest change time with which the file is still the command's.
	deadline time.Time
	// isGenerated is set if a key generator writes the file.
	isGenerated bool
}

func (t *authorshipTracker) isTracked(path string) bool {
	return t.Policy.Authored != nil && policy.DependsOnContent(path)
}

func (t *authorshipTracker) addCandidate(path string, stat *unix.Stat_t, isGenerated bool) {
	t.candidates[path] = authoredCandidate{stat.Dev, stat.Ino, time.Now().Add(maxAuthoringTime), isGenerated}
}

// recordOpen notes that the program which getExecutable returns has opened path for writing as fd.
func (t *authorshipTracker) recordOpen(path string, fd int, getExecutable func() string) {
	var stat unix.Stat_t
	if !t.isTracked(path) || unix.Fstat(fd, &stat) != nil {
		return
	}
	if stat.Size > 0 {
		t.publishCandidate(path)
		content, info, err := disk.ReadFile(path, policy.MaxAuthoredBytes)
		if err != nil || !isFileAtDescriptor(info, fd) || !t.Policy.Authored.Contains(path, content) {
			return
		}
	}
	// With a grant, a generator could convert the owner's key.
	isGenerated := slices.Contains([]string{"openssl", "mkcert", "ssh-keygen"}, filepath.Base(getExecutable())) &&
		!t.Policy.CheckApproval(policy.Target{Kind: policy.CommandEnvFiles}).Allowed()
	t.addCandidate(path, &stat, isGenerated)
}

func isFileAtDescriptor(info os.FileInfo, fd int) bool {
	opened, err := os.Stat(formatFDPath(fd))
	return err == nil && os.SameFile(info, opened)
}

// recordRename notes that the command is about to rename source to target, as `sed -i` does with its output.
func (t *authorshipTracker) recordRename(source, target *resolvedPath) {
	if source.isDir() {
		t.publishAllCandidates() // their paths may change
	}
	if !t.isTracked(target.hostPath) {
		return
	}
	// With a grant, the new content can derive from a secret in the old.
	isReadable := func(path string) bool {
		t.publishCandidate(path)
		decision := t.Policy.Sandbox().CheckRead(path)
		return decision.Allowed() && decision.Rule != policy.RuleGranted
	}
	if source.fileType() == unix.S_IFREG && isReadable(source.hostPath) && (!target.exists() || isReadable(target.hostPath)) {
		t.addCandidate(target.hostPath, &source.stat, false)
	}
}

// publishCandidate adds the current content of path to the session's authored files, if it is the command's.
func (t *authorshipTracker) publishCandidate(path string) {
	candidate, found := t.candidates[path]
	if !found {
		return
	}
	file, _, err := disk.Open(path)
	if err != nil {
		return
	}
	defer file.Close()
	content, err := io.ReadAll(io.LimitReader(file, policy.MaxAuthoredBytes+1))
	var stat unix.Stat_t
	if err != nil || unix.Fstat(int(file.Fd()), &stat) != nil ||
		stat.Dev != candidate.device || stat.Ino != candidate.inode || time.Unix(stat.Ctim.Unix()).After(candidate.deadline) {
		return
	}
	if candidate.isGenerated {
		t.Policy.Authored.Add(path, content)
	} else {
		t.Policy.Authored.AddIfKnown(path, content)
	}
}

// recordRead notes that the command may read path. A template is the usual source of a .env file.
func (t *authorshipTracker) recordRead(path string) {
	if t.Policy.Authored != nil && policy.IsDotenvTemplate(path) && !policy.DependsOnContent(path) {
		content, _, _ := disk.ReadFile(path, policy.MaxAuthoredBytes) // the command's own open reports the error
		t.Policy.Authored.AddWords(string(content))
	}
}

func (t *authorshipTracker) publishAllCandidates() {
	for path := range t.candidates {
		t.publishCandidate(path)
	}
}
