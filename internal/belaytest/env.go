// Package belaytest runs the real belay binary for tests and benchmarks.
//
// Each Env has separate home, state and workspace directories and a separate daemon, which isolates
// it from the host and from other tests.
package belaytest

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"belay/api"
	"belay/client"
	"belay/internal/state"
)

// T is the subset of testing.TB that the benchmark runner also implements.
type T interface {
	Helper()
	Fatalf(format string, args ...any)
	Errorf(format string, args ...any)
	Cleanup(func())
}

// An Env is an isolated user environment: directories, environment variables and a daemon.
type Env struct {
	// Dir contains the other three. No path contains a symlink, and Workspace is initially empty.
	Dir, Home, State, Workspace string
	// Config is the path of the config file, which initially does not exist.
	Config string
	Binary string
	// Environ is the environment of every process that the Env starts.
	Environ []string

	t            T
	baseDir      string
	unprivileged bool
	server       func() *Server
}

// An Option changes how an Env is set up.
type Option func(*Env)

// Unprivileged runs belay as the user nobody if the tests run as root.
func Unprivileged(e *Env) { e.unprivileged = os.Getuid() == 0 }

// WithBaseDir creates the Env's directories under base.
func WithBaseDir(base string) Option { return func(e *Env) { e.baseDir = base } }

// New returns an Env that is stopped and removed when the test ends.
func New(t T, options ...Option) *Env {
	t.Helper()
	e := &Env{t: t, baseDir: getTempBaseDir()}
	for _, option := range options {
		option(e)
	}
	var err error
	e.Binary, err = Binary()
	e.Must(err)
	e.Dir, err = os.MkdirTemp(e.baseDir, "belay-")
	e.Must(err)
	e.Dir, err = filepath.EvalSymlinks(e.Dir)
	e.Must(err)
	t.Cleanup(e.cleanup)
	e.Home, e.State, e.Workspace = filepath.Join(e.Dir, "home"), filepath.Join(e.Dir, "state"), filepath.Join(e.Dir, "work")
	e.Config = filepath.Join(e.Home, ".config", "belay", "config.toml")
	e.Must(errors.Join(os.Mkdir(e.Home, 0o755), os.Mkdir(e.Workspace, 0o755)))
	e.Chown(e.Dir)
	e.Environ = append(getSystemEnviron(e.Home), "HOME="+e.Home, "PATH="+os.Getenv("PATH"), "BELAY_STATE_DIR="+e.State, "BELAY_CONFIG="+e.Config,
		"GIT_AUTHOR_NAME=test", "GIT_AUTHOR_EMAIL=test@example.com", "GIT_COMMITTER_NAME=test", "GIT_COMMITTER_EMAIL=test@example.com")
	e.server = sync.OnceValue(func() *Server { return e.Serve(e.Dir) })
	return e
}

// Must fails the test if err is not nil.
func (e *Env) Must(err error) {
	e.t.Helper()
	if err != nil {
		e.t.Fatalf("%v", err)
	}
}

// Path returns the absolute form of a path in the workspace.
func (e *Env) Path(name string) string {
	if filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(e.Workspace, name)
}

// WriteFile creates a file and its parent directories, owned by the Env's user.
func (e *Env) WriteFile(name, content string) {
	e.t.Helper()
	path := e.Path(name)
	e.Must(os.MkdirAll(filepath.Dir(path), 0o755))
	e.Must(os.WriteFile(path, []byte(content), 0o644))
	for ; e.unprivileged && strings.HasPrefix(path, e.Dir); path = filepath.Dir(path) {
		e.Must(os.Lchown(path, nobodyID, nobodyID))
	}
}

// ReadFile returns the content of a file.
func (e *Env) ReadFile(name string) string {
	e.t.Helper()
	data, err := os.ReadFile(e.Path(name))
	e.Must(err)
	return string(data)
}

// Chown recursively makes the Env's user the owner of name.
func (e *Env) Chown(name string) {
	e.t.Helper()
	if e.unprivileged {
		e.Must(filepath.WalkDir(e.Path(name), func(path string, _ fs.DirEntry, err error) error {
			return errors.Join(err, os.Lchown(path, nobodyID, nobodyID))
		}))
	}
}

// Command returns a command that runs in the workspace, as the Env's user.
func (e *Env) Command(name string, args ...string) *exec.Cmd {
	command := exec.Command(name, args...)
	command.Dir, command.Env = e.Workspace, e.Environ
	if e.unprivileged {
		runAsNobody(command)
	}
	return command
}

// RunShell runs script with bash outside belay and returns its combined output. It fails the test
// if the exit code is nonzero.
func (e *Env) RunShell(script string) string {
	e.t.Helper()
	out, err := e.Command("bash", "-ec", script).CombinedOutput()
	if err != nil {
		e.t.Fatalf("%s: %v\n%s", script, err, out)
	}
	return string(out)
}

// A Result is the output and exit code of a process.
type Result struct {
	Stdout, Stderr string
	ExitCode       int
}

// RunCLI runs the CLI in the workspace.
func (e *Env) RunCLI(args ...string) Result {
	e.t.Helper()
	return e.Run(e.Command(e.Binary, args...))
}

// Run runs command and waits for it to exit.
func (e *Env) Run(command *exec.Cmd) Result {
	e.t.Helper()
	var stdout, stderr bytes.Buffer
	command.Stdout, command.Stderr = &stdout, &stderr
	if err := command.Run(); command.ProcessState == nil {
		e.t.Fatalf("%v", err)
	}
	return Result{stdout.String(), stderr.String(), command.ProcessState.ExitCode()}
}

// Client returns a typed client of the daemon's socket. It starts the daemon if necessary.
func (e *Env) Client(session string) *client.Client {
	e.t.Helper()
	if result := e.RunCLI("stat", "."); e.DaemonPID() == 0 {
		e.t.Fatalf("the daemon did not start: %s", result.Stderr)
	}
	return e.connect(session)
}

func (e *Env) connect(session string) *client.Client {
	c, err := client.New(client.Options{StateDir: e.State, NoStart: true, Workspace: e.Workspace, Session: session})
	e.Must(err)
	e.t.Cleanup(c.Close)
	return c
}

// DaemonPID returns the daemon's process id, or 0 if it is not running.
func (e *Env) DaemonPID() int {
	c := e.connect("")
	defer c.Close()
	identity, _ := c.Identity(context.Background(), new(api.IdentityRequest))
	return int(identity.GetPid())
}

// KillDaemon sends SIGKILL to the daemon and waits for it to exit.
func (e *Env) KillDaemon() {
	e.t.Helper()
	pid := e.DaemonPID()
	if pid == 0 {
		return
	}
	process, err := os.FindProcess(pid)
	e.Must(err)
	_ = process.Kill() // the process may already have exited
	e.WaitUntil("the daemon to exit", func() bool {
		currentPID := e.DaemonPID()
		return currentPID != pid && (currentPID != 0 || !state.IsLocked(e.State))
	})
}

// WaitUntil polls condition until it is true, and fails the test after a one-minute timeout.
func (e *Env) WaitUntil(description string, condition func() bool) {
	e.t.Helper()
	for deadline := time.Now().Add(time.Minute); !condition(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			e.t.Fatalf("timed out waiting for %s", description)
		}
	}
}

// cleanup kills the daemon, fails the test if it logged a panic or data race, and removes e.Dir.
func (e *Env) cleanup() {
	e.KillDaemon()
	log, _ := os.ReadFile(filepath.Join(e.State, state.LogFile))
	e.checkLog(string(log))
	_ = filepath.WalkDir(e.Dir, func(path string, entry fs.DirEntry, _ error) error {
		if entry != nil && entry.IsDir() {
			_ = os.Chmod(path, 0o700)
		}
		return nil
	})
	_ = os.RemoveAll(e.Dir)
}

func (e *Env) checkLog(log string) {
	if strings.Contains(log, "DATA RACE") || strings.Contains(log, "panic") || strings.Contains(log, "fatal error") {
		e.t.Errorf("the daemon's log contains a panic or data race:\n%.6000s", log)
	}
}

// Exists reports whether path exists. It does not follow a final symlink.
func Exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}
