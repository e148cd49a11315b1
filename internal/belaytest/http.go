package belaytest

import (
	"cmp"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"belay/api"
)

// SendHTTP sends body as a JSON POST with the owner's token, or a GET if body is empty. headers are
// name/value pairs that add or override headers; an empty value removes one, and the name "Method"
// overrides the method.
func SendHTTP(t *testing.T, server *Server, path, body string, headers ...string) (*http.Response, string) {
	t.Helper()
	request, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, "http://"+server.Address+path, strings.NewReader(body))
	if body == "" {
		request.Method = http.MethodGet
	}
	headers = append([]string{
		"Content-Type", "application/json", "Accept", "application/json, text/event-stream",
		api.HeaderAuthorization, "Bearer " + server.Token, api.HeaderWorkspace, server.Command.Dir,
	}, headers...)
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
		if headers[i+1] == "" {
			request.Header.Del(headers[i])
		}
	}
	request.Host, request.Method = request.Header.Get("Host"), cmp.Or(request.Header.Get("Method"), request.Method)
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	responseBody, err := io.ReadAll(response.Body)
	if err != nil {
		t.Fatal(err)
	}
	return response, string(responseBody)
}

// FetchFunctions defines bash functions that send a GET and print the last line of the response:
// `get PORT PATH` connects directly, and `proxied URL` through $HTTP_PROXY.
const FetchFunctions = `
get() { exec 9<>"/dev/tcp/127.0.0.1/$1" && printf 'GET %s HTTP/1.0\r\n%b\r\n' "${2:-/}" "$3" >&9 && tail -n 1 <&9; }
proxied() { local user=${HTTP_PROXY#*//}; get "${HTTP_PROXY##*:}" "$1" "Proxy-Authorization: Basic $(printf %s "${user%@*}" | base64)\r\n"; }
`

// StartSite starts a loopback server that responds with "served". It returns the server's port and
// a command that fetches the response through the sandbox's proxy.
func StartSite(t *testing.T) (fetch, port string) {
	t.Helper()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write([]byte("served")) }))
	t.Cleanup(server.Close)
	return "(" + FetchFunctions + `[ "$(proxied ` + server.URL + `/)" = served ] && printf served)`, server.URL[strings.LastIndexByte(server.URL, ':')+1:]
}
