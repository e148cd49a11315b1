package exec_test

import (
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"belay/internal/belaytest"
)

// startTLSProxy starts an https:// proxy that forwards nothing. It responds to each request,
// including a tunneled one, with the target and the proxy password.
func startTLSProxy(t *testing.T) *httptest.Server {
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, password, _ := (&http.Request{Header: http.Header{"Authorization": r.Header["Proxy-Authorization"]}}).BasicAuth()
		if r.Method != http.MethodConnect {
			fmt.Fprintln(w, "served", r.RequestURI, password)
			return
		}
		conn, tunnel, err := http.NewResponseController(w).Hijack()
		if err != nil {
			return
		}
		defer conn.Close()
		fmt.Fprint(conn, "HTTP/1.1 200 OK\r\n\r\n")
		line, _ := tunnel.ReadString('\n')
		fmt.Fprintln(conn, "tunnelled", strings.TrimSpace(line), r.Host, password)
	}))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	t.Cleanup(server.Close)
	return server
}

func TestConnectionsGoThroughAnHTTPSProxyOnlyIfItIsTrusted(t *testing.T) {
	t.Parallel()
	// The label exceeds the DNS limit of 63 bytes, so no DNS query is sent.
	host := strings.Repeat("a", 64) + ".invalid"
	fetch := belaytest.FetchFunctions + "proxied http://" + host + "/a"
	tunnel := `user=${HTTPS_PROXY#*//}; exec 9<>"/dev/tcp/127.0.0.1/${HTTPS_PROXY##*:}"
		printf 'CONNECT ` + host + `:443 HTTP/1.0\r\nProxy-Authorization: Basic %s\r\n\r\nhello\n' "$(printf %s "${user%@*}" | base64)" >&9; tail -n 1 <&9`
	for _, trusted := range []bool{true, false} {
		t.Run(fmt.Sprint("trusted=", trusted), func(t *testing.T) {
			s, proxy := newCommandFixture(t, "auto"), startTLSProxy(t)
			s.writeConfig(`allow.hosts = ["` + host + `"]`)
			s.Environ = append(s.Environ, "ALL_PROXY=https://me:secret@"+proxy.Listener.Addr().String())
			if !trusted {
				s.assertRunText(Args{"command": fetch}, "unknown authority")
				s.assertRunText(Args{"command": tunnel}, "unknown authority")
				return
			}
			s.WriteFile(s.Home+"/ca.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: proxy.Certificate().Raw})))
			s.Environ = append(s.Environ, "SSL_CERT_FILE="+s.Home+"/ca.pem")
			s.Server()
			s.assertStdout(fetch, "served http://"+host+"/a secret\n")
			s.assertStdout(tunnel, "tunnelled hello "+host+":443 secret\n")
		})
	}
}
