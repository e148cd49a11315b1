package server

import (
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"slices"
	"sync/atomic"

	"belay/api"
	"belay/internal/auth"
	"belay/internal/config"
	"belay/internal/reload"
)

// tlsSettings secure an Endpoint. The zero value disables TLS.
type tlsSettings struct {
	config *tls.Config
	// getCertificate returns the certificate for a host name or address, which may be empty.
	getCertificate func(host string) *tls.Certificate
	pin            string // set only for a self-signed certificate
}

func loadTLSSettings(dirs config.Dirs, settings *config.Config, hostname string) (tlsSettings, error) {
	var result tlsSettings
	var err error
	switch files := settings.TLS; {
	case files == config.TLS{}:
		return tlsSettings{}, nil
	case files.SelfSigned && files.Cert == "" && files.Key == "":
		certificates, err := auth.SelfSignedCertificates(dirs.State, listSubjectAltNames(hostname, settings.Serve.Hosts))
		if err != nil {
			return tlsSettings{}, err
		}
		result.getCertificate = func(host string) *tls.Certificate {
			index := slices.IndexFunc(certificates, func(c tls.Certificate) bool { return c.Leaf.VerifyHostname(host) == nil })
			return &certificates[max(index, 0)]
		}
		result.pin = api.Pin(certificates[0].Leaf.RawSubjectPublicKeyInfo)
	case !files.SelfSigned && files.Cert != "" && files.Key != "":
		if result.getCertificate, err = newKeyPairLoader(dirs.Expand(files.Cert), dirs.Expand(files.Key)); err != nil {
			return tlsSettings{}, err
		}
	default:
		return tlsSettings{}, errors.New("specify either --tls-cert with --tls-key, or --tls-self-signed")
	}
	result.config = &tls.Config{
		MinVersion: tls.VersionTLS12,
		NextProtos: []string{"h2", "http/1.1"},
		GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
			return result.getCertificate(hello.ServerName), nil
		},
	}
	if path := settings.TLS.ClientCA; path != "" {
		// Endpoint.checkRequest requires the certificate, so that it can exempt health probes.
		result.config.ClientAuth = tls.VerifyClientCertIfGiven
		result.config.ClientCAs, err = auth.LoadCertPool(dirs.Expand(path))
	}
	return result, err
}

// listSubjectAltNames returns the names and addresses of a self-signed certificate.
func listSubjectAltNames(listenHost string, allowedHosts []string) []string {
	names := slices.Concat([]string{"localhost", "127.0.0.1", "::1"}, allowedHosts)
	if name, err := os.Hostname(); err == nil {
		names = append(names, name)
	}
	if listenHost != "" && !net.ParseIP(listenHost).IsUnspecified() {
		names = append(names, listenHost)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// newKeyPairLoader returns a function that returns the last valid key pair in
// the files, so that a renewed certificate needs no restart.
func newKeyPairLoader(certPath, keyPath string) (func(string) *tls.Certificate, error) {
	var lastValid atomic.Pointer[tls.Certificate]
	files := &reload.File[*tls.Certificate]{
		Paths: []string{certPath, keyPath},
		Read:  os.ReadFile,
		Parse: func(contents [][]byte) (*tls.Certificate, error) {
			pair, err := tls.X509KeyPair(contents[0], contents[1])
			if err != nil {
				return nil, err
			}
			lastValid.Store(&pair)
			return &pair, nil
		},
		TrustStat: true,
	}
	if _, err := files.Load(); err != nil {
		return nil, fmt.Errorf("%s and %s: %w", certPath, keyPath, err)
	}
	files.OnError = func(err error) {
		slog.Warn("cannot reload the TLS key pair; serving the previous one", "cert", certPath, "key", keyPath, "error", err)
	}
	return func(string) *tls.Certificate {
		_, _ = files.Load() // Parse updates lastValid, and OnError logs a failure
		return lastValid.Load()
	}, nil
}
