// Package supervisor runs commands, batches and scripts as jobs of a call. It ties each job to the
// call's history record, session and policy, and owns the sandbox that a session's commands share.
package supervisor

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"

	"google.golang.org/protobuf/proto"

	"belay/api"
	"belay/internal/audit"
	"belay/internal/authz"
	"belay/internal/call"
	"belay/internal/config"
	"belay/internal/history"
	"belay/internal/job"
	"belay/internal/lifecycle"
	"belay/internal/sandbox"
)

var errWorkspaceMoved = errors.New("the workspace's directory was renamed or replaced")

// A Supervisor starts, finds and stops jobs.
type Supervisor struct {
	// Sandbox returns the daemon's sandbox, which it creates on first use.
	Sandbox func() *sandbox.Sandbox

	jobs       *job.Table
	authorizer *authz.Authorizer
	tracker    *lifecycle.Tracker
	runtimes   sync.Map // *session.Session to *SessionRuntime
}

// New returns a Supervisor with no jobs. The sandbox backend is read from settings
// on first use, and is then fixed for the lifetime of the daemon.
func New(stateDir string, settings *config.Source, authorizer *authz.Authorizer, tracker *lifecycle.Tracker) *Supervisor {
	newSandbox := func() *sandbox.Sandbox {
		options := sandbox.Options{StateDir: stateDir}
		if current, err := settings.Current(); err == nil { // invalid settings fail every call before this point
			options.Backend = current.Sandbox.Backend
		}
		return sandbox.New(options)
	}
	return &Supervisor{Sandbox: sync.OnceValue(newSandbox), jobs: job.NewTable(stateDir), authorizer: authorizer, tracker: tracker}
}

// Close stops all jobs.
func (s *Supervisor) Close() { s.jobs.Close() }

// StartJob runs work as a job whose id is c.ID, and fills in the fields of spec that derive from c.
// The job stops when the session ends or any part of c.Policy is revoked. c.Recording, if set,
// is open from before work starts until after it returns.
func (s *Supervisor) StartJob(ctx context.Context, c *call.Call, spec job.Spec, work job.Work) (*job.Job, error) {
	spec.ID, spec.Session, spec.Tool = c.ID, c.Session.Key, c.Operation.RecordedName()
	spec.Script, spec.WorkingDir, spec.Tier = c.ScriptID(), c.WorkingDir, c.Policy.Tier
	spec.Limit, spec.OutputLimit = c.Client.Limits.Jobs, int64(c.Settings.OutputLimitMB)<<20
	spec.OnDetachedResult = audit.PrepareJobRecord(ctx, c.ID)
	releaseWorkspace, err := c.Workspace.Acquire(func() {
		s.stopJobs(func(j *job.Job) bool { return j.Session == c.Session.Key && j.ID == c.ID }, errWorkspaceMoved)
	})
	if err != nil {
		return nil, err
	}
	endRecording := func() error { return nil }
	if recording := c.Recording; recording != nil {
		if err := recording.Begin(ctx); err != nil {
			releaseWorkspace()
			return nil, err
		}
		spec.Resent, endRecording = recording.HasWaiters, recording.End
	}
	// The runtime also makes the session wait for the job before it removes its temporary directory.
	releaseRuntime := s.EnsureRuntime(c.Session).acquire(s.Sandbox().NewSession, runtimeIdleTimeout)
	s.tracker.BeginWork()
	started, err := s.jobs.Start(ctx, spec, func(ctx context.Context, j *job.Job) (response proto.Message, err error) {
		defer s.tracker.EndWork()
		defer releaseRuntime()
		defer releaseWorkspace()
		defer func() {
			endErr := endRecording()
			err = cmp.Or(err, endErr)
		}()
		unregister := context.AfterFunc(c.Session.Context(), func() { j.Stop(job.ErrSessionEnded) })
		defer unregister()
		if err := s.authorizer.WatchPolicy(ctx, c, func(reason string) { j.Stop(errors.New(reason)) }); err != nil {
			return nil, err
		}
		return work(ctx, j)
	})
	if err != nil {
		defer releaseWorkspace()
		releaseRuntime()
		s.tracker.EndWork()
		return nil, errors.Join(err, endRecording())
	}
	return started, nil
}

// RunJob starts a job and waits for its response for as long as the caller can.
// It returns a nil response and a nil error if the job is still running.
func (s *Supervisor) RunJob(ctx context.Context, c *call.Call, title string, work job.Work) (proto.Message, error) {
	j, err := s.StartJob(ctx, c, job.Spec{Title: title}, work)
	if err != nil || !j.Await(ctx) {
		return nil, err
	}
	defer s.ReleaseJob(j)
	return j.Result()
}

// ReleaseJob releases a job whose result has been delivered.
func (s *Supervisor) ReleaseJob(j *job.Job) { s.jobs.Release(j) }

// StopDetachedJobs stops the jobs for which no call is waiting, so that the calls that follow them end.
func (s *Supervisor) StopDetachedJobs() { s.stopJobs((*job.Job).Detached, job.ErrShutdown) }

// StopStreamedJobs stops the commands in the foreground of a stream. Such a call has
// no deadline and is never detached, so it might not end otherwise.
func (s *Supervisor) StopStreamedJobs() {
	s.stopJobs(func(j *job.Job) bool { return j.Backpressure }, job.ErrShutdown)
}

// StopScriptJobs stops the jobs that the script c started, and waits until their changes are recorded.
func (s *Supervisor) StopScriptJobs(c *call.Call) {
	isInScript := func(j *job.Job) bool { return j.Session == c.Session.Key && j.Script == c.ID }
	for _, j := range s.stopJobs(isInScript, errors.New("the job's atomic script failed")) {
		<-j.Done()
	}
}

// StopCalls stops the jobs of the given calls of a workspace, and waits until their changes are recorded.
// It returns the ids of those jobs.
func (s *Supervisor) StopCalls(ctx context.Context, workspaceID string, calls []history.Header, cause error) (ids []string, err error) {
	isListed := func(j *job.Job) bool {
		return j.Session.Workspace == workspaceID &&
			slices.ContainsFunc(calls, func(header history.Header) bool { return header.Client == j.Session.Client && header.ID == j.ID })
	}
	for _, j := range s.stopJobs(isListed, cause) {
		select {
		case <-j.Done():
			ids = append(ids, j.ID)
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	return ids, nil
}

func (s *Supervisor) stopJobs(filter func(*job.Job) bool, cause error) []*job.Job {
	selected := s.jobs.Select(filter)
	for _, j := range selected {
		j.Stop(cause)
	}
	return selected
}

// CountRunningJobs returns the number of running jobs by workspace id.
func (s *Supervisor) CountRunningJobs() map[string]int32 {
	counts := map[string]int32{}
	for _, j := range s.jobs.Select((*job.Job).Running) {
		counts[j.Session.Workspace]++
	}
	return counts
}

// ListJobs returns the jobs of c's session, or of its whole workspace if c is interactive.
func (s *Supervisor) ListJobs(c *call.Call) ([]*job.Job, error) {
	if err := c.CheckLocalEffects(); err != nil {
		return nil, err
	}
	return s.jobs.Select(func(j *job.Job) bool {
		return j.Session == c.Session.Key || c.IsInteractive() && j.Session.Workspace == c.Workspace.ID
	}), nil
}

// FindJob returns the job with the given id from those that ListJobs returns.
func (s *Supervisor) FindJob(c *call.Call, id string) (*job.Job, error) {
	jobs, err := s.ListJobs(c)
	if err != nil {
		return nil, err
	}
	if id == "" {
		return nil, api.Errorf(api.InvalidArgument, "job_id is required").Next("Call job with action=list.")
	}
	if i := slices.IndexFunc(jobs, func(j *job.Job) bool { return j.ID == id }); i >= 0 {
		return jobs[i], nil
	}
	return nil, api.Errorf(api.NotFound, "this session has no job %q: jobs end with their session and with the daemon, and old ones are evicted", id).
		Next("Call job with action=list, or history to see what the job changed.")
}
