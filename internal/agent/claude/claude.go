// Package claude connects Claude Code to belay.
//
// CLAUDE_CODE_SHELL_PREFIX sends each command to the shell entry point, and hooks check and record the file
// tools. Both are settings, so permission rules and the transcript still see the model's own tool calls. See
// https://code.claude.com/docs/en/hooks, /env-vars and /settings. The wrapper script and the AI_AGENT variable
// are not documented; test/agents checks them against the current release.
package claude

import (
	"context"
	"os"
	"strconv"
	"strings"

	"belay/internal/agent"
)

// The names of the entry points.
const (
	shellEntry = "shell"
	hookEntry  = "hook"
	mcpEntry   = "mcp"
)

// Client returns the description of Claude Code.
func Client() *agent.Client {
	return &agent.Client{
		Name: "claude", Title: "Claude Code", MinVersion: "2.1.361",
		InstallCommand: "npm install --global @anthropic-ai/claude-code@latest",
		Covered: []string{
			"Bash, Monitor and ! commands, in subagents too: sandboxed and recorded",
			"Edit, Write and NotebookEdit: checked against the write policy and recorded",
			"Read, Glob and Grep: checked against the read policy",
		},
		NotCovered: []string{
			"hooks, MCP servers and language servers, yours and a trusted project's, run outside the sandbox and are not recorded",
			"WebFetch, WebSearch and files that you attach with @ are not checked",
			"Claude Code's own files (memory, plans, scratchpad) and the worktrees that it creates are not recorded",
		},
		FindRoots:   findAddedDirs,
		Configure:   configureLaunch,
		Diagnose:    diagnoseSettings,
		SetupName:   "claude-code",
		Setup:       planSetup,
		EntryPoints: map[string]agent.EntryPoint{shellEntry: runShell, hookEntry: runHook, mcpEntry: serveMCP},
	}
}

// serveMCP follows the conversation that the hooks save: /clear and /resume start another one, and
// the server's environment names only the first.
func serveMCP(ctx context.Context, runtime *agent.Runtime, _ []string) error {
	return runtime.ServeMCP(ctx, func() agent.Conversation {
		if saved := runtime.LoadConversation(os.Getppid()); saved.ID != "" {
			return saved
		}
		return agent.Conversation{ID: os.Getenv("CLAUDE_CODE_SESSION_ID"), Dir: os.Getenv("CLAUDE_PROJECT_DIR")}
	})
}

// getClientPID returns the process ID of Claude Code, in a hook or a shell.
func getClientPID() int {
	pid, _ := strconv.Atoi(os.Getenv("CLAUDE_PID"))
	return pid
}

// isMCPServer distinguishes an MCP server from a hook: Claude Code adds its session to the list only for the former.
func isMCPServer() bool {
	sessionID := os.Getenv("CLAUDE_CODE_SESSION_ID")
	return sessionID != "" && strings.Contains(os.Getenv("CLAUDE_CODE_LAUNCHED_BY_SESSION_IDS"), sessionID)
}

// isAttended reports whether a user is present, in a hook or a shell.
func isAttended() bool { return os.Getenv("CLAUDE_CODE_SESSION_ATTENDED") == "1" }
