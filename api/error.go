package api

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"syscall"

	"connectrpc.com/connect/v2"
	"connectrpc.com/connect/v2/connectproto"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/anypb"
)

// Errorf returns an error with no effect, and with the code's default retry advice and next
// action.
func Errorf(code Code, format string, args ...any) *Error {
	info := code.Info()
	return &Error{
		Code:       string(code),
		Message:    formatValidUTF8(format, args),
		Effect:     EffectNone,
		Retry:      info.Retry,
		NextAction: info.Next,
	}
}

// formatValidUTF8 replaces invalid UTF-8, so that a file name cannot prevent the error's encoding.
func formatValidUTF8(format string, args []any) string {
	return strings.ToValidUTF8(fmt.Sprintf(format, args...), "\uFFFD")
}

// Next sets the next action, which should name a concrete call or command.
func (e *Error) Next(format string, args ...any) *Error {
	e.NextAction = formatValidUTF8(format, args)
	return e
}

// WithEffect sets what the call changed before it failed.
func (e *Error) WithEffect(effect string) *Error {
	e.Effect = effect
	return e
}

// WithData attaches the response of a call that failed.
func (e *Error) WithData(reply proto.Message) *Error {
	e.Data, _ = anypb.New(reply) // a reply that cannot be encoded must not hide the failure
	return e
}

// Reply returns the message in e.Data, or nil.
func (e *Error) Reply() proto.Message {
	if e.GetData() == nil {
		return nil
	}
	reply, _ := e.GetData().UnmarshalNew()
	return reply
}

func (e *Error) Error() string { return e.GetMessage() }

// Status returns the outcome's status for this error.
func (e *Error) Status() string {
	if e.GetEffect() == EffectUnknown {
		return StatusUnknown
	}
	return Code(e.GetCode()).Info().Status
}

// ToRPC returns the corresponding gRPC status, with e as its detail.
func (e *Error) ToRPC() *connect.Error {
	status := connect.NewError(Code(e.GetCode()).Info().RPC, e.GetCode()+": "+e.GetMessage()).WithCause(e)
	if detail, err := connectproto.NewErrorDetail(e); err == nil {
		return status.WithDetail(detail)
	}
	return status
}

// CodeOf returns the code that AsError gives err, or "" for nil.
func CodeOf(err error) Code { return Code(AsError(err).GetCode()) }

// AsError converts err to an *Error: the one that it wraps, the one in its gRPC detail, or else
// one with the closest code. It returns nil for nil.
func AsError(err error) *Error {
	if err == nil {
		return nil
	}
	if failure, ok := errors.AsType[*Error](err); ok {
		return failure
	}
	if status, ok := errors.AsType[*connect.Error](err); ok {
		return fromRPC(status)
	}
	return Errorf(classifyError(err), "%v", err)
}

func fromRPC(status *connect.Error) *Error {
	for _, detail := range status.Details() {
		message, _ := connectproto.UnmarshalErrorDetail(detail)
		if failure, ok := message.(*Error); ok {
			return failure
		}
	}
	code := Internal
	switch status.Code() {
	case connect.CodeInvalidArgument:
		code = InvalidArgument
	case connect.CodeResourceExhausted:
		code = QuotaExceeded
	case connect.CodeUnauthenticated:
		code = Unauthenticated
	case connect.CodePermissionDenied:
		code = PolicyDenied
	case connect.CodeUnimplemented:
		code = Unsupported
	case connect.CodeUnavailable:
		code = Unavailable
	case connect.CodeCanceled:
		code = Canceled
	case connect.CodeDeadlineExceeded:
		code = TimedOut
	}
	return Errorf(code, "%s", status.Message())
}

func classifyError(err error) Code {
	switch {
	case errors.Is(err, context.Canceled):
		return Canceled
	case errors.Is(err, context.DeadlineExceeded):
		return TimedOut
	case errors.Is(err, syscall.EISDIR):
		return IsDirectory
	case errors.Is(err, fs.ErrNotExist):
		return NotFound
	case errors.Is(err, syscall.ENOTDIR):
		return NotDirectory
	case errors.Is(err, fs.ErrExist):
		return AlreadyExists
	case errors.Is(err, fs.ErrPermission), errors.Is(err, syscall.EROFS):
		return AccessDenied
	case errors.Is(err, syscall.ENOSPC), errors.Is(err, syscall.EDQUOT):
		return DiskFull
	case errors.Is(err, syscall.ENAMETOOLONG), errors.Is(err, syscall.ELOOP):
		return InvalidArgument
	case errors.Is(err, errors.ErrUnsupported):
		return Unsupported
	}
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return classifyErrno(errno)
	}
	return Internal
}

// TooLarge returns the error for a request above MaxRequestBytes.
func TooLarge() *Error {
	return Errorf(QuotaExceeded, "the request is larger than the limit of %d MiB", MaxRequestBytes>>20)
}

// NoApproval returns the error for an approval id that is not pending.
func NoApproval(id string) *Error {
	return Errorf(NotFound, "no approval %q is pending: it was decided, or has expired", id).
		Next("Run `belay approvals` to list pending requests. Repeating the call creates a new request.")
}
