package api

import "connectrpc.com/connect/v2"

// A Code names a kind of failure.
type Code string

// The codes. Codes says what each means.
const (
	InvalidArgument    Code = "INVALID_ARGUMENT"
	NotFound           Code = "NOT_FOUND"
	IsDirectory        Code = "IS_DIRECTORY"
	NotDirectory       Code = "NOT_DIRECTORY"
	SpecialFile        Code = "SPECIAL_FILE"
	AlreadyExists      Code = "ALREADY_EXISTS"
	InvalidEncoding    Code = "INVALID_ENCODING"
	InvalidImage       Code = "INVALID_IMAGE"
	InvalidPatch       Code = "INVALID_PATCH"
	EditConflict       Code = "EDIT_CONFLICT"
	RevisionConflict   Code = "REVISION_CONFLICT"
	UndoConflict       Code = "UNDO_CONFLICT"
	UndoIncomplete     Code = "UNDO_INCOMPLETE"
	NoHistory          Code = "NO_HISTORY"
	CallIDReused       Code = "CALL_ID_REUSED"
	Unauthenticated    Code = "UNAUTHENTICATED"
	PolicyDenied       Code = "POLICY_DENIED"
	ApprovalRequired   Code = "APPROVAL_REQUIRED"
	AccessDenied       Code = "ACCESS_DENIED"
	OutputLimit        Code = "OUTPUT_LIMIT"
	QuotaExceeded      Code = "QUOTA_EXCEEDED"
	DiskFull           Code = "DISK_FULL"
	SandboxUnavailable Code = "SANDBOX_UNAVAILABLE"
	ScriptFailed       Code = "SCRIPT_FAILED"
	Busy               Code = "BUSY"
	TimedOut           Code = "TIMED_OUT"
	Canceled           Code = "CANCELED"
	Unavailable        Code = "UNAVAILABLE"
	Unsupported        Code = "UNSUPPORTED"
	InvalidConfig      Code = "INVALID_CONFIG"
	ProtocolMismatch   Code = "PROTOCOL_MISMATCH"
	CorruptState       Code = "CORRUPT_STATE"
	OutcomeUnknown     Code = "OUTCOME_UNKNOWN"
	IOError            Code = "IO_ERROR"
	Internal           Code = "INTERNAL"
)

// The statuses of an outcome.
const (
	StatusCompleted = "completed"
	StatusPartial   = "partial"
	StatusRejected  = "rejected"
	StatusConflict  = "conflict"
	StatusError     = "error"
	StatusUnknown   = "unknown"
)

// The values of Error.Effect.
const (
	EffectNone    = "none"
	EffectApplied = "applied"
	EffectPartial = "partial"
	EffectUnknown = "unknown"
)

// The values of Error.Retry.
const (
	RetryNever      = "never"
	RetryAfterInput = "after-input-change"
	RetryAfterState = "after-state-change"
	RetryTransient  = "transient"
)

// A CodeInfo is what a code implies on every interface.
type CodeInfo struct {
	Code    Code
	Status  string
	RPC     connect.Code
	Retry   string
	Meaning string
	// Next is the default next action.
	Next string
}

// Codes is the one table of codes.
var Codes = []CodeInfo{
	{InvalidArgument, StatusError, connect.CodeInvalidArgument, RetryAfterInput, "An argument is missing, unknown or out of bounds.", "Correct the argument and call again."},
	{NotFound, StatusError, connect.CodeNotFound, RetryAfterInput, "The path or id does not exist.", "Find the name with glob or list."},
	{IsDirectory, StatusError, connect.CodeFailedPrecondition, RetryAfterInput, "A file is required, and the path is a directory.", "Call list on it."},
	{NotDirectory, StatusError, connect.CodeFailedPrecondition, RetryAfterInput, "A directory is required, and the path is not one.", "Call stat on it and on its parents."},
	{SpecialFile, StatusError, connect.CodeFailedPrecondition, RetryAfterInput, "The path is a FIFO, socket or device.", "Name a regular file."},
	{AlreadyExists, StatusConflict, connect.CodeAlreadyExists, RetryAfterInput, "The target exists, and would be overwritten.", "Read the file first, or choose another name."},
	{InvalidEncoding, StatusError, connect.CodeInvalidArgument, RetryAfterInput, "The bytes are not text in the encoding used.", "Pass encoding, or read with view=hex."},
	{InvalidImage, StatusError, connect.CodeInvalidArgument, RetryAfterInput, "The file is not a complete image of a known format.", "Call read with view=hex to see its bytes."},
	{InvalidPatch, StatusError, connect.CodeInvalidArgument, RetryAfterInput, "The patch cannot be parsed.", "Send a complete unified diff or *** Begin Patch block."},
	{EditConflict, StatusConflict, connect.CodeAborted, RetryAfterInput, "The text to change is missing or not unique.", "Read the file, then call again with its exact text."},
	{RevisionConflict, StatusConflict, connect.CodeAborted, RetryAfterState, "The file has changed since the caller read it.", "Read the file, then call again."},
	{UndoConflict, StatusConflict, connect.CodeAborted, RetryAfterState, "Undoing would destroy later work.", "Call undo with dry_run to see the conflicts."},
	{UndoIncomplete, StatusPartial, connect.CodeFailedPrecondition, RetryAfterState, "An undo did not restore every path.", "Check the skipped paths, then undo the call again for the rest."},
	{NoHistory, StatusError, connect.CodeFailedPrecondition, RetryNever, "There is no record to undo or show.", "Call history to see what is recorded."},
	{CallIDReused, StatusConflict, connect.CodeAlreadyExists, RetryAfterInput, "The call id was used with other arguments.", "Call again with a new call_id."},
	{Unauthenticated, StatusRejected, connect.CodeUnauthenticated, RetryAfterInput, "The token is missing or not known.", "Send the header `authorization: Bearer TOKEN`; `belay token` prints the owner's."},
	{PolicyDenied, StatusRejected, connect.CodePermissionDenied, RetryNever, "The call's policy denies it.", "Do not work around this. The owner can run `belay why PATH`."},
	{ApprovalRequired, StatusRejected, connect.CodePermissionDenied, RetryAfterState, "The owner must approve first.", "Ask the owner to run `belay approvals`, then call again."},
	{AccessDenied, StatusError, connect.CodePermissionDenied, RetryAfterState, "The operating system denied access.", "Call stat to see the mode of the path."},
	{OutputLimit, StatusError, connect.CodeResourceExhausted, RetryAfterInput, "The response exceeds its size limit.", "Request less data, or raise the limit."},
	{QuotaExceeded, StatusError, connect.CodeResourceExhausted, RetryAfterInput, "A stated limit would be exceeded.", "Split the work into smaller calls."},
	{DiskFull, StatusError, connect.CodeResourceExhausted, RetryAfterState, "There is no space left.", "Remove files or undo the call that wrote them. History retains them until `belay prune --all`. Then call again."},
	{SandboxUnavailable, StatusRejected, connect.CodeFailedPrecondition, RetryAfterState, "Commands cannot be confined here.", "Ask the owner to run `belay doctor`."},
	{ScriptFailed, StatusError, connect.CodeAborted, RetryAfterInput, "The script did not compile, threw or exceeded a limit.", "Correct the script and call run_code again."},
	{Busy, StatusConflict, connect.CodeFailedPrecondition, RetryAfterState, "Other work must end first.", "Call job with action=list to see what is running."},
	{TimedOut, StatusError, connect.CodeDeadlineExceeded, RetryTransient, "The call timed out.", "Call again with a narrower request or a longer timeout."},
	{Canceled, StatusError, connect.CodeCanceled, RetryTransient, "The caller cancelled the call.", "Call history to see whether anything changed."},
	{Unavailable, StatusError, connect.CodeUnavailable, RetryTransient, "The daemon is stopping or cannot be reached.", "Call again with the same call_id; `belay status` shows the daemon."},
	{Unsupported, StatusError, connect.CodeUnimplemented, RetryNever, "This system or daemon cannot do it.", "Run `belay doctor` to see what works here."},
	{InvalidConfig, StatusRejected, connect.CodeFailedPrecondition, RetryAfterState, "A config or policy file is invalid.", "Ask the owner to correct the file; `belay doctor` checks it."},
	{ProtocolMismatch, StatusError, connect.CodeFailedPrecondition, RetryAfterState, "Client and daemon speak different protocol versions.", "Run `belay stop`, or install the same version on both sides."},
	{CorruptState, StatusError, connect.CodeDataLoss, RetryNever, "Stored data is damaged, or of an unknown version.", "Upgrade belay, or restore the state directory from a backup."},
	{OutcomeUnknown, StatusUnknown, connect.CodeUnknown, RetryNever, "The call was interrupted, and its effects are unknown.", "Call history and check the files before doing it again."},
	{IOError, StatusError, connect.CodeInternal, RetryTransient, "Reading or writing failed.", "Call again; if it fails the same way, run `belay doctor`."},
	{Internal, StatusError, connect.CodeInternal, RetryNever, "A bug in belay.", "Report it with the lines in daemon.log in the state directory."},
}

// Info returns the code's entry in Codes. A code from a newer daemon is treated as Internal.
func (c Code) Info() CodeInfo {
	for _, info := range Codes {
		if info.Code == c {
			return info
		}
	}
	return Internal.Info()
}
