package policy

import "slices"

// A ReadScope is what a paired client's call could read. History stores it, because the output of a command or a
// script can contain any file in it.
type ReadScope struct {
	// Dirs are the directories on which the client had the read permission.
	Dirs []string `json:"dirs"`
	// ListsHash identifies the deny-read list.
	ListsHash uint64 `json:"lists_hash,string"`
	// Grants are the granted kinds among ToolEnvFiles and CommandEnvFiles.
	Grants []Kind `json:"grants,omitempty"`
}

// GetReadScope returns the current ReadScope of a paired client, and nil for the owner.
func (h History) GetReadScope() *ReadScope {
	p := h.policy
	if p.Client == nil {
		return nil
	}
	grants := slices.DeleteFunc([]Kind{ToolEnvFiles, CommandEnvFiles}, func(kind Kind) bool { return !p.CheckApproval(Target{Kind: kind}).Allowed() })
	return &ReadScope{Dirs: p.Client.listPathsWith(Read), ListsHash: p.Lists.readHash, Grants: grants}
}

// IsWithin reports whether p allows every read that s did.
func (s *ReadScope) IsWithin(p *Policy) bool {
	return s.ListsHash == p.Lists.readHash &&
		!slices.ContainsFunc(s.Dirs, func(dir string) bool { return p.GetMissingPermissions(Read, dir) != 0 }) &&
		!slices.ContainsFunc(s.Grants, func(kind Kind) bool { return !p.CheckApproval(Target{Kind: kind}).Allowed() })
}

// A RecordedCall describes a call whose stored response a client requests again.
type RecordedCall struct {
	WorkingDir string
	// IsCommand is true if the call ran or controlled Command. Changes is then ignored.
	IsCommand bool
	Command   string
	IsUndo    bool
	Changes   []RecordedChange
}

// A RecordedChange is the net change that a recorded call made to one path.
type RecordedChange struct {
	Path    string
	Deleted bool
}

// CheckReplay checks a recorded call against the caller's current policy, and reports whether the
// caller may also read the changed files. A decision that needs approval passes: the original
// call was approved, and a replay has no effects.
func (h History) CheckReplay(recorded RecordedCall) (readable bool, err error) {
	p := h.policy
	decisions := []Decision{p.Check(0, recorded.WorkingDir)}
	if recorded.IsCommand {
		decisions = append(decisions, p.CheckRun(recorded.Command, recorded.WorkingDir, false))
		recorded.Changes = nil
	}
	// The call may itself have written the secret that a file contains now.
	writer := *p
	writer.ContainsSecret = nil
	readable = true
	for _, change := range recorded.Changes {
		required := Write
		if recorded.IsUndo {
			required = Undo
		} else if change.Deleted {
			required = Delete
		}
		decisions = append(decisions, writer.Check(required, change.Path))
		read := p.CheckRead(change.Path)
		readable = readable && (read.Allowed() || read.Verdict == NeedsApproval && p.Client == nil)
	}
	for _, decision := range decisions {
		if decision.Verdict == Deny {
			return false, p.Err(decision)
		}
	}
	return readable, nil
}
