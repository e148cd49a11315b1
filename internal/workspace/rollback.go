package workspace

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"

	"google.golang.org/protobuf/proto"

	"belay/api"
	"belay/internal/audit"
	"belay/internal/fstree"
	"belay/internal/history"
	"belay/internal/history/fstx"
	"belay/internal/history/undo"
	"belay/internal/schema"
)

// RollBackScript reverts the failed atomic script resp.CallId by calling revert. It adds the paths
// that were not restored to resp.Uncovered, sets resp.RolledBack if there are none, and returns a
// summary for the script's error. reverted is false if revert failed and so changed nothing.
func RollBackScript(resp *api.RunCodeResponse, revert func(*api.RevertCallRequest) (*api.UndoReport, error)) (summary string, reverted bool) {
	report, err := revert(&api.RevertCallRequest{CallId: api.NewID(), Calls: []string{resp.GetCallId()}})
	if failure := api.AsError(err); api.CodeOf(err) == api.UndoIncomplete {
		report, _ = failure.Reply().(*api.UndoReport)
	} else if err != nil {
		return "Its changes could not be reverted: " + schema.NewOutcome(nil, err).Error.GetMessage(), false
	}
	listed := map[string]bool{}
	for _, path := range resp.GetUncovered() {
		listed[path.GetPath()] = true
	}
	for _, path := range report.GetSkipped() {
		if !listed[path.GetPath()] {
			resp.Uncovered = append(resp.Uncovered, &api.UncoveredPath{Path: path.GetPath(), Reason: path.GetReason()})
		}
	}
	if paths := resp.GetUncovered(); len(paths) > 0 {
		return "Its changes were reverted, except at " + describePaths(len(paths), paths[0].GetPath(), paths[0].GetReason()) + ".", true
	}
	resp.RolledBack = true
	return "Its changes were reverted.", true
}

// RollBackCommand undoes the changes of command, which has exited but whose call has not yet
// returned. It needs no authorization, since it only restores the state before that call.
func (w *Workspace) RollBackCommand(ctx context.Context, command history.Header) (*api.UndoReport, error) {
	h, err := w.History()
	if err != nil {
		return nil, err
	}
	trees, err := w.loadTrees()
	if err != nil {
		return nil, err
	}
	r := scriptRecovery{h, w.options.Audit, w.ID, slices.Concat(trees.roots, trees.gitDirs)}
	return r.revert(ctx, command, &api.RevertCallRequest{CallId: api.NewID(), Calls: []string{command.ID}})
}

// describePaths describes count paths by the first one, in encoded form, and its reason.
func describePaths(count int, firstPath, reason string) string {
	description := fmt.Sprintf("%s (%s)", api.ShowPath(firstPath), reason)
	if count > 1 {
		return fmt.Sprintf("%s and %d more", description, count-1)
	}
	return description
}

// A scriptRecovery rolls back the atomic scripts that a crash interrupted. There is no caller
// to authorize, so it does only what an undo does within the workspace, without force or approval.
type scriptRecovery struct {
	history     *history.History
	audit       *audit.Log
	workspaceID string
	trees       []*fstree.Tree // the roots and git dirs
}

// rollBack rolls back scriptCall, and returns the error that a replay of it receives.
func (r scriptRecovery) rollBack(scriptCall history.Header, interrupted []history.Header) *api.Error {
	resp := &api.RunCodeResponse{CallId: scriptCall.ID}
	summary, reverted := RollBackScript(resp, func(req *api.RevertCallRequest) (*api.UndoReport, error) {
		if hasAmbiguousChanges(scriptCall, interrupted) {
			return nil, errors.New("a command outside the script was interrupted too, and their changes cannot be distinguished")
		}
		return r.revert(context.Background(), scriptCall, req)
	})
	const format = "the script was interrupted when belay stopped. %s"
	switch {
	case !reverted:
		slog.Warn("cannot roll back an interrupted atomic script", "call", scriptCall.ID, "error", summary)
		return api.Errorf(api.OutcomeUnknown, format, summary).
			WithEffect(api.EffectUnknown).Next("Call undo with calls=[%q] and dry_run to list the conflicts.", scriptCall.ID)
	case !resp.GetRolledBack():
		return api.Errorf(api.ScriptFailed, format, summary).WithEffect(api.EffectPartial).Next("To see what it changed, call history with call=%q.", scriptCall.ID)
	}
	return api.Errorf(api.ScriptFailed, format, summary).Next("To run it again, use a new call_id.").WithData(resp)
}

// hasAmbiguousChanges reports whether commands were interrupted both inside and outside the
// script. Recovery then attributes all of their changes to the newest one.
func hasAmbiguousChanges(scriptCall history.Header, interrupted []history.Header) bool {
	var inside, outside bool
	for _, header := range interrupted {
		if header.Tool == "run" {
			inScript := header.Client == scriptCall.Client && header.Parent == scriptCall.ID
			inside, outside = inside || inScript, outside || !inScript
		}
	}
	return inside && outside
}

func (r scriptRecovery) revert(ctx context.Context, scriptCall history.Header, req *api.RevertCallRequest) (*api.UndoReport, error) {
	plan, err := r.history.BeginUndo(ctx, history.Selection{Scope: history.Scope{Client: scriptCall.Client}, Calls: req.GetCalls(), Script: scriptCall.ID})
	if err != nil {
		return nil, err
	}
	defer plan.Close()
	options := undo.Options{Outside: map[string]bool{}, Umask: 0o022}
	for _, path := range fstx.ListPaths(plan.RecordedChanges()) {
		options.Outside[path] = !treesContain(r.trees, path)
	}
	if err := plan.BuildPlan(ctx, options); err != nil || len(plan.Calls) == 0 {
		return nil, err
	}
	if conflicts := plan.Conflicts; len(conflicts) > 0 {
		return nil, errors.New("there is a conflict at " + describePaths(len(conflicts), api.EncodePath(conflicts[0].Path), conflicts[0].Detail))
	}
	report := &api.UndoReport{CallId: req.GetCallId()}
	for _, skipped := range plan.Skipped {
		report.Skipped = append(report.Skipped, &api.SkippedPath{Path: api.EncodePath(skipped.Path), Reason: skipped.Reason})
	}
	return report, r.commit(ctx, scriptCall, plan, req, report)
}

// commit applies plan as the script's last call, and records it in history and the audit log.
func (r scriptRecovery) commit(ctx context.Context, scriptCall history.Header, plan *history.PendingUndo, req *api.RevertCallRequest, report *api.UndoReport) error {
	recording, _, err := r.history.Claim(ctx, history.Header{ID: req.GetCallId(), Client: scriptCall.Client, Session: scriptCall.Session, Parent: cmp.Or(scriptCall.Parent, scriptCall.ID), Tool: "undo"})
	if err != nil {
		return err
	}
	ctx, entry := r.audit.Begin(ctx, proto.Marshal)
	entry.Update(func(record *api.AuditRecord) {
		record.Client, record.Workspace, record.Session, record.Via = scriptCall.Client, r.workspaceID, audit.Text(scriptCall.Session), api.ViaScript
		record.Rpc, record.Tool, record.Decision, record.Flags = "RevertCall", "undo", audit.Allow, []string{"rollback"}
		audit.PathBase{}.DescribeRequest(record, req)
	})
	err = plan.Commit(ctx, recording, report)
	record, _ := entry.End()
	outcome := proto.Message(report)
	audit.PathBase{}.DescribeReply(record, report)
	if err != nil {
		outcome = api.AsError(err)
		audit.DescribeFailure(record, api.AsError(err))
	}
	if r.audit.Append(record) != nil {
		r.audit.Postpone(record)
	}
	_ = recording.SaveReply(ctx, outcome) // history retries the write
	return err
}
