package remote_test

import (
	"context"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"belay/api"
	"belay/client"
	"belay/internal/belaytest"
)

func TestSessionSurvivesDaemonCrash(t *testing.T) {
	t.Parallel()
	env := belaytest.New(t)
	env.WriteFile("a.txt", "one\n")
	call := env.MCP("--structured").Call
	edit := Args{"path": "a.txt", "old_string": "one", "new_string": "two", "call_id": "first"}
	call("edit", edit).AssertOK()
	env.KillDaemon()
	call("edit", edit).AssertOK().AssertField("data.replayed", "true")
	call("undo", nil).AssertOK()
	if actual := env.ReadFile("a.txt"); actual != "one\n" {
		t.Errorf("a.txt contains %q, expected \"one\\n\"", actual)
	}
}

func TestOnlyIdentityIsUnauthenticated(t *testing.T) {
	t.Parallel()
	env := belaytest.New(t)
	server := env.Server()
	response, body := belaytest.SendHTTP(t, server, "/belay.v1.Executor/Identity", "{}", api.HeaderAuthorization, "")
	var identity map[string]any
	env.Must(json.Unmarshal([]byte(body), &identity))
	if response.StatusCode != http.StatusOK || identity["name"] != "belay" || identity["status"] != "ok" ||
		identity["pid"] != float64(server.Command.Process.Pid) || strings.Contains(body, "/") {
		t.Errorf("Identity returned %s %s, expected status 200 with the name belay, status ok, the daemon's PID and no path", response.Status, body)
	}
	for _, rpc := range []string{"Health", "Shutdown", "ListAllowedParent", "StatFile"} {
		if response, body := belaytest.SendHTTP(t, server, "/belay.v1.Executor/"+rpc, "{}", api.HeaderAuthorization, "Bearer wrong"); response.StatusCode != http.StatusUnauthorized {
			t.Errorf("%s with a wrong token returned %s %s, expected status 401", rpc, response.Status, body)
		}
	}
}

func TestBrokenConfigStopsCallsButNotIdentity(t *testing.T) {
	t.Parallel()
	env := belaytest.New(t)
	env.WriteFile(env.Config, "\nteir = \"readonly\"\n")
	env.CLI()("stat", Args{"path": "."}).AssertError("INVALID_CONFIG", "teir")
	identity, err := env.Client("").Identity(context.Background(), new(api.IdentityRequest))
	if err != nil || identity.GetStatus() != "degraded" {
		t.Errorf("Identity = %v, %v; expected status degraded", identity, err)
	}
	env.WriteFile(env.Config, "")
	env.CLI()("stat", Args{"path": "."}).AssertOK()
}

func TestJSONOverHTTPRejectsUnknownArgument(t *testing.T) {
	t.Parallel()
	env := belaytest.New(t)
	server := env.Server()
	headers := []string{api.HeaderWorkspace, url.PathEscape(env.Workspace)}
	if response, body := belaytest.SendHTTP(t, server, "/belay.v1.Executor/WriteFile", `{"path":"a","content":"x","dryrun":true}`, headers...); response.StatusCode != http.StatusBadRequest || !strings.Contains(body, "dryrun") {
		t.Errorf("WriteFile with the unknown field dryrun returned %s %s, expected status 400 and an error about the field", response.Status, body)
	}
	if _, body := belaytest.SendHTTP(t, server, "/belay.v1.Executor/StatFile", `{"path":"a"}`, headers...); !strings.Contains(body, `"exists":false,"kind":"","bytes":0`) {
		t.Errorf("the file was written, or zero values are missing: %s", body)
	}
}

func TestStateIDIsStableUntilDirectoryIsReplaced(t *testing.T) {
	t.Parallel()
	env := belaytest.New(t)
	id := func() string {
		health, err := env.Client("").Health(context.Background(), new(api.HealthRequest))
		env.Must(err)
		env.RunCLI("stop")
		return health.GetStateId()
	}
	first, second := id(), id()
	env.Must(os.RemoveAll(env.State))
	if third := id(); first == "" || first != second || third == first {
		t.Errorf("state IDs = %q, %q, %q; expected the first two to be equal and nonempty, and the third to differ", first, second, third)
	}
}

func TestProtocolMismatchIsRejectedWithHint(t *testing.T) {
	t.Parallel()
	env := belaytest.New(t)
	env.GRPC("belay-protocol", "99")("write", Args{"path": "a", "content": "x"}).AssertError("PROTOCOL_MISMATCH", "belay stop")
	env.GRPC()("stat", Args{"path": "a"}).AssertField("data.exists", "false")

	newerServer := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("belay-protocol", "99")
		w.Header().Set("Content-Type", "application/proto")
	}))
	defer newerServer.Close()
	env.CLI("--server", newerServer.URL)("stat", Args{"path": "a"}).AssertError("PROTOCOL_MISMATCH", "same version")
}

func TestIdleDaemonIsReplacedByNewerBinaryOrServe(t *testing.T) {
	t.Parallel()
	env := belaytest.New(t)
	env.RunCLI("stat", ".")
	old := env.DaemonPID()

	newer := filepath.Join(env.Dir, "belay-newer"+filepath.Ext(env.Binary))
	env.Must(os.WriteFile(newer, []byte(env.ReadFile(env.Binary)), 0o755))
	env.Must(os.Chtimes(newer, time.Now(), time.Now().Add(time.Hour)))
	if result := env.Run(env.Command(newer, "stat", ".")); result.ExitCode != 0 || env.DaemonPID() == old {
		t.Fatalf("a newer binary did not replace the daemon: %+v", result)
	}
	upgraded := env.DaemonPID()
	env.RunCLI("stat", ".")
	if env.DaemonPID() != upgraded {
		t.Errorf("an older binary replaced the daemon")
	}
	if server := env.Serve(); env.DaemonPID() != server.Command.Process.Pid {
		t.Errorf("belay serve did not replace the daemon")
	}
	if result := env.RunCLI("serve", "--listen", "127.0.0.1:0"); result.ExitCode != 1 || !strings.Contains(result.Stderr, "belay stop") {
		t.Errorf("a second belay serve = %+v, expected exit code 1 and a hint to run belay stop", result)
	}
}

func TestLongStatePathStillHasASocket(t *testing.T) {
	t.Parallel()
	deep := filepath.Join(belaytest.New(t).Dir, strings.Repeat("d", 120))
	if err := os.Mkdir(deep, 0o755); err != nil {
		t.Fatal(err)
	}
	belaytest.New(t, belaytest.WithBaseDir(deep)).CLI()("stat", Args{"path": "."}).AssertOK()
}

func TestClientGeneratesNewCallIDPerInvocation(t *testing.T) {
	t.Parallel()
	env := belaytest.New(t)
	env.WriteFile("a", "x")
	daemon := env.Client("go")
	editRequest := &api.EditFileRequest{Path: "a", OldString: new("x"), NewString: new("xx"), ReplaceAll: true}
	for range 2 {
		_, err := daemon.EditFile(context.Background(), editRequest)
		env.Must(err)
	}
	if actual := env.ReadFile("a"); actual != "xxxx" {
		t.Errorf("file a contains %q, expected xxxx", actual)
	}
	offlineClient, err := client.New(client.Options{StateDir: env.Home, NoStart: true})
	env.Must(err)
	if _, err := offlineClient.EditFile(context.Background(), editRequest); api.CodeOf(err) != api.Unavailable || api.AsError(err).GetEffect() != api.EffectNone {
		t.Errorf("EditFile error without a daemon = %v, expected UNAVAILABLE with no effect", err)
	}
}
