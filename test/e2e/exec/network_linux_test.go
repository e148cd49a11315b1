package exec_test

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strconv"
	"strings"
	"sync"
	"testing"

	"belay/api"
	"belay/internal/belaytest"
)

// startEchoServer starts a loopback server on the host that responds with the request URI, and
// returns its port.
func startEchoServer(t *testing.T) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { fmt.Fprintln(w, "served", r.RequestURI) }))
	t.Cleanup(server.Close)
	return strconv.Itoa(server.Listener.Addr().(*net.TCPAddr).Port)
}

func TestHostPortNeedsAGrant(t *testing.T) {
	forEachBackend(t, func(s *commandFixture) {
		port := startEchoServer(s.t)
		s.runCommand(belaytest.FetchFunctions+"get "+port).AssertField("data.stdout", "")
		s.writeConfig("allow.ports = [" + port + "]")
		s.assertStdout(belaytest.FetchFunctions+"get "+port, "served /\n")
		s.assertStdout(belaytest.FetchFunctions+"proxied http://localhost:"+port+"/a", "served /a\n")
	})
}

func TestBlockedHostIsNamedAndCanBeApproved(t *testing.T) {
	forEachBackend(t, func(s *commandFixture) {
		// The upstream proxy is a loopback server, so the host name is never resolved.
		s.Environ = append(s.Environ, "HTTP_PROXY=http://127.0.0.1:"+startEchoServer(s.t))
		const fetch = belaytest.FetchFunctions + "proxied http://pkg.invalid/a"
		s.assertRunText(Args{"command": fetch}, "blocked connect pkg.invalid:80", "belay approve")
		s.resolveApproval(s.runCommand(fetch).Get("data.blocked.0.approval_id"), "approve", "session")
		s.assertStdout(fetch, "served http://pkg.invalid/a\n").AssertField("data.blocked", "[]")
	})
}

func TestAllowedHostnameDoesNotGrantLoopback(t *testing.T) {
	s := newCommandFixture(t, "auto")
	port := startEchoServer(t)
	s.writeConfig(`allow.hosts = ["localhost"]`)
	s.assertRunText(Args{"command": belaytest.FetchFunctions + "proxied http://localhost:" + port}, "cannot connect", "blocked connect localhost:"+port, "loopback address")
	s.writeConfig(`allow.hosts = ["127.0.0.1:` + port + `"]`)
	s.assertStdout(belaytest.FetchFunctions+"proxied http://127.0.0.1:"+port+"/", "served /\n")
}

func TestConnectionWaitsForInteractiveApproval(t *testing.T) {
	s := newCommandFixture(t, "auto")
	call, owner := s.GRPC(api.HeaderCanAsk, "1"), s.Client("owner")
	for decision, expected := range map[string]string{"approve": "served /\n", "deny": "declined"} {
		var running sync.WaitGroup
		running.Go(func() {
			if actual := call("run", Args{"command": belaytest.FetchFunctions + "proxied http://127.0.0.1:" + startEchoServer(t) + "/"}); !strings.Contains(actual.Get("data.stdout"), expected) {
				t.Errorf("after decision %s: run = %s, expected stdout to reflect the decision", decision, actual.JSON)
			}
		})
		var waiting *api.ListApprovalsResponse
		s.WaitUntil("the approval request", func() bool {
			waiting, _ = owner.ListApprovals(t.Context(), &api.ListApprovalsRequest{})
			return len(waiting.GetApprovals()) > 0 && waiting.GetApprovals()[0].GetHeld()
		})
		s.resolveApproval(waiting.GetApprovals()[0].GetId(), decision, "once")
		running.Wait()
	}
}

func TestOneApprovalCoversAllRegistries(t *testing.T) {
	forEachBackend(t, func(s *commandFixture) {
		modules, crates, other := startEchoServer(s.t), startEchoServer(s.t), startEchoServer(s.t)
		s.WriteFile(s.Home+"/bin/go", "#!/bin/sh\necho '{\"GOPROXY\": \"http://localhost:"+modules+",direct\"}'\n")
		s.Must(os.Chmod(s.Home+"/bin/go", 0o755))
		s.Environ = append(s.Environ, "PATH="+s.Home+"/bin:/usr/bin:/bin", "CARGO_REGISTRIES_CORP_INDEX=sparse+http://127.0.0.1:"+crates+"/")

		pending := s.runCommand(belaytest.FetchFunctions + "proxied http://localhost:" + modules + "/")
		s.resolveApproval(pending.Get("data.blocked.0.approval_id"), "approve", "workspace")
		s.assertStdout(belaytest.FetchFunctions+"proxied http://localhost:"+modules+"/go", "served /go\n")
		s.assertStdout(belaytest.FetchFunctions+"get "+crates+" /cargo", "served /cargo\n")
		s.runCommand(belaytest.FetchFunctions+"get "+other).AssertField("data.stdout", "")
	})
}

func TestServersInsideAreReachableAndCanBePublished(t *testing.T) {
	forEachBackend(t, func(s *commandFixture) {
		// belay is used as the server because it is available and any user can execute it.
		serve := func(port string) string {
			return fmt.Sprintf("BELAY_STATE_DIR=$(mktemp -d) %s serve --listen 127.0.0.1:%s 2>&1", s.Binary, port)
		}
		s.assertStdout("exec 8< <("+serve("0")+"); port=$(grep -m 1 -o '127.0.0.1:[0-9]*' <&8 | cut -d : -f 2); exec 9<>/dev/tcp/127.0.0.1/$port && echo connected", "connected\n")

		free, err := net.Listen("tcp", "127.0.0.1:0")
		s.Must(err)
		s.Must(free.Close())
		port := free.Addr().(*net.TCPAddr).Port
		id := s.startJob(serve(strconv.Itoa(port)), "ports", []int{port})
		s.controlJob("wait", id, "until", free.Addr().String()).AssertField("data.matched", "true")
		s.assertStdout(fmt.Sprintf("exec 9<>/dev/tcp/127.0.0.1/%d && echo connected", port), "connected\n")

		response, err := http.Post("http://"+free.Addr().String()+api.ExecutorIdentityProcedure, "application/json", strings.NewReader("{}"))
		s.Must(err)
		defer response.Body.Close()
		if body, _ := io.ReadAll(response.Body); !strings.Contains(string(body), "belay") {
			s.t.Errorf("the published port responded with %q, expected it to contain belay", body)
		}
	})
}
