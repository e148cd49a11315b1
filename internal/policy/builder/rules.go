package builder

import (
	"os"
	"runtime"
	"sync"
	"time"

	"belay/internal/config"
	"belay/internal/policy"
	"belay/internal/workspace"
)

// rulesTTL is how long the resolved symbolic links in the path lists are cached.
const rulesTTL = 5 * time.Second

// rules are the settings resolved against this machine's file system.
type rules struct {
	lists policy.Lists
	// The config file's grants. clientGrants omits those that give access to this machine.
	ownerGrants, clientGrants []policy.Grant
}

type rulesKey struct {
	settings *config.Config
	foldCase bool
}

type listsKey struct {
	rules *rules
	info  *WorkspaceInfo
}

// A rulesCache caches rules and per-workspace path lists for rulesTTL.
type rulesCache struct {
	dirs config.Dirs

	mu        sync.Mutex // guards the fields below
	resetTime time.Time
	rules     map[rulesKey]*rules
	lists     map[listsKey]policy.Lists
}

func (c *rulesCache) getRules(settings *config.Config, foldCase bool) *rules {
	c.mu.Lock()
	defer c.mu.Unlock()
	if time.Since(c.resetTime) > rulesTTL {
		c.rules, c.lists, c.resetTime = map[rulesKey]*rules{}, map[listsKey]policy.Lists{}, time.Now()
	}
	key := rulesKey{settings, foldCase}
	if c.rules[key] == nil {
		c.rules[key] = resolveRules(c.dirs, settings, foldCase)
	}
	return c.rules[key]
}

// getWorkspaceLists returns r.lists extended with the targets of w's symbolic links and Git configuration.
func (c *rulesCache) getWorkspaceLists(r *rules, w *workspace.Workspace, info *WorkspaceInfo) policy.Lists {
	c.mu.Lock()
	lists, cached := c.lists[listsKey{r, info}]
	c.mu.Unlock()
	if !cached {
		// This reads the workspace's disk, which must not block the calls of other workspaces.
		lists = r.lists.WithSymlinkTargets(w.Roots, info.GitDirs, info.foldCase).WithGitTargets(w.Roots, c.dirs.Home, info.foldCase)
		c.mu.Lock()
		defer c.mu.Unlock()
		c.lists[listsKey{r, info}] = lists
	}
	return lists
}

func resolveRules(dirs config.Dirs, settings *config.Config, foldCase bool) *rules {
	machine := policy.Machine{Dirs: dirs, OS: runtime.GOOS}
	if executable, err := os.Executable(); err == nil {
		machine.Installed = []string{executable}
	}
	r := &rules{lists: policy.NewLists(machine, settings, foldCase)}
	for _, target := range listConfiguredTargets(dirs, settings) {
		r.ownerGrants = append(r.ownerGrants, policy.Grant{Target: target, Preapproved: true})
		if target.Kind == policy.Host || target.Kind == policy.Packages || target.Kind == policy.PartialSandbox {
			r.clientGrants = append(r.clientGrants, policy.Grant{Target: target})
		}
	}
	for _, credential := range settings.Credentials {
		for _, host := range credential.Hosts {
			r.ownerGrants = append(r.ownerGrants, policy.Grant{Kind: policy.Host, Name: host, Preapproved: true})
		}
	}
	return r
}
