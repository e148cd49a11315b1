package mcp

import (
	"context"
	"slices"
	"time"

	"connectrpc.com/connect/v2"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"belay/api"
	"belay/internal/render"
	"belay/internal/schema"
)

const (
	// roundTripRevision is the first MCP revision in which a server sends no requests: it returns an input
	// request, and the client repeats the call with the response.
	roundTripRevision = "2026-07-28"
	// maxPromptBytes limits the text of a dialog. A prompt is never truncated, so a longer one must be approved on
	// the terminal.
	maxPromptBytes = 16 << 10
	// inputRequestKey is the key of a result's only input request.
	inputRequestKey = "approval"
)

// canElicit reports whether the client can show its user a form.
func canElicit(call *sdk.CallToolRequest) bool {
	capabilities := call.ClientCapabilities()
	if capabilities == nil || capabilities.Elicitation == nil {
		return false
	}
	return capabilities.Elicitation.Form != nil || capabilities.Elicitation.URL == nil
}

// buildForm returns the dialog for approval, or nil if its prompt exceeds maxPromptBytes.
func buildForm(approval *api.Approval) *sdk.ElicitParams {
	message := "belay: " + render.FormatApprovalPrompt(approval)
	if len(message) > maxPromptBytes {
		return nil
	}
	return &sdk.ElicitParams{Mode: "form", Message: message, RequestedSchema: map[string]any{
		"type": "object",
		"properties": map[string]any{"scope": map[string]any{
			"type":        "string",
			"title":       "Allow",
			"description": "Once, for this session, or from now on in this workspace.",
			"enum":        []string{"once", "session", "workspace"},
			"default":     approval.GetUsualScope(),
		}},
	}}
}

// findApproval returns the pending approval that blocks outcome, or nil. Only the owner may list approvals, so
// a paired client is never prompted to approve its own call.
func findApproval(ctx context.Context, call *sdk.CallToolRequest, daemon *connect.Client, outcome schema.Outcome) *api.Approval {
	id := outcome.Error.GetApprovalId()
	if id == "" || outcome.Error.GetEffect() != api.EffectNone {
		return nil
	}
	pending, err := api.NewExecutorClient(daemon).ListApprovals(withHeaders(ctx, call), &api.ListApprovalsRequest{Id: id})
	if err != nil {
		return nil
	}
	i := slices.IndexFunc(pending.GetApprovals(), func(approval *api.Approval) bool { return approval.GetId() == id })
	if i < 0 {
		return nil
	}
	return pending.GetApprovals()[i]
}

// submitDecision sends the user's decision to the daemon and reports whether there was one. A dismissed dialog
// leaves the approval pending, unless a command is blocked on it, in which case it is denied.
func submitDecision(ctx context.Context, call *sdk.CallToolRequest, daemon *connect.Client, approval *api.Approval, result *sdk.ElicitResult) bool {
	request := &api.AnswerApprovalRequest{Id: approval.GetId(), Answer: "deny"}
	switch {
	case result != nil && result.Action == "accept":
		request.Answer = "approve"
		request.Scope, _ = result.Content["scope"].(string)
	case result != nil && result.Action == "decline", approval.GetHeld():
	default:
		return false
	}
	_, err := api.NewExecutorClient(daemon).AnswerApproval(withHeaders(ctx, call), request)
	// NOT_FOUND means that the approval was resolved elsewhere or expired; retrying the call shows which.
	return err == nil || api.CodeOf(err) == api.NotFound
}

// elicitDecision sends an elicitation request. The returned channel reports whether the user decided. The
// dialog outlives the call, so a late decision still applies.
func elicitDecision(ctx context.Context, call *sdk.CallToolRequest, daemon *connect.Client, approval *api.Approval, dialog *sdk.ElicitParams) <-chan bool {
	decided := make(chan bool, 1)
	go func() {
		ctx, cancel := context.WithDeadline(context.WithoutCancel(ctx), time.UnixMilli(approval.GetExpiresMs()))
		defer cancel()
		result, _ := call.Session.Elicit(ctx, dialog) // an error counts as a dismissal
		decided <- submitDecision(ctx, call, daemon, approval, result)
	}()
	return decided
}
