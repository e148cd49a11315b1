// Package approval stores the approval requests that wait for the owner, and the
// grants that result from the owner's decisions.
//
// Invariant: only ResolveRequest and AddGrant create a grant. It applies to exactly
// the targets that the owner saw, and is durable before any call can use it.
package approval

import (
	"context"
	"maps"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"belay/api"
	"belay/internal/policy"
	"belay/internal/session"
)

// An agent can create any number of requests, so the oldest is evicted at these limits.
const (
	maxRequestsPerSession = 64
	maxRequestsPerClient  = 1024
)

// maxMergedCommands bounds Request.Merged.
const maxMergedCommands = 8

// A Command is the CommandDigest and CommandText of a Request.
type Command struct{ Digest, Text string }

// A Request waits for the owner's decision.
type Request struct {
	ID            string
	Session       session.Key
	Root          string // the workspace's first root
	Tool          string
	CommandDigest string // as in Call
	CommandText   string // the command as the owner sees it
	Targets       []policy.Target
	Reason        string
	Created       time.Time
	Expires       time.Time
	// Preview is the diff of the call's changes, or "". Only an AutoExecChange target binds to it.
	Preview string
	// Merged lists the commands of earlier requests for the same targets. A one-time grant covers them too.
	Merged []Command

	supersededBy string // the ID of a later request that includes this one; guarded by Store.mu
	waiterCount  int    // guarded by Store.mu
}

// HasWaiters reports whether a running command or script is blocked on the request.
func (r *Request) HasWaiters() bool { return r.waiterCount > 0 }

// DefaultScope returns the scope of an approval that specifies none. It is
// Workspace if all targets concern the workspace rather than one call.
func (r *Request) DefaultScope() Scope {
	for _, target := range r.Targets {
		if !slices.Contains([]policy.Kind{policy.ToolEnvFiles, policy.CommandEnvFiles, policy.Packages, policy.PartialSandbox, policy.Unrestorable}, target.Kind) {
			return Once
		}
	}
	return Workspace
}

func (r *Request) newGrants(approved bool, scope Scope) []Grant {
	grant := Grant{Declined: !approved, Scope: scope, Grantee: r.Session, Root: r.Root}
	switch scope {
	case Once:
		grant.CommandDigest = r.CommandDigest
		grant.Expires = time.Now().Add(r.Expires.Sub(r.Created))
	case Session:
		grant.Expires = time.Now().Add(sessionLifetime)
	default:
		grant.Grantee.ID = ""
	}
	digests := []string{grant.CommandDigest}
	if scope == Once {
		for _, command := range r.Merged {
			digests = append(digests, command.Digest)
		}
	}
	var grants []Grant
	for _, digest := range digests {
		for _, target := range r.Targets {
			grant.ID, grant.Target, grant.CommandDigest = api.NewID(), target, digest
			grants = append(grants, grant)
		}
	}
	return grants
}

// supersede reports whether r makes old redundant: old is from the same command and names no other
// target, or from another command and has the same targets. In that case it adds old's commands to Merged.
func (r *Request) supersede(old *Request) bool {
	switch {
	case r.CommandDigest == "" || old.CommandDigest == "":
		return false
	case slices.Equal(old.Targets, r.Targets) && len(r.Merged)+len(old.Merged) < maxMergedCommands:
		for _, command := range append(slices.Clone(old.Merged), Command{old.CommandDigest, old.CommandText}) {
			if command.Digest != r.CommandDigest && !slices.Contains(r.Merged, command) {
				r.Merged = append(r.Merged, command)
			}
		}
		return true
	}
	return old.CommandDigest == r.CommandDigest && old.Merged == nil && !slices.ContainsFunc(old.Targets, func(target policy.Target) bool {
		return !slices.ContainsFunc(r.Targets, func(other policy.Target) bool { return other.WithoutDigest() == target.WithoutDigest() })
	})
}

// A Store contains a daemon's requests and grants. It is safe for concurrent use.
type Store struct {
	path        string
	viewerCount atomic.Int32

	// writeMu serializes changes to the grants file and is acquired before mu. It
	// is held across fsync, so methods that do not change a grant must not take it.
	writeMu sync.Mutex

	mu       sync.Mutex // guards the fields below
	requests map[string]*Request
	grants   []Grant // replaced, never modified in place
	loaded   bool
	changed  chan struct{}
}

// NewStore returns the store in stateDir. The grants file is read on first use.
func NewStore(stateDir string) *Store {
	return &Store{path: filepath.Join(stateDir, "grants.json"), requests: map[string]*Request{}, changed: make(chan struct{})}
}

// Changed returns a channel that is closed at the next change to a request or grant.
func (s *Store) Changed() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.changed
}

func (s *Store) notifyLocked() {
	close(s.changed)
	s.changed = make(chan struct{})
}

// RequestApproval adds request and returns its ID. If the session already has a
// request for the same targets and preview, as after a retry, it returns that request's ID.
// A stored request never changes, since the owner may be reading it: a request that includes
// earlier ones only hides them from ListRequests.
func (s *Store) RequestApproval(request Request, ttl time.Duration) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	defer s.notifyLocked()
	var ofClient, ofSession []*Request
	for _, old := range s.listPendingLocked() {
		if old.Session.Client == request.Session.Client {
			ofClient = append(ofClient, old)
		}
		if old.Session != request.Session {
			continue
		}
		if old.CommandDigest == request.CommandDigest && slices.Equal(old.Targets, request.Targets) && old.Preview == request.Preview {
			return old.ID
		}
		ofSession = append(ofSession, old)
	}
	if len(ofSession) >= maxRequestsPerSession {
		delete(s.requests, ofSession[0].ID)
	} else if len(ofClient) >= maxRequestsPerClient {
		delete(s.requests, ofClient[0].ID)
	}
	request.ID, request.Created = api.NewID(), time.Now()
	request.Expires = request.Created.Add(ttl)
	for _, old := range ofSession {
		if !s.isSupersededLocked(old) && request.supersede(old) {
			old.supersededBy = request.ID
		}
	}
	s.requests[request.ID] = &request
	return request.ID
}

// listPendingLocked deletes the expired requests and returns the others, oldest first.
func (s *Store) listPendingLocked() []*Request {
	now := time.Now()
	maps.DeleteFunc(s.requests, func(_ string, r *Request) bool { return !now.Before(r.Expires) })
	return slices.SortedFunc(maps.Values(s.requests), func(a, b *Request) int { return a.Created.Compare(b.Created) })
}

func (s *Store) isSupersededLocked(request *Request) bool {
	return s.requests[request.supersededBy] != nil && !request.HasWaiters()
}

// ListRequests returns the pending requests that no other one includes, oldest first.
func (s *Store) ListRequests() []Request {
	s.mu.Lock()
	defer s.mu.Unlock()
	var requests []Request
	for _, request := range s.listPendingLocked() {
		if !s.isSupersededLocked(request) {
			requests = append(requests, *request)
		}
	}
	return requests
}

// FindRequest returns the pending request id, even if another one includes it.
func (s *Store) FindRequest(id string) (Request, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if request := s.requests[id]; request != nil && time.Now().Before(request.Expires) {
		return *request, true
	}
	return Request{}, false
}

// WithdrawRequest deletes the request id, unless a call is waiting for it.
func (s *Store) WithdrawRequest(id string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if request := s.requests[id]; request != nil && !request.HasWaiters() {
		delete(s.requests, id)
		s.notifyLocked()
	}
}

// AddViewer records that the owner sees new requests at once, until remove is called.
func (s *Store) AddViewer() (remove func()) {
	s.viewerCount.Add(1)
	return func() { s.viewerCount.Add(-1) }
}

// HasViewers reports whether a call of AddViewer is in effect.
func (s *Store) HasViewers() bool { return s.viewerCount.Load() > 0 }

// WaitForDecision blocks until the request is resolved or deleted. It returns
// false if ctx is done first.
func (s *Store) WaitForDecision(ctx context.Context, id string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	request := s.requests[id]
	if request == nil {
		return true
	}
	request.waiterCount++
	defer func() { request.waiterCount-- }()
	s.notifyLocked()
	for s.requests[id] != nil && ctx.Err() == nil {
		changed := s.changed
		s.mu.Unlock()
		select {
		case <-changed:
		case <-ctx.Done():
		}
		s.mu.Lock()
	}
	return ctx.Err() == nil
}

// ResolveRequest records the owner's decision and returns the request. If scope is
// empty, an approval has the DefaultScope and a denial has Once. A grant for Once
// has the same TTL as the request, counted from now.
func (s *Store) ResolveRequest(id string, approved bool, scope Scope) (Request, error) {
	s.writeMu.Lock()
	defer s.writeMu.Unlock()
	s.mu.Lock()
	request := s.requests[id]
	s.mu.Unlock()
	if request == nil || !time.Now().Before(request.Expires) {
		return Request{}, api.NoApproval(id)
	}
	if scope == "" && approved {
		scope = request.DefaultScope()
	} else if scope == "" {
		scope = Once
	}
	err := s.updateGrantsLocked(func(grants []Grant) []Grant { return append(request.newGrants(approved, scope), grants...) })
	if err != nil {
		return Request{}, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	maps.DeleteFunc(s.requests, func(_ string, r *Request) bool { return r.ID == id || r.supersededBy == id && !r.HasWaiters() })
	s.notifyLocked()
	return *request, nil
}

// deleteResolvedLocked deletes the requests that the current grants decide, which
// unblocks their waiters.
func (s *Store) deleteResolvedLocked() {
	maps.DeleteFunc(s.requests, func(_ string, r *Request) bool {
		for _, command := range append(slices.Clone(r.Merged), Command{Digest: r.CommandDigest}) {
			granted := policy.Policy{Grants: selectGrants(s.grants, Call{Session: r.Session, CommandDigest: command.Digest})}
			if slices.ContainsFunc(r.Targets, func(target policy.Target) bool { return granted.CheckApproval(target).Verdict == policy.NeedsApproval }) {
				return false
			}
		}
		return true
	})
}

// DeleteSession deletes the requests and grants of a session.
func (s *Store) DeleteSession(key session.Key) error {
	s.mu.Lock()
	maps.DeleteFunc(s.requests, func(_ string, r *Request) bool { return r.Session == key })
	s.notifyLocked()
	s.mu.Unlock()
	_, err := s.removeFunc(func(g Grant) bool { return g.Grantee == key })
	return err
}
