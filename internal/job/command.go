package job

import (
	"context"
	"errors"
	"os"
	"syscall"
	"time"

	"belay/api"
	"belay/internal/resource"
	"belay/internal/sandbox"
)

const (
	// lingerTimeout is how long processes may outlive a command's main process, to flush their
	// output.
	lingerTimeout = time.Second
	// killGracePeriod is the time between SIGTERM and SIGKILL.
	killGracePeriod = 2 * time.Second
)

// A Command is a program for a job to run, and how its standard streams are connected.
type Command struct {
	// Command is the program and its confinement. Spawn sets its Files and Terminal.
	sandbox.Command
	// Script is text for the Shell to run, in place of Argv.
	Script string
	// Prelude, if set, is bash text that runs instead of Script, and sources it from descriptor 3.
	// It gets PreludeOutput as descriptor 5.
	Prelude       string
	PreludeOutput *os.File

	// Stdin is the initial input. EOF follows it, unless OpenStdin or Pty is set.
	Stdin     []byte
	OpenStdin bool
	// MergeStderr joins stderr to stdout, which preserves the order of the two.
	MergeStderr bool
	// Pty, if set, makes stdout a terminal, and also the other streams unless it excludes them.
	Pty *api.Terminal

	// Hold, if set, gets the output in place of the job.
	Hold *Hold

	// Timeout stops the command, unless it is zero.
	Timeout time.Duration
	// Background lets the command continue while any of its processes runs.
	Background bool
	// IsWaiting, if set, reports whether the sandbox is waiting for an approval, which can be after the
	// last process has exited.
	IsWaiting func() bool
}

// A Process is a command that a job has started.
type Process struct {
	*sandbox.Process
	*streams
	command Command
	job     *Job
	release func() // frees the script
}

// An ExitStatus describes how a command ended.
type ExitStatus struct {
	sandbox.ExitStatus
	// Stopped is the cause with which the job was stopped, or nil.
	Stopped error
	// Leftovers reports that processes outlived the main one, and were stopped.
	Leftovers bool
}

// A limitError is the cause with which a job is stopped when its command exceeds Limits.
type limitError struct{ error }

// Spawn starts the job's command. The job's work must call Finish on it, and may then spawn another in its place.
func (j *Job) Spawn(session *sandbox.Session, command Command) (*Process, error) {
	streams, err := openStreams(command)
	if err != nil {
		return nil, err
	}
	defer streams.closeChildFiles()
	command.Files, command.Terminal = streams.childFiles[:], command.Pty != nil
	release := func() {}
	if command.Argv == nil {
		if release, err = command.prepareScript(j.Output.logs[Stdout].dir); err != nil {
			streams.closeParentFiles()
			return nil, err
		}
	}
	started, err := session.Start(command.Command)
	if err != nil {
		release()
		streams.closeParentFiles()
		return nil, err
	}
	if command.Limits != (resource.Limits{}) {
		go started.EnforceLimits(command.Limits, func(cause error) { j.Stop(limitError{cause}) })
	}
	getWriter := j.Output.Writer
	if command.Hold != nil {
		getWriter = command.Hold.Writer
	}
	streams.start(getWriter, command, started.Done())
	process := &Process{Process: started, streams: streams, command: command, job: j, release: release}
	if j.process.Swap(process) == nil {
		close(j.ready)
	}
	return process, nil
}

// Process returns the job's command, once it has started.
func (j *Job) Process(ctx context.Context) (*Process, error) {
	select {
	case <-j.ready:
	case <-ctx.Done():
	}
	switch {
	case !j.Running():
		return nil, api.Errorf(api.InvalidArgument, "job %s has finished", j.ID).Next("Call job with action=wait for its result.")
	case j.Started() == nil:
		return nil, api.Errorf(api.Busy, "job %s has not started a process", j.ID).Next("Call job with action=wait or action=kill.")
	}
	return j.Started(), nil
}

// Started returns the job's command if it has started, and otherwise nil.
func (j *Job) Started() *Process { return j.process.Load() }

// Finish waits until all of the command's processes have exited and its output is read. It stops
// the processes when ctx ends, on timeout, or lingerTimeout after the main one exits.
func (p *Process) Finish(ctx context.Context) (status ExitStatus) {
	if p.command.Timeout > 0 {
		timeout := time.AfterFunc(p.command.Timeout, func() { p.job.Stop(ErrTimedOut) })
		defer timeout.Stop()
	}
	defer context.AfterFunc(ctx, func() {
		// A command that exceeded its limits gets SIGKILL, which SIGTERM must not preempt.
		if _, exceeded := errors.AsType[limitError](context.Cause(ctx)); !exceeded {
			p.terminate()
		}
		p.job.Output.releaseBackpressure() // a stalled follower must not keep a stopped job alive
	})()

	status.ExitStatus = p.Wait()
	status.Stopped = context.Cause(ctx)
	switch {
	case status.Stopped != nil:
	case p.command.Background:
		<-p.Done()
		status.Stopped = context.Cause(ctx)
	default:
		for !p.waitForExit(lingerTimeout) && !status.Leftovers {
			status.Leftovers = !p.job.Output.isBlocked() && (p.command.IsWaiting == nil || !p.command.IsWaiting())
			if status.Leftovers {
				p.terminate()
			}
		}
	}
	<-p.Done()
	p.release()
	p.drain()
	return status
}

// terminate sends SIGTERM to every process of the command, and SIGKILL after killGracePeriod.
func (p *Process) terminate() {
	p.Signal(syscall.SIGTERM)
	if p.command.Pty != nil {
		p.Signal(syscall.SIGHUP) // an interactive shell ignores TERM
	}
	if resume, err := ParseSignal("CONT"); err == nil {
		p.Signal(resume) // a stopped process handles neither signal
	}
	if !p.waitForExit(killGracePeriod) {
		p.Kill()
	}
}

func (p *Process) waitForExit(timeout time.Duration) bool {
	timer := time.NewTimer(timeout)
	defer timer.Stop()
	select {
	case <-p.Done():
		return true
	case <-timer.C:
		return false
	}
}

// TimedOut reports whether the command was stopped by its timeout.
func (e ExitStatus) TimedOut() bool { return errors.Is(e.Stopped, ErrTimedOut) }
