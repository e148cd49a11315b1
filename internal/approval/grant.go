package approval

import (
	"errors"
	"io/fs"
	"slices"
	"time"

	"belay/api"
	"belay/internal/policy"
	"belay/internal/session"
	"belay/internal/state"
)

// Scope determines which calls a grant applies to.
type Scope string

// The scopes.
const (
	Once      Scope = "once"       // the session's next call that needs it
	Session   Scope = "session"    // until the session ends
	Workspace Scope = "workspace"  // every session of that client in that workspace
	Global    Scope = "everywhere" // every session of the owner
)

// sessionLifetime bounds a Session grant, because some sessions, such as the CLI's, never end.
const sessionLifetime = 24 * time.Hour

const formatVersion = 1

// A Grant is a stored decision of the owner.
type Grant struct {
	ID          string        `json:"id"`
	Target      policy.Target `json:"target"`
	Declined    bool          `json:"declined,omitzero"`
	Preapproved bool          `json:"ahead,omitzero"`
	Scope       Scope         `json:"scope"`
	// Grantee has only the fields that Scope needs.
	Grantee session.Key `json:"holder"`
	Root    string      `json:"root,omitzero"`
	Expires time.Time   `json:"expires,omitzero"`
	// A grant for Once applies only to the requested command and, once consumed,
	// only to retries of the call that consumed it.
	CommandDigest string `json:"command,omitzero"`
	ConsumedBy    string `json:"spent_by,omitzero"`
}

func (g Grant) isExpired() bool { return !g.Expires.IsZero() && !time.Now().Before(g.Expires) }

// A Call identifies a call that may use grants.
type Call struct {
	Session session.Key
	// ID is equal only for retries of one call.
	ID string
	// CommandDigest identifies the command that the call runs, if any.
	CommandDigest string
}

// isShareable reports whether g applies to the worktrees and clones of its workspace. The other kinds
// concern the files of one workspace.
func (g Grant) isShareable() bool {
	return slices.Contains([]policy.Kind{policy.Host, policy.Port, policy.Packages, policy.ReadPath, policy.WritePath, policy.PartialSandbox}, g.Target.Kind)
}

func (g Grant) appliesTo(call Call, clones ...string) bool {
	key := call.Session
	switch g.Scope {
	case Once:
		if g.CommandDigest != call.CommandDigest || g.ConsumedBy != "" && g.ConsumedBy != call.ID {
			return false
		}
	case Global:
		key.Workspace, key.ID = "", ""
	case Workspace:
		key.ID = ""
		if g.isShareable() && slices.Contains(clones, g.Grantee.Workspace) {
			key.Workspace = g.Grantee.Workspace
		}
	}
	return g.Grantee == key && !g.isExpired()
}

// selectGrants returns those of grants that apply to call.
func selectGrants(grants []Grant, call Call, clones ...string) (selected []policy.Grant) {
	for _, g := range grants {
		if g.appliesTo(call, clones...) {
			selected = append(selected, policy.Grant{Target: g.Target, ID: g.ID, Declined: g.Declined, Once: g.Scope == Once, Preapproved: g.Preapproved})
		}
	}
	return selected
}

// FindGrants returns the grants that apply to call, newest first. They include the shareable grants of
// clones, which are the ids of the workspaces of the same repository.
func (s *Store) FindGrants(call Call, clones ...string) ([]policy.Grant, error) {
	grants, err := s.loadGrants()
	return selectGrants(grants, call, clones...), err
}

// ListGrants returns the grants that are neither expired nor consumed, newest first.
func (s *Store) ListGrants() ([]Grant, error) {
	grants, err := s.loadGrants()
	return slices.DeleteFunc(slices.Clone(grants), func(g Grant) bool { return g.isExpired() || g.ConsumedBy != "" }), err
}

// AddGrant stores grant, replacing any with the same target and grantee.
func (s *Store) AddGrant(grant Grant) error {
	s.writeMu.Lock()
	defer s.writeMu.Unlock()
	return s.updateGrantsLocked(func(grants []Grant) []Grant {
		grants = slices.DeleteFunc(grants, func(old Grant) bool { return old.Target == grant.Target && old.Grantee == grant.Grantee })
		return slices.Insert(grants, 0, grant)
	})
}

// RemoveGrant deletes a grant and returns it.
func (s *Store) RemoveGrant(id string) (Grant, error) {
	removed, err := s.removeFunc(func(g Grant) bool { return g.ID == id })
	if err != nil {
		return Grant{}, err
	}
	if len(removed) == 0 {
		return Grant{}, api.Errorf(api.NotFound, "there is no grant %q", id).Next("Run `belay allow` to list the grants.")
	}
	return removed[0], nil
}

// ConsumeGrants atomically assigns the one-time grants in ids to call. If several
// calls race for a grant, it returns true only for the first.
func (s *Store) ConsumeGrants(call Call, ids map[string]bool) (bool, error) {
	s.writeMu.Lock()
	defer s.writeMu.Unlock()
	grants, err := s.loadGrants()
	if err != nil {
		return false, err
	}
	matchCount, hasUnconsumed := 0, false
	for _, g := range grants {
		if ids[g.ID] && g.appliesTo(call) {
			matchCount++
			hasUnconsumed = hasUnconsumed || g.ConsumedBy == ""
		}
	}
	if matchCount < len(ids) || !hasUnconsumed {
		return matchCount == len(ids), nil
	}
	err = s.setConsumerLocked(call.ID, func(g Grant) bool { return ids[g.ID] })
	return err == nil, err
}

// RefundGrants releases the grants that call consumed and for which isUnused is true.
func (s *Store) RefundGrants(call Call, isUnused func(Grant) bool) error {
	s.writeMu.Lock()
	defer s.writeMu.Unlock()
	return s.setConsumerLocked("", func(g Grant) bool { return g.Grantee == call.Session && g.ConsumedBy == call.ID && isUnused(g) })
}

// setConsumerLocked sets ConsumedBy in the matching grants. It requires writeMu.
func (s *Store) setConsumerLocked(callID string, match func(Grant) bool) error {
	return s.updateGrantsLocked(func(grants []Grant) []Grant {
		for i, g := range grants {
			if match(g) {
				grants[i].ConsumedBy = callID
			}
		}
		return grants
	})
}

// removeFunc deletes the matching grants and returns those that had not expired.
func (s *Store) removeFunc(match func(Grant) bool) ([]Grant, error) {
	s.writeMu.Lock()
	defer s.writeMu.Unlock()
	grants, err := s.loadGrants()
	removed := slices.DeleteFunc(slices.Clone(grants), func(g Grant) bool { return !match(g) || g.isExpired() })
	if len(removed) == 0 {
		return nil, err
	}
	return removed, s.updateGrantsLocked(func(grants []Grant) []Grant { return slices.DeleteFunc(grants, match) })
}

type grantsFile struct {
	Version int     `json:"version"`
	Grants  []Grant `json:"grants"`
}

// loadGrants returns the current grants, which the caller must not modify.
func (s *Store) loadGrants() ([]Grant, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.loaded {
		var file grantsFile
		if err := state.ReadJSON(s.path, formatVersion, &file); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		s.grants, s.loaded = convertPaths(file.Grants, api.DecodePath), true
	}
	return s.grants, nil
}

// updateGrantsLocked applies update to a copy of the grants, and publishes the copy
// once it is durable. The caller must hold writeMu and must not hold mu.
func (s *Store) updateGrantsLocked(update func([]Grant) []Grant) error {
	grants, err := s.loadGrants()
	if err != nil {
		return err
	}
	grants = slices.DeleteFunc(update(slices.Clone(grants)), Grant.isExpired)
	if err := state.WriteJSON(s.path, grantsFile{formatVersion, convertPaths(grants, api.EncodePath)}); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.grants = grants
	s.deleteResolvedLocked()
	s.notifyLocked()
	return nil
}

// convertPaths converts the fields that may contain invalid UTF-8, which JSON would corrupt.
func convertPaths(grants []Grant, convert func(string) string) []Grant {
	grants = slices.Clone(grants)
	for i := range grants {
		grants[i].Target.Name, grants[i].Root = convert(grants[i].Target.Name), convert(grants[i].Root)
	}
	return grants
}
