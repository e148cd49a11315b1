package policy

// Sandbox is the view of a Policy that decides which files sandboxed commands may access.
type Sandbox struct{ policy *Policy }

// Sandbox returns the file rules of p for sandboxed commands. Those for file tools are [Policy.Check].
func (p *Policy) Sandbox() Sandbox { return Sandbox{p} }

// RunsOnHost reports whether commands run outside the sandbox by default.
func (p *Policy) RunsOnHost() bool {
	return p.Tier == Full && p.Client == nil && p.NoEffectsReason == ""
}

// CheckRun checks whether a command may start in dir, outside the sandbox if onHost
// is set. An approval applies to text, so text must include all that affects the run.
func (p *Policy) CheckRun(text, dir string, onHost bool) Decision {
	action := "run"
	if onHost {
		action = "run on the host"
	}
	return p.checkRun(text, dir, onHost).withAction(action, text)
}

func (p *Policy) checkRun(text, dir string, onHost bool) Decision {
	switch {
	case p.NoEffectsReason != "":
		return deny(RuleNoEffects, p.NoEffectsReason)
	case p.ReadOnlyServer:
		return deny(RuleReadOnlyServer, "")
	case p.Client != nil && onHost:
		return deny(RuleClient, "host execution")
	case p.GetMissingPermissions(Exec, dir) != 0:
		return deny(RuleClient, "exec")
	case p.RunsOnHost():
		return allow(RuleTier, p.Tier.String())
	case onHost && p.Tier == ReadOnly:
		return deny(RuleTier, p.Tier.String())
	case onHost:
		return p.checkGrants(RuleApproval, "", Target{HostCommand, text})
	case p.Tier == Confirm:
		return p.checkGrants(RuleTier, p.Tier.String(), Target{Command, text})
	}
	return allow(RuleTier, p.Tier.String())
}

// ListGrantedVariables returns the names of the withheld variables that the owner has granted to commands.
func (p *Policy) ListGrantedVariables() (names []string) {
	for _, grant := range p.Grants {
		if grant.Kind == Variable && p.CheckApproval(grant.Target).Allowed() {
			names = append(names, grant.Name)
		}
	}
	return names
}
