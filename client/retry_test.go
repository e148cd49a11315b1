package client

import (
	"net"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"belay/api"
)

func TestCallIsRetriedAfterConnectionReset(t *testing.T) {
	var attempts atomic.Int32
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/proto")
	}))
	server.Config.Protocols = new(http.Protocols)
	server.Config.Protocols.SetHTTP1(true)
	server.Config.Protocols.SetUnencryptedHTTP2(true)
	server.Config.ConnState = func(conn net.Conn, state http.ConnState) {
		if state == http.StateActive && attempts.Add(1) == 1 {
			_ = conn.(*net.TCPConn).SetLinger(0)
			_ = conn.Close()
		}
	}
	server.Start()
	defer server.Close()
	c, err := New(Options{Server: server.URL, Token: "any"})
	if err != nil {
		t.Fatal(err)
	}
	defer c.Close()
	if _, err := c.StatFile(t.Context(), &api.StatFileRequest{Path: "f"}); err != nil || attempts.Load() < 2 {
		t.Errorf("StatFile made %d attempts and returned %v; expected at least 2 attempts and no error", attempts.Load(), err)
	}
}
