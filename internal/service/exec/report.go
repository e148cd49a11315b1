package exec

import (
	"path/filepath"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/anypb"

	"belay/api"
	"belay/internal/call"
	"belay/internal/job"
	"belay/internal/schema"
)

// reportRunning reports j as running, without its output.
func reportRunning(j *job.Job) *api.JobReport {
	report := &api.JobReport{CallId: j.ID, JobId: j.ID, Running: true, DurationMs: j.Elapsed().Milliseconds()}
	if progress := j.Progress(); progress != "" {
		report.Progress = &progress
	}
	if j.Describe != nil {
		j.Describe(j, report)
	}
	return report
}

// reportStatus reports the status of j, without its output. If j failed, it returns j's error.
func (s *Service) reportStatus(c *call.Call, j *job.Job) (*api.JobReport, error) {
	if j.Running() {
		return reportRunning(j), nil
	}
	result, err := j.Result()
	if err != nil {
		return nil, err
	}
	report := &api.JobReport{CallId: j.ID, JobId: j.ID, DurationMs: j.Elapsed().Milliseconds()}
	if commandReport, ok := result.(*api.JobReport); ok {
		proto.Merge(report, commandReport)
		for _, change := range report.GetChanged() {
			change.Path = rebasePath(c, j.WorkingDir, change.GetPath())
		}
		for _, unrestorable := range report.GetUncovered() {
			unrestorable.Path = rebasePath(c, j.WorkingDir, unrestorable.GetPath())
		}
		return report, nil
	}
	if !c.IsInteractive() {
		result = s.Results.Truncate(c.Session.Key, result, c.TextLimit) // the interceptor does not unpack an Any inside a stream's message
	}
	report.Result, err = anypb.New(result)
	return report, err
}

// rebasePath formats for c a path that was formatted for the working directory baseDir.
func rebasePath(c *call.Call, baseDir, formatted string) string {
	path := api.DecodePath(formatted)
	if baseDir == c.WorkingDir || filepath.IsAbs(path) {
		return formatted
	}
	return c.FormatPath(filepath.Join(baseDir, path))
}

// reportWithOutput is reportStatus with the unread output.
func (s *Service) reportWithOutput(c *call.Call, j *job.Job) (*api.JobReport, error) {
	report, err := s.reportStatus(c, j) // before reading, so that a final report has all the output
	if err != nil {
		return nil, err
	}
	return addUnreadOutput(c, j, report, nil)
}

// addUnreadOutput adds the unread output of j to report, up to endOffsets unless that is nil.
func addUnreadOutput(c *call.Call, j *job.Job, report *api.JobReport, endOffsets *job.Offsets) (_ *api.JobReport, err error) {
	var excerpts [2]job.Excerpt
	if j.Session == c.Session.Key {
		excerpts, err = j.Output.ReadNew(computeOutputLimit(c, report), endOffsets)
	} else { // the owner does not advance another session's read offsets
		excerpts, err = j.Output.ReadFromStart(computeOutputLimit(c, report))
	}
	if err != nil {
		return nil, err
	}
	report.Stdout, report.Stderr = excerpts[job.Stdout].Text, excerpts[job.Stderr].Text
	for i, excerpt := range excerpts {
		if stream := job.Stream(i); excerpt.OmittedBytes > 0 {
			report.Omitted = append(report.Omitted, &api.Omission{Stream: stream.String(), Offset: excerpt.ResumeOffset, Bytes: excerpt.OmittedBytes, Dropped: excerpt.DroppedBytes})
			if report.Continuation == nil {
				report.Coverage, report.Continuation = &api.Coverage{TruncatedBy: "text-limit"}, newReadContinuation(j, stream, excerpt.ResumeOffset)
			}
		}
	}
	return report, nil
}

// computeOutputLimit returns the bytes of c.TextLimit that remain for output in report.
// Long lists are truncated later, so the other fields count for at most a third.
func computeOutputLimit(c *call.Call, report *api.JobReport) int {
	const reservedBytes = 1536 // for the fields that a truncated report gains
	return c.TextLimit - min(len(schema.Encode(report))+reservedBytes, c.TextLimit/3)
}
