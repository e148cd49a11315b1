package workspace

import (
	"sync"
	"time"

	"belay/api"
)

// A usage counts the calls and jobs that use a workspace, so that it is closed only without any.
type usage struct {
	mu       sync.Mutex // guards the fields below
	users    map[*user]struct{}
	lastUsed time.Time
	closed   bool
}

type user struct {
	stop     func()
	released chan struct{}
}

// Acquire keeps w open until release is called. stop, which may be nil, is called if w must be
// closed because its directory was renamed or replaced.
func (w *Workspace) Acquire(stop func()) (release func(), err error) {
	u := &w.usage
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.closed {
		return nil, newClosedError()
	}
	added := &user{stop: stop, released: make(chan struct{})}
	u.users[added] = struct{}{}
	return func() {
		u.mu.Lock()
		defer u.mu.Unlock()
		delete(u.users, added)
		u.lastUsed = time.Now()
		close(added.released)
	}, nil
}

func newClosedError() error {
	return api.Errorf(api.Unavailable, "the workspace was closed").Next("Call again.")
}

// touch postpones closing, and reports whether the workspace is still open.
func (u *usage) touch() bool {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.lastUsed = time.Now()
	return !u.closed
}

// getIdleTime returns the time since the last use, which is zero while there is a user.
func (u *usage) getIdleTime() time.Duration {
	u.mu.Lock()
	defer u.mu.Unlock()
	if len(u.users) > 0 {
		return 0
	}
	return time.Since(u.lastUsed)
}

// closeIfUnused rejects future users, unless there are current ones, which it returns.
func (u *usage) closeIfUnused() (current []*user) {
	u.mu.Lock()
	defer u.mu.Unlock()
	for remaining := range u.users {
		current = append(current, remaining)
	}
	u.closed = len(current) == 0
	return current
}

// drain stops the users, and then rejects future ones. It reports whether that took less than timeout.
func (u *usage) drain(timeout time.Duration) bool {
	expired := time.After(timeout)
	for users := u.closeIfUnused(); len(users) > 0; users = u.closeIfUnused() {
		for _, remaining := range users {
			if remaining.stop != nil {
				remaining.stop()
			}
		}
		select {
		case <-users[0].released:
		case <-expired:
			return false
		}
	}
	return true
}
