package claude

import (
	"context"
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"belay/api"
	"belay/internal/agent"
	"belay/internal/policy"
)

// A fileToolInput has the arguments of the file tools, as declared in the npm package's sdk-tools.d.ts.
type fileToolInput struct {
	FilePath     string  `json:"file_path"`
	NotebookPath string  `json:"notebook_path"`
	Path         string  `json:"path"`
	Content      *string `json:"content"`
	OldString    *string `json:"old_string"`
	NewString    string  `json:"new_string"`
	ReplaceAll   bool    `json:"replace_all"`
}

// getPath returns the name and value of the argument of tool that contains its path.
func (in fileToolInput) getPath(tool string) (argument, path string) {
	switch tool {
	case "NotebookEdit":
		return "notebook_path", in.NotebookPath
	case "Glob", "Grep":
		return "path", in.Path
	}
	return "file_path", in.FilePath
}

// toFileEdit returns the change that Edit or Write would make to path.
func (in fileToolInput) toFileEdit(path string) *api.FileEdit {
	edit := &api.FileEdit{Path: api.EncodePath(path)}
	switch {
	case in.Content != nil:
		edit.Content = []byte(*in.Content)
	case in.OldString == nil: // NotebookEdit
	case *in.OldString == "": // creates the file
		edit.Content = []byte(in.NewString)
	default:
		edit.OldText, edit.NewText, edit.ReplaceAll = []byte(*in.OldString), []byte(in.NewString), in.ReplaceAll
	}
	return edit
}

// checkTool handles PreToolUse.
func (h *hook) checkTool(ctx context.Context) (*hookOutput, error) {
	if h.ToolName == "PowerShell" {
		return &hookOutput{Decision: "deny", Reason: "belay: PowerShell is not sandboxed. Use Bash."}, nil
	}
	var input fileToolInput
	if err := json.Unmarshal(h.ToolInput, &input); err != nil {
		return nil, fmt.Errorf("decode the input of %s: %w", h.ToolName, err)
	}
	argument, path := input.getPath(h.ToolName)
	path = h.expandPath(path)
	decision := h.decide(ctx, input, path)
	output := &hookOutput{Reason: decision.Reason}
	switch decision.Verdict {
	case agent.Deny:
		output.Decision = "deny"
		return output, nil
	case agent.Ask:
		output.Decision = "ask"
	case agent.Allow: // without a decision, the user's permission rules apply
	}
	if decision.Redirect == "" {
		return output, nil
	}
	if err := json.Unmarshal(h.ToolInput, &output.UpdatedInput); err != nil {
		return nil, err
	}
	output.UpdatedInput[argument] = decision.Redirect
	// Edit validates its path before any hook runs, so it cannot be redirected.
	output.AdditionalContext = fmt.Sprintf("The shell's %s is %s. Edit needs the latter path, which also works in the shell.", path, decision.Redirect)
	return output, nil
}

// expandPath returns the absolute path that Claude Code's file tools use for path.
func (h *hook) expandPath(path string) string {
	path = h.runtime.Dirs.Expand(strings.TrimSpace(path))
	if !filepath.IsAbs(path) {
		return filepath.Join(h.WorkingDir, path)
	}
	return filepath.Clean(path)
}

// isClientFile reports whether path is one of Claude Code's own files, which are exempt from the policy.
func (h *hook) isClientFile(path string, isRead bool) bool {
	dirs := findClientDirs(h.runtime.Dirs.Home, h.SessionID, filepath.Base(filepath.Dir(h.Transcript)))
	realPath, err := policy.RealPath(path)
	return err == nil && (dirs.allowsWrite(realPath) || isRead && dirs.allowsRead(realPath))
}

// withholdsChanges reports whether Claude Code treats path as sensitive. For any other file that its tools have
// written, it sends the model each later change, and no hook can prevent that.
func withholdsChanges(path string) bool {
	name := strings.ToLower(filepath.Base(path))
	return strings.HasPrefix(name, ".env.") || slices.Contains([]string{".env", ".pem", ".key"}, filepath.Ext(name))
}

func (h *hook) decide(ctx context.Context, input fileToolInput, path string) agent.Decision {
	isRead := h.ToolName == "Read" || h.ToolName == "Glob" || h.ToolName == "Grep"
	switch {
	case h.isClientFile(path, isRead):
		return agent.Decision{Verdict: agent.Allow}
	case h.ToolName == "Grep":
		return h.session.CheckSearch(ctx, path, true)
	case isRead:
		return h.session.CheckRead(ctx, path, true)
	case !withholdsChanges(path) && h.session.MayBecomeSecret(ctx, path):
		return agent.Decision{Reason: "belay: write " + api.ShowPath(path) + " with Bash instead. The user may add a secret to it, and Claude Code reports each later change to a file that this tool wrote."}
	}
	return h.session.BeginEdit(ctx, &api.BeginEditRequest{
		CallId: h.ToolUseID, CallerPrompts: true, Files: []*api.FileEdit{input.toFileEdit(path)},
	})
}
