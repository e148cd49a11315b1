package execserver

import (
	"bufio"
	"context"
	"crypto/rand"
	"crypto/subtle"
	"errors"
	"io"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/coder/websocket"

	"belay/internal/text"
)

// maxMessageBytes allows a file of the maximum size in base64.
const maxMessageBytes = 2 * text.MaxFileBytes

// A Transport transfers one JSON-RPC message at a time. Send is safe for concurrent use.
type Transport interface {
	// Receive returns io.EOF when the peer has closed the connection.
	Receive(ctx context.Context) ([]byte, error)
	Send(ctx context.Context, message []byte) error
}

type lineTransport struct {
	lines *bufio.Scanner

	mu     sync.Mutex // guards writer
	writer io.Writer
}

// NewLineTransport returns a transport with one message on each line, as Codex uses for standard I/O.
func NewLineTransport(reader io.Reader, writer io.Writer) Transport {
	lines := bufio.NewScanner(reader)
	lines.Buffer(nil, maxMessageBytes)
	return &lineTransport{lines: lines, writer: writer}
}

func (t *lineTransport) Receive(context.Context) ([]byte, error) {
	if t.lines.Scan() {
		return t.lines.Bytes(), nil
	}
	if err := t.lines.Err(); err != nil {
		return nil, err
	}
	return nil, io.EOF
}

func (t *lineTransport) Send(_ context.Context, message []byte) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	_, err := t.writer.Write(append(message, '\n'))
	return err
}

type webSocketTransport struct{ conn *websocket.Conn }

func newWebSocketTransport(conn *websocket.Conn) Transport {
	conn.SetReadLimit(maxMessageBytes)
	return webSocketTransport{conn}
}

func (t webSocketTransport) Receive(ctx context.Context) ([]byte, error) {
	_, message, err := t.conn.Read(ctx)
	if websocket.CloseStatus(err) != -1 {
		return nil, io.EOF
	}
	return message, err
}

func (t webSocketTransport) Send(ctx context.Context, message []byte) error {
	return t.conn.Write(ctx, websocket.MessageText, message)
}

// A Listener serves the protocol over WebSocket on the loopback interface.
//
// A peer can start unconfined MCP servers, so it must prove that it is Codex. The URL contains a secret, because
// Codex sends no credential to a server that a variable names. In addition, a second connection is rejected while
// one is open, and Codex's is open whenever a command of the model runs.
type Listener struct {
	// URL is the value for CODEX_EXEC_SERVER_URL.
	URL string

	secretPath string
	options    Options
	server     *http.Server
	cancel     context.CancelFunc
	// connected is locked while a connection is served.
	connected sync.Mutex
}

// Listen starts a listener on a free port.
func Listen(ctx context.Context, options Options) (*Listener, error) {
	socket, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(ctx)
	l := &Listener{secretPath: "/" + rand.Text(), options: options, cancel: cancel}
	l.URL = "ws://" + socket.Addr().String() + l.secretPath
	l.server = &http.Server{
		Handler:           http.HandlerFunc(l.serveConnection),
		BaseContext:       func(net.Listener) context.Context { return ctx },
		ReadHeaderTimeout: 10 * time.Second,
	}
	go func() { _ = l.server.Serve(socket) }() // returns when Close is called
	return l, nil
}

func (l *Listener) serveConnection(w http.ResponseWriter, r *http.Request) {
	if subtle.ConstantTimeCompare([]byte(r.URL.Path), []byte(l.secretPath)) != 1 {
		http.Error(w, "the URL's secret is incorrect", http.StatusForbidden)
		return
	}
	if !l.connected.TryLock() {
		http.Error(w, "another client is connected", http.StatusConflict)
		return
	}
	defer l.connected.Unlock()
	conn, err := websocket.Accept(w, r, nil) // rejects cross-origin requests
	if err != nil {
		return
	}
	_ = Serve(r.Context(), newWebSocketTransport(conn), l.options) // Codex reports the disconnection
	_ = conn.CloseNow()
}

// Close stops the listener, and waits until the processes of its connection have been stopped.
func (l *Listener) Close() error {
	err := l.server.Close()
	l.cancel()
	l.connected.Lock() // never unlocked: no connection may follow
	return err
}

// Relay copies messages between transport and the [Listener] at url, until either side closes.
func Relay(ctx context.Context, transport Transport, url string) error {
	direct := &http.Client{Transport: new(http.Transport)} // the secret must not reach a proxy
	conn, _, err := websocket.Dial(ctx, url, &websocket.DialOptions{HTTPClient: direct})
	if err != nil {
		return err
	}
	defer func() { _ = conn.CloseNow() }()
	listener := newWebSocketTransport(conn)
	results := make(chan error, 2)
	go func() { results <- copyMessages(ctx, listener, transport) }()
	go func() { results <- copyMessages(ctx, transport, listener) }()
	return <-results
}

func copyMessages(ctx context.Context, destination, source Transport) error {
	for {
		message, err := source.Receive(ctx)
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if err := destination.Send(ctx, message); err != nil {
			return err
		}
	}
}
