package policy

// Verdict is the outcome of a check.
type Verdict int

// The verdicts. The zero value is Deny.
const (
	Deny Verdict = iota
	NeedsApproval
	Allow
)

// String returns the verdict's name in the API.
func (v Verdict) String() string { return [...]string{"refuse", "ask", "allow"}[v] }

// Rule identifies the rule that produced a Decision.
type Rule string

// The rules.
const (
	RuleNoEffects      Rule = "no-local-effects"
	RuleClient         Rule = "client-policy"
	RuleReadOnlyServer Rule = "read-only-server"
	RuleTier           Rule = "tier"
	RuleTemp           Rule = "session-temp"
	RuleCaches         Rule = "workspace-caches"
	RuleControlPlane   Rule = "control-plane"
	RuleGitDir         Rule = "git-dir"
	RuleAutoExec       Rule = "landing-point"
	RuleDenyRead       Rule = "deny-read"
	RuleEnvFile        Rule = "env-file"
	RuleInBounds       Rule = "in-bounds"
	RuleOutOfBounds    Rule = "out-of-bounds"
	RuleGranted        Rule = "granted"
	RuleDeclined       Rule = "declined"
	RuleApproval       Rule = "needs-approval"
	RuleNoProxy        Rule = "direct-connection"
)

// Decision is a verdict with its reason.
type Decision struct {
	Verdict Verdict
	Rule    Rule
	// Entry is the value that triggered Rule: a pattern, a tier or a permission.
	Entry string
	// Action and Subject describe the request, such as "write" and a path.
	Action, Subject string
	// Target is what the owner must grant if Verdict is NeedsApproval.
	Target Target
	// GrantID identifies the grant that determined Verdict, if any.
	GrantID string
	// OutOfBounds marks an auto-executed path that would need approval as an ordinary path too.
	OutOfBounds bool
	// Change is set by [Policy.CheckContent] unless the change is inert. A caller may set it on another
	// decision, for the diff of an approval request.
	Change *ContentChange
}

// Allowed reports whether the call may proceed without approval.
func (d Decision) Allowed() bool { return d.Verdict == Allow }

// IsFlagged reports whether the audit record needs a flag because the full tier
// allowed a write to an auto-executed path.
func (d Decision) IsFlagged() bool { return d.Allowed() && d.Rule == RuleAutoExec }

// Kind is the type of a Target.
type Kind string

// The kinds. Each comment describes the Name of a Target of that kind.
const (
	ReadPath        Kind = "read"                 // a path and its descendants
	WritePath       Kind = "write"                // a path and its descendants, except auto-executed paths
	AutoExecPath    Kind = "landing-point"        // exactly one path
	AutoExecChange  Kind = "landing-point-change" // the digest of a ContentChange, a space and its path
	ToolEnvFiles    Kind = "env-files-tools"      // empty; covers the workspace's .env files for file tools
	CommandEnvFiles Kind = "env-files-commands"   // empty; covers the workspace's .env files for commands
	Variable        Kind = "variable"             // the name of a withheld environment variable
	Host            Kind = "host"                 // a host or *.domain, with or without a port
	Port            Kind = "port"                 // a port on the host's loopback
	Packages        Kind = "packages"             // empty; covers the owner's package registries
	Command         Kind = "command"              // a command to run in the sandbox
	HostCommand     Kind = "host-command"         // a command to run outside it
	Push            Kind = "push"                 // a remote repository and the changes to its refs
	ForceUndo       Kind = "force-undo"           // the calls to undo over later changes
	PartialSandbox  Kind = "partial-sandbox"      // the restrictions that the sandbox cannot enforce
	Unrestorable    Kind = "uncovered"            // the part of a workspace that undo cannot restore
)

// Target is the resource or action that an approval or a grant applies to.
type Target struct {
	Kind Kind   `json:"kind"`
	Name string `json:"name"`
}

// Grant is the owner's decision about a Target.
type Grant struct {
	Target
	ID          string
	Declined    bool // the owner denied the request
	Once        bool // consumed by the first call that uses it
	Preapproved bool // created by `belay allow` or the config file, not by a request
}

func allow(rule Rule, entry string) Decision {
	return Decision{Verdict: Allow, Rule: rule, Entry: entry}
}

func deny(rule Rule, entry string) Decision {
	return Decision{Verdict: Deny, Rule: rule, Entry: entry}
}

func (d Decision) withAction(action, subject string) Decision {
	d.Action, d.Subject = action, subject
	return d
}

// checkGrants applies the first grant that matches target. If there is none, the
// verdict is NeedsApproval, or Deny if approvals are disabled.
func (p *Policy) checkGrants(rule Rule, entry string, target Target) Decision {
	for _, grant := range p.Grants {
		// A preapproved directory extends the bounds, but the confirm tier needs approval in bounds too.
		if grant.Preapproved && rule == RuleTier && target.Kind == WritePath {
			continue
		}
		if grant.Declined && grant.Target == target {
			return Decision{Verdict: Deny, Rule: RuleDeclined, GrantID: grant.ID}
		}
		if !grant.Declined && p.grantCovers(grant.Target, target) {
			return Decision{Verdict: Allow, Rule: RuleGranted, Entry: grant.Name, GrantID: grant.ID}
		}
	}
	decision := Decision{Verdict: NeedsApproval, Rule: rule, Entry: entry, Target: target}
	if p.DisableApprovals {
		decision.Verdict = Deny
	}
	return decision
}

func (b *Bounds) grantCovers(granted, requested Target) bool {
	switch {
	case granted.Kind == WritePath && requested.Kind == ReadPath:
		return b.Contains(granted.Name, requested.Name)
	case granted.Kind == AutoExecPath && requested.Kind == ReadPath:
		return granted.Name == requested.Name
	case granted.Kind != requested.Kind:
		return false
	case granted.Kind == ReadPath || granted.Kind == WritePath:
		return b.Contains(granted.Name, requested.Name)
	case granted.Kind == Host:
		return MatchHost(granted.Name, requested.Name)
	case granted.Kind == PartialSandbox && granted.Name == "":
		return true
	}
	return granted.Name == requested.Name
}

// CheckApproval checks a target that needs approval at every tier, such as
// ForceUndo or Packages.
func (p *Policy) CheckApproval(target Target) Decision {
	if p.NoEffectsReason != "" {
		return deny(RuleNoEffects, p.NoEffectsReason).withAction(target.String(), "")
	}
	return p.checkGrants(RuleApproval, "", target).withAction(target.String(), "")
}
