package credential

import (
	"bytes"
	"compress/gzip"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httptrace"
	"net/textproto"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/iotest"
	"time"

	"belay/internal/config"
	"belay/internal/hosttool"
	"belay/internal/sandbox/proxy"
)

const apiToken = "tok/en+0123456789"

// A fakeGuard records uses and failures, and denies every push.
type fakeGuard struct {
	deniesPackages bool
	auditErr       error

	mu       sync.Mutex // guards uses and failures
	uses     []Use
	failures []string
}

func (g *fakeGuard) AllowsPackages() bool { return !g.deniesPackages }

func (g *fakeGuard) IsPushing() bool { return false }

func (g *fakeGuard) AuthorizePush(_ context.Context, push Push) error {
	return errors.New(push.String())
}

func (g *fakeGuard) RecordUse(use Use) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.uses = append(g.uses, use)
	return g.auditErr
}

func (g *fakeGuard) ReportFailure(_ proxy.Destination, reason, _ string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.failures = append(g.failures, reason)
}

// newHost returns a host with the variables env, whose home directory contains files.
func newHost(t *testing.T, files map[string]string, env ...string) *hosttool.Runner {
	home := t.TempDir()
	for name, content := range files {
		path := filepath.Join(home, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(content), 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	for index := range env {
		env[index] = strings.ReplaceAll(env[index], "$HOME", home)
	}
	return hosttool.New(append(env, "HOME="+home, "PATH="+os.Getenv("PATH")), func(path string) bool { return !strings.Contains(path, "writable") })
}

func newInjector(t *testing.T, guard *fakeGuard, host *hosttool.Runner, credentials ...config.Credential) *Injector {
	dir, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	injector, err := new(Store).NewInjector(Options{Credentials: credentials, Host: host, Dir: dir, Guard: guard})
	if err != nil {
		t.Fatal(err)
	}
	return injector
}

// An echoTransport responds with the request's Authorization header as its status text, which is not masked.
type echoTransport struct{}

func (echoTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	return &http.Response{StatusCode: http.StatusOK, Status: r.Header.Get("Authorization"), Body: http.NoBody, Request: r}, nil
}

// getSentAuthorization returns the Authorization header that the server at address receives, or the error.
func getSentAuthorization(injector *Injector, method, address, authorization string) string {
	request := httptest.NewRequest(method, address, nil)
	request.Header.Set("Authorization", authorization)
	to, _ := proxy.ParseURLDestination(address)
	response, err := injector.RoundTrip(request, to, echoTransport{})
	if err != nil {
		return err.Error()
	}
	defer response.Body.Close()
	return response.Status
}

func formatBasic(login string) string {
	return "Basic " + base64.StdEncoding.EncodeToString([]byte(login))
}

func TestPlaceholderIsSubstitutedOnlyForNamedHostsOverTLS(t *testing.T) {
	injector := newInjector(t, new(fakeGuard), newHost(t, nil, "TOKEN="+apiToken),
		config.Credential{Env: "TOKEN", Hosts: []string{"*.forge.test", "api.test:8443"}},
		config.Credential{Env: "PRINTED", Command: []string{"git", "-c", "a.b=printed-secret", "config", "a.b"}, Hosts: []string{"api.test"}},
		config.Credential{Env: "FAILING", Command: []string{"git", "config", "a.missing"}, Hosts: []string{"api.test"}},
		config.Credential{Env: "UNSET", Hosts: []string{"api.test"}})
	vars := injector.Vars()
	for _, c := range []struct{ address, sent, expected string }{
		{"https://a.forge.test/", "Bearer " + vars["TOKEN"], "Bearer " + apiToken},
		{"https://api.test:8443/", formatBasic("me:" + vars["TOKEN"]), formatBasic("me:" + apiToken)},
		{"https://api.test/", vars["TOKEN"], vars["TOKEN"]},
		{"https://otherforge.test/", vars["TOKEN"], vars["TOKEN"]},
		{"http://a.forge.test/", vars["TOKEN"], "the credential TOKEN is not sent over plain HTTP"},
		{"https://api.test/", vars["PRINTED"], "printed-secret"},
		{"https://api.test/", vars["FAILING"], "cannot get the credential FAILING: git failed: exit status 1"},
	} {
		if actual := getSentAuthorization(injector, http.MethodGet, c.address, c.sent); actual != c.expected {
			t.Errorf("request to %s with %q: Authorization = %q, expected %q", c.address, c.sent, actual, c.expected)
		}
	}
	if actual := injector.store.ListSecrets(); !slices.Equal(actual, []string{"printed-secret", apiToken}) || vars["UNSET"] != "" {
		t.Errorf("secrets = %q and UNSET = %q, expected two secrets and no placeholder", actual, vars["UNSET"])
	}
}

func TestSecretIsNotSentWithoutAnAuditRecord(t *testing.T) {
	injector := newInjector(t, &fakeGuard{auditErr: io.ErrShortWrite}, newHost(t, nil, "TOKEN="+apiToken), config.Credential{Env: "TOKEN", Hosts: []string{"api.test"}})
	if actual := getSentAuthorization(injector, http.MethodGet, "https://api.test/", injector.Vars()["TOKEN"]); !strings.Contains(actual, "not sent") {
		t.Errorf("result of a request with a failing audit log = %q, expected an error that contains \"not sent\"", actual)
	}
}

func TestRegistryLoginsAreUsedOnlyForReading(t *testing.T) {
	host := newHost(t, map[string]string{
		".npmrc": "@a:registry=http://plain.test/\n//plain.test/:_authToken=plain\n//npm.test/a/:_authToken=${NPM}\n//npm.test/a/b/:_authToken=inner\n" +
			"//basic.test/:username=me\n//basic.test/:_password=cHc=\n; //old.test/:_authToken=old\n",
		".config/pip/pip.conf":    "[global]\nextra-index-url =\n  https://me:p%40ss@pip.test/team/simple\n  https://netrc.test/simple\n",
		".netrc":                  "machine other.test login a password b\nmachine netrc.test\n login me\n password stored\ndefault login x password y\n",
		".cargo/config.toml":      "[registries.my-corp]\nindex = 'sparse+https://cargo.test/index/'\n",
		".cargo/credentials.toml": "[registries.my-corp]\ntoken = 'crate'\n",
		".m2/settings.xml": `<settings><servers><server><id>m</id><username>me</username><password>${env.NPM}</password></server></servers>
			<mirrors><mirror><id>m</id><url>https://maven.test/repo</url></mirror></mirrors></settings>`,
		"writable/pip.conf": "[global]\nindex-url = https://me:pw@untrusted.test/simple\n",
	}, "NPM=outer", "GOPROXY=https://me:go@go.test/mod,direct", "PIP_CONFIG_FILE=$HOME/writable/pip.conf")
	guard := new(fakeGuard)
	injector := newInjector(t, guard, host)
	for request, expected := range map[string]string{
		"GET http://plain.test/@a%2fui":                             "Bearer plain",
		"GET https://npm.test/a/ui":                                 "Bearer outer",
		"HEAD https://npm.test/a/b/ui":                              "Bearer inner",
		"GET https://npm.test/files/ui.tgz":                         "Bearer outer",
		"POST https://npm.test/a/-/npm/v1/security/advisories/bulk": "Bearer outer",
		"GET https://basic.test/ui":                                 formatBasic("me:pw"),
		"GET https://pip.test/team/simple/ui/":                      formatBasic("me:p@ss"),
		"GET https://netrc.test/simple/ui/":                         formatBasic("me:stored"),
		"GET https://cargo.test/index/config.json":                  "crate",
		"GET https://maven.test/repo/a/a.pom":                       formatBasic("me:outer"),
		"GET https://go.test/mod/a/@v/list":                         formatBasic("me:go"),
		"PUT https://npm.test/a/ui":                                 "",
		"POST https://npm.test/a/-/npm/v1/user":                     "",
		"GET https://npm.test/a/-/npm/v1/tokens":                    "",
		"GET https://npm.test/admin":                                "",
		"GET https://npm.test/a/%2e%2e/admin":                       "",
		"GET http://npm.test:443/a/ui":                              "",
		"GET https://old.test/ui":                                   "",
		"GET https://other.test/simple/ui/":                         "",
		"GET https://untrusted.test/simple/ui/":                     "",
	} {
		method, address, _ := strings.Cut(request, " ")
		if actual := getSentAuthorization(injector, method, address, ""); actual != expected {
			t.Errorf("request %s: Authorization = %q, expected %q", request, actual, expected)
		}
	}
	if vars := injector.Vars(); vars["GOPROXY"] != "https://go.test/mod,direct" || !strings.Contains(vars["CARGO_REGISTRIES_MY_CORP_TOKEN"], "placeholder") {
		t.Errorf("variables = %v, expected GOPROXY without its login and a placeholder for cargo", vars)
	}
	guard.deniesPackages = true
	if actual := getSentAuthorization(injector, http.MethodGet, "https://npm.test/a/ui", ""); actual != "" {
		t.Errorf("without allow.packages: Authorization = %q, expected no login", actual)
	}
}

// startProxiedSite starts a TLS server with a credential, whose certificate the owner has in the file rootsName.
// It returns the server's URL, a client in the position of a command, and the placeholder.
func startProxiedSite(t *testing.T, rootsName string, handler http.HandlerFunc) (string, *http.Client, string) {
	site := httptest.NewUnstartedServer(handler)
	site.Config.ErrorLog = log.New(io.Discard, "", 0)
	site.StartTLS()
	t.Cleanup(site.Close)
	files := map[string]string{rootsName: string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: site.Certificate().Raw}))}
	injector := newInjector(t, new(fakeGuard), newHost(t, files, "TOKEN="+apiToken, "SSL_CERT_FILE=$HOME/"+rootsName),
		config.Credential{Env: "TOKEN", Hosts: []string{site.Listener.Addr().String()}})

	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	server := proxy.Serve(listener, false)
	t.Cleanup(server.Close)
	registration := server.Register(t.Context(), proxy.Policy{Interceptor: injector, CheckHost: func(context.Context, proxy.Destination) error { return nil }})
	t.Cleanup(registration.Close)

	bundle, _ := os.ReadFile(injector.Vars()["SSL_CERT_FILE"])
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(bundle)
	transport := &http.Transport{Proxy: http.ProxyURL(registration.GitURL()), TLSClientConfig: &tls.Config{RootCAs: roots}, ForceAttemptHTTP2: true}
	return site.URL, &http.Client{Transport: transport, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}, injector.Vars()["TOKEN"]
}

// fetchTranscript returns every part of the response to a request with the given Authorization header.
func fetchTranscript(t *testing.T, client *http.Client, address, authorization string) string {
	var transcript strings.Builder
	ctx := httptrace.WithClientTrace(t.Context(), &httptrace.ClientTrace{Got1xxResponse: func(_ int, header textproto.MIMEHeader) error {
		fmt.Fprintln(&transcript, header)
		return nil
	}})
	request, _ := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	request.Host = "other.test"
	request.Header.Set("Authorization", authorization)
	request.Header.Set("Range", "bytes=0-12")
	response, err := client.Do(request)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	fmt.Fprintln(&transcript, response.Status, response.Header, string(body), response.Trailer)
	return transcript.String()
}

func TestEchoedSecretIsMasked(t *testing.T) {
	address, client, placeholder := startProxiedSite(t, "roots.pem", func(w http.ResponseWriter, r *http.Request) {
		value := r.Header.Get("Authorization")
		switch r.URL.Path {
		case "/body":
			_, password, _ := r.BasicAuth()
			fmt.Fprint(w, value, " ", password)
		case "/redirect":
			w.Header().Set("Location", "/?"+url.QueryEscape(value))
			w.WriteHeader(http.StatusFound)
		case "/hints":
			w.Header().Set("Link", value)
			w.WriteHeader(http.StatusEarlyHints)
		case "/trailer":
			_ = http.NewResponseController(w).Flush()
			w.Header().Set(http.TrailerPrefix+"Echo", value)
		case "/gzip":
			w.Header().Set("Content-Encoding", "gzip")
			compressor := gzip.NewWriter(w)
			fmt.Fprint(compressor, value)
			_ = compressor.Close()
		case "/range":
			http.ServeContent(w, r, "", time.Time{}, strings.NewReader(value))
		case "/malformed":
			conn, _, _ := http.NewResponseController(w).Hijack()
			fmt.Fprintf(conn, "HTTP/1.1 200 OK\r\n%s\r\n\r\n", value)
			_ = conn.Close()
		case "/host":
			fmt.Fprint(w, r.Host)
		}
	})
	for path := range strings.FieldsSeq("body redirect hints trailer gzip range malformed") {
		for _, authorization := range []string{"Bearer " + placeholder, formatBasic("me:" + placeholder)} {
			transcript := fetchTranscript(t, client, address+"/"+path, authorization)
			if !strings.Contains(transcript, "~masked~*") || strings.Contains(transcript, "0123456") || strings.Contains(transcript, formatBasic("me:" + apiToken)[6:16]) {
				t.Errorf("/%s with %q: the secret is not masked in:\n%s", path, authorization, transcript)
			}
		}
	}
	if transcript := fetchTranscript(t, client, address+"/host", placeholder); !strings.Contains(transcript, "127.0.0.1") {
		t.Errorf("the server received a Host other than 127.0.0.1:\n%s", transcript)
	}
}

func TestServerIsNotVerifiedAgainstAFileThatCommandsCanWrite(t *testing.T) {
	address, client, placeholder := startProxiedSite(t, "writable/roots.pem", func(http.ResponseWriter, *http.Request) {
		t.Error("the server received a request, expected certificate verification to fail")
	})
	if transcript := fetchTranscript(t, client, address, placeholder); !strings.Contains(transcript, "502") || !strings.Contains(transcript, "certificate") {
		t.Errorf("expected status 502 with a certificate error, actual response:\n%s", transcript)
	}
}

func FuzzMaskedBody(f *testing.F) {
	f.Add("abab", "xababab aba")
	f.Add(apiToken, "a"+apiToken+apiToken[:5])
	f.Fuzz(func(t *testing.T, apiToken, body string) {
		m := newMasker([]string{apiToken})
		streamed, err := io.ReadAll(&maskedBody{masker: m, source: iotest.OneByteReader(strings.NewReader(body))})
		if expected := m.MaskString(body); err != nil || string(streamed) != expected {
			t.Errorf("streamed %q, %v; expected %q", streamed, err, expected)
		}
		if apiToken != "" && !strings.Contains(apiToken, "*") && bytes.Contains(streamed, []byte(apiToken)) {
			t.Errorf("masked output %q contains the secret", streamed)
		}
	})
}

func formatPacketLines(lines ...string) (text string) {
	for _, line := range lines {
		text += fmt.Sprintf("%04x%s", len(line)+4, line)
	}
	return text + "0000"
}

func TestParsePush(t *testing.T) {
	for body, expected := range map[string]string{
		formatPacketLines("shallow ab", "00 ab refs/a\x00 report-status", "ab 00 refs/b\n", "ab cd refs/c") + "PACK": ": create refs/a, delete refs/b, update refs/c",
		formatPacketLines("ab cd refs/a\x00 push-options") + formatPacketLines("ci.skip"):                            `: update refs/a, with the options ["ci.skip"]`,
		formatPacketLines("push-cert\x00 report-status", "ab cd refs/a"):                                             "the push is signed or malformed",
		"0010ab cd": "the list of refs is malformed or too long",
	} {
		push, err := parsePush(strings.NewReader(body))
		actual := push.String()
		if err != nil {
			actual = err.Error()
		}
		if actual != expected {
			t.Errorf("parsePush(%q) = %q, expected %q", body, actual, expected)
		}
	}
}

func FuzzParsers(f *testing.F) {
	f.Add(formatPacketLines("00 ab refs/a\x00 push-options") + formatPacketLines("x"))
	f.Add("machine a login b password c\n[global]\nkey = one\n  two\n")
	f.Fuzz(func(t *testing.T, data string) {
		push, _ := parsePush(strings.NewReader(data))
		settings := map[string]string{}
		parseINI([]byte(data), settings)
		parsed := []string{parseNetrc([]byte(data), "a")["password"]}
		for _, update := range push.Updates {
			_, ref, _ := strings.Cut(update, " ")
			parsed = append(parsed, ref)
		}
		for key := range settings {
			parsed = append(parsed, key)
		}
		for _, text := range parsed {
			if !strings.Contains(data, text) {
				t.Errorf("parsed value %q is not a substring of the input", text)
			}
		}
	})
}
