package proxy

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strconv"
	"strings"
	"syscall"
	"time"
)

const dialTimeout = 30 * time.Second

// A Policy decides where one command may connect. An error denies the connection, and the command receives its text.
type Policy struct {
	// CheckHost authorizes a destination as the command names it. The connection blocks until it returns.
	CheckHost func(ctx context.Context, destination Destination) error
	// CheckAddress authorizes each non-Public address that an allowed name resolves to.
	CheckAddress func(ctx context.Context, destination Destination, address netip.Addr, scope Scope) error
	// Env returns the user's environment, whose proxy settings select the upstream proxy. It may be nil.
	Env func() []string
	// OwnsConnection reports whether the command has the client's end of a connection. It may be nil.
	OwnsConnection func(client, server netip.AddrPort) bool
	// Interceptor may be nil.
	Interceptor Interceptor
	// Handler serves the requests that are addressed to the proxy itself. It may be nil.
	Handler http.Handler
}

// A Destination is a port and a host, which is a lower-case name or a canonical IP address.
type Destination struct {
	Host string
	Port int
}

func (d Destination) String() string { return net.JoinHostPort(d.Host, strconv.Itoa(d.Port)) }

// IsLocal reports whether Host is "localhost" or a loopback address.
func (d Destination) IsLocal() bool {
	address, _ := netip.ParseAddr(d.Host)
	return d.Host == "localhost" || address.IsLoopback()
}

// parseDestination parses host:port strictly, because the result is displayed in approval requests.
func parseDestination(address string) (Destination, error) {
	host, portText, _ := net.SplitHostPort(address) // on error both are empty, which is rejected below
	port, err := strconv.ParseUint(portText, 10, 16)
	if ip, ipErr := netip.ParseAddr(host); ipErr == nil && ip.Zone() == "" {
		host = ip.Unmap().String()
	} else if host = strings.TrimSuffix(host, "."); isHostName(host) {
		host = strings.ToLower(host)
	} else {
		host = ""
	}
	if err != nil || port == 0 || host == "" {
		return Destination{}, fmt.Errorf("%q is not a valid host:port", address)
	}
	return Destination{host, int(port)}, nil
}

func isHostName(host string) bool {
	const labelCharacters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_"
	for label := range strings.SplitSeq(host, ".") {
		if label == "" || label[0] == '-' || strings.Trim(label, labelCharacters) != "" {
			return false
		}
	}
	return len(host) <= 253
}

// A deniedError is an error from the policy, as opposed to a network error.
type deniedError struct{ error }

// A route is a destination that Policy.CheckHost has allowed, and the upstream proxy for it.
type route struct {
	credential  *Credential
	destination Destination
	upstream    *url.URL // the user's proxy, or nil for a direct connection
}

func (c *Credential) newRoute(scheme, address string) (*route, error) {
	destination, err := parseDestination(address)
	if err != nil {
		return nil, deniedError{err}
	}
	if err := c.policy.CheckHost(c.ctx, destination); err != nil {
		return nil, deniedError{err}
	}
	r := &route{credential: c, destination: destination}
	var env []string
	if c.policy.Env != nil {
		env = c.policy.Env()
	}
	if r.upstream, err = c.server.findUpstream(env, scheme, destination); err != nil || r.upstream == nil {
		return r, err
	}
	// The upstream proxy resolves the name itself, and local resolution often fails. Authorize any local results.
	addresses, _ := resolveHost(c.ctx, destination.Host)
	for _, address := range addresses {
		if err := r.authorizeAddress(address); err != nil {
			return nil, err
		}
	}
	return r, nil
}

func resolveHost(ctx context.Context, host string) ([]netip.Addr, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	return net.DefaultResolver.LookupNetIP(ctx, "ip", host)
}

// authorizeAddress applies Policy.CheckAddress, unless address is public or CheckHost allowed it as a literal.
func (r *route) authorizeAddress(address netip.Addr) error {
	address = address.Unmap()
	scope := classifyAddress(address, listLocalAddresses())
	if scope == Public || address.String() == r.destination.Host {
		return nil
	}
	if err := r.credential.policy.CheckAddress(r.credential.ctx, r.destination, address, scope); err != nil {
		return deniedError{err}
	}
	return nil
}

// dial connects to address, the route's first hop: the upstream proxy or the destination.
func (r *route) dial(ctx context.Context, address string) (net.Conn, error) {
	dialer := net.Dialer{Timeout: dialTimeout}
	if r.upstream == nil {
		dialer.Control = func(_, resolved string, _ syscall.RawConn) error {
			target, err := netip.ParseAddrPort(resolved)
			if err != nil {
				return err
			}
			return r.authorizeAddress(target.Addr())
		}
	}
	return dialer.DialContext(ctx, "tcp", address)
}

// connect opens a connection to the destination.
func (r *route) connect(ctx context.Context) (net.Conn, error) {
	if r.upstream != nil {
		return r.dialThroughUpstream(ctx)
	}
	return r.dial(ctx, r.destination.String())
}
