package client

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"sync"

	"belay/api"
	"belay/internal/state"
)

const localURL = "http://localhost"

// localTransport is the transport to this user's daemon. It does I/O on the caller's goroutine, whereas
// http.Transport wakes two others per call, and it stores the owner's token with each connection.
type localTransport struct {
	stateDir  string
	binary    string
	autoStart bool

	mu   sync.Mutex // guards idle
	idle []*connection
}

type connection struct {
	net.Conn

	reader *bufio.Reader
	writer *bufio.Writer
	token  string
}

func (l *localTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	conn, err := l.connect(request.Context())
	if err != nil {
		return nil, err
	}
	if request.Header.Get(api.HeaderAuthorization) == "" {
		request.Header.Set(api.HeaderAuthorization, "Bearer "+conn.token)
	}
	stopCancel := context.AfterFunc(request.Context(), func() { _ = conn.Close() })
	// The daemon may reject a request without reading it, so read the response even if the write failed.
	sent := request.Write(conn.writer) == nil && conn.writer.Flush() == nil
	response, err := http.ReadResponse(conn.reader, request)
	if err != nil {
		stopCancel()
		l.CloseIdleConnections() // they are connected to the same failed daemon
		return nil, errors.Join(err, conn.Close(), request.Context().Err())
	}
	response.Body = &responseBody{Reader: response.Body, release: func(reachedEOF bool) {
		if stopCancel() && reachedEOF && sent && !response.Close {
			l.mu.Lock()
			defer l.mu.Unlock()
			l.idle = append(l.idle, conn)
			return
		}
		_ = conn.Close()
	}}
	return response, nil
}

func (l *localTransport) connect(ctx context.Context) (*connection, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if n := len(l.idle); n > 0 {
		conn := l.idle[n-1]
		l.idle = l.idle[:n-1]
		return conn, nil
	}
	conn, err := state.Dial(ctx, l.stateDir)
	if err != nil && l.autoStart {
		if err = startDaemon(ctx, l.binary, l.stateDir); err == nil {
			conn, err = state.Dial(ctx, l.stateDir)
		}
	}
	if err != nil {
		return nil, err
	}
	token, err := state.ReadToken(l.stateDir)
	if err != nil {
		_ = conn.Close()
		return nil, api.Errorf(api.Unauthenticated, "cannot read the owner's token: %v", err).Next("Run `belay stop`, or terminate the daemon's process; the next daemon generates a new token.")
	}
	return &connection{conn, bufio.NewReaderSize(conn, 32<<10), bufio.NewWriterSize(conn, 32<<10), token}, nil
}

func (l *localTransport) CloseIdleConnections() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, conn := range l.idle {
		_ = conn.Close()
	}
	l.idle = nil
}

// A responseBody releases its connection on the first read error, EOF or Close.
type responseBody struct {
	io.Reader

	once    sync.Once
	release func(reachedEOF bool)
}

func (b *responseBody) Read(p []byte) (int, error) {
	n, err := b.Reader.Read(p)
	if err != nil {
		b.once.Do(func() { b.release(errors.Is(err, io.EOF)) })
	}
	return n, err
}

func (b *responseBody) Close() error {
	b.once.Do(func() { b.release(false) })
	return nil
}
