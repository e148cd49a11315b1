package execserver

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"path"
	"strings"

	"belay/api"
	"belay/internal/agent"
)

// JSON-RPC error codes. Codex reads codeNotFound as ENOENT.
const (
	codeNotFound       = -32004
	codeInvalidRequest = -32600
	codeMethodNotFound = -32601
	codeInvalidParams  = -32602
	codeInternal       = -32603
)

type object = map[string]any

// A request without an ID is a notification.
type request struct {
	ID     json.RawMessage `json:"id"`
	Method string          `json:"method"`
	Params json.RawMessage `json:"params"`
}

type response struct {
	ID     json.RawMessage `json:"id"`
	Result any             `json:"result,omitzero"`
	Error  *rpcError       `json:"error,omitzero"`
}

type notification struct {
	Method string `json:"method"`
	Params any    `json:"params"`
}

type rpcError struct {
	Code    int    `json:"code"`
	Message string `json:"message"`
}

func (e *rpcError) Error() string { return e.Message }

func newInvalidRequest(format string, args ...any) error {
	return &rpcError{Code: codeInvalidRequest, Message: fmt.Sprintf(format, args...)}
}

func toRPCError(err error) *rpcError {
	if converted, ok := errors.AsType[*rpcError](err); ok {
		return converted
	}
	if api.CodeOf(err) == api.NotFound {
		return &rpcError{Code: codeNotFound, Message: err.Error()}
	}
	return &rpcError{Code: codeInternal, Message: agent.DescribeError(err)}
}

// A fileURI is an absolute path that is encoded as a file: URI.
type fileURI string

func (u fileURI) MarshalText() ([]byte, error) {
	return []byte((&url.URL{Scheme: "file", Path: string(u)}).String()), nil
}

func (u *fileURI) UnmarshalText(text []byte) error {
	parsed, err := url.Parse(string(text))
	if err != nil {
		return err
	}
	isLocal := parsed.Scheme == "file" && (parsed.Host == "" || parsed.Host == "localhost")
	if !isLocal || !path.IsAbs(parsed.Path) || strings.ContainsRune(parsed.Path, 0) || strings.ContainsAny(string(text), "?#") {
		return fmt.Errorf("%q is not the file: URI of a local absolute path", text)
	}
	*u = fileURI(path.Clean(parsed.Path))
	return nil
}

// encode returns the path in the form of a request's path field.
func (u fileURI) encode() string { return api.EncodePath(string(u)) }

type initializeParams struct {
	ResumeSessionID string `json:"resumeSessionId"`
}

type configParams struct {
	Cwd fileURI `json:"cwd"`
}

type startParams struct {
	ProcessID string `json:"processId"`
	// Metadata is set if a tool call of the model starts the process.
	Metadata  *struct{}         `json:"metadata"`
	Argv      []string          `json:"argv"`
	Cwd       fileURI           `json:"cwd"`
	EnvPolicy *envPolicy        `json:"envPolicy"`
	Env       map[string]string `json:"env"`
	TTY       bool              `json:"tty"`
	PipeStdin bool              `json:"pipeStdin"`
	Sandbox   *sandboxContext   `json:"sandbox"`
	// EnforceManagedNetwork demands Codex's own network proxy.
	EnforceManagedNetwork bool `json:"enforceManagedNetwork"`
}

// processParams are the parameters of the methods that name a running process.
type processParams struct {
	ProcessID string `json:"processId"`
	// For process/write.
	Chunk []byte `json:"chunk"`
	// For process/read.
	AfterSeq int `json:"afterSeq"`
	MaxBytes int `json:"maxBytes"`
	WaitMs   int `json:"waitMs"`
}

// An outputChunk is the element of process/read's result, and the parameters of process/output.
type outputChunk struct {
	ProcessID string `json:"processId"`
	Seq       int    `json:"seq"`
	// Stream is stdout, stderr or pty.
	Stream string `json:"stream"`
	Chunk  []byte `json:"chunk"`
}

// pathParams are the parameters of the methods that name one path.
type pathParams struct {
	Path    fileURI         `json:"path"`
	Sandbox *sandboxContext `json:"sandbox"`
	// FollowSymlinks is true by default.
	FollowSymlinks *bool `json:"followSymlinks"`
	// For fs/writeFile.
	DataBase64 string `json:"dataBase64"`
	// For fs/remove, where both are true by default.
	Recursive *bool `json:"recursive"`
	Force     *bool `json:"force"`
	// For fs/open.
	HandleID string `json:"handleId"`
	Mode     string `json:"mode"`
	// For fs/walk.
	Options walkOptions `json:"options"`
}

func isTrueOrUnset(option *bool) bool { return option == nil || *option }

type copyParams struct {
	SourcePath      fileURI         `json:"sourcePath"`
	DestinationPath fileURI         `json:"destinationPath"`
	Sandbox         *sandboxContext `json:"sandbox"`
}

type handleParams struct {
	HandleID string `json:"handleId"`
	Offset   int64  `json:"offset"`
	Len      int    `json:"len"`
}
