package belaytest

import (
	"bytes"
	"context"
	"encoding/json"
	"strconv"
	"strings"
	"testing"

	"connectrpc.com/connect/v2"

	"belay/internal/schema"
)

// Args are the arguments of a tool.
type Args = map[string]any

// A Caller calls a tool through one interface, in one session.
type Caller func(tool string, args Args) Outcome

// An Outcome is the response envelope that all interfaces return.
type Outcome struct {
	Status string
	Error  struct {
		Code, Message, Effect, Retry string
		NextAction                   string `json:"next_action"`
		ApprovalID                   string `json:"approval_id"`
	}
	Continuation *struct {
		Tool string
		Args Args
	}
	// JSON is the complete serialized envelope.
	JSON string `json:"-"`

	t T
}

// ParseOutcome decodes data as an envelope, and fails the test if it is invalid.
func (e *Env) ParseOutcome(data []byte) Outcome {
	e.t.Helper()
	o := Outcome{JSON: string(data), t: e.t}
	if err := json.Unmarshal(data, &o); err != nil {
		e.t.Fatalf("invalid outcome JSON: %v: %.2000s", err, data)
	}
	return o
}

// Get returns the value at a dotted path such as "data.changed.0.path": a string unquoted, any
// other value as JSON, and "" if the path is absent.
func (o Outcome) Get(path string) string {
	value := json.RawMessage(o.JSON)
	for key := range strings.SplitSeq(path, ".") {
		var object map[string]json.RawMessage
		var list []json.RawMessage
		if index, err := strconv.Atoi(key); err == nil && json.Unmarshal(value, &list) == nil && index < len(list) {
			value = list[index]
		} else if json.Unmarshal(value, &object) == nil {
			value = object[key]
		} else {
			return ""
		}
	}
	var text string
	if json.Unmarshal(value, &text) == nil {
		return text
	}
	return string(value)
}

// AssertOK fails the test if the call failed.
func (o Outcome) AssertOK() Outcome {
	o.t.Helper()
	if o.Error.Code != "" {
		o.t.Fatalf("the call failed: %.4000s", o.JSON)
	}
	return o
}

// AssertError fails the test unless the call failed with code, and its message or next action
// contains each of phrases.
func (o Outcome) AssertError(code string, phrases ...string) Outcome {
	o.t.Helper()
	if o.Error.Code != code {
		o.t.Fatalf("expected error code %s, got %.4000s", code, o.JSON)
	}
	for _, phrase := range phrases {
		if !strings.Contains(o.Error.Message+"\n"+o.Error.NextAction, phrase) {
			o.t.Errorf("the error does not contain %q: %.4000s", phrase, o.JSON)
		}
	}
	return o
}

// AssertField fails the test unless Get(path) equals expected.
func (o Outcome) AssertField(path, expected string) Outcome {
	o.t.Helper()
	if actual := o.Get(path); actual != expected {
		o.t.Errorf("%s is %.2000q, expected %.2000q, in %.2000s", path, actual, expected, o.JSON)
	}
	return o
}

func (e *Env) encodeArgs(args Args) []byte {
	e.t.Helper()
	data, err := json.Marshal(args)
	e.Must(err)
	return data
}

// CLI returns a Caller that runs `belay call` with flags.
func (e *Env) CLI(flags ...string) Caller {
	return func(tool string, args Args) Outcome {
		e.t.Helper()
		command := e.Command(e.Binary, append([]string{"call", tool, "-"}, flags...)...)
		command.Stdin = bytes.NewReader(e.encodeArgs(args))
		result := e.Run(command)
		if result.Stdout == "" {
			e.t.Fatalf("belay call exited with %d: %s", result.ExitCode, result.Stderr)
		}
		return e.ParseOutcome([]byte(result.Stdout))
	}
}

// GRPC returns a Caller that uses gRPC to call e.Server. See Server.GRPC for headers.
func (e *Env) GRPC(headers ...string) Caller { return e.NewCaller(e.Server().GRPC(headers...)) }

// NewCaller returns a Caller that uses rpc.
func (e *Env) NewCaller(rpc *connect.Client) Caller {
	return func(tool string, args Args) Outcome {
		e.t.Helper()
		request, err := schema.Request(tool, e.encodeArgs(args))
		if err != nil {
			return e.ParseOutcome(schema.NewOutcome(nil, err).JSON())
		}
		return e.ParseOutcome(schema.Call(context.Background(), rpc, request).JSON())
	}
}

// ForEachInterface runs scenario through gRPC, MCP and the CLI, each in a new Env.
func ForEachInterface(t *testing.T, scenario func(t *testing.T, env *Env, call Caller), options ...Option) {
	t.Helper()
	for name, newCaller := range map[string]func(*Env) Caller{
		"grpc": func(e *Env) Caller { return e.GRPC() },
		"mcp":  func(e *Env) Caller { return e.MCP("--structured").Call },
		"cli":  func(e *Env) Caller { return e.CLI() },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			env := New(t, options...)
			scenario(t, env, newCaller(env))
		})
	}
}

// ScriptCaller returns a Caller that wraps each call in a run_code script and sends it through
// call.
func (e *Env) ScriptCaller(call Caller) Caller {
	return func(tool string, args Args) Outcome {
		e.t.Helper()
		code := "return JSON.stringify(await tools." + tool + "(" + string(e.encodeArgs(args)) + "))"
		return e.ParseOutcome([]byte(call("run_code", Args{"code": code}).AssertOK().Get("data.value")))
	}
}
