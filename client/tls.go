package client

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net/netip"
	"net/url"

	"connectrpc.com/connect/v2"

	"belay/api"
	"belay/internal/auth"
)

// buildTLSConfig returns the TLS configuration for server. Unless the options set root CAs, a token that
// contains a pin makes the client trust only the pinned certificate.
func (o Options) buildTLSConfig(server *url.URL) (config *tls.Config, err error) {
	if server.Scheme == "http" {
		if address, _ := netip.ParseAddr(server.Hostname()); o.Token != "" && !address.IsLoopback() && server.Hostname() != "localhost" {
			return nil, api.Errorf(api.InvalidArgument, "the token would be sent to %s without TLS", server.Host).Next("Use an https URL.")
		}
		return nil, nil
	}
	config = o.TLS.Clone()
	if config == nil {
		config = new(tls.Config)
	}
	if o.CACert != "" {
		if config.RootCAs, err = auth.LoadCertPool(o.CACert); err != nil {
			return nil, api.Errorf(api.InvalidArgument, "cannot read the CA's certificate: %v", err)
		}
	}
	if o.ClientCert != "" || o.ClientKey != "" {
		pair, err := tls.LoadX509KeyPair(o.ClientCert, o.ClientKey)
		if err != nil {
			return nil, api.Errorf(api.InvalidArgument, "cannot read the client's certificate and key: %v", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	if pin := api.PinOf(o.Token); pin != "" && config.RootCAs == nil {
		config.InsecureSkipVerify = true // the pin replaces hostname and chain verification
		config.VerifyConnection = func(state tls.ConnectionState) error { return checkPin(pin, state.PeerCertificates) }
	}
	return config, nil
}

func checkPin(pin string, presented []*x509.Certificate) error {
	if api.Pin(presented[0].RawSubjectPublicKeyInfo) != pin {
		return &tls.CertificateVerificationError{UnverifiedCertificates: presented, Err: errors.New("the server's public key does not match the token's pin")}
	}
	return nil
}

// asHandshakeError converts a TLS negotiation or certificate verification error. It returns nil for other
// errors.
func asHandshakeError(err error) *api.Error {
	if _, ok := errors.AsType[tls.RecordHeaderError](err); ok {
		return api.Errorf(api.InvalidArgument, "the server does not use TLS").Next("Use an http URL on loopback, or start the daemon with a certificate.")
	}
	// A TLS listener responds to plain HTTP with only this status.
	if status, ok := errors.AsType[*connect.Error](err); ok && status.Message() == "400 Bad Request" {
		return api.Errorf(api.InvalidArgument, "the server responded with 400 Bad Request, so it probably expects TLS").Next("Use an https URL.")
	}
	cause, ok := errors.AsType[*tls.CertificateVerificationError](err)
	if !ok {
		return nil
	}
	return api.Errorf(api.Unauthenticated, "the server's certificate is not trusted: %v", cause.Err).
		Next("Use a token from `belay pair`, which pins the daemon's self-signed certificate, or set BELAY_CA_CERT to the CA certificate.")
}
