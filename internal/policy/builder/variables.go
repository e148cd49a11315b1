package builder

import (
	"maps"
	"slices"
	"sync"

	"belay/internal/call"
	"belay/internal/config"
	"belay/internal/environ"
)

// projectVariables accumulates the names that a workspace's .env files have assigned since the daemon started. A client
// retains a variable after the agent has removed it from the file.
type projectVariables struct {
	mu    sync.Mutex // guards names
	names config.ProjectVariables
}

// RemoveProjectVariables returns clientVars without those that the project may have set, unless the settings name them.
func (b *Builder) RemoveProjectVariables(c *call.Call, clientVars environ.Vars) environ.Vars {
	stored, _ := b.projectVariables.LoadOrStore(c.Workspace.ID, new(projectVariables))
	project := stored.(*projectVariables)
	project.mu.Lock()
	defer project.mu.Unlock()
	project.names.Load(b.options.Dirs.Home, append([]string{c.WorkingDir}, c.Workspace.Roots...)...)
	trusted := maps.Clone(clientVars)
	maps.DeleteFunc(trusted, func(name, _ string) bool {
		return project.names.Contains(name) && !(environ.Sandbox{Pass: c.Settings.Env.Pass}).IsPassed(name) &&
			!slices.ContainsFunc(c.Settings.Credentials, func(credential config.Credential) bool { return credential.Env == name })
	})
	return trusted
}
