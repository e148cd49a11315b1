package proxy

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

func startServer(t *testing.T, private bool) *Server {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	server := Serve(listener, private)
	t.Cleanup(server.Close)
	return server
}

// newSingleHostPolicy allows only host, and denies every non-public address that a name resolves to.
func newSingleHostPolicy(host string) Policy {
	return Policy{
		CheckHost: func(_ context.Context, destination Destination) error {
			if destination.Host != host {
				return fmt.Errorf("%s is not allowed", destination.Host)
			}
			return nil
		},
		CheckAddress: func(_ context.Context, _ Destination, _ netip.Addr, scope Scope) error {
			return fmt.Errorf("the address scope %s is denied", scope)
		},
	}
}

func registerCredential(t *testing.T, server *Server, policy Policy) (*Credential, *url.URL) {
	credential := server.Register(t.Context(), policy)
	t.Cleanup(credential.Close)
	address, err := url.Parse(getenv(credential.Env(), "HTTPS_PROXY"))
	if err != nil {
		t.Fatal(err)
	}
	return credential, address
}

// An origin is a loopback server, with the proxy protocol by which to request it.
type origin struct {
	*httptest.Server
	proxyScheme          string
	connectionEventCount atomic.Int32
}

func forEachProtocol(t *testing.T, test func(*testing.T, *origin)) {
	for _, protocol := range []string{"http", "connect", "socks"} {
		t.Run(protocol, func(t *testing.T) {
			o := &origin{proxyScheme: "http"}
			o.Server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				fmt.Fprint(w, "hello ", r.URL.RawQuery, r.Header.Get("Proxy-Authorization"))
			}))
			o.Config.ConnState = func(net.Conn, http.ConnState) { o.connectionEventCount.Add(1) }
			if protocol == "connect" {
				o.StartTLS()
			} else {
				o.Start()
			}
			if protocol == "socks" {
				o.proxyScheme = "socks5h"
			}
			t.Cleanup(o.Close)
			test(t, o)
		})
	}
}

func (o *origin) get(proxy *url.URL, host string) (string, error) {
	transport := o.Client().Transport.(*http.Transport).Clone()
	defer transport.CloseIdleConnections()
	transport.Proxy = http.ProxyURL(&url.URL{Scheme: o.proxyScheme, User: proxy.User, Host: proxy.Host})
	response, err := (&http.Client{Transport: transport}).Get(strings.Replace(o.URL, "127.0.0.1", host, 1) + "/?a;b")
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		return "", fmt.Errorf("%s: %s", response.Status, body)
	}
	return string(body), err
}

func (o *origin) assertReachable(t *testing.T, proxy *url.URL) {
	t.Helper()
	if body, err := o.get(proxy, "127.0.0.1"); err != nil || body != "hello a;b" {
		t.Fatalf("GET = %q, %v; expected the origin's response", body, err)
	}
}

func (o *origin) assertUnreachable(t *testing.T, proxy *url.URL, host string) {
	t.Helper()
	if body, err := o.get(proxy, host); err == nil || o.connectionEventCount.Load() > 0 {
		t.Fatalf("GET = %q, %v after %d connection events; expected a denial", body, err, o.connectionEventCount.Load())
	}
}

func TestEachCommandHasItsOwnPolicy(t *testing.T) {
	forEachProtocol(t, func(t *testing.T, o *origin) {
		server := startServer(t, true)
		_, denying := registerCredential(t, server, newSingleHostPolicy("pkg.example"))
		_, allowing := registerCredential(t, server, newSingleHostPolicy("127.0.0.1"))
		o.assertUnreachable(t, denying, "127.0.0.1")
		o.assertReachable(t, allowing)
	})
}

func TestAllowedNameDoesNotAllowLoopback(t *testing.T) {
	forEachProtocol(t, func(t *testing.T, o *origin) {
		_, proxy := registerCredential(t, startServer(t, false), newSingleHostPolicy("localhost"))
		o.assertUnreachable(t, proxy, "localhost")
	})
}

func TestPasswordIsNeededUnlessTheListenerIsPrivate(t *testing.T) {
	forEachProtocol(t, func(t *testing.T, o *origin) {
		_, shared := registerCredential(t, startServer(t, false), newSingleHostPolicy("127.0.0.1"))
		o.assertUnreachable(t, &url.URL{Host: shared.Host}, "127.0.0.1")
		_, private := registerCredential(t, startServer(t, true), newSingleHostPolicy("127.0.0.1"))
		o.assertUnreachable(t, &url.URL{Host: private.Host, User: url.UserPassword("belay", "wrong")}, "127.0.0.1")
		o.assertReachable(t, &url.URL{Host: private.Host})
	})
}

func TestClosedCredentialIsRejected(t *testing.T) {
	forEachProtocol(t, func(t *testing.T, o *origin) {
		credential, proxy := registerCredential(t, startServer(t, true), newSingleHostPolicy("127.0.0.1"))
		credential.Close()
		o.assertUnreachable(t, proxy, "127.0.0.1")
	})
}

func TestConnectionBlocksUntilPolicyDecision(t *testing.T) {
	forEachProtocol(t, func(t *testing.T, o *origin) {
		requests, decisions := make(chan Destination), make(chan error)
		_, proxy := registerCredential(t, startServer(t, false), Policy{CheckHost: func(_ context.Context, destination Destination) error {
			requests <- destination
			return <-decisions
		}})
		go func() {
			if destination := <-requests; destination.String() != o.Listener.Addr().String() || o.connectionEventCount.Load() > 0 {
				decisions <- errors.New("the host was checked after dialing, or for a different destination")
			}
			close(decisions)
		}()
		o.assertReachable(t, proxy)
	})
}

func TestConnectsThroughUpstreamProxy(t *testing.T) {
	for _, scheme := range []string{"http", "socks5"} {
		t.Run(scheme, func(t *testing.T) {
			forEachProtocol(t, func(t *testing.T, o *origin) {
				var usedUpstream atomic.Bool
				_, upstream := registerCredential(t, startServer(t, false), Policy{CheckHost: func(context.Context, Destination) error {
					usedUpstream.Store(true)
					return nil
				}})
				upstream.Scheme = scheme
				// The user's proxy settings never apply to loopback addresses, and tests dial no others.
				server := startServer(t, false)
				server.findUpstream = func([]string, string, Destination) (*url.URL, error) { return upstream, nil }
				_, proxy := registerCredential(t, server, newSingleHostPolicy("127.0.0.1"))
				o.assertReachable(t, proxy)
				if !usedUpstream.Load() {
					t.Error("the connection bypassed the upstream proxy")
				}
			})
		})
	}
}

func TestTunnelForwardsEarlyBytesAndHalfClose(t *testing.T) {
	echo, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer echo.Close()
	go func() {
		if conn, err := echo.Accept(); err == nil {
			all, _ := io.ReadAll(conn)
			_, _ = conn.Write(bytes.ToUpper(all))
			_ = conn.Close()
		}
	}()
	_, proxy := registerCredential(t, startServer(t, true), newSingleHostPolicy("127.0.0.1"))
	conn, err := net.Dial("tcp", proxy.Host)
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	fmt.Fprintf(conn, "CONNECT %s HTTP/1.1\r\nHost: %[1]s\r\n\r\nearly", echo.Addr())
	_ = closeWrite(conn)
	if actual, _ := io.ReadAll(conn); !bytes.HasSuffix(actual, []byte("\r\n\r\nEARLY")) {
		t.Errorf("response = %q, expected the suffix EARLY", actual)
	}
}

func FuzzSOCKSRequest(f *testing.F) {
	f.Add([]byte("\x05\x01\x00\x03\x0bpkg.example\x01\xbb"))
	f.Add([]byte("\x05\x01\x00\x01\x01\x02\x03\x04\x00\x50"))
	f.Fuzz(func(t *testing.T, data []byte) {
		address, _ := (&socksClient{conn: bytes.NewBuffer(data)}).readRequest()
		if destination, err := parseDestination(address); err == nil {
			if reparsed, err := parseDestination(destination.String()); err != nil || reparsed != destination {
				t.Errorf("parseDestination(%v) = %v, %v; expected the same destination", destination, reparsed, err)
			}
		}
	})
}

func TestResponseCanStartBeforeTheRequestEnds(t *testing.T) {
	echo := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		controller := http.NewResponseController(w)
		_ = errors.Join(controller.EnableFullDuplex(), controller.Flush())
		_, _ = io.Copy(w, r.Body)
	}))
	defer echo.Close()
	_, proxy := registerCredential(t, startServer(t, true), newSingleHostPolicy("127.0.0.1"))
	body, bodyWriter := io.Pipe()
	defer bodyWriter.Close()
	// Without full duplex, the proxy waits for the end of the body before it responds.
	defer time.AfterFunc(time.Minute, func() { _ = bodyWriter.Close() }).Stop()
	response, err := (&http.Client{Transport: &http.Transport{Proxy: http.ProxyURL(proxy)}}).Post(echo.URL, "", body)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	fmt.Fprint(bodyWriter, "late")
	_ = bodyWriter.Close()
	if actual, err := io.ReadAll(response.Body); string(actual) != "late" || err != nil {
		t.Errorf("response = %q, %v; expected the request's body", actual, err)
	}
}

func TestRejectionReachesAClientThatSendsDataEarly(t *testing.T) {
	_, proxy := registerCredential(t, startServer(t, true), newSingleHostPolicy("pkg.example"))
	for name, test := range map[string]struct{ request, expectedResponse string }{
		"denied host":    {"CONNECT 127.0.0.1:1 HTTP/1.0\r\n\r\n", "127.0.0.1 is not allowed"},
		"wrong password": {"CONNECT 127.0.0.1:1 HTTP/1.0\r\nProxy-Authorization: Basic YTpi\r\n\r\n", "authentication required"},
		"socks":          {"\x05\x01\x00\x05\x01\x00\x01\x7f\x00\x00\x01\x00\x01", "\x05\x00\x05\x02"},
	} {
		t.Run(name, func(t *testing.T) {
			conn, err := net.Dial("tcp", proxy.Host)
			if err != nil {
				t.Fatal(err)
			}
			defer conn.Close()
			// The early data exceeds the proxy's read buffer.
			_, writeErr := io.WriteString(conn, test.request+strings.Repeat("x", 32<<10))
			response, readErr := io.ReadAll(conn)
			if err := errors.Join(writeErr, readErr); err != nil || !strings.Contains(string(response), test.expectedResponse) {
				t.Fatalf("response = %q, %v; expected %q and EOF", response, err, test.expectedResponse)
			}
		})
	}
}
