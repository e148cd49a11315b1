package server

import (
	"context"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"belay/api"
	"belay/internal/audit"
)

// serveTCP passes a request that arrived at endpoint to next if checkRequest allows it.
func (s *Server) serveTCP(endpoint *Endpoint, next http.Handler, w http.ResponseWriter, r *http.Request) {
	if r.TLS != nil && len(r.TLS.VerifiedChains) > 0 {
		subject := audit.Text(r.TLS.PeerCertificates[0].Subject.String())
		r = r.WithContext(context.WithValue(r.Context(), certificateKey{}, subject))
	}
	if denial := endpoint.checkRequest(r); denial != nil {
		s.denyRequest(w, r, "", denial)
		return
	}
	if origin := r.Header.Get("Origin"); slices.Contains(endpoint.allowed.Origins, origin) {
		setCORSHeaders(w.Header(), r, origin)
		if r.Method == http.MethodOptions {
			w.WriteHeader(http.StatusNoContent)
			return
		}
	}
	next.ServeHTTP(w, r)
}

// checkRequest checks the Host and Origin headers and the client certificate. A
// web page can make a browser call any address, and can read the response through
// DNS rebinding, but it cannot choose the Host or Origin that the browser sends.
func (e *Endpoint) checkRequest(r *http.Request) *api.Error {
	origin := r.Header.Get("Origin")
	switch {
	case !e.allowsHost((&url.URL{Host: r.Host}).Hostname()):
		return api.Errorf(api.PolicyDenied, "the Host header %q is not an allowed host", audit.Text(r.Host)).
			Next("If that is the daemon's hostname, the owner can add it with `belay serve --host NAME`.")
	case origin != "" && !isSameOrigin(r, origin) && !slices.Contains(e.allowed.Origins, origin):
		return api.Errorf(api.PolicyDenied, "the Origin header %q is not an allowed origin", audit.Text(origin)).
			Next("The owner can allow it with `belay serve --origin ORIGIN`.")
	case e.tls.config != nil && e.tls.config.ClientCAs != nil && len(r.TLS.VerifiedChains) == 0 && r.URL.Path != healthPath:
		return api.Errorf(api.Unauthenticated, "this daemon needs a client certificate").
			Next("Set BELAY_CLIENT_CERT and BELAY_CLIENT_KEY to a certificate that its client CA signed.")
	}
	return nil
}

// allowsHost accepts any IP address on a non-loopback endpoint, because DNS
// rebinding needs a hostname.
func (e *Endpoint) allowsHost(host string) bool {
	if address, err := netip.ParseAddr(host); err == nil && (!e.isLoopback() || address.IsLoopback()) {
		return true
	}
	matches := func(name string) bool { return strings.EqualFold(name, host) }
	return host != "" && (matches("localhost") || matches(e.hostname) || slices.ContainsFunc(e.allowed.Hosts, matches) ||
		e.tls.config != nil && e.tls.getCertificate(host).Leaf.VerifyHostname(host) == nil)
}

func isSameOrigin(r *http.Request, origin string) bool {
	scheme := "http://"
	if r.TLS != nil {
		scheme = "https://"
	}
	return strings.EqualFold(origin, scheme+r.Host)
}

// setCORSHeaders allows pages from origin to read the response to r.
func setCORSHeaders(header http.Header, r *http.Request, origin string) {
	header.Set("Access-Control-Allow-Origin", origin)
	header.Set("Access-Control-Expose-Headers", "*")
	header.Add("Vary", "Origin")
	if r.Method == http.MethodOptions {
		header.Set("Access-Control-Allow-Methods", "GET, POST, DELETE")
		header.Set("Access-Control-Allow-Headers", r.Header.Get("Access-Control-Request-Headers"))
		header.Set("Access-Control-Max-Age", "600")
	}
}
