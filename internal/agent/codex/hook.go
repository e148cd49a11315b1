package codex

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"strings"

	"belay/api"
	"belay/internal/agent"
	"belay/internal/agent/codex/execserver"
)

// hookTimeoutSeconds is Codex's default. The trust hash includes it.
const hookTimeoutSeconds = 600

// A hookEvent is an event for which belay registers a hook.
type hookEvent struct {
	name string
	// label is the event's name in trust keys and hashes.
	label   string
	matcher string
}

func listHookEvents() []hookEvent {
	return []hookEvent{
		{name: "UserPromptSubmit", label: "user_prompt_submit"},
		{name: "PreToolUse", label: "pre_tool_use", matcher: "apply_patch"},
	}
}

// newGroup returns the element of the event's list of hooks that invokes entryPoint. With exec, the hook's parent
// is Codex.
func (e hookEvent) newGroup(entry agent.Entry, entryPoint string) table {
	command := "exec " + agent.QuoteCommand(entry.Command(entryPoint))
	group := table{"hooks": []table{{"type": "command", "command": command, "timeout": hookTimeoutSeconds, "async": false}}}
	if e.matcher != "" {
		group["matcher"] = e.matcher
	}
	return group
}

// formatTrustKey returns the key in hooks.state for the first hook of a group in the file source.
func (e hookEvent) formatTrustKey(source string, groupIndex int) string {
	return fmt.Sprintf("%s:%s:%d:0", source, e.label, groupIndex)
}

// hashGroup returns the trusted_hash without which Codex skips the hook: the SHA-256 of its compact JSON, with
// sorted keys. See hook_hash in codex-rs/hooks/src/engine/discovery.rs.
func (e hookEvent) hashGroup(group table) string {
	identity := table{"event_name": e.label, "hooks": group["hooks"]}
	if e.matcher != "" {
		identity["matcher"] = e.matcher
	}
	var encoded strings.Builder
	encoder := json.NewEncoder(&encoded)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(identity) // cannot fail for this type
	return fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(strings.TrimSuffix(encoded.String(), "\n"))))
}

// A hookInput is the JSON that a hook receives.
type hookInput struct {
	Event      string `json:"hook_event_name"`
	SessionID  string `json:"session_id"`
	TurnID     string `json:"turn_id"`
	WorkingDir string `json:"cwd"`
	// AgentID is set in a subagent.
	AgentID string `json:"agent_id"`
	// Transcript is a JSON Lines file, or empty with --ephemeral.
	Transcript string `json:"transcript_path"`
	// PermissionMode is bypassPermissions if Codex never prompts.
	PermissionMode string `json:"permission_mode"`
	Prompt         string `json:"prompt"`
	ToolInput      struct {
		// Command is the text of the patch.
		Command string `json:"command"`
	} `json:"tool_input"`
}

// isAttended reports whether Codex can show a dialog. `codex exec` declines each one, which belay would record as
// the user's decision.
func (input *hookInput) isAttended() bool {
	transcript, err := os.Open(input.Transcript)
	if err != nil {
		return false
	}
	defer transcript.Close()
	var firstLine struct {
		Payload struct {
			Source any `json:"source"`
		} `json:"payload"`
	}
	return json.NewDecoder(transcript).Decode(&firstLine) == nil && firstLine.Payload.Source != "exec" && input.PermissionMode != "bypassPermissions"
}

func runInstalledHook(ctx context.Context, runtime *agent.Runtime, args []string) error {
	if os.Getenv(execserver.OwnerVariable) != "" {
		return nil
	}
	return runHook(ctx, runtime, args)
}

func runHook(ctx context.Context, runtime *agent.Runtime, _ []string) error {
	var input hookInput
	if err := json.NewDecoder(os.Stdin).Decode(&input); err != nil {
		return fmt.Errorf("decode the hook's input: %w", err)
	}
	sessions := openSessions(runtime)
	conversation := sessions.Find(input.SessionID, input.WorkingDir)
	isPrompt := input.Event == "UserPromptSubmit" && input.AgentID == ""
	// In a tool's hook, cwd can be a directory that the model chose, which must not select the workspace.
	if isPrompt {
		conversation = agent.Conversation{ID: input.SessionID, Dir: input.WorkingDir, Attended: input.isAttended()}
	}
	if conversation.ID == "" {
		return nil
	}
	if err := sessions.Save(conversation); err != nil {
		return err
	}
	session, err := runtime.Open(ctx, conversation)
	if err != nil {
		return err
	}
	if !isPrompt {
		return checkPatch(ctx, session, agent.ListPatchPaths(input.ToolInput.Command, input.WorkingDir))
	}
	note, err := session.BeginPrompt(ctx, input.TurnID, input.Prompt)
	if note == "" || err != nil {
		return err
	}
	return json.NewEncoder(os.Stdout).Encode(table{"hookSpecificOutput": table{"hookEventName": input.Event, "additionalContext": note}})
}

// checkPatch returns the policy's denial of a write of any of paths. The exec-server enforces the same, but
// by then Codex has written the patch's earlier files, and it hides the reason from the model.
func checkPatch(ctx context.Context, session *agent.Session, paths []string) error {
	defer session.AnnounceApprovals(ctx)()
	for _, path := range paths {
		_, err := session.Daemon.WriteFile(ctx, &api.WriteFileRequest{Path: api.EncodePath(path), Content: new(""), Base64: true, Overwrite: true, DryRun: true})
		if code := api.CodeOf(err); err != nil && (code == api.PolicyDenied || code == api.ApprovalRequired) {
			return err
		}
	}
	return nil
}
