package command

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"sync"

	"belay/api"
	"belay/internal/audit"
	"belay/internal/credential"
	"belay/internal/credential/signer"
	"belay/internal/environ"
	"belay/internal/hosttool"
	"belay/internal/job"
	"belay/internal/policy"
	"belay/internal/sandbox/proxy"
)

// supportDirName is the directory, in the session's temp directory, of the certificates and the signing scripts.
const supportDirName = ".belay"

// A credentialGuard authorizes and audits one command's use of the owner's secrets.
// It implements [credential.Guard] and [signer.Recorder].
type credentialGuard struct {
	cmd      *Command
	injector *credential.Injector
	// signer is nil if the owner does not sign commits.
	signer *signer.Signer
}

// newCredentialGuard reads the owner's credential settings in hostVars and in their files.
func (cmd *Command) newCredentialGuard(hostVars environ.Vars) (g *credentialGuard, err error) {
	c := cmd.call
	g = &credentialGuard{cmd: cmd}
	host := hosttool.New(hostVars.Pairs(), c.Policy.Network().NewRegistryConfigCheck())
	gitSettings := host.LoadGitSettings()
	if signer.IsConfigured(gitSettings) {
		g.signer = &signer.Signer{Host: host, WorkingDir: cmd.Spec.Dir, PrivateDir: cmd.runner.StateDir, Recorder: g}
	}
	g.injector, err = cmd.runner.Credentials.NewInjector(credential.Options{
		Credentials: c.Settings.Credentials, Host: host, GitSettings: gitSettings, GrantedHosts: c.Policy.Network().ListGrantedHosts(),
		Dir: filepath.Join(c.Policy.TempDir, supportDirName), Guard: g,
	})
	return g, err
}

// setVariables adds to vars the placeholders and certificates, and the settings that route Git through registration.
func (g *credentialGuard) setVariables(vars environ.Vars, registration *proxy.Credential) error {
	maps.Copy(vars, g.injector.Vars())
	g.cmd.filteredEnv = slices.DeleteFunc(g.cmd.filteredEnv, func(name string) bool { return g.injector.Vars()[name] != "" })
	vars.AddGitConfig("http.proxy", registration.GitURL().String())
	vars.AddGitConfig("http.proxyAuthMethod", "basic") // otherwise Git sends its user name only after a challenge
	if g.signer == nil {
		return nil
	}
	gitSettings, signerVars, err := signer.Install(g.injector.Dir, registration.GitURL())
	for _, key := range slices.Sorted(maps.Keys(gitSettings)) {
		vars.AddGitConfig(key, gitSettings[key])
	}
	maps.Copy(vars, signerVars)
	return err
}

// AllowsPackages implements [credential.Guard].
func (g *credentialGuard) AllowsPackages() bool {
	if g.cmd.call.Policy.Network().CheckPackages().Allowed() {
		return true // revoking the grant stops the command
	}
	current, err := g.cmd.runner.Authorizer.Policies.Rebuild(g.cmd.call)
	return err == nil && current.Network().CheckPackages().Allowed()
}

// IsPushing implements [credential.Guard]. Where processes cannot be listed, the command line decides.
func (g *credentialGuard) IsPushing() bool {
	if process := g.cmd.getProcess(); process != nil {
		if processes := process.ListArguments(); processes != nil {
			return credential.RunsPush(processes)
		}
	}
	return containsName(g.cmd.formatCommandLine(), "push")
}

// AuthorizePush implements [credential.Guard].
func (g *credentialGuard) AuthorizePush(ctx context.Context, push credential.Push) error {
	err := g.cmd.authorizeRunning(ctx, "push", policy.Quote(push.String()), func(current *policy.Policy) policy.Decision {
		return current.Network().CheckPush(push.String())
	})
	if err == nil && g.appendRecord("push", map[string]string{"push": push.String()}) != nil {
		return errors.New("the push was not sent, because the audit cannot record it")
	}
	return err
}

// RecordUse implements [credential.Guard].
func (g *credentialGuard) RecordUse(use credential.Use) error {
	return g.appendRecord("credential", map[string]string{
		"credential": use.Name, "host": use.Destination.String(), "method": policy.QuoteTruncated(use.Method), "path": policy.QuoteTruncated(use.Path),
	})
}

// RecordSignature implements [signer.Recorder].
func (g *credentialGuard) RecordSignature(objectType string, payload []byte) error {
	return g.appendRecord("sign", map[string]string{"type": objectType, "sha256": fmt.Sprintf("%x", sha256.Sum256(payload))})
}

// appendRecord audits an action of the command. It has its own record, because a job can outlast its call.
func (g *credentialGuard) appendRecord(action string, arguments map[string]string) error {
	c, log := g.cmd.call, g.cmd.runner.Audit
	_, entry := log.Begin(context.Background(), nil)
	record, _ := entry.End()
	record.Client, record.Workspace, record.Session, record.CallId = c.Client.ID, c.Workspace.ID, c.Session.Key.ID, c.ID
	record.Tool, record.Arguments, record.Decision, record.Status = action, arguments, audit.Allow, api.StatusCompleted
	return log.Append(record)
}

// ReportFailure implements [credential.Guard].
func (g *credentialGuard) ReportFailure(to proxy.Destination, reason, nextAction string) {
	g.cmd.denials.add(denial{access: "authenticate", target: to.String(), reason: reason, nextAction: nextAction})
}

// ReportSigningFailure implements [signer.Recorder].
func (g *credentialGuard) ReportSigningFailure(reason string) {
	g.cmd.denials.add(denial{access: "sign", target: "a Git object", reason: reason, nextAction: credential.RunOnHost})
}

// sshFailurePattern matches the messages of ssh(1) for a host that it cannot reach.
var sshFailurePattern = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?m)^ssh: (?:Could not resolve hostname ([\w.-]+):|connect to host ([\w.:-]+) port)`)
})

// recordSSHFailure explains the failure of a command whose output shows that it tried SSH. The sandbox itself sees
// at most a DNS query.
func (cmd *Command) recordSSHFailure(j *job.Job) {
	const maxScannedBytes = 8 << 10
	excerpts, _ := j.Output.ReadFromStart(maxScannedBytes) // without the output there is nothing to explain
	for _, excerpt := range excerpts {
		if match := sshFailurePattern().FindStringSubmatch(excerpt.Text); match != nil {
			const reason = "the sandbox has no SSH keys and no direct connections"
			cmd.denials.add(denial{access: "connect", target: match[1] + match[2], reason: reason, nextAction: credential.RunOnHost})
		}
	}
}
