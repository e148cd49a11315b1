package agenttest

import (
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"

	"belay/internal/belaytest"
)

// A Step is one response of the model: a tool call or, if Tool is empty, the end of a turn.
type Step struct {
	Tool string
	// Input is encoded as JSON.
	Input any
	// Before, if not nil, runs on the server's goroutine before the response, while the client waits. It gets the
	// results so far, and may modify the step.
	Before func(step *Step, results []string)
}

// A Request is what a [Protocol] extracts from a request's body.
type Request struct {
	// Tools are the names of the tools offered. A request without any, such as one for a title, takes no step.
	Tools []string
	// Results has the text of each tool result in the conversation, by the ID of its call.
	Results map[string]string
}

// A Protocol is the wire format of a model API.
type Protocol interface {
	// Parse decodes a request. It returns false for a path that does not generate a response.
	Parse(path string, body []byte) (Request, bool)
	// Respond writes step as a stream of events. callID identifies the tool call.
	Respond(w io.Writer, step Step, callID string)
}

// A Model is a server on the loopback that responds with scripted steps.
type Model struct {
	// URL is the server's base URL.
	URL string

	protocol Protocol

	mu        sync.Mutex // guards the fields below
	steps     []Step
	callCount int
	callIDs   []string // of the current script's tool calls
	results   map[string]string
	tools     []string
	lastBody  string
}

// StartModel starts a Model that stops when the test ends.
func StartModel(t belaytest.T, protocol Protocol) *Model {
	m := &Model{protocol: protocol, results: map[string]string{}}
	server := httptest.NewServer(http.HandlerFunc(m.serve))
	t.Cleanup(server.Close)
	m.URL = server.URL
	return m
}

// SetScript replaces the steps and clears the results. After the last step, every response ends the turn.
func (m *Model) SetScript(steps ...Step) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.steps, m.callIDs = steps, nil
}

// Results returns the result of each tool call of the script so far. One that the client has not sent is empty.
func (m *Model) Results() []string {
	m.mu.Lock()
	defer m.mu.Unlock()
	results := make([]string, len(m.callIDs))
	for i, id := range m.callIDs {
		results[i] = m.results[id]
	}
	return results
}

// Tools returns the tools that the last request offered.
func (m *Model) Tools() []string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clone(m.tools)
}

// LastRequest returns the body of the last request that offered tools.
func (m *Model) LastRequest() string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.lastBody
}

func (m *Model) serve(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body) // a truncated body fails to parse
	request, ok := m.protocol.Parse(r.URL.Path, body)
	if !ok {
		http.NotFound(w, r)
		return
	}
	step := m.takeStep(request, body)
	if step.Before != nil {
		step.Before(&step, m.Results())
	}
	w.Header().Set("Content-Type", "text/event-stream")
	m.protocol.Respond(w, step, m.newCallID(step))
}

func (m *Model) takeStep(request Request, body []byte) (step Step) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if len(request.Tools) == 0 {
		return Step{}
	}
	m.tools, m.lastBody = request.Tools, string(body)
	maps.Copy(m.results, request.Results)
	if len(m.steps) > 0 {
		step, m.steps = m.steps[0], m.steps[1:]
	}
	return step
}

func (m *Model) newCallID(step Step) string {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.callCount++
	id := fmt.Sprint("call_", m.callCount)
	if step.Tool != "" {
		m.callIDs = append(m.callIDs, id)
	}
	return id
}

// WriteEvent writes a server-sent event. It omits the event field if name is empty.
func WriteEvent(w io.Writer, name string, data any) {
	if name != "" {
		fmt.Fprintf(w, "event: %s\n", name)
	}
	fmt.Fprintf(w, "data: %s\n\n", encodeJSON(data))
}

func encodeJSON(value any) string {
	encoded, _ := json.Marshal(value) // steps contain only JSON-serializable values
	return string(encoded)
}

// FlattenText returns the text of a decoded JSON value: a string, a list of parts, or a part with a text member.
func FlattenText(value any) string {
	switch value := value.(type) {
	case string:
		return value
	case []any:
		parts := make([]string, len(value))
		for i, part := range value {
			parts[i] = FlattenText(part)
		}
		return strings.Join(parts, "\n")
	case map[string]any:
		if text, ok := value["text"].(string); ok {
			return text
		}
	}
	return encodeJSON(value)
}
