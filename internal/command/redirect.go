package command

import (
	"net/netip"
	"sync"

	"belay/internal/sandbox"
	"belay/internal/sandbox/proxy"
)

// A redirector sends a command's connections to some loopback addresses through the proxy. Clients bypass the proxy
// for those: most for localhost, and Go and the JVM for all of them.
type redirector struct {
	guard        *networkGuard
	session      *sandbox.Session
	registration *proxy.Credential

	mu    sync.Mutex // guards ports
	ports map[proxy.Destination]int
}

// redirect is the command's sandbox.Command.Redirect.
func (r *redirector) redirect(address netip.AddrPort) (port int) {
	to, ok := r.findDestination(address)
	if !ok {
		return 0
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.ports[to] == 0 && len(r.ports) < maxRedirects {
		listener, err := r.session.Listen()
		if err != nil {
			return 0 // the connection is direct, and so has no secret
		}
		r.registration.ServeDestination(listener, to)
		r.ports[to] = int(netip.MustParseAddrPort(listener.Addr().String()).Port())
	}
	return r.ports[to]
}

// maxRedirects limits the listeners that one command can make the daemon open.
const maxRedirects = 64

// findDestination returns the name under which address is redirected: it must be granted, and either have a secret or
// be an address that the session's own servers do not normally use.
func (r *redirector) findDestination(address netip.AddrPort) (to proxy.Destination, ok bool) {
	p := r.guard.cmd.Spec.Policy
	hasSecret := func(to proxy.Destination) bool {
		return r.guard.credentials != nil && r.guard.credentials.injector.HasSecretFor(to)
	}
	to = proxy.Destination{Host: address.Addr().String(), Port: int(address.Port())}
	isLocalhost := to.Host == "127.0.0.1" || to.Host == "::1"
	switch {
	case address.String() == r.registration.GitURL().Host:
		return to, false // the proxy itself
	case hasSecret(to):
		return to, p.Network().CheckHost(to.Host, to.Port).Allowed() || p.Network().CheckPort(to.Port).Allowed()
	case !isLocalhost:
		return to, p.Network().CheckHost(to.Host, to.Port).Allowed()
	}
	to.Host = "localhost"
	return to, hasSecret(to) && p.Network().CheckPort(to.Port).Allowed()
}
