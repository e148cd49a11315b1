package credential

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"sync"

	"belay/internal/config"
	"belay/internal/credential/authority"
	gitconfig "belay/internal/git/config"
	"belay/internal/hosttool"
	"belay/internal/sandbox/proxy"
)

// RunOnHost is the next action for what only a command outside the sandbox can do.
const RunOnHost = "Run the command again with host: true, which asks the owner."

// Options describe the command for which an Injector is made.
type Options struct {
	Credentials []config.Credential
	// Host gives access to the owner's environment, files and programs, and GitSettings are its Git settings.
	Host        *hosttool.Runner
	GitSettings []gitconfig.Setting
	// GrantedHosts are the host patterns that the command may connect to when it starts.
	GrantedHosts []string
	// Dir is a directory that the command can read. It is created if certificates must be stored.
	Dir   string
	Guard Guard
}

// An Injector adds secrets to the requests of one command. It implements [proxy.Interceptor].
type Injector struct {
	Options

	store      *Store
	registries []Registry
	// authorities are those of the hosts of Credentials and of the private registries.
	authorities []*authority.Authority
	// gitBundle is the file of certificates that Git trusts. It is empty if Git's tunnels are never intercepted.
	gitBundle string
	vars      map[string]string

	commandOutputs lookupCache[string]
	gitLogins      lookupCache[*authorization]
	// gitRepositories maps the URL of each repository that accepted a login to its *authorization.
	gitRepositories sync.Map
}

// NewInjector reads the owner's settings, and stores the certificates that the command must trust.
func (s *Store) NewInjector(options Options) (*Injector, error) {
	i := &Injector{Options: options, store: s, vars: map[string]string{}}
	// A credential whose variable is unset has no secret, so the command does not get the variable either.
	i.Credentials = slices.DeleteFunc(slices.Clone(i.Credentials), func(c config.Credential) bool {
		return c.Command == nil && i.Host.Getenv(c.Env) == ""
	})
	i.registries = FindRegistries(i.Host)
	for _, registry := range i.registries {
		if registry.authorization != nil {
			s.AddSecrets(registry.authorization.secrets...)
		}
		maps.Copy(i.vars, registry.vars)
	}
	for _, c := range i.Credentials {
		s.AddSecrets(i.Host.Getenv(c.Env))
		i.vars[c.Env] = formatPlaceholder(c.Env)
	}
	if err := i.setUpTrust(); err != nil {
		return nil, fmt.Errorf("store the proxy's certificates: %w", err)
	}
	return i, nil
}

// Vars returns the variables that the command needs: placeholders, and the paths of certificates.
func (i *Injector) Vars() map[string]string { return i.vars }

// Authorities returns the authorities that the command's TLS clients must trust.
func (i *Injector) Authorities() []*authority.Authority { return i.authorities }

// Registries returns the registries in the owner's configuration files.
func (i *Injector) Registries() []Registry { return i.registries }

// HasSecretFor reports whether a credential or a private registry applies to the destination to.
func (i *Injector) HasSecretFor(to proxy.Destination) bool { return i.findAuthorityName(to) != "" }

// findAuthorityName returns the name of the authority for to, or "" if no credential or registry applies to it.
func (i *Injector) findAuthorityName(to proxy.Destination) string {
	for _, c := range i.Credentials {
		if pattern := findPattern(c, to); pattern != "" {
			return getAuthorityName(pattern)
		}
	}
	if i.isPrivateRegistry(to) {
		return to.Host
	}
	return ""
}

// SelectCertificate implements [proxy.Interceptor].
func (i *Injector) SelectCertificate(ctx context.Context, to proxy.Destination, fromGit bool) (*tls.Certificate, error) {
	name := i.findAuthorityName(to)
	forGit := name == "" && fromGit
	if forGit {
		if intercepts, err := i.interceptsGitTunnel(ctx, to); !intercepts {
			return nil, err
		}
		name = to.Host
	} else if name == "" {
		return nil, nil //nolint:nilnil // the tunnel stays opaque
	}
	issuer, err := i.store.authorities.Ensure(name)
	if err != nil {
		return nil, err
	}
	if forGit {
		// The host may have been granted since the command started. Git reads the file once the tunnel is open.
		if err := issuer.AddToBundle(i.gitBundle); err != nil {
			return nil, err
		}
	}
	return issuer.IssueCertificate(to.Host)
}

// An exchange is one request, with the secrets that it contains.
type exchange struct {
	request *http.Request
	to      proxy.Destination
	next    http.RoundTripper
	names   []string // as in Use
	secrets []string // the texts to mask in the response
}

// authenticate replaces the request's authorization.
func (e *exchange) authenticate(name string, a *authorization) {
	maps.Copy(e.request.Header, a.header)
	// Some servers let these headers turn a read into a write.
	for _, header := range []string{"X-HTTP-Method-Override", "X-HTTP-Method", "X-Method-Override"} {
		e.request.Header.Del(header)
	}
	e.names, e.secrets = append(e.names, name), append(e.secrets, a.secrets...)
}

// RoundTrip implements [proxy.Interceptor].
func (i *Injector) RoundTrip(request *http.Request, to proxy.Destination, next http.RoundTripper) (*http.Response, error) {
	e := &exchange{request: request.Clone(request.Context()), to: to, next: next}
	if err := i.authorizePush(e); err != nil {
		return nil, proxy.Deny(err)
	}
	if err := i.substitutePlaceholders(e); err != nil {
		i.Guard.ReportFailure(to, err.Error(), "Do not work around this; tell the owner.")
		return nil, proxy.Deny(err)
	}
	if len(e.names) > 0 {
		return i.send(e)
	}
	if repository, ok := parseGitRequest(e.request); ok {
		return i.sendGitRequest(e, repository)
	}
	return i.sendRegistryRequest(e)
}

// send audits the secrets in e, sends its request, and masks them in the response.
func (i *Injector) send(e *exchange) (*http.Response, error) {
	for _, name := range e.names {
		if err := i.Guard.RecordUse(Use{name, e.to, e.request.Method, e.request.URL.EscapedPath()}); err != nil {
			return nil, errors.New("the request was not sent, because the audit cannot record it")
		}
	}
	if len(e.secrets) == 0 {
		return e.next.RoundTrip(e.request)
	}
	return newMasker(e.secrets).roundTrip(e.request, e.next)
}
