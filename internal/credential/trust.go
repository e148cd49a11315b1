package credential

import (
	"cmp"
	"crypto/x509"
	"net"
	"path/filepath"
	"slices"
	"strings"

	"belay/internal/credential/authority"
)

// listBundleVariables returns the variables that name a PEM file of root certificates.
func listBundleVariables() []string {
	return []string{
		"SSL_CERT_FILE",                    // openssl-env(7); also Go, Python, Ruby and uv
		"CURL_CA_BUNDLE",                   // curl(1), "--cacert"
		"GIT_SSL_CAINFO",                   // git-config(1), "http.sslCAInfo"
		"NODE_EXTRA_CA_CERTS",              // Node.js, "Command-line API"; also Bun
		"REQUESTS_CA_BUNDLE",               // Requests, "SSL Cert Verification"
		"npm_config_cafile",                // npm-config(7); it takes precedence over NODE_EXTRA_CA_CERTS
		"PIP_CERT",                         // pip, "HTTPS Certificates"
		"CARGO_HTTP_CAINFO",                // The Cargo Book, "http.cainfo"
		"DENO_CERT",                        // Deno, "Environment variables"
		"AWS_CA_BUNDLE",                    // AWS SDKs and Tools, "ca_bundle"
		"GRPC_DEFAULT_SSL_ROOTS_FILE_PATH", // gRPC, "Environment variables"
	}
}

// getAuthorityName returns the domain or address in a host pattern.
func getAuthorityName(pattern string) string {
	if host, _, err := net.SplitHostPort(pattern); err == nil {
		pattern = host
	}
	return strings.ToLower(strings.TrimPrefix(pattern, "*."))
}

// listRootFiles returns the files of the root certificates that the owner's programs trust.
func (i *Injector) listRootFiles() []string {
	paths := []string{authority.FindSystemBundle(), readNpmSettings(i.Host)["cafile"], readPipSettings(i.Host)["cert"]}
	for _, name := range listBundleVariables() {
		paths = append(paths, i.Host.Getenv(name))
	}
	for _, setting := range i.GitSettings {
		if setting.Section == "http" && setting.Key == "sslcainfo" {
			paths = append(paths, setting.Path(i.Host.Getenv("HOME"), ""))
		}
	}
	slices.Sort(paths)
	return slices.DeleteFunc(slices.Compact(paths), func(path string) bool { return !filepath.IsAbs(path) })
}

// LoadRoots implements [proxy.Interceptor].
func (i *Injector) LoadRoots() *x509.CertPool {
	system, _ := x509.SystemCertPool() // without it, only the owner's files apply
	pool := cmp.Or(system, x509.NewCertPool())
	pool.AppendCertsFromPEM(authority.ReadCertificates(slices.DeleteFunc(i.listRootFiles(), func(path string) bool {
		return system != nil && path == authority.FindSystemBundle() || !i.Host.IsTrusted(path)
	})))
	return pool
}

// setUpTrust stores the authorities of the hosts that may be intercepted, and sets the variables that select them.
func (i *Injector) setUpTrust() (err error) {
	var patterns []string
	for _, c := range i.Credentials {
		patterns = append(patterns, c.Hosts...)
	}
	for _, registry := range i.registries {
		if registry.authorization != nil && registry.url.Scheme == "https" {
			patterns = append(patterns, registry.Host)
		}
	}
	if len(patterns) > 0 {
		var bundle string
		if bundle, i.authorities, err = i.ensureBundle("roots", patterns); err != nil {
			return err
		}
		for _, name := range listBundleVariables() {
			i.vars[name] = bundle
		}
	}
	if i.mayHaveGitHelper() {
		// git-lfs reads the file before it connects, so the granted hosts must be in it from the start.
		patterns = slices.Concat(patterns, i.GrantedHosts)
	}
	if i.canInterceptGit() {
		i.gitBundle, _, err = i.ensureBundle("git-roots", patterns)
		i.vars["GIT_SSL_CAINFO"] = i.gitBundle
	}
	return err
}

func (i *Injector) ensureBundle(name string, patterns []string) (path string, authorities []*authority.Authority, err error) {
	for _, pattern := range patterns {
		a, err := i.store.authorities.Ensure(getAuthorityName(pattern))
		if err != nil {
			return "", nil, err
		}
		if !slices.Contains(authorities, a) {
			authorities = append(authorities, a)
		}
	}
	path, err = authority.EnsureBundle(filepath.Join(i.Dir, name), i.listRootFiles(), authorities)
	return path, authorities, err
}
