package mcp

import (
	"context"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"sync"
	"sync/atomic"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"belay/internal/schema"
)

// A directDispatcher passes well-formed tool calls from a stdioTransport to their handlers. The SDK would
// scan the arguments four more times and the result three, and start two goroutines. Every other message is
// left to the SDK, as is all of a session from roundTripRevision on, whose results it annotates.
type directDispatcher struct {
	handlers map[string]sdk.ToolHandler
	session  atomic.Pointer[sdk.ServerSession] // nil until the client has initialized it
	// tasks feeds a long-lived goroutine, whose stack does not have to grow again for each call.
	tasks   chan func()
	running sync.WaitGroup
}

// recordSession is middleware that sets d.session.
func (d *directDispatcher) recordSession(next sdk.MethodHandler) sdk.MethodHandler {
	return func(ctx context.Context, method string, request sdk.Request) (sdk.Result, error) {
		result, err := next(ctx, method, request)
		if initialized, ok := result.(*sdk.InitializeResult); ok && err == nil && initialized.ProtocolVersion < roundTripRevision {
			d.session.Store(request.GetSession().(*sdk.ServerSession))
		}
		return result, err
	}
}

// parseCall returns a nil call if line must be left to the SDK.
func (d *directDispatcher) parseCall(line []byte) (id jsonrpc.ID, call *sdk.CallToolRequest) {
	var wire struct {
		Version string `json:"jsonrpc"`
		ID      any    `json:"id"`
		Method  string `json:"method"`
		Params  struct {
			Name      string         `json:"name"`
			Arguments jsontext.Value `json:"arguments"`
			Meta      map[string]any `json:"_meta"`
		} `json:"params"`
	}
	session := d.session.Load()
	if session == nil || json.Unmarshal(line, &wire, json.RejectUnknownMembers(true)) != nil {
		return id, nil
	}
	params := wire.Params
	id, err := jsonrpc.MakeID(wire.ID)
	if err != nil || !id.IsValid() || wire.Version != "2.0" || wire.Method != "tools/call" ||
		d.handlers[params.Name] == nil || params.Meta[sdk.MetaKeyProtocolVersion] != nil {
		return id, nil
	}
	return id, &sdk.CallToolRequest{Session: session, Params: &sdk.CallToolParamsRaw{Meta: params.Meta, Name: params.Name, Arguments: []byte(params.Arguments)}}
}

// startCall runs call in the background, and passes the response to respond.
func (d *directDispatcher) startCall(ctx context.Context, id jsonrpc.ID, call *sdk.CallToolRequest, respond func(*jsonrpc.Response)) {
	d.running.Add(1)
	task := func() {
		defer d.running.Done()
		response := &jsonrpc.Response{ID: id}
		result, err := d.handlers[call.Params.Name](ctx, call)
		if err == nil {
			response.Result, err = encodeResult(result)
		}
		response.Error = err
		respond(response)
	}
	select {
	case d.tasks <- task:
	default:
		go task()
	}
}

// runTasks returns when ctx is done.
func (d *directDispatcher) runTasks(ctx context.Context) {
	for {
		select {
		case task := <-d.tasks:
			task()
		case <-ctx.Done():
			return
		}
	}
}

// encodeResult is result.MarshalJSON in one pass over the text.
func encodeResult(result *sdk.CallToolResult) ([]byte, error) {
	var content *sdk.TextContent
	if len(result.Content) == 1 {
		content, _ = result.Content[0].(*sdk.TextContent)
	}
	if content == nil || result.StructuredContent != nil {
		return result.MarshalJSON()
	}
	encoded := append(make([]byte, 0, len(content.Text)*9/8+64), `{"content":[{"type":"text","text":`...)
	encoded = append(schema.AppendString(encoded, content.Text), "}]"...)
	if result.IsError {
		encoded = append(encoded, `,"isError":true`...)
	}
	return append(encoded, '}'), nil
}
