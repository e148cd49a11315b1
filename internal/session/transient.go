package session

import (
	"cmp"
	"slices"
	"strings"
)

const (
	transientPrefix = "mcp-http-"
	// maxTransientSessions bounds the loaded transient sessions of a client that has no session limit.
	maxTransientSessions = 64
)

// TransientID returns the ID of a session whose client may disconnect without
// deleting it. Such a session can be evicted, so it cannot exhaust the client's
// limit. The ID does not reveal name.
func TransientID(name string) string { return transientPrefix + computeHexHash(name)[:12] }

// evictTransientLocked unloads the client's least recently used idle transient
// session if another session would exceed the limit.
func (r *Registry) evictTransientLocked(client string, limit int) {
	if r.countByClient[client] < cmp.Or(limit, maxTransientSessions) {
		return
	}
	var idle []*Session
	for key, s := range r.sessions {
		if key.Client == client && strings.HasPrefix(key.ID, transientPrefix) && s.isIdle() {
			idle = append(idle, s)
		}
	}
	if len(idle) >= maxTransientSessions || limit > 0 && len(idle) > 0 {
		r.unloadLocked(slices.MinFunc(idle, func(a, b *Session) int { return a.lastUsed.Compare(b.lastUsed) }), func() {})
	}
}

// isIdle reports whether the session has no children and no references.
func (s *Session) isIdle() bool {
	_, children := s.bindingAndChildren()
	return len(children) == 0 && s.refCount.Load() == 0
}
