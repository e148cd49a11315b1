// Package authority issues the certificates with which the proxy terminates TLS, and builds the trust stores that
// make sandboxed programs accept them.
//
// Invariant: an authority's key exists only in the daemon's memory, and its name constraints permit one host or domain.
package authority

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"net"
	"net/netip"
	"sync"
	"time"
)

const (
	// authorityLifetime exceeds that of any daemon.
	authorityLifetime = 10 * 365 * 24 * time.Hour
	// leafLifetime covers one handshake, with a margin for adjustments of the clock.
	leafLifetime = 24 * time.Hour
)

// A Set has one Authority for each name. The zero value is ready for use, and it is safe for concurrent use.
type Set struct {
	authorities sync.Map // a name to its *Authority
}

// Ensure returns the authority for name, which is an IP address or a domain, and creates it if necessary.
func (s *Set) Ensure(name string) (*Authority, error) {
	stored, found := s.authorities.Load(name)
	if !found {
		created, err := newAuthority(name)
		if err != nil {
			return nil, fmt.Errorf("create a certificate authority for %s: %w", name, err)
		}
		stored, _ = s.authorities.LoadOrStore(name, created)
	}
	return stored.(*Authority), nil
}

// An Authority is a certificate authority for one IP address, or for one domain and its subdomains.
type Authority struct {
	certificate *x509.Certificate
	key         *ecdsa.PrivateKey
}

func newAuthority(name string) (*Authority, error) {
	template := &x509.Certificate{
		Subject: pkix.Name{Organization: []string{"belay sandbox proxy"}, OrganizationalUnit: []string{name}},
		IsCA:    true, BasicConstraintsValid: true, MaxPathLenZero: true, KeyUsage: x509.KeyUsageCertSign,
		PermittedDNSDomainsCritical: true,
	}
	// A type of name that has no constraint is unrestricted (RFC 5280, section 4.2.1.10).
	if address, err := netip.ParseAddr(name); err == nil {
		template.PermittedDNSDomains = []string{"invalid"}
		template.PermittedIPRanges = []*net.IPNet{
			{IP: address.AsSlice(), Mask: net.CIDRMask(address.BitLen(), address.BitLen())},
			{IP: getProxyAddress(), Mask: net.CIDRMask(32, 32)},
		}
	} else {
		template.PermittedDNSDomains = []string{name}
		template.ExcludedIPRanges = []*net.IPNet{{IP: net.IPv4zero.To4(), Mask: net.CIDRMask(0, 32)}, {IP: net.IPv6zero, Mask: net.CIDRMask(0, 128)}}
	}
	encoded, key, err := createCertificate(template, authorityLifetime, nil)
	if err != nil {
		return nil, err
	}
	certificate, err := x509.ParseCertificate(encoded)
	return &Authority{certificate, key}, err
}

// getProxyAddress returns the address that a certificate for an IP address also contains. npm verifies such a
// certificate against the address of its proxy, because it sends no server name.
func getProxyAddress() net.IP { return net.IP{127, 0, 0, 1} }

// IssueCertificate returns a server certificate for host.
func (a *Authority) IssueCertificate(host string) (*tls.Certificate, error) {
	template := &x509.Certificate{
		Subject:  pkix.Name{Organization: []string{"belay sandbox proxy"}},
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	if address := net.ParseIP(host); address != nil {
		template.IPAddresses = []net.IP{address, getProxyAddress()}
	} else {
		template.DNSNames = []string{host}
	}
	encoded, key, err := createCertificate(template, leafLifetime, a)
	return &tls.Certificate{Certificate: [][]byte{encoded}, PrivateKey: key}, err
}

// createCertificate generates a key and its DER certificate, which is self-signed if issuer is nil.
func createCertificate(template *x509.Certificate, lifetime time.Duration, issuer *Authority) ([]byte, *ecdsa.PrivateKey, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, nil, err
	}
	if issuer == nil {
		issuer = &Authority{template, key}
	}
	template.NotBefore, template.NotAfter = time.Now().Add(-leafLifetime), time.Now().Add(lifetime)
	encoded, err := x509.CreateCertificate(rand.Reader, template, issuer.certificate, key.Public(), issuer.key)
	return encoded, key, err
}

func encodePEM(certificate []byte) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate})
}
