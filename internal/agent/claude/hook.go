package claude

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"strings"

	"belay/api"
	"belay/internal/agent"
)

// A hookInput is the JSON that a hook receives.
type hookInput struct {
	Event      string `json:"hook_event_name"`
	SessionID  string `json:"session_id"`
	WorkingDir string `json:"cwd"`
	RootDir    string `json:"session_root_dir"`
	// Transcript is CONFIG/projects/PROJECT/SESSION.jsonl.
	Transcript string `json:"transcript_path"`

	PromptID string `json:"prompt_id"`
	Prompt   string `json:"prompt"`

	ToolName  string          `json:"tool_name"`
	ToolUseID string          `json:"tool_use_id"`
	ToolInput json.RawMessage `json:"tool_input"`
	// ToolResponse has a different type for each tool.
	ToolResponse json.RawMessage `json:"tool_response"`
}

// A hookOutput is the hookSpecificOutput that a hook prints.
type hookOutput struct {
	Event             string         `json:"hookEventName"`
	Decision          string         `json:"permissionDecision,omitempty"`
	Reason            string         `json:"permissionDecisionReason,omitempty"`
	UpdatedInput      map[string]any `json:"updatedInput,omitempty"`
	AdditionalContext string         `json:"additionalContext,omitempty"`
}

// A hook is one invocation of the hook entry point.
type hook struct {
	hookInput

	runtime *agent.Runtime
	session *agent.Session
}

// A hookEvent is an event for which belay registers a hook.
type hookEvent struct {
	name string
	// matcher selects tools by name, or the causes of SessionStart.
	matcher string
	// blocking means that a failure of the hook must block the action.
	blocking bool
	handle   func(*hook, context.Context) (*hookOutput, error)
}

// editTools matches the tools that change a file.
const editTools = "Edit|Write|NotebookEdit"

func listHookEvents() []hookEvent {
	return []hookEvent{
		// At startup, the environment identifies the conversation until the first prompt saves it.
		{name: "SessionStart", matcher: "resume|clear|fork", handle: (*hook).saveConversation},
		{name: "UserPromptSubmit", blocking: true, handle: (*hook).beginPrompt},
		{name: "PreToolUse", matcher: editTools + "|Read|Glob|Grep|PowerShell", blocking: true, handle: (*hook).checkTool},
		{name: "PostToolUse", matcher: editTools, handle: (*hook).recordEdit},
		{name: "PostToolUseFailure", matcher: editTools, handle: (*hook).discardEdit},
		{name: "SessionEnd", handle: (*hook).endSession},
	}
}

func runHook(ctx context.Context, runtime *agent.Runtime, _ []string) error {
	h := &hook{runtime: runtime}
	if err := json.NewDecoder(os.Stdin).Decode(&h.hookInput); err != nil {
		return fmt.Errorf("decode the hook's input: %w", err)
	}
	for _, event := range listHookEvents() {
		if event.name != h.Event {
			continue
		}
		err := h.run(ctx, event)
		if err != nil && !event.blocking {
			fmt.Fprintf(os.Stderr, "belay: %v\n", err)
			return agent.ExitCode(1)
		}
		return err
	}
	return fmt.Errorf("hook_event_name %q is not supported", h.Event)
}

func (h *hook) run(ctx context.Context, event hookEvent) (err error) {
	if h.session, err = h.runtime.Open(ctx, h.getConversation()); err != nil {
		return err
	}
	output, err := event.handle(h, ctx)
	if output == nil || err != nil {
		return err
	}
	output.Event = h.Event
	return json.NewEncoder(os.Stdout).Encode(map[string]any{"hookSpecificOutput": output})
}

func (h *hook) getConversation() agent.Conversation {
	return agent.Conversation{ID: h.SessionID, Dir: cmp.Or(os.Getenv("CLAUDE_PROJECT_DIR"), h.RootDir, h.WorkingDir)}
}

func (h *hook) saveConversation(context.Context) (*hookOutput, error) {
	return nil, h.runtime.SaveConversation(getClientPID(), h.getConversation())
}

func (h *hook) endSession(ctx context.Context) (*hookOutput, error) {
	h.runtime.DeleteConversation(getClientPID(), h.SessionID)
	return nil, h.session.EndTurn(ctx)
}

func (h *hook) beginPrompt(ctx context.Context) (*hookOutput, error) {
	// After `belay setup --scope user`, a project's settings can replace the prefix.
	if prefix := os.Getenv(prefixVariable); !isBelayPrefix(prefix, h.runtime.Dirs.State) {
		return nil, api.Errorf(api.PolicyDenied, "a setting has changed %s to %q, so commands would not be sandboxed", prefixVariable, prefix).
			Next("Start Claude Code with `belay claude`, which overrides the setting.")
	}
	if _, err := h.saveConversation(ctx); err != nil {
		return nil, err
	}
	// The end of a background task continues the user's prompt. With its own checkpoint, `belay diff` would be empty.
	if strings.HasPrefix(h.Prompt, "<task-notification>") {
		return nil, nil
	}
	note, err := h.session.BeginPrompt(ctx, h.PromptID, h.Prompt)
	if note == "" {
		return nil, err
	}
	return &hookOutput{AdditionalContext: note}, err
}

func (h *hook) recordEdit(ctx context.Context) (*hookOutput, error) {
	var response struct {
		OriginalFile string `json:"originalFile"`
	}
	request := &api.EndEditRequest{EditId: h.ToolUseID, Applied: true}
	// originalFile is empty or null for a new file, and may be omitted for a large one.
	if json.Unmarshal(h.ToolResponse, &response) == nil && response.OriginalFile != "" {
		request.PreviousContent = []byte(response.OriginalFile)
	}
	return nil, h.session.EndEdit(ctx, request)
}

func (h *hook) discardEdit(ctx context.Context) (*hookOutput, error) {
	return nil, h.session.EndEdit(ctx, &api.EndEditRequest{EditId: h.ToolUseID})
}
