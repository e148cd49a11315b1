package proxy

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strings"
	"time"
)

func (s *Server) serveHTTP(w http.ResponseWriter, r *http.Request) {
	authRequest := http.Request{Header: http.Header{"Authorization": r.Header["Proxy-Authorization"]}}
	user, password, _ := authRequest.BasicAuth()
	credential := s.findCredential(password, r.Context().Value(connKey{}).(net.Conn))
	switch {
	case credential == nil:
		w.Header().Set("Proxy-Authenticate", `Basic realm="belay"`)
		rejectRequest(w, r, http.StatusProxyAuthRequired, "proxy authentication required; use the user name and password in $HTTP_PROXY")
	case r.Method == http.MethodConnect:
		credential.serveConnect(w, r, user == gitUser)
	case getDefaultPort(r.URL.Scheme) != "":
		credential.serveRequest(w, r)
	case credential.policy.Handler != nil:
		credential.policy.Handler.ServeHTTP(w, r)
	default:
		rejectRequest(w, r, http.StatusBadRequest, "this is a proxy; send CONNECT or an absolute http:// URL")
	}
}

func (c *Credential) serveConnect(w http.ResponseWriter, r *http.Request, fromGit bool) {
	t, err := c.openTunnel(r.URL.Host, fromGit)
	if err != nil {
		writeError(w, r, err)
		return
	}
	conn, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		if t.remote != nil {
			_ = t.remote.Close()
		}
		return
	}
	client := newBufferedConn(conn)
	client.reader = buffered.Reader                                              // buffers any bytes sent before the response
	_, _ = io.WriteString(client, "HTTP/1.1 200 Connection established\r\n\r\n") // on error the tunnel fails too
	c.serveTunnel(client, t)
}

func (c *Credential) serveRequest(w http.ResponseWriter, r *http.Request) {
	route, err := c.newRoute(r.URL.Scheme, formatHostPort(r.URL))
	if err != nil {
		writeError(w, r, err)
		return
	}
	c.forward(w, r, route)
}

func (c *Credential) forward(w http.ResponseWriter, r *http.Request, route *route) {
	ctx, cancel := context.WithCancel(c.ctx)
	defer cancel()
	defer context.AfterFunc(r.Context(), cancel)()

	// Otherwise the server closes the request body when the response starts. The transport, which may still be reading
	// it, then closes the connection and truncates the response. See https://go.dev/issue/40747.
	_ = http.NewResponseController(w).EnableFullDuplex() // supported by HTTP/1 and HTTP/2
	// Without ServerContextKey, ReverseProxy would deliver a truncated body as complete instead of aborting.
	ctx = context.WithValue(ctx, http.ServerContextKey, c.server.http)
	c.getForwarder().ServeHTTP(w, r.WithContext(context.WithValue(ctx, routeKey{}, route)))
}

type (
	connKey  struct{}
	routeKey struct{}
)

func getRoute(ctx context.Context) *route { return ctx.Value(routeKey{}).(*route) }

// newForwarder returns the handler for non-CONNECT requests. Each request's context must contain its route.
func (c *Credential) newForwarder() http.Handler {
	transport := &http.Transport{
		Proxy: func(r *http.Request) (*url.URL, error) { return getRoute(r.Context()).upstream, nil },
		DialContext: func(ctx context.Context, _, address string) (net.Conn, error) {
			return getRoute(ctx).dial(ctx, address)
		},
		ForceAttemptHTTP2:  true,
		DisableCompression: true,
		IdleConnTimeout:    time.Minute,
	}
	context.AfterFunc(c.ctx, transport.CloseIdleConnections)
	var roundTripper http.RoundTripper = transport
	if interceptor := c.policy.Interceptor; interceptor != nil {
		transport.TLSClientConfig = &tls.Config{RootCAs: interceptor.LoadRoots()}
		roundTripper = interceptingTransport{interceptor, transport}
	}
	return &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			r.Out.URL.RawQuery = r.In.URL.RawQuery // verbatim, even if Go cannot parse it
			r.Out.Host = ""                        // another Host could select another site of a shared server
		},
		Transport:     roundTripper,
		FlushInterval: -1,
		ErrorHandler:  writeError,
		ErrorLog:      c.server.http.ErrorLog,
	}
}

func writeError(w http.ResponseWriter, r *http.Request, err error) {
	status := http.StatusBadGateway
	if denied, ok := errors.AsType[deniedError](err); ok {
		status, err = http.StatusForbidden, denied
	}
	rejectRequest(w, r, status, err.Error())
}

// rejectRequest responds with status and message. After a CONNECT it also closes the connection, because the client
// may already have sent the tunnel's first bytes.
func rejectRequest(w http.ResponseWriter, r *http.Request, status int, message string) {
	message = "belay: " + message
	if r.Method == http.MethodConnect {
		if conn, _, err := http.NewResponseController(w).Hijack(); err == nil {
			defer closeAfterDrain(conn)
			response := http.Response{
				ProtoMajor: 1, ProtoMinor: 1, StatusCode: status, Header: w.Header(), Close: true,
				ContentLength: int64(len(message) + 1), Body: io.NopCloser(strings.NewReader(message + "\n")),
			}
			_ = response.Write(conn) // fails only if the client has disconnected
			return
		}
	}
	http.Error(w, message, status)
}
