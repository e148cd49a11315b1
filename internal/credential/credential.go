// Package credential lets sandboxed commands use the owner's secrets without reading them. The proxy passes a
// command's requests to an [Injector], which adds the secret of a [[credential]] setting, a private package
// registry or a Git credential helper.
//
// Invariant: a secret is sent only to the host that the owner's settings name for it, only after the use is audited,
// and is masked in the response. No file that a command can write selects a secret, its host or the authorities
// against which that host is verified.
package credential

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"belay/internal/credential/authority"
	"belay/internal/sandbox/proxy"
)

// lookupTimeout limits a program that prints a secret, which may wait for the owner to unlock a key store.
const lookupTimeout = time.Minute

// A Store has the certificate authorities and the known secrets of a daemon. The zero value is ready for use.
type Store struct {
	authorities authority.Set
	// lastOutputs maps the variable of a credential to the secret that was last loaded for it.
	lastOutputs sync.Map

	mu      sync.Mutex // guards secrets
	secrets map[string]bool
}

// ListSecrets returns every secret value that was read for a command so far, sorted.
func (s *Store) ListSecrets() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Sorted(maps.Keys(s.secrets))
}

// AddSecrets adds values to the result of ListSecrets.
func (s *Store) AddSecrets(secrets ...string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.secrets == nil {
		s.secrets = map[string]bool{}
	}
	for _, secret := range secrets {
		if secret != "" {
			s.secrets[secret] = true
		}
	}
}

// A Guard applies one command's policy to an Injector, and records what the Injector does.
type Guard interface {
	// AllowsPackages reports whether the command may use the owner's package registries.
	AllowsPackages() bool
	// IsPushing reports whether a connection that Git opens now may be for a push.
	IsPushing() bool
	// AuthorizePush returns nil if the owner allows push, and may block until they decide.
	AuthorizePush(ctx context.Context, push Push) error
	// RecordUse audits a request before it is sent. An error prevents it.
	RecordUse(use Use) error
	// ReportFailure reports to the command's caller why a request was not authenticated.
	ReportFailure(to proxy.Destination, reason, nextAction string)
}

// A Use is one request that contains a secret.
type Use struct {
	// Name identifies the secret: a variable, a package manager or "git".
	Name         string
	Destination  proxy.Destination
	Method, Path string
}

// A lookupCache caches secrets for one command. Concurrent requests share one lookup. The zero value is ready for use.
type lookupCache[V any] struct {
	mu      sync.Mutex // guards entries, and is held during a lookup
	entries map[string]lookupResult[V]
}

type lookupResult[V any] struct {
	value   V
	expires time.Time
}

// lookupTTL lets a long job see a rotated token.
const lookupTTL = 5 * time.Minute

// load returns the value for key, and calls lookUp if it is missing or expired. It does not cache an error.
func (c *lookupCache[V]) load(ctx context.Context, key string, lookUp func(context.Context) (V, error)) (V, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if entry := c.entries[key]; time.Now().Before(entry.expires) {
		return entry.value, nil
	}
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	value, err := lookUp(ctx)
	if err == nil {
		if c.entries == nil {
			c.entries = map[string]lookupResult[V]{}
		}
		c.entries[key] = lookupResult[V]{value, time.Now().Add(lookupTTL)}
	}
	return value, err
}
