// Package session stores the state of one agent conversation: its temporary
// directory, the file revisions it has seen, its turns, and its parent and children.
//
// Invariant: no session can access the state of another. Sessions are keyed by
// client, workspace and ID, and a new session waits until the temporary directory
// of a deleted session with the same key has been removed.
package session

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"belay/internal/policy"
)

// Key identifies a session.
type Key struct {
	Client    string `json:"client,omitzero"`
	Workspace string `json:"workspace,omitzero"`
	ID        string `json:"id,omitzero"`
}

// Session is one agent conversation. It is safe for concurrent use.
type Session struct {
	// Toolchains is for the environment of the latest command, or else that of the Client. It may be nil.
	Toolchains atomic.Pointer[Toolchains]

	// Authored has the .env files and key files that the session wrote. It is not stored.
	Authored policy.AuthoredContents

	Key Key

	tempDir    string
	recordPath string
	ctx        context.Context
	cancel     context.CancelFunc
	lastUsed   time.Time // guarded by Registry.mu
	refCount   atomic.Int32

	// writeMu serializes changes to the file at recordPath. It is held across
	// fsync and is acquired before mu.
	writeMu sync.Mutex

	mu        sync.Mutex // guards the fields below
	record    record
	parent    *Session
	children  []*Session
	turns     map[string]policy.Lineage
	turnOrder []string
	client    Client
	revisions map[string]string
	endHooks  []func()
	ended     bool
}

// Context is cancelled when the session is deleted or the daemon stops.
func (s *Session) Context() context.Context { return s.ctx }

// Acquire prevents the session from being unloaded as idle until release is called.
func (s *Session) Acquire() (release func()) {
	s.refCount.Add(1)
	return func() { s.refCount.Add(-1) }
}

// Client describes the local process that opened a session.
type Client struct {
	// Environment is the base environment of the session's commands.
	Environment []string
}

// Toolchains caches the toolchain paths of the environment Vars.
type Toolchains struct {
	Vars, TrustedVars map[string]string
	Paths             policy.Toolchains
	Updated           time.Time
}

// SetClient sets the value that Client returns.
func (s *Session) SetClient(client Client) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.client = client
	s.Toolchains.Store(nil)
}

// Client returns the process that opened the session.
func (s *Session) Client() Client {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.client
}

// OnEnd registers hook to run when the session ends. Hooks run in reverse order, before
// the temporary directory is removed. If the session has already ended, hook runs in
// a new goroutine, because it may wait for the session's jobs, including the caller.
func (s *Session) OnEnd(hook func()) {
	s.mu.Lock()
	ended := s.ended
	if !ended {
		s.endHooks = append(s.endHooks, hook)
	}
	s.mu.Unlock()
	if ended {
		go hook()
	}
}

func (s *Session) runEndHooks() {
	s.mu.Lock()
	hooks := s.endHooks
	s.endHooks, s.ended = nil, true
	s.mu.Unlock()
	for _, hook := range slices.Backward(hooks) {
		hook()
	}
}

// RecordRevision records that the session read or wrote revision of the file at a real path.
func (s *Session) RecordRevision(path, revision string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.revisions[path] = revision
}

// LastRevision returns the last revision recorded for path, or "".
func (s *Session) LastRevision(path string) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.revisions[path]
}
