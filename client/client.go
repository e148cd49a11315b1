// Package client calls belay from Go.
//
//	c, err := client.New(client.Options{Workspace: "/home/me/project"})
//	...
//	reply, err := c.ReadFile(ctx, &api.ReadFileRequest{Path: "go.mod"})
//
// With no Server it uses this user's daemon, and starts it on demand. Every
// mutating call gets a call id before it is first sent, and is
// retried with that id if the connection breaks, so it takes effect once.
// Every error is an [*api.Error].
package client

import (
	"cmp"
	"context"
	"crypto/tls"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"connectrpc.com/connect/v2"
	"connectrpc.com/connect/v2/connecthttp"
	"connectrpc.com/connect/v2/connectproto"
	"google.golang.org/protobuf/proto"

	"belay/api"
	"belay/internal/config"
	"belay/internal/schema"
)

// Options select the daemon and the context of each call.
type Options struct {
	// Server is the URL of a daemon. If empty, the client uses this user's local daemon.
	Server string
	// Token is the bearer token for Server.
	Token string
	// TLS configures the connection to an https Server.
	TLS *tls.Config
	// CACert, ClientCert and ClientKey are paths of PEM files that extend TLS. A token from a daemon with a
	// self-signed certificate pins that certificate, and needs no CACert.
	CACert, ClientCert, ClientKey string

	// StateDir overrides the state directory of the local daemon.
	StateDir string
	// Binary is the executable that is started on demand; "belay" on PATH by default.
	Binary string
	// NoStart fails a call if the daemon is not running, instead of starting it.
	NoStart bool

	// Workspace is the id of a workspace, or the absolute path of its root.
	Workspace string
	// WorkingDir is the absolute path in the workspace against which relative paths resolve; the first root by
	// default. If Workspace is empty, WorkingDir also selects the workspace.
	WorkingDir string
	// Session names the conversation that the calls belong to.
	Session string
	// Header holds additional headers for every call; see package api.
	Header http.Header
	// RetryTimeout is how long a call is retried while the daemon is unavailable; 15 s by default.
	RetryTimeout time.Duration
}

// A Client has a method for each operation. It is safe for concurrent use.
type Client struct {
	api.ExecutorClient

	// RPC is the underlying Connect client.
	RPC *connect.Client

	options   Options
	transport transport
}

// A transport is an HTTP transport with a connection pool: localTransport or http.Transport.
type transport interface {
	http.RoundTripper
	CloseIdleConnections()
}

// New returns a client. It connects at the first call.
func New(options Options) (*Client, error) {
	options.RetryTimeout = cmp.Or(options.RetryTimeout, 15*time.Second)
	transport, base, err := options.newTransport()
	if err != nil {
		return nil, err
	}
	return newClient(options, transport, base), nil
}

func newClient(options Options, transport transport, base string) *Client {
	c := &Client{options: options, transport: transport}
	wire := connecthttp.NewTransport(httpClient{transport, options.buildHeader()}, base,
		connecthttp.WithReadMaxBytes(0), connecthttp.WithCompressors(), connecthttp.WithCodecs(chunkCodec{connectproto.NewBinaryCodec()}))
	c.RPC = connect.NewClient(wire, c.interceptRetries)
	c.ExecutorClient = api.NewExecutorClient(c.RPC)
	return c
}

// In returns a client for another workspace that shares c's connections.
func (c *Client) In(workspace string) *Client { return c.At(workspace, "") }

// At is like In, but also sets the working directory; see [Options].
func (c *Client) At(workspace, workingDir string) *Client {
	options := c.options
	options.Workspace, options.WorkingDir = workspace, workingDir
	return newClient(options, c.transport, cmp.Or(options.Server, localURL))
}

// Call sends any unary request, for programs that choose the operation at run time.
func (c *Client) Call(ctx context.Context, request proto.Message) (proto.Message, error) {
	outcome := schema.Call(ctx, c.RPC, request)
	if outcome.Error != nil {
		return nil, outcome.Error
	}
	return outcome.Reply, nil
}

// Close closes idle connections.
func (c *Client) Close() { c.transport.CloseIdleConnections() }

func (o Options) newTransport() (_ transport, base string, err error) {
	if o.Server == "" {
		if o.StateDir == "" {
			dirs, err := config.LocateDirs()
			if err != nil {
				return nil, "", err
			}
			o.StateDir = dirs.State
		}
		return &localTransport{stateDir: o.StateDir, binary: cmp.Or(o.Binary, "belay"), autoStart: !o.NoStart}, localURL, nil
	}
	server, err := url.Parse(o.Server)
	if err != nil || server.Host == "" || server.Scheme != "http" && server.Scheme != "https" {
		return nil, "", api.Errorf(api.InvalidArgument, "the server %q is not a URL such as https://host:50051", o.Server)
	}
	tlsConfig, err := o.buildTLSConfig(server)
	if err != nil {
		return nil, "", err
	}
	return &http.Transport{TLSClientConfig: tlsConfig, ForceAttemptHTTP2: true, MaxIdleConnsPerHost: 64, DisableCompression: true}, o.Server, nil
}

func (o Options) buildHeader() http.Header {
	header := o.Header.Clone()
	if header == nil {
		header = http.Header{}
	}
	header.Set(api.HeaderProtocol, strconv.Itoa(api.Protocol))
	if o.Token != "" {
		header.Set(api.HeaderAuthorization, "Bearer "+o.Token)
	}
	if o.Workspace != "" {
		header.Set(api.HeaderWorkspace, url.PathEscape(o.Workspace))
	}
	if o.WorkingDir != "" {
		header.Set(api.HeaderWorkingDir, url.PathEscape(o.WorkingDir))
	}
	if o.Session != "" {
		header.Set(api.HeaderSession, o.Session)
	}
	return header
}

// An httpClient adds the client's headers to each request, and checks the daemon's protocol version.
type httpClient struct {
	transport http.RoundTripper
	header    http.Header
}

func (s httpClient) Do(request *http.Request) (*http.Response, error) {
	for name, values := range s.header {
		if request.Header[name] == nil {
			request.Header[name] = values
		}
	}
	response, err := s.transport.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	if err := api.CheckProtocol(request.URL.Path, s.header.Get(api.HeaderProtocol), response.Header.Get(api.HeaderProtocol)); err != nil {
		_ = response.Body.Close()
		return nil, err
	}
	return response, nil
}
