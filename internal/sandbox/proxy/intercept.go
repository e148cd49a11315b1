package proxy

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"net"
	"net/http"
	"strings"
	"sync"
	"time"
)

const (
	// sniffTimeout is how long an intercepted tunnel waits for the client's first bytes. After that, the protocol is
	// taken to be one in which the server sends first.
	sniffTimeout = 10 * time.Second
	// tlsHandshakeRecord is the first byte of a TLS connection (RFC 8446, section 5.1).
	tlsHandshakeRecord = 0x16
)

// An Interceptor processes a command's HTTP requests: all plain ones, and those in the tunnels that it selects.
type Interceptor interface {
	// SelectCertificate returns the certificate with which to terminate a tunnel, or nil to leave it opaque.
	// fromGit is true if the client used [Credential.GitURL].
	SelectCertificate(ctx context.Context, to Destination, fromGit bool) (*tls.Certificate, error)
	// LoadRoots returns the authorities against which the real servers are verified.
	LoadRoots() *x509.CertPool
	// RoundTrip returns the response to request, which it may modify and send to its destination through next.
	RoundTrip(request *http.Request, to Destination, next http.RoundTripper) (*http.Response, error)
}

// Deny marks an error of an Interceptor as a policy decision, for which the command receives the status 403.
func Deny(err error) error { return deniedError{err} }

// An interceptingTransport passes each request to an Interceptor.
type interceptingTransport struct {
	interceptor Interceptor
	next        http.RoundTripper
}

func (t interceptingTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	return t.interceptor.RoundTrip(r, getRoute(r.Context()).destination, t.next)
}

// A tunnel is an authorized connection. Either remote or certificate is set.
type tunnel struct {
	route       *route
	remote      net.Conn
	certificate *tls.Certificate
}

// openTunnel authorizes a host and port, and connects to it unless the tunnel is intercepted.
func (c *Credential) openTunnel(address string, fromGit bool) (t tunnel, err error) {
	if t.route, err = c.newRoute("https", address); err != nil {
		return t, err
	}
	if c.policy.Interceptor != nil {
		t.certificate, err = c.policy.Interceptor.SelectCertificate(c.ctx, t.route.destination, fromGit)
	}
	if err == nil && t.certificate == nil {
		t.remote, err = t.route.connect(c.ctx)
	}
	return t, err
}

// serveTunnel serves client until it disconnects or the credential is closed.
func (c *Credential) serveTunnel(client *bufferedConn, t tunnel) {
	defer client.Close()
	if t.remote != nil {
		c.runTunnel(client, t.remote)
		return
	}
	defer context.AfterFunc(c.ctx, func() { _ = client.Close() })()
	if scheme := sniffScheme(client); scheme != "" {
		c.serveIntercepted(client, scheme, t)
	} else if remote, err := t.route.connect(c.ctx); err == nil {
		c.runTunnel(client, remote)
	}
}

// sniffScheme returns "https" if client starts TLS, "http" if it sends a request, and otherwise "".
func sniffScheme(client *bufferedConn) string {
	_ = client.SetReadDeadline(time.Now().Add(sniffTimeout))
	_, err := client.reader.Peek(1)
	_ = client.SetReadDeadline(time.Time{})
	if err != nil {
		return ""
	}
	start, _ := client.reader.Peek(client.reader.Buffered())
	if start[0] == tlsHandshakeRecord {
		return "https"
	}
	if method, _, found := bytes.Cut(start, []byte(" /")); found && len(bytes.Trim(method, "ABCDEFGHIJKLMNOPQRSTUVWXYZ")) == 0 {
		return "http"
	}
	return ""
}

// serveIntercepted forwards each request on client to the tunnel's destination, whichever host the request names.
func (c *Credential) serveIntercepted(client *bufferedConn, scheme string, t tunnel) {
	closed := make(chan struct{})
	watched := &bufferedConn{Conn: client, reader: client.reader, release: sync.OnceFunc(func() { close(closed) })}
	listener := &singleListener{conn: watched, address: client.LocalAddr()}
	if scheme == "https" {
		listener.conn = tls.Server(watched, &tls.Config{Certificates: []tls.Certificate{*t.certificate}, NextProtos: []string{"h2", "http/1.1"}})
	}
	server := &http.Server{ErrorLog: c.server.http.ErrorLog, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		r.URL.Scheme, r.URL.Opaque = scheme, ""
		r.URL.Host = strings.TrimSuffix(t.route.destination.String(), ":"+getDefaultPort(scheme))
		c.forward(w, r, t.route)
	})}
	_ = server.Serve(listener) // returns once it has accepted the connection
	select {
	case <-closed:
	case <-c.ctx.Done():
	}
}

// A singleListener accepts one connection.
type singleListener struct {
	conn    net.Conn
	address net.Addr
}

func (l *singleListener) Accept() (net.Conn, error) {
	conn := l.conn
	if conn == nil {
		return nil, net.ErrClosed
	}
	l.conn = nil
	return conn, nil
}

func (l *singleListener) Close() error   { return nil }
func (l *singleListener) Addr() net.Addr { return l.address }

// ServeDestination serves each of the command's connections to listener as a tunnel to the destination to. It is for
// clients that bypass the proxy for a loopback address. Closing the credential closes listener.
func (c *Credential) ServeDestination(listener net.Listener, to Destination) {
	context.AfterFunc(c.ctx, func() { _ = listener.Close() })
	go c.server.acceptLoop(listener, func(client *bufferedConn) {
		defer client.Close()
		if !c.server.private && !c.ownsConnection(client) {
			return
		}
		if t, err := c.openTunnel(to.String(), false); err == nil {
			c.serveTunnel(client, t)
		}
	})
}
