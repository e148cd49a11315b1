// Package proxy implements the sandbox's egress proxy: one port that serves HTTP, CONNECT and SOCKS5.
//
// Every connection belongs to one command and is subject to its policy. A host name is authorized before it is
// resolved, because a DNS query can itself exfiltrate data. Each address is authorized immediately before it is dialed,
// so DNS rebinding cannot reach an address that the policy denies.
package proxy

import (
	"bufio"
	"context"
	"crypto/rand"
	"crypto/subtle"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"sync"
	"time"
)

const (
	// handshakeTimeout limits the time for a client to send its destination.
	handshakeTimeout = 30 * time.Second
	// drainTimeout limits the time for a rejected client to close its connection.
	drainTimeout = 5 * time.Second
	// maxConnections limits the daemon's descriptors that one session can use. Further connections wait.
	maxConnections = 512
	// gitUser is the user name in [Credential.GitURL].
	gitUser = "git"
)

// A Server is the proxy of one session.
type Server struct {
	listener     net.Listener
	private      bool
	slots        chan struct{} // has an element for each open connection
	http         *http.Server
	findUpstream func(env []string, scheme string, to Destination) (*url.URL, error)

	mu          sync.Mutex    // guards credentials
	credentials []*Credential // oldest first
}

// Serve starts a proxy on listener. Closing the proxy closes listener.
//
// Clients authenticate with the password in their command's environment. One with no password, such as a JVM, is
// identified by Policy.OwnsConnection. Set private if only the session's commands can connect to listener; an
// unidentified client then uses the newest credential.
func Serve(listener net.Listener, private bool) *Server {
	s := &Server{listener: listener, private: private, slots: make(chan struct{}, maxConnections), findUpstream: findUpstream}
	s.http = &http.Server{
		Handler:           http.HandlerFunc(s.serveHTTP),
		ReadHeaderTimeout: handshakeTimeout,
		ConnContext: func(ctx context.Context, conn net.Conn) context.Context {
			return context.WithValue(ctx, connKey{}, conn)
		},
		ErrorLog: log.New(io.Discard, "", 0), // a command's malformed requests are not daemon errors
	}
	demux := &demuxListener{Listener: s.listener, httpConns: make(chan net.Conn), closed: make(chan struct{})}
	go func() {
		defer close(demux.closed)
		s.acceptLoop(listener, func(conn *bufferedConn) { demux.dispatch(conn, s.serveSOCKS) })
	}()
	go func() { _ = s.http.Serve(demux) }() // returns when the listener is closed
	return s
}

// Close stops listening. Established tunnels end when their credentials are closed.
func (s *Server) Close() {
	_ = s.listener.Close()
	_ = s.http.Close() // its only error is from closing the listener again
}

// A Credential authorizes one command to use the proxy until it is closed.
type Credential struct {
	server       *Server
	policy       Policy
	password     string
	ctx          context.Context
	cancel       context.CancelFunc
	getForwarder func() http.Handler
}

// Register returns a Credential whose connections are subject to policy, which receives contexts derived from ctx.
func (s *Server) Register(ctx context.Context, policy Policy) *Credential {
	c := &Credential{server: s, policy: policy, password: rand.Text()}
	c.ctx, c.cancel = context.WithCancel(ctx)
	c.getForwarder = sync.OnceValue(c.newForwarder)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.credentials = append(s.credentials, c)
	return c
}

// Env returns the variables that route a command's connections, except those to the session's loopback, through the
// proxy. ALL_PROXY is an HTTP URL too: several libraries fail at startup on a SOCKS URL without an optional module.
func (c *Credential) Env() []string {
	const noProxy = "localhost,127.0.0.1,::1,0.0.0.0,.localhost"
	proxyURL := c.formatURL("belay").String()
	return []string{
		"HTTP_PROXY=" + proxyURL, "HTTPS_PROXY=" + proxyURL, "ALL_PROXY=" + proxyURL, "NO_PROXY=" + noProxy,
		"http_proxy=" + proxyURL, "https_proxy=" + proxyURL, "all_proxy=" + proxyURL, "no_proxy=" + noProxy,
		"NODE_USE_ENV_PROXY=1", // for fetch and the http module
	}
}

// GitURL returns the proxy's URL with a user name that identifies the client as Git to the Interceptor.
func (c *Credential) GitURL() *url.URL { return c.formatURL(gitUser) }

func (c *Credential) formatURL(user string) *url.URL {
	return &url.URL{Scheme: "http", User: url.UserPassword(user, c.password), Host: c.server.listener.Addr().String()}
}

// Close closes the command's connections and rejects new ones.
func (c *Credential) Close() {
	c.cancel()
	s := c.server
	s.mu.Lock()
	defer s.mu.Unlock()
	s.credentials = slices.DeleteFunc(s.credentials, func(other *Credential) bool { return other == c })
}

// findCredential returns the credential of the client that sent password, which may be empty, on conn, or nil.
func (s *Server) findCredential(password string, conn net.Conn) *Credential {
	s.mu.Lock()
	credentials := slices.Clone(s.credentials)
	s.mu.Unlock()
	for _, c := range credentials {
		if password == "" && c.ownsConnection(conn) || subtle.ConstantTimeCompare([]byte(password), []byte(c.password)) == 1 {
			return c
		}
	}
	if password == "" && s.private && len(credentials) > 0 {
		return credentials[len(credentials)-1]
	}
	return nil
}

func (c *Credential) ownsConnection(conn net.Conn) bool {
	client, _ := netip.ParseAddrPort(conn.RemoteAddr().String()) // no command owns the zero value
	server, _ := netip.ParseAddrPort(conn.LocalAddr().String())
	return c.policy.OwnsConnection != nil && c.policy.OwnsConnection(client, server)
}

// A demuxListener distinguishes SOCKS from HTTP by a connection's first byte. Accept returns the HTTP connections.
type demuxListener struct {
	net.Listener
	httpConns chan net.Conn
	closed    chan struct{}
}

// acceptLoop calls serve in a new goroutine for each connection, until listener is closed.
func (s *Server) acceptLoop(listener net.Listener, serve func(*bufferedConn)) {
	for {
		conn, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil { // usually EMFILE, which is temporary
			time.Sleep(100 * time.Millisecond)
			continue
		}
		s.slots <- struct{}{}
		client := newBufferedConn(conn)
		client.release = sync.OnceFunc(func() { <-s.slots })
		go serve(client)
	}
}

func (s *demuxListener) dispatch(conn *bufferedConn, serveSOCKS func(*bufferedConn)) {
	_ = conn.SetReadDeadline(time.Now().Add(handshakeTimeout))
	first, err := conn.reader.Peek(1)
	if err == nil && first[0] == socksVersion {
		serveSOCKS(conn)
	} else if err == nil {
		select {
		case s.httpConns <- conn:
			return
		case <-s.closed:
		}
	}
	closeAfterDrain(conn)
}

func (s *demuxListener) Accept() (net.Conn, error) {
	select {
	case conn := <-s.httpConns:
		return conn, nil
	case <-s.closed:
		return nil, net.ErrClosed
	}
}

// A bufferedConn is a connection that supports peeking through reader.
type bufferedConn struct {
	net.Conn
	reader  *bufio.Reader
	release func() // called on Close
}

func newBufferedConn(conn net.Conn) *bufferedConn {
	return &bufferedConn{Conn: conn, reader: bufio.NewReader(conn), release: func() {}}
}

func (c *bufferedConn) Close() error {
	c.release()
	return c.Conn.Close()
}

func (c *bufferedConn) Read(data []byte) (int, error) { return c.reader.Read(data) }

// CloseWrite half-closes the connection, or closes it if it does not support half-close.
func (c *bufferedConn) CloseWrite() error { return closeWrite(c.Conn) }

func closeWrite(conn net.Conn) error {
	if half, ok := conn.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return conn.Close()
}

// closeAfterDrain discards the client's input until it disconnects, and closes conn. Closing a socket with unread
// input sends a reset, which can destroy a response that the client has yet to read (RFC 9112, section 9.6).
func closeAfterDrain(conn net.Conn) {
	_ = closeWrite(conn) // after an error, the read fails too
	_ = conn.SetReadDeadline(time.Now().Add(drainTimeout))
	_, _ = io.Copy(io.Discard, conn)
	_ = conn.Close()
}

// runTunnel copies between client and remote until both directions reach EOF or the credential is closed.
func (c *Credential) runTunnel(client, remote net.Conn) {
	closeBoth := func() {
		_ = client.Close()
		_ = remote.Close()
	}
	defer closeBoth()
	defer context.AfterFunc(c.ctx, closeBoth)()
	relay := func(to, from net.Conn) {
		if _, err := io.Copy(to, from); err != nil || closeWrite(to) != nil {
			closeBoth()
		}
	}
	var group sync.WaitGroup
	group.Go(func() { relay(remote, client) })
	relay(client, remote)
	group.Wait()
}
