package script

import (
	"bufio"
	_ "embed"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"time"

	"modernc.org/quickjs"

	"belay/internal/sandbox"
)

//go:embed runtime.js
var runtimeSource string

// Main runs a script and exits, if this process is a script child. Otherwise it returns
// immediately.
func Main() {
	if os.Args[0] != childName {
		return
	}
	if err := serve(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}

// An engine is the JavaScript runtime in the child process.
type engine struct {
	vm     *quickjs.VM
	script *compiledScript
	out    *bufio.Writer
	// events receives the daemon's responses and the timers that have fired, each as "ID JSON".
	events chan string
	ended  bool
}

func serve() error {
	if err := sandbox.DropPrivileges(); err != nil {
		return fmt.Errorf("cannot confine the script: %w", err)
	}
	e := &engine{out: bufio.NewWriterSize(os.Stdout, 64<<10), events: make(chan string, maxConcurrentCalls+1)}
	go e.receive()
	// Warm up while the child is still a spare. esbuild builds its tables on first use.
	if _, err := compile(""); err != nil {
		return err
	}
	if err := e.initVM(); err != nil {
		return err
	}
	var program Program
	if err := json.Unmarshal([]byte(<-e.events), &program); err != nil {
		return err
	}
	if err := e.run(program); err != nil {
		e.reportFailure(err.Error(), "")
	}
	return e.out.Flush()
}

// receive reads the daemon's lines. EOF means that the daemon has exited, so the child exits too,
// even during an infinite loop.
func (e *engine) receive() {
	lines := bufio.NewReaderSize(os.Stdin, 64<<10)
	for {
		line, err := lines.ReadString('\n')
		if err != nil {
			os.Exit(1)
		}
		e.events <- line
	}
}

func (e *engine) initVM() (err error) {
	if e.vm, err = quickjs.NewVM(); err != nil {
		return err
	}
	e.vm.SetMemoryLimit(MaxMemoryBytes)
	for name, function := range map[string]any{"__call": e.call, "__log": e.log, "__sleep": e.sleep, "__done": e.reportDone, "__fail": e.reportFailure} {
		if err := e.vm.RegisterFunc(name, function, false); err != nil {
			return err
		}
	}
	_, err = e.vm.Eval(runtimeSource, quickjs.EvalGlobal)
	return err
}

// run is the event loop.
func (e *engine) run(program Program) (err error) {
	if e.script, err = compile(program.Code); err != nil {
		return err
	}
	if _, err := e.vm.Eval(e.script.javascript, quickjs.EvalGlobal); err != nil {
		return err
	}
	_, err = e.vm.Call("__runtime.start", program.Tools, maxConcurrentCalls)
	for err == nil {
		if err = e.runPendingJobs(); err != nil {
			break
		}
		if _, err = e.vm.Call("__runtime.idle"); err != nil || e.ended {
			break
		}
		if len(e.events) == 0 {
			err = e.out.Flush()
		}
		id, outcome, _ := strings.Cut(<-e.events, " ")
		if err == nil {
			_, err = e.vm.Call("__runtime.settle", id, outcome)
		}
	}
	return err
}

// runPendingJobs runs promise reactions until there are none.
func (e *engine) runPendingJobs() error {
	for {
		if count, err := e.vm.ExecutePendingJobs(); count == 0 || err != nil {
			return err
		}
	}
}

func (e *engine) send(f frame) {
	encoder := json.NewEncoder(e.out)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(f); err != nil && !e.ended {
		e.reportFailure("cannot encode a value of the script: "+err.Error(), "")
	}
}

func (e *engine) call(id int, tool, args, stack string) {
	e.send(frame{ID: id, Call: &Call{Tool: tool, Args: json.RawMessage(args), Line: e.script.findSourceLine(stack)}})
}

// log flushes immediately, so that output printed before a hang is not lost.
func (e *engine) log(text string) {
	e.send(frame{Log: &text})
	_ = e.out.Flush()
}

func (e *engine) sleep(id, milliseconds int) {
	time.AfterFunc(time.Duration(milliseconds)*time.Millisecond, func() { e.events <- fmt.Sprintf("%d null", id) })
}

func (e *engine) reportDone(value string) {
	e.send(frame{Done: true, Value: json.RawMessage(value)})
	e.ended = true
}

func (e *engine) reportFailure(message, stack string) {
	exhausted := fmt.Sprintf("the script exceeded its limit of %d MiB of memory", MaxMemoryBytes>>20)
	if strings.Contains(message, "out of memory") {
		message = exhausted
	} else if message == "Uncaught null" { // QuickJS throws null when it cannot allocate an error
		message += ", or " + exhausted
	}
	if stack != "" {
		message += e.script.formatLocation(e.script.findSourceLine(stack))
	}
	e.ended = true
	e.send(frame{Failure: message})
}
