package server

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"strings"

	"belay/api"
	"belay/internal/audit"
	"belay/internal/auth"
	"belay/internal/call"
)

// certificateKey is the context key of the verified client certificate's subject.
type certificateKey struct{}

func getPeer(r *http.Request) call.Peer {
	if _, isUnix := r.Context().Value(http.LocalAddrContextKey).(*net.UnixAddr); isUnix {
		return call.Peer{Socket: true, Loopback: true}
	}
	address, _ := netip.ParseAddrPort(r.RemoteAddr)
	return call.Peer{Loopback: address.Addr().IsLoopback(), Address: r.RemoteAddr}
}

// RecordPeer sets the peer's address and certificate subject in record.
func RecordPeer(ctx context.Context, record *api.AuditRecord, peer call.Peer) {
	record.Peer = cmp.Or(peer.Address, "local")
	record.Certificate, _ = ctx.Value(certificateKey{}).(string)
}

// A Header is the header of an RPC or of a plain HTTP request.
type Header interface{ Get(name string) string }

// ParseBearerToken returns the token in the Authorization header, or "".
func ParseBearerToken(header Header) string {
	scheme, token, _ := strings.Cut(header.Get(api.HeaderAuthorization), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return ""
	}
	return strings.TrimSpace(token)
}

// AuthenticatePeer returns the client that the bearer token identifies. For a
// TCP peer with an unknown token, it creates a pairing request.
func AuthenticatePeer(authenticator *auth.Authenticator, header Header, peer call.Peer) (*auth.Client, error) {
	client, err := authenticator.Authenticate(ParseBearerToken(header))
	switch {
	case !errors.Is(err, auth.ErrUnknownToken):
		return client, err
	case peer.Socket:
		return nil, api.Errorf(api.Unauthenticated, "%v", err)
	}
	host, _, _ := net.SplitHostPort(peer.Address)
	id, isNew := authenticator.RequestPairing(&api.Pairing{
		Name:               audit.Text(header.Get(api.HeaderClientName)),
		Kind:               audit.Text(cmp.Or(header.Get(api.HeaderClientKind), "unknown")),
		Mac:                audit.Text(header.Get(api.HeaderClientMAC)),
		HardwareId:         audit.Text(header.Get(api.HeaderHardwareID)),
		BrowserFingerprint: audit.Text(header.Get(api.HeaderBrowserFingerprint)),
		Peer:               host,
	})
	if isNew {
		slog.Info("pairing request from an unknown client", "id", id, "peer", host)
	}
	denial := api.Errorf(api.Unauthenticated, "%v; this client is pending as %s", err, id).
		Next("Ask the owner to run `belay pair approve %s`, and send the token that it prints as `authorization: Bearer TOKEN`. `belay token` prints the owner's token.", id)
	denial.PairingId = &id
	return nil, denial
}

// requireToken authenticates requests to a handler that the interceptors do not cover.
func (s *Server) requireToken(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch client, err := AuthenticatePeer(s.options.Authenticator, r.Header, getPeer(r)); {
		case err == nil:
			next.ServeHTTP(w, r)
		case client != nil:
			s.denyRequest(w, r, client.ID, api.AsError(err))
		default:
			s.denyRequest(w, r, "", api.AsError(err))
		}
	})
}
