package config

import "slices"

// tighten returns c with those of requested's values that permit less. An agent client can take its variables
// from a file in the workspace, so they must never permit more. A setting that is not assigned here ignores them.
func (c *Config) tighten(requested *Config) *Config {
	result := *c
	// These affect no permission. A command fails if the daemon has another backend.
	result.TextLimit, result.AlwaysLoaded, result.Sandbox.Backend = requested.TextLimit, requested.AlwaysLoaded, requested.Sandbox.Backend

	tiers := []string{"readonly", "confirm", "workspace", "full"}
	result.Tier = tiers[min(slices.Index(tiers, c.Tier), slices.Index(tiers, requested.Tier))]
	if requested.OutOfBounds == "deny" {
		result.OutOfBounds = "deny"
	}
	configuredTTL, _ := ParseAge(string(c.ApprovalTTL)) // both are validated
	if requestedTTL, _ := ParseAge(string(requested.ApprovalTTL)); requestedTTL < configuredTTL {
		result.ApprovalTTL = requested.ApprovalTTL
	}
	// An empty list allows every tool.
	if len(c.AllowedTools) == 0 {
		result.AllowedTools = requested.AllowedTools
	} else if tools := intersectLists(c.AllowedTools, requested.AllowedTools); len(tools) > 0 {
		result.AllowedTools = tools
	}
	result.ReadOnly = c.ReadOnly || requested.ReadOnly
	result.ReadAnywhere = c.ReadAnywhere && requested.ReadAnywhere
	result.Owners = intersectLists(c.Owners, requested.Owners)
	result.ControlPlane = mergeLists(c.ControlPlane, requested.ControlPlane)
	result.OutputLimitMB = min(c.OutputLimitMB, requested.OutputLimitMB)
	result.Allow = Allow{
		Read:     intersectLists(c.Allow.Read, requested.Allow.Read),
		Write:    intersectLists(c.Allow.Write, requested.Allow.Write),
		Hosts:    intersectLists(c.Allow.Hosts, requested.Allow.Hosts),
		Ports:    intersectLists(c.Allow.Ports, requested.Allow.Ports),
		EnvFiles: intersectLists(c.Allow.EnvFiles, requested.Allow.EnvFiles),
		Packages: c.Allow.Packages && requested.Allow.Packages,
	}
	result.DenyRead = c.DenyRead.tighten(requested.DenyRead)
	result.AutoExec = c.AutoExec.tighten(requested.AutoExec)
	result.Env = Env{Pass: intersectLists(c.Env.Pass, requested.Env.Pass), LoginShell: c.Env.LoginShell && requested.Env.LoginShell}
	result.Limits.MemoryMB = selectLowerLimit(c.Limits.MemoryMB, requested.Limits.MemoryMB)
	result.Limits.Processes = selectLowerLimit(c.Limits.Processes, requested.Limits.Processes)
	result.Sandbox.AcceptPartial = c.Sandbox.AcceptPartial && requested.Sandbox.AcceptPartial
	result.Audit.Evidence = c.Audit.Evidence || requested.Audit.Evidence
	result.Audit.SyncReads = c.Audit.SyncReads || requested.Audit.SyncReads
	return &result
}

func (l ListChange) tighten(requested ListChange) ListChange {
	return ListChange{Add: mergeLists(l.Add, requested.Add), Except: intersectLists(l.Except, requested.Except)}
}

func intersectLists[T comparable](configured, requested []T) []T {
	return slices.DeleteFunc(slices.Clone(configured), func(item T) bool { return !slices.Contains(requested, item) })
}

func mergeLists(configured, requested []string) []string {
	merged := slices.Clone(configured)
	for _, item := range requested {
		if !slices.Contains(merged, item) {
			merged = append(merged, item)
		}
	}
	return merged
}

// selectLowerLimit treats 0 as no limit.
func selectLowerLimit(configured, requested int) int {
	if configured == 0 || requested == 0 {
		return max(configured, requested)
	}
	return min(configured, requested)
}
