package auth

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"belay/internal/disk"
)

const (
	// certificateLifetime is the maximum that Apple's systems accept for a server certificate.
	certificateLifetime = 825 * 24 * time.Hour
	// clockSkew is how far a client's clock may be behind.
	clockSkew = 24 * time.Hour
)

// CertificateFile returns the path of the daemon's self-signed CA certificate, for clients to trust.
func CertificateFile(stateDir string) string { return filepath.Join(stateDir, "tls", "cert.pem") }

// SelfSignedCertificates issues certificates for hosts from the daemon's CA: one for all the addresses, and then one
// for each name. A verifier checks every name in a certificate, so with a single one an added name would
// invalidate the copies of CertificateFile for the others too. All share the CA's key, which tokens pin.
func SelfSignedCertificates(stateDir string, hosts []string) (certificates []tls.Certificate, _ error) {
	certFile := CertificateFile(stateDir)
	keyFile := filepath.Join(filepath.Dir(certFile), "key.pem")
	key, err := loadOrCreateKey(keyFile)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", keyFile, err)
	}
	templates := []*x509.Certificate{newServerTemplate("belay")}
	var names []string
	for _, host := range hosts {
		if address := net.ParseIP(host); address != nil {
			templates[0].IPAddresses = append(templates[0].IPAddresses, address)
		} else if isDNSName(host) {
			template := newServerTemplate("belay")
			template.DNSNames = []string{host}
			templates, names = append(templates, template), append(names, host)
		}
	}
	authority, err := loadOrCreateCA(certFile, keyFile, key, newCATemplate(names, templates[0].IPAddresses))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", certFile, err)
	}
	for _, template := range templates {
		template.NotAfter, template.KeyUsage = template.NotBefore.Add(certificateLifetime), x509.KeyUsageDigitalSignature
		leaf, err := issueCertificate(template, authority, key)
		if err != nil {
			return nil, err
		}
		certificates = append(certificates, tls.Certificate{Certificate: [][]byte{leaf.Raw}, PrivateKey: key, Leaf: leaf})
	}
	return certificates, nil
}

func isDNSName(host string) bool {
	matched, _ := regexp.MatchString(`^(\*\.)?[\w-]+(\.[\w-]+)*$`, host)
	return matched
}

// newCATemplate returns the template of a CA with name constraints (RFC 5280, section 4.2.1.10). A type of
// name without a constraint would be unrestricted, so the loopback is always listed.
func newCATemplate(names []string, addresses []net.IP) *x509.Certificate {
	template := newServerTemplate("belay authority")
	template.NotAfter = time.Date(9999, 12, 31, 23, 59, 59, 0, time.UTC) // no expiration, per RFC 5280
	template.IsCA, template.MaxPathLenZero, template.KeyUsage = true, true, x509.KeyUsageCertSign
	template.PermittedDNSDomainsCritical, template.PermittedDNSDomains = true, []string{"localhost"}
	for _, name := range names {
		if name == "localhost" {
			continue
		}
		template.PermittedDNSDomains = append(template.PermittedDNSDomains, strings.TrimPrefix(name, "*."))
		// A constraint covers subdomains, and a host called "dev" must not cover that top-level domain.
		if !strings.Contains(name, ".") && !slices.ContainsFunc(names, func(other string) bool { return strings.HasSuffix(other, "."+name) }) {
			template.ExcludedDNSDomains = append(template.ExcludedDNSDomains, "."+name)
		}
	}
	for _, address := range slices.Concat([]net.IP{net.IPv6loopback}, addresses) {
		if short := address.To4(); short != nil {
			address = short
		}
		template.PermittedIPRanges = append(template.PermittedIPRanges, &net.IPNet{IP: address, Mask: net.CIDRMask(8*len(address), 8*len(address))})
	}
	return template
}

// loadOrCreateCA creates the CA unless certFile contains one for key with the constraints of template. Clients
// identify a CA by its name and key, so a copy of the previous one remains valid for its own names.
func loadOrCreateCA(certFile, keyFile string, key *ecdsa.PrivateKey, template *x509.Certificate) (*x509.Certificate, error) {
	formatConstraints := func(c *x509.Certificate) string { return fmt.Sprint(c.PermittedDNSDomains, c.PermittedIPRanges) }
	if pair, err := tls.LoadX509KeyPair(certFile, keyFile); err == nil && pair.Leaf.IsCA && formatConstraints(pair.Leaf) == formatConstraints(template) {
		return pair.Leaf, nil
	}
	authority, err := issueCertificate(template, template, key)
	if err != nil {
		return nil, err
	}
	return authority, disk.WriteFile(certFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: authority.Raw}), 0o644)
}

// newServerTemplate returns a certificate template that permits only server authentication.
func newServerTemplate(name string) *x509.Certificate {
	return &x509.Certificate{
		Subject:     pkix.Name{CommonName: name},
		NotBefore:   time.Now().Add(-clockSkew),
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},

		BasicConstraintsValid: true,
	}
}

func issueCertificate(template, issuer *x509.Certificate, key *ecdsa.PrivateKey) (*x509.Certificate, error) {
	der, err := x509.CreateCertificate(rand.Reader, template, issuer, key.Public(), key)
	if err != nil {
		return nil, err
	}
	return x509.ParseCertificate(der)
}

// loadOrCreateKey never replaces an unreadable key, because every token pins it.
func loadOrCreateKey(path string) (*ecdsa.PrivateKey, error) {
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return createKey(path)
	} else if err != nil {
		return nil, err
	}
	block, _ := pem.Decode(data)
	if block == nil {
		return nil, errors.New("the file contains no PEM-encoded key")
	}
	return x509.ParseECPrivateKey(block.Bytes)
}

func createKey(path string) (*ecdsa.PrivateKey, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	der, err := x509.MarshalECPrivateKey(key)
	if err != nil {
		return nil, err
	}
	if err := disk.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, err
	}
	return key, disk.WriteFile(path, pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: der}), 0o600)
}

// LoadCertPool returns the certificates in a PEM file.
func LoadCertPool(path string) (*x509.CertPool, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	pool := x509.NewCertPool()
	if !pool.AppendCertsFromPEM(data) {
		return nil, fmt.Errorf("%s contains no PEM-encoded certificate", path)
	}
	return pool, nil
}
