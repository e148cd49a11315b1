package mcp

import (
	"context"
	"net/http"

	"connectrpc.com/connect/v2"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"belay/api"
	"belay/internal/session"
)

// withHeaders returns the context for a daemon call made on behalf of an MCP tool call.
func withHeaders(ctx context.Context, call *sdk.CallToolRequest) context.Context {
	var source http.Header
	if call.Extra != nil {
		source = call.Extra.Header
	}
	ctx, header := forwardHeaders(ctx, source)
	if canElicit(call) {
		header.Set(api.HeaderCanAsk, "1")
	}
	return ctx
}

// forwardHeaders returns the context and headers for a daemon call. Over HTTP, it copies the caller's
// credentials, workspace, session and turn from the MCP request.
func forwardHeaders(ctx context.Context, source http.Header) (context.Context, *connect.Header) {
	ctx, info := connect.NewClientContext(ctx)
	header := info.RequestHeader()
	header.Set(api.HeaderVia, api.ViaMCP)
	for _, name := range []string{api.HeaderAuthorization, api.HeaderWorkspace, api.HeaderSession, api.HeaderTurn, api.HeaderWorkingDir, api.HeaderTier, api.HeaderUmask, api.HeaderEvidence} {
		if values := source.Values(name); values != nil {
			header.SetValues(name, values)
		}
	}
	if ownsSession(source) {
		header.Set(api.HeaderSession, session.TransientID(source.Get(sessionHeader)))
	}
	return ctx, header
}

// ownsSession reports whether the belay session is derived from the request's MCP session. A session that the
// client names explicitly may be shared with other clients.
func ownsSession(header http.Header) bool {
	return header.Get(sessionHeader) != "" && header.Get(api.HeaderSession) == ""
}
