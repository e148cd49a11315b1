package builder

import (
	"maps"
	"os"
	"slices"
	"time"

	"belay/internal/call"
	"belay/internal/environ"
	"belay/internal/pathutil"
	"belay/internal/policy"
	"belay/internal/session"
	"belay/internal/toolchain"
)

// LocateToolchains returns the toolchains of the environment vars, and a copy of c.Policy that may
// read them. The session's later calls, including those of file tools, use the same environment.
func (b *Builder) LocateToolchains(c *call.Call, vars environ.Host) (*policy.Policy, *toolchain.Layout) {
	p := *c.Policy
	layout := b.locateToolchains(c.Session, &p, vars)
	return &p, layout
}

// setToolchains sets p.Toolchains, normally without I/O.
func (b *Builder) setToolchains(c *call.Call, p *policy.Policy) {
	s := c.Session
	cached := s.Toolchains.Load()
	switch {
	case cached == nil:
		// This also records the project's variables before the session's first call can change its .env files.
		clientVars, daemonVars := environ.Parse(s.Client().Environment), environ.Parse(os.Environ())
		b.locateToolchains(s, p, environ.Host{All: environ.Merge(clientVars, daemonVars), Trusted: environ.Merge(b.RemoveProjectVariables(c, clientVars), daemonVars)})
	case time.Since(cached.Updated) > rulesTTL:
		b.locateToolchains(s, p, environ.Host{All: cached.Vars, Trusted: cached.TrustedVars})
	default:
		p.Toolchains = cached.Paths
	}
}

func (b *Builder) locateToolchains(s *session.Session, p *policy.Policy, vars environ.Host) *toolchain.Layout {
	untrusted := slices.Concat(p.Roots, p.GitDirs, p.BoundDirs, []string{b.options.Dirs.State})
	for _, grant := range p.Grants {
		if grant.Kind == policy.WritePath && !grant.Declined {
			untrusted = append(untrusted, grant.Name)
		}
	}
	layout := b.layouts.Locate(toolchain.Environment{Home: p.Home, Vars: vars.Trusted, Untrusted: pathutil.SelectOutermost(untrusted)})
	p.Toolchains = policy.Toolchains{Readable: layout.Readable, Secrets: policy.NewRelocatedSecrets(vars.All, p.Home, p.FoldCase)}
	if !maps.Equal(vars.All, vars.Trusted) { // a project's variable must not displace the owner's
		p.Toolchains.Secrets = append(p.Toolchains.Secrets, policy.NewRelocatedSecrets(vars.Trusted, p.Home, p.FoldCase)...)
	}
	for _, dir := range layout.Dirs {
		p.Toolchains.Layered = append(p.Toolchains.Layered, dir.Path)
	}
	s.Toolchains.Store(&session.Toolchains{Vars: vars.All, TrustedVars: vars.Trusted, Paths: p.Toolchains, Updated: time.Now()})
	return layout
}
