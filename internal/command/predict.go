package command

import (
	"cmp"
	"context"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"

	"belay/internal/pathutil"
	"belay/internal/policy"
	"belay/internal/sandbox"
	"belay/internal/sandbox/proxy"
	"belay/internal/shell"
)

// completeRequest returns pending with what else the command line names and current does not allow. A command stops
// at its first denial, so each later one would otherwise cost another approval.
func (cmd *Command) completeRequest(current *policy.Policy, pending []policy.Decision) []policy.Decision {
	return current.CompleteRequest(pending, predictor{cmd, current}.predictDenials())
}

// A predictor finds the accesses that a command would be denied if it ran further.
type predictor struct {
	cmd *Command
	// current includes the grants made since the command started.
	current *policy.Policy
}

// predictDenials returns the decisions that need approval among those for the accesses that the command line names.
func (p predictor) predictDenials() (denied []policy.Decision) {
	for _, access := range shell.ListAccesses(p.cmd.formatCommandLine(), p.cmd.Spec.Dir, p.current.Home, isDir) {
		if decision := p.checkAccess(access); decision.Verdict == policy.NeedsApproval {
			denied = append(denied, decision)
		}
	}
	return denied
}

// checkAccess returns the decision that the sandbox would make, or the zero value if there is nothing to request.
func (p predictor) checkAccess(access shell.Access) policy.Decision {
	switch access.Kind {
	case shell.Install:
		return p.current.Network().CheckPackages()
	case shell.Connect:
		return p.checkURL(access.Name)
	}
	path, err := policy.RealPath(access.Name)
	if err != nil || pathutil.WithinAny(access.Name, []string{"/dev", "/proc"}) || p.isPrivatePath(path) {
		return policy.Decision{}
	}
	_, err = os.Lstat(path)
	var decision policy.Decision
	switch exists := err == nil; {
	case access.Kind == shell.Read && exists && p.cmd.Spec.Home.Files[path] == nil:
		decision = p.cmd.Spec.Policy.Sandbox().CheckList(path)
		if !isDir(path) {
			decision = p.cmd.Spec.Policy.Sandbox().CheckRead(path)
		}
	case access.Kind == shell.Write, access.Kind == shell.Create && !exists:
		decision = p.cmd.Spec.Policy.Sandbox().CheckWrite(path)
	}
	decision = p.current.CheckCommandRequest(decision)
	// A change to an auto-executed path is requested with its diff, and a glob is not a path.
	if decision.DependsOnContent() && !decision.OutOfBounds || strings.ContainsAny(decision.Target.Name, "*?[") {
		return policy.Decision{}
	}
	return decision
}

// isPrivatePath reports whether the command's mounts replace the host's file at the real path.
func (p predictor) isPrivatePath(path string) bool {
	rest, isInTmp := strings.CutPrefix(path, "/tmp/")
	entry, _, _ := strings.Cut(rest, "/")
	return p.cmd.Spec.Home.IsLayered(path) || isInTmp && p.cmd.confinement.Backend == sandbox.Namespaces &&
		!slices.ContainsFunc(p.cmd.Spec.Policy.Sandbox().ReadablePaths(), func(dir string) bool { return pathutil.Within(dir, "/tmp/"+entry) })
}

// checkURL omits the loopback, where the server may be one of the session's.
func (p predictor) checkURL(rawURL string) policy.Decision {
	parsed, err := url.Parse(rawURL)
	if err != nil {
		return policy.Decision{}
	}
	port, err := strconv.Atoi(cmp.Or(parsed.Port(), map[string]string{"http": "80", "https": "443"}[parsed.Scheme]))
	to := proxy.Destination{Host: parsed.Hostname(), Port: port}
	if err != nil || to.Host == "" || to.IsLocal() {
		return policy.Decision{}
	}
	return p.current.Network().CheckDestination(p.cmd.network.convertDestination(context.Background(), to))
}

func isDir(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}
