package agent

import (
	"context"
	"fmt"
	"strings"

	"belay/api"
	"belay/internal/text"
)

const (
	// maxLabelBytes bounds the part of a prompt that is sent as the label of its checkpoint.
	maxLabelBytes = 1 << 10
	// maxListedPaths bounds the paths in the note about a rewind.
	maxListedPaths = 50
)

// BeginPrompt creates the checkpoint of a prompt of the user's. It returns a note for the model if files were
// reverted since the previous one. promptID, if the client has one, makes repeated calls for one prompt idempotent.
func (s *Session) BeginPrompt(ctx context.Context, promptID, prompt string) (note string, err error) {
	if err := s.EndTurn(ctx); err != nil {
		return "", err
	}
	label := text.EscapeInvalid(text.Truncate(prompt, maxLabelBytes))
	reply, err := s.Daemon.CreateCheckpoint(ctx, &api.CreateCheckpointRequest{CallId: promptID, Label: label})
	// A client repeats a prompt's ID, with other text, when a background task finishes.
	if api.CodeOf(err) == api.CallIDReused || reply.GetReplayed() {
		return "", nil
	}
	return formatRevertedNote(reply), err
}

func formatRevertedNote(reply *api.CreateCheckpointResponse) string {
	reverted := reply.GetReverted()
	if len(reverted) == 0 {
		return ""
	}
	var note strings.Builder
	note.WriteString("belay: since the previous prompt, some of your changes were reverted. Read these files again before you rely on them:")
	for _, change := range reverted[:min(len(reverted), maxListedPaths)] {
		fmt.Fprintf(&note, "\n- %s (%s by the revert)", api.ShowPath(change.GetPath()), change.GetChange())
	}
	if len(reverted) > maxListedPaths || len(reply.GetOverflow()) > 0 {
		note.WriteString("\nMore files were reverted; belay's history tool lists them.")
	}
	return note.String()
}

// EndTurn resolves the session's edits for which no closing hook has run.
func (s *Session) EndTurn(ctx context.Context) error {
	return s.EndEdit(ctx, new(api.EndEditRequest))
}
