// Package builder builds the policy of a call from the settings, the stored grants and the file
// system. It caches the inputs that need I/O, so that building a policy normally does none.
package builder

import (
	"cmp"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"belay/api"
	"belay/internal/approval"
	"belay/internal/auth"
	"belay/internal/call"
	"belay/internal/config"
	"belay/internal/disk"
	"belay/internal/policy"
	"belay/internal/toolchain"
)

// Options are the dependencies of a Builder.
type Options struct {
	// Dirs has the real paths of the home and state directories.
	Dirs      config.Dirs
	Settings  *config.Source
	Approvals *approval.Store
	// Authenticator supplies the current permissions of a paired client.
	Authenticator *auth.Authenticator
}

// A Builder builds policies. It is safe for concurrent use.
type Builder struct {
	options      Options
	rules        rulesCache
	layouts      toolchain.Cache
	repositories repositoryIndex
	workspaces   sync.Map // *workspace.Workspace to func() *WorkspaceInfo
	// projectVariables maps a workspace's id to its *projectVariables. An entry outlives the workspace's closing.
	projectVariables sync.Map
}

// New returns a Builder. It does no I/O.
func New(options Options) *Builder {
	return &Builder{options: options, rules: rulesCache{dirs: options.Dirs}}
}

// LoadSettings returns the current settings, with the overrides of a local owner's client.
func (b *Builder) LoadSettings(c *call.Call) (*config.Config, error) {
	if c.IsLocalOwner() {
		return b.options.Settings.WithVariables(c.Header.Get(api.HeaderSettings))
	}
	return b.options.Settings.Current()
}

// Build returns the policy for c.Client under c.Settings.
func (b *Builder) Build(c *call.Call) (*policy.Policy, error) {
	return b.build(c, c.Client, c.Settings)
}

// Rebuild is Build with the client's permissions and the settings reloaded.
// Any goroutine may call it, also after c has returned.
func (b *Builder) Rebuild(c *call.Call) (_ *policy.Policy, err error) {
	client := c.Client
	if !client.IsOwner() {
		if client, err = b.options.Authenticator.RefreshClient(client); err != nil {
			return nil, err
		}
	}
	settings, err := b.LoadSettings(c)
	if err != nil {
		return nil, err
	}
	return b.build(c, client, settings)
}

func (b *Builder) build(c *call.Call, client *auth.Client, settings *config.Config) (*policy.Policy, error) {
	caller := c.Caller
	caller.NeedsTurn = caller.NeedsTurn || client.RequireTurn
	if reason := caller.NoEffectsReason(settings.Owners); reason != "" {
		return &policy.Policy{NoEffectsReason: reason, Client: client.Policy}, nil
	}
	tier, err := selectTier(c, settings)
	if err != nil {
		return nil, err
	}
	info := b.WorkspaceInfo(c.Workspace)
	grants, err := b.options.Approvals.FindGrants(c.Approval.Call, b.repositories.listWorkspaces(info.repositoryKey)...)
	if err != nil {
		return nil, err
	}
	maxTier, boundDirs := c.Session.Bounds()
	rules := b.rules.getRules(settings, info.foldCase)
	p := &policy.Policy{
		Tier:             min(tier, maxTier),
		Client:           client.Policy,
		ReadOnlyServer:   settings.ReadOnly,
		Roots:            c.Workspace.Roots,
		GitDirs:          info.GitDirs,
		Home:             b.options.Dirs.Home,
		BoundDirs:        boundDirs,
		TempDir:          c.Session.TempPath(),
		DisableApprovals: settings.OutOfBounds == "deny",
		FoldCase:         info.foldCase,
		Lists:            b.rules.getWorkspaceLists(rules, c.Workspace, info),
		Grants:           slices.Concat(grants, rules.clientGrants),
		IsCommitted:      info.committed.contains,
		ContainsSecret:   containsSecret,
		IsStoredInGit:    isStoredInGit,
		Exists:           PathExists,
	}
	if client.IsOwner() {
		p.ReadAnywhere = settings.ReadAnywhere
		p.WorkTrees = info.workTrees
		p.Grants = slices.Concat(grants, rules.ownerGrants, c.CommandGrants)
		b.setToolchains(c, p)
		// A harness's own calls may provision a secret that its model must not read.
		if c.IsFromModel() || c.IsAgentEntryPoint() || c.IsInteractive() {
			p.Authored, p.ReadFile = &c.Session.Authored, readRegularFile
		}
	}
	// Caches are separate, so that a less privileged caller cannot build what a more privileged one runs.
	cacheName := client.ID
	if p.Tier == policy.ReadOnly {
		cacheName += "+readonly"
	}
	p.CacheDir = filepath.Join(info.cachesDir, cacheName)
	return p, nil
}

// selectTier returns the configured tier, or the tier in the call's header. Only a local owner may raise it.
func selectTier(c *call.Call, settings *config.Config) (policy.Tier, error) {
	tier, err := policy.ParseTier(settings.Tier)
	if name := c.Header.Get(api.HeaderTier); name != "" && err == nil {
		var requested policy.Tier
		requested, err = policy.ParseTier(name)
		if c.IsLocalOwner() || requested < tier {
			tier = requested
		}
	}
	if err != nil {
		return policy.ReadOnly, api.Errorf(api.InvalidArgument, "%v", err)
	}
	if !c.Client.IsOwner() {
		tier = min(tier, policy.Workspace)
	}
	return tier, nil
}

// readRegularFile opens no other kind of file, because opening a password manager's FIFO would prompt the owner.
func readRegularFile(path string, limit int64) ([]byte, error) {
	if info, err := disk.Lstat(path); err != nil || !info.Mode().IsRegular() {
		return nil, cmp.Or(err, fs.ErrInvalid)
	}
	content, _, err := disk.ReadFile(path, limit)
	return content, err
}

// PathExists reports whether path exists. It does not follow a final symbolic link.
func PathExists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}
