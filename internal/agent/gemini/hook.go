package gemini

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"belay/api"
	"belay/internal/agent"
	"belay/internal/pathutil"
	"belay/internal/policy"
)

type object = map[string]any

// A hookEvent is an event for which belay registers a hook. matcher is a regular expression for tool names.
type hookEvent struct{ name, matcher string }

func listHookEvents() []hookEvent {
	const editTools = "write_file|replace"
	return []hookEvent{
		{name: "SessionStart"},
		{name: "BeforeAgent"},
		{name: "BeforeTool", matcher: "^(" + editTools + "|read_file|read_many_files|list_directory|glob|grep_search)$"},
		{name: "AfterTool", matcher: "^(" + editTools + ")$"},
	}
}

// A hookInput is the JSON that a hook receives. It identifies neither the prompt nor the tool call.
type hookInput struct {
	Event      string `json:"hook_event_name"`
	SessionID  string `json:"session_id"`
	WorkingDir string `json:"cwd"`
	Prompt     string `json:"prompt"`
	ToolName   string `json:"tool_name"`
	ToolInput  struct {
		FilePath      string  `json:"file_path"`
		DirPath       string  `json:"dir_path"`
		Content       *string `json:"content"`
		OldString     string  `json:"old_string"`
		NewString     string  `json:"new_string"`
		AllowMultiple bool    `json:"allow_multiple"`
	} `json:"tool_input"`
	ToolResponse struct {
		Error any `json:"error"`
	} `json:"tool_response"`
}

// A hook is one invocation of a hook.
type hook struct {
	hookInput

	runtime *agent.Runtime
	session *agent.Session
}

// runInstalledHook does nothing in a launch, which has its own hooks.
func runInstalledHook(ctx context.Context, runtime *agent.Runtime, _ []string) error {
	if findShim() != "" {
		return nil
	}
	return runHook(ctx, runtime)
}

func runHook(ctx context.Context, runtime *agent.Runtime) error {
	h := &hook{runtime: runtime}
	if err := json.NewDecoder(os.Stdin).Decode(&h.hookInput); err != nil {
		return fmt.Errorf("decode the hook's input: %w", err)
	}
	output, err := h.handle(ctx)
	if output == nil || err != nil {
		return err
	}
	return json.NewEncoder(os.Stdout).Encode(output)
}

func (h *hook) handle(ctx context.Context) (output object, err error) {
	conversation := agent.Conversation{ID: h.SessionID, Dir: h.WorkingDir, Attended: os.Getenv(attendedVariable) != ""}
	if h.session, err = h.runtime.Open(ctx, conversation); err != nil {
		return nil, err
	}
	switch h.Event {
	case "SessionStart":
		return nil, h.runtime.SaveConversation(os.Getppid(), conversation)
	case "BeforeAgent":
		return h.beginPrompt(ctx, conversation)
	case "BeforeTool":
		return h.checkTool(ctx), nil
	case "AfterTool":
		return nil, h.session.EndEditByPath(ctx, h.resolvePath(h.ToolInput.FilePath), h.ToolResponse.Error == nil)
	}
	return nil, fmt.Errorf("hook_event_name %q is not supported", h.Event)
}

func (h *hook) beginPrompt(ctx context.Context, conversation agent.Conversation) (object, error) {
	if err := h.runtime.SaveConversation(os.Getppid(), conversation); err != nil {
		return nil, err
	}
	note, err := h.session.BeginPrompt(ctx, "", h.Prompt)
	if note == "" {
		return nil, err
	}
	return object{"hookSpecificOutput": object{"hookEventName": h.Event, "additionalContext": note}}, err
}

// checkTool denies a call or leaves it to Gemini CLI's own policy. It does not use the decision "ask", whose
// dialog --yolo would accept.
func (h *hook) checkTool(ctx context.Context) object {
	argument, requested := "file_path", h.ToolInput.FilePath
	if h.ToolName == "list_directory" || h.ToolName == "glob" || h.ToolName == "grep_search" {
		argument, requested = "dir_path", h.ToolInput.DirPath
	}
	path := h.resolvePath(requested)
	decision := h.decide(ctx, path)
	if decision.Verdict != agent.Allow {
		return object{"decision": "deny", "reason": decision.Reason}
	}
	if decision.Redirect == "" && !h.isAmbiguous(requested, path) {
		return nil
	}
	return object{"hookSpecificOutput": object{"hookEventName": h.Event, "tool_input": object{argument: cmp.Or(decision.Redirect, path)}}}
}

// resolvePath returns the absolute path for a tool's argument. Gemini CLI ignores a leading @, with which users
// refer to files.
func (h *hook) resolvePath(requested string) string {
	path := agent.ResolvePath(h.WorkingDir, requested)
	if _, err := os.Lstat(path); err != nil && strings.HasPrefix(requested, "@") {
		first, _, _ := strings.Cut(requested, "/")
		if _, err := os.Lstat(filepath.Join(h.WorkingDir, first)); err != nil {
			return filepath.Join(h.WorkingDir, requested[1:])
		}
	}
	return path
}

// isAmbiguous reports whether Gemini CLI could resolve requested to another file than path, so that the argument
// must be replaced. It resolves relative to the editor's project, and replace searches for a missing file; see
// packages/core/src/utils/pathCorrector.ts.
func (h *hook) isAmbiguous(requested, path string) bool {
	if requested == "" || filepath.IsAbs(requested) {
		return false
	}
	_, err := os.Stat(path)
	return strings.HasPrefix(requested, "@") || os.Getenv("GEMINI_CLI_IDE_WORKSPACE_PATH") != "" || h.ToolName == "replace" && err != nil
}

func (h *hook) decide(ctx context.Context, path string) agent.Decision {
	if decoded, err := url.PathUnescape(path); err == nil && decoded != path || strings.ContainsRune(path, 0) {
		return agent.Decision{Reason: "belay: Gemini CLI would decode this path to another one. Use the decoded path, or the shell."}
	}
	switch h.ToolName {
	case "run_shell_command": // only the installed hook matches it
		return agent.Decision{Reason: "belay: this shell is not sandboxed. Use mcp_belay_run, or ask the user to start Gemini CLI with `belay gemini`."}
	case "read_many_files":
		return agent.Decision{Reason: "belay: this tool cannot apply the read policy. Use read_file."}
	}
	// Gemini CLI stores plans, memory and long tool output there.
	if realPath, err := policy.RealPath(path); err == nil && pathutil.Within(realPath, filepath.Join(getConfigDir(h.runtime.Dirs.Home), "tmp")) {
		return agent.Decision{Verdict: agent.Allow}
	}
	switch h.ToolName {
	case "write_file", "replace":
		return h.beginEdit(ctx, path)
	case "grep_search":
		return h.session.CheckSearch(ctx, path, false)
	}
	return h.session.CheckRead(ctx, path, false)
}

func (h *hook) beginEdit(ctx context.Context, path string) agent.Decision {
	input := h.ToolInput
	edit := &api.FileEdit{Path: api.EncodePath(path), OldText: []byte(input.OldString), NewText: []byte(input.NewString), ReplaceAll: input.AllowMultiple}
	if h.ToolName == "write_file" && input.Content != nil {
		edit.Content = []byte(*input.Content)
	}
	return h.session.BeginEditByPath(ctx, edit)
}
