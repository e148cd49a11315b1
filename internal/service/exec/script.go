package exec

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"

	"belay/api"
	"belay/internal/call"
	"belay/internal/changeset"
	"belay/internal/history"
	"belay/internal/history/undo"
	"belay/internal/job"
	"belay/internal/policy"
	"belay/internal/schema"
	"belay/internal/script"
	"belay/internal/text"
	"belay/internal/workspace"
)

const (
	defaultScriptTimeoutMs = 120_000
	// maxValueDepth keeps a returned value within the recursion limit of every protobuf decoder.
	maxValueDepth = 30
)

// LoadSdk returns TypeScript declarations. It grants no access, and no tool requires it.
func (s *Service) LoadSdk(ctx context.Context, req *api.LoadSdkRequest) (*api.LoadSdkResponse, error) {
	settings, err := s.Policies.LoadSettings(call.FromContext(ctx))
	if err != nil {
		return nil, err
	}
	tools, err := schema.SelectOperations(schema.ListScriptable(settings.AllowedTools), req.GetTools()...)
	if err != nil {
		return nil, err
	}
	return &api.LoadSdkResponse{Declarations: schema.FormatDeclarations(tools)}, nil
}

// RunCode runs a script as a job, and waits for it until the caller's deadline is near.
func (s *Service) RunCode(ctx context.Context, req *api.RunCodeRequest) (*api.RunCodeResponse, error) {
	c := call.FromContext(ctx)
	if err := c.CheckLocalEffects(); err != nil {
		return nil, err
	}
	if req.GetAtomic() && !c.Client.IsOwner() && !c.HasPermissionInWorkspace(policy.Undo) {
		return nil, api.Errorf(api.PolicyDenied, "an atomic script needs the permission undo").Next("Call again without atomic.")
	}
	run := &scriptRun{service: s, call: c, request: req, tools: schema.ListScriptable(c.Settings.AllowedTools)}
	resp, err := s.Supervisor.RunJob(ctx, c, call.Summarize(req), run.execute)
	if err != nil {
		return nil, err
	} else if resp == nil {
		return &api.RunCodeResponse{CallId: c.ID, JobId: new(c.ID)}, nil
	}
	return resp.(*api.RunCodeResponse), nil
}

// A scriptRun dispatches and counts the calls of one script.
type scriptRun struct {
	service *Service
	call    *call.Call
	request *api.RunCodeRequest
	tools   []*schema.Operation

	mu                         sync.Mutex // guards the fields below while the script runs
	callCount                  int32
	failedCalls, mutatingCalls []*api.RunCodeResponse_Call
}

func (r *scriptRun) execute(ctx context.Context, _ *job.Job) (proto.Message, error) {
	program := script.Program{Code: r.request.GetCode(), Tools: map[string]bool{}}
	for _, tool := range r.tools {
		// Calls of result are serialized, so that a page is not read before the preceding put or release.
		program.Tools[tool.GetTool()] = !tool.HasEffects() && tool.GetTool() != "result"
	}
	scriptCtx, cancel := script.WithTimeout(ctx, time.Duration(cmp.Or(r.request.GetTimeoutMs(), defaultScriptTimeoutMs))*time.Millisecond)
	defer cancel()
	result, err := r.service.Scripts.Run(scriptCtx, program, r.dispatchCall)
	resp := &api.RunCodeResponse{
		CallId: r.call.ID, Output: text.EscapeInvalid(result.Output),
		Calls: slices.Concat(r.failedCalls, r.mutatingCalls), TotalCalls: r.callCount, FailedCalls: int32(len(r.failedCalls)),
	}
	if err == nil && len(result.Value) > 0 {
		resp.Value = new(structpb.Value)
		if (protojson.UnmarshalOptions{RecursionLimit: maxValueDepth + 1}).Unmarshal(result.Value, resp.Value) != nil { // a leaf counts as a level
			resp.Value, err = nil, api.Errorf(api.ScriptFailed, "the script returned a value that is nested more than %d deep", maxValueDepth)
		}
	}
	if err != nil && r.request.GetAtomic() {
		r.service.Supervisor.StopScriptJobs(r.call) // a running command cannot be undone
	}
	if len(resp.GetCalls()) > 0 {
		changes, unrestorable, loadErr := r.loadChanges()
		resp.Changed, resp.Uncovered = changeset.FormatChanges(r.call, changes), changeset.FormatUnrestorable(r.call, unrestorable)
		err = cmp.Or(err, loadErr)
	}
	if err != nil {
		return nil, r.handleFailure(context.WithoutCancel(ctx), err, resp)
	}
	return resp, nil
}

// dispatchCall sends one call of the script. ctx contains the script's call, which becomes its parent.
func (r *scriptRun) dispatchCall(ctx context.Context, inner script.Call) ([]byte, error) {
	picked, err := schema.SelectOperations(r.tools, inner.Tool)
	if err != nil {
		return nil, err
	}
	operation := picked[0]
	request := operation.NewRequest()
	outcome := schema.NewOutcome(nil, schema.Decode(inner.Args, request))
	if outcome.Error == nil {
		outcome = schema.Call(ctx, r.service.Client, request)
	} else {
		schema.Call(ctx, r.service.Client, &api.RecordRefusalRequest{Tool: inner.Tool})
	}
	isMutating := operation.HasEffects() && !operation.IsUnrecorded(request)
	r.recordCall(inner, outcome, isMutating)
	if isMutating && outcome.Error != nil && r.request.GetAtomic() {
		return nil, api.Errorf(api.ScriptFailed, "%s at line %d failed with %s, which ends an atomic script", inner.Tool, inner.Line, outcome.Error.GetCode()).
			Next("%s", outcome.Error.GetNextAction())
	}
	return outcome.JSON(), nil
}

func (r *scriptRun) recordCall(inner script.Call, outcome schema.Outcome, isMutating bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.callCount++
	if outcome.Error == nil && !isMutating {
		return
	}
	row := &api.RunCodeResponse_Call{Tool: inner.Tool, Line: int32(inner.Line), Status: outcome.Status()}
	if resp, ok := outcome.Reply.(interface{ GetCallId() string }); ok {
		row.CallId = resp.GetCallId()
	}
	if outcome.Error == nil {
		r.mutatingCalls = append(r.mutatingCalls, row)
		return
	}
	row.Code, row.Message = new(outcome.Error.GetCode()), new(text.Truncate(outcome.Error.GetMessage(), 500))
	r.failedCalls = append(r.failedCalls, row)
}

// loadChanges returns the recorded changes of the script's calls, and the paths that undo cannot restore.
func (r *scriptRun) loadChanges() (changes []history.Change, unrestorable []undo.SkippedPath, err error) {
	h, err := r.call.Workspace.History()
	if err != nil {
		return nil, nil, err
	}
	record, err := h.Find(r.call.HistoryScope(), r.call.ID)
	if record == nil {
		return nil, nil, err
	}
	for _, step := range record.Steps {
		unrestorable = append(unrestorable, step.Unrestorable...)
	}
	return record.Changes(), unrestorable, err
}

// handleFailure rolls back an atomic script, and returns the error of the failed script.
func (r *scriptRun) handleFailure(ctx context.Context, cause error, resp *api.RunCodeResponse) error {
	failure := api.AsError(cause)
	if failure.GetCode() == string(api.Internal) { // the cause with which the job was stopped
		failure = api.Errorf(api.Canceled, "the script was stopped: %v", cause).Next("Call run_code again to rerun it.")
	}
	canUndo := len(resp.GetChanged()) > 0
	if canUndo && r.request.GetAtomic() {
		summary, reverted := workspace.RollBackScript(resp, func(req *api.RevertCallRequest) (*api.UndoReport, error) {
			return api.NewExecutorClient(r.service.Client).RevertCall(ctx, req)
		})
		if !resp.GetRolledBack() {
			failure.Message += "\n" + summary
		}
		if reverted {
			// Undo retains Git's new objects, and reports any other path that it leaves in a git dir as skipped.
			remaining, _, _ := r.loadChanges()
			remaining = slices.DeleteFunc(remaining, func(change history.Change) bool { return r.call.Policy.InGitDir(change.Path) })
			resp.Changed, canUndo = changeset.FormatChanges(r.call, remaining), false
		}
	}
	if canUndo {
		failure = failure.Next("%s To revert its changes, call undo with calls=[%q].", failure.GetNextAction(), r.call.ID)
	}
	if len(resp.GetChanged())+len(resp.GetUncovered())+len(r.mutatingCalls) > 0 && !resp.GetRolledBack() {
		failure = failure.WithEffect(api.EffectPartial)
	}
	return failure.WithData(resp)
}
