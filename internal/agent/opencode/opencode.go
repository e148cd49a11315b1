// Package opencode connects opencode 1 to belay.
//
// The shell setting sends each command to the shell entry point, and a plugin passes the file tools' calls to the
// hook entry point. opencode ignores a shell that is missing and a plugin that fails to load, so each of the two
// denies commands without the other. See https://opencode.ai/docs/plugins and /config.
package opencode

import (
	"cmp"
	"context"
	_ "embed"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"

	"belay/internal/agent"
)

// The names of the entry points.
const (
	shellEntry = "shell"
	hookEntry  = "hook"
	mcpEntry   = "mcp"
)

//go:embed plugin.js
var pluginTemplate string

// Client returns the description of opencode.
func Client() *agent.Client {
	return &agent.Client{
		Name: "opencode", Title: "opencode", MinVersion: "1.19.0",
		InstallCommand: "npm install --global opencode-ai@1",
		Covered: []string{
			"bash and ! commands, in subagents too: sandboxed and recorded",
			"edit, write and apply_patch: checked against the write policy and recorded",
			"read, glob and lsp: checked against the read policy; belay_grep replaces grep",
		},
		NotCovered: []string{
			"plugins, custom tools, formatters, MCP servers and language servers, yours and the project's, run outside the sandbox",
			"webfetch, websearch and files that you attach with @ are not checked",
		},
		FindWorkingDir: findWorkingDir,
		Configure:      configureLaunch,
		Diagnose:       diagnoseSetup,
		SetupName:      "opencode",
		Setup:          planSetup,
		EntryPoints:    map[string]agent.EntryPoint{shellEntry: runShell, hookEntry: runHook, mcpEntry: serveMCP},
	}
}

// formatPlugin returns the plugin's source. If shell is empty, the plugin requests one when it is loaded.
func formatPlugin(entry agent.Entry, shell string) []byte {
	entry.DryRun = false
	options, _ := json.Marshal(map[string]any{ // cannot fail for this type
		"hook": entry.Command(hookEntry), "mcp": entry.Command(mcpEntry), "shell": shell, "entry": entry,
	})
	return []byte(strings.Replace(pluginTemplate, "BELAY_OPTIONS", string(options), 1))
}

func getConfigDir(home string) string {
	return filepath.Join(cmp.Or(os.Getenv("XDG_CONFIG_HOME"), filepath.Join(home, ".config")), "opencode")
}

// getOutputDir returns the directory in which opencode stores long tool output for the model to read.
func getOutputDir(home string) string {
	return filepath.Join(cmp.Or(os.Getenv("XDG_DATA_HOME"), filepath.Join(home, ".local", "share")), "opencode", "tool-output")
}

func serveMCP(ctx context.Context, runtime *agent.Runtime, _ []string) error {
	runtime.ExtraTools = []string{"job"} // for the processes that a command leaves running
	return runtime.ServeMCP(ctx, func() agent.Conversation { return runtime.LoadConversation(os.Getppid()) })
}
