// Package policy decides what a call may read, write, run and connect to. File
// tools, search, undo and the sandbox all use the same Policy, so each rule is
// enforced uniformly.
//
// Invariant: a check depends only on the Policy and its arguments. It accesses the
// disk only through the Policy's function fields. Callers pass real, clean, absolute
// paths (see RealPath) and then open them without following symlinks.
package policy

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
)

// Tier determines what a call may do without approval. A higher tier allows more.
type Tier int

// The tiers. The zero value is the most restrictive.
const (
	ReadOnly Tier = iota
	Confirm
	Workspace
	Full
)

// ListTierNames lists the tiers, lowest first.
func ListTierNames() []string { return []string{"readonly", "confirm", "workspace", "full"} }

// String returns the tier's name in settings.
func (t Tier) String() string { return ListTierNames()[t] }

// ParseTier is the inverse of String.
func ParseTier(name string) (Tier, error) {
	i := slices.Index(ListTierNames(), name)
	if i < 0 {
		return ReadOnly, fmt.Errorf("tier %q is not one of %s", name, strings.Join(ListTierNames(), ", "))
	}
	return Tier(i), nil
}

// A Policy is the authorization of one call. It is immutable once built, except for
// Authored, and its slices may be shared with other calls.
type Policy struct {
	Bounds

	// NoEffectsReason describes why the call has no access to files, commands, a
	// temporary directory or the environment. It is empty if the call has local effects.
	NoEffectsReason string
	Tier            Tier
	Grants          []Grant

	ReadOnlyServer   bool // deny every write and command, regardless of Grants
	ReadAnywhere     bool // reads beyond the allow list need no approval
	DisableApprovals bool // return Deny instead of NeedsApproval

	// IsCommitted reports whether a file was committed when the workspace was
	// opened, and has gained no secret since. If it is nil, no file was.
	IsCommitted func(path string) bool
	// ContainsSecret reports whether a file now contains a secret. If it is nil, none does.
	ContainsSecret func(path string) bool
	// IsStoredInGit reports whether a file's content is a blob of its repository. If it is nil, none is.
	IsStoredInGit func(path string) bool
	// Authored has the contents that the caller's session wrote. If it is not nil, ReadFile must be set, and must fail
	// for a file above limit bytes.
	Authored *AuthoredContents
	ReadFile func(path string, limit int64) ([]byte, error)
}

// WritablePaths returns the directories and files that a sandboxed command may
// write. Control plane and auto-executed paths within them remain protected, so
// each write still needs [Sandbox.CheckWrite].
func (s Sandbox) WritablePaths() []string {
	paths := slices.Concat([]string{s.policy.TempDir, s.policy.CacheDir}, s.policy.Roots, s.policy.GitDirs, s.policy.BoundDirs)
	for _, grant := range s.policy.Grants {
		if !grant.Declined && (grant.Kind == WritePath || grant.Kind == AutoExecPath) {
			paths = append(paths, grant.Name)
		}
	}
	if s.policy.Client != nil {
		paths = append(paths, s.policy.Client.listPathsWith(Write|Delete)...)
	}
	return slices.DeleteFunc(paths, func(path string) bool {
		// The content of a git dir is writable although the .git entry itself is auto-executed.
		isWritableGitDir := slices.Contains(s.policy.GitDirs, path) && s.CheckWrite(filepath.Join(path, "index")).Allowed()
		return path == "" || !isWritableGitDir && !s.CheckWrite(path).Allowed()
	})
}
