package authority

import (
	"bytes"
	"crypto/x509"
	"slices"
	"testing"
)

func TestAuthorityVouchesOnlyForItsName(t *testing.T) {
	hosts := []string{"forge.test", "api.forge.test", "otherforge.test", "192.0.2.1", "192.0.2.2", "2001:db8::1"}
	for name, expected := range map[string][]string{"forge.test": hosts[:2], "192.0.2.1": {"192.0.2.1"}, "2001:db8::1": {"2001:db8::1"}} {
		a, err := new(Set).Ensure(name)
		if err != nil {
			t.Fatal(err)
		}
		roots := x509.NewCertPool()
		roots.AddCert(a.certificate)
		verified := slices.DeleteFunc(slices.Clone(hosts), func(host string) bool {
			issued, err := a.IssueCertificate(host)
			if err != nil {
				t.Fatal(err)
			}
			leaf, _ := x509.ParseCertificate(issued.Certificate[0])
			_, err = leaf.Verify(x509.VerifyOptions{Roots: roots, DNSName: host})
			return err != nil
		})
		if !slices.Equal(verified, expected) {
			t.Errorf("the CA certificate for %s is valid for %q, expected %q", name, verified, expected)
		}
	}
}

func FuzzExtendKeyStore(f *testing.F) {
	first, _ := newAuthority("first.test")
	second, _ := newAuthority("second.test")
	f.Add(ExtendKeyStore(nil, []*Authority{first}))
	f.Add([]byte("\x30\x82\x00\x01"))
	f.Fuzz(func(t *testing.T, cacerts []byte) {
		actual := scanCertificates(ExtendKeyStore(cacerts, []*Authority{second}))
		if expected := append(scanCertificates(cacerts), second.certificate.Raw); !slices.EqualFunc(actual, expected, bytes.Equal) {
			t.Errorf("the store has %d certificates, expected %d", len(actual), len(expected))
		}
	})
}
