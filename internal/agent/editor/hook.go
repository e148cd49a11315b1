package editor

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"

	"belay/api"
	"belay/internal/agent"
)

// A hookInput is the JSON that a hook receives. Cursor uses snake case, and Copilot camel case.
type hookInput struct {
	WorkingDir string `json:"cwd"`
	Prompt     string `json:"prompt"`

	ConversationID string          `json:"conversation_id"`
	Roots          []string        `json:"workspace_roots"`
	CursorTool     string          `json:"tool_name"`
	CursorArgs     json.RawMessage `json:"tool_input"`

	SessionID   string          `json:"sessionId"`
	CopilotTool string          `json:"toolName"`
	CopilotArgs json.RawMessage `json:"toolArgs"`
}

func (h *harness) runHook(ctx context.Context, runtime *agent.Runtime, entry string) error {
	var input hookInput
	if err := json.NewDecoder(os.Stdin).Decode(&input); err != nil {
		return fmt.Errorf("decode the hook's input: %w", err)
	}
	conversation := agent.Conversation{ID: cmp.Or(input.ConversationID, input.SessionID), Dir: input.WorkingDir}
	if len(input.Roots) > 0 {
		conversation.Dir = input.Roots[0]
	}
	session, err := runtime.Open(ctx, conversation)
	if err != nil {
		return err
	}
	response := h.responses[entry]
	switch paths := input.listPaths(cmp.Or(input.WorkingDir, conversation.Dir)); {
	case entry == promptEntry:
		_, err = session.BeginPrompt(ctx, "", input.Prompt) // neither agent passes this hook's output to the model
	case len(paths) == 0:
	case entry == afterEntry:
		err = session.EndEditByPath(ctx, paths[0], true)
	default:
		if reason := h.checkTool(ctx, session, cmp.Or(input.CursorTool, input.CopilotTool), paths); reason != "" {
			response = h.formatDenial(reason)
		}
	}
	if err != nil || response == nil {
		return err
	}
	return json.NewEncoder(os.Stdout).Encode(response)
}

// listPaths returns the absolute paths that the tool's arguments name. They are an object, the JSON text of one,
// or a patch.
func (input *hookInput) listPaths(dir string) []string {
	encoded := slices.Concat(input.CursorArgs, input.CopilotArgs)
	var text string
	if json.Unmarshal(encoded, &text) == nil {
		encoded = []byte(text)
	}
	var args struct {
		FilePath string `json:"file_path"`
		Path     string `json:"path"`
		Input    string `json:"input"`
	}
	_ = json.Unmarshal(encoded, &args) // fails for a patch
	if path := cmp.Or(args.FilePath, args.Path); path != "" {
		return []string{agent.ResolvePath(dir, path)}
	}
	return agent.ListPatchPaths(cmp.Or(args.Input, text), dir)
}

// checkTool returns the reason to deny the call, or "".
func (h *harness) checkTool(ctx context.Context, session *agent.Session, tool string, paths []string) string {
	switch {
	case slices.Contains(strings.Split(h.readTools, "|"), tool):
		return session.CheckRead(ctx, paths[0], false).Reason
	case !slices.Contains(strings.Split(h.editTools, "|"), tool): // VS Code's Local harness ignores matchers
		return ""
	}
	files := make([]*api.FileEdit, len(paths))
	for i, path := range paths {
		files[i] = &api.FileEdit{Path: api.EncodePath(path)}
	}
	// The agent's own shell sees the host's /tmp, so an edit there is not redirected, and not recorded.
	return session.BeginEditByPath(ctx, files...).Reason
}
