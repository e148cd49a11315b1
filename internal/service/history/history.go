// Package history implements the RPCs that list, compare, undo and prune recorded calls.
package history

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"belay/api"
	"belay/internal/authz"
	"belay/internal/call"
	"belay/internal/changeset"
	"belay/internal/config"
	"belay/internal/history"
	"belay/internal/history/netdiff"
	"belay/internal/history/undo"
	"belay/internal/page"
	"belay/internal/policy"
	"belay/internal/schema"
	"belay/internal/supervisor"
	"belay/internal/workspace"
)

const (
	defaultCallLimit = 20
	// maxListedChanges is the number of changed paths that a list shows for each call.
	maxListedChanges = 20
	// maxListedEntries is the number of entries that a report names for a directory that undo retains.
	maxListedEntries = 10
)

// Service implements the history RPCs.
type Service struct {
	Authorizer *authz.Authorizer
	Workspaces *workspace.Registry
	Supervisor *supervisor.Supervisor
	Results    *page.Store
}

// ListCalls lists the calls that the caller may read, or returns one with its diff.
func (s *Service) ListCalls(ctx context.Context, req *api.ListCallsRequest) (*api.ListCallsResponse, error) {
	c := call.FromContext(ctx)
	h, err := openHistory(c)
	if err != nil {
		return nil, err
	}
	if req.GetDiff() && req.GetCall() == "" {
		return s.showNetDiff(ctx, req)
	}
	query := history.Query{Offset: int(req.GetOffset()), Limit: int(cmp.Or(req.GetLimit(), defaultCallLimit))}
	session := req.GetSession()
	if req.GetCall() != "" {
		session = "" // a call is found by its ID in any session
	}
	if query.Scope, err = resolveScope(c, h, session); err != nil {
		return nil, err
	}
	if req.GetSince() != "" {
		selected, err := resolveReference(c, h, query.Scope, req.GetSince())
		if err != nil {
			return nil, err
		}
		query.Scope, query.MinSequence = selected.Scope, selected.StartSequence
	}
	if req.GetPath() != "" {
		if query.Path, err = s.Authorizer.AuthorizePath(ctx, c, policy.List, req.GetPath()); err != nil {
			return nil, err
		}
	}
	if req.GetCall() != "" {
		return showCall(c, h, req.GetCall(), query.Path)
	}
	records, hasMore, err := h.List(query)
	if err != nil {
		return nil, err
	}
	checkpoints, err := h.Timeline().FindCheckpoints(records)
	if err != nil {
		return nil, err
	}
	resp, remainingBytes := new(api.ListCallsResponse), c.TextLimit
	for i, record := range records {
		row := formatRecord(c, record, filterChanges(record.Changes(), query.Path))
		row.Checkpoint = formatCheckpoint(checkpoints[i])
		if c.IsInteractive() {
			addOutcome(row, h, record)
		}
		remainingBytes -= 2*proto.Size(row) + 200 // an estimate of its size as JSON
		if remainingBytes < 0 && len(resp.GetCalls()) > 0 {
			hasMore = true
			break
		}
		resp.Calls = append(resp.Calls, row)
	}
	if hasMore {
		next := proto.CloneOf(req)
		next.Offset += int32(len(resp.GetCalls()))
		resp.Continuation = schema.Continue(next)
	}
	return resp, nil
}

// showNetDiff offers GetDiff through the history tool.
func (s *Service) showNetDiff(ctx context.Context, req *api.ListCallsRequest) (*api.ListCallsResponse, error) {
	request := &api.GetDiffRequest{Since: req.GetSince(), Session: req.GetSession()}
	if req.GetPath() != "" {
		request.Path = []string{req.GetPath()}
	}
	net, err := s.GetDiff(ctx, request)
	if err != nil {
		return nil, err
	}
	return &api.ListCallsResponse{Diff: net.GetDiff(), Files: net.GetFiles(), Uncovered: net.GetUncovered(), Coverage: net.GetCoverage()}, nil
}

// DeleteCallHistory deletes the selected calls, if any, and reclaims unreferenced storage.
func (s *Service) DeleteCallHistory(ctx context.Context, req *api.DeleteCallHistoryRequest) (*api.DeleteCallHistoryResponse, error) {
	options := history.PruneOptions{Calls: req.GetCalls(), Client: call.FromContext(ctx).Client.ID, DryRun: req.GetDryRun()}
	if req.GetAll() && (req.Keep != nil || req.GetOlderThan() != "" || len(req.GetCalls()) > 0) {
		return nil, api.Errorf(api.InvalidArgument, "all cannot be combined with calls, keep or older_than")
	}
	if len(req.GetCalls()) > 0 && (req.Keep != nil || req.GetOlderThan() != "") {
		return nil, api.Errorf(api.InvalidArgument, "calls cannot be combined with keep or older_than")
	}
	if req.GetAll() || req.Keep != nil {
		options.Keep = new(int(req.GetKeep()))
	}
	if req.GetOlderThan() != "" {
		age, ok := config.ParseAge(req.GetOlderThan())
		if !ok {
			return nil, api.Errorf(api.InvalidArgument, "older_than is %q, which is not an age such as 30d, 12h or 90m", req.GetOlderThan())
		}
		options.Before = time.Now().Add(-age)
	}
	c := call.FromContext(ctx)
	if err := c.CheckLocalEffects(); err != nil {
		return nil, err
	}
	// Workspaces are removed first, because that needs no free space.
	var removed []*api.KnownWorkspace
	if len(req.GetCalls()) == 0 && c.IsLocalOwner() {
		var err error
		if removed, err = s.Workspaces.RemoveGone(ctx, req.GetDryRun()); err != nil {
			return nil, err
		}
	}
	h, err := c.Workspace.History()
	if err != nil {
		return nil, err
	}
	result, err := h.Prune(ctx, options)
	if err != nil {
		return nil, err
	}
	return &api.DeleteCallHistoryResponse{Deleted: int32(result.CallCount), FreedBytes: result.FreedBytes, Bytes: result.SizeBytes, DryRun: req.GetDryRun(), RemovedWorkspaces: removed}, nil
}

// openHistory returns the history of c's workspace, if c has local effects.
func openHistory(c *call.Call) (*history.History, error) {
	if err := c.CheckLocalEffects(); err != nil {
		return nil, err
	}
	return c.Workspace.History()
}

// filterChanges returns the changes that affect path, or all if path is empty.
func filterChanges(changes []history.Change, path string) []history.Change {
	return slices.DeleteFunc(changes, func(change history.Change) bool { return path != "" && !change.Affects(path) })
}

func formatRecord(c *call.Call, record *history.Record, changes []history.Change) *api.CallRecord {
	changed := changeset.FormatChanges(c, changes)
	row := &api.CallRecord{
		CallId: record.ID, Tool: record.Tool, Summary: record.Subject(), State: record.State, Redo: record.Action() != record.Tool,
		Changed: changed[:min(len(changed), maxListedChanges)], TotalChanged: int32(len(changed)),
		Sequence: record.Sequence, TimeMs: record.Time.UnixMilli(), Client: record.Client, Session: record.Session,
		SessionName: history.AbbreviateSessionID(record.Session),
		Inferred:    slices.ContainsFunc(record.Steps, func(step history.Step) bool { return step.Inferred }),
	}
	if record.Parent != "" {
		row.Parent = new(record.Parent)
	}
	return row
}

// addOutcome copies how the call ended from its stored reply to row.
func addOutcome(row *api.CallRecord, h *history.History, record *history.Record) {
	if record.Tool != "run" && record.Tool != "run_code" {
		return
	}
	reply, _ := h.ReadReply(record) // a call is listed even if its reply is lost
	if last, ok := reply.(*api.StreamCommandResponse); ok {
		reply = last.GetReport()
	}
	switch reply := reply.(type) {
	case *api.JobReport:
		if reply != nil {
			row.ExitCode, row.Stopped = reply.ExitCode, reply.Stopped
		}
	case *api.Error:
		row.ErrorCode = new(reply.GetCode())
	}
}

func showCall(c *call.Call, h *history.History, id, path string) (*api.ListCallsResponse, error) {
	id, err := expandCallID(c, h, id)
	if err != nil {
		return nil, err
	}
	record, err := h.Find(c.HistoryScope(), id)
	if err != nil {
		return nil, err
	} else if record == nil {
		return nil, api.Errorf(api.NoHistory, "no call %s is recorded in this workspace", id).Next("%s", newAdvisor(c).suggestHistory())
	}
	changes := filterChanges(record.Changes(), path)
	resp := &api.ListCallsResponse{Calls: []*api.CallRecord{formatRecord(c, record, changes)}, Changed: changeset.FormatChanges(c, changes)}
	for _, step := range record.Steps {
		resp.Uncovered = append(resp.Uncovered, formatSkipped(c, step.Unrestorable, nil)...)
	}
	patch, err := patchBuilder{call: c, history: h, includeIgnored: path != ""}.buildPatch(netdiff.Compute(changes, false), 0)
	if err != nil {
		return nil, err
	}
	resp.Diff, resp.Coverage = patch.GetDiff(), patch.GetCoverage()
	if c.IsInteractive() {
		resp.Files = patch.GetFiles()
	}
	return resp, nil
}

// formatSkipped converts those of paths that pass filter, which may be nil.
func formatSkipped(c *call.Call, paths []undo.SkippedPath, filter func(path string) bool) (rows []*api.SkippedPath) {
	for _, skipped := range paths {
		if filter == nil || filter(skipped.Path) {
			rows = append(rows, &api.SkippedPath{Path: c.FormatPath(skipped.Path), Reason: skipped.Reason + formatEntries(c, skipped.Entries)})
		}
	}
	return rows
}

// formatEntries returns a suffix for a reason that names those of paths that c may read, or "".
func formatEntries(c *call.Call, paths []string) string {
	var names []string
	for _, path := range slices.Sorted(slices.Values(paths)) {
		if len(names) < maxListedEntries && c.Policy.CheckRead(path).Allowed() {
			names = append(names, c.FormatPath(path))
		}
	}
	switch omittedCount := len(paths) - len(names); {
	case len(names) == 0:
		return ""
	case omittedCount > 0:
		return fmt.Sprintf(": %s and %d more", strings.Join(names, ", "), omittedCount)
	}
	return ": " + strings.Join(names, ", ")
}
