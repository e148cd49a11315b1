package command

import (
	"context"
	"fmt"

	"belay/api"
	"belay/internal/changeset"
	"belay/internal/job"
	"belay/internal/policy"
	"belay/internal/snapshot"
	"belay/internal/text"
)

// beginRecording starts recording the command's changes. A command without a broker must wait until the
// baseline contains the files that it could change, and needs approval for directories that exceed the quota.
func (cmd *Command) beginRecording(ctx context.Context, j *job.Job) (*snapshot.Recording, error) {
	c := cmd.call
	recorder, err := c.Workspace.Snapshot()
	if err != nil {
		return nil, err
	}
	if cmd.confinement.HasBroker {
		return recorder.BeginBrokered(c.Recording, func(path, reason string) error { return cmd.authorizeUnrestorable(ctx, path, reason) }), nil
	}
	defer j.SetProgress("")
	recording, err := recorder.BeginInferred(ctx, c.Recording, func(progress snapshot.Progress) {
		j.SetProgress(fmt.Sprintf("saving the workspace for undo: %d of %d files", progress.Files, progress.TotalFiles))
	})
	if err != nil && ctx.Err() != nil {
		return nil, api.Errorf(api.Canceled, "the command was not started: %v", context.Cause(ctx))
	} else if err != nil {
		return nil, err
	}
	if err := cmd.runner.Authorizer.AuthorizeUnrestorable(ctx, c, recording.OverQuotaDirs()); err != nil {
		recording.Abort()
		return nil, err
	}
	return recording, nil
}

// authorizeUnrestorable authorizes destroying files at or below path that cannot be preserved for reason. It blocks
// the command's system call while the owner is prompted.
func (cmd *Command) authorizeUnrestorable(ctx context.Context, path, reason string) error {
	var decision policy.Decision
	err := cmd.runner.Authorizer.AuthorizeRunning(ctx, cmd.call, func(current *policy.Policy) policy.Decision {
		decision = current.CheckApproval(policy.Target{Kind: policy.Unrestorable, Name: path})
		return decision
	}, cmd.completeRequest)
	if err != nil && !decision.Allowed() {
		cmd.denials.add(denial{
			access: "write", target: cmd.call.FormatPath(path), decision: decision,
			reason: text.EscapeInvalid("undo could not restore it: " + reason), requestID: api.AsError(err).GetApprovalId(),
		})
	}
	return err
}

func (cmd *Command) endRecording(ctx context.Context, j *job.Job, recording *snapshot.Recording, report *api.JobReport) error {
	result, err := recording.End()
	report.Changed, report.Inferred = changeset.FormatChanges(cmd.call, result.Changes), result.Inferred
	report.Uncovered = changeset.FormatUnrestorable(cmd.call, result.Unrestorable)
	if err == nil {
		cmd.rollBackIfIncomplete(ctx, j, result.Changes, report)
	}
	return err
}
