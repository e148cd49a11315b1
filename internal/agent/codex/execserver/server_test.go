//go:build unix

package execserver

import (
	"context"
	"encoding/json"
	"net/http"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/coder/websocket"

	"belay/internal/environ"
)

func TestListenerAcceptsOneClientWithTheSecret(t *testing.T) {
	home := t.TempDir()
	listener, err := Listen(t.Context(), Options{Home: home, CodexHome: home, Dir: home, Env: environ.Vars{"HOME": home}})
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	assertRejected := func(url string, expected int) {
		t.Helper()
		if _, response, _ := websocket.Dial(t.Context(), url, nil); response == nil || response.StatusCode != expected {
			t.Errorf("the response is %v, expected status %d", response, expected)
		}
	}
	assertRejected(strings.TrimSuffix(listener.URL, listener.secretPath), http.StatusForbidden)

	conn, _, err := websocket.Dial(t.Context(), listener.URL, nil)
	if err != nil {
		t.Fatal(err)
	}
	transport := newWebSocketTransport(conn)
	for request, expected := range map[string]string{
		`{"id":1,"method":"initialize","params":{"resumeSessionId":null}}`: `"cwd":"file://` + home,
		`{"id":"a","method":"http/request","params":{}}`:                   `{"id":"a","error":{"code":-32601`,
		`{"id":3,"method":"fs/readFile","params":{"path":"/etc/passwd"}}`:  `"code":-32602`,
		`{"id":4,"method":"process/start","params":{"argv":[]}}`:           `"code":-32602`,
	} {
		if err := transport.Send(t.Context(), []byte(request)); err != nil {
			t.Fatal(err)
		}
		if response, err := transport.Receive(t.Context()); !strings.Contains(string(response), expected) {
			t.Errorf("the response to %s is %s (%v), expected it to contain %s", request, response, err, expected)
		}
	}
	assertRejected(listener.URL, http.StatusConflict)
}

func TestOnlyTheMCPClientStartsAnUnconfinedProcess(t *testing.T) {
	for encoded, expected := range map[string]bool{
		`{"processId": "mcp-stdio-1", "pipeStdin": true}`:                 true,
		`{"processId": "mcp-stdio-1", "pipeStdin": true, "metadata": {}}`: false,
		`{"processId": "mcp-stdio-1"}`:                                    false,
		`{"processId": "123-abc", "pipeStdin": true}`:                     false,
	} {
		var params startParams
		if err := json.Unmarshal([]byte(encoded), &params); err != nil || isMCPServer(&params) != expected {
			t.Errorf("%s: error %v, expected isMCPServer to return %v", encoded, err, expected)
		}
	}
}

func TestBuildEnvironmentAppliesThePolicy(t *testing.T) {
	inherited := environ.Vars{"PATH": "p", "MY_key": "k", "AWS_REGION": "r", "OTHER": "o", URLVariable: "ws://secret"}
	for _, c := range []struct {
		policy   *envPolicy
		expected string
	}{
		{nil, "ADDED=a"},
		{&envPolicy{Inherit: "core"}, "ADDED=a PATH=p"},
		{&envPolicy{Inherit: "all", Exclude: []string{"aws_*"}}, "ADDED=a OTHER=o PATH=p"},
		{&envPolicy{Inherit: "all", IgnoreDefaultExcludes: true, Set: map[string]string{"MY_SET": "s"}, IncludeOnly: []string{"my_???", "CODEX*"}}, "ADDED=a MY_SET=s MY_key=k"},
	} {
		pairs := buildEnvironment(inherited, &startParams{EnvPolicy: c.policy, Env: map[string]string{"ADDED": "a"}}).Pairs()
		if actual := strings.Join(slices.Sorted(slices.Values(pairs)), " "); actual != c.expected {
			t.Errorf("the environment for %+v is %q, expected %q", c.policy, actual, c.expected)
		}
	}
}

func TestReadReportsTheExitAfterAllOutput(t *testing.T) {
	var methods []string
	log := newOutputLog("p", func(_ context.Context, method string, _ any) { methods = append(methods, method) })
	log.appendOutput(t.Context(), "stdout", []byte("first"))
	log.appendOutput(t.Context(), "stderr", []byte("second"))
	log.finish(t.Context(), 3)
	if expected := []string{"process/output", "process/output", "process/exited", "process/closed"}; !slices.Equal(methods, expected) {
		t.Errorf("the notifications are %q, expected %q", methods, expected)
	}
	if page := log.read(t.Context(), &processParams{MaxBytes: 6}); page["nextSeq"] != 2 || page["exited"] != false {
		t.Errorf("the first page is %v, expected nextSeq 2 and no exit", page)
	}
	if page := log.read(t.Context(), &processParams{AfterSeq: 1, MaxBytes: 6}); page["nextSeq"] != 5 || page["closed"] != true {
		t.Errorf("the second page is %v, expected nextSeq 5 and a closed process", page)
	}
}

func FuzzFileURI(f *testing.F) {
	for _, seed := range []string{"file:///a%20b/%23%3F%FF", "file://host/a", "file:a", "file:///a/../%00"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var first, second fileURI
		if first.UnmarshalText([]byte(text)) != nil {
			return
		}
		encoded, _ := first.MarshalText()
		if err := second.UnmarshalText(encoded); err != nil || second != first || !path.IsAbs(string(first)) {
			t.Errorf("%q decodes to %q, and its encoding %q to %q (%v), expected one absolute path", text, first, encoded, second, err)
		}
	})
}
