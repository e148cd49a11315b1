package cli

import (
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"belay/api"
	"belay/internal/approval"
	"belay/internal/config"
	"belay/internal/policy"
	"belay/internal/session"
	"belay/internal/state"
	"belay/internal/workspace"
)

// checkVariables rejects a variable that would give command more access than its flags and the owner's config
// file do. Some agent clients pass the project's .env file to the programs that they start.
func (c *connection) checkVariables(command *cobra.Command) error {
	switch command.Name() {
	case "serve", "daemon", "version", "help":
		return nil // not clients
	case "agent":
		return nil // checked after its pins are applied
	case "mcp":
		for _, flag := range []string{"server", "session"} {
			if name := "BELAY_" + strings.ToUpper(flag); os.Getenv(name) != "" && !command.Flags().Changed(flag) {
				return api.Errorf(api.InvalidConfig, "belay mcp does not accept %s, because a project's files can set it", name).Next("Pass --%s, or unset the variable.", flag)
			}
		}
	}
	if err := c.checkLocations(); err != nil {
		return err
	}
	return checkMovedLocations(command.Name() == "mcp")
}

// checkLocations rejects a config or state directory that an agent can write, and a BELAY_WORKSPACE
// outside the project of the working directory.
func (c *connection) checkLocations() error {
	dirs, err := config.LocateDirs()
	if err != nil {
		return nil //nolint:nilerr // a remote client needs no home directory, and a local one reports the error
	}
	var projects state.Projects
	if workingDir, err := getWorkingDir(); err == nil {
		projects = state.FindProjects(dirs.Home, workingDir)
	}
	roots := c.listRoots()
	for _, root := range roots {
		if c.workspaces == nil && c.isLocal() && len(projects) > 0 && !projects[:1].Contains(root) {
			return api.Errorf(api.InvalidConfig, "BELAY_WORKSPACE names %s, which is outside the project %s", api.ShowPath(root), api.ShowPath(projects[0])).
				Next("A variable can only narrow the workspace. Pass --workspace.")
		}
	}
	if projects.Contains(dirs.Home) {
		return newWritableLocationError("HOME", dirs.Home)
	}
	projects = append(projects, state.FindProjects(dirs.Home, roots...)...)
	for _, moved := range listMovedLocations(dirs) {
		if projects.IsAgentWritable(moved.path) {
			return newWritableLocationError(moved.variable, moved.path)
		}
	}
	return nil
}

// A pathOverride is a file or directory of belay that a variable selects.
type pathOverride struct{ variable, path string }

// listMovedLocations omits a default location, which is in every daemon's control plane.
func listMovedLocations(dirs config.Dirs) (moved []pathOverride) {
	defaults, _ := config.LocateDirsWith(func(string) string { return "" }) // it fails only without a home directory
	for _, location := range []struct{ variable, xdgVariable, path, defaultPath string }{
		{"BELAY_CONFIG", "XDG_CONFIG_HOME", dirs.ConfigFile, defaults.ConfigFile},
		{"BELAY_STATE_DIR", "XDG_STATE_HOME", dirs.State, defaults.State},
		{"BELAY_CA_CERT", "", os.Getenv("BELAY_CA_CERT"), ""},
	} {
		name := location.variable
		if os.Getenv(name) == "" {
			name = location.xdgVariable
		}
		if os.Getenv(name) != "" && location.path != location.defaultPath {
			moved = append(moved, pathOverride{name, location.path})
		}
	}
	return moved
}

// checkMovedLocations rejects a location that the agents of another daemon can write, and for an MCP server one that the
// project's .env file may have selected.
func checkMovedLocations(isMCPServer bool) error {
	dirs, err := config.LocateDirs()
	if err != nil {
		return nil //nolint:nilerr // as in checkLocations
	}
	for _, moved := range listMovedLocations(dirs) {
		if isMCPServer && isProjectVariable(dirs.Home, moved.variable) {
			return api.Errorf(api.InvalidConfig, "belay mcp does not accept %s, because the project's .env file assigns it", moved.variable).
				Next("Remove it from that file, and restart the client.")
		}
		for _, other := range listOtherDaemons(moved.path) {
			// The check reads many files, so the CLI makes it only before it starts a daemon.
			if (isMCPServer || !state.IsLocked(dirs.State)) && listAgentWritableDirs(other).IsAgentWritable(moved.path) {
				return newWritableLocationError(moved.variable, moved.path)
			}
		}
	}
	return nil
}

func isProjectVariable(home, name string) bool {
	var variables config.ProjectVariables
	workingDir, _ := getWorkingDir() // without it, the client has loaded no file
	variables.Load(home, workingDir)
	return variables.Contains(name)
}

// listOtherDaemons returns the directories of the daemons that have run at the default and the XDG locations, except
// one that has location in its control plane.
func listOtherDaemons(location string) (daemons []config.Dirs) {
	for _, usesXDG := range []bool{false, true} {
		dirs, _ := config.LocateDirsWith(func(name string) string { // it fails only without a home directory
			if usesXDG && strings.HasPrefix(name, "XDG_") {
				return os.Getenv(name)
			}
			return ""
		})
		if _, err := os.Stat(dirs.State); err != nil || slices.Contains(daemons, dirs) {
			continue
		}
		configFile, _ := policy.RealPath(dirs.ConfigFile)
		stateDir, _ := policy.RealPath(dirs.State)
		if !slices.Contains([]string{dirs.ConfigFile, configFile, dirs.State, stateDir}, location) {
			daemons = append(daemons, dirs)
		}
	}
	return daemons
}

// listAgentWritableDirs returns the workspaces, bound directories and granted directories of the daemon at dirs.
func listAgentWritableDirs(dirs config.Dirs) state.Projects {
	writable := slices.Concat(workspace.ListRecordedRoots(dirs.State), session.ListRecordedDirs(dirs.State))
	grants, _ := approval.NewStore(dirs.State).ListGrants() // a daemon that cannot read them runs nothing
	for _, grant := range grants {
		if grant.Target.Kind == policy.WritePath && !grant.Declined {
			writable = append(writable, grant.Target.Name)
		}
	}
	if settings, err := config.LoadWithoutVariables(dirs.ConfigFile); err == nil {
		for _, dir := range settings.Allow.Write {
			if resolved, err := policy.RealPath(dirs.Expand(dir)); err == nil {
				writable = append(writable, resolved)
			}
		}
	}
	return writable
}

func newWritableLocationError(variable, path string) error {
	return api.Errorf(api.InvalidConfig, "%s selects %s, which an agent can write", variable, api.ShowPath(path)).
		Next("Set it to a path outside your workspaces and granted directories, or make the default location a link to it. If you did not set it, check the project's .env files.")
}
