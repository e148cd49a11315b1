// Package sandbox starts commands, confined or on the host, and manages all their descendant processes.
//
// Invariant: a command runs with its complete confinement or does not start, and none of its processes outlives its
// session or the daemon.
//
// On Linux, a launcher process, which re-executes this binary, owns a session's namespaces. For each command it clones
// an init process, which sets up the mounts, starts the command and reaps its orphans. The command's system calls are
// mediated by package broker in the daemon.
package sandbox

import (
	"cmp"
	"io/fs"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"syscall"

	"belay/api"
	"belay/internal/policy"
	"belay/internal/resource"
	"belay/internal/sandbox/broker"
)

// The backends.
const (
	Namespaces = "namespaces"
	Landlock   = "landlock"
	Seatbelt   = "seatbelt"
	Host       = "host"
)

// Supported reports whether this OS has a sandbox. If not, all commands run on the host, for UnsupportedReason.
const (
	Supported         = runtime.GOOS != "windows"
	UnsupportedReason = "Windows has no sandbox; belay inside WSL2 has one"
)

// A Confinement describes how a command is confined.
type Confinement struct {
	Backend string
	// Unenforced lists the restrictions that the backend cannot enforce on this machine.
	// Stored grants contain these strings, so rewording one invalidates them.
	Unenforced []string
	// HasBroker means that Command.Recorder is called before each change to a file.
	HasBroker bool
	// HasDirectReads means that Command.DirectReads is supported.
	HasDirectReads bool
}

// Level is "full", "partial", or "none" on the host.
func (c Confinement) Level() string {
	switch {
	case c.Backend == Host:
		return "none"
	case len(c.Unenforced) > 0:
		return "partial"
	}
	return "full"
}

// UnenforcedSummary joins Unenforced into the text of an approval request.
func (c Confinement) UnenforcedSummary() string { return strings.Join(c.Unenforced, ", ") }

// Options configure a Sandbox.
type Options struct {
	// StateDir is belay's state directory.
	StateDir string
	// Backend is Namespaces or Landlock. Any other value selects the best available backend.
	Backend string
}

// A Sandbox selects the machine's backend and creates sessions. A daemon has one.
type Sandbox struct {
	options    Options
	getBackend func() (*backend, error)
}

// New returns a Sandbox. It probes the machine on first use.
func New(options Options) *Sandbox {
	s := &Sandbox{options: options}
	s.getBackend = sync.OnceValues(s.probe)
	return s
}

// Confinement returns the confinement that commands will have, or a SANDBOX_UNAVAILABLE error with a hint.
func (s *Sandbox) Confinement() (Confinement, error) {
	b, err := s.getBackend()
	if err != nil {
		return Confinement{}, err
	}
	return b.Confinement, nil
}

// A Command is a program to start.
type Command struct {
	// Argv[0] is looked up in the PATH of Env unless it contains a slash.
	Argv []string
	// Dir is a real path on the host.
	Dir string
	// Env is the complete environment. Start overrides TMPDIR for a confined command.
	Env   []string
	Umask fs.FileMode
	// Files become descriptors 0, 1, 2 and so on. A nil entry is /dev/null.
	Files []*os.File
	// Terminal makes Files[1] the controlling terminal. Otherwise there is none.
	Terminal bool
	// Policy confines the command. It is required unless Host is set.
	Policy *policy.Policy
	// Home is from PlanHome for Policy.
	Home Home
	// Limits become resource limits on Linux. [Process.EnforceLimits] applies them to the sum of its processes.
	Limits resource.Limits
	// Host runs the command unconfined.
	Host bool
	// Recorder and Approver, which may be nil, are called by the broker if the backend has one.
	Recorder broker.Recorder
	Approver broker.Approver
	// Redirect, which may be nil, is called by the broker for each TCP connection to a loopback address. If it returns
	// the port of a listener from [Session.Listen] and not zero, the connection goes there instead.
	Redirect func(to netip.AddrPort) (port int)
	// JDKPatches maps the base name of a file to a function that returns what a JVM reads in place of its content.
	// The broker applies it, so it must see the JVM's calls that open files for reading.
	JDKPatches map[string]func(original []byte) []byte
	// OnListen, which may be nil, is called with each TCP port on which the command listens, if the backend has a
	// network namespace. It must not block.
	OnListen func(port int)
	// OnInstall is as in broker.Command.
	OnInstall func()
	// DirectReads, if set, lets the command open files for reading without the broker.
	DirectReads *DirectReads

	// execSelf runs this binary regardless of Argv[0].
	execSelf bool
}

// DirectReads are the Landlock rules that replace the broker's check of a command's reads.
type DirectReads struct {
	// The command can read the files at and beneath Files, and list the directories at and beneath Dirs. Its temp
	// directory is added to both.
	Files, Dirs []string
	// MayExecute reports whether a process of the executable caller may run program. Both are real paths.
	MayExecute func(caller, program string) bool
}

// Start starts a command. The caller may close its Files once Start returns. If
// the program cannot be run, the error is an *os.PathError with Op "exec".
func (s *Session) Start(c Command) (*Process, error) {
	if len(c.Argv) == 0 || slices.ContainsFunc(slices.Concat(c.Argv, c.Env), func(text string) bool { return strings.Contains(text, "\x00") }) {
		return nil, api.Errorf(api.InvalidArgument, "the command's argv must not be empty, and argv and env must not contain NUL bytes")
	}
	if c.Host {
		return s.startOnHost(c)
	}
	b, err := s.sandbox.getBackend()
	if err != nil {
		return nil, err
	}
	if c.Policy == nil {
		return nil, api.Errorf(api.Internal, "Command.Policy is required unless Command.Host is set")
	}
	if len(b.Unenforced) > 0 {
		if err := c.Policy.Err(c.Policy.CheckApproval(policy.Target{Kind: policy.PartialSandbox, Name: b.UnenforcedSummary()})); err != nil {
			return nil, err
		}
	}
	return s.startConfined(b, c)
}

// getenv returns the last value of the variable name in c.Env.
func (c *Command) getenv(name string) (value string) {
	for _, pair := range c.Env {
		if rest, ok := strings.CutPrefix(pair, name+"="); ok {
			value = rest
		}
	}
	return value
}

func (c *Command) setenv(name, value string) {
	c.Env = slices.DeleteFunc(slices.Clone(c.Env), func(pair string) bool { return strings.HasPrefix(pair, name+"=") })
	c.Env = append(c.Env, name+"="+value)
}

// fillFiles returns c.Files extended to at least three entries, with null in place of each missing one.
func (c *Command) fillFiles(null *os.File) []*os.File {
	files := slices.Repeat([]*os.File{null}, max(len(c.Files), 3))
	for i, file := range c.Files {
		files[i] = cmp.Or(file, null)
	}
	return files
}

// findProgram returns the path of the executable, searching the command's PATH as a shell would.
func (c *Command) findProgram() (string, error) {
	name := c.Argv[0]
	if c.execSelf {
		return "/proc/self/exe", nil
	}
	if filepath.Base(name) != name {
		return name, nil
	}
	dirs := c.getenv("PATH")
	if dirs == "" {
		dirs = "/usr/local/bin:/usr/bin:/bin"
	}
	for _, dir := range filepath.SplitList(dirs) {
		if !filepath.IsAbs(dir) {
			dir = filepath.Join(c.Dir, dir)
		}
		if path, err := exec.LookPath(filepath.Join(dir, name)); err == nil {
			return path, nil
		}
	}
	return "", &os.PathError{Op: "exec", Path: name, Err: syscall.ENOENT}
}

// An ExitStatus describes how a command's main process terminated.
type ExitStatus struct {
	// Code is the exit code, or 128 plus Signal.
	Code   int
	Signal syscall.Signal
}

func newExitStatus(status syscall.WaitStatus) ExitStatus {
	if status.Signaled() {
		return ExitStatus{Code: 128 + int(status.Signal()), Signal: status.Signal()}
	}
	return ExitStatus{Code: status.ExitStatus()}
}

// A Process is a started command with all its descendants.
type Process struct {
	Confinement Confinement

	// rootID is the PID of the init process on Linux, and the processGroup elsewhere.
	rootID  int
	denials *broker.DenialLog // nil if the backend has no broker
	exit    ExitStatus
	exited  chan struct{}
	done    chan struct{}
}

func newProcess(confinement Confinement) *Process {
	return &Process{Confinement: confinement, exited: make(chan struct{}), done: make(chan struct{})}
}

// Wait waits for the main process to exit. Its descendants may still be running.
func (p *Process) Wait() ExitStatus {
	<-p.exited
	return p.exit
}

// Done is closed when the last descendant has exited and Denials is complete.
func (p *Process) Done() <-chan struct{} { return p.done }

func (p *Process) isDone() bool {
	select {
	case <-p.done:
		return true
	default:
		return false
	}
}

// Denials returns the operations denied so far, at most one for each action and subject.
func (p *Process) Denials() []broker.Denial {
	if p.denials == nil {
		return nil
	}
	return p.denials.List()
}

func newSessionClosedError() error {
	return api.Errorf(api.Unavailable, "the sandbox session is closed")
}
