package history

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/anypb"

	"belay/internal/history/store"
	"belay/internal/pathutil"
	"belay/internal/policy"
)

// A Header identifies a call, its caller and its purpose.
type Header struct {
	ID string `json:"call_id"`
	// Client scopes the id.
	Client  string `json:"client,omitempty"`
	Session string `json:"session,omitempty"`
	// Parent is the id of the script that made the call.
	Parent string `json:"parent,omitempty"`
	Tool   string `json:"tool"`
	// Unlisted omits a call from lists. Such a call must change no file and have no
	// parent.
	Unlisted bool `json:"unlisted,omitempty"`
	// Atomic marks a script that is rolled back if a crash interrupts it.
	Atomic bool `json:"atomic,omitempty"`
	// Writable, if not nil, lists the real paths of the only directories that a command
	// can change.
	Writable []string `json:"writable,omitzero"`
	// ReadScope is set for a paired client's call, except in the records of released versions.
	ReadScope *policy.ReadScope `json:"read_scope,omitzero"`
	// Summary is one line for display, such as the text of a command.
	Summary string `json:"summary,omitempty"`
	// Digest is a hash of the arguments, which distinguishes a retry from a reused ID.
	Digest string    `json:"digest"`
	Time   time.Time `json:"time"`
}

// MayChange reports whether the call is able to change path.
func (h Header) MayChange(path string) bool {
	return h.Writable == nil || slices.ContainsFunc(h.Writable, func(dir string) bool { return pathutil.Within(path, dir) })
}

// key identifies a call within a workspace.
func (h Header) key() string { return h.Client + "\n" + h.ID + "\n" }

func (h Header) formatParentKey() string { return Header{Client: h.Client, ID: h.Parent}.key() }

// The states of a record.
const (
	Committed = "committed"
	// Running is a command, batch or script that has not ended.
	Running = "running"
	// Unknown is a call that was interrupted, or whose effects could not be determined.
	Unknown = "unknown"
	// Undone and PartlyUndone are never stored: they are derived from later undo calls.
	Undone       = "undone"
	PartlyUndone = "partly_undone"
)

// A Record is the stored description of one call.
type Record struct {
	// Sequence increases with each call that finishes. It is zero for a running call.
	Sequence int64 `json:"sequence"`
	Header
	State string `json:"state"`
	// Began is the sequence number at which a long-running call started.
	Began int64  `json:"began,omitempty"`
	Undo  *Undo  `json:"undo,omitempty"`
	Steps []Step `json:"steps"`

	reply   []byte   // an encoded Any, unless it is in the store
	replyID store.ID // the reply's blob, if it is in the store
}

// An Undo describes what an undo call reverted.
type Undo struct {
	// Steps are sequence numbers.
	Steps []int64 `json:"steps"`
	// Redo reports whether every step in Steps belongs to an undo call.
	Redo bool `json:"redo,omitempty"`
	// Rollback marks the undo of a command or atomic script by that call itself, which redo skips.
	Rollback bool `json:"rollback,omitempty"`
	// CallCount counts the calls that Steps belong to, and Of is the title of the newest.
	CallCount   int    `json:"calls"`
	NewestTitle string `json:"of"`
	// PartialReverts has, by sequence number, the steps that were not reverted completely.
	PartialReverts map[int64]PartialRevert `json:"parts,omitempty"`
	// Sessions are the sessions whose changes were reverted or, by a redo, reapplied.
	Sessions []string `json:"sessions,omitempty"`
}

// A PartialRevert describes what one undo did with a step. An index refers to Step.Changes
// followed by Step.Unrestorable.
type PartialRevert struct {
	Reverted []int `json:"reverted,omitempty"`
	// Permanent lists what could not be reverted, even with force.
	Permanent []int `json:"permanent,omitempty"`
}

// Subject returns a short description of the call. It may be empty.
func (r *Record) Subject() string {
	switch {
	case r.Undo == nil:
		return r.Summary
	case r.Undo.CallCount > 1:
		return fmt.Sprintf("of %d calls, the last: %s", r.Undo.CallCount, r.Undo.NewestTitle)
	}
	return "of " + r.Undo.NewestTitle
}

// Action returns the call's tool, or "redo" for an undo of an undo.
func (r *Record) Action() string {
	if r.Undo != nil && r.Undo.Redo {
		return "redo"
	}
	return r.Tool
}

// formatTitle returns a one-line name for the call. That of an undo is the title of the call
// that was originally reverted.
func (r *Record) formatTitle() string {
	if r.Undo != nil {
		return r.Undo.NewestTitle
	}
	return strings.TrimSpace(r.Tool + " " + r.Summary)
}

// Changes returns the changes of all the steps, oldest first.
func (r *Record) Changes() []Change {
	var changes []Change
	for _, step := range r.Steps {
		changes = append(changes, step.Changes...)
	}
	return changes
}

// firstSequence returns the lowest sequence number that belongs to the call.
func (r *Record) firstSequence() int64 {
	switch {
	case r.Began != 0:
		return r.Began
	case len(r.Steps) > 0:
		return r.Steps[0].Sequence
	}
	return r.Sequence
}

func encodeReply(reply proto.Message) ([]byte, error) {
	wrapped, err := anypb.New(reply)
	if err != nil {
		return nil, err
	}
	return proto.Marshal(wrapped)
}

// ReadReply returns the call's original reply, which may be an *api.Error. It returns
// nil if the call was interrupted before it had one.
func (h *History) ReadReply(record *Record) (reply proto.Message, err error) {
	data := record.reply
	if !record.replyID.IsZero() {
		data, err = h.store.Read(record.replyID)
	}
	if err != nil || data == nil {
		return nil, err
	}
	var wrapped anypb.Any
	if err := proto.Unmarshal(data, &wrapped); err != nil {
		return nil, err
	}
	return wrapped.UnmarshalNew()
}
