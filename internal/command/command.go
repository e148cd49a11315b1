// Package command runs one command: it authorizes the request, sets up the environment,
// proxy and sandbox, records the changes in history, and builds the report.
package command

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/protobuf/proto"

	"belay/api"
	"belay/internal/audit"
	"belay/internal/authz"
	"belay/internal/call"
	"belay/internal/credential"
	"belay/internal/directread"
	"belay/internal/disk"
	"belay/internal/job"
	"belay/internal/policy"
	"belay/internal/policy/builder"
	"belay/internal/resource"
	"belay/internal/sandbox"
	"belay/internal/sandbox/proxy"
	"belay/internal/shell"
	"belay/internal/supervisor"
	"belay/internal/text"
	"belay/internal/toolchain"
)

const maxTitleBytes = 200

// A Runner prepares commands. Set its exported fields before the first use.
type Runner struct {
	HomeDir    string
	Policies   *builder.Builder
	Authorizer *authz.Authorizer
	Supervisor *supervisor.Supervisor
	StateDir   string
	Audit      *audit.Log
	// Credentials has the secrets that commands use. Its zero value is ready for use.
	Credentials credential.Store

	registries proxy.RegistryCache
	envCaches  sync.Map // *workspace.Workspace to *envCache
}

// A Command is one authorized run of a program.
type Command struct {
	// Spec describes the process. The caller may adjust it before Start.
	Spec job.Command

	runner      *Runner
	call        *call.Call
	request     *api.RunCommandRequest
	confinement sandbox.Confinement
	filteredEnv []string // names of the secret variables that the command does not receive
	denials     denialList
	network     *networkGuard // nil for a command on the host
	shellState  *shell.State  // nil without a named shell
	// job is set before the command is registered with the proxy.
	job *job.Job
	// spawnMu is held while the process is spawned, because it can connect to the proxy before job.Started returns it.
	spawnMu  sync.Mutex
	approver fileApprover
	// hasInstalled is set once the command has changed a program in a private cache.
	hasInstalled atomic.Bool
	// configs are the owner's configuration files that the command sees sanitized.
	configs []toolchain.Config
	// directReads is set while the command runs with direct reads, and if it has ended so.
	directReads atomic.Pointer[directread.Attempt]
}

// Prepare validates and authorizes req.
func (r *Runner) Prepare(ctx context.Context, c *call.Call, req *api.RunCommandRequest) (*Command, error) {
	if err := validateRequest(req); err != nil {
		return nil, err
	}
	if err := c.CheckLocalEffects(); err != nil {
		return nil, err
	}
	dir, err := r.resolveWorkingDir(ctx, c, req.GetCwd())
	if err == nil && req.GetWrapper() != nil {
		c, err = applyWrapper(c, req.GetWrapper())
	}
	if err != nil {
		return nil, err
	}
	cmd := &Command{runner: r, call: c, request: req, confinement: sandbox.Confinement{Backend: sandbox.Host}}
	spec := &cmd.Spec
	spec.Dir, spec.Umask = dir, c.Umask
	spec.Script, spec.Argv = req.GetCommand(), call.DecodeStrings(req.GetArgv())
	if req.GetWrapper() != nil {
		spec.Script, spec.Argv = "", call.DecodeStrings(req.GetWrapper().GetArgv())
	}
	spec.Host = req.GetHost() || c.Policy.RunsOnHost() || !sandbox.Supported
	spec.Stdin, spec.OpenStdin, spec.MergeStderr = []byte(req.GetStdin()), req.GetOpenStdin(), req.GetMergeStderr()
	spec.Timeout, spec.Background = time.Duration(req.GetTimeoutMs())*time.Millisecond, req.GetBackground()
	spec.Limits = resource.Limits{MemoryBytes: int64(c.Settings.Limits.MemoryMB) << 20, Tasks: c.Settings.Limits.Processes}
	spec.Pty = req.GetTerminal()
	if spec.Pty == nil && req.GetPty() {
		spec.Pty = new(api.Terminal)
	}
	if err := cmd.loadShell(); err != nil {
		return nil, err
	}
	return cmd, cmd.authorize(ctx)
}

func validateRequest(req *api.RunCommandRequest) error {
	if (req.GetCommand() == "") == (len(req.GetArgv()) == 0) {
		return api.Errorf(api.InvalidArgument, "exactly one of command and argv must be non-empty")
	}
	for _, argument := range req.GetArgv() {
		if slices.Contains(argument, 0) {
			return api.Errorf(api.InvalidArgument, "an element of argv cannot contain a NUL byte")
		}
	}
	for name, value := range req.GetEnv() {
		if name == "" || strings.ContainsAny(name, "=\x00") || strings.Contains(value, "\x00") {
			return api.Errorf(api.InvalidArgument, "env: %q needs a name without = and a value without NUL", name)
		}
	}
	for _, port := range req.GetPorts() {
		if port < 1 || port > 65535 {
			return api.Errorf(api.InvalidArgument, "ports: %d is not between 1 and 65535", port)
		}
	}
	return nil
}

// resolveWorkingDir returns the real path of cwd, or c.WorkingDir if cwd is empty.
func (r *Runner) resolveWorkingDir(ctx context.Context, c *call.Call, cwd string) (dir string, err error) {
	dir = c.WorkingDir
	if cwd != "" {
		if dir, err = r.Authorizer.AuthorizePath(ctx, c, policy.Exec, cwd); err != nil {
			return "", err
		}
	}
	info, err := disk.Lstat(dir)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return "", api.Errorf(api.NotFound, "the working directory %s does not exist, so the command was not run", policy.Quote(dir)).
			Next("Pass a cwd that exists, or create the directory first.")
	case err == nil && !info.IsDir():
		return "", api.Errorf(api.NotDirectory, "cwd %s is not a directory", policy.Quote(dir))
	}
	return dir, err
}

// authorize authorizes the command, and the use of a sandbox that enforces only part of the policy.
func (cmd *Command) authorize(ctx context.Context) error {
	if len(cmd.request.GetPorts()) > 0 && !cmd.call.Client.IsOwner() {
		return api.Errorf(api.PolicyDenied, "only the owner's commands can publish ports").Next("Call run without ports.")
	}
	authorizer := cmd.runner.Authorizer
	c, err := authorizer.AuthorizeCommand(ctx, cmd.call, cmd.formatStatement(), cmd.Spec.Dir, cmd.request.GetHost() || !sandbox.Supported)
	if err != nil {
		return err
	}
	cmd.call = c
	if cmd.Spec.Host {
		return nil
	}
	if cmd.confinement, err = cmd.runner.Supervisor.Sandbox().Confinement(); err != nil {
		return err
	}
	if requested := c.Settings.Sandbox.Backend; requested != "auto" && requested != cmd.confinement.Backend {
		return api.Errorf(api.SandboxUnavailable, "sandbox.backend is %s, but this daemon uses the backend %s", requested, cmd.confinement.Backend).
			Next("Ask the owner to set it in the config file and run `belay stop`. A client's variable does not apply to the daemon.")
	}
	if len(cmd.confinement.Unenforced) == 0 {
		return nil
	}
	return authorizer.Authorize(ctx, c, c.Policy.CheckApproval(policy.Target{Kind: policy.PartialSandbox, Name: cmd.confinement.UnenforcedSummary()}))
}

// formatStatement returns the text that the owner approves: the command line, preceded by every
// other input that affects the command. Stored grants contain this text, so it must not change.
func (cmd *Command) formatStatement() string {
	var terms []string
	if !sandbox.Supported {
		terms = append(terms, sandbox.UnsupportedReason)
	}
	if cmd.Spec.Dir != cmd.call.Workspace.Roots[0] {
		terms = append(terms, "in "+strconv.Quote(cmd.Spec.Dir))
	}
	for _, name := range slices.Sorted(maps.Keys(cmd.request.GetEnv())) {
		terms = append(terms, "with "+strconv.Quote(name+"="+cmd.request.GetEnv()[name]))
	}
	if name := cmd.request.GetShell(); name != "" {
		terms = append(terms, "with the state of shell "+strconv.Quote(name))
	}
	if len(cmd.Spec.Stdin) > 0 {
		terms = append(terms, "stdin "+strconv.Quote(string(cmd.Spec.Stdin)))
	}
	if cmd.Spec.OpenStdin || cmd.Spec.Pty != nil {
		terms = append(terms, "open to any later input")
	}
	if ports := cmd.request.GetPorts(); len(ports) > 0 {
		terms = append(terms, fmt.Sprint("publishing ports ", ports))
	}
	if terms == nil {
		return cmd.formatCommandLine()
	}
	return "[" + strings.Join(terms, ", ") + "] " + cmd.formatCommandLine()
}

// formatCommandLine returns the command in bash syntax.
func (cmd *Command) formatCommandLine() string {
	const unquotedChars = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789+,-./:@_"
	words := call.DecodeStrings(cmd.request.GetArgv())
	for i, word := range words {
		if word == "" || strings.Trim(word, unquotedChars) != "" {
			words[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
	}
	return cmd.request.GetCommand() + strings.Join(words, " ")
}

// Start runs the command as a job. With backpressure, the command blocks while its output is unread.
func (cmd *Command) Start(ctx context.Context, backpressure bool) (*job.Job, error) {
	title := text.EscapeInvalid(text.Truncate(cmp.Or(cmd.request.GetDescription(), cmd.formatCommandLine()), maxTitleBytes))
	spec := job.Spec{Title: strings.Join(strings.Fields(title), " "), Backpressure: backpressure}
	spec.Describe = func(j *job.Job, report *api.JobReport) { reporter{cmd, j}.reportRunning(report) }
	return cmd.runner.Supervisor.StartJob(ctx, cmd.call, spec, cmd.run)
}

func (cmd *Command) run(ctx context.Context, j *job.Job) (proto.Message, error) {
	cmd.job = j
	sessionRuntime := cmd.runner.Supervisor.EnsureRuntime(cmd.call.Session)
	cleanup, err := cmd.setUpEnvironment(ctx, sessionRuntime)
	if err != nil {
		return nil, err
	}
	defer cleanup()
	cmd.findSecretsInGit()
	cmd.recordKnownWords()
	cmd.Spec.OnInstall = func() { cmd.hasInstalled.Store(true) }
	recording, err := cmd.beginRecording(ctx, j)
	if err != nil {
		return nil, err
	}
	finishShell, err := cmd.setUpShell()
	if err != nil {
		recording.Abort()
		return nil, err
	}
	cmd.approver.cmd, cmd.approver.ctx, cmd.approver.runtime = cmd, ctx, sessionRuntime
	cmd.Spec.Recorder, cmd.Spec.Approver, cmd.Spec.IsWaiting = recording, &cmd.approver, cmd.approver.isWaiting.Load
	finishWrapper, err := cmd.setUpWrapper(j, sessionRuntime.Sandbox)
	if err != nil {
		recording.Abort()
		return nil, err
	}
	status, err := cmd.runProcess(ctx, j, sessionRuntime.Sandbox)
	if err != nil {
		_ = finishShell() // a command that did not start has no state
		recording.Abort()
		return reporter{cmd, j}.reportSpawnError(err)
	}
	report := reporter{cmd, j}.reportExit(status)
	if err := finishShell(); err != nil {
		report.ShellError = new(err.Error())
	}
	finishWrapper(report)
	if cmd.Spec.Host && !cmd.Spec.Background && ctx.Err() == nil {
		cmd.call.Workspace.AdoptNextRoot()
	}
	err = cmd.endRecording(ctx, j, recording, report)
	reporter{cmd, j}.reportCauses(sessionRuntime, report)
	if err != nil {
		return report, api.Errorf(api.CodeOf(err), "the command ran, with exit code %d, but its changes could not be recorded: %v", report.GetExitCode(), err).
			WithEffect(api.EffectApplied).WithData(report)
	}
	return report, nil
}
