package supervisor

import (
	"log/slog"
	"sync"
	"time"

	"belay/internal/sandbox"
	"belay/internal/sandbox/proxy"
	"belay/internal/session"
	"belay/internal/shell"
)

// runtimeIdleTimeout is the time without a job after which a session's launcher, namespaces and proxy are released.
const runtimeIdleTimeout = 5 * time.Minute

// A SessionRuntime is the sandbox and the network proxy that the commands of one session share.
type SessionRuntime struct {
	// Sandbox is replaced only while the session has no job.
	Sandbox *sandbox.Session
	// Shells and HostShells are the named shells of sandboxed and of host commands.
	Shells, HostShells shell.Table
	// ReportedNames contains the names of the hidden variables and files that a report has listed.
	ReportedNames sync.Map
	// DeniedTargets contains each policy.Target that a command waited for and did not get approved.
	DeniedTargets sync.Map

	mu        sync.Mutex // guards the fields below, and assignments to Sandbox
	proxy     *proxy.Server
	jobCount  int
	idleTimer *time.Timer // restarted when a job ends
	closed    bool
}

// EnsureRuntime returns the runtime of owner, creating it if necessary. When
// the session ends, its jobs are stopped and the runtime is closed.
func (s *Supervisor) EnsureRuntime(owner *session.Session) *SessionRuntime {
	if stored, found := s.runtimes.Load(owner); found {
		return stored.(*SessionRuntime)
	}
	stored, loaded := s.runtimes.LoadOrStore(owner, &SessionRuntime{Sandbox: s.Sandbox().NewSession()})
	r := stored.(*SessionRuntime)
	if !loaded {
		owner.OnEnd(func() {
			s.jobs.EndSession(owner.Key)
			s.runtimes.Delete(owner)
			r.close()
		})
	}
	return r
}

// EnsureProxy returns the session's proxy, starting it if necessary.
func (r *SessionRuntime) EnsureProxy(confinement sandbox.Confinement) (*proxy.Server, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.proxy == nil {
		listener, err := r.Sandbox.Listen()
		if err != nil {
			return nil, err
		}
		r.proxy = proxy.Serve(listener, confinement.Backend == sandbox.Namespaces)
	}
	return r.proxy, nil
}

// acquire counts a job until release is called. After idleTimeout without any, the runtime's
// processes and sockets are closed, and it gets a new Sandbox from newSandbox.
func (r *SessionRuntime) acquire(newSandbox func() *sandbox.Session, idleTimeout time.Duration) (release func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.jobCount++
	return func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.jobCount--
		if r.idleTimer == nil {
			r.idleTimer = time.AfterFunc(idleTimeout, func() { r.resetIfIdle(newSandbox) })
		} else {
			r.idleTimer.Reset(idleTimeout)
		}
	}
}

func (r *SessionRuntime) resetIfIdle(newSandbox func() *sandbox.Session) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.jobCount == 0 && !r.closed {
		r.releaseResourcesLocked()
		r.Sandbox = newSandbox()
	}
}

func (r *SessionRuntime) close() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.closed = true
	r.releaseResourcesLocked()
}

func (r *SessionRuntime) releaseResourcesLocked() {
	if r.proxy != nil {
		r.proxy.Close()
		r.proxy = nil
	}
	if err := r.Sandbox.Close(); err != nil {
		slog.Warn("cannot close a session's sandbox", "error", err)
	}
}
