package proxy

import (
	"context"
	"errors"
	"net/netip"
	"testing"
)

// Nothing in this file opens a connection.

func TestClassifyAddress(t *testing.T) {
	localAddresses := []netip.Addr{netip.MustParseAddr("2a00:1::7")}
	for scope, addresses := range map[Scope][]string{
		Public:    {"1.2.3.4", "172.32.0.1", "100.128.0.1", "2a00:1::8", "64:ff9b::102:304", "2002:102:304::1"},
		Loopback:  {"127.0.0.1", "127.9.9.9", "::1", "0.0.0.0", "::", "::ffff:127.0.0.1", "64:ff9b::7f00:1", "2002:7f00:1::"},
		Private:   {"10.0.0.1", "172.16.0.1", "192.168.1.1", "100.64.0.1", "192.0.2.1", "fd12::1", "::ffff:10.0.0.1", "64:ff9b::a00:1", "2a00:1::7"},
		LinkLocal: {"169.254.0.9", "fe80::1", "fe80::1%eth0", "::ffff:169.254.0.9", "64:ff9b::a9fe:9"},
		Reserved:  {"0.1.2.3", "224.0.0.1", "255.255.255.255", "240.0.0.1", "ff02::1", "::7f00:1", "2001::1", "100.100.100.200", "fd00:ec2::1"},
	} {
		for _, address := range addresses {
			if actual := classifyAddress(netip.MustParseAddr(address), localAddresses); actual != scope {
				t.Errorf("classifyAddress(%s) = %s, expected %s", address, actual, scope)
			}
		}
	}
}

func TestAllowedNameAllowsOnlyPublicAddresses(t *testing.T) {
	credential := &Credential{ctx: t.Context(), policy: Policy{
		CheckAddress: func(context.Context, Destination, netip.Addr, Scope) error { return errors.New("address denied") },
	}}
	for _, test := range []struct {
		host, address string
		allowed       bool
	}{
		{"pkg.example", "1.2.3.4", true},
		{"pkg.example", "10.0.0.1", false},
		{"pkg.example", "169.254.0.9", false},
		{"pkg.example", "::ffff:127.0.0.1", false},
		{"localhost", "127.0.0.1", false},
		{"10.0.0.1", "10.0.0.1", true},
		{"10.0.0.1", "::ffff:10.0.0.1", true},
	} {
		r := route{credential: credential, destination: Destination{test.host, 443}}
		if err := r.authorizeAddress(netip.MustParseAddr(test.address)); (err == nil) != test.allowed {
			t.Errorf("%s at %s: %v, expected allowed = %v", test.host, test.address, err, test.allowed)
		}
	}
}

func TestParseDestinationCanonicalizes(t *testing.T) {
	for address, expected := range map[string]string{
		"Pkg.Example.:443":      "pkg.example:443",
		"[::ffff:10.0.0.1]:80":  "10.0.0.1:80",
		"[2a00:1:0::7]:0443":    "[2a00:1::7]:443",
		"pkg.example":           "",
		"pkg.example:0":         "",
		"pkg.example:65536":     "",
		":80":                   "",
		"a..example:80":         "",
		"a\x00.pkg.example:80":  "",
		"a b;$(c).example:80":   "",
		"*.example:80":          "",
		"--packages:80":         "",
		"\u212aey.example:80":   "",
		"[fe80::1%a.example]:1": "",
	} {
		destination, err := parseDestination(address)
		if (err != nil) != (expected == "") || err == nil && destination.String() != expected {
			t.Errorf("parseDestination(%q) = %v, %v; expected %q", address, destination, err, expected)
		}
	}
}

func TestUpstreamFollowsTheUsersSettings(t *testing.T) {
	env := []string{"https_proxy=secure.example:1", "ALL_PROXY=socks5://all.example:2", "NO_PROXY=.corp.example"}
	for _, test := range []struct{ scheme, host, expected string }{
		{"https", "pkg.example", "http://secure.example:1"},
		{"http", "pkg.example", "socks5://all.example:2"},
		{"https", "mirror.corp.example", ""},
	} {
		upstream, err := findUpstream(env, test.scheme, Destination{test.host, 443})
		if err != nil || (upstream == nil) != (test.expected == "") || upstream != nil && upstream.String() != test.expected {
			t.Errorf("%s://%s uses upstream %v, %v; expected %q", test.scheme, test.host, upstream, err, test.expected)
		}
	}
}
