package proxy

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"
)

const (
	// cacheTTL is the age at which an entry is refreshed. Running the tools takes about a second.
	cacheTTL = time.Minute
	// maxCacheEntries limits memory use when clients' settings keep changing.
	maxCacheEntries = 64
)

// A RegistryCache caches the results of FindRegistries. The zero value is usable, and it is safe for concurrent use.
type RegistryCache struct {
	mu      sync.Mutex // guards entries and their fields
	entries map[string]*cacheEntry
}

type cacheEntry struct {
	registries  func() []Registry
	refreshedAt time.Time
}

// Find returns the cached result of FindRegistries for scope, such as a workspace, and env. It blocks only until the
// first result is available. An entry older than cacheTTL is returned and refreshed in the background.
func (c *RegistryCache) Find(ctx context.Context, scope string, env []string, isTrusted func(realPath string) bool) []Registry {
	key := scope + "\x00" + strings.Join(slices.DeleteFunc(slices.Clone(env), func(entry string) bool { return !affectsRegistries(entry) }), "\x00")
	find := sync.OnceValue(func() []Registry { return FindRegistries(context.WithoutCancel(ctx), env, isTrusted) })

	c.mu.Lock()
	cached := c.entries[key]
	if cached == nil {
		if c.entries == nil || len(c.entries) >= maxCacheEntries {
			c.entries = map[string]*cacheEntry{}
		}
		cached = &cacheEntry{find, time.Now()}
		c.entries[key] = cached
	} else if time.Since(cached.refreshedAt) > cacheTTL {
		cached.refreshedAt = time.Now()
		go func() {
			find()
			c.mu.Lock()
			defer c.mu.Unlock()
			cached.registries = find
		}()
	}
	registries := cached.registries
	c.mu.Unlock()
	return registries()
}

func affectsRegistries(entry string) bool {
	prefixes := []string{"PATH=", "HOME=", "XDG_CONFIG", "GO", "NPM_CONFIG_", "npm_config_", "PIP_", "CARGO_"}
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(entry, prefix) })
}
