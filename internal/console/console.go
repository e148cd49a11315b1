// Package console serves the owner's web page and authenticates its calls to the daemon.
//
// Any local user can connect to the port, so connecting grants nothing. A tab exchanges a single-use link for
// a key, which it sends in the Authorization header. The key is never a cookie, because browsers send cookies
// to every port of a host.
package console

import (
	"crypto/rand"
	"crypto/sha256"
	"embed"
	"io"
	"io/fs"
	"net/http"
	"path"
	"strings"
	"sync"
	"time"

	"belay/api"
)

//go:embed page
var files embed.FS

// linkTTL is how long an unused link stays valid.
const linkTTL = 5 * time.Minute

// contentSecurityPolicy allows only same-origin resources, and uses Trusted Types to forbid parsing strings as
// HTML.
const contentSecurityPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

// A Console serves the page. Its links and keys are stored only in memory.
type Console struct {
	// RPCHandler handles the calls of authenticated tabs. Their headers are set by the console and include no
	// token.
	RPCHandler http.Handler
	// Reject audits and responds to a request that has no valid link or key.
	Reject func(w http.ResponseWriter, r *http.Request, err *api.Error)

	// Both maps are keyed by SHA-256 digest, so that lookup timing reveals nothing about a secret.
	links sync.Map // digest -> expiry time.Time
	keys  sync.Map
}

// NewLink returns a single-use link, relative to the console's address, and its expiry time.
func (c *Console) NewLink() (link string, expires time.Time) {
	secret, expires := rand.Text(), time.Now().Add(linkTTL)
	c.links.Store(hashSecret(secret), expires)
	time.AfterFunc(linkTTL, func() { c.links.Delete(hashSecret(secret)) })
	return "/#enter=" + secret, expires // a fragment is not sent in requests or in Referer
}

func (c *Console) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	header := w.Header()
	header.Set("Content-Security-Policy", contentSecurityPolicy)
	header.Set("Cross-Origin-Opener-Policy", "same-origin")
	header.Set("Cross-Origin-Resource-Policy", "same-origin")
	header.Set("Referrer-Policy", "same-origin") // under no-referrer, some browsers send "Origin: null"
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Cache-Control", "no-store")
	credential := hashSecret(strings.TrimPrefix(r.Header.Get(api.HeaderAuthorization), "Bearer "))
	switch {
	case r.Method == http.MethodPost && r.URL.Path == "/enter":
		c.redeemLink(w, r, credential)
	case strings.HasPrefix(r.URL.Path, "/"+api.ExecutorName+"/"):
		c.forwardCall(w, r, credential)
	default:
		serveFile(w, r)
	}
}

func (c *Console) redeemLink(w http.ResponseWriter, r *http.Request, link [sha256.Size]byte) {
	// Timers pause during system suspend, so compare wall-clock times.
	if expires, ok := c.links.LoadAndDelete(link); !ok || time.Now().Round(0).After(expires.(time.Time)) {
		c.Reject(w, r, newAuthError("the link has been used, or has expired"))
		return
	}
	key := rand.Text()
	c.keys.Store(hashSecret(key), true)
	_, _ = io.WriteString(w, key)
}

// forwardCall authenticates a call and forwards only its content type and workspace headers, so that a tab
// cannot choose a tier, turn or setting.
func (c *Console) forwardCall(w http.ResponseWriter, r *http.Request, key [sha256.Size]byte) {
	if _, ok := c.keys.Load(key); !ok {
		c.Reject(w, r, newAuthError("the console key of this tab is missing or invalid"))
		return
	}
	forwarded := r.Clone(r.Context())
	forwarded.Header = http.Header{}
	for _, name := range []string{"Content-Type", api.HeaderWorkspace} {
		forwarded.Header.Set(name, r.Header.Get(name))
	}
	forwarded.Header.Set(api.HeaderVia, api.ViaConsole)
	forwarded.Header.Set(api.HeaderSession, "console")
	c.RPCHandler.ServeHTTP(w, forwarded)
}

func serveFile(w http.ResponseWriter, r *http.Request) {
	// On Windows, MIME types come from the registry, which often maps .js to text/plain.
	if path.Ext(r.URL.Path) == ".js" {
		w.Header().Set("Content-Type", "text/javascript; charset=utf-8")
	}
	page, _ := fs.Sub(files, "page") // the name is valid
	http.FileServerFS(page).ServeHTTP(w, r)
}

func hashSecret(secret string) [sha256.Size]byte { return sha256.Sum256([]byte(secret)) }

func newAuthError(message string) *api.Error {
	return api.Errorf(api.Unauthenticated, "%s", message).Next("Run `belay ui` for a new link.")
}
