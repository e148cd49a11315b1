package credential

import (
	"encoding/base64"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"

	"belay/internal/sandbox/proxy"
)

// An authorization is the headers that authenticate a request.
type authorization struct {
	header  http.Header
	secrets []string // the texts to mask in a response
}

func newAuthorization(value string, secrets ...string) *authorization {
	return &authorization{http.Header{"Authorization": {value}}, secrets}
}

func newBasicAuthorization(user, password string) *authorization {
	encoded := base64.StdEncoding.EncodeToString([]byte(user + ":" + password))
	if password == "" {
		password = user // a token
	}
	if len(password) < minMaskedBytes {
		return newAuthorization("Basic "+encoded, encoded)
	}
	return newAuthorization("Basic "+encoded, encoded, password)
}

// A Registry is a package registry in the owner's configuration files.
type Registry struct {
	proxy.Registry

	// url is the prefix of the requests that are authenticated.
	url *url.URL
	// authorization is nil for a public registry.
	authorization *authorization
	// vars are variables that the package manager needs in the sandbox.
	vars map[string]string
}

// allowsRequest reports whether request only reads packages or their metadata from r.
func (r Registry) allowsRequest(request *http.Request) bool {
	requestPath := request.URL.Path
	if slices.Contains(strings.Split(requestPath, "/"), "..") || strings.ContainsAny(requestPath, `;\%`) {
		return false // the server could normalize it to a path outside the prefix
	}
	rest, inPrefix := strings.CutPrefix(requestPath+"/", strings.TrimSuffix(r.url.Path, "/")+"/")
	switch {
	case request.Method == http.MethodPost:
		return inPrefix && r.Tool == "npm" && slices.ContainsFunc([]string{"advisories/bulk", "audits", "audits/quick"}, func(query string) bool {
			return strings.HasSuffix("/"+rest, "/-/npm/v1/security/"+query+"/") // npm audit
		})
	case request.Method != http.MethodGet && request.Method != http.MethodHead, request.URL.Query().Has("_method"):
		return false
	case inPrefix:
		return !strings.Contains(strings.ToLower(path.Clean(requestPath)), "/-/npm/v1/tokens")
	}
	// An index may link to archives at other paths of its host.
	return slices.ContainsFunc([]string{".tgz", ".tar.gz", ".zip", ".whl", ".whl.metadata", ".crate", "/download"}, func(suffix string) bool {
		return strings.HasSuffix(requestPath, suffix)
	})
}

// isPrivateRegistry reports whether the command may use a secret for a registry at to.
func (i *Injector) isPrivateRegistry(to proxy.Destination) bool {
	return slices.ContainsFunc(i.registries, func(r Registry) bool { return r.Destination == to && r.authorization != nil }) && i.Guard.AllowsPackages()
}

// sendRegistryRequest sends e, with a private registry's secret if it reads from one.
func (i *Injector) sendRegistryRequest(e *exchange) (*http.Response, error) {
	if !i.isPrivateRegistry(e.to) {
		return i.send(e)
	}
	var best Registry
	bestScore := 0
	for _, r := range i.registries {
		if r.Destination != e.to || r.authorization == nil || r.url.Scheme != e.request.URL.Scheme || !r.allowsRequest(e.request) {
			continue
		}
		score := 1
		if strings.HasPrefix(e.request.URL.Path, r.url.Path) {
			score += 1 + len(r.url.Path)
		}
		if score > bestScore {
			best, bestScore = r, score
		}
	}
	if bestScore > 0 {
		e.authenticate(best.Tool, best.authorization)
		return i.send(e)
	}
	response, err := i.send(e)
	if err == nil && (response.StatusCode == http.StatusUnauthorized || response.StatusCode == http.StatusForbidden) {
		i.Guard.ReportFailure(e.to, "the owner's login for this registry is used only to read packages", RunOnHost)
	}
	return response, err
}
