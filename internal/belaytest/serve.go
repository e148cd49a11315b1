package belaytest

import (
	"bytes"
	"context"
	"net/http"
	"net/url"
	"os/exec"
	"regexp"
	"sync"

	"connectrpc.com/connect/v2"
	"connectrpc.com/connect/v2/connecthttp"

	"belay/api"
	"belay/internal/state"
)

// A Server is a running `belay serve`.
type Server struct {
	// Address is the listener's host:port. Token is the owner's token.
	Address, Token string
	Command        *exec.Cmd
	// Exited is closed when the process has ended.
	Exited <-chan struct{}

	env *Env
	mu  sync.Mutex // guards log
	log bytes.Buffer
}

// Serve starts `belay serve` with args on a free loopback port.
func (e *Env) Serve(args ...string) *Server {
	e.t.Helper()
	exited := make(chan struct{})
	s := &Server{Command: e.Command(e.Binary, append([]string{"serve", "--listen", "127.0.0.1:0"}, args...)...), Exited: exited, env: e}
	s.Command.Stderr = s
	e.Must(s.Command.Start())
	go func() {
		_ = s.Command.Wait()
		close(exited)
	}()
	e.t.Cleanup(func() {
		_ = s.Command.Process.Kill()
		<-exited
		e.checkLog(s.Log())
	})
	addressPattern := regexp.MustCompile(`serving.*?(127\.0\.0\.1:\d+)`)
	e.WaitUntil("belay serve to listen", func() bool {
		select {
		case <-exited:
			e.t.Fatalf("belay serve exited: %s", s.Log())
		default:
		}
		if match := addressPattern.FindStringSubmatch(s.Log()); match != nil {
			s.Address = match[1]
		}
		return s.Address != ""
	})
	var err error
	s.Token, err = state.ReadToken(e.State)
	e.Must(err)
	return s
}

// Server returns the Env's shared `belay serve`, which allows all of Dir.
func (e *Env) Server() *Server { return e.server() }

func (s *Server) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.log.Write(p)
}

// Log returns what the server has logged.
func (s *Server) Log() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.log.String()
}

// GRPC returns a gRPC client that authenticates as the owner and uses the Env's workspace. headers
// are name/value pairs that add or override headers; an empty value removes one.
func (s *Server) GRPC(headers ...string) *connect.Client {
	header := map[string]string{
		api.HeaderAuthorization: "Bearer " + s.Token,
		api.HeaderWorkspace:     url.PathEscape(s.env.Workspace),
		api.HeaderSession:       "grpc",
	}
	for i := 0; i < len(headers); i += 2 {
		header[headers[i]] = headers[i+1]
	}
	transport := &http.Transport{Protocols: new(http.Protocols)}
	transport.Protocols.SetUnencryptedHTTP2(true)
	s.env.t.Cleanup(transport.CloseIdleConnections)
	rpcTransport := connecthttp.NewTransport(&http.Client{Transport: transport}, "http://"+s.Address,
		connecthttp.WithGRPC(), connecthttp.WithReadMaxBytes(0), connecthttp.WithCompressors())
	return connect.NewClient(rpcTransport, func(next connect.ClientFunc) connect.ClientFunc {
		return func(ctx context.Context, spec connect.Spec) (connect.ClientStream, error) {
			info, _ := connect.CallInfoForClientContext(ctx)
			for name, value := range header {
				if value != "" && !info.RequestHeader().Has(name) {
					info.RequestHeader().Set(name, value)
				}
			}
			return next(ctx, spec)
		}
	})
}
