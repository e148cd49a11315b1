package script

import (
	"bytes"
	"cmp"
	"io"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"sync"
	"time"
)

const (
	// childName is the first argument that makes the belay binary a script's child.
	childName = "belay-script"
	// spareIdleTimeout is how long a spare child waits for a script before it is killed.
	spareIdleTimeout = 5 * time.Minute
)

// A Runner starts the child processes that run scripts. After the first script it keeps one spare
// child ready, which hides the start-up time. The zero value is ready for use.
type Runner struct {
	mu     sync.Mutex // guards spare and closed
	spare  *child
	closed bool
}

// Close kills the spare child.
func (r *Runner) Close() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.closed = true
	if r.spare != nil {
		r.spare.kill()
	}
}

func (r *Runner) acquireChild() (*child, error) {
	r.mu.Lock()
	spare := r.spare
	r.spare = nil
	r.mu.Unlock()
	go r.startSpare()
	if spare != nil && spare.expiry.Stop() {
		return spare, nil
	}
	return startChild()
}

func (r *Runner) startSpare() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.spare != nil || r.closed {
		return
	}
	if spare, err := startChild(); err == nil { // otherwise acquireChild gets the same error, and returns it
		spare.expiry = time.AfterFunc(spareIdleTimeout, spare.kill)
		r.spare = spare
	}
}

// A child is a process that runs one script.
type child struct {
	command *exec.Cmd
	stdout  io.Reader
	stderr  prefixBuffer
	expiry  *time.Timer
	kill    func()

	mu    sync.Mutex // guards stdin
	stdin io.Writer
}

func startChild() (_ *child, err error) {
	c := &child{command: &exec.Cmd{Path: "/proc/self/exe", Args: []string{childName}, Env: []string{"GOMAXPROCS=2"}}}
	if runtime.GOOS != "linux" { // on Linux, the link still works after an upgrade has replaced the file
		if c.command.Path, err = os.Executable(); err != nil {
			return nil, err
		}
	}
	c.command.Stderr = &c.stderr
	if c.stdin, err = c.command.StdinPipe(); err != nil {
		return nil, err
	}
	if c.stdout, err = c.command.StdoutPipe(); err != nil {
		return nil, err
	}
	c.kill = sync.OnceFunc(func() {
		_ = c.command.Process.Kill()
		_ = c.command.Wait()
	})
	return c, c.command.Start()
}

// send writes a line. If the child has exited, the reader of its output reports that.
func (c *child) send(line []byte) {
	c.mu.Lock()
	defer c.mu.Unlock()
	_, _ = c.stdin.Write(append(line, '\n'))
}

// describeExit returns why a child that has closed its output exited.
func (c *child) describeExit() string {
	c.kill()
	first, _, _ := strings.Cut(c.stderr.text.String(), "\n")
	return cmp.Or(first, c.command.ProcessState.String())
}

// A prefixBuffer retains the first 512 bytes written to it.
type prefixBuffer struct{ text bytes.Buffer }

func (h *prefixBuffer) Write(p []byte) (int, error) {
	h.text.Write(p[:min(len(p), 512-h.text.Len())])
	return len(p), nil
}
