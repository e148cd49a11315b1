package mcp

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"io"
	"maps"
	"net/http"
	"sync"
	"time"

	"connectrpc.com/connect/v2"
	"github.com/modelcontextprotocol/go-sdk/jsonrpc"

	"belay/api"
)

const (
	sessionHeader = "Mcp-Session-Id"
	// sessionIdleTimeout is how long an unused session stays valid. The SDK's timeout must be longer.
	sessionIdleTimeout = 12 * time.Hour
	maxSessions        = 1024
	// maxPeekBytes limits the bodies that peekRequest parses. An initialize request or a command is far smaller.
	maxPeekBytes = 64 << 10
)

// A sessionRouter creates stateful MCP sessions only for clients that need one: before roundTripRevision,
// elicitation requires a session. All other requests are stateless, including those of a session lost in a
// restart, whose approvals must then be resolved on the terminal.
type sessionRouter struct {
	daemon                           *connect.Client
	stateless, cancellable, stateful http.Handler

	mu       sync.Mutex // guards lastUsed
	lastUsed map[string]time.Time
}

func (s *sessionRouter) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	id := r.Header.Get(sessionHeader)
	switch {
	case r.Method == http.MethodGet:
		// Elicitation uses the stream of its call, and a long-lived GET stream would delay shutdown.
		s.stateless.ServeHTTP(w, r)
	case id != "" && r.Method == http.MethodDelete:
		s.deleteSession(w, r)
	case id != "" && s.touchSession(id, false):
		s.stateful.ServeHTTP(w, r)
	case id != "":
		s.cancellable.ServeHTTP(w, r)
	default:
		s.serveWithoutSession(w, r)
	}
}

// serveWithoutSession serves a request that has no session ID, and assigns one in response to initialize.
func (s *sessionRouter) serveWithoutSession(w http.ResponseWriter, r *http.Request) {
	if request := peekRequest(r); request.Method == "initialize" {
		if offersElicitation(request) && s.hasCapacity() {
			s.stateful.ServeHTTP(&sessionRecorder{w, s}, r)
			return
		}
		w.Header().Set(sessionHeader, rand.Text()) // not stored: the ID only attributes later calls to this client
	}
	s.stateless.ServeHTTP(w, r)
}

// deleteSession ends an MCP session and the belay session derived from it.
func (s *sessionRouter) deleteSession(w http.ResponseWriter, r *http.Request) {
	if ownsSession(r.Header) {
		ctx, _ := forwardHeaders(r.Context(), r.Header)
		_, _ = api.NewExecutorClient(s.daemon).DeleteSession(ctx, new(api.DeleteSessionRequest)) // on error, the session expires when idle
	}
	if s.touchSession(r.Header.Get(sessionHeader), false) {
		s.stateful.ServeHTTP(w, r)
		return
	}
	w.WriteHeader(http.StatusNoContent)
}

// touchSession updates the last-use time of session id, and reports whether the session is valid.
func (s *sessionRouter) touchSession(id string, isNew bool) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !isNew && time.Since(s.lastUsed[id]) > sessionIdleTimeout {
		return false
	}
	s.lastUsed[id] = time.Now()
	return true
}

func (s *sessionRouter) hasCapacity() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	maps.DeleteFunc(s.lastUsed, func(_ string, used time.Time) bool { return time.Since(used) > sessionIdleTimeout })
	return len(s.lastUsed) < maxSessions
}

// peekRequest parses the JSON-RPC request in r without consuming r.Body. It returns an empty request if the
// body exceeds maxPeekBytes or the MCP revision has no sessions.
func peekRequest(r *http.Request) *jsonrpc.Request {
	if r.Header.Get("Mcp-Protocol-Version") >= roundTripRevision || r.ContentLength > maxPeekBytes {
		return new(jsonrpc.Request)
	}
	head, _ := io.ReadAll(io.LimitReader(r.Body, maxPeekBytes)) // the handler gets the same read error
	r.Body = io.NopCloser(io.MultiReader(bytes.NewReader(head), r.Body))
	if request, ok := decodeMessage(head).(*jsonrpc.Request); ok {
		return request
	}
	return new(jsonrpc.Request)
}

// offersElicitation reports whether an initialize request declares the elicitation capability.
func offersElicitation(initialize *jsonrpc.Request) bool {
	var params struct {
		Capabilities struct{ Elicitation *struct{} }
	}
	return json.Unmarshal(initialize.Params, &params) == nil && params.Capabilities.Elicitation != nil
}

// A sessionRecorder registers a new session's ID before the response reaches the client.
type sessionRecorder struct {
	http.ResponseWriter

	router *sessionRouter
}

func (r *sessionRecorder) Write(p []byte) (int, error) {
	if id := r.Header().Get(sessionHeader); id != "" {
		r.router.touchSession(id, true)
	}
	return r.ResponseWriter.Write(p)
}

func (r *sessionRecorder) Unwrap() http.ResponseWriter { return r.ResponseWriter }
