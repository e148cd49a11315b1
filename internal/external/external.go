// Package external records the edits that another program makes to named files.
//
// [Recorder.Begin] makes the old contents durable, the program writes, and [Recorder.End] adds the change to
// history. The program may never write, and End may never be called, so an edit that the program has not
// confirmed is recorded only if the file has exactly the content that the edit predicted.
//
// Invariant: a change by anyone else, before the program's or instead of it, is not part of the edit's record.
package external

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"belay/api"
	"belay/internal/disk"
	"belay/internal/history"
	"belay/internal/history/store"
	"belay/internal/state"
)

const (
	// formatVersion is the version of the files that contain pending edits.
	formatVersion = 1
	// maxPendingEdits and maxPendingAge bound the edits for which End was not called. The oldest is dropped first.
	maxPendingEdits = 64
	maxPendingAge   = 24 * time.Hour
)

// An Owner identifies the session that an edit belongs to.
type Owner struct {
	Client  string `json:"client,omitempty"`
	Session string `json:"session,omitempty"`
}

// A pendingEdit is an edit between Begin and End. It is stored as one JSON file.
type pendingEdit struct {
	Version int `json:"version"`
	Owner
	// ID is the owner's identifier, and CallID that of the record in history.
	ID      string      `json:"id"`
	CallID  string      `json:"call_id"`
	Summary string      `json:"summary"`
	Time    time.Time   `json:"time"`
	Files   []savedFile `json:"files"`

	// release ends the exclusion of the files from the records of running commands.
	release func()
}

// A Recorder records the external edits of one workspace. It is safe for concurrent use.
type Recorder struct {
	dir         string
	history     *history.History
	beginChange func(paths []string) (done func())

	mu      sync.Mutex     // guards pending and the files in dir
	pending []*pendingEdit // oldest first
}

// Open returns a Recorder with the edits that are pending in workspaceDir. changing is [history.Recorder.Changing].
func Open(workspaceDir string, h *history.History, changing func([]string) func()) (*Recorder, error) {
	r := &Recorder{dir: filepath.Join(workspaceDir, "edits"), history: h, beginChange: changing}
	entries, err := disk.ReadDir(r.dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	for _, entry := range entries {
		path := filepath.Join(r.dir, entry.Name())
		edit := &pendingEdit{release: func() {}}
		if filepath.Ext(path) != ".json" {
			_ = disk.Remove(path) // a temporary file of an interrupted Begin
		} else if err := state.ReadJSON(path, formatVersion, edit); err != nil {
			slog.Warn("cannot read a pending edit", "path", path, "error", err)
		} else {
			r.pending = append(r.pending, edit)
		}
	}
	slices.SortFunc(r.pending, func(a, b *pendingEdit) int { return a.Time.Compare(b.Time) })
	return r, nil
}

// Begin durably saves the current content of each target. It does nothing if owner's edit id is already pending.
func (r *Recorder) Begin(ctx context.Context, owner Owner, id, summary string, targets []Target) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if slices.ContainsFunc(r.pending, func(edit *pendingEdit) bool { return edit.Owner == owner && edit.ID == id }) {
		return nil
	}
	r.reconcileLocked(ctx)
	edit := &pendingEdit{Version: formatVersion, Owner: owner, ID: id, CallID: api.NewID(), Summary: summary, Time: time.Now()}
	var paths []string
	var err error
	if edit.Files, paths, err = saveFiles(targets); err != nil {
		return err
	}
	if err := disk.MkdirAll(r.dir, 0o700); err != nil {
		return err
	}
	if err := state.WriteJSON(r.getPath(edit), edit); err != nil {
		return fmt.Errorf("save the old content: %w", err)
	}
	edit.release = sync.OnceFunc(r.beginChange(paths))
	r.pending = append(r.pending, edit)
	if len(r.pending) > maxPendingEdits {
		r.dropLocked(r.pending[0])
	}
	return nil
}

// An Outcome is what the program reports about an edit.
type Outcome struct {
	// Applied means that the program made the edit.
	Applied bool
	// PreviousText, if not nil, is the text that the program replaced in the edit's only file.
	PreviousText []byte
}

// End records or discards owner's edit id, or all of owner's edits if id is empty. It returns the recorded changes.
func (r *Recorder) End(ctx context.Context, owner Owner, id string, outcome Outcome) (recorded []history.Change, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, edit := range slices.Clone(r.pending) {
		if edit.Owner != owner || id != "" && edit.ID != id {
			continue
		}
		changes, err := r.recordLocked(ctx, edit, outcome)
		if err != nil {
			return recorded, err
		}
		recorded = append(recorded, changes...)
		r.dropLocked(edit)
	}
	return recorded, nil
}

// Reconcile records the pending edits that have had their predicted result. Call it before history is read or
// extended, so that an edit whose End was canceled is in history, and in order.
func (r *Recorder) Reconcile(ctx context.Context) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.reconcileLocked(ctx)
}

func (r *Recorder) reconcileLocked(ctx context.Context) {
	for _, edit := range slices.Clone(r.pending) {
		// A program may be between two files of an edit, so a partial result stays pending.
		if slices.ContainsFunc(edit.Files, func(file savedFile) bool { return !file.hasPredictedContent() }) {
			edit.release() // the edit may have been denied, and a command must then be able to record these files
			if time.Since(edit.Time) > maxPendingAge {
				r.dropLocked(edit)
			}
		} else if _, err := r.recordLocked(ctx, edit, Outcome{}); err != nil {
			slog.Warn("cannot record an external edit; the next call retries", "edit", edit.ID, "error", err)
		} else {
			r.dropLocked(edit)
		}
	}
}

// recordLocked adds the changes that are attributable to edit to history.
func (r *Recorder) recordLocked(ctx context.Context, edit *pendingEdit, outcome Outcome) (changes []history.Change, err error) {
	contents := map[store.ID][]byte{}
	for _, file := range edit.Files {
		if !outcome.Applied && (!file.hasPredictedContent() || r.isRecordedSince(file.getPath(), edit.Time)) {
			continue
		}
		if outcome.PreviousText != nil && len(edit.Files) == 1 {
			file = file.withPreviousText(outcome.PreviousText)
		}
		if changes, err = file.appendChanges(changes, contents); err != nil {
			return nil, err
		}
	}
	if len(changes) == 0 {
		return nil, nil
	}
	edit.release()
	header := history.Header{ID: edit.CallID, Client: edit.Client, Session: edit.Session, Tool: "edit", Summary: edit.Summary}
	err = r.history.RecordExternal(ctx, header, changes, contents)
	r.rebasePendingLocked(edit, changes, contents)
	return changes, err
}

// rebasePendingLocked makes the result of the recorded edit the old content of the other pending edits, so that
// overlapping edits of one file do not record the same change twice.
func (r *Recorder) rebasePendingLocked(recorded *pendingEdit, changes []history.Change, contents map[store.ID][]byte) {
	for _, edit := range r.pending {
		for i, file := range edit.Files {
			index := slices.IndexFunc(changes, func(change history.Change) bool { return change.Path == file.getPath() })
			if edit != recorded && index >= 0 {
				after := changes[index].After
				edit.Files[i] = savedFile{Path: file.Path, Mode: after.Mode, Content: contents[after.ID], Predicted: file.Predicted}
			}
		}
	}
}

// isRecordedSince reports whether another call may have changed path after start.
func (r *Recorder) isRecordedSince(path string, start time.Time) bool {
	records, _, err := r.history.List(history.Query{Scope: history.Scope{AllClients: true}, Path: path, Limit: 1})
	return err != nil || len(records) > 0 && (records[0].Time.After(start) || records[0].State == history.Running)
}

func (r *Recorder) dropLocked(edit *pendingEdit) {
	edit.release()
	r.pending = slices.DeleteFunc(r.pending, func(other *pendingEdit) bool { return other == edit })
	_ = disk.Remove(r.getPath(edit)) // if the file survives, history rejects a second record with the same CallID
}

func (r *Recorder) getPath(edit *pendingEdit) string {
	return filepath.Join(r.dir, edit.CallID+".json")
}
