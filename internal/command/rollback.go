package command

import (
	"cmp"
	"context"
	"slices"

	"belay/api"
	"belay/internal/history"
	"belay/internal/history/fstx"
	"belay/internal/job"
	"belay/internal/policy"
	"belay/internal/sandbox/broker"
	"belay/internal/text"
)

// exitIncomplete replaces the exit code 0 of a command whose changes were not all allowed.
const exitIncomplete = 1

// rollBackIfIncomplete undoes all of changes if a part of what the command wrote was denied without
// its knowledge. The rest would be inconsistent: Git, for one, would take the old content of a file
// that it has checked out for the user's edit, and commit it.
func (cmd *Command) rollBackIfIncomplete(ctx context.Context, j *job.Job, changes []history.Change, report *api.JobReport) {
	c, denials := cmd.call, j.Started().Denials()
	if len(denials) == 0 {
		return
	}
	changedRepository := slices.ContainsFunc(changes, func(change fstx.Change) bool { return c.Policy.InGitDir(change.Path) })
	if !slices.ContainsFunc(denials, func(d broker.Denial) bool {
		return d.Change != nil || changedRepository && d.Action == "write" && isInRoots(c.Policy, d.Subject)
	}) {
		return
	}
	if report.GetExitCode() == 0 {
		report.ExitCode = new(int32(exitIncomplete))
	}
	// A server's other changes, made over hours, do not depend on the denied one.
	if cmd.Spec.Background && !changedRepository {
		return
	}
	header := history.Header{ID: c.ID, Client: c.Client.ID, Session: c.Session.Key.ID, Parent: c.ScriptID()}
	if len(changes) > 0 {
		undone, err := c.Workspace.RollBackCommand(context.WithoutCancel(ctx), header)
		if err != nil {
			report.RollbackError = new(text.EscapeInvalid(cmp.Or(api.AsError(err).GetMessage(), err.Error())))
			return
		}
		for _, skipped := range undone.GetSkipped() {
			report.Uncovered = append(report.Uncovered, &api.UncoveredPath{Path: c.FormatPath(api.DecodePath(skipped.GetPath())), Reason: skipped.GetReason()})
		}
	}
	report.RolledBack, report.Changed = true, nil
}

func isInRoots(p *policy.Policy, path string) bool {
	return slices.ContainsFunc(p.Roots, func(root string) bool { return p.Contains(root, path) })
}
