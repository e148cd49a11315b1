// Package broker mediates a confined command's access to files, sockets and other processes. A seccomp filter suspends
// each such system call and notifies a thread of the daemon (see seccomp_unotify(2)), which checks the call against the
// command's policy.
//
// Invariant: there is no time-of-check to time-of-use race. The broker copies the arguments once, resolves them to a
// real path, authorizes that path, and then performs the call itself without following symlinks. It continues a call in
// the kernel only where rewriting the arguments after the check gives the command no additional access.
package broker

import (
	"slices"
	"sync"

	"belay/internal/policy"
)

// maxDenials limits the length of a DenialLog. Denials with a Change are exempt.
const maxDenials = 64

// A Denial is an operation that a command attempted and the policy denied. If its Change is set, the system calls may
// have succeeded, but the change was withheld from the disk or reverted.
type Denial struct {
	policy.Decision
	// IsProbe marks a read of a path at which programs search for optional settings, a write that only tests for access,
	// or a recursive search's read of a secret file.
	IsProbe bool
}

// A FileState is the type, mode and content of an auto-executed path.
type FileState = policy.FileState

// A DenialLog collects the denials of one command. It is safe for concurrent use.
type DenialLog struct {
	mu      sync.Mutex // guards denials
	denials []Denial
}

// List returns the recorded denials, at most one for each action and subject.
func (r *DenialLog) List() []Denial {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.denials)
}

// countLocked counts probes and other denials separately, so that probes cannot displace the others.
func (r *DenialLog) countLocked(isProbe bool) (count int) {
	for _, denial := range r.denials {
		if denial.IsProbe == isProbe {
			count++
		}
	}
	return count
}

func (r *DenialLog) add(denial Denial) {
	r.mu.Lock()
	defer r.mu.Unlock()
	i := slices.IndexFunc(r.denials, func(logged Denial) bool { return logged.Action == denial.Action && logged.Subject == denial.Subject })
	switch {
	case i >= 0 && denial.Change != nil:
		r.denials[i] = denial
	case i < 0 && (r.countLocked(denial.IsProbe) < maxDenials || denial.Change != nil):
		r.denials = append(r.denials, denial)
	}
}

func (r *DenialLog) remove(action, subject string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.denials = slices.DeleteFunc(r.denials, func(logged Denial) bool { return logged.Action == action && logged.Subject == subject })
}

// An Approver requests the owner's approval for a running command.
type Approver interface {
	// WaitForApproval blocks until the owner has decided, and returns the granted targets. It returns nil unless all
	// of decisions were approved, and at once if the owner cannot be prompted.
	WaitForApproval(decisions []policy.Decision) []policy.Target
}

// An Effect is what a system call does to the file at a path.
type Effect int

// The effects of a Mutation.
const (
	KeepsContent   Effect = iota // creates the path, links to its file, or sets its owner or times
	SetsAttributes               // sets the mode or an extended attribute
	Moves                        // renames the file
	Removes                      // unlinks the file, or renames another over it
	Writes                       // truncates the file or opens it for writing
)

// A Mutation is the change that an authorized system call is about to make to one real path.
type Mutation struct {
	Path   string
	Effect Effect
	// To is the new path if Effect is Moves.
	To string
	// IsMissing means that Path is known not to exist.
	IsMissing bool
}

// A Recorder preserves and records the files that a command changes. The broker calls it for one system call at a
// time, which blocks meanwhile.
type Recorder interface {
	// BeginChange and EndChange bracket each attempt at a system call that may change files. The broker holds no lock
	// when it calls them.
	BeginChange()
	EndChange()
	// TryPrepare reports whether the current attempt may perform m. It must not block, since other workspaces' commands
	// wait for it. After false, the broker ends the attempt, calls Prepare, and retries.
	TryPrepare(m Mutation) bool
	// Prepare does the blocking work that mutations need. Its error, a syscall.Errno, fails the system call.
	Prepare(mutations []Mutation) error
	// RecordOpen reports that the attempt opened its file for writing. fdPath refers to the descriptor.
	RecordOpen(fdPath string)
}
