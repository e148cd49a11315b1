// Package exec implements the RPCs that run commands and scripts and control their jobs.
package exec

import (
	"cmp"
	"context"
	"time"

	"connectrpc.com/connect/v2"

	"belay/api"
	"belay/internal/call"
	"belay/internal/command"
	"belay/internal/job"
	"belay/internal/page"
	"belay/internal/policy/builder"
	"belay/internal/script"
	"belay/internal/supervisor"
)

const (
	// defaultCommandTimeout applies unless the command runs in the background or the call is interactive.
	defaultCommandTimeout = 120 * time.Second
	progressInterval      = time.Second
)

// Service implements the command, job and script RPCs.
type Service struct {
	Commands   *command.Runner
	Scripts    *script.Runner
	Supervisor *supervisor.Supervisor
	Policies   *builder.Builder
	Results    *page.Store
	// Client sends the calls of scripts through the interceptors.
	Client *connect.Client
}

// RunCommand runs a command and waits for it until the caller's deadline is near.
func (s *Service) RunCommand(ctx context.Context, req *api.RunCommandRequest) (*api.JobReport, error) {
	c := call.FromContext(ctx)
	cmd, err := s.Commands.Prepare(ctx, c, req)
	if err != nil {
		return nil, err
	}
	if req.GetTimeoutMs() == 0 && !req.GetBackground() && !c.IsInteractive() {
		cmd.Spec.Timeout = defaultCommandTimeout
	}
	j, err := cmd.Start(ctx, false)
	if err != nil {
		return nil, err
	}
	if !req.GetBackground() {
		j.Await(ctx)
	} else if !j.AwaitStart(ctx) {
		return reportRunning(j), nil // even if it has exited: the first wait returns its output
	}
	report, err := s.reportWithOutput(c, j)
	if err != nil {
		s.Supervisor.ReleaseJob(j)
		return nil, err
	}
	if !j.Detached() && len(report.GetOmitted()) == 0 {
		s.Supervisor.ReleaseJob(j)
		report.JobId = ""
	}
	return report, nil
}

// StreamCommand starts a command or attaches to a job, and sends its raw output and then its report.
func (s *Service) StreamCommand(ctx context.Context, req *api.StreamCommandRequest, stream api.ExecutorStreamCommandServerStream) error {
	c := call.FromContext(ctx)
	switch {
	case (req.GetRun() == nil) == (req.GetJobId() == ""):
		return api.Errorf(api.InvalidArgument, "exactly one of run and job_id must be set")
	case req.GetRun().GetCallId() != "" && req.GetRun().GetCallId() != req.GetCallId():
		return api.Errorf(api.InvalidArgument, "run.call_id must be empty or equal to call_id")
	case req.GetRun() != nil:
		return s.streamNewCommand(ctx, c, req.GetRun(), stream)
	}
	j, err := s.Supervisor.FindJob(c, req.GetJobId())
	if err != nil {
		return err
	}
	if req.GetProgressOnly() {
		err = sendProgress(ctx, j, j.Done(), stream)
	} else if err = stream.Send(&api.StreamCommandResponse{JobId: j.ID}); err == nil {
		err = j.Output.Follow(ctx, job.Offsets{req.GetStdoutOffset(), req.GetStderrOffset()}, newChunkSender(stream))
	}
	if err != nil {
		return err
	}
	<-j.Done()
	report, err := s.reportStatus(c, j)
	if err != nil {
		return err
	}
	return stream.Send(&api.StreamCommandResponse{Report: report})
}

func (s *Service) streamNewCommand(ctx context.Context, c *call.Call, req *api.RunCommandRequest, stream api.ExecutorStreamCommandServerStream) error {
	cmd, err := s.Commands.Prepare(ctx, c, req)
	if err != nil {
		return err
	}
	j, err := cmd.Start(ctx, !req.GetBackground())
	if err != nil {
		return err
	}
	if req.GetBackground() {
		j.Detach()
	}
	defer s.Supervisor.ReleaseJob(j)
	select {
	case <-j.Ready():
	case <-time.After(progressInterval):
		err = sendProgress(ctx, j, j.Ready(), stream)
	}
	if err == nil && j.Started() != nil {
		err = stream.Send(&api.StreamCommandResponse{JobId: j.ID})
	}
	if err == nil {
		err = j.Output.FollowAll(ctx, newChunkSender(stream))
	}
	if err == nil {
		<-j.Done()
	} else if !req.GetBackground() {
		j.Stop(job.ErrCancelled)
		<-j.Done()
	}
	report, err := s.reportStatus(c, j)
	if err != nil {
		return err
	}
	if !j.Detached() {
		report.JobId = ""
	}
	// Even if the caller has disconnected, history stores this report for replay.
	_ = stream.Send(&api.StreamCommandResponse{Report: report})
	return nil
}

func newChunkSender(stream api.ExecutorStreamCommandServerStream) func(job.Chunk) error {
	return func(chunk job.Chunk) error {
		return stream.Send(&api.StreamCommandResponse{Stream: chunk.Stream.String(), Offset: chunk.Offset, Data: chunk.Data})
	}
}

// sendProgress sends the progress of j every progressInterval until done is closed.
func sendProgress(ctx context.Context, j *job.Job, done <-chan struct{}, stream api.ExecutorStreamCommandServerStream) error {
	for {
		if err := stream.Send(&api.StreamCommandResponse{Progress: cmp.Or(j.Progress(), j.Output.LastLine())}); err != nil {
			return err
		}
		select {
		case <-done:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(progressInterval):
		}
	}
}
