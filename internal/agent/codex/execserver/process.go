package execserver

import (
	"context"
	"sync"
	"time"
)

// exitedRetention is how long process/read can name a process that has exited.
const exitedRetention = 30 * time.Second

// A process is a sandboxed command of the model, or one of the user's MCP servers.
type process interface {
	// wait sends the output to log, and returns the exit code. Cancelling ctx kills the process.
	wait(ctx context.Context, log *outputLog) int
	writeInput(ctx context.Context, data []byte) error
	interrupt(ctx context.Context) error
}

type processEntry struct {
	process
	log  *outputLog
	kill context.CancelFunc
}

// A processTable handles the process/ methods of one connection.
type processTable struct {
	options Options
	shell   *shell
	notify  notifyFunc
	running sync.WaitGroup

	mu      sync.Mutex // guards entries and projectDir
	entries map[string]*processEntry
	// projectDir is the directory of the newest conversation.
	projectDir string
}

func newProcessTable(options Options, shell *shell, notify notifyFunc) *processTable {
	return &processTable{options: options, shell: shell, notify: notify, entries: map[string]*processEntry{}, projectDir: options.Dir}
}

func (t *processTable) listHandlers() map[string]handler {
	return map[string]handler{
		"process/start":     newHandler(t.start),
		"process/read":      newHandler(t.read),
		"process/write":     newHandler(t.write),
		"process/signal":    newHandler(t.signal),
		"process/terminate": newHandler(t.terminate),
	}
}

func (t *processTable) start(ctx context.Context, params *startParams) (any, error) {
	if len(params.Argv) == 0 || params.Cwd == "" {
		return nil, &rpcError{Code: codeInvalidParams, Message: "argv and cwd must not be empty"}
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.entries[params.ProcessID] != nil {
		return nil, newInvalidRequest("process %s already exists", params.ProcessID)
	}
	started, err := t.newProcessLocked(ctx, params)
	if err != nil {
		return nil, err
	}
	processCtx, kill := context.WithCancel(ctx)
	entry := &processEntry{process: started, log: newOutputLog(params.ProcessID, t.notify), kill: kill}
	t.entries[params.ProcessID] = entry
	t.running.Go(func() {
		defer kill()
		entry.log.finish(ctx, entry.wait(processCtx, entry.log))
		time.AfterFunc(exitedRetention, func() { t.remove(params.ProcessID) })
	})
	return object{"processId": params.ProcessID, "sandboxType": "none"}, nil
}

func (t *processTable) newProcessLocked(ctx context.Context, params *startParams) (process, error) {
	if isMCPServer(params) {
		return startMCPServer(params, t.options, t.projectDir)
	}
	return newCommand(ctx, params, t.options, t.shell)
}

func (t *processTable) setProjectDir(dir string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.projectDir = dir
}

func (t *processTable) find(id string) *processEntry {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.entries[id]
}

func (t *processTable) remove(id string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.entries, id)
}

func (t *processTable) read(ctx context.Context, params *processParams) (any, error) {
	entry := t.find(params.ProcessID)
	if entry == nil {
		return nil, newInvalidRequest("unknown process id %s", params.ProcessID)
	}
	return entry.log.read(ctx, params), nil
}

func (t *processTable) write(ctx context.Context, params *processParams) (any, error) {
	entry := t.find(params.ProcessID)
	if entry == nil {
		return object{"status": "unknownProcess"}, nil
	}
	if entry.writeInput(ctx, params.Chunk) != nil {
		return object{"status": "stdinClosed"}, nil
	}
	return object{"status": "accepted"}, nil
}

// signal sends SIGINT, the protocol's only signal.
func (t *processTable) signal(ctx context.Context, params *processParams) (any, error) {
	entry := t.find(params.ProcessID)
	if entry == nil || entry.log.hasExited() {
		return object{}, nil
	}
	return object{}, entry.interrupt(ctx)
}

func (t *processTable) terminate(_ context.Context, params *processParams) (any, error) {
	entry := t.find(params.ProcessID)
	if entry == nil || entry.log.hasExited() {
		return object{"running": false}, nil
	}
	entry.kill()
	return object{"running": true}, nil
}
