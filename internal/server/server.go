// Package server is the daemon's HTTP layer: the Unix socket and TCP listeners,
// TLS, the Host and Origin checks, the codecs, health probes and metrics.
//
// It passes each RPC to the interceptor chain, which authenticates and audits
// it. A request that the server denies before the chain is audited here.
package server

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"

	"connectrpc.com/connect/v2"
	"connectrpc.com/connect/v2/connecthttp"
	"connectrpc.com/connect/v2/connectinprocess"

	"belay/api"
	"belay/internal/audit"
	"belay/internal/auth"
	"belay/internal/call"
	"belay/internal/config"
	"belay/internal/mcp"
	"belay/internal/server/health"
	"belay/internal/server/reflection"
	"belay/internal/state"
)

// maxPublicRequestBytes bounds a request that is decoded without a token.
const maxPublicRequestBytes = 64 << 10

// Options are the dependencies of a Server. Only TCP may be nil.
type Options struct {
	// RPC serves the Executor service through the interceptor chain.
	RPC *connect.Server
	// TCP is served in addition to the Unix socket in State.
	TCP           *Endpoint
	State         *state.Dir
	Settings      *config.Source
	Authenticator *auth.Authenticator
	Audit         *audit.Log
	Metrics       *Metrics
	// ReadGauges is called for each request to /metrics.
	ReadGauges func() Gauges
	// Stopping is canceled when the daemon begins to stop.
	Stopping context.Context
	// Stop cancels Stopping. It is called if a listener fails.
	Stop context.CancelFunc
}

// A Server serves the daemon's listeners.
type Server struct {
	options Options
	routes  http.Handler
	http    *http.Server
	address net.Addr

	consoleMu sync.Mutex     // guards console
	console   *consoleServer // nil until the first CreateConsoleLink
}

// New returns a Server that does not listen yet.
func New(options Options) *Server {
	s := &Server{options: options}
	s.routes = s.newRouter()
	s.http = newHTTPServer(http.HandlerFunc(s.serveHTTP))
	s.http.Protocols = new(http.Protocols)
	s.http.Protocols.SetHTTP1(true)
	s.http.Protocols.SetHTTP2(true)
	s.http.Protocols.SetUnencryptedHTTP2(true)
	// Pings detect a TCP peer that disappeared without closing its connection.
	s.http.HTTP2 = &http.HTTP2Config{SendPingTimeout: time.Minute}
	return s
}

func newHTTPServer(handler http.Handler) *http.Server {
	return &http.Server{
		Handler:           handler,
		ReadHeaderTimeout: 10 * time.Second,
		IdleTimeout:       10 * time.Minute,
		ErrorLog:          slog.NewLogLogger(slog.Default().Handler(), slog.LevelWarn),
	}
}

// Listen opens the listeners and serves them in the background.
func (s *Server) Listen() error {
	if s.options.TCP != nil {
		listener, err := s.options.TCP.listen()
		if err != nil {
			return err
		}
		s.address = listener.Addr()
		go s.serve(listener)
	}
	socket, err := s.options.State.Listen()
	if err != nil {
		return errors.Join(err, s.http.Close())
	}
	go s.serve(socket)
	return nil
}

// Address returns the address of the TCP listener, or nil if there is none.
func (s *Server) Address() net.Addr { return s.address }

// Shutdown closes the listeners and waits up to timeout for the requests in
// flight. It then cancels those that remain.
func (s *Server) Shutdown(timeout time.Duration) { shutdown(s.http, timeout) }

func shutdown(server *http.Server, timeout time.Duration) {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	if server.Shutdown(ctx) != nil {
		_ = server.Close() // can only fail to close the listeners again
	}
}

func (s *Server) serve(listener net.Listener) {
	if err := s.http.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		slog.Error("cannot accept connections", "address", listener.Addr(), "error", err)
		s.options.Stop()
	}
}

func (s *Server) serveHTTP(w http.ResponseWriter, r *http.Request) {
	peer := getPeer(r)
	r = r.WithContext(call.WithPeer(r.Context(), peer))
	if peer.Socket {
		s.routes.ServeHTTP(w, r)
		return
	}
	s.serveTCP(s.options.TCP, s.routes, w, r)
}

func (s *Server) newRouter() http.Handler {
	mux := http.NewServeMux()
	connecthttp.Mount(mux, s.options.RPC,
		connecthttp.WithCodecs(newWireCodecs()...),
		connecthttp.WithReadMaxBytes(api.MaxRequestBytes),
		connecthttp.WithCompressMinBytes(64<<10),
		connecthttp.WithConditionalOptions(func(spec connect.Spec) []connecthttp.Option {
			if spec.Procedure == api.ExecutorIdentityProcedure {
				return []connecthttp.Option{connecthttp.WithReadMaxBytes(maxPublicRequestBytes)}
			}
			return nil
		}))

	// The schema is public, so reflection bypasses the interceptors, as health probes do.
	public := connect.NewServer()
	probe := healthHandler{s.options.Stopping}
	health.RegisterHealthHandler(public, probe)
	reflection.Register(public, api.ExecutorName, health.HealthName)
	connecthttp.Mount(mux, public, connecthttp.WithReadMaxBytes(maxPublicRequestBytes))
	mux.Handle("GET "+healthPath, probe)

	client := connect.NewClient(connectinprocess.New(s.options.RPC))
	mux.Handle("/mcp", s.requireToken(mcp.NewHandler(client, s.options.Settings)))
	files := fileHandler{s.options.RPC}
	mux.HandleFunc("GET /files", files.serveDownload)
	mux.HandleFunc("PUT /files", files.serveUpload)
	mux.Handle("GET /metrics", s.requireToken(http.HandlerFunc(s.serveMetrics)))
	return mux
}
