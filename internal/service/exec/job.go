package exec

import (
	"cmp"
	"context"
	"errors"
	"regexp"
	"time"

	"belay/api"
	"belay/internal/call"
	"belay/internal/job"
	"belay/internal/schema"
)

// ControlJob lists jobs, or applies an action to one and reports its status.
func (s *Service) ControlJob(ctx context.Context, req *api.ControlJobRequest) (*api.JobReport, error) {
	c := call.FromContext(ctx)
	if req.GetAction() == "list" {
		return s.listJobs(c)
	}
	j, err := s.Supervisor.FindJob(c, req.GetJobId())
	if err != nil {
		return nil, err
	}
	if req.GetAction() == "read" {
		return readOutputPage(c, j, req)
	}
	until, err := compileUntilPattern(req.GetUntil())
	if err != nil {
		return nil, err
	}
	waitCtx, cancel := job.WithResponseDeadline(ctx)
	defer cancel()
	offsets, wasRunning := j.Output.Sizes(), j.Running()
	if err := applyAction(waitCtx, c, j, req); err != nil {
		return nil, err
	}
	switch {
	case req.GetQuiet():
		return &api.JobReport{JobId: j.ID, Running: j.Running()}, nil
	case wasRunning && until == nil && req.TimeoutMs == nil && req.GetAction() != "wait" && req.GetAction() != "kill":
		// The output and the exit that the input or signal caused are left for the next wait, however soon they come.
		return addUnreadOutput(c, j, reportRunning(j), &offsets)
	}
	matched := waitForJob(waitCtx, j, until, req.TimeoutMs)
	if errors.Is(ctx.Err(), context.Canceled) && req.GetAction() == "wait" {
		return nil, ctx.Err() // the caller would not receive the output, so it must stay unread
	}
	report, err := s.reportWithOutput(c, j)
	if err == nil && until != nil {
		report.Matched = &matched
	}
	return report, err
}

func compileUntilPattern(pattern string) (*regexp.Regexp, error) {
	if pattern == "" {
		return nil, nil
	}
	if _, err := regexp.Compile(pattern); err != nil {
		return nil, api.Errorf(api.InvalidArgument, "until: %v", err).Next("Escape characters such as ( and [ with a backslash to match them literally.")
	}
	return regexp.Compile("(?m)" + pattern)
}

// waitForJob blocks until j has finished, its output matches until, or timeoutMs has elapsed.
func waitForJob(ctx context.Context, j *job.Job, until *regexp.Regexp, timeoutMs *int32) (matched bool) {
	if timeoutMs != nil {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, time.Duration(*timeoutMs)*time.Millisecond)
		defer cancel()
	}
	if until != nil && j.Output.WaitForMatch(ctx, until) {
		return true
	}
	select {
	case <-j.Done():
	case <-ctx.Done():
	}
	return false
}

// applyAction performs the part of req's action that precedes any wait.
func applyAction(ctx context.Context, c *call.Call, j *job.Job, req *api.ControlJobRequest) error {
	switch req.GetAction() {
	case "wait":
		return nil
	case "kill":
		j.Stop(job.ErrKilled)
		return nil
	}
	if j.Tool != "run" {
		return api.Errorf(api.InvalidArgument, "job %s is a call of %s and not a command, so it takes no %s", j.ID, j.Tool, req.GetAction()).
			Next("Call job with action=wait or action=kill.")
	}
	if c.Policy.Tier < j.Tier {
		return api.Errorf(api.PolicyDenied, "job %s runs in the tier %s, and this call in %s", j.ID, j.Tier, c.Policy.Tier).
			Next("It cannot be requested. The call may still wait for the job, or kill it.")
	}
	process, err := j.Process(ctx)
	if err != nil {
		return err
	}
	switch req.GetAction() {
	case "input":
		if req.TimeoutMs != nil { // a short timeout for output must not interrupt input that the job is reading
			var cancel context.CancelFunc
			ctx, cancel = context.WithTimeout(ctx, max(time.Second, time.Duration(req.GetTimeoutMs())*time.Millisecond))
			defer cancel()
		}
		return process.Input(ctx, c.ID, append([]byte(req.GetText()), req.GetData()...), req.GetEof())
	case "resize":
		return process.Resize(&api.Terminal{Rows: req.GetRows(), Columns: req.GetColumns()})
	}
	signal, err := job.ParseSignal(cmp.Or(req.GetSignal(), "TERM"))
	if err == nil {
		process.Signal(signal)
	}
	return err
}

func (s *Service) listJobs(c *call.Call) (*api.JobReport, error) {
	jobs, err := s.Supervisor.ListJobs(c)
	resp := new(api.JobReport)
	for _, j := range jobs {
		summary := &api.JobSummary{JobId: j.ID, Tool: j.Tool, Title: j.Title, Running: j.Running(), DurationMs: j.Elapsed().Milliseconds()}
		if !summary.GetRunning() {
			result, _ := j.Result()
			if report, ok := result.(*api.JobReport); ok && report != nil {
				summary.ExitCode, summary.Stopped = report.ExitCode, report.Stopped
			}
		}
		resp.Jobs = append(resp.Jobs, summary)
	}
	return resp, err
}

// readOutputPage returns the page of a stream at req's offset, whether or not it has been read before.
func readOutputPage(c *call.Call, j *job.Job, req *api.ControlJobRequest) (*api.JobReport, error) {
	report := &api.JobReport{CallId: j.ID, JobId: j.ID, Running: j.Running()}
	stream, dst := job.Stdout, &report.Stdout
	if req.GetStream() == job.Stderr.String() {
		stream, dst = job.Stderr, &report.Stderr
	}
	p, err := j.Output.Page(stream, req.GetOffset(), computeOutputLimit(c, report))
	if err != nil {
		return nil, err
	}
	*dst = p.Text
	if p.DroppedBytes > 0 {
		report.Omitted = []*api.Omission{{Stream: stream.String(), Offset: req.GetOffset(), Bytes: p.DroppedBytes, Dropped: p.DroppedBytes}}
	}
	if p.HasMore {
		report.Continuation = newReadContinuation(j, stream, p.Next)
	}
	return report, nil
}

func newReadContinuation(j *job.Job, stream job.Stream, offset int64) *api.Continuation {
	return schema.Continue(&api.ControlJobRequest{Action: "read", JobId: j.ID, Stream: stream.String(), Offset: offset})
}
