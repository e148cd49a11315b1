package policy

import (
	"net"
	"slices"
	"strconv"
	"strings"
)

// Network is the view of a Policy that decides what commands may connect to.
type Network struct{ policy *Policy }

// Network returns the network rules of p.
func (p *Policy) Network() Network { return Network{p} }

// A Destination is a host and port to which a command connects through the proxy.
type Destination struct {
	Host string
	Port int
	// IsLocal is true if Host names the loopback interface.
	IsLocal bool
	// IsRegistry reports whether this is one of the owner's package registries.
	// It may do I/O, so it is called only if the result affects the decision.
	IsRegistry func() bool
}

// CheckPackages checks access to the owner's package registries.
func (n Network) CheckPackages() Decision { return n.policy.CheckApproval(Target{Kind: Packages}) }

// CheckPush checks a git push. An approval applies to description, which names the remote and the refs.
func (n Network) CheckPush(description string) Decision {
	return n.policy.CheckApproval(Target{Kind: Push, Name: description})
}

// ListGrantedHosts returns the host patterns that the policy grants.
func (n Network) ListGrantedHosts() (patterns []string) {
	for _, grant := range n.policy.Grants {
		if grant.Kind == Host && !grant.Declined {
			patterns = append(patterns, grant.Name)
		}
	}
	return patterns
}

// CheckDestination checks a connection by host name. If it needs approval, the target is
// all package registries, a local port or the host, whichever applies first.
func (n Network) CheckDestination(to Destination) Decision {
	decision := n.CheckHost(to.Host, to.Port)
	switch {
	case decision.Allowed(), decision.Rule == RuleDeclined, n.policy.NoEffectsReason != "":
		return decision
	case to.IsLocal && n.CheckPort(to.Port).Allowed():
		return n.CheckPort(to.Port)
	case to.IsRegistry():
		packages := n.CheckPackages()
		packages.Action, packages.Subject = decision.Action, decision.Subject
		if packages.Verdict == NeedsApproval {
			packages.Subject += " and your other package registries"
		}
		return packages
	case to.IsLocal:
		return n.CheckPort(to.Port)
	}
	return decision
}

// CheckResolvedAddress checks a non-public address to which the allowed name to.Host resolved.
// The address needs its own grant, unless it is a loopback or private address of a package
// registry. For other addresses, such as link-local ones, approval cannot be requested.
func (n Network) CheckResolvedAddress(to Destination, address string, isLoopback, isPrivate bool) Decision {
	decision := n.CheckHost(address, to.Port)
	if isLoopback && !decision.Allowed() {
		decision = n.CheckPort(to.Port)
	}
	switch {
	case decision.Allowed():
	case !isLoopback && !isPrivate:
		decision.Verdict, decision.Target = Deny, Target{}
	case n.CheckPackages().Allowed() && to.IsRegistry():
		return n.CheckPackages()
	}
	return decision
}

// WithPorts returns a copy of r that also grants the given loopback ports.
func (p *Policy) WithPorts(ports []int) *Policy {
	extended := *p
	for _, port := range ports {
		extended.Grants = append(slices.Clip(extended.Grants), Grant{Kind: Port, Name: strconv.Itoa(port)})
	}
	return &extended
}

// NewRegistryConfigCheck returns a function that reports whether a file or program at path may define the owner's
// package registries. It may not if it is in a root or in a directory that commands can write.
func (n Network) NewRegistryConfigCheck() (isTrusted func(path string) bool) {
	writable := slices.Concat(n.policy.Roots, n.policy.Sandbox().WritablePaths())
	return func(path string) bool {
		return !slices.ContainsFunc(writable, func(dir string) bool { return n.policy.Contains(dir, path) })
	}
}

// CheckHost checks a command's connection to a hostname. The proxy checks the
// address that the name resolves to.
func (n Network) CheckHost(host string, port int) Decision {
	name := net.JoinHostPort(strings.ToLower(strings.TrimSuffix(host, ".")), strconv.Itoa(port))
	return n.checkConnection(Target{Host, name}).withAction("connect to", name)
}

// CheckPort checks a command's connection to a port on the host's loopback interface.
func (n Network) CheckPort(port int) Decision {
	name := strconv.Itoa(port)
	return n.checkConnection(Target{Port, name}).withAction("connect to", "localhost:"+name)
}

// HostPorts returns the loopback ports of the host that commands may connect to.
func (n Network) HostPorts() []int {
	var ports []int
	for _, grant := range n.policy.Grants {
		if port, err := strconv.Atoi(grant.Name); err == nil && grant.Kind == Port && n.CheckPort(port).Allowed() {
			ports = append(ports, port)
		}
	}
	slices.Sort(ports)
	return slices.Compact(ports)
}

func (n Network) checkConnection(target Target) Decision {
	switch {
	case n.policy.NoEffectsReason != "":
		return deny(RuleNoEffects, n.policy.NoEffectsReason)
	case n.policy.RunsOnHost():
		return allow(RuleTier, n.policy.Tier.String())
	}
	return n.policy.checkGrants(RuleOutOfBounds, "", target)
}

// MatchHost matches the requested host:port against a grant, in which the port is
// optional and *.domain matches every subdomain.
func MatchHost(granted, requested string) bool {
	host, port, err := net.SplitHostPort(requested)
	if err != nil {
		return false
	}
	granted = strings.ToLower(granted)
	if grantedHost, grantedPort, err := net.SplitHostPort(granted); err == nil {
		if grantedPort != port {
			return false
		}
		granted = grantedHost
	}
	if strings.HasPrefix(granted, "*.") {
		return net.ParseIP(host) == nil && strings.HasSuffix(host, granted[1:])
	}
	return granted == host
}
