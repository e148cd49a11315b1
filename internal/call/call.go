// Package call defines the context of one RPC as plain data: the caller, workspace,
// session, policy and working directory. Interceptors fill it in, and handlers read it.
package call

import (
	"context"
	"io/fs"
	"slices"
	"sync/atomic"

	"connectrpc.com/connect/v2"
	"google.golang.org/protobuf/proto"

	"belay/api"
	"belay/internal/approval"
	"belay/internal/auth"
	"belay/internal/config"
	"belay/internal/history"
	"belay/internal/policy"
	"belay/internal/schema"
	"belay/internal/session"
	"belay/internal/workspace"
)

// A Call is one invocation of an operation.
//
// Goroutines that outlive a handler read its Call, so once the handler has started
// only Response may be assigned. To change the policy, use [Call.WithPolicy].
type Call struct {
	Operation *schema.Operation
	Header    *connect.Header
	Peer      Peer
	// Via is the interface that the call came through: one of the api.Via constants.
	Via string
	// Parent is the call of the script that made this call, or nil.
	Parent *Call
	// Stream is the transport. Only interceptors use it.
	Stream connect.ServerStream

	// Client is the authenticated caller. It may be nil for a public operation.
	Client *auth.Client

	// Request is decoded and validated. ID is empty unless Request has a call_id field.
	Request proto.Message
	ID      string

	// These fields are zero for a global operation.
	Settings  *config.Config
	Workspace *workspace.Workspace
	Session   *session.Session
	Caller    policy.Caller
	Policy    *policy.Policy
	Approval  ApprovalState
	// CommandGrants are added to the policy for the files of an agent client that its command needs.
	CommandGrants []policy.Grant
	// WorkingDir is the real path against which relative paths are resolved.
	WorkingDir string
	// Umask applies to the files, directories and commands that the call creates.
	Umask fs.FileMode
	// TextLimit is the maximum size in bytes of the text in one response.
	TextLimit int

	// Recording is the call's record in history. It is nil if the call changes nothing, as in a dry run.
	Recording *history.Call

	// Response is the response of a unary call, or the final report of a streamed command. It is
	// sent after every interceptor has returned, so an interceptor can still record or replace it.
	Response proto.Message
}

// ApprovalState identifies a call to the approval store.
type ApprovalState struct {
	approval.Call

	// Statement is the command that the call runs, as the owner sees it, or "".
	Statement string
	// Consumed is set when the call consumes a one-time grant. Copies of the Call share it.
	Consumed *atomic.Bool
}

// A Peer is the remote end of a connection. The zero value is the least trusted.
type Peer struct {
	// Socket is true for the daemon's Unix socket. All other peers are network callers.
	Socket bool
	// Loopback is true for the socket and for a loopback address.
	Loopback bool
	Address  string
}

// WithPolicy returns a copy of c that has the policy p.
func (c *Call) WithPolicy(p *policy.Policy) *Call {
	clone := *c
	clone.Policy = p
	return &clone
}

// IsInteractive reports whether the owner made the call from the CLI or the console.
func (c *Call) IsInteractive() bool {
	return c.Client.IsOwner() && (c.Via == api.ViaCLI || c.Via == api.ViaConsole)
}

// IsFromModel reports whether a model chose the call's arguments.
func (c *Call) IsFromModel() bool {
	return c.Via == api.ViaMCP || c.Via == api.ViaScript || c.Header.Has(api.HeaderTurn)
}

// IsLocalOwner reports whether the owner made the call through the daemon's socket.
// The flags of such a client override the config file, and its variables tighten it.
func (c *Call) IsLocalOwner() bool { return c.Peer.Socket && c.Client.IsOwner() }

// IsAgentEntryPoint reports whether the call is from the shell or a hook that belay gives to a local agent client.
func (c *Call) IsAgentEntryPoint() bool { return c.Via == api.ViaAgent && c.IsLocalOwner() }

// HasPermissionInWorkspace reports whether the client has all of required on some path of the workspace.
func (c *Call) HasPermissionInWorkspace(required policy.Permission) bool {
	return required == 0 || slices.ContainsFunc(c.Workspace.Roots, func(root string) bool { return c.Client.HasPermissionInSubtree(root, required) })
}

// CheckLocalEffects denies a call whose turn has no local effects. Such a call
// must not read command output or history either.
func (c *Call) CheckLocalEffects() error {
	return policy.NewNoEffectsError(c.Operation.Name(), c.Policy.NoEffectsReason)
}

// ScriptID returns the call id of the outermost script that c is part of, or "".
func (c *Call) ScriptID() (id string) {
	for parent := c.Parent; parent != nil; parent = parent.Parent {
		id = parent.ID
	}
	return id
}

// HistoryScope returns the records that the caller may read. The owner may read
// those of other clients, unless the call is from a model.
func (c *Call) HistoryScope() history.Scope {
	return history.Scope{AllClients: c.Client.IsOwner() && !c.IsFromModel(), Client: c.Client.ID, Session: c.Session.Key.ID}
}

type (
	callKey struct{}
	peerKey struct{}
)

// NewContext returns a context that carries c.
func NewContext(ctx context.Context, c *Call) context.Context {
	return context.WithValue(ctx, callKey{}, c)
}

// FromContext returns the Call in a handler's context, or nil.
func FromContext(ctx context.Context) *Call {
	c, _ := ctx.Value(callKey{}).(*Call)
	return c
}

// WithPeer returns a context that carries peer.
func WithPeer(ctx context.Context, peer Peer) context.Context {
	return context.WithValue(ctx, peerKey{}, peer)
}

// PeerFromContext returns the Peer that WithPeer stored, or the zero Peer.
func PeerFromContext(ctx context.Context) Peer {
	peer, _ := ctx.Value(peerKey{}).(Peer)
	return peer
}
