package mcp

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"sync"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"belay/api"
	"belay/internal/schema"
)

// Serve serves MCP on in and out until in reaches EOF or ctx is done.
func Serve(ctx context.Context, in io.ReadCloser, out io.Writer, options Options) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	protocol, handlers := newServer(options)
	direct := &directDispatcher{handlers: handlers, tasks: make(chan func())}
	protocol.AddReceivingMiddleware(direct.recordSession)
	go direct.runTasks(ctx)
	transport := newStdioTransport(in, out)
	transport.direct = direct
	defer transport.stopDirectCalls()
	return protocol.Run(ctx, transport)
}

// ServeEmpty is like Serve, but it offers no tools.
func ServeEmpty(ctx context.Context, in io.ReadCloser, out io.Writer) error {
	options := &sdk.ServerOptions{Capabilities: &sdk.ServerCapabilities{Tools: &sdk.ToolCapabilities{}}}
	return sdk.NewServer(&sdk.Implementation{Name: "belay"}, options).Run(ctx, newStdioTransport(in, out))
}

func newStdioTransport(in io.ReadCloser, out io.Writer) *stdioTransport {
	return &stdioTransport{Closer: in, lines: bufio.NewReaderSize(in, 64<<10), out: out, calls: map[jsonrpc.ID]pendingCall{}}
}

// stdioTransport transfers newline-delimited JSON-RPC. It responds to a malformed or oversized line with an
// error and continues, whereas the SDK's transport silently ends the session. It also parses each message once
// instead of three times.
type stdioTransport struct {
	io.Closer

	lines  *bufio.Reader
	queue  []jsonrpc.Message // parsed, but not yet returned by Read
	direct *directDispatcher // may be nil

	mu      sync.Mutex // guards the fields below
	out     io.Writer
	calls   map[jsonrpc.ID]pendingCall
	stopped bool
}

// A pendingCall is a call that has no response yet. The SDK responds to cancelled calls too, but MCP
// forbids sending that response.
type pendingCall struct {
	batch     *batch // nil if the call is not part of a batch
	cancelled bool
	cancel    context.CancelFunc // nil if the SDK runs the call
}

// A batch collects the responses to a JSON-RPC batch, which MCP revision 2025-03-26 allows.
type batch struct {
	responses    [][]byte
	pendingCount int
}

func (s *stdioTransport) Connect(context.Context) (sdk.Connection, error) { return s, nil }

func (*stdioTransport) SessionID() string { return "" }

func (s *stdioTransport) Read(ctx context.Context) (jsonrpc.Message, error) {
	for len(s.queue) == 0 {
		line, tooLong, err := readLine(s.lines)
		switch {
		case tooLong:
			err = s.writeError(line, jsonrpc.CodeInvalidRequest, string(api.QuotaExceeded)+": "+api.TooLarge().Error())
		case len(line) == 0 || s.startDirectCall(ctx, line) || s.enqueueLine(line):
		case json.Valid(line):
			err = s.writeError(line, jsonrpc.CodeInvalidRequest, "the line is not a JSON-RPC 2.0 message")
		default:
			err = s.writeError(line, jsonrpc.CodeParseError, "the line is not JSON")
		}
		if err != nil {
			return nil, err
		}
	}
	next := s.queue[0]
	s.queue = s.queue[1:]
	return next, nil
}

// startDirectCall reports whether line is a call that s.direct has started.
func (s *stdioTransport) startDirectCall(ctx context.Context, line []byte) bool {
	if s.direct == nil {
		return false
	}
	id, call := s.direct.parseCall(line)
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, pending := s.calls[id]; call == nil || pending || s.stopped {
		return false
	}
	ctx, cancel := context.WithCancel(ctx)
	s.calls[id] = pendingCall{cancel: cancel}
	s.direct.startCall(ctx, id, call, func(response *jsonrpc.Response) {
		defer cancel()
		_ = s.Write(ctx, response) // the client has disconnected
	})
	return true
}

// stopDirectCalls cancels the calls of s.direct and waits for them, as the SDK does with its own when
// the session ends.
func (s *stdioTransport) stopDirectCalls() {
	s.mu.Lock()
	s.stopped = true
	for id := range s.calls {
		s.cancelCallLocked(id)
	}
	s.mu.Unlock()
	s.direct.running.Wait()
}

// enqueueLine queues the messages in line. It returns false, and queues nothing, if any of them is invalid.
func (s *stdioTransport) enqueueLine(line []byte) bool {
	texts, isBatch := []json.RawMessage{line}, line[0] == '['
	if isBatch {
		texts = nil
		if json.Unmarshal(line, &texts) != nil || len(texts) == 0 {
			return false
		}
	}
	messages := make([]jsonrpc.Message, len(texts))
	for i, text := range texts {
		messages[i] = decodeMessage(text)
		if messages[i] == nil {
			return false
		}
	}
	s.queue = messages
	s.trackCalls(messages, isBatch)
	return true
}

// decodeMessage parses text as a JSON-RPC message. It returns nil if text is invalid.
func decodeMessage(text []byte) jsonrpc.Message {
	var wire struct {
		Version        string `json:"jsonrpc"`
		ID             any
		Method         *string
		Params, Result json.RawMessage
		Error          *jsonrpc.Error
	}
	if json.Unmarshal(text, &wire) != nil || wire.Version != "2.0" {
		return nil
	}
	switch id, err := jsonrpc.MakeID(wire.ID); {
	case err != nil, wire.Method == nil && !id.IsValid():
		return nil
	case wire.Method != nil:
		return &jsonrpc.Request{ID: id, Method: *wire.Method, Params: wire.Params}
	case wire.Error != nil:
		return &jsonrpc.Response{ID: id, Error: wire.Error}
	default:
		return &jsonrpc.Response{ID: id, Result: wire.Result}
	}
}

// parseCancelledID returns the ID of the call that request cancels, or an invalid ID if there is none.
func parseCancelledID(request *jsonrpc.Request) jsonrpc.ID {
	var params sdk.CancelledParams
	if request.Method != "notifications/cancelled" || json.Unmarshal(request.Params, &params) != nil {
		return jsonrpc.ID{}
	}
	id, _ := jsonrpc.MakeID(params.RequestID) // a malformed notification is ignored
	return id
}

// trackCalls updates s.calls with the calls and cancellations in messages.
func (s *stdioTransport) trackCalls(messages []jsonrpc.Message, isBatch bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	var callBatch *batch
	if isBatch {
		callBatch = new(batch)
	}
	for _, message := range messages {
		request, ok := message.(*jsonrpc.Request)
		if !ok {
			continue
		}
		if _, pending := s.calls[request.ID]; request.IsCall() && !pending {
			s.calls[request.ID] = pendingCall{batch: callBatch}
			if isBatch {
				callBatch.pendingCount++
			}
		}
		s.cancelCallLocked(parseCancelledID(request))
	}
}

func (s *stdioTransport) cancelCallLocked(id jsonrpc.ID) {
	call, pending := s.calls[id]
	if !pending {
		return
	}
	call.cancelled = true
	s.calls[id] = call
	if call.cancel != nil {
		call.cancel()
	}
}

// completeCallLocked removes call id and returns the line to write, or nil if the call was cancelled or its
// batch is incomplete.
func (s *stdioTransport) completeCallLocked(id jsonrpc.ID, response []byte) []byte {
	call := s.calls[id]
	delete(s.calls, id)
	if call.cancelled {
		response = nil
	}
	callBatch := call.batch
	if callBatch == nil {
		return response
	}
	callBatch.pendingCount--
	if response != nil {
		callBatch.responses = append(callBatch.responses, response)
	}
	if callBatch.pendingCount > 0 || callBatch.responses == nil {
		return nil
	}
	return fmt.Appendf(nil, "[%s]", bytes.Join(callBatch.responses, []byte(",")))
}

func (s *stdioTransport) Write(_ context.Context, message jsonrpc.Message) error {
	line, err := encodeMessage(message)
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if response, ok := message.(*jsonrpc.Response); ok {
		line = s.completeCallLocked(response.ID, line)
		if line == nil {
			return nil
		}
	}
	_, err = s.out.Write(append(line, '\n'))
	return err
}

func encodeMessage(message jsonrpc.Message) ([]byte, error) {
	response, ok := message.(*jsonrpc.Response)
	if !ok || response.Error != nil || response.Result == nil {
		return jsonrpc.EncodeMessage(message)
	}
	// The result has just been marshaled, so it is valid single-line JSON.
	id, err := json.Marshal(response.ID.Raw())
	return fmt.Appendf(make([]byte, 0, len(response.Result)+64), `{"jsonrpc":"2.0","id":%s,"result":%s}`, id, []byte(response.Result)), err
}

func (s *stdioTransport) writeError(line []byte, code int, message string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	_, err := fmt.Fprintf(s.out, `{"jsonrpc":"2.0","id":%s,"error":{"code":%d,"message":%s}}`+"\n", parseRequestID(line), code, schema.AppendString(nil, message))
	return err
}
