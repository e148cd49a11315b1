package command

import (
	"path/filepath"
	"slices"
	"strings"

	"belay/internal/call"
	"belay/internal/disk"
	"belay/internal/environ"
	"belay/internal/job"
	"belay/internal/pathutil"
	"belay/internal/policy"
	"belay/internal/sandbox"
	"belay/internal/toolchain"
)

const maxCondaListBytes = 1 << 20

// A homeView is how one sandboxed command reaches the toolchains.
type homeView struct {
	policy *policy.Policy
	home   sandbox.Home
	// redirected lists the caches that a variable replaces, and inPlace those that stay at the host's path.
	redirected, inPlace []toolchain.Redirect
	configs             []toolchain.Config
	// configVars point tools at sanitized copies, where the sandbox cannot substitute a file.
	configVars environ.Vars
}

// planHome returns the view of a command that starts from hostVars. The session's temp directory must exist.
func (r *Runner) planHome(c *call.Call, hostVars environ.Host, commandLine string) (*homeView, error) {
	if !c.Client.IsOwner() {
		return &homeView{policy: c.Policy, redirected: toolchain.ListRedirects()}, nil
	}
	confinement, _ := r.Supervisor.Sandbox().Confinement() // without a backend no command runs, but its variables can be shown
	p, layout := r.Policies.LocateToolchains(c, hostVars)
	view := &homeView{policy: p, home: sandbox.PlanHome(confinement, p, layout), configVars: environ.Vars{}}
	for _, redirect := range layout.Redirects {
		if view.home.IsLayered(redirect.HostDir) || sandbox.IsWritableDirectly(p, redirect.HostDir) {
			view.inPlace = append(view.inPlace, redirect)
		} else if redirect.AppliesTo(commandLine, p.CacheDir) {
			view.redirected = append(view.redirected, redirect)
		}
	}
	view.configs = layout.ReadConfigs(func(path string) bool {
		// A command that may write the file would replace it with the sanitized content.
		decision := p.Sandbox().CheckRead(path)
		return !decision.Allowed() && !slices.Contains(c.Settings.DenyRead.Add, decision.Entry) && !p.IsPrivate(path) && !p.Sandbox().CheckWrite(path).Allowed()
	})
	view.home.Files = map[string][]byte{}
	if confinement.Backend == sandbox.Landlock {
		// micromamba aborts if this list of paths exists but cannot be opened. A layer has its own, writable one.
		path := filepath.Join(p.Home, ".conda", "environments.txt")
		if content, _, err := disk.ReadFile(path, maxCondaListBytes); err == nil {
			view.home.Files[path] = content
		}
	}
	for _, config := range view.configs {
		if confinement.Backend != sandbox.Seatbelt {
			view.home.Files[config.Path] = config.Content
		} else if err := view.addConfigCopy(config); err != nil {
			return nil, err
		}
	}
	return view, nil
}

// addConfigCopy makes config available under Seatbelt, which can only allow or deny the owner's file.
func (v *homeView) addConfigCopy(config toolchain.Config) error {
	if !config.HasSecrets() {
		v.home.Files[config.Path] = nil
		return nil
	}
	if config.Variable == "" {
		return nil
	}
	path := filepath.Join(v.policy.TempDir, filepath.Base(config.Path))
	v.configVars[config.Variable] = path
	return disk.ReplaceUnsynced(path, config.Content, 0o600)
}

// listNamedDenials returns the denied paths that the command line names, or that the output of a failed command
// does. The sandbox does not report those that were only probed, or whose stat failed because a parent is masked.
func (cmd *Command) listNamedDenials(j *job.Job, failed bool) (named []policy.Decision) {
	process, p := j.Started(), cmd.Spec.Policy
	if process == nil || p == nil {
		return nil
	}
	mentions := cmd.formatCommandLine()
	if failed {
		mentions += "\n" + readOutput(j)
	}
	for _, denial := range process.Denials() {
		isNamed := strings.Contains(mentions, strings.TrimPrefix(denial.Subject, p.Home+"/"))
		if denial.IsProbe && denial.Rule != policy.RuleEnvFile && (isNamed || failed && denial.Action == "write") {
			named = append(named, denial.Decision)
		}
	}
	if !failed || cmd.confinement.Backend != sandbox.Namespaces || p.Home == "" {
		return named
	}
	expand := strings.NewReplacer(`"$HOME"/`, p.Home+"/", "$HOME/", p.Home+"/", "${HOME}/", p.Home+"/", "~/", p.Home+"/")
	for word := range strings.FieldsFuncSeq(expand.Replace(mentions), func(r rune) bool { return strings.ContainsRune(" \t\n'\"`:;,=()<>|&‘’", r) }) {
		if !pathutil.Within(word, p.Home) {
			continue
		}
		path, err := policy.RealPath(word)
		if err == nil && cmd.Spec.Home.IsMasked(p, path) && !slices.ContainsFunc(listBlocked(j), func(d policy.Decision) bool { return d.Subject == path }) {
			named = append(named, p.Sandbox().CheckRead(path))
		}
	}
	return named
}
