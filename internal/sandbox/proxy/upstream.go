package proxy

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/net/http/httpproxy"
	socks "golang.org/x/net/proxy"
)

// findUpstream returns the proxy that a program with the environment env would use for destination, or nil.
func findUpstream(env []string, scheme string, destination Destination) (*url.URL, error) {
	getSetting := func(name string) string { return cmp.Or(getenv(env, name), getenv(env, strings.ToLower(name))) }
	config := httpproxy.Config{
		HTTPProxy:  cmp.Or(getSetting("HTTP_PROXY"), getSetting("ALL_PROXY")),
		HTTPSProxy: cmp.Or(getSetting("HTTPS_PROXY"), getSetting("ALL_PROXY")),
		NoProxy:    getSetting("NO_PROXY"),
	}
	return config.ProxyFunc()(&url.URL{Scheme: scheme, Host: destination.String()})
}

func getenv(env []string, name string) string {
	for _, entry := range slices.Backward(env) {
		if value, ok := strings.CutPrefix(entry, name+"="); ok {
			return value
		}
	}
	return ""
}

// dialThroughUpstream opens a tunnel to the destination through the upstream proxy.
func (r *route) dialThroughUpstream(ctx context.Context) (conn net.Conn, err error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	switch r.upstream.Scheme {
	case "http":
		conn, err = r.dial(ctx, formatHostPort(r.upstream))
	case "https":
		conn, err = new(tls.Dialer).DialContext(ctx, "tcp", formatHostPort(r.upstream))
	default:
		dialer, err := socks.FromURL(r.upstream, socks.Direct)
		if err != nil {
			return nil, err
		}
		return dialer.(socks.ContextDialer).DialContext(ctx, "tcp", r.destination.String())
	}
	if err != nil {
		return nil, fmt.Errorf("connect through the upstream proxy: %w", err)
	}
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	tunnel := newBufferedConn(conn)
	if err := r.requestTunnel(tunnel); err != nil {
		return nil, errors.Join(fmt.Errorf("connect through the upstream proxy: %w", err), conn.Close())
	}
	return tunnel, nil
}

func (r *route) requestTunnel(conn *bufferedConn) error {
	request := &http.Request{Method: http.MethodConnect, URL: &url.URL{Host: r.destination.String()}, Header: http.Header{}}
	if user := r.upstream.User; user != nil {
		password, _ := user.Password()
		request.SetBasicAuth(user.Username(), password)
		request.Header = http.Header{"Proxy-Authorization": request.Header["Authorization"]}
	}
	if err := request.Write(conn); err != nil {
		return err
	}
	response, err := http.ReadResponse(conn.reader, request) //nolint:bodyclose // the bytes after the header belong to the tunnel
	if err != nil {
		return err
	}
	if response.StatusCode/100 != 2 {
		return errors.New(response.Status)
	}
	return nil
}
