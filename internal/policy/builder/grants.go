package builder

import (
	"path/filepath"
	"strconv"
	"strings"

	"belay/api"
	"belay/internal/config"
	"belay/internal/policy"
)

// ListConfiguredTargets returns the targets that the config file grants.
func (b *Builder) ListConfiguredTargets() ([]policy.Target, error) {
	settings, err := b.options.Settings.Current()
	if err != nil {
		return nil, err
	}
	return listConfiguredTargets(b.options.Dirs, settings), nil
}

func listConfiguredTargets(dirs config.Dirs, settings *config.Config) (targets []policy.Target) {
	addTarget := func(kind policy.Kind, name string) { targets = append(targets, policy.Target{Kind: kind, Name: name}) }
	addPaths := func(kind policy.Kind, paths []string) {
		for _, path := range paths {
			if resolved, err := policy.RealPath(dirs.Expand(path)); err == nil {
				addTarget(kind, resolved)
			}
		}
	}
	addPaths(policy.ReadPath, settings.Allow.Read)
	addPaths(policy.WritePath, settings.Allow.Write)
	for _, host := range settings.Allow.Hosts {
		addTarget(policy.Host, host)
	}
	for _, port := range settings.Allow.Ports {
		addTarget(policy.Port, strconv.Itoa(port))
	}
	for _, reader := range settings.Allow.EnvFiles {
		addTarget(map[string]policy.Kind{"tools": policy.ToolEnvFiles, "commands": policy.CommandEnvFiles}[reader], "")
	}
	if settings.Allow.Packages {
		addTarget(policy.Packages, "")
	}
	if settings.Sandbox.AcceptPartial {
		addTarget(policy.PartialSandbox, "")
	}
	return targets
}

// ParseTarget validates the target of a new grant, and returns it in the canonical form that checks use.
func (b *Builder) ParseTarget(kind policy.Kind, name string) (policy.Target, error) {
	switch kind {
	case policy.ReadPath, policy.WritePath:
		return b.parsePathTarget(kind, name)
	case policy.Host:
		if err := config.CheckHost(name); err != nil {
			return policy.Target{}, api.Errorf(api.InvalidArgument, "%v", err)
		}
		return policy.Target{Kind: kind, Name: strings.ToLower(name)}, nil
	case policy.Port:
		port, err := strconv.ParseUint(name, 10, 16)
		if err != nil || port == 0 {
			return policy.Target{}, api.Errorf(api.InvalidArgument, "%q is not a port from 1 to 65535", name)
		}
		return policy.Target{Kind: kind, Name: strconv.FormatUint(port, 10)}, nil
	}
	if name != "" {
		return policy.Target{}, api.Errorf(api.InvalidArgument, "a grant of the kind %s takes no name", kind)
	}
	return policy.Target{Kind: kind}, nil
}

// parsePathTarget rejects a path that the path lists deny regardless of grants.
func (b *Builder) parsePathTarget(kind policy.Kind, path string) (policy.Target, error) {
	if !filepath.IsAbs(path) {
		return policy.Target{}, api.Errorf(api.InvalidArgument, "%q is not an absolute path", path)
	}
	path, err := policy.RealPath(path)
	if err != nil {
		return policy.Target{}, err
	}
	settings, err := b.options.Settings.Current()
	if err != nil {
		return policy.Target{}, err
	}
	listsOnly := &policy.Policy{Tier: policy.Workspace, Lists: b.rules.getRules(settings, false).lists}
	decision := listsOnly.Check(policy.List, path)
	if kind == policy.WritePath {
		decision = listsOnly.Sandbox().CheckWrite(path)
	}
	if decision.Verdict == policy.Deny {
		return policy.Target{}, api.Errorf(api.PolicyDenied, "no grant can allow a call to %s", decision).
			Next("The config file can make exceptions to the deny-read list, under [deny_read]. The control plane has none.")
	}
	if decision.Rule == policy.RuleAutoExec {
		kind = policy.AutoExecPath
	}
	return policy.Target{Kind: kind, Name: path}, nil
}
