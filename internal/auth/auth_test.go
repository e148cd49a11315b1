package auth

import (
	"crypto/ecdsa"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"belay/api"
	"belay/internal/policy"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func assertNoError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A fixture is an Authenticator whose allowed parent is root/served.
type fixture struct {
	*Authenticator
	root string
}

func newFixture(t *testing.T) fixture {
	root := must(filepath.EvalSymlinks(t.TempDir()))
	assertNoError(t, os.MkdirAll(filepath.Join(root, "served", "a"), 0o700))
	assertNoError(t, os.Mkdir(filepath.Join(root, "state"), 0o700))
	return fixture{NewAuthenticator(Options{
		StateDir: filepath.Join(root, "state"), OwnerToken: "owner-token", PolicyPath: filepath.Join(root, "policy.toml"),
		AllowedParents: []string{filepath.Join(root, "served")}, Pin: "beef",
	}), root}
}

func (f fixture) setPolicy(t *testing.T, entries string) {
	assertNoError(t, os.WriteFile(f.options.PolicyPath, []byte("version = 1\n"+strings.ReplaceAll(entries, "ROOT", f.root)), 0o600))
}

func (f fixture) requestPairing(declared *api.Pairing) string {
	id, _ := f.RequestPairing(declared)
	return id
}

func (f fixture) pairClient(client string) string {
	return must(f.ApprovePairing(f.requestPairing(&api.Pairing{Name: client}), client)).GetToken()
}

func (f fixture) assertErrorCode(t *testing.T, token string, expected api.Code) {
	t.Helper()
	if _, err := f.Authenticate(token); api.CodeOf(err) != expected {
		t.Errorf("Authenticate error = %v, expected code %q", err, expected)
	}
}

const readPolicy = `[[client]]
id = "ci"
folder = [{path = 'ROOT/served/a', permissions = ["read"]}]
`

func TestOnlyKnownTokensAuthenticate(t *testing.T) {
	f := newFixture(t)
	f.setPolicy(t, readPolicy)
	token := f.pairClient("ci")
	if !must(f.Authenticate("owner-token")).IsOwner() || must(f.Authenticate(token)).ID != "ci" || api.PinOf(token) != "beef" {
		t.Error("expected each token to identify its client and to contain the pin")
	}
	for _, other := range []string{"", "owner", HashToken(token), token + "0", NewToken("")} {
		if _, err := f.Authenticate(other); !errors.Is(err, ErrUnknownToken) {
			t.Errorf("token %q: error = %v, expected ErrUnknownToken", other, err)
		}
	}
	if stored := string(must(os.ReadFile(f.pairingFile.Paths[0]))); strings.Contains(stored, token[:20]) || !strings.Contains(stored, HashToken(token)) {
		t.Errorf("pairing file = %s, expected the hash but not the token", stored)
	}
}

func TestPolicyReloadsAndClientIsASnapshot(t *testing.T) {
	f := newFixture(t)
	token, a := f.pairClient("ci"), filepath.Join(f.root, "served", "a")
	f.assertErrorCode(t, token, api.InvalidConfig)
	f.setPolicy(t, readPolicy)
	before := must(f.Authenticate(token))

	f.setPolicy(t, strings.Replace(readPolicy, "read", "list", 1)) // the same size, within one tick
	if now := must(f.RefreshClient(before)); now.HasPermission(a, policy.Read) || !before.HasPermission(a, policy.Read) {
		t.Errorf("policy before RefreshClient = %v, after = %v; expected read permission only before", before.Policy, now.Policy)
	}
	for entries, expected := range map[string]api.Code{
		"":               api.PolicyDenied,
		readPolicy + "]": api.InvalidConfig,
		readPolicy + fmt.Sprintf("token_sha256 = %q", HashToken("another")): api.Unauthenticated,
		readPolicy + fmt.Sprintf("token_sha256 = %q", HashToken(token)):     "",
	} {
		f.setPolicy(t, entries)
		f.assertErrorCode(t, token, expected)
	}
	assertNoError(t, os.Remove(f.options.PolicyPath))
	f.assertErrorCode(t, token, api.InvalidConfig)
	f.assertErrorCode(t, "owner-token", "")
}

func TestRevocationOverridesAHashInThePolicy(t *testing.T) {
	f := newFixture(t)
	static, paired := NewToken(""), f.pairClient("laptop")
	f.setPolicy(t, readPolicy+fmt.Sprintf("token_sha256 = %q\n[[client]]\nid = 'laptop'", HashToken(static)))
	for client, token := range map[string]string{"ci": static, "laptop": paired} {
		f.assertErrorCode(t, token, "")
		must(f.RevokePairing(client))
		f.assertErrorCode(t, token, api.Unauthenticated)
		if _, err := f.RevokePairing(client); api.CodeOf(err) != api.NotFound {
			t.Errorf("second revocation of %s: error = %v, expected NotFound", client, err)
		}
	}
	f.assertErrorCode(t, f.pairClient("laptop"), "")
	f.assertErrorCode(t, paired, api.Unauthenticated)

	assertNoError(t, os.WriteFile(f.pairingFile.Paths[0], []byte("{"), 0o600))
	f.assertErrorCode(t, static, api.InvalidConfig)
}

func TestInvalidPolicyErrorNamesTheCause(t *testing.T) {
	f := newFixture(t)
	hash := fmt.Sprintf("token_sha256 = %q\n", HashToken("x"))
	for entries, expected := range map[string]string{
		readPolicy + "admin = true":                       `line 5: unknown key`,
		readPolicy + readPolicy:                           "twice",
		readPolicy + "max_jobs = -1":                      "negative",
		readPolicy + "token_sha256 = 'belay_1'":           "64 hex digits",
		readPolicy + hash + "[[client]]\nid='b'\n" + hash: "same token",
		strings.Replace(readPolicy, "read", "all", 1):     `"all"`,
		strings.Replace(readPolicy, "ROOT/", "", 1):       "not absolute",
		strings.Replace(readPolicy, `"ci"`, `"owner"`, 1): "not \"owner\"",
		strings.Replace(readPolicy, `"ci"`, `"a/b"`, 1):   "lowercase",
	} {
		f.setPolicy(t, entries)
		if err := f.CheckPolicy(); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("policy %s\nCheckPolicy error = %v, expected %q", entries, err, expected)
		}
	}
}

func TestPairingFloodEvictsOnlyThatPeersRequests(t *testing.T) {
	f := newFixture(t)
	otherPeer := &api.Pairing{Name: "laptop", Peer: "a"}
	id := f.requestPairing(otherPeer)
	for i := range 3 * maxPendingRequests {
		f.requestPairing(&api.Pairing{Name: fmt.Sprint(i), Peer: "b"})
	}
	if count := len(must(f.ListPairings())); count != maxPendingRequests || f.requestPairing(otherPeer) != id {
		t.Errorf("%d requests are pending; expected maxPending, including the other peer's", count)
	}
	f.pending.requests[0].TimeMs -= pendingTTL.Milliseconds() + 1
	if _, err := f.ApprovePairing(id, ""); api.CodeOf(err) != api.NotFound {
		t.Errorf("approving an expired request: error = %v, expected NotFound", err)
	}
}

func TestDeclaredNameIsNotTheClientID(t *testing.T) {
	f := newFixture(t)
	f.pairClient("ci")
	id := f.requestPairing(&api.Pairing{Name: "ci"})
	for client, expected := range map[string]api.Code{"ci": api.AlreadyExists, OwnerID: api.InvalidArgument} {
		if _, err := f.ApprovePairing(id, client); api.CodeOf(err) != expected {
			t.Errorf("ApprovePairing as %s: error = %v, expected AlreadyExists for ci and InvalidArgument for the owner", client, err)
		}
	}
	if actual := must(f.ApprovePairing(id, "")).GetClient(); actual != id {
		t.Errorf("the client is %q, expected %q", actual, id)
	}
}

func TestCallsAreCountedPerClient(t *testing.T) {
	f := newFixture(t)
	a, b := &Client{ID: "a", Limits: Limits{Calls: 1}}, &Client{ID: "b", Limits: Limits{Calls: 1}}
	release := must(f.AcquireCallSlot(a))
	must(f.AcquireCallSlot(b))
	if _, err := f.AcquireCallSlot(a); api.CodeOf(err) != api.QuotaExceeded {
		t.Errorf("second call: error = %v, expected QuotaExceeded", err)
	}
	release()
	must(f.AcquireCallSlot(a))
}

func TestCertificateRetainsItsPinWhenItsNamesChange(t *testing.T) {
	state := newFixture(t).root
	first := must(SelfSignedCertificates(state, []string{"localhost", "127.0.0.1"}))[0].Leaf
	renamed := must(SelfSignedCertificates(state, []string{"belay.example"}))[1].Leaf
	assertNoError(t, renamed.VerifyHostname("belay.example"))
	if api.Pin(renamed.RawSubjectPublicKeyInfo) != api.Pin(first.RawSubjectPublicKeyInfo) {
		t.Error("the pin changed, expected the same key")
	}
}

func TestAuthorityCannotVouchForUnrelatedNames(t *testing.T) {
	state := newFixture(t).root
	key := must(SelfSignedCertificates(state, []string{"127.0.0.1", "belay.example", "dev"}))[0].PrivateKey.(*ecdsa.PrivateKey)
	authority := must(tls.LoadX509KeyPair(CertificateFile(state), filepath.Join(state, "tls", "key.pem"))).Leaf
	for host, expected := range map[string]bool{"belay.example": true, "dev": true, "127.0.0.1": true, "bank.example": false, "bank.dev": false, "192.0.2.1": false} {
		template := newServerTemplate("belay")
		template.NotAfter = template.NotBefore.Add(certificateLifetime)
		if address := net.ParseIP(host); address != nil {
			template.IPAddresses = []net.IP{address}
		} else {
			template.DNSNames = []string{host}
		}
		_, err := must(issueCertificate(template, authority, key)).Verify(x509.VerifyOptions{DNSName: host, Roots: must(LoadCertPool(CertificateFile(state)))})
		if (err == nil) != expected {
			t.Errorf("%s: error = %v, expected valid = %t", host, err, expected)
		}
	}
}

func FuzzPolicy(f *testing.F) {
	f.Add("version = 1\n" + strings.ReplaceAll(readPolicy, "ROOT", "/nonexistent"))
	f.Fuzz(func(t *testing.T, text string) {
		parents := []string{"/nonexistent/served"}
		parsed, _ := parsePolicy("policy.toml", []byte(text), parents)
		for _, client := range parsed.byID {
			if client.IsOwner() || slices.ContainsFunc(client.Policy.Dirs, func(f policy.ClientDir) bool { return !isWithinAny(parents, f.Path) }) {
				t.Errorf("%s has permissions %v, expected a paired client within the allowed parents", client.ID, client.Policy)
			}
		}
	})
}
