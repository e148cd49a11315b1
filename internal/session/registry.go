package session

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"sync"
	"time"

	"belay/api"
	"belay/internal/policy"
)

// maxNestingDepth is the maximum depth of a session tree.
const maxNestingDepth = 64

// Options configure a Registry.
type Options struct {
	// StateDir is the real path of the state directory.
	StateDir string
	// OnDelete is called for each deleted session, before its key can be reused.
	OnDelete func(Key)
}

// Registry contains the loaded sessions of a daemon.
type Registry struct {
	options  Options
	tempRoot string // the root of all temporary directories

	// bindMu serializes Bind, so that concurrent calls cannot create a cycle. It is
	// held across fsync, so nothing else takes it. It is acquired before mu.
	bindMu sync.Mutex

	mu            sync.Mutex // guards sessions, countByClient and reserved
	sessions      map[Key]*Session
	countByClient map[string]int
	reserved      map[string]chan struct{} // by temporary directory; closed when its cleanup ends
	background    sync.WaitGroup
	closing       chan struct{}
}

// NewRegistry returns a registry and starts its periodic sweep of stale temporary directories.
func NewRegistry(options Options) *Registry {
	r := &Registry{
		options:       options,
		tempRoot:      filepath.Join(options.StateDir, "tmp"),
		sessions:      map[Key]*Session{},
		countByClient: map[string]int{},
		reserved:      map[string]chan struct{}{},
		closing:       make(chan struct{}),
	}
	r.background.Go(r.sweepDaily)
	return r
}

// Get returns the session with key, loading or creating it if necessary. A client
// may have at most limit sessions; 0 means unlimited.
func (r *Registry) Get(ctx context.Context, key Key, limit int) (*Session, error) {
	for {
		r.mu.Lock()
		s, wait, err := r.getLocked(key, limit, 0)
		r.mu.Unlock()
		if wait == nil {
			return s, err
		}
		select {
		case <-wait:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// getLocked returns a channel to wait on if the cleanup of a previous session with key is in progress.
func (r *Registry) getLocked(key Key, limit, depth int) (s *Session, wait <-chan struct{}, err error) {
	if s = r.sessions[key]; s != nil {
		s.lastUsed = time.Now()
		return s, nil, nil
	}
	name := getDirName(key)
	s = &Session{
		Key:        key,
		tempDir:    filepath.Join(r.tempRoot, name),
		recordPath: filepath.Join(r.options.StateDir, "sessions", name+".json"),
		lastUsed:   time.Now(),
		revisions:  map[string]string{},
		turns:      map[string]policy.Lineage{},
	}
	if wait := r.reserved[s.tempDir]; wait != nil {
		return nil, wait, nil
	}
	r.evictTransientLocked(key.Client, limit)
	if limit > 0 && r.countByClient[key.Client] >= limit {
		return nil, nil, api.Errorf(api.QuotaExceeded, "this client may have %d concurrent sessions", limit).
			Next("Call DeleteSession for a session that is no longer needed.")
	}
	if err := s.loadRecord(); err != nil {
		return nil, nil, err
	}
	if s.record.Parent != "" && depth < maxNestingDepth {
		parent, wait, err := r.getLocked(Key{key.Client, key.Workspace, s.record.Parent}, 0, depth+1)
		if parent == nil {
			return nil, wait, err
		}
		parent.addChild(s)
		if !parent.isPersisted() {
			// The parent was deleted while s was unloaded, so its restrictions are unknown.
			s.record.Binding = Binding{Parent: parent.Key.ID, Tier: policy.ReadOnly.String()}
		}
	}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	r.sessions[key] = s
	r.countByClient[key.Client]++
	return s, nil, nil
}

// Find returns the session with key if it is loaded or has state on disk, and otherwise nil.
func (r *Registry) Find(ctx context.Context, key Key) (*Session, error) {
	r.mu.Lock()
	found := r.sessions[key] != nil
	r.mu.Unlock()
	for _, name := range []string{filepath.Join("sessions", getDirName(key)+".json"), filepath.Join("tmp", getDirName(key))} {
		if _, err := os.Lstat(filepath.Join(r.options.StateDir, name)); err == nil {
			found = true
		}
	}
	if !found {
		return nil, nil
	}
	return r.Get(ctx, key, 0)
}

// Bind replaces the binding of s. parent may be nil.
func (r *Registry) Bind(s, parent *Session, binding Binding) error {
	r.bindMu.Lock()
	defer r.bindMu.Unlock()
	oldParent := s.Parent()
	if oldParent != nil && parent != nil && parent != oldParent {
		return api.Errorf(api.InvalidArgument, "session %q already has the parent %q", s.Key.ID, oldParent.Key.ID)
	}
	for ancestor, depth := parent, 1; ancestor != nil; ancestor, depth = ancestor.Parent(), depth+1 {
		if ancestor == s || depth >= maxNestingDepth {
			return api.Errorf(api.InvalidArgument, "sessions must form a tree, at most %d deep", maxNestingDepth)
		}
	}
	if parent != nil {
		release := parent.Acquire()
		defer release()
		if !parent.isPersisted() {
			if err := parent.updateRecord(func(*record) {}); err != nil {
				return err
			}
		}
	}
	if newParent := cmp.Or(parent, oldParent); newParent != nil {
		binding.Parent = newParent.Key.ID
	}
	if err := s.updateRecord(func(stored *record) { stored.Binding = binding }); err != nil {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	// s may have been deleted during the write.
	if oldParent == nil && parent != nil && r.sessions[s.Key] == s {
		parent.addChild(s)
	}
	return nil
}

// Delete ends s and its descendants, and removes their temporary directories in
// the background.
func (r *Registry) Delete(s *Session) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.deleteLocked(s)
}

func (r *Registry) deleteLocked(s *Session) {
	if r.sessions[s.Key] != s {
		return
	}
	_, children := s.bindingAndChildren()
	for _, child := range children {
		r.deleteLocked(child)
	}
	r.unloadLocked(s, func() {
		r.options.OnDelete(s.Key)
		s.removeRecord()
		removeTree(s.tempDir)
	})
}

// unloadLocked removes s from the registry. Its key can be reused once its end
// hooks and then cleanup have run.
func (r *Registry) unloadLocked(s *Session, cleanup func()) {
	delete(r.sessions, s.Key)
	r.countByClient[s.Key.Client]--
	if parent := s.Parent(); parent != nil {
		parent.removeChild(s)
	}
	s.cancel()
	release := r.reserveLocked(s.tempDir)
	r.background.Go(func() {
		defer release()
		s.runEndHooks()
		cleanup()
	})
}

// reserveLocked blocks new sessions from using tempDir until release, which acquires r.mu.
func (r *Registry) reserveLocked(tempDir string) (release func()) {
	done := make(chan struct{})
	r.reserved[tempDir] = done
	return func() {
		r.mu.Lock()
		delete(r.reserved, tempDir)
		r.mu.Unlock()
		close(done)
	}
}

// Close ends every session and waits for background work. Temporary directories and
// records remain, because sessions persist across restarts of the daemon.
func (r *Registry) Close() {
	r.mu.Lock()
	close(r.closing)
	for _, s := range r.sessions {
		r.unloadLocked(s, func() {})
	}
	r.mu.Unlock()
	r.background.Wait()
}
