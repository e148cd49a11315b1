package server

import (
	"crypto/tls"
	"log/slog"
	"net"

	"belay/api"
	"belay/internal/config"
)

// An Endpoint is a TCP address with its TLS settings and its allowed hosts and origins.
type Endpoint struct {
	address  *net.TCPAddr
	hostname string // the host part of the address before resolution
	allowed  config.Serve
	tls      tlsSettings
}

// NewEndpoint validates the address and loads its TLS settings. configErr is the
// error from loading the config file, in which case settings are the defaults.
// It fails rather than listen less securely than the owner may have configured.
func NewEndpoint(address string, dirs config.Dirs, settings *config.Config, configErr error) (*Endpoint, error) {
	resolved, err := net.ResolveTCPAddr("tcp", address)
	if err != nil {
		return nil, api.Errorf(api.InvalidArgument, "cannot listen on %s: %v", address, err).Next("Specify a host and a port, such as 127.0.0.1:50051.")
	}
	e := &Endpoint{address: resolved, allowed: settings.Serve}
	e.hostname, _, _ = net.SplitHostPort(address)
	if configErr != nil {
		overrides, err := config.Load("") // flags and environment variables only
		if err != nil || !e.isLoopback() || overrides.TLS != (config.TLS{}) {
			return nil, configErr
		}
		slog.Error("all calls are rejected until the config file is valid", "error", configErr)
	}
	if e.tls, err = loadTLSSettings(dirs, settings, e.hostname); err != nil {
		return nil, api.Errorf(api.InvalidConfig, "cannot set up TLS: %v", err).Next("Run `belay serve --help`.")
	}
	if !e.isLoopback() && e.tls.config == nil {
		return nil, api.Errorf(api.InvalidConfig, "listening on the non-loopback address %s needs TLS", address).
			Next("Add --tls-self-signed, or --tls-cert and --tls-key.")
	}
	return e, nil
}

// Pin returns the public key pin of the self-signed certificate. It returns ""
// if e is nil or has no such certificate.
func (e *Endpoint) Pin() string {
	if e == nil {
		return ""
	}
	return e.tls.pin
}

func (e *Endpoint) isLoopback() bool { return e.address.IP.IsLoopback() }

func (e *Endpoint) listen() (net.Listener, error) {
	listener, err := net.ListenTCP("tcp", e.address)
	switch {
	case err != nil:
		return nil, api.Errorf(api.Busy, "%v", err).Next("Choose another address with --listen.")
	case e.tls.config != nil:
		return tls.NewListener(listener, e.tls.config), nil
	}
	return listener, nil
}
