package history

import (
	"cmp"
	"context"
	"slices"

	"belay/api"
	"belay/internal/call"
	"belay/internal/changeset"
	"belay/internal/history"
	"belay/internal/policy"
)

const defaultSessionLimit = 20

// CreateCheckpoint marks the current point of the caller's session. The checkpoint is the call's
// own record, which is durable before the response is sent.
func (s *Service) CreateCheckpoint(ctx context.Context, _ *api.CreateCheckpointRequest) (*api.CreateCheckpointResponse, error) {
	c := call.FromContext(ctx)
	h, err := openHistory(c)
	if err != nil {
		return nil, err
	}
	// What running jobs have changed so far belongs to the previous checkpoint.
	h.Timeline().FlushSteps()
	reverted, err := h.Timeline().ListReverted(c.HistoryScope())
	if err != nil {
		return nil, err
	}
	reverted = slices.DeleteFunc(reverted, func(change history.Change) bool {
		return c.Policy.Check(policy.List, change.Path).Verdict == policy.Deny
	})
	return &api.CreateCheckpointResponse{
		CallId: c.ID, Label: c.Recording.Header().Summary, Session: c.Session.Key.ID, Reverted: changeset.FormatChanges(c, reverted),
	}, nil
}

// ListSessions lists the sessions that have recorded calls.
func (s *Service) ListSessions(ctx context.Context, req *api.ListSessionsRequest) (*api.ListSessionsResponse, error) {
	c := call.FromContext(ctx)
	h, err := openHistory(c)
	if err != nil {
		return nil, err
	}
	summaries, more, err := h.Timeline().ListSessions(c.HistoryScope(), int(cmp.Or(req.GetLimit(), defaultSessionLimit)))
	if err != nil {
		return nil, err
	}
	resp := &api.ListSessionsResponse{More: more}
	for _, summary := range summaries {
		row := &api.SessionRecord{
			Session: summary.Session, Name: history.AbbreviateSessionID(summary.Session), Client: summary.Client, Title: summary.Title,
			LastCheckpoint: formatCheckpoint(summary.LastCheckpoint), Checkpoints: int32(summary.CheckpointCount), Calls: int32(summary.CallCount),
			StartTimeMs: summary.StartTime.UnixMilli(), EndTimeMs: summary.EndTime.UnixMilli(), ChangedFilesTruncated: summary.Truncated,
		}
		for path := range summary.ChangedFiles {
			if !c.Policy.InGitDir(path) {
				row.ChangedFiles++
			}
		}
		resp.Sessions = append(resp.Sessions, row)
	}
	return resp, nil
}

// formatCheckpoint returns nil unless record is a checkpoint.
func formatCheckpoint(record *history.Record) *api.Checkpoint {
	if record == nil || !record.IsCheckpoint() {
		return nil
	}
	return &api.Checkpoint{Id: record.ID, Label: record.Summary, Session: record.Session, TimeMs: record.Time.UnixMilli()}
}
