package remote_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"belay/api"
	"belay/internal/belaytest"
)

func TestPairingFromRequestToRevocation(t *testing.T) {
	t.Parallel()
	env := belaytest.New(t)
	env.WriteFile("f", "hello\n")
	server := "BELAY_SERVER=https://" + env.Serve("--tls-self-signed", env.Workspace).Address

	pending := belaytest.AssertExit(t, belaytest.RunRemoteCLI(env, []string{server}, "pair", "request", "--name", "laptop\u202e", "--kind", "harness"), 0, "belay pair approve")
	id := regexp.MustCompile(`approve (\w+)`).FindStringSubmatch(pending.Stdout)[1]
	if list := belaytest.AssertExit(t, env.RunCLI("pair", "list"), 0, id+" pending", `name="laptop`, "kind=harness"); strings.Contains(list.Stdout, "\u202e") {
		t.Errorf("the output contains an unescaped U+202E: %q", list.Stdout)
	}
	belaytest.AssertExit(t, belaytest.RunRemoteCLI(env, []string{server}, "read", "f"), 1, "certificate is not trusted")

	token := strings.TrimSpace(belaytest.AssertExit(t, env.RunCLI("pair", "approve", id, "--client", "laptop"), 0, env.PolicyFile()).Stdout)
	paired := []string{server, "BELAY_TOKEN=" + token}
	belaytest.AssertExit(t, belaytest.RunRemoteCLI(env, paired, "read", "f"), 1, "INVALID_CONFIG")
	env.WritePolicy("[[client]]\nid = 'laptop'\nfolder = [{path = '" + env.Workspace + "', permissions = ['read']}]\n")
	belaytest.AssertExit(t, belaytest.RunRemoteCLI(env, paired, "read", "f"), 0, "hello")
	belaytest.AssertExit(t, belaytest.RunRemoteCLI(env, paired, "pair", "list"), 1, "only the owner")

	mcp := env.Command(env.Binary, "mcp", "--server", strings.TrimPrefix(server, "BELAY_SERVER="), "--workspace", env.Workspace)
	mcp.Env = slices.Concat(env.Environ, paired)
	if text := env.StartMCP(mcp).CallText("read", Args{"path": "f"}); !strings.Contains(text, "hello") {
		t.Errorf("read through belay mcp returned %s, expected it to contain hello", text)
	}

	belaytest.AssertExit(t, env.RunCLI("pair", "revoke", "laptop"), 0, "revoked laptop")
	belaytest.AssertExit(t, belaytest.RunRemoteCLI(env, paired, "read", "f"), 1, "revoked")
	secret, _, _ := strings.Cut(token, ".")
	env.Must(filepath.WalkDir(env.State, func(path string, _ fs.DirEntry, _ error) error {
		if stored, _ := os.ReadFile(path); strings.Contains(string(stored), secret) { // directories and sockets read as empty
			t.Errorf("the token is stored in %s", path)
		}
		return nil
	}))
}

func TestPairingRejectsClientIDBoundToToken(t *testing.T) {
	t.Parallel()
	env := belaytest.New(t)
	env.WritePolicy(env.PolicyEntry("ci", belaytest.Grants{".": "read"}))
	untrusted := env.NewCaller(env.Serve(env.Workspace).GRPC(api.HeaderAuthorization, ""))
	id := untrusted("stat", Args{"path": "."}).AssertError("UNAUTHENTICATED").Get("error.pairing_id")
	belaytest.AssertExit(t, env.RunCLI("pair", "approve", id, "--client", "ci"), 1, "token_sha256", env.PolicyFile())
	env.WritePolicy("[[client]]\nid = 'ci'\n")
	belaytest.AssertExit(t, env.RunCLI("pair", "approve", id, "--client", "ci"), 0, api.TokenPrefix)
}

func TestTokenIsNotSentToAServerThatItDoesNotPin(t *testing.T) {
	t.Parallel()
	env := belaytest.New(t)
	server := env.Serve("--tls-self-signed", env.Workspace)
	token := "BELAY_TOKEN=" + belaytest.Token("ci") + "." + api.Pin([]byte("another key"))
	belaytest.AssertExit(t, belaytest.RunRemoteCLI(env, []string{token}, "--server", "https://"+server.Address, "stat", "."), 1, "token's pin")
	if result := belaytest.AssertExit(t, env.RunCLI("audit", "query", "--tool", "stat"), 0); result.Stdout != "" {
		t.Errorf("the server received the call: %s", result.Stdout)
	}
}

func TestUnknownClientIsListedWithDeclaredMetadata(t *testing.T) {
	t.Parallel()
	env := belaytest.New(t)
	server := env.Serve(env.Workspace)
	untrusted := env.NewCaller(server.GRPC(api.HeaderAuthorization, "Bearer wrong", api.HeaderClientKind, "browser",
		api.HeaderClientMAC, "02:00:00:00:00:01", api.HeaderHardwareID, "hw-1", api.HeaderBrowserFingerprint, "fp-1"))
	id := untrusted("stat", Args{"path": "."}).AssertError("UNAUTHENTICATED", "belay pair approve").Get("error.pairing_id")
	untrusted("stat", Args{"path": "."}).AssertField("error.pairing_id", id)
	belaytest.AssertExit(t, env.RunCLI("pair", "list"), 0, id+" pending", "kind=browser mac=02:00:00:00:00:01 hardware_id=hw-1 browser_fingerprint=fp-1")
	belaytest.AssertExit(t, env.RunCLI("token"), 0, server.Token)
}

func TestPolicyChangeAppliesToNextCall(t *testing.T) {
	t.Parallel()
	env := belaytest.New(t)
	env.WriteFile("f", "hello\n")
	reader := env.PolicyEntry("ci", belaytest.Grants{".": "read"})
	env.WritePolicy(reader)
	server := env.Serve(env.Workspace)
	call := env.NewCaller(server.GRPC(belaytest.NewAuthHeaders("ci")...))
	for code, change := range map[string]func(){
		"POLICY_DENIED": func() { env.WritePolicy(env.PolicyEntry("ci", nil)) },
		"UNAUTHENTICATED": func() {
			env.WritePolicy(regexp.MustCompile(`[0-9a-f]{64}`).ReplaceAllString(reader, strings.Repeat("0", 64)))
		},
	} {
		call("read", Args{"path": "f"}).AssertOK()
		change()
		call("read", Args{"path": "f"}).AssertError(code)
		env.WritePolicy(reader)
	}
	env.WritePolicy(reader + "[broken")
	call("read", Args{"path": "f"}).AssertError("INVALID_CONFIG")
	env.Must(os.Remove(env.PolicyFile()))
	call("read", Args{"path": "f"}).AssertError("INVALID_CONFIG")
	env.NewCaller(server.GRPC())("read", Args{"path": "f"}).AssertOK()
}

func TestDoctorChecksThePolicy(t *testing.T) {
	t.Parallel()
	env := belaytest.New(t)
	if report := env.RunCLI("doctor").Stdout; strings.Contains(report, "policy in") {
		t.Errorf("belay doctor without a policy file printed %s, expected no policy check", report)
	}
	env.WritePolicy(env.PolicyEntry("ci", belaytest.Grants{".": "read"}))
	if report := env.RunCLI("doctor").Stdout; !strings.Contains(report, "ok     policy in") {
		t.Errorf("belay doctor with a valid policy file printed %s, expected a passed policy check", report)
	}
	env.WritePolicy(env.PolicyEntry("ci", belaytest.Grants{".": "reed"}))
	belaytest.AssertExit(t, env.RunCLI("doctor"), 1, "FAILED policy in", "reed")
	env.Environ = append(env.Environ, "BELAY_POLICY="+env.Path("absent.toml"))
	belaytest.AssertExit(t, env.RunCLI("doctor"), 1, "FAILED policy in", "absent.toml")
}

func TestServeRejectsClientAccessibleStateOrPolicy(t *testing.T) {
	t.Parallel()
	env := belaytest.New(t)
	env.WriteFile("policy.toml", "version = 1\n")
	serve := func(args ...string) belaytest.Result {
		return env.RunCLI(append([]string{"serve", "--listen", "127.0.0.1:0"}, args...)...)
	}
	belaytest.AssertExit(t, serve("--policy", "policy.toml", env.Workspace), 1, env.Path("policy.toml"), "a client could access it")

	// The same check applies to a policy file that is created after startup.
	server := env.Serve(env.Dir)
	env.WritePolicy(env.PolicyEntry("ci", belaytest.Grants{".": "read list"}))
	env.NewCaller(server.GRPC(belaytest.NewAuthHeaders("ci")...))("stat", Args{"path": "."}).AssertError("INVALID_CONFIG")
	belaytest.AssertExit(t, env.RunCLI("stop"), 0)
	belaytest.AssertExit(t, serve(env.Dir), 1, env.State, "a client could access it")

	env.WritePolicy("[[client]]\nname = 'ci'\n")
	belaytest.AssertExit(t, serve(env.Workspace), 1, "line 3", "unknown key")
}

func TestWriteOnlyClientCannotSeeFileContent(t *testing.T) {
	t.Parallel()
	env := belaytest.New(t)
	env.WriteFile("f", "MARKER one\nkey = 1\nMARKER two\n")
	env.WritePolicy(env.PolicyEntry("blind", belaytest.Grants{".": "write undo list search"}))
	server := env.Serve(env.Workspace)
	call := env.NewCaller(server.GRPC(belaytest.NewAuthHeaders("blind")...))
	edited := call("edit", Args{"path": "f", "old_string": "key = 1", "new_string": "key = 2"}).AssertOK()
	for _, outcome := range []belaytest.Outcome{
		edited,
		call("edit", Args{"path": "f", "old_string": "key = 2", "new_string": "x", "dry_run": true}).AssertOK(),
		call("edit", Args{"path": "f", "old_string": "MARKEQ one", "new_string": "x"}).AssertError("EDIT_CONFLICT"),
		call("edit", Args{"path": "f", "old_string": "ARK", "new_string": "x"}).AssertError("EDIT_CONFLICT"),
		env.NewCaller(server.GRPC(belaytest.NewAuthHeaders("blind", api.HeaderSession, "new")...))("write", Args{"path": "f", "content": "x"}),
		call("write", Args{"path": "f", "content": "x", "expected_revision": "0000000000000000"}),
		call("write", Args{"path": "f", "content": "x", "overwrite": true, "dry_run": true}).AssertOK(),
		call("patch", Args{"patch": "--- a/f\n+++ b/f\n@@ -1,2 +1,2 @@\n MARKEQ one\n-key = 2\n+key = 3\n"}),
		call("patch", Args{"patch": "*** Begin Patch\n*** Update File: f\n@@\n-key = 2\n+key = 3\n*** End Patch\n", "dry_run": true}).AssertOK(),
		call("history", Args{"call": edited.Get("data.call_id")}),
		call("undo", Args{"dry_run": true}).AssertOK(),
		call("undo", Args{}).AssertOK(),
	} {
		if strings.Contains(outcome.JSON, "MARKER") {
			t.Errorf("the file content appears in %s", outcome.JSON)
		}
	}
	call("stat", Args{"path": "f"}).AssertOK().AssertField("data.revision", "")
}

func TestReadOnlyOverridesEveryGrant(t *testing.T) {
	t.Parallel()
	env := belaytest.New(t)
	env.WriteFile("f", "hello\n")
	env.WritePolicy(env.PolicyEntry("ci", belaytest.Grants{".": belaytest.AllPermissions}))
	server := env.Serve("--read-only", env.Workspace)
	env.Environ = append(env.Environ, "BELAY_READ_ONLY=false", "BELAY_TIER=full")
	for _, call := range []belaytest.Caller{env.NewCaller(server.GRPC(belaytest.NewAuthHeaders("ci")...)), env.NewCaller(server.GRPC()), env.CLI()} {
		call("read", Args{"path": "f"}).AssertOK()
		call("write", Args{"path": "g", "content": "x"}).AssertError("POLICY_DENIED", "read-only")
		call("run", Args{"command": "true"}).AssertError("POLICY_DENIED", "read-only")
	}
}
