//go:build full

package mcp_test

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"path/filepath"
	"strings"
	"testing"

	"belay/api"
	"belay/internal/belaytest"
)

// TestMCPConformance runs the scenarios of the official suite that require no specific tool,
// resource or prompt.
func TestMCPConformance(t *testing.T) {
	t.Parallel()
	env := belaytest.New(t)
	server := env.Serve(env.Workspace)
	// The suite cannot send a token. This proxy adds one, and forwards Host and Origin unchanged.
	forwarder := &httputil.ReverseProxy{FlushInterval: -1, Rewrite: func(r *httputil.ProxyRequest) {
		r.Out.URL.Scheme, r.Out.URL.Host = "http", server.Address
		r.Out.Header.Set(api.HeaderAuthorization, "Bearer "+server.Token)
	}}
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_ = http.NewResponseController(w).EnableFullDuplex() // see https://go.dev/issue/40747
		forwarder.ServeHTTP(w, r)
	}))
	defer proxy.Close()

	suite := filepath.Join(belaytest.NodeModules(t), ".bin", "conformance")
	for version, scenarios := range map[string]string{
		"2025-06-18": "server-initialize ping logging-set-level tools-list resources-list prompts-list",
		"2025-11-25": "server-initialize ping logging-set-level tools-list resources-list prompts-list dns-rebinding-protection",
		"2026-07-28": "server-stateless tools-list resources-list prompts-list dns-rebinding-protection caching " +
			"http-header-validation sep-2164-resource-not-found server-sse-multiple-streams",
	} {
		for scenario := range strings.FieldsSeq(scenarios) {
			results := filepath.Join(env.Dir, version+scenario)
			run := env.Run(env.Command(suite, "server", "--url", proxy.URL+"/mcp", "--spec-version", version, "--scenario", scenario, "-o", results))
			files, _ := filepath.Glob(filepath.Join(results, "*", "checks.json"))
			if len(files) != 1 {
				t.Fatalf("%s %s returned no results: %.2000s", version, scenario, run.Stdout+run.Stderr)
			}
			var checks []struct{ ID, Status, ErrorMessage string }
			env.Must(json.Unmarshal([]byte(env.ReadFile(files[0])), &checks))
			passed := 0
			for _, check := range checks {
				// Some server-stateless checks require a fixture, and report "Not testable".
				if check.Status == "FAILURE" && !strings.HasPrefix(check.ErrorMessage, "Not testable") {
					t.Errorf("version %s, scenario %s: check %s failed: %s", version, scenario, check.ID, check.ErrorMessage)
				} else if check.Status == "SUCCESS" {
					passed++
				}
			}
			t.Logf("%s %s: %d of %d checks passed", version, scenario, passed, len(checks))
			if passed == 0 {
				t.Errorf("%s %s passed no checks", version, scenario)
			}
		}
	}
}
