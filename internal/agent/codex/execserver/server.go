// Package execserver serves Codex's exec-server protocol, through which Codex runs commands and accesses files.
// Each request becomes a call of a belay session.
//
// The protocol is JSON-RPC 2.0 without the "jsonrpc" member. It is defined in the repository openai/codex, in
// codex-rs/exec-server/README.md and codex-rs/exec-server-protocol/src/protocol.rs.
package execserver

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"runtime"
	"sync"

	"belay/api"
	"belay/internal/environ"
)

// Options configure [Serve].
type Options struct {
	// Sessions selects the session of each request.
	Sessions *Sessions
	// Env is the environment that Codex's policy for child processes starts from.
	Env environ.Vars
	// Dir is Codex's working directory, and Home is the user's home directory.
	Dir, Home string
	// CodexHome is Codex's config directory.
	CodexHome string
	// ToolDirs contain the programs that Codex bundles. They are appended to PATH.
	ToolDirs []string
	// Readable lists Codex's directories that commands may read, such as those of skills.
	Readable []string
}

// A handler decodes the parameters of a request and returns its result.
type handler func(ctx context.Context, params json.RawMessage) (any, error)

func newHandler[Params any](handle func(context.Context, *Params) (any, error)) handler {
	return func(ctx context.Context, encoded json.RawMessage) (any, error) {
		params := new(Params)
		if len(encoded) > 0 {
			if err := json.Unmarshal(encoded, params); err != nil {
				return nil, &rpcError{Code: codeInvalidParams, Message: err.Error()}
			}
		}
		return handle(ctx, params)
	}
}

// A server handles the requests of one connection.
type server struct {
	options   Options
	transport Transport
	shell     *shell
	processes *processTable
	handlers  map[string]handler
	// lastInQueue has, for each queue that getQueue names, a channel that is closed when its newest request is
	// complete. Only the goroutine of Serve uses it.
	lastInQueue map[string]chan struct{}
}

// Serve handles requests until the transport closes, and then stops the processes that they started.
func Serve(ctx context.Context, transport Transport, options Options) error {
	ctx, cancel := context.WithCancel(ctx)
	s := &server{options: options, transport: transport, shell: newShell(ctx, options), lastInQueue: map[string]chan struct{}{}}
	go s.shell.getSnapshot() // ready before the first command
	s.processes = newProcessTable(options, s.shell, s.notify)
	files := newFileSystem(options.Sessions)
	s.handlers = map[string]handler{
		"initialize":             newHandler(s.initialize),
		"environment/info":       newHandler(s.getInfo),
		"environment/status":     newHandler(s.getStatus),
		"environmentConfig/read": newHandler(s.readConfig),
	}
	maps.Copy(s.handlers, s.processes.listHandlers())
	maps.Copy(s.handlers, files.listHandlers())

	var requests sync.WaitGroup
	err := s.dispatchRequests(ctx, &requests)
	cancel()
	requests.Wait()
	s.processes.running.Wait()
	files.closeAll()
	s.shell.deleteSnapshot()
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

func (s *server) dispatchRequests(ctx context.Context, requests *sync.WaitGroup) error {
	for {
		encoded, err := s.transport.Receive(ctx)
		if err != nil {
			return err
		}
		var r request
		if err := json.Unmarshal(encoded, &r); err != nil {
			return api.Errorf(api.InvalidArgument, "invalid exec-server message: %v", err)
		}
		if r.ID == nil { // "initialized", the only notification, needs no action
			continue
		}
		previous, done := s.enqueue(getQueue(r))
		requests.Go(func() {
			defer close(done)
			if previous != nil {
				<-previous
			}
			s.respond(ctx, r)
		})
	}
}

// getQueue names the requests that must run in the order of arrival with r, or returns "" if there are none.
func getQueue(r request) string {
	switch r.Method {
	case "fs/writeFile", "fs/createDirectory", "fs/remove", "fs/copy":
		return "fs"
	case "process/write":
		var params processParams
		_ = json.Unmarshal(r.Params, &params) // the handler reports invalid parameters
		return "process " + params.ProcessID
	}
	return ""
}

// enqueue returns the channel that the new request of queue waits for, which may be nil, and the one it closes.
func (s *server) enqueue(queue string) (previous, done chan struct{}) {
	previous, done = s.lastInQueue[queue], make(chan struct{})
	if queue != "" {
		s.lastInQueue[queue] = done
	}
	return previous, done
}

func (s *server) respond(ctx context.Context, r request) {
	handle, ok := s.handlers[r.Method]
	if !ok {
		s.send(ctx, response{ID: r.ID, Error: &rpcError{Code: codeMethodNotFound, Message: "belay does not implement " + r.Method}})
		return
	}
	result, err := handle(ctx, r.Params)
	if err != nil {
		s.send(ctx, response{ID: r.ID, Error: toRPCError(err)})
		return
	}
	s.send(ctx, response{ID: r.ID, Result: result})
}

func (s *server) notify(ctx context.Context, method string, params any) {
	s.send(ctx, notification{Method: method, Params: params})
}

// send ignores a failure of the transport, which also ends dispatchRequests.
func (s *server) send(ctx context.Context, message any) {
	if encoded, err := json.Marshal(message); err == nil {
		_ = s.transport.Send(ctx, encoded)
	}
}

func (s *server) initialize(ctx context.Context, params *initializeParams) (any, error) {
	if params.ResumeSessionID != "" { // processes end with their connection
		return nil, newInvalidRequest("unknown session id %s", params.ResumeSessionID)
	}
	info, err := s.getInfo(ctx, nil)
	return object{"sessionId": api.NewID(), "environmentInfo": info}, err
}

func (s *server) getInfo(context.Context, *struct{}) (any, error) {
	platform := runtime.GOOS
	if platform == "darwin" {
		platform = "macos" // Rust's std::env::consts::OS
	}
	return object{
		"shell":        object{"name": s.shell.name, "path": s.shell.path},
		"cwd":          fileURI(s.options.Dir),
		"userHomeDir":  fileURI(s.options.Home),
		"platformOs":   platform,
		"capabilities": object{"sandboxedFileStreaming": true, "environmentConfigRead": true},
	}, nil
}

func (s *server) getStatus(context.Context, *struct{}) (any, error) {
	return object{"status": "ready"}, nil
}

// readConfig reports no settings, since Codex has read this machine's itself. Codex sends this request before it starts the MCP
// servers of a conversation, and no other request names that conversation's directory.
func (s *server) readConfig(_ context.Context, params *configParams) (any, error) {
	s.processes.setProjectDir(string(params.Cwd))
	noLayers := object{"layers": []object{}, "cloudInsertionIndex": 0}
	return object{"userHomeDir": fileURI(s.options.Home), "codexHomeDir": fileURI(s.options.CodexHome), "config": noLayers, "requirements": noLayers}, nil
}
