package credential

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"belay/internal/config"
	"belay/internal/policy"
	"belay/internal/sandbox/proxy"
)

// formatPlaceholder returns the value that commands see in the variable name. It is the same for every daemon, so
// that it stays valid in a file. It grants nothing by itself, because the proxy authenticates each command.
func formatPlaceholder(name string) string {
	digest := sha256.Sum256([]byte(name))
	return fmt.Sprintf("belay_placeholder_%x", digest[:12])
}

// findPattern returns the first of c's hosts that matches to, or "".
func findPattern(c config.Credential, to proxy.Destination) string {
	if index := slices.IndexFunc(c.Hosts, func(pattern string) bool { return policy.MatchHost(pattern, to.String()) }); index >= 0 {
		return c.Hosts[index]
	}
	return ""
}

// substitutePlaceholders replaces the placeholder of each credential for e's destination in the request's headers.
func (i *Injector) substitutePlaceholders(e *exchange) error {
	for _, c := range i.Credentials {
		if findPattern(c, e.to) == "" {
			continue
		}
		placeholder := formatPlaceholder(c.Env)
		if !containsPlaceholder(e.request.Header, placeholder) {
			// The server may return a secret that it stored during an earlier request.
			if secret := i.getLoadedSecret(c); len(secret) >= minMaskedBytes {
				e.secrets = append(e.secrets, secret)
			}
			continue
		}
		if e.request.URL.Scheme != "https" && !e.to.IsLocal() {
			return fmt.Errorf("the credential %s is not sent over plain HTTP", c.Env)
		}
		secret, err := i.loadSecret(e.request.Context(), c)
		if err != nil {
			return fmt.Errorf("cannot get the credential %s: %w", c.Env, err)
		}
		e.names = append(e.names, c.Env)
		e.secrets = append(append(e.secrets, secret), replacePlaceholder(e.request.Header, placeholder, secret)...)
	}
	return nil
}

func containsPlaceholder(header http.Header, placeholder string) bool {
	for _, values := range header {
		if slices.ContainsFunc(values, func(value string) bool { return strings.Contains(value+" "+decodeBasic(value), placeholder) }) {
			return true
		}
	}
	return false
}

// replacePlaceholder replaces placeholder in header's values, and returns the Basic credentials that it re-encoded.
func replacePlaceholder(header http.Header, placeholder, secret string) (encodings []string) {
	for _, values := range header {
		for index, value := range values {
			if decoded := decodeBasic(value); strings.Contains(decoded, placeholder) {
				encoded := base64.StdEncoding.EncodeToString([]byte(strings.ReplaceAll(decoded, placeholder, secret)))
				values[index], encodings = "Basic "+encoded, append(encodings, encoded)
			} else {
				values[index] = strings.ReplaceAll(value, placeholder, secret)
			}
		}
	}
	return encodings
}

// decodeBasic returns "USER:PASSWORD" if value is in the Basic scheme (RFC 7617), and otherwise "".
func decodeBasic(value string) string {
	scheme, encoded, _ := strings.Cut(value, " ")
	decoded, err := base64.StdEncoding.DecodeString(strings.TrimSpace(encoded))
	if err != nil || !strings.EqualFold(scheme, "Basic") {
		return ""
	}
	return string(decoded)
}

// getLoadedSecret returns c's secret, or "" if its command has not run yet.
func (i *Injector) getLoadedSecret(c config.Credential) string {
	if c.Command == nil {
		return strings.TrimSpace(i.Host.Getenv(c.Env))
	}
	stored, _ := i.store.lastOutputs.Load(c.Env)
	secret, _ := stored.(string)
	return secret
}

// loadSecret returns c's secret. Its errors contain none of the program's output, which could be the secret.
func (i *Injector) loadSecret(ctx context.Context, c config.Credential) (secret string, err error) {
	secret = i.Host.Getenv(c.Env)
	if c.Command != nil {
		secret, err = i.commandOutputs.load(ctx, strings.Join(c.Command, "\x00"), func(ctx context.Context) (string, error) {
			cmd, err := i.Host.NewCommand(ctx, []string{i.Host.ExpandHome(c.Command[0])}, c.Command[1:]...)
			if err != nil {
				return "", err
			}
			output, err := cmd.Output()
			if err != nil {
				return "", fmt.Errorf("%s failed: %w", c.Command[0], err)
			}
			return string(output), nil
		})
	}
	secret = strings.TrimSpace(secret)
	if err == nil && (secret == "" || !httpguts.ValidHeaderFieldValue(secret)) {
		return "", errors.New("the credential's value must be one non-empty line")
	}
	if err != nil {
		return "", err
	}
	i.store.AddSecrets(secret)
	i.store.lastOutputs.Store(c.Env, secret)
	return secret, nil
}
