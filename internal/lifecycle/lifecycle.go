// Package lifecycle counts the daemon's calls and jobs, so that it can exit when idle and drain when it stops.
package lifecycle

import (
	"context"
	"math"
	"sync"
	"time"

	"belay/api"
)

// A Tracker counts active work and orders it with the start of shutdown.
type Tracker struct {
	stopping  context.Context
	stop      context.CancelFunc
	calls     sync.WaitGroup
	scavenger idleScavenger

	// mu guards the fields below. It is also held to call stop and calls.Add, so
	// that no call begins after WaitForCalls has.
	mu          sync.Mutex
	activeCount int
	lastActive  time.Time
}

// NewTracker returns a Tracker with no active work.
func NewTracker() *Tracker {
	t := &Tracker{lastActive: time.Now()}
	t.stopping, t.stop = context.WithCancel(context.Background())
	return t
}

// BeginCall counts a call as active until EndCall. It fails if shutdown has begun.
func (t *Tracker) BeginCall() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.stopping.Err() != nil {
		return NewStoppingError()
	}
	t.calls.Add(1)
	t.activeCount++
	return nil
}

// EndCall ends a call that BeginCall counted.
func (t *Tracker) EndCall() {
	t.scavenger.notifyActivity()
	t.EndWork()
	t.calls.Done()
}

// BeginWork counts a job as active until EndWork. WaitForCalls does not wait for it.
func (t *Tracker) BeginWork() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.activeCount++
}

// EndWork ends a job that BeginWork counted.
func (t *Tracker) EndWork() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.activeCount--
	t.lastActive = time.Now()
}

// Activity returns the number of active calls and jobs, and the time at which one last ended.
func (t *Tracker) Activity() (activeCount int, lastActive time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.activeCount, t.lastActive
}

// Stop begins shutdown.
func (t *Tracker) Stop() { t.StopIfIdle(math.MaxInt) }

// StopIfIdle begins shutdown if at most maxActive calls and jobs are active, and reports whether it did.
func (t *Tracker) StopIfIdle(maxActive int) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.activeCount > maxActive {
		return false
	}
	t.stop()
	return true
}

// Stopping returns a context that is canceled when shutdown begins.
func (t *Tracker) Stopping() context.Context { return t.stopping }

// WaitForCalls blocks until every call has ended. Call it after Stop.
func (t *Tracker) WaitForCalls() { t.calls.Wait() }

// WithStop returns a copy of ctx that is also canceled when shutdown begins.
func (t *Tracker) WithStop(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	unregister := context.AfterFunc(t.stopping, func() { cancel(NewStoppingError()) })
	return ctx, func() {
		unregister()
		cancel(nil)
	}
}

// NewStoppingError returns the error of a call that shutdown rejected or canceled.
func NewStoppingError() error { return api.Errorf(api.Unavailable, "the daemon is stopping") }
