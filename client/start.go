package client

import (
	"bytes"
	"context"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"belay/api"
	"belay/internal/config"
	"belay/internal/state"
)

// inheritedVariables lists the only environment variables that a daemon inherits from the client that starts
// it: those that identify the user and their directories. The daemon also serves later clients, so it must not
// inherit one project's settings.
var inheritedVariables = []string{
	"HOME", "USER", "LOGNAME", "SHELL", "BELAY_CONFIG",
	"XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_CACHE_HOME", "XDG_STATE_HOME", "GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM",
	"USERPROFILE", "APPDATA", "LOCALAPPDATA", "SYSTEMROOT", "PROGRAMFILES", "PATHEXT",
}

// executedPathVariables lists the inheritedVariables that locate programs or their configuration.
var executedPathVariables = []string{"SHELL", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_CACHE_HOME", "XDG_STATE_HOME", "GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM"}

// startDaemon runs `belay daemon` and waits until it listens or finds that another daemon holds the lock. The
// daemon signals both by closing its standard output; any output there is a startup error.
func startDaemon(ctx context.Context, binary, stateDir string) error {
	if state.IsLocked(stateDir) {
		return nil // a daemon is starting or stopping; the call will be retried
	}
	command := exec.Command(binary, "daemon")
	command.Env = append(buildDaemonEnvironment(), "BELAY_STATE_DIR="+stateDir)
	command.Dir = filepath.VolumeName(stateDir) + string(filepath.Separator)
	detachProcess(command)
	stdout, err := command.StdoutPipe()
	if err == nil {
		err = command.Start()
	}
	if err != nil {
		return newStartError(err.Error())
	}
	defer context.AfterFunc(ctx, func() { _ = stdout.Close() })()
	reason, _ := io.ReadAll(stdout)
	go func() { _ = command.Wait() }()
	if len(reason) > 0 {
		return newStartError(string(bytes.TrimSpace(reason)))
	}
	return ctx.Err()
}

func newStartError(reason string) error {
	return api.Errorf(api.InvalidConfig, "cannot start the daemon: %s", reason).Next("Correct the cause, then call again; `belay serve` runs the daemon in the foreground.")
}

func buildDaemonEnvironment() []string {
	var environment []string
	home, _ := os.UserHomeDir()
	workingDir, _ := os.Getwd()
	projects := state.FindProjects(home, workingDir)
	var projectVariables config.ProjectVariables
	projectVariables.Load(home, workingDir)
	for _, entry := range os.Environ() {
		name, value, _ := strings.Cut(entry, "=")
		if name == "BELAY_CONFIG" && value != "" {
			value, _ = filepath.Abs(value)
		}
		// The login shell and Git run what these name, so a project must not be able to supply it.
		if slices.Contains(executedPathVariables, name) && value != "" && (projectVariables.Contains(name) || projects.IsAgentWritable(value)) {
			continue
		}
		if slices.Contains(inheritedVariables, strings.ToUpper(name)) {
			environment = append(environment, name+"="+value)
		}
	}
	return append(environment, "PATH="+getSystemPath())
}
