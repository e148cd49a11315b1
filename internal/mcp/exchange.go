package mcp

import (
	"context"
	"crypto/rand"
	"sync"
	"time"

	"connectrpc.com/connect/v2"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
	"google.golang.org/protobuf/proto"

	"belay/api"
	"belay/internal/schema"
)

const (
	// dialogTimeout is how long a call waits for its dialog. It leaves time for the retry within jobCallTimeout.
	dialogTimeout = jobCallTimeout - 5*time.Second
	// watchDelay avoids a WatchApprovals call for commands that exit quickly.
	watchDelay = 50 * time.Millisecond
)

// An exchange is one tool call from a client that supports elicitation. It may span several MCP requests, and
// the daemon call keeps running between them.
type exchange struct {
	request proto.Message
	jobID   string
	// original is request as the client sent it, before it got a call id.
	original proto.Message
	// outcome receives the result of the current attempt, and stop cancels that attempt.
	outcome chan schema.Outcome
	stop    context.CancelFunc
	// pendingApproval is the approval that the client is showing to its user.
	pendingApproval *api.Approval
}

// exchanges holds the state that the calls of one server share.
type exchanges struct {
	suspended sync.Map // request state -> *exchange
	prompted  sync.Map // IDs of blocking approvals that have a dialog; every call of the session receives them
}

// callTool sends request to the daemon, and prompts the user for each approval that it requires.
func (s *server) callTool(ctx context.Context, call *sdk.CallToolRequest, daemon *connect.Client, request proto.Message) *sdk.CallToolResult {
	progress := progressReporter{call: call, daemon: daemon}
	defer progress.stop()
	if !canElicit(call) {
		progress.jobID = schema.Of(request).EnsureJobID(request)
		progress.start(ctx)
		return s.buildResult(request, sendRequest(ctx, call, daemon, request))
	}
	x, err := s.openExchange(ctx, call, daemon, request)
	if err != nil {
		return s.buildResult(request, schema.NewOutcome(nil, err))
	}
	progress.jobID = x.jobID
	progress.start(ctx)
	started, dismissed := time.Now(), x.pendingApproval
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	blocking := watchApprovals(ctx, call, daemon, schema.Of(request))
	for {
		select {
		case <-ctx.Done():
			x.stop()
			return s.buildResult(x.request, <-x.outcome)
		case approval := <-blocking:
			if inputRequest := s.promptWhileRunning(ctx, call, daemon, x, approval); inputRequest != nil {
				return inputRequest
			}
		case outcome := <-x.outcome:
			approval := findApproval(ctx, call, daemon, outcome)
			if approval == nil || approval.GetId() == dismissed.GetId() || buildForm(approval) == nil {
				return s.buildResult(x.request, outcome)
			}
			if call.ProtocolVersion() >= roundTripRevision {
				x.outcome <- outcome
				return s.suspendExchange(x, approval)
			}
			select {
			case decided := <-elicitDecision(ctx, call, daemon, approval, buildForm(approval)):
				if decided {
					x.startAttempt(ctx, call, daemon, started.Add(jobCallTimeout))
					progress.start(ctx)
					continue
				}
			case <-time.After(dialogTimeout - time.Since(started)):
			case <-ctx.Done():
			}
			return s.buildResult(x.request, outcome)
		}
	}
}

// openExchange starts an exchange, or resumes the one that the call's requestState names. On return,
// pendingApproval is set only if the user dismissed its dialog.
func (s *server) openExchange(ctx context.Context, call *sdk.CallToolRequest, daemon *connect.Client, request proto.Message) (*exchange, error) {
	if call.Params.RequestState == "" {
		x := &exchange{request: request, original: proto.Clone(request)}
		x.jobID = schema.Of(request).EnsureJobID(request)
		x.startAttempt(ctx, call, daemon, time.Time{})
		return x, nil
	}
	stored, _ := s.suspended.Load(call.Params.RequestState)
	x, ok := stored.(*exchange)
	if ok && !proto.Equal(x.original, request) {
		return nil, api.Errorf(api.InvalidArgument, "the requestState belongs to another call").
			Next("Send the response with the tool and arguments of the original call.")
	}
	if !ok || !s.suspended.CompareAndDelete(call.Params.RequestState, x) {
		return nil, api.Errorf(api.NotFound, "the approval request for this requestState has expired").
			Next("Call history to see whether a command ran, then retry the call.")
	}
	result, _ := call.Params.InputResponses[inputRequestKey].(*sdk.ElicitResult)
	if submitDecision(ctx, call, daemon, x.pendingApproval, result) {
		if !x.pendingApproval.GetHeld() {
			x.startAttempt(ctx, call, daemon, time.Time{})
		}
		x.pendingApproval = nil
	}
	return x, nil
}

// startAttempt sends the request to the daemon in the background. A zero deadline means none.
func (x *exchange) startAttempt(ctx context.Context, call *sdk.CallToolRequest, daemon *connect.Client, deadline time.Time) {
	ctx, stop := context.WithCancel(context.WithoutCancel(ctx))
	outcome := make(chan schema.Outcome, 1)
	x.outcome, x.stop = outcome, stop
	go func() {
		defer stop()
		if !deadline.IsZero() {
			var cancel context.CancelFunc
			ctx, cancel = context.WithDeadline(ctx, deadline)
			defer cancel()
		}
		outcome <- sendRequest(ctx, call, daemon, x.request)
	}()
}

// promptWhileRunning prompts for an approval that blocks a running command. From roundTripRevision on, it
// returns the result that contains the input request; otherwise it returns nil.
func (s *server) promptWhileRunning(ctx context.Context, call *sdk.CallToolRequest, daemon *connect.Client, x *exchange, approval *api.Approval) *sdk.CallToolResult {
	if _, prompted := s.prompted.LoadOrStore(approval.GetId(), true); prompted || buildForm(approval) == nil {
		return nil
	}
	time.AfterFunc(time.Until(time.UnixMilli(approval.GetExpiresMs())), func() { s.prompted.Delete(approval.GetId()) })
	if call.ProtocolVersion() >= roundTripRevision {
		return s.suspendExchange(x, approval)
	}
	elicitDecision(ctx, call, daemon, approval, buildForm(approval))
	return nil
}

// suspendExchange stores x until the client's next request provides the decision. The requestState is only a
// random key, so a client gains nothing by modifying it.
func (s *server) suspendExchange(x *exchange, approval *api.Approval) *sdk.CallToolResult {
	state := rand.Text()
	x.pendingApproval = approval
	s.suspended.Store(state, x)
	time.AfterFunc(time.Until(time.UnixMilli(approval.GetExpiresMs())), func() { s.suspended.Delete(state) })
	return &sdk.CallToolResult{InputRequests: sdk.InputRequestMap{inputRequestKey: buildForm(approval)}, RequestState: state}
}

// watchApprovals delivers the approvals that block the session's commands and scripts, until ctx is done. It
// returns a nil channel for an operation that runs neither.
func watchApprovals(ctx context.Context, call *sdk.CallToolRequest, daemon *connect.Client, operation *schema.Operation) <-chan *api.Approval {
	if operation.GetEffect() != api.Effect_EFFECT_EXEC {
		return nil
	}
	blocking := make(chan *api.Approval)
	go func() {
		select {
		case <-ctx.Done():
			return
		case <-time.After(watchDelay):
		}
		stream, err := api.NewExecutorClient(daemon).WatchApprovals(withHeaders(ctx, call), new(api.WatchApprovalsRequest))
		if err != nil {
			return
		}
		defer stream.Close()
		for update, err := stream.Receive(); err == nil; update, err = stream.Receive() {
			select {
			case blocking <- update.GetApproval():
			case <-ctx.Done():
			}
		}
	}()
	return blocking
}
