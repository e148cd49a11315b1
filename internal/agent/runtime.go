package agent

import (
	"context"
	"os"

	"belay/api"
	"belay/client"
	"belay/internal/config"
	"belay/internal/mcp"
)

// A Frontend is the part of the CLI that entry points use.
type Frontend interface {
	// Connect returns a client of the local daemon for the named session. The workspace is the one that the
	// global flags select, or else the one that contains dir.
	Connect(ctx context.Context, options ConnectOptions) (*client.Client, error)
	// RunAttached runs request with this process's standard streams and signals, and prints belay's notes
	// about it to standard error.
	RunAttached(ctx context.Context, daemon *client.Client, request *api.RunCommandRequest) (*api.JobReport, error)
}

// ConnectOptions are the arguments of [Frontend.Connect].
type ConnectOptions struct {
	Session, Dir string
	// CanAsk makes a call wait for the user's decision on an approval request.
	CanAsk bool
	// NoStart makes a call fail if the daemon is not running, instead of starting it.
	NoStart      bool
	Restrictions Restrictions
}

// Restrictions are the client's own sandbox settings, which tighten belay's policy.
type Restrictions struct {
	// ReadOnly selects the readonly tier.
	ReadOnly bool
	// DenyRead has patterns to add to the deny-read list, separated by commas.
	DenyRead string
}

// A Runtime is what an entry point runs with.
type Runtime struct {
	Client   *Client
	Frontend Frontend
	// Dirs are belay's directories, and the user's home directory.
	Dirs config.Dirs
	// Environ is the environment that the client passed to this process, before [ApplyPins].
	Environ []string
	// Quiet means that standard error is the client's terminal, so nothing may be printed there.
	Quiet bool
	// ExtraTools are the tools that [Runtime.ServeMCP] offers to this client only.
	ExtraTools []string
}

// A Conversation identifies one conversation of a client.
type Conversation struct {
	// ID is the client's own identifier of the conversation.
	ID string `json:"id"`
	// Dir is a directory in the workspace; the working directory by default.
	Dir string `json:"dir"`
	// Attended means that a user is present, so a call waits for the decision on its approval request.
	// Otherwise it fails with the request's ID.
	Attended     bool         `json:"-"`
	Restrictions Restrictions `json:"-"`
}

// Open returns the session of conversation. The shell, the hooks and the MCP server of a conversation all get
// the same one.
func (r *Runtime) Open(ctx context.Context, conversation Conversation) (*Session, error) {
	return r.open(ctx, conversation, false)
}

func (r *Runtime) open(ctx context.Context, conversation Conversation, noStart bool) (*Session, error) {
	name := r.Client.Name
	if conversation.ID != "" {
		name += "-" + conversation.ID
	}
	daemon, err := r.Frontend.Connect(ctx, ConnectOptions{
		Session: name, Dir: conversation.Dir, CanAsk: conversation.Attended, NoStart: noStart, Restrictions: conversation.Restrictions,
	})
	if err != nil {
		return nil, err
	}
	return &Session{Name: name, Daemon: daemon, runtime: r, attended: conversation.Attended}, nil
}

// ServeMCP serves the tools that agent clients lack on standard input and output, and prompts for the approvals
// that block the conversation's commands. It calls getConversation repeatedly, because a client can start a new
// conversation without restarting its servers.
func (r *Runtime) ServeMCP(ctx context.Context, getConversation func() Conversation) error {
	sessions := &sessionCache{runtime: r, getConversation: getConversation}
	watched := &sessionCache{runtime: r, getConversation: getConversation, noStart: true}
	options := mcp.Options{Daemon: sessions.getDaemon, Companion: true, ExtraTools: r.ExtraTools, RunningDaemon: watched.getDaemon}
	options.Settings, _ = config.LoadForClient(r.Dirs.ConfigFile) // each call reports an invalid config file
	return mcp.Serve(ctx, os.Stdin, os.Stdout, options)
}
