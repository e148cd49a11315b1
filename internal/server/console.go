package server

import (
	"context"
	"net"
	"net/http"
	"time"

	"belay/api"
	"belay/internal/call"
	"belay/internal/console"
)

// consoleDrainTimeout prevents a browser tab that has stopped reading from delaying shutdown.
const consoleDrainTimeout = time.Second

// A consoleServer serves the console on a separate loopback listener.
type consoleServer struct {
	handler *console.Console
	address net.Addr
}

// CreateConsoleLink returns a URL that logs a browser in to the console with
// the owner's permissions. The first call starts the console's listener.
func (s *Server) CreateConsoleLink() (url string, expires time.Time, err error) {
	s.consoleMu.Lock()
	defer s.consoleMu.Unlock()
	if s.console == nil {
		if s.console, err = s.startConsole(); err != nil {
			return "", time.Time{}, err
		}
	}
	link, expires := s.console.handler.NewLink()
	return "http://" + s.console.address.String() + link, expires, nil
}

func (s *Server) startConsole() (*consoleServer, error) {
	// The hosts and origins that `belay serve` allows do not apply to this endpoint.
	endpoint := &Endpoint{address: &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)}}
	listener, err := endpoint.listen()
	if err != nil {
		return nil, err
	}
	handler := &console.Console{
		RPCHandler: http.HandlerFunc(s.serveAsOwner),
		Reject:     func(w http.ResponseWriter, r *http.Request, denial *api.Error) { s.denyRequest(w, r, "", denial) },
	}
	server := newHTTPServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { s.serveTCP(endpoint, handler, w, r) }))
	go func() { _ = server.Serve(listener) }()
	context.AfterFunc(s.options.Stopping, func() { shutdown(server, consoleDrainTimeout) })
	return &consoleServer{handler: handler, address: listener.Addr()}, nil
}

// serveAsOwner serves a request that the console has authenticated as if the
// owner had sent it on the Unix socket.
func (s *Server) serveAsOwner(w http.ResponseWriter, r *http.Request) {
	r.Header.Set(api.HeaderAuthorization, "Bearer "+s.options.State.Token)
	peer := call.Peer{Socket: true, Loopback: true, Address: r.RemoteAddr}
	s.routes.ServeHTTP(w, r.WithContext(call.WithPeer(r.Context(), peer)))
}
