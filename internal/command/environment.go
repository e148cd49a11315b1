package command

import (
	"cmp"
	"context"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"belay/internal/call"
	"belay/internal/directread"
	"belay/internal/disk"
	"belay/internal/environ"
	"belay/internal/hosttool"
	"belay/internal/pathutil"
	"belay/internal/policy"
	"belay/internal/sandbox"
	"belay/internal/supervisor"
	"belay/internal/toolchain"
	"belay/internal/workspace"
)

// An envCache caches the parts of a workspace's environment that need I/O.
type envCache struct {
	login     environ.Login
	downloads toolchain.Mirror
	masker    maskerCache

	inventoryOnce sync.Once
	inventory     *directread.Inventory // nil if the workspace was closed
}

func (r *Runner) getEnvCache(w *workspace.Workspace) *envCache {
	cache, loaded := r.envCaches.LoadOrStore(w, new(envCache))
	if !loaded {
		w.OnClose(func() { r.envCaches.Delete(w) })
	}
	return cache.(*envCache)
}

// BuildHostEnv returns the environment from which a command starts: clientEnv, completed from the login
// shell and the daemon. A nil clientEnv selects the session's. A paired client gets a minimal environment.
func (r *Runner) BuildHostEnv(c *call.Call, clientEnv []string) environ.Host {
	if !c.Client.IsOwner() {
		minimal := environ.NewMinimal(c.Policy.TempDir)
		return environ.Host{All: minimal, Trusted: minimal}
	}
	if clientEnv == nil {
		clientEnv = c.Session.Client().Environment
	}
	clientVars, daemonVars := environ.Parse(clientEnv), environ.Parse(os.Environ())
	removeUntrustedStartupFiles(c.Policy, clientVars)
	trustedVars := r.Policies.RemoveProjectVariables(c, clientVars)
	var loginVars environ.Vars
	if c.Settings.Env.LoginShell {
		loginVars = r.getEnvCache(c.Workspace).login.Vars(cmp.Or(trustedVars["SHELL"], daemonVars["SHELL"]), c.Workspace.Roots[0])
	}
	vars := environ.Host{All: environ.Merge(clientVars, loginVars, daemonVars)}
	vars.Trusted = vars.All
	if len(trustedVars) < len(clientVars) {
		vars.Trusted = environ.Merge(trustedVars, loginVars, daemonVars)
	}
	r.RecordSecrets(c, vars.All)
	return vars
}

// selectHostVars returns the variables of a command outside the sandbox. If the owner approves its text, nothing that
// the agent wrote may change what that text runs.
func selectHostVars(p *policy.Policy, vars environ.Host) environ.Vars {
	if p.RunsOnHost() || !sandbox.Supported {
		return vars.All // the agent runs everything there
	}
	return environ.Parse(hosttool.New(vars.Trusted.Pairs(), p.Network().NewRegistryConfigCheck()).FilterSearchPaths())
}

// removeUntrustedStartupFiles removes the variables through which a shell on the host would run a file that the
// agent can write. A client may have loaded them from the project's .env file.
func removeUntrustedStartupFiles(p *policy.Policy, vars environ.Vars) {
	writable := slices.Concat(p.Roots, p.Sandbox().WritablePaths())
	for _, name := range []string{"SHELL", "BASH_ENV", "ZDOTDIR"} {
		path := vars[name]
		if path == "" {
			continue
		}
		resolved, err := policy.RealPath(path)
		// Bash expands BASH_ENV, with command substitution.
		if err != nil || !filepath.IsAbs(path) || strings.ContainsAny(path, "$`") || pathutil.Within(filepath.Clean(path), "/proc") ||
			pathutil.WithinAny(filepath.Clean(path), writable) || pathutil.WithinAny(resolved, writable) {
			delete(vars, name)
		}
	}
}

// BuildSandboxEnv derives the environment of a sandboxed command from hostVars, and creates the
// directories that it refers to. It also returns the names of the secret variables that it removed.
// The caller sets the fields of options that describe the command.
func (r *Runner) BuildSandboxEnv(c *call.Call, hostVars environ.Host, options environ.Sandbox) (vars environ.Vars, filtered []string, err error) {
	vars, filtered, _, err = r.buildSandboxEnv(c, hostVars, options)
	return vars, filtered, err
}

func (r *Runner) buildSandboxEnv(c *call.Call, hostVars environ.Host, options environ.Sandbox) (vars environ.Vars, filtered []string, view *homeView, err error) {
	if _, err := c.Session.EnsureTempDir(); err != nil {
		return nil, nil, nil, err
	}
	if err := disk.MkdirAll(c.Policy.CacheDir, 0o700); err != nil {
		return nil, nil, nil, err
	}
	if view, err = r.planHome(c, hostVars, options.Command); err != nil {
		return nil, nil, nil, err
	}
	p := view.policy
	options.TempDir, options.CacheDir, options.Pass = p.TempDir, p.CacheDir, slices.Concat(c.Settings.Env.Pass, p.ListGrantedVariables())
	options.Packages, options.Redirected, options.InPlace = p.Network().CheckPackages().Allowed(), view.redirected, view.inPlace
	if c.Client.IsOwner() {
		options.Home = r.HomeDir
		r.getEnvCache(c.Workspace).downloads.Populate(toolchain.MirrorRequest{
			CacheDir: p.CacheDir, Command: options.Command, WorkingDir: options.WorkingDir, Redirects: view.redirected,
			IsReadable: func(path string) bool { return p.Sandbox().CheckRead(path).Allowed() },
		})
	}
	vars, filtered = options.BuildEnvironment(hostVars.All)
	maps.Copy(vars, view.configVars)
	return vars, filtered, view, nil
}

// setUpEnvironment sets the command's variables and, in the sandbox, its policy and
// network access. The caller must call cleanup after the command has exited.
func (cmd *Command) setUpEnvironment(ctx context.Context, sessionRuntime *supervisor.SessionRuntime) (cleanup func(), err error) {
	c := cmd.call
	var clientEnv []string
	if c.IsLocalOwner() {
		clientEnv = call.DecodeStrings(cmd.request.GetEnvironment())
	}
	hostVars := cmd.runner.BuildHostEnv(c, clientEnv)
	interactive := c.IsInteractive() && cmd.Spec.Pty != nil
	if cmd.Spec.Host {
		vars := selectHostVars(c.Policy, hostVars)
		if !interactive {
			vars.DisableInteraction()
		}
		cmd.setVariables(vars)
		return func() {}, nil
	}
	vars, filtered, view, err := cmd.runner.buildSandboxEnv(c, hostVars, environ.Sandbox{Command: cmd.formatCommandLine(), WorkingDir: cmd.Spec.Dir, IsInteractive: interactive})
	if err != nil {
		return nil, err
	}
	cmd.Spec.Policy, cmd.Spec.Home, cmd.configs = view.policy, view.home, view.configs
	cmd.filteredEnv = slices.DeleteFunc(filtered, func(name string) bool {
		_, inRequest := cmd.request.GetEnv()[name]
		return inRequest || strings.HasPrefix(name, "BELAY_")
	})
	closeNetwork, err := cmd.setUpNetwork(ctx, sessionRuntime, hostVars.Trusted, vars)
	if err != nil {
		return nil, err
	}
	cmd.setVariables(vars)
	restorePnpmStore := cmd.switchPnpmStore(view)
	return func() {
		restorePnpmStore()
		closeNetwork()
	}, nil
}

func (cmd *Command) setVariables(vars environ.Vars) {
	if cmd.shellState != nil {
		cmd.shellState.ApplyVars(vars)
	}
	vars["PWD"] = cmd.Spec.Dir
	if cmd.Spec.Pty != nil && vars["TERM"] == "" {
		vars["TERM"] = "xterm-256color"
	}
	maps.Copy(vars, cmd.request.GetEnv())
	cmd.Spec.Env = vars.Pairs()
}
