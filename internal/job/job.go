// Package job runs work that may outlast the call that started it: commands, batches and scripts.
//
// All such work starts as a job, and its caller waits until its deadline. A job belongs to one
// session, ends no later than that session or the daemon, and retains a bounded amount of output.
package job

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/protobuf/proto"

	"belay/api"
	"belay/internal/policy"
	"belay/internal/session"
)

// The reasons for which a job is stopped, as [context.Cause] reports them to its work.
var (
	ErrTimedOut     = errors.New("timed out")
	ErrCancelled    = errors.New("cancelled by its caller")
	ErrKilled       = errors.New("killed on request")
	ErrSessionEnded = errors.New("the job's session ended")
	ErrShutdown     = errors.New("the daemon shut down")
)

// resendWindow is how long a job continues after its caller disconnects. A lost connection is
// indistinguishable from a cancellation, and the client then resends its call immediately.
const resendWindow = 500 * time.Millisecond

// Spec describes a job.
type Spec struct {
	// ID is that of the call that starts the job.
	ID         string
	Session    session.Key
	Tool       string
	Title      string // one line, for lists
	Script     string // the id of the script whose call this is, if any
	WorkingDir string // where the relative paths in its reply start
	// Tier is the tier that the job runs under. A call with a lower tier may not control the job.
	Tier policy.Tier
	// OutputLimit is how many bytes of each stream are retained.
	OutputLimit int64
	// Limit is the maximum number of jobs that the client may have running, or 0 for any number.
	Limit int
	// Backpressure blocks writers until [Output.FollowAll] reads, as a pipe would, so no output is
	// dropped.
	Backpressure bool
	// Resent reports whether a resend of the call is waiting for the response. It may be nil.
	Resent func() bool
	// Describe adds the current state to the report of a running job. It may be nil.
	Describe func(*Job, *api.JobReport)
	// OnDetachedResult is called once, when the job has both been detached and finished. It may be nil.
	OnDetachedResult func(reply proto.Message, err error)
}

// A jobKey identifies a job. Its id has the scope of a call id.
type jobKey struct{ client, workspace, id string }

func (s *Spec) key() jobKey { return jobKey{s.Session.Client, s.Session.Workspace, s.ID} }

// Work is what a job does. It must return soon after ctx ends.
type Work func(ctx context.Context, job *Job) (proto.Message, error)

// A Job is one piece of work, running or finished.
type Job struct {
	Spec
	StartTime time.Time
	Output    *Output

	stop context.CancelCauseFunc
	done chan struct{}

	ready   chan struct{} // closed once process is set, or never will be
	process atomic.Pointer[Process]

	// These are set before done is closed.
	endTime time.Time
	reply   proto.Message
	err     error

	mu        sync.Mutex // guards the fields below
	progress  string
	detached  bool
	hasResult bool
}

// Done is closed once the work has returned.
func (j *Job) Done() <-chan struct{} { return j.done }

// Ready is closed once the job's command has started, or the job has finished without one.
func (j *Job) Ready() <-chan struct{} { return j.ready }

// Running reports whether the work has yet to return.
func (j *Job) Running() bool { return !isClosed(j.done) }

// Result waits for the work and returns what it returned. The message is shared: clone it to change it.
func (j *Job) Result() (proto.Message, error) {
	<-j.done
	return j.reply, j.err
}

// Elapsed is how long the job has run.
func (j *Job) Elapsed() time.Duration {
	if j.Running() {
		return time.Since(j.StartTime)
	}
	return j.endTime.Sub(j.StartTime)
}

// Stop cancels the work's context and returns immediately. Only the first cause is recorded.
func (j *Job) Stop(cause error) { j.stop(cause) }

// SetProgress sets a short description of the job's current step.
func (j *Job) SetProgress(text string) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.progress = text
}

// Progress returns the last text given to SetProgress.
func (j *Job) Progress() string {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.progress
}

// Detach lets the job continue with no caller waiting.
func (j *Job) Detach() { j.setFlag(&j.detached) }

// setFlag sets j.detached or j.hasResult. The call that sets the last of the two calls OnDetachedResult.
func (j *Job) setFlag(flag *bool) {
	j.mu.Lock()
	wasSet := *flag
	*flag = true
	shouldNotify := !wasSet && j.detached && j.hasResult
	j.mu.Unlock()
	if shouldNotify && j.OnDetachedResult != nil {
		j.OnDetachedResult(j.reply, j.err)
	}
}

// Detached reports whether Detach was called.
func (j *Job) Detached() bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.detached
}

// Await waits on behalf of the call that started the job, and reports whether the job finished.
// Shortly before ctx's deadline it detaches the job and returns, so that the call can still
// respond with the job's id. If ctx is cancelled it stops the job and waits for it, unless the
// call is resent.
func (j *Job) Await(ctx context.Context) bool {
	return j.await(ctx, j.done)
}

// AwaitStart is Await for a command in the background, which is detached as soon as it has started.
// It reports whether the job finished without that.
func (j *Job) AwaitStart(ctx context.Context) bool {
	if j.await(ctx, j.ready) && j.Started() == nil {
		return true
	}
	j.Detach()
	return false
}

func (j *Job) await(ctx context.Context, event <-chan struct{}) bool {
	cancelled := ctx.Done()
	var promotion, window <-chan time.Time
	if due, ok := getResponseDeadline(ctx); ok {
		promotion = time.After(time.Until(due))
	}
	for {
		select {
		case <-event:
			return true
		case <-cancelled:
			cancelled, window = nil, time.After(resendWindow)
		case <-window:
			if j.Resent != nil && j.Resent() {
				window = time.After(resendWindow)
			} else {
				j.Stop(ErrCancelled)
			}
		case <-promotion:
			j.Detach()
			return false
		}
	}
}

// WithResponseDeadline returns a context that ends early enough before ctx's deadline for a
// response to arrive in time.
func WithResponseDeadline(ctx context.Context) (context.Context, context.CancelFunc) {
	if due, ok := getResponseDeadline(ctx); ok {
		return context.WithDeadline(ctx, due)
	}
	return context.WithCancel(ctx)
}

func getResponseDeadline(ctx context.Context) (due time.Time, ok bool) {
	deadline, ok := ctx.Deadline()
	margin := min(max(time.Until(deadline)/10, 250*time.Millisecond), 5*time.Second)
	return deadline.Add(-margin), ok
}

func isClosed(signal <-chan struct{}) bool {
	select {
	case <-signal:
		return true
	default:
		return false
	}
}
