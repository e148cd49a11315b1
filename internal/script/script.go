// Package script runs a model's TypeScript or JavaScript against belay's tools.
//
// A script runs in its own child process, which drops access to files, network and exec before it
// reads the code. It can only request tool calls over a pipe. The daemon treats its messages as
// untrusted, and kills it when the script ends.
package script

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"belay/api"
)

// The limits of one script.
const (
	MaxCodeBytes   = 1 << 20
	MaxMemoryBytes = 256 << 20
	MaxCalls       = 10_000
	MaxOutputBytes = 8 << 20

	// maxConcurrentCalls is the maximum number of pending calls. The readers of both pipes buffer that many, so
	// neither side can block the other.
	maxConcurrentCalls = 16
)

// A Program is the input of a child.
type Program struct {
	Code string `json:"code"`
	// Tools maps the name of each tool to whether it is read-only.
	Tools map[string]bool `json:"tools"`
}

// A Call is a script's request for a tool.
type Call struct {
	Tool string          `json:"tool"`
	Args json.RawMessage `json:"args"`
	// Line is the source line that made the call, or 0.
	Line int `json:"line"`
}

// A Dispatcher makes a call and returns its outcome as JSON. An error ends the script.
type Dispatcher func(ctx context.Context, call Call) (outcome []byte, err error)

// A Result is the output of a script, also of one that failed.
type Result struct {
	Output string
	// Value is the JSON of what it returned, or nil.
	Value json.RawMessage
}

// A frame is one line from the child. Exactly one of its field groups is set.
type frame struct {
	ID   int   `json:"id,omitempty"`
	Call *Call `json:"call,omitempty"`

	Log *string `json:"log,omitempty"`

	Done    bool            `json:"done,omitempty"`
	Value   json.RawMessage `json:"value,omitempty"`
	Failure string          `json:"failure,omitempty"`
}

// Run runs program until it finishes or ctx ends. None of its calls is in progress on return.
func (r *Runner) Run(ctx context.Context, program Program, dispatch Dispatcher) (Result, error) {
	if len(program.Code) > MaxCodeBytes {
		return Result{}, api.Errorf(api.QuotaExceeded, "code exceeds the limit of %d MiB", MaxCodeBytes>>20).Next("Read the script's data with tools.read.")
	}
	child, err := r.acquireChild()
	if err != nil {
		return Result{}, err
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	context.AfterFunc(ctx, child.kill)

	s := &run{child: child, program: program, dispatch: dispatch, cancel: cancel}
	calls := make(chan frame, maxConcurrentCalls)
	var scheduler sync.WaitGroup
	scheduler.Go(func() { s.schedule(ctx, calls) })
	encoded, _ := json.Marshal(program) // strings and booleans always encode
	child.send(encoded)
	err = s.readFrames(calls)
	if ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	cancel(err)
	close(calls)
	scheduler.Wait()
	return Result{Output: s.output.String(), Value: s.value}, err
}

// A run is the daemon's side of one script.
type run struct {
	child    *child
	program  Program
	dispatch Dispatcher
	cancel   context.CancelCauseFunc

	output strings.Builder
	value  json.RawMessage
}

// readFrames reads the child's frames until the final one.
func (s *run) readFrames(calls chan<- frame) error {
	lines := bufio.NewScanner(s.child.stdout)
	lines.Buffer(nil, api.MaxRequestBytes)
	for count := 0; lines.Scan(); {
		var f frame
		if err := json.Unmarshal(lines.Bytes(), &f); err != nil {
			return newScriptError("cannot decode a message from the script: %v", err)
		}
		switch {
		case f.Call != nil:
			count++
			if count > MaxCalls {
				return newScriptError("the script exceeded its limit of %d calls", MaxCalls).Next("Use grep, replace or batch, which process many files in one call.")
			}
			calls <- f
		case f.Log != nil:
			if s.output.Len()+len(*f.Log) > MaxOutputBytes {
				return newScriptError("the script exceeded its limit of %d MiB of output", MaxOutputBytes>>20).Next("Log less, or store rows with tools.result.")
			}
			s.output.WriteString(*f.Log)
		case needsNode(f.Failure):
			return newScriptError("%.4000s", f.Failure).Next("A script has no modules, files or network. Use tools.read, tools.write and tools.run.")
		case f.Failure != "":
			return newScriptError("%.4000s", f.Failure)
		case len(f.Value) > MaxOutputBytes:
			return newScriptError("the script returned more than its limit of %d MiB", MaxOutputBytes>>20).Next("Return less, or store rows with tools.result.")
		case f.Done:
			s.value = f.Value
			return nil
		}
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		return newScriptError("the script sent more than %d MiB in one message", api.MaxRequestBytes>>20)
	}
	return newScriptError("the script's process ended unexpectedly: %s", s.child.describeExit())
}

// schedule dispatches calls in the script's order. Reads run concurrently; any other call waits
// for all earlier calls, and runs alone.
func (s *run) schedule(ctx context.Context, calls <-chan frame) {
	var reads sync.WaitGroup
	defer reads.Wait()
	slots := make(chan struct{}, maxConcurrentCalls)
	for f := range calls {
		if !s.program.Tools[f.Call.Tool] {
			reads.Wait()
			s.dispatchCall(ctx, f)
			continue
		}
		slots <- struct{}{}
		reads.Go(func() {
			s.dispatchCall(ctx, f)
			<-slots
		})
	}
}

func (s *run) dispatchCall(ctx context.Context, f frame) {
	if ctx.Err() != nil {
		return
	}
	outcome, err := s.dispatch(ctx, *f.Call)
	if err != nil {
		s.cancel(err)
		return
	}
	s.child.send(append(fmt.Appendf(nil, "%d ", f.ID), outcome...))
}

// WithTimeout returns a context that is cancelled after timeout. It has no deadline, because a
// deadline would turn the script's last commands into jobs.
func WithTimeout(ctx context.Context, timeout time.Duration) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	timer := time.AfterFunc(timeout, func() {
		cancel(newScriptError("the script exceeded its time limit of %v", timeout).Next("Check for an infinite loop, or split the work."))
	})
	return ctx, func() {
		timer.Stop()
		cancel(nil)
	}
}

// needsNode reports whether failure shows that the script was written for Node.
func needsNode(failure string) bool {
	if strings.HasPrefix(failure, "SyntaxError") {
		_, quoted, _ := strings.Cut(failure, "\nat line ")
		return strings.Contains(quoted, ": import ")
	}
	name, _, _ := strings.Cut(strings.TrimPrefix(failure, "ReferenceError: "), " is not defined")
	return name == "'require'" || name == "'process'" || name == "'fetch'"
}

func newScriptError(format string, args ...any) *api.Error {
	return api.Errorf(api.ScriptFailed, format, args...)
}
