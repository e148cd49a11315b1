package remote_test

import (
	"bufio"
	"encoding/json"
	"strings"
	"testing"

	"belay/api"
	"belay/internal/belaytest"
)

const mcpPing = `{"jsonrpc":"2.0","id":1,"method":"ping"}`

func TestServeRejectsUnsafeOrIncompleteListenerConfig(t *testing.T) {
	t.Parallel()
	env := belaytest.New(t)
	for args, expected := range map[string]string{
		"--listen 0.0.0.0:0":                      "needs TLS",
		"--listen :0":                             "needs TLS",
		"--tls-cert c.pem":                        "--tls-key",
		"--tls-client-ca ca.pem":                  "--tls-self-signed",
		"--tls-cert c.pem --tls-key k.pem":        "c.pem",
		"--tls-self-signed --tls-client-ca c.pem": "c.pem",
	} {
		belaytest.AssertExit(t, env.RunCLI(strings.Fields("serve --listen 127.0.0.1:0 "+args)...), 1, expected)
	}
	env.WriteFile(env.Config, "[tls]\nclient_ca = 7\n")
	belaytest.AssertExit(t, env.RunCLI("serve", "--listen", "127.0.0.1:0", "--tls-self-signed"), 1, "line 2")
}

func TestTheWrongSchemeIsExplained(t *testing.T) {
	t.Parallel()
	plain, secured := belaytest.New(t), belaytest.New(t)
	belaytest.AssertExit(t, belaytest.RunRemoteCLI(plain, nil, "--server", "https://"+plain.Server().Address, "stat", "."), 2, "does not use TLS")
	belaytest.AssertExit(t, belaytest.RunRemoteCLI(secured, nil, "--server", "http://"+secured.Serve("--tls-self-signed", secured.Workspace).Address, "stat", "."), 2, "https URL")
}

func TestHostAndOriginAreCheckedOnEveryRoute(t *testing.T) {
	t.Parallel()
	env := belaytest.New(t)
	server := env.Serve("--host", "belay.test", "--origin", "https://app.test", env.Workspace)
	for path, body := range map[string]string{api.ExecutorIdentityProcedure: "{}", "/mcp": mcpPing, "/metrics": "", "/healthz": ""} {
		for header, expected := range map[[2]string]int{
			{"Host", "localhost:1"}: 200, {"Host", "[::1]:1"}: 200, {"Host", "BELAY.test"}: 200,
			{"Host", "rebound.test"}: 403, {"Host", "localhost.rebound.test"}: 403, {"Host", "192.0.2.1"}: 403,
			{"Origin", "http://" + server.Address}: 200, {"Origin", "https://app.test"}: 200,
			{"Origin", "http://app.test"}: 403, {"Origin", "http://127.0.0.1:1"}: 403, {"Origin", "null"}: 403,
		} {
			if response, responseBody := belaytest.SendHTTP(t, server, path, body, header[:]...); response.StatusCode != expected {
				t.Errorf("%s with %s returned %d, expected %d: %s", path, header, response.StatusCode, expected, responseBody)
			}
		}
	}
	preflight, _ := belaytest.SendHTTP(t, server, "/mcp", "", "Method", "OPTIONS", "Origin", "https://app.test", "Access-Control-Request-Headers", "authorization")
	if actual := preflight.Header; actual.Get("Access-Control-Allow-Origin") != "https://app.test" || actual.Get("Access-Control-Allow-Headers") != "authorization" {
		t.Errorf("the preflight returned %v, expected it to allow the origin https://app.test and the header authorization", actual)
	}
	belaytest.AssertExit(t, env.RunCLI("audit", "query", "--decision", "deny"), 0, "HTTP POLICY_DENIED url=/mcp")
}

func TestMCPAndMetricsNeedAToken(t *testing.T) {
	t.Parallel()
	env := belaytest.New(t)
	env.WritePolicy(env.PolicyEntry("prometheus", nil))
	server := env.Serve("--log-format", "json", env.Workspace)
	for path, body := range map[string]string{"/mcp": mcpPing, "/metrics": ""} {
		if response, responseBody := belaytest.SendHTTP(t, server, path, body, api.HeaderAuthorization, ""); response.StatusCode != 401 || response.Header.Get("WWW-Authenticate") == "" {
			t.Errorf("%s without a token returned %d, expected 401 with WWW-Authenticate: %s", path, response.StatusCode, responseBody)
		}
	}
	env.NewCaller(server.GRPC())("stat", Args{"path": "."}).AssertOK()
	_, page := belaytest.SendHTTP(t, server, "/metrics", "", belaytest.NewAuthHeaders("prometheus")...)
	for _, line := range []string{
		`belay_calls_total{rpc="StatFile",status="completed"} 1`, `belay_calls_total{rpc="HTTP",status="rejected"} 2`,
		`belay_call_seconds_bucket{rpc="StatFile",le="+Inf"} 1`, "belay_audit_sequence 3", "belay_pairings_pending 1",
	} {
		if !strings.Contains(page, "\n"+line+"\n") {
			t.Errorf("the line %s is missing from the metrics:\n%s", line, page)
		}
	}
	for line := range strings.Lines(server.Log()) {
		if !json.Valid([]byte(line)) {
			t.Errorf("a line of the log is not JSON: %s", line)
		}
	}
}

func TestMutualTLSRequiresCertificateAndToken(t *testing.T) {
	t.Parallel()
	env := belaytest.New(t)
	serverCert, trustedCert, untrusted := belaytest.WriteCertificate(env, "server"), belaytest.WriteCertificate(env, "known"), belaytest.WriteCertificate(env, "untrusted")
	server := env.Serve("--tls-cert", serverCert+".crt", "--tls-key", serverCert+".key", "--tls-client-ca", trustedCert+".crt", env.Workspace)
	stat := func(token, certificate string) belaytest.Result {
		variables := []string{"BELAY_SERVER=https://" + server.Address, "BELAY_CA_CERT=" + serverCert + ".crt", "BELAY_TOKEN=" + token}
		if certificate != "" {
			variables = append(variables, "BELAY_CLIENT_CERT="+certificate+".crt", "BELAY_CLIENT_KEY="+certificate+".key")
		}
		return belaytest.RunRemoteCLI(env, variables, "stat", ".")
	}
	belaytest.AssertExit(t, stat(server.Token, trustedCert), 0)
	belaytest.AssertExit(t, stat("", trustedCert), 1, "pending")
	belaytest.AssertExit(t, stat(server.Token, ""), 1, "needs a client certificate")
	belaytest.AssertExit(t, stat(server.Token, untrusted), 1, "certificate")
	if records, text := belaytest.ReadAuditRecords(env, "stat"); records[0].GetCertificate() != "CN=known" {
		t.Errorf("the audit log contains %s, expected a stat record with the certificate CN=known", text)
	}

	belaytest.WriteCertificate(env, "server") // the client now trusts only the renewed one
	belaytest.AssertExit(t, stat(server.Token, trustedCert), 0)
}

func TestServeSurvivesClosedStderr(t *testing.T) {
	t.Parallel()
	env := belaytest.New(t)
	serve := env.Command(env.Binary, "serve", "--listen", "127.0.0.1:0")
	log, err := serve.StderrPipe()
	env.Must(err)
	env.Must(serve.Start())
	t.Cleanup(func() { _ = serve.Process.Kill() })
	for lines := bufio.NewScanner(log); lines.Scan(); {
		if strings.Contains(lines.Text(), "serving") {
			break
		}
	}
	env.Must(log.Close())
	belaytest.AssertExit(t, env.RunCLI("stop"), 0) // makes the daemon write to the closed log
	env.Must(serve.Wait())
}
