package command

import (
	"os"
	"runtime"
	"time"

	"belay/api"
	"belay/internal/environ"
	"belay/internal/shell"
)

// stateTimeout limits the wait for a named shell's state after its command has exited. Only a
// process that escaped from a host command can keep the pipe open.
const stateTimeout = 2 * time.Second

// loadShell reads the state of the request's named shell, if it has one.
func (cmd *Command) loadShell() error {
	req := cmd.request
	switch {
	case req.GetShell() == "":
		return nil
	case runtime.GOOS == "windows":
		return api.Errorf(api.Unsupported, "named shells are not available on Windows").Next("Call run with cwd and env instead of shell.")
	case req.GetHost():
		// Functions from the sandbox could redefine the command that the owner approves.
		return api.Errorf(api.InvalidArgument, "shell cannot be combined with host").Next("Call run with cwd and env instead of shell.")
	case req.GetWrapper() != nil:
		return api.Errorf(api.InvalidArgument, "shell cannot be combined with wrapper")
	}
	state, err := cmd.getShellTable().Load(req.GetShell())
	if req.GetCwd() != "" {
		state.Dir = ""
	}
	cmd.shellState = &state
	if cmd.Spec.Argv != nil {
		cmd.Spec.Script, cmd.Spec.Argv = cmd.formatCommandLine(), nil
	}
	return err
}

// getShellTable separates host from sandboxed shells, because a session's tier can change.
func (cmd *Command) getShellTable() *shell.Table {
	sessionRuntime := cmd.runner.Supervisor.EnsureRuntime(cmd.call.Session)
	if cmd.Spec.Host {
		return &sessionRuntime.HostShells
	}
	return &sessionRuntime.Shells
}

// setUpShell sets the prelude of a script. The caller must call finish after the command has exited
// or failed to start; it stores the state of a named shell, and returns why it could not.
func (cmd *Command) setUpShell() (finish func() error, err error) {
	c, finish := cmd.call, func() error { return nil }
	var functions []string
	if c.Client.IsOwner() && c.Settings.Env.LoginShell && cmd.request.GetWrapper() == nil {
		functions = shell.SelectFunctions(cmd.runner.getEnvCache(c.Workspace).login.Functions(), cmd.Spec.Script)
	}
	if functions == nil && cmd.shellState == nil {
		return finish, nil
	}
	cmd.Spec.Prelude = shell.BuildPrelude(functions, cmd.shellState)
	if cmd.shellState == nil {
		return finish, nil
	}
	reader, writer, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	cmd.Spec.PreludeOutput = writer
	var report shell.Report
	readErr := make(chan error, 1)
	go func() {
		defer reader.Close()
		var err error
		report, err = shell.ReadReport(reader)
		readErr <- err
	}()
	return func() error {
		_ = writer.Close() // nothing was written through this descriptor
		_ = reader.SetReadDeadline(time.Now().Add(stateTimeout))
		// A background command ends at an arbitrary time, so it must not replace later state.
		if err := <-readErr; cmd.Spec.Background {
			return nil
		} else if err != nil {
			return err
		}
		cmd.getShellTable().Update(cmd.request.GetShell(), environ.Parse(cmd.Spec.Env), report)
		return nil
	}, nil
}
