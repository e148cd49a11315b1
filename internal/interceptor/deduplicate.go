package interceptor

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"io"
	"log/slog"
	"strings"
	"unicode"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"belay/api"
	"belay/internal/authz"
	"belay/internal/call"
	"belay/internal/history"
	"belay/internal/policy"
	"belay/internal/schema"
)

const (
	maxCallIDBytes  = 256
	maxUndoAttempts = 8
)

// deduplicateCall makes calls idempotent. It runs the first call with each id
// and stores its outcome in history. Later calls with that id replay the outcome.
func deduplicateCall(ctx context.Context, c *call.Call, next Handler) error {
	if c.ID == "" || c.Workspace == nil || c.Operation.IsUnrecorded(c.Request) {
		return next(ctx, c)
	}
	header, err := newHistoryHeader(c)
	if err != nil {
		return err
	}
	h, err := c.Workspace.ClaimableHistory()
	if err != nil {
		return err
	}
	for attempt := 1; ; attempt++ {
		recording, previous, err := h.Claim(ctx, header)
		if err != nil {
			return err
		} else if previous != nil {
			return replayCall(c, h, previous)
		}
		c.Recording = recording
		err = storeOutcome(ctx, c, next(ctx, c))
		if attempt == maxUndoAttempts || !isInterruptedUndo(c, err) {
			return err
		}
	}
}

// isInterruptedUndo reports whether c is an undo that was rolled back because another process wrote one of
// its files, as an editor's git status does to the index. A new plan takes that write into account.
func isInterruptedUndo(c *call.Call, err error) bool {
	_, isUndo := c.Request.(*api.RevertCallRequest)
	return isUndo && api.CodeOf(err) == api.RevisionConflict && api.AsError(err).GetEffect() == api.EffectNone
}

func newHistoryHeader(c *call.Call) (history.Header, error) {
	if len(c.ID) > maxCallIDBytes || strings.ContainsFunc(c.ID, unicode.IsControl) {
		return history.Header{}, api.Errorf(api.InvalidArgument, "call_id must be at most %d bytes, with no control characters", maxCallIDBytes)
	}
	arguments, err := proto.MarshalOptions{Deterministic: true}.Marshal(stripEnvironment(c.Request))
	if err != nil {
		return history.Header{}, err
	}
	// The digest includes WorkingDir, because relative paths in the arguments depend on it.
	digest := sha256.New()
	digest.Write([]byte(c.Operation.Name() + "\x00" + c.WorkingDir + "\x00"))
	digest.Write(arguments)
	header := history.Header{
		ID: c.ID, Client: c.Client.ID, Session: c.Session.Key.ID, Parent: c.ScriptID(),
		Tool: c.Operation.RecordedName(), Summary: call.Summarize(c.Request), Digest: hex.EncodeToString(digest.Sum(nil)),
		ReadScope: c.Policy.History().GetReadScope(),
	}
	// A checkpoint is identified by its id alone: a client may announce one prompt twice, with different text.
	if header.IsCheckpoint() {
		header.Digest = history.CheckpointTool + " " + header.Session
	}
	// A call that controls a job is recorded only for replay. The call that started the job lists its changes.
	header.Unlisted = c.Operation.GetControlsJob() && header.Parent == ""
	if header.Tool == "run" && !c.Client.IsOwner() {
		header.Writable = append([]string{}, c.Policy.Sandbox().WritablePaths()...)
	}
	if request, ok := c.Request.(*api.RunCodeRequest); ok {
		header.Atomic = request.GetAtomic()
	}
	return header, nil
}

// stripEnvironment removes the environment that a client adds to a command, which may differ in a retry.
func stripEnvironment(request proto.Message) proto.Message {
	switch r := request.(type) {
	case *api.RunCommandRequest:
		r = proto.CloneOf(r)
		r.Environment = nil
		return r
	case *api.StreamCommandRequest:
		return stripEnvironment(r.GetRun())
	}
	return request
}

// storeOutcome stores c.Response or the handler's err for replay, and returns the call's error.
func storeOutcome(ctx context.Context, c *call.Call, err error) error {
	outcome := c.Response
	if err != nil || outcome == nil {
		failure := cmp.Or(api.AsError(err), api.Errorf(api.Internal, "%s returned no response", c.Operation.Name()))
		// A command that was canceled may have had effects.
		if code := api.Code(failure.GetCode()); c.Recording.Begun() && (code == api.Canceled || code == api.TimedOut) {
			failure = proto.CloneOf(failure).WithEffect(api.EffectUnknown)
		}
		outcome, err = failure, failure
	}
	// The effects have happened regardless, and history retries the write.
	if storeErr := c.Recording.SaveReply(ctx, outcome); storeErr != nil {
		slog.Warn("cannot persist the outcome of a call", "call", c.ID, "error", storeErr)
	}
	return err
}

// replayCall sets c.Response, or returns the error, from record, if the caller's current policy allows it.
func replayCall(c *call.Call, h *history.History, record *history.Record) error {
	recorded := policy.RecordedCall{
		WorkingDir: c.WorkingDir, IsCommand: record.Tool == "run" || record.Tool == "job", Command: record.Summary, IsUndo: record.Undo != nil,
	}
	for _, change := range history.ComputeNetChanges(record.Changes()) {
		recorded.Changes = append(recorded.Changes, policy.RecordedChange{Path: change.Path, Deleted: !change.After.Exists()})
	}
	readable, err := c.Policy.History().CheckReplay(recorded)
	if err != nil {
		return err
	}
	resp, err := h.ReadReply(record)
	if err != nil {
		return err
	}
	if resp == nil || record.State == history.Unknown && schema.GetStringField(resp, "job_id") != "" {
		return api.Errorf(api.OutcomeUnknown, "call %s was interrupted when belay stopped, and is not run again", c.ID).
			WithEffect(api.EffectUnknown).Next("To see what it changed, call history with call=%q. To run it again, use a new call_id.", c.ID)
	}
	if upload, ok := resp.(*api.UploadFileResponse); ok {
		if err := checkResentData(c, upload); err != nil {
			return err
		}
	}
	failure, failed := resp.(*api.Error)
	if !c.Client.IsOwner() {
		hasOutput := recorded.IsCommand || record.Tool == "run_code"
		readable = readable && (!hasOutput && !failed || canReadSubject(c) && (record.ReadScope == nil || record.ReadScope.IsWithin(c.Policy)))
		if failed && !readable { // its message and data can quote a file
			return api.Errorf(api.Code(failure.GetCode()), "call %s failed; the details are withheld, because this client may not read its files", c.ID).WithEffect(failure.GetEffect())
		}
	}
	if !failed {
		markReplayed(resp.ProtoReflect(), readable)
		c.Response = resp
		return nil
	}
	data := failure.Reply()
	if data == nil {
		return failure
	}
	markReplayed(data.ProtoReflect(), readable)
	return failure.WithData(data)
}

// checkResentData fails unless the stream of c has the same data as the first upload with its id. The
// digest of the arguments covers only the stream's first message.
func checkResentData(c *call.Call, first *api.UploadFileResponse) error {
	digest, err := call.ReceiveUpload(c, io.Discard)
	if err == nil && digest != first.GetDataBlake3() {
		return api.Errorf(api.CallIDReused, "call id %q was already used, for an upload of other data", c.ID)
	}
	return err
}

// canReadSubject reports whether the caller may read the path in c's request, or else the working directory.
func canReadSubject(c *call.Call) bool {
	path, err := authz.MakeAbsolute(c, cmp.Or(schema.GetStringField(c.Request, "path"), schema.GetStringField(c.Request, "cwd"), "."))
	if err != nil {
		return false
	}
	resolved, hidden, err := c.Policy.ResolvePath(path, true)
	return err == nil && !hidden && c.Policy.CheckRead(resolved).Verdict != policy.Deny
}

// markReplayed sets the replayed field of resp, and clears its diff and output unless the files are readable.
func markReplayed(resp protoreflect.Message, readable bool) {
	fields := resp.Descriptor().Fields()
	if field := fields.ByName("report"); field != nil && field.Message() != nil && resp.Has(field) {
		markReplayed(resp.Mutable(field).Message(), readable)
	}
	if field := fields.ByName("replayed"); field != nil {
		resp.Set(field, protoreflect.ValueOfBool(true))
	}
	for _, name := range []protoreflect.Name{"diff", "stdout", "stderr", "output", "value", "calls", "result", "result_file"} {
		if field := fields.ByName(name); field != nil && !readable {
			resp.Clear(field)
		}
	}
}
