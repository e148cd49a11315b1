package job

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"runtime/debug"
	"slices"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	"belay/api"
	"belay/internal/session"
)

// Finished jobs are retained for their output, within these limits. The oldest are evicted first.
const (
	retentionPeriod = 24 * time.Hour
	maxRetainedJobs = 256
	maxRetainedLogs = 8 // disk space, in multiples of the limit for one stream
)

// A Table contains all the jobs of a daemon.
type Table struct {
	dir string

	mu     sync.Mutex // guards the fields below
	jobs   map[jobKey]*Job
	expiry *time.Timer
	closed bool
}

// NewTable returns a table whose jobs spill their output to anonymous files in dir.
func NewTable(dir string) *Table {
	return &Table{dir: dir, jobs: map[jobKey]*Job{}}
}

// Start runs work as a job. The work's context has the values of ctx but not its deadline or cancellation.
func (t *Table) Start(ctx context.Context, spec Spec, work Work) (*Job, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.closed {
		return nil, api.Errorf(api.Unavailable, "the daemon is stopping")
	}
	// History lets an id be used again only if its first call had no effect, or has been pruned.
	if earlier := t.jobs[spec.key()]; earlier != nil {
		if earlier.Running() {
			return nil, api.Errorf(api.CallIDReused, "job %s is still running", spec.ID)
		}
		t.removeLocked(earlier)
	}
	if spec.Limit > 0 && len(t.selectLocked(func(job *Job) bool { return job.Session.Client == spec.Session.Client && job.Running() })) >= spec.Limit {
		return nil, api.Errorf(api.QuotaExceeded, "this client may have at most %d jobs at a time", spec.Limit).
			Next("Call job with action=list, then wait for one or kill it.")
	}
	ctx, stop := context.WithCancelCause(context.WithoutCancel(ctx))
	job := &Job{
		Spec: spec, StartTime: time.Now(), Output: newOutput(t.dir, spec.OutputLimit),
		stop: stop, done: make(chan struct{}), ready: make(chan struct{}),
	}
	if spec.Backpressure {
		job.Output.follower = new(Offsets)
	}
	t.jobs[spec.key()] = job
	go func() {
		job.reply, job.err = runRecovering(ctx, job, work)
		job.endTime = time.Now()
		stop(nil)
		job.Output.finish()
		job.setFlag(&job.hasResult)
		close(job.done)
		if job.Started() == nil {
			close(job.ready)
		}
		t.expire()
	}()
	return job, nil
}

// runRecovering converts a panic in work to an error, so that it does not crash the daemon.
func runRecovering(ctx context.Context, job *Job, work Work) (reply proto.Message, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			slog.Error("job panicked", "job", job.ID, "panic", cause, "stack", string(debug.Stack()))
			err = fmt.Errorf("job %s failed: %v", job.ID, cause)
		}
	}()
	return work(ctx, job)
}

// Select returns the jobs that match, oldest first.
func (t *Table) Select(match func(*Job) bool) []*Job {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.selectLocked(match)
}

func (t *Table) selectLocked(match func(*Job) bool) []*Job {
	var jobs []*Job
	for _, job := range t.jobs {
		if match(job) {
			jobs = append(jobs, job)
		}
	}
	slices.SortFunc(jobs, func(a, b *Job) int { return cmp.Or(a.StartTime.Compare(b.StartTime), cmp.Compare(a.ID, b.ID)) })
	return jobs
}

// Release removes a finished job whose caller has received its full result. A detached job stays,
// because a client has its id.
func (t *Table) Release(job *Job) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !job.Running() && !job.Detached() {
		t.removeLocked(job)
	}
}

// EndSession stops a session's jobs, waits for them and removes them.
func (t *Table) EndSession(ended session.Key) {
	t.stopAndRemove(ErrSessionEnded, func(job *Job) bool { return job.Session == ended })
}

// Close stops all jobs, waits for them, and rejects new ones.
func (t *Table) Close() {
	t.mu.Lock()
	t.closed = true
	t.mu.Unlock()
	t.stopAndRemove(ErrShutdown, func(*Job) bool { return true })
}

func (t *Table) stopAndRemove(cause error, match func(*Job) bool) {
	jobs := t.Select(match)
	for _, job := range jobs {
		job.Stop(cause)
	}
	for _, job := range jobs {
		<-job.done
		t.mu.Lock()
		t.removeLocked(job)
		t.mu.Unlock()
	}
}

// expire removes the finished jobs that exceed the limits, and schedules the next expiry.
func (t *Table) expire() {
	t.mu.Lock()
	defer t.mu.Unlock()
	finished := t.selectLocked(func(job *Job) bool { return !job.Running() })
	slices.SortStableFunc(finished, func(a, b *Job) int { return b.endTime.Compare(a.endTime) })
	var retainedBytes int64
	var due time.Duration
	for newer, job := range finished {
		retainedBytes += job.Output.retainedBytes()
		remaining := retentionPeriod - time.Since(job.endTime)
		if newer >= maxRetainedJobs || retainedBytes > maxRetainedLogs*job.OutputLimit || remaining <= 0 {
			t.removeLocked(job)
		} else {
			due = remaining
		}
	}
	if t.expiry != nil {
		t.expiry.Stop()
	}
	if due > 0 {
		t.expiry = time.AfterFunc(due, t.expire)
	}
}

func (t *Table) removeLocked(job *Job) {
	if t.jobs[job.key()] == job {
		delete(t.jobs, job.key())
		job.Output.discard()
	}
}
