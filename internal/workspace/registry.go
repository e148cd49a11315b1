package workspace

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"belay/api"
	"belay/internal/audit"
	"belay/internal/config"
)

const (
	idLength = 16
	// lockTimeout bounds the wait for another call to open, close or remove a workspace, and
	// drainTimeout the wait for the users of a workspace that must be closed.
	lockTimeout  = 30 * time.Second
	drainTimeout = 10 * time.Second
)

// Options are the dependencies of a Registry and of its workspaces.
type Options struct {
	// StateDir is the real path of the state directory.
	StateDir string
	// Settings and Audit may be nil.
	Settings *config.Source
	Audit    *audit.Log
}

// A Registry contains the workspaces that a daemon has open.
type Registry struct {
	options Options
	// idLocks maps an id to a semaphore that is held while its state is opened, closed, renamed
	// or removed. Those steps sync, so they must not block other workspaces.
	idLocks sync.Map

	mu         sync.Mutex // guards the fields below; never held during I/O
	open       map[string]*Workspace
	sweepTimer *time.Timer
	closed     bool
}

// NewRegistry returns a registry with no open workspaces.
func NewRegistry(options Options) *Registry {
	return &Registry{options: options, open: map[string]*Workspace{}}
}

// ComputeID returns the id of the workspace with these real roots. It depends on
// nothing else, so every executor of a fleet computes the same one.
func ComputeID(roots ...string) string {
	sum := sha256.Sum256([]byte(strings.Join(roots, "\x00")))
	return hex.EncodeToString(sum[:idLength/2])
}

// IsID reports whether name has the form of an id. No absolute path has that form.
func IsID(name string) bool {
	return len(name) == idLength && strings.Trim(name, "0123456789abcdef") == ""
}

// Open returns the workspace with these real roots, recording it if it is new. History belongs to
// the directory that is the first root: it follows a rename, and a new directory at the old path
// starts without it. Call [Workspace.Acquire] before using an engine.
func (r *Registry) Open(roots []string) (*Workspace, error) {
	id := ComputeID(roots...)
	if w := r.FindOpen(id); w != nil && !errors.Is(w.checkRoot(), errRootReplaced) {
		return w, nil
	}
	unlock, err := r.lockID(id)
	if err != nil {
		return nil, err
	}
	defer unlock()
	if w := r.FindOpen(id); w != nil && !errors.Is(w.checkRoot(), errRootReplaced) {
		return w, nil
	}
	if err := r.evictLocked(id); err != nil {
		return nil, err
	}
	w := &Workspace{ID: id, Roots: roots, Dir: r.getWorkspaceDir(id), options: r.options}
	w.usage = usage{users: map[*user]struct{}{}, lastUsed: time.Now()}
	if err := r.attachStateLocked(w); err != nil {
		return nil, err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.open[id] = w
	r.scheduleSweepLocked()
	return w, nil
}

// FindOpen returns the workspace with that id if it is open, and otherwise nil. It does no I/O.
func (r *Registry) FindOpen(id string) *Workspace {
	if w := r.getOpen(id); w != nil && w.usage.touch() {
		return w
	}
	return nil
}

// lockID has a timeout, because two calls that follow an exchange of directories lock the same ids in opposite order.
func (r *Registry) lockID(id string) (unlock func(), err error) {
	stored, _ := r.idLocks.LoadOrStore(id, make(chan struct{}, 1))
	semaphore := stored.(chan struct{})
	select {
	case semaphore <- struct{}{}:
		return func() { <-semaphore }, nil
	case <-time.After(lockTimeout):
		return nil, api.Errorf(api.Busy, "workspace %s is still being opened or closed after %v", id, lockTimeout).Next("Call again.")
	}
}

// evictLocked stops the jobs of the workspace with that id and closes it, if it is open. The caller holds the lock of id.
func (r *Registry) evictLocked(id string) error {
	w := r.getOpen(id)
	if w == nil {
		return nil
	}
	if !w.usage.drain(drainTimeout) {
		return api.Errorf(api.Busy, "%s was renamed or replaced, and calls that began before that are still running", w.Roots[0]).
			Next("Call again when they have ended, or run `belay stop`.")
	}
	r.closeLocked(w)
	return nil
}

func (r *Registry) getOpen(id string) *Workspace {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.open[id]
}

// LoadRoots returns the roots of the workspace with that id, open or not.
func (r *Registry) LoadRoots(id string) ([]string, error) {
	if w := r.getOpen(id); w != nil {
		return w.Roots, nil
	}
	stored, err := loadWorkspace(r.getWorkspaceDir(id))
	if errors.Is(err, fs.ErrNotExist) || err == nil && stored.isDetached() {
		return nil, api.Errorf(api.NotFound, "there is no workspace %s", id).Next("Call OpenWorkspace with its roots.")
	}
	return DecodePaths(stored.Roots), err
}

// List returns the open workspaces, ordered by their first root.
func (r *Registry) List() []*Workspace {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.SortedFunc(maps.Values(r.open), func(a, b *Workspace) int {
		return cmp.Or(cmp.Compare(a.Roots[0], b.Roots[0]), cmp.Compare(a.ID, b.ID))
	})
}

// Close closes every open workspace.
func (r *Registry) Close() error {
	r.mu.Lock()
	r.closed = true
	r.mu.Unlock()
	var errs []error
	for _, w := range r.List() {
		unlock, err := r.lockID(w.ID) // waits for a sweep that is closing w
		if err == nil {
			err = w.Close()
			unlock()
		}
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}

func (r *Registry) getWorkspaceDir(id string) string {
	return filepath.Join(r.options.StateDir, "workspaces", id)
}

// getPointerPath returns the file that names the workspace last opened on a root.
func (r *Registry) getPointerPath(root string) string {
	return filepath.Join(r.options.StateDir, "roots", ComputeID(root))
}
