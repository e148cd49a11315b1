package policy

import (
	"slices"
	"strings"
)

// DescribeRevocation describes a permission that a command started under p has and
// current lacks. It returns "" if the command may continue.
func (p *Policy) DescribeRevocation(current *Policy) string {
	switch {
	case current.NoEffectsReason != "":
		return Decision{Rule: RuleNoEffects, Entry: current.NoEffectsReason}.Reason()
	case current.ReadOnlyServer && !p.ReadOnlyServer:
		return Decision{Rule: RuleReadOnlyServer}.Reason()
	case current.Tier < p.Tier:
		return "the tier was lowered to " + current.Tier.String()
	}
	for _, dir := range p.BoundDirs {
		if !current.isInBounds(dir) {
			return Quote(dir) + " is no longer bound to the session"
		}
	}
	for _, grant := range p.Grants {
		if grant.AffectsCommands() && !grant.Once && !slices.ContainsFunc(current.Grants, func(other Grant) bool {
			return !other.Declined && (other.Target == grant.Target || current.grantCovers(other.Target, grant.Target))
		}) {
			return "the grant to " + grant.String() + " was revoked"
		}
	}
	if p.Client != nil {
		for _, dir := range p.Client.Dirs {
			if missing := current.GetMissingPermissions(dir.Permissions, dir.Path); missing != 0 {
				return "the client lost " + strings.Join(missing.Names(), ", ") + " on " + Quote(dir.Path)
			}
		}
	}
	return ""
}

// AffectsCommands reports whether g extends the permissions of a running command.
func (g Grant) AffectsCommands() bool {
	return !g.Declined && !slices.Contains([]Kind{ToolEnvFiles, ForceUndo, Push, Unrestorable}, g.Kind)
}
