// Package gemini connects Gemini CLI to belay.
//
// Gemini CLI runs the first bash in PATH, so a launch puts a script of that name first: the shim. Hooks check and
// record the file tools. No flag or variable adds one, so the first launch installs an extension with hooks whose
// command does nothing in a real bash, and which the shim recognizes.
//
// No setting changes PATH. After `belay setup`, a Gemini CLI that belay did not launch therefore has its own shell
// tool denied, and uses belay's MCP tools instead. See https://geminicli.com/docs/hooks/reference.
package gemini

import (
	"context"
	"os"
	"os/exec"
	"strings"

	"belay/internal/agent"
	"belay/internal/mcp"
)

// The names of the entry points.
const (
	shimEntry = "bash"
	// hookEntry and mcpEntry are what `belay setup` installs, and launchMCPEntry is what a launch installs.
	hookEntry      = "hook"
	mcpEntry       = "mcp"
	launchMCPEntry = "launch-mcp"
)

// The scripts that the shim handles itself. In a real bash, they do nothing.
const (
	hookScript = ": belay gemini hook"
	mcpScript  = ": belay gemini mcp"
)

// Client returns the description of Gemini CLI.
func Client() *agent.Client {
	return &agent.Client{
		Name: "gemini", Title: "Gemini CLI", MinVersion: "0.72.0",
		InstallCommand: "npm install --global @google/gemini-cli@latest",
		Covered: []string{
			"run_shell_command and ! commands, in subagents too: sandboxed and recorded",
			"write_file and replace: checked against the write policy and recorded",
			"read_file, list_directory, glob and grep_search: checked against the read policy",
		},
		NotCovered: []string{
			"hooks, extensions and MCP servers, yours and a trusted project's, run outside the sandbox and are not recorded",
			"web_fetch, google_web_search and files that you attach with @ are not checked",
			"where extensions are restricted, hooks may not run, as in an untrusted directory: belay denies commands, but does not see file tools",
		},
		FindRoots: findIncludedDirs,
		Configure: configureLaunch,
		Diagnose:  diagnoseSetup,
		SetupName: "gemini",
		Setup:     planSetup,
		EntryPoints: map[string]agent.EntryPoint{
			shimEntry: runShim, hookEntry: runInstalledHook, mcpEntry: serveInstalledMCP, launchMCPEntry: serveLaunchMCP,
		},
	}
}

func findIncludedDirs(args []string) (dirs []string) {
	for _, list := range agent.Arguments(args).Values("--include-directories") {
		dirs = append(dirs, strings.Split(list, ",")...)
	}
	return dirs
}

// findShim returns the shim's path if belay launched the Gemini CLI that started this process, and otherwise "".
func findShim() string {
	if bash, err := exec.LookPath("bash"); err == nil && isShimDir(strings.TrimSuffix(bash, "/bash")) {
		return bash
	}
	return ""
}

func serveMCP(ctx context.Context, runtime *agent.Runtime) error {
	return runtime.ServeMCP(ctx, func() agent.Conversation { return runtime.LoadConversation(os.Getppid()) })
}

// serveInstalledMCP offers a replacement for the shell, unless a launch has put the shell under belay.
func serveInstalledMCP(ctx context.Context, runtime *agent.Runtime, _ []string) error {
	if shim := findShim(); shim != "" {
		return agent.Exec([]string{shim, "-c", mcpScript}, runtime.Environ)
	}
	runtime.ExtraTools = []string{"run", "job"}
	return serveMCP(ctx, runtime)
}

// serveLaunchMCP offers no tool outside a launch. Gemini CLI would report a server that exits.
func serveLaunchMCP(ctx context.Context, runtime *agent.Runtime, _ []string) error {
	if shim := findShim(); shim != "" {
		return agent.Exec([]string{shim, "-c", mcpScript}, runtime.Environ)
	}
	return mcp.ServeEmpty(ctx, os.Stdin, os.Stdout)
}
