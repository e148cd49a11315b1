package policy

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
)

// A FileState is the type, mode and content of an auto-executed path.
type FileState struct {
	Removed bool
	Mode    fs.FileMode
	// Content is a regular file's bytes or a symlink's target.
	Content []byte
}

// Equal reports whether s and other have the same type, owner's execute bit and content.
func (s FileState) Equal(other FileState) bool {
	return s.Removed == other.Removed && s.significantMode() == other.significantMode() && bytes.Equal(s.Content, other.Content)
}

func (s FileState) significantMode() fs.FileMode {
	const ownerExecute = 0o100
	if s.Mode.IsRegular() {
		return s.Mode & ownerExecute
	}
	return s.Mode.Type()
}

// A ContentChange is the effect of a write on an auto-executed path.
type ContentChange struct {
	Before, After FileState
}

// newContentTarget returns the AutoExecChange target that identifies change at path.
func newContentTarget(path string, change ContentChange) Target {
	hash := sha256.New()
	for _, state := range []FileState{change.Before, change.After} {
		fmt.Fprintln(hash, state.Removed, uint32(state.significantMode()), len(state.Content))
		hash.Write(state.Content)
	}
	return Target{AutoExecChange, fmt.Sprintf("%x %s", hash.Sum(nil), path)}
}

// WithoutDigest converts an AutoExecChange target to the AutoExecPath target for its path.
// It returns any other target unchanged.
func (t Target) WithoutDigest() Target {
	if t.Kind != AutoExecChange {
		return t
	}
	_, path, _ := strings.Cut(t.Name, " ")
	return Target{AutoExecPath, path}
}

// DependsOnContent reports whether d withholds a write to an auto-executed path that
// [Policy.CheckContent] may still allow.
func (d Decision) DependsOnContent() bool { return !d.Allowed() && d.Target.Kind == AutoExecPath }

// CheckBeforeContent is [Policy.Check] for a file tool that calls CheckContent before it writes. It
// leaves the decision on an auto-executed path to that call.
func (p *Policy) CheckBeforeContent(required Permission, path string) Decision {
	decision := p.Check(required, path)
	switch {
	case !decision.DependsOnContent() || decision.Entry == bareRepositoryEntry:
		return decision
	case required&Read != 0:
		return p.CheckRead(path)
	}
	return allow(RuleInBounds, "").withAction("write", path)
}

// CheckContent completes decision, for which DependsOnContent is true, once the change is known. A
// change in bounds that cannot affect what the host runs is allowed. Any other change needs a
// grant for exactly these contents.
func (p *Policy) CheckContent(decision Decision, change ContentChange) Decision {
	path := decision.Target.Name
	if !decision.OutOfBounds && isInertChange(filepath.ToSlash(path), change) {
		return allow(RuleInBounds, "").withAction("write", path)
	}
	checked := p.checkGrants(RuleAutoExec, decision.Entry, newContentTarget(path, change)).withAction("write", path)
	checked.OutOfBounds, checked.Change = decision.OutOfBounds, &change
	return checked
}

// WithTargets returns a copy of p that also grants targets.
func (p *Policy) WithTargets(targets []Target) *Policy {
	extended := *p
	extended.Grants = slices.Clone(p.Grants)
	for _, target := range targets {
		extended.Grants = slices.Insert(extended.Grants, 0, Grant{Target: target})
	}
	return &extended
}
