package mcp

import (
	"context"
	"slices"
	"time"

	"connectrpc.com/connect/v2"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"belay/api"
)

const (
	companionInstructions = "Your shell and file tools run through belay, which sandboxes commands and records every change. " +
		"grep and glob use an index. undo reverts edits and commands."
	// alwaysLoadKey, in a tool's _meta, prevents Claude Code from deferring the tool until the model searches for it.
	alwaysLoadKey = "anthropic/alwaysLoad"
	// sessionPollInterval is the interval at which a companion checks whether the client has started another conversation.
	sessionPollInterval = time.Second
)

// isCompanionTool reports whether a client with its own shell, read and edit tools lacks the tool.
func isCompanionTool(name string) bool {
	return slices.Contains([]string{"grep", "glob", "history", "undo", "result"}, name)
}

// configureCompanion limits the server to the revisions before roundTripRevision. A native command is not an MCP
// call, so only a request from the server can show a dialog for it.
func (s *server) configureCompanion(options *sdk.ServerOptions) {
	options.Instructions = companionInstructions
	options.Capabilities.Prompts = nil // the client would list them before its first request
	options.SupportedProtocolVersions = slices.DeleteFunc(sdk.SupportedProtocolVersions(), func(revision string) bool { return revision >= roundTripRevision })
	options.InitializedHandler = func(ctx context.Context, request *sdk.InitializedRequest) {
		// The helpers of package mcp take the client's session and capabilities from a tool call.
		if call := (&sdk.CallToolRequest{Session: request.Session, Params: new(sdk.CallToolParamsRaw)}); canElicit(call) {
			go s.promptForCommands(context.WithoutCancel(ctx), call)
		}
	}
}

// promptForCommands shows a dialog for each approval that blocks a command of the current session, for the lifetime
// of the process.
func (s *server) promptForCommands(ctx context.Context, call *sdk.CallToolRequest) {
	for ; ; time.Sleep(sessionPollInterval) {
		if daemon, err := s.RunningDaemon(ctx); err == nil {
			s.promptInSession(ctx, call, daemon)
		}
	}
}

// promptInSession returns when the stream from daemon ends, or s.RunningDaemon returns another client.
func (s *server) promptInSession(ctx context.Context, call *sdk.CallToolRequest, daemon *connect.Client) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		defer cancel()
		for current := daemon; current == daemon && ctx.Err() == nil; current, _ = s.RunningDaemon(ctx) {
			time.Sleep(sessionPollInterval)
		}
	}()
	stream, err := api.NewExecutorClient(daemon).WatchApprovals(withHeaders(ctx, call), new(api.WatchApprovalsRequest))
	if err != nil {
		return
	}
	defer stream.Close()
	for update, err := stream.Receive(); err == nil; update, err = stream.Receive() {
		go promptWhileBlocking(ctx, call, daemon, update.GetApproval())
	}
}

// promptWhileBlocking shows the dialog for approval, and withdraws it once no command waits for the decision.
func promptWhileBlocking(ctx context.Context, call *sdk.CallToolRequest, daemon *connect.Client, approval *api.Approval) {
	dialog := buildForm(approval)
	if dialog == nil {
		return
	}
	dialogCtx, withdraw := context.WithCancel(ctx)
	defer withdraw()
	go func() {
		defer withdraw()
		isBlocking := func(pending *api.Approval) bool { return pending.GetId() == approval.GetId() && pending.GetHeld() }
		for {
			time.Sleep(sessionPollInterval)
			pending, _ := api.NewExecutorClient(daemon).ListApprovals(withHeaders(dialogCtx, call), new(api.ListApprovalsRequest))
			if !slices.ContainsFunc(pending.GetApprovals(), isBlocking) {
				return
			}
		}
	}()
	if result, err := call.Session.Elicit(dialogCtx, dialog); err == nil {
		submitDecision(ctx, call, daemon, approval, result)
	}
}
