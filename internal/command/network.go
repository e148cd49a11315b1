package command

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/netip"
	"os"
	"slices"

	"belay/api"
	"belay/internal/credential/authority"
	"belay/internal/environ"
	"belay/internal/job"
	"belay/internal/policy"
	"belay/internal/sandbox/proxy"
	"belay/internal/supervisor"
)

// A networkGuard authorizes the connections that one command makes through the proxy.
type networkGuard struct {
	cmd *Command
	// env contains the owner's settings for upstream proxies and package registries.
	env environ.Vars
	// credentials is nil for a paired client, which cannot use the owner's secrets.
	credentials *credentialGuard
}

// setUpNetwork sets the sandbox's policy, registers the command with the session's proxy, and
// publishes its ports. It adds the variables that select the proxy to vars.
func (cmd *Command) setUpNetwork(ctx context.Context, sessionRuntime *supervisor.SessionRuntime, hostVars, vars environ.Vars) (cleanup func(), err error) {
	proxyServer, err := sessionRuntime.EnsureProxy(cmd.confinement)
	if err != nil {
		return nil, err
	}
	g := &networkGuard{cmd: cmd, env: hostVars}
	cmd.network = g
	if !cmd.call.Client.IsOwner() {
		g.env = environ.Parse(os.Environ())
	} else if g.credentials, err = cmd.newCredentialGuard(hostVars); err != nil {
		return nil, err
	}
	cmd.Spec.Policy = cmd.Spec.Policy.WithPorts(g.listLocalRegistryPorts(ctx))
	registration := proxyServer.Register(ctx, g.newProxyPolicy())
	var listeners []io.Closer
	cleanup = func() {
		registration.Close()
		for _, listener := range listeners {
			_ = listener.Close() // a listener has nothing to flush
		}
	}
	maps.Copy(vars, environ.Parse(registration.Env()))
	var authorities []*authority.Authority
	if g.credentials != nil {
		authorities = g.credentials.injector.Authorities()
		if err := g.credentials.setVariables(vars, registration); err != nil {
			cleanup()
			return nil, err
		}
	}
	cmd.configureJVM(vars, registration.GitURL(), authorities)
	cmd.Spec.Redirect = (&redirector{guard: g, session: sessionRuntime.Sandbox, registration: registration, ports: map[proxy.Destination]int{}}).redirect
	for _, port := range slices.Compact(slices.Sorted(slices.Values(cmd.request.GetPorts()))) {
		listener, err := sessionRuntime.Sandbox.Publish(int(port))
		if err != nil {
			cleanup()
			return nil, err
		}
		listeners = append(listeners, listener)
	}
	return cleanup, nil
}

func (g *networkGuard) newProxyPolicy() proxy.Policy {
	p := proxy.Policy{CheckHost: g.authorizeHost, CheckAddress: g.authorizeAddress, Env: g.env.Pairs, OwnsConnection: g.ownsConnection}
	if g.credentials != nil {
		p.Interceptor = g.credentials.injector
		if g.credentials.signer != nil {
			p.Handler = g.credentials.signer
		}
	}
	return p
}

func (g *networkGuard) ownsConnection(client, server netip.AddrPort) bool {
	process := g.cmd.getProcess()
	return process != nil && process.OwnsConnection(client, server)
}

// getProcess waits for a spawn in progress. It returns nil if the command has not started.
func (cmd *Command) getProcess() *job.Process {
	cmd.spawnMu.Lock()
	defer cmd.spawnMu.Unlock()
	return cmd.job.Started()
}

// authorizeHost authorizes a destination by name. It blocks the connection while the owner is prompted.
func (g *networkGuard) authorizeHost(ctx context.Context, to proxy.Destination) error {
	return g.cmd.authorizeRunning(ctx, "connect", to.String(), func(current *policy.Policy) policy.Decision {
		return current.Network().CheckDestination(g.convertDestination(ctx, to))
	})
}

// authorizeRunning authorizes an access of the running command by calling check, and records a denial.
func (cmd *Command) authorizeRunning(ctx context.Context, access, target string, check func(*policy.Policy) policy.Decision) error {
	var decision policy.Decision
	err := cmd.runner.Authorizer.AuthorizeRunning(ctx, cmd.call, func(current *policy.Policy) policy.Decision {
		decision = check(current)
		return decision
	}, cmd.completeRequest)
	if err == nil {
		return nil
	}
	failure := api.AsError(err)
	if !decision.Allowed() {
		cmd.denials.add(denial{access: access, target: target, decision: decision, requestID: failure.GetApprovalId()})
	}
	return errors.New(failure.GetMessage())
}

// authorizeAddress authorizes a non-public address to which an allowed name resolved.
func (g *networkGuard) authorizeAddress(ctx context.Context, to proxy.Destination, address netip.Addr, scope proxy.Scope) error {
	current, err := g.cmd.runner.Authorizer.Policies.Rebuild(g.cmd.call)
	if err != nil {
		return err
	}
	decision := current.Network().CheckResolvedAddress(g.convertDestination(ctx, to), address.String(), scope == proxy.Loopback, scope == proxy.Private)
	if decision.Allowed() {
		return nil
	}
	reason := fmt.Sprintf("the name resolves to the %s address %s, which a grant for the name does not cover", scope, address)
	g.cmd.denials.add(denial{access: "connect", target: to.String(), decision: decision, reason: reason})
	return fmt.Errorf("cannot connect to %s: %s", to, reason)
}

func (g *networkGuard) convertDestination(ctx context.Context, to proxy.Destination) policy.Destination {
	return policy.Destination{Host: to.Host, Port: to.Port, IsLocal: to.IsLocal(), IsRegistry: func() bool {
		return slices.ContainsFunc(g.findRegistries(ctx), func(registry proxy.Registry) bool { return registry.Destination == to })
	}}
}

func (g *networkGuard) findRegistries(ctx context.Context) []proxy.Registry {
	c := g.cmd.call
	registries := slices.Clip(g.cmd.runner.registries.Find(ctx, c.Workspace.ID, g.env.Pairs(), c.Policy.Network().NewRegistryConfigCheck()))
	if g.credentials != nil {
		for _, registry := range g.credentials.injector.Registries() {
			registries = append(registries, registry.Registry)
		}
	}
	return registries
}

// listLocalRegistryPorts returns the ports of the registries on this machine, if the policy
// grants registries. Package managers connect to those directly, not through the proxy.
func (g *networkGuard) listLocalRegistryPorts(ctx context.Context) (ports []int) {
	if !g.cmd.call.Policy.Network().CheckPackages().Allowed() {
		return nil
	}
	for _, registry := range g.findRegistries(ctx) {
		if registry.IsLocal() {
			ports = append(ports, registry.Port)
		}
	}
	return ports
}
