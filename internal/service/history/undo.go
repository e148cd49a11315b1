package history

import (
	"context"
	"errors"
	"slices"

	"belay/api"
	"belay/internal/call"
	"belay/internal/changeset"
	"belay/internal/history"
	"belay/internal/history/netdiff"
	"belay/internal/history/undo"
	"belay/internal/policy"
)

// previewTextLimitBytes is the text limit for the diff in a model's dry run. The model can page the rest.
const previewTextLimitBytes = 2 << 10

// An undoCall is one invocation of RevertCall.
type undoCall struct {
	*Service
	call      *call.Call
	history   *history.History
	request   *api.RevertCallRequest
	selection history.Selection
	// authorized has the decisions that an earlier plan of this call has passed.
	authorized  map[policy.Decision]bool
	stoppedJobs []*api.CallRecord
}

// RevertCall undoes the selected calls in one transaction.
func (s *Service) RevertCall(ctx context.Context, req *api.RevertCallRequest) (*api.UndoReport, error) {
	u := &undoCall{Service: s, call: call.FromContext(ctx), request: req, authorized: map[policy.Decision]bool{}}
	var err error
	if u.history, err = openHistory(u.call); err != nil {
		return nil, err
	}
	if err := u.parseSelection(); err != nil {
		return nil, err
	}
	plan, err := u.buildPlan(ctx)
	if err != nil {
		return nil, err
	}
	// Jobs are stopped only if the rewind can succeed. Their last changes then need a new plan.
	if len(plan.Jobs) > 0 && len(plan.Conflicts) == 0 && !req.GetDryRun() {
		plan.Close()
		if err := u.stopJobs(ctx, plan.Jobs); err != nil {
			return nil, err
		}
		u.selection.StopJobs = false
		if plan, err = u.buildPlan(ctx); err != nil {
			return nil, err
		}
	}
	defer plan.Close()
	report := u.formatPlan(plan)
	switch {
	case len(plan.Calls) == 0 && u.history.IsEmpty(u.call.HistoryScope()):
		return nil, api.Errorf(api.NoHistory, "no call is recorded in this workspace; if there were some, the state directory was replaced or pruned").WithData(report)
	case req.GetDryRun():
		return u.addPreview(report, plan)
	case len(plan.Conflicts) > 0:
		report.Changed, report.Undone, report.Partial = nil, nil, false
		return nil, newAdvisor(u.call).newConflictError(plan, func() *api.RevertCallRequest { return u.pinRequest(plan) }).WithData(report)
	}
	return u.commitPlan(ctx, plan, report)
}

// DescribeCallHistory is the dry run of RevertCall.
func (s *Service) DescribeCallHistory(ctx context.Context, req *api.DescribeCallHistoryRequest) (*api.UndoReport, error) {
	return s.RevertCall(ctx, &api.RevertCallRequest{
		Calls: req.GetCalls(), Since: req.GetSince(), Force: req.GetForce(), Redo: req.GetRedo(), DryRun: true,
		Rewind: req.GetRewind(), Path: req.GetPath(), SkipConflicts: req.GetSkipConflicts(), Session: req.GetSession(),
	})
}

func (u *undoCall) parseSelection() (err error) {
	c, req, s := u.call, u.request, &u.selection
	switch hasCalls := len(req.GetCalls()) > 0; {
	case hasCalls && req.GetSince() != "":
		return api.Errorf(api.InvalidArgument, "pass calls or since, not both")
	case req.GetRewind() && (hasCalls || req.GetRedo()):
		return api.Errorf(api.InvalidArgument, "rewind cannot be combined with calls or redo; pass a checkpoint in since")
	}
	*s = history.Selection{Calls: slices.Clone(req.GetCalls()), Redo: req.GetRedo(), StopJobs: req.GetRewind(), Script: c.ScriptID(), DryRun: req.GetDryRun()}
	if s.Scope, err = resolveScope(c, u.history, req.GetSession()); err != nil {
		return err
	}
	if c.IsFromModel() && s.Scope.Session != c.Session.Key.ID {
		return api.Errorf(api.PolicyDenied, "an agent cannot undo all of session %q", req.GetSession()).Next("Pass the ids of its calls in calls.")
	}
	s.Scope.OneSession = s.Scope.OneSession || !c.IsInteractive()
	s.CallsInSession = req.GetSession() != ""
	if s.Paths, err = resolvePaths(c, req.GetPath()); err != nil {
		return err
	}
	for i := range s.Calls {
		if s.Calls[i], err = expandCallID(c, u.history, s.Calls[i]); err != nil {
			return err
		}
	}
	return u.parseRange()
}

// parseRange sets the selection's Since or Range from the request's since and rewind.
func (u *undoCall) parseRange() error {
	s, since := &u.selection, u.request.GetSince()
	switch {
	case since != "":
		selected, err := resolveReference(u.call, u.history, s.Scope, since)
		switch {
		case u.request.GetRewind(), err == nil && selected.Start == nil:
			s.Range = &selected
		case err == nil:
			s.Since = selected.Start.ID
		case api.CodeOf(err) == api.NoHistory:
			s.Since, err = since, nil // reported as a conflict
		}
		return err
	case u.request.GetRewind():
		u.history.Timeline().FlushSteps()
		selected, found, err := u.history.Timeline().FindRewindRange(s.Scope, s.Paths)
		if err == nil && !found {
			return api.Errorf(api.NoHistory, "no checkpoint has changes after it").
				Next("To rewind to another point, pass a call id or an age such as 10m. %s", newAdvisor(u.call).suggestHistory())
		}
		s.Range = &selected
		return err
	}
	return nil
}

// pinRequest returns a request that selects the calls of plan, whatever is recorded later.
func (u *undoCall) pinRequest(plan *history.PendingUndo) *api.RevertCallRequest {
	req := u.request
	pinned := &api.RevertCallRequest{Since: req.GetSince(), Rewind: req.GetRewind(), Path: req.GetPath(), Session: req.GetSession(), Force: req.GetForce()}
	if selected := u.selection.Range; selected != nil && selected.Start != nil {
		pinned.Since, pinned.Session = selected.Start.ID, ""
	} else if pinned.GetSince() == "" || selected != nil {
		pinned.Since, pinned.Session, pinned.Rewind = "", "", false
		for _, record := range plan.Calls {
			pinned.Calls = append(pinned.Calls, record.ID)
		}
	}
	return pinned
}

// buildPlan selects, authorizes and plans the undo. The caller must close the result.
func (u *undoCall) buildPlan(ctx context.Context) (*history.PendingUndo, error) {
	c, req := u.call, u.request
	plan, err := u.history.BeginUndo(ctx, u.selection)
	if err != nil {
		return nil, newAdvisor(c).rewriteError(err)
	}
	bounds, decisions := c.Policy.History().CheckUndo(u.newPolicyRequest(plan))
	decisions = slices.DeleteFunc(decisions, func(decision policy.Decision) bool { return u.authorized[decision] })
	err = u.Authorizer.Authorize(ctx, c, decisions...)
	if err == nil {
		err = plan.BuildPlan(ctx, undo.Options{
			Force: req.GetForce(), SkipConflicts: req.GetSkipConflicts(), Umask: c.Umask, Outside: bounds.Denied, OwnerOnly: bounds.OwnerOnly,
			CanMove: func(path string) bool { return c.Policy.CheckRead(path).Allowed() },
		})
	}
	if err != nil {
		plan.Close()
		return nil, err
	}
	for _, decision := range decisions {
		u.authorized[decision] = true
	}
	if expected := req.GetExpectedPreview(); expected != "" && expected != plan.Digest() {
		plan.Conflicts = append(plan.Conflicts, undo.Conflict{Reason: undo.PreviewChanged, Detail: "files or history have changed since the preview"})
	}
	return plan, nil
}

func (u *undoCall) newPolicyRequest(plan *history.PendingUndo) policy.UndoRequest {
	request := policy.UndoRequest{DryRun: u.request.GetDryRun(), Interactive: u.call.IsInteractive()}
	request.RevertsRollback = slices.ContainsFunc(plan.Calls, func(record *history.Record) bool { return record.Undo != nil && record.Undo.Rollback })
	for _, change := range plan.RecordedChanges() {
		if change.Before != change.After {
			request.Changes = append(request.Changes, policy.UndoChange{
				Path: change.Path, MovedFrom: change.From, IsDir: change.After.IsDir(), RestoresSymlink: change.Before.IsLink(),
				IsCreation: !change.Before.Exists(),
			})
		}
	}
	if u.request.GetForce() && (u.call.IsFromModel() || !u.call.Client.IsOwner()) {
		for _, record := range plan.Calls {
			request.ForcedCallIDs = append(request.ForcedCallIDs, record.ID)
		}
	}
	return request
}

func (u *undoCall) stopJobs(ctx context.Context, jobs []*history.Record) error {
	headers := make([]history.Header, len(jobs))
	for i, record := range jobs {
		headers[i] = record.Header
	}
	stopped, err := u.Supervisor.StopCalls(ctx, u.call.Workspace.ID, headers, errors.New("the job's session was rewound"))
	for _, record := range jobs {
		if slices.Contains(stopped, record.ID) {
			u.stoppedJobs = append(u.stoppedJobs, formatRecord(u.call, record, nil))
		}
	}
	return err
}

// addPreview completes the report of a dry run.
func (u *undoCall) addPreview(report *api.UndoReport, plan *history.PendingUndo) (*api.UndoReport, error) {
	patch, err := patchBuilder{call: u.call, history: u.history, plan: plan}.buildPatch(netdiff.Compute(plan.Changes, false), 0)
	if err != nil {
		return nil, err
	}
	for _, record := range plan.Jobs {
		report.StoppedJobs = append(report.StoppedJobs, formatRecord(u.call, record, nil))
	}
	report.DryRun, report.Preview, report.Coverage = true, plan.Digest(), patch.GetCoverage()
	if u.call.IsInteractive() {
		report.Files = patch.GetFiles()
	}
	report.Diff = patch.GetDiff()
	if u.call.Via == api.ViaMCP {
		truncated := u.Results.Truncate(u.call.Session.Key, &api.UndoReport{Diff: report.GetDiff()}, previewTextLimitBytes).(*api.UndoReport)
		report.Diff, report.Overflow = truncated.GetDiff(), truncated.GetOverflow()
	}
	return report, nil
}

// commitPlan applies plan. If that leaves paths unrestored, it returns report in an error.
func (u *undoCall) commitPlan(ctx context.Context, plan *history.PendingUndo, report *api.UndoReport) (*api.UndoReport, error) {
	if !plan.IsPartial() {
		report.CallId = u.call.ID
		if err := plan.Commit(ctx, u.call.Recording, report); err != nil {
			return nil, err
		}
		return report, nil
	}
	failure := newAdvisor(u.call).newIncompleteError(plan, u.request)
	if !plan.HasEffect() {
		return nil, failure.WithData(report)
	}
	report.CallId = u.call.ID
	failure = failure.WithEffect(api.EffectPartial).WithData(report)
	if err := plan.Commit(ctx, u.call.Recording, failure); err != nil {
		return nil, err
	}
	return nil, failure
}

func (u *undoCall) formatPlan(plan *history.PendingUndo) *api.UndoReport {
	c := u.call
	report := &api.UndoReport{
		Changed: changeset.FormatChanges(c, plan.Changes), Skipped: formatSkipped(c, plan.Skipped, nil),
		AlreadyUndone: plan.AlreadyUndone, StoppedJobs: u.stoppedJobs, Partial: plan.IsPartial(),
	}
	if selected := u.selection.Range; selected != nil {
		report.Checkpoint = formatCheckpoint(selected.Start)
	}
	for _, path := range plan.Merged {
		report.Merged = append(report.Merged, c.FormatPath(path))
	}
	for _, record := range plan.Calls {
		row := formatRecord(c, record, record.Changes())
		row.Changed = nil // report.Changed lists them
		report.Undone = append(report.Undone, row)
	}
	for _, conflict := range plan.Conflicts {
		row := &api.UndoConflictPath{Reason: conflict.Reason, Detail: conflict.Detail, CallId: conflict.Call}
		if conflict.Path != "" {
			row.Path = c.FormatPath(conflict.Path)
		}
		report.Conflicts = append(report.Conflicts, row)
	}
	return report
}
