package belaytest

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"sync"
)

// An MCP is an MCP server process on stdio. It uses raw JSON-RPC, so that tests see the wire format
// and benchmarks exclude the overhead of an SDK.
type MCP struct {
	Command *exec.Cmd
	Stdin   io.WriteCloser

	env     *Env
	mu      sync.Mutex // guards lastID and pending
	lastID  int
	pending map[int]chan Response // by request id; nil after EOF on stdout
}

// A Response is a JSON-RPC response.
type Response struct {
	ID     int
	Method string
	Result json.RawMessage
	Error  *struct {
		Code    int
		Message string
	}
}

// A ToolResult is the result of tools/call.
type ToolResult struct {
	Content           []struct{ Type, Text, Data, MimeType string }
	StructuredContent json.RawMessage
	IsError           bool
}

// MCP starts `belay mcp` with flags.
func (e *Env) MCP(flags ...string) *MCP {
	e.t.Helper()
	return e.StartMCP(e.Command(e.Binary, append([]string{"mcp"}, flags...)...))
}

// StartMCP starts command as an MCP server and performs the initialize handshake.
func (e *Env) StartMCP(command *exec.Cmd) *MCP {
	e.t.Helper()
	m := &MCP{Command: command, env: e, pending: map[int]chan Response{}}
	var err error
	m.Stdin, err = command.StdinPipe()
	e.Must(err)
	stdout, err := command.StdoutPipe()
	e.Must(err)
	if command.Stderr == nil {
		command.Stderr = os.Stderr
	}
	e.Must(command.Start())
	e.t.Cleanup(m.Kill)
	go m.readResponses(bufio.NewReaderSize(stdout, 1<<20))
	m.Request("initialize", Args{"protocolVersion": "2025-06-18", "capabilities": Args{}, "clientInfo": Args{"name": "test", "version": "1"}})
	_, err = io.WriteString(m.Stdin, `{"jsonrpc":"2.0","method":"notifications/initialized"}`+"\n")
	e.Must(err)
	return m
}

// Kill sends SIGKILL to the server and waits for it to exit.
func (m *MCP) Kill() {
	_ = m.Command.Process.Kill()
	_ = m.Command.Wait()
}

func (m *MCP) readResponses(lines *bufio.Reader) {
	for {
		line, err := lines.ReadBytes('\n')
		var response Response
		_ = json.Unmarshal(line, &response)
		m.mu.Lock()
		if waiter := m.pending[response.ID]; waiter != nil && response.Method == "" {
			delete(m.pending, response.ID)
			waiter <- response
		}
		if err != nil {
			for _, waiter := range m.pending {
				close(waiter)
			}
			m.pending = nil
		}
		m.mu.Unlock()
		if err != nil {
			return
		}
	}
}

// Request sends a request and waits for the response. It is safe for concurrent use.
func (m *MCP) Request(method string, params Args) Response {
	m.env.t.Helper()
	response, ok := m.TryRequest(method, params)
	if !ok {
		m.env.t.Fatalf("the MCP server exited before it responded to %s", method)
	}
	return response
}

// TryRequest is like Request, but returns ok == false if the server exits before it responds.
func (m *MCP) TryRequest(method string, params Args) (response Response, ok bool) {
	m.env.t.Helper()
	waiter := make(chan Response, 1)
	m.mu.Lock()
	m.lastID++
	id := m.lastID
	if m.pending == nil {
		close(waiter)
	} else {
		m.pending[id] = waiter
	}
	m.mu.Unlock()
	// A single Write, which os.File does not interleave with others. The id comes last, as in the
	// TypeScript client.
	_, _ = fmt.Fprintf(m.Stdin, `{"method":%q,"params":%s,"jsonrpc":"2.0","id":%d}`+"\n", method, m.env.encodeArgs(params), id)
	response, ok = <-waiter
	return response, ok
}

// CallTool calls a tool and returns the unmodified result.
func (m *MCP) CallTool(name string, args Args) (result ToolResult) {
	m.env.t.Helper()
	response := m.Request("tools/call", Args{"name": name, "arguments": args})
	if response.Error != nil {
		m.env.t.Fatalf("%s: %s", name, response.Error.Message)
	}
	m.env.Must(json.Unmarshal(response.Result, &result))
	return result
}

// CallText calls a tool and returns the first text block of the result.
func (m *MCP) CallText(name string, args Args) string {
	m.env.t.Helper()
	return m.CallTool(name, args).Content[0].Text
}

// Call is the Caller of a server that was started with --structured.
func (m *MCP) Call(name string, args Args) Outcome {
	m.env.t.Helper()
	return m.env.ParseOutcome(m.CallTool(name, args).StructuredContent)
}
