// Package editor installs and serves the hooks of agents that belay cannot launch: Cursor, and the Copilot harness
// that Copilot CLI and VS Code share. The hooks make a checkpoint for each prompt, check reads, and record edits.
// These agents have no setting for their shell, so it stays outside belay.
package editor

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"os"
	"path/filepath"

	"belay/internal/agent"
	"belay/internal/setup"
)

// The entry points, which are also the events that they handle.
const (
	promptEntry = "prompt"
	beforeEntry = "before-tool"
	afterEntry  = "after-tool"
)

type object = map[string]any

// A harness describes the hooks of one agent. Both use files of the form {"version": 1, "hooks": {EVENT: [...]}}.
type harness struct {
	name string
	// projectFile is relative to the project.
	projectFile string
	getUserFile func(home string) string
	// promptEvent is the name of the event for a new prompt.
	promptEvent string
	// readTools and editTools are regular expressions for tool names.
	readTools, editTools string
	// commandKey is the member of a hook that has its shell command.
	commandKey string
	// responses are what each entry point prints if it allows the call.
	responses map[string]object
	// formatDenial returns the response that denies a tool call.
	formatDenial func(reason string) object
}

// newCursor follows https://cursor.com/docs/hooks.
func newCursor() *harness {
	return &harness{
		name: "cursor", projectFile: ".cursor/hooks.json", promptEvent: "beforeSubmitPrompt",
		getUserFile: func(home string) string { return filepath.Join(home, ".cursor", "hooks.json") },
		readTools:   "Read", editTools: "Write|StrReplace|Delete", commandKey: "command",
		responses: map[string]object{promptEntry: {"continue": true}, beforeEntry: {"permission": "allow"}},
		formatDenial: func(reason string) object {
			return object{"permission": "deny", "user_message": reason, "agent_message": reason}
		},
	}
}

// newCopilot follows https://docs.github.com/en/copilot/reference/hooks-reference.
func newCopilot() *harness {
	return &harness{
		name: "copilot", projectFile: ".github/hooks/belay.json", promptEvent: "userPromptSubmitted",
		getUserFile: func(home string) string {
			return filepath.Join(cmp.Or(os.Getenv("COPILOT_HOME"), filepath.Join(home, ".copilot")), "hooks", "belay.json")
		},
		readTools: "view", editTools: "create|edit|str_replace_editor|apply_patch", commandKey: "bash",
		formatDenial: func(reason string) object {
			return object{"permissionDecision": "deny", "permissionDecisionReason": reason}
		},
	}
}

// Clients returns the agents of this package. They have no Configure function.
func Clients() []*agent.Client {
	return []*agent.Client{
		newCursor().newClient("cursor", "Cursor"),
		newCopilot().newClient("copilot", "Copilot CLI"),
		newCopilot().newClient("vscode", "VS Code"),
	}
}

func (h *harness) newClient(setupName, title string) *agent.Client {
	entryPoints := map[string]agent.EntryPoint{}
	for _, entry := range []string{promptEntry, beforeEntry, afterEntry} {
		entryPoints[entry] = func(ctx context.Context, runtime *agent.Runtime, _ []string) error {
			return h.runHook(ctx, runtime, entry)
		}
	}
	return &agent.Client{
		Name: h.name, Title: title, SetupName: setupName, Setup: h.planSetup, EntryPoints: entryPoints,
		Covered:    []string{"after `belay setup " + setupName + "`, edits are checked against the write policy and recorded, and reads are checked"},
		NotCovered: []string{"its own shell and search tools are neither sandboxed nor recorded"},
	}
}

func (h *harness) planSetup(installation *agent.Installation) ([]*setup.Plan, error) {
	file := h.getUserFile(installation.Dirs.Home)
	if installation.Project != "" {
		file = filepath.Join(installation.Project, h.projectFile)
	}
	plan, err := setup.PlanPatch(file, func([]byte) (*setup.Patch, error) { return h.buildPatch(installation), nil })
	if err != nil || !installation.Remove || !plan.HasChanges() {
		return []*setup.Plan{plan}, err
	}
	return []*setup.Plan{plan}, plan.AddPatch(func(current []byte) (*setup.Patch, error) {
		patch := new(setup.Patch)
		if string(current) == `{"version":1}` {
			patch.Delete("version")
		}
		return patch, nil
	})
}

func (h *harness) buildPatch(installation *agent.Installation) *setup.Patch {
	patch := new(setup.Patch)
	if !installation.Remove {
		patch.Set(1, "version")
	}
	for _, event := range []struct{ name, entry, matcher string }{
		{h.promptEvent, promptEntry, ""},
		{"preToolUse", beforeEntry, h.readTools + "|" + h.editTools},
		{"postToolUse", afterEntry, h.editTools},
	} {
		command := h.formatCommand(installation.SharedEntry, event.entry)
		patch.DeleteElements(func(encoded []byte) bool {
			var existing object
			_ = json.Unmarshal(encoded, &existing) // an element of another type is not belay's
			isBelay := bytes.Contains(encoded, []byte(agent.QuoteCommand([]string{h.name, event.entry})))
			return isBelay && (installation.Remove || existing[h.commandKey] != command)
		}, "hooks", event.name)
		hook := object{"type": "command", h.commandKey: command}
		if event.matcher != "" {
			hook["matcher"] = "^(" + event.matcher + ")$"
		}
		if !installation.Remove {
			patch.Append(hook, "hooks", event.name)
		}
	}
	return patch
}

// formatCommand returns a command that does nothing where belay is not installed, because a project's hooks also
// run for teammates and in cloud agents.
func (h *harness) formatCommand(entry agent.Entry, entryPoint string) string {
	return "command -v " + agent.QuoteCommand([]string{entry.Binary}) + " >/dev/null || exit 0; exec " + agent.QuoteCommand(entry.Command(entryPoint))
}
