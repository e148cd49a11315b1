package toolchain

import (
	"maps"
	"os"
	"slices"
	"sync"
	"time"
)

const (
	// layoutTTL bounds the delay in detecting a change that modifies no watched directory, such as a new symlink target.
	layoutTTL = 10 * time.Second
	// maxLayouts limits the entries of a Cache.
	maxLayouts = 16
	// timestampGranularity is the interval within which two changes can give a directory the same modification time.
	timestampGranularity = 10 * time.Millisecond
)

// A Cache reuses the results of Locate. The zero value is ready for use.
type Cache struct {
	mu      sync.Mutex // guards entries
	entries []cacheEntry
}

type cacheEntry struct {
	env    Environment
	layout *Layout
}

// Locate is like the function Locate. The caller must not modify env afterwards.
func (c *Cache) Locate(env Environment) *Layout {
	c.mu.Lock()
	defer c.mu.Unlock()
	index := slices.IndexFunc(c.entries, func(entry cacheEntry) bool {
		return entry.env.Home == env.Home && slices.Equal(entry.env.Untrusted, env.Untrusted) && maps.Equal(entry.env.Vars, env.Vars)
	})
	if index < 0 {
		c.entries = append(c.entries[max(0, len(c.entries)-maxLayouts+1):], cacheEntry{env, Locate(env)})
		index = len(c.entries) - 1
	} else if !c.entries[index].layout.isCurrent() {
		c.entries[index].layout = Locate(env)
	}
	return c.entries[index].layout
}

// isCurrent reports whether no toolchain has been installed since Locate returned l.
func (l *Layout) isCurrent() bool {
	if time.Since(l.created) > layoutTTL {
		return false
	}
	for dir, modTime := range l.modTimes {
		info, err := os.Lstat(dir)
		if err != nil || !info.ModTime().Equal(modTime) || l.created.Sub(modTime).Abs() < timestampGranularity {
			return false
		}
	}
	return true
}
