package belaytest

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"path/filepath"
	"time"
)

// WriteCertificate writes a self-signed CA certificate to ~/NAME.crt and its key to ~/NAME.key, and
// returns their path without the extension.
func WriteCertificate(env *Env, name string) string {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	env.Must(err)
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour),
		DNSNames: []string{"belay.test"}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1), net.IPv4(127, 0, 0, 2)},
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign | x509.KeyUsageDigitalSignature,
	}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	env.Must(err)
	private, err := x509.MarshalPKCS8PrivateKey(key)
	env.Must(err)
	basePath := filepath.Join(env.Home, name)
	env.WriteFile(basePath+".crt", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate})))
	env.WriteFile(basePath+".key", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private})))
	return basePath
}
