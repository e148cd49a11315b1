package admin

import (
	"context"
	"net"
	"path/filepath"
	"strconv"
	"strings"

	"belay/api"
	"belay/internal/authz"
	"belay/internal/call"
	"belay/internal/command"
	"belay/internal/config"
	"belay/internal/environ"
	"belay/internal/policy"
	"belay/internal/sandbox"
	"belay/internal/text"
	"belay/internal/workspace"
)

// PolicyService implements the RPC that explains a call's policy.
type PolicyService struct {
	Commands *command.Runner
}

// CheckReach reports the decisions of the call's policy. It requests no approval and consumes no grant.
func (s *PolicyService) CheckReach(ctx context.Context, req *api.CheckReachRequest) (resp *api.CheckReachResponse, err error) {
	c := call.FromContext(ctx)
	p := c.Policy
	resp = &api.CheckReachResponse{LocalEffects: p.NoEffectsReason == "", Roots: workspace.EncodePaths(p.Roots), Path: req.GetPath()}
	if req.GetPath() != "" {
		path, err := resolveCheckedPath(c, req.GetPath())
		if err != nil {
			return nil, err
		}
		if resp.LocalEffects && p.GetMissingPermissions(policy.List, path) == 0 {
			resp.Path = api.EncodePath(path)
		}
		resp.Read, resp.Write = formatDecision(p.CheckRead(path)), formatDecision(p.CheckWrite(path))
		resp.NeedsMasking = req.GetScan() && s.Commands.NeedsMasking(c, path)
		if !p.RunsOnHost() {
			resp.CommandRead, resp.CommandWrite = formatDecision(p.Sandbox().CheckRead(path)), formatDecision(p.Sandbox().CheckWrite(path))
			if overwrite := p.Sandbox().CheckOverwrite(path); p.Sandbox().CheckWrite(path).Allowed() && !overwrite.Allowed() {
				resp.CommandWrite = formatDecision(overwrite)
			}
		}
	}
	if req.GetHost() != "" {
		if resp.Connect, err = checkAddress(p, req.GetHost()); err != nil {
			return nil, err
		}
	}
	if resp.LocalEffects {
		resp.Tier = p.Tier.String()
		if c.Client.IsOwner() {
			resp.Commands, err = s.describeCommands(c, req)
		}
		if err == nil && req.GetSandbox() && c.Client.IsOwner() {
			resp.Sandbox, err = s.describeSandbox(c)
		}
	}
	return resp, err
}

// describeSandbox returns the confinement of the call's commands, or SANDBOX_UNAVAILABLE.
func (s *PolicyService) describeSandbox(c *call.Call) (_ *api.Confinement, err error) {
	confinement := sandbox.Confinement{Backend: sandbox.Host}
	if !c.Policy.RunsOnHost() {
		confinement, err = s.Commands.Supervisor.Sandbox().Confinement()
	}
	return &api.Confinement{Backend: confinement.Backend, Level: confinement.Level(), Unenforced: confinement.Unenforced}, err
}

// resolveCheckedPath returns the real path for name. If that is hidden from the caller, it
// returns the lexical path, or "" if the policy would treat the lexical path as accessible.
func resolveCheckedPath(c *call.Call, name string) (string, error) {
	path, err := authz.MakeAbsolute(c, name)
	if err != nil {
		return "", err
	}
	resolved, hidden, err := c.Policy.ResolvePath(path, true)
	if lexical := filepath.Clean(path); hidden && c.Policy.IsHidden(lexical) {
		return lexical, nil
	}
	return resolved, err
}

func formatDecision(d policy.Decision) *api.Judgement {
	return &api.Judgement{Decision: d.Verdict.String(), Rule: string(d.Rule), Entry: text.EscapeInvalid(d.Entry), Reason: text.EscapeInvalid(d.Reason())}
}

func checkAddress(p *policy.Policy, address string) (*api.Judgement, error) {
	if err := config.CheckHost(address); err != nil {
		return nil, api.Errorf(api.InvalidArgument, "%v", err)
	}
	host, port := address, 443
	if name, portText, err := net.SplitHostPort(address); err == nil {
		host = name
		port, _ = strconv.Atoi(portText)
	}
	if strings.EqualFold(host, "localhost") || net.ParseIP(host).IsLoopback() {
		return formatDecision(p.Network().CheckPort(port)), nil
	}
	return formatDecision(p.Network().CheckHost(host, port)), nil
}

func (s *PolicyService) describeCommands(c *call.Call, req *api.CheckReachRequest) (_ *api.CheckReachResponse_Commands, err error) {
	p := c.Policy
	decision, onHost := p.CheckRun("", c.WorkingDir, !sandbox.Supported), p.RunsOnHost() || !sandbox.Supported
	commands := &api.CheckReachResponse_Commands{Where: "sandbox", Run: formatDecision(decision), Network: "ask"}
	switch {
	case decision.Verdict == policy.Deny:
		commands.Where, commands.Network = "nowhere", "refuse"
		return commands, nil
	case onHost:
		commands.Where, commands.Network = "host", "open"
	case p.DisableApprovals:
		commands.Network = "refuse"
	}
	if !onHost {
		commands.Writable, commands.Packages = workspace.EncodePaths(p.Sandbox().WritablePaths()), p.Network().CheckPackages().Allowed()
		for _, port := range p.Network().HostPorts() {
			commands.Ports = append(commands.Ports, int32(port))
		}
		for _, grant := range p.Grants {
			if grant.Kind == policy.Host && !grant.Declined {
				commands.Hosts = append(commands.Hosts, grant.Name)
			}
		}
	}
	if !req.GetEnvironment() {
		return commands, nil
	}
	hostVars := s.Commands.BuildHostEnv(c, call.DecodeStrings(req.GetClientEnvironment()))
	vars := hostVars.All
	if !onHost {
		vars, commands.Withheld, err = s.Commands.BuildSandboxEnv(c, hostVars, environ.Sandbox{WorkingDir: c.WorkingDir})
	}
	for _, pair := range vars.Pairs() {
		commands.Environment = append(commands.Environment, text.EscapeInvalid(pair))
	}
	return commands, err
}
