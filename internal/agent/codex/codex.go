// Package codex connects Codex to belay.
//
// Codex has no setting for its shell, and its hooks fail open. It can, however, delegate every command and file
// access to an exec-server, so belay is one (package execserver) and Codex gets no local environment. Hooks only
// add checkpoints and better messages. See https://developers.openai.com/codex/hooks and /config-reference.
package codex

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"strconv"

	"belay/internal/agent"
	"belay/internal/agent/codex/execserver"
	"belay/internal/environ"
)

// The names of the entry points. The installed hook does nothing in a launch, which has its own.
const (
	serverEntry        = "exec-server"
	launchHookEntry    = "launch-hook"
	installedHookEntry = "hook"
	mcpEntry           = "mcp"
)

// Client returns the description of Codex.
func Client() *agent.Client {
	return &agent.Client{
		Name: "codex", Title: "Codex", MinVersion: "0.182.0",
		InstallCommand: "npm install --global @openai/codex@latest",
		Covered: []string{
			"commands and terminals, in subagents too: sandboxed and recorded",
			"apply_patch: checked against the read and write policy, and recorded",
			"view_image, AGENTS.md and project skills: checked against the read policy",
		},
		NotCovered: []string{
			"hooks and MCP servers, yours and a trusted project's, run outside the sandbox and are not recorded",
			"web search, and images that you attach, are not checked",
			"Codex cannot run !commands, /diff, --worktree or the stdio MCP servers of plugins without a local environment",
		},
		FindWorkingDir: func(args []string) string { return getLastValue(agent.Arguments(args).Values("-C", "--cd")) },
		FindRoots:      func(args []string) []string { return agent.Arguments(args).Values("--add-dir") },
		Configure:      configureLaunch,
		Diagnose:       diagnoseSetup,
		SetupName:      "codex",
		Setup:          planSetup,
		EntryPoints: map[string]agent.EntryPoint{
			serverEntry: serveStdio, launchHookEntry: runHook, installedHookEntry: runInstalledHook, mcpEntry: serveMCP,
		},
	}
}

func getLastValue(values []string) string {
	if len(values) == 0 {
		return ""
	}
	return values[len(values)-1]
}

func getCodexHome(home string) string {
	return cmp.Or(os.Getenv("CODEX_HOME"), filepath.Join(home, ".codex"))
}

// openSessions returns the sessions of the Codex process that started this one.
func openSessions(runtime *agent.Runtime) *execserver.Sessions {
	ownerPID, _ := strconv.Atoi(os.Getenv(execserver.OwnerVariable))
	return execserver.NewSessions(runtime, cmp.Or(ownerPID, os.Getppid()))
}

func newServerOptions(runtime *agent.Runtime, sessions *execserver.Sessions, workingDir string) execserver.Options {
	codexHome := getCodexHome(runtime.Dirs.Home)
	options := execserver.Options{
		Sessions: sessions, Env: environ.Parse(runtime.Environ), Dir: workingDir, Home: runtime.Dirs.Home,
		CodexHome: codexHome,
	}
	// The model reads skills with shell commands.
	for _, dir := range []string{filepath.Join(codexHome, "skills"), filepath.Join(codexHome, "plugins"), filepath.Join(runtime.Dirs.Home, ".agents", "skills")} {
		if _, err := os.Stat(dir); err == nil {
			options.Readable = append(options.Readable, dir)
		}
	}
	return options
}

// serveStdio is the program in environments.toml. That file outranks the URL that a launch sets, so in a launch
// this process relays to the launcher, which has the launch's flags.
func serveStdio(ctx context.Context, runtime *agent.Runtime, _ []string) error {
	transport := execserver.NewLineTransport(os.Stdin, os.Stdout)
	if os.Getenv(execserver.OwnerVariable) != "" {
		return execserver.Relay(ctx, transport, os.Getenv(execserver.URLVariable))
	}
	workingDir, err := os.Getwd()
	if err != nil {
		return err
	}
	sessions := openSessions(runtime)
	err = execserver.Serve(ctx, transport, newServerOptions(runtime, sessions, workingDir))
	return errors.Join(err, sessions.DeleteAll())
}

func serveMCP(ctx context.Context, runtime *agent.Runtime, _ []string) error {
	workingDir, err := os.Getwd()
	if err != nil {
		return err
	}
	sessions := openSessions(runtime)
	return runtime.ServeMCP(ctx, func() agent.Conversation { return sessions.Find("", workingDir) })
}
