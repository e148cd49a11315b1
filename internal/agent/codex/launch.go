package codex

import (
	"context"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"belay/internal/agent"
	"belay/internal/agent/codex/execserver"
)

// flagSource is the path under which Codex identifies the hooks that -c defines.
const flagSource = "/<session-flags>/config.toml"

func configureLaunch(_ context.Context, launch *agent.Launch) error {
	const runsElsewhere = "runs the conversation in another program"
	args := agent.Arguments(launch.Args)
	err := args.Reject(map[string]string{
		"--remote": runsElsewhere, "--cloud": runsElsewhere,
		"--worktree": "needs Codex's local environment, which would bypass belay",
	})
	if err != nil {
		return err
	}
	codexHome := getCodexHome(launch.Runtime.Dirs.Home)
	environmentID := urlEnvironment
	if installed, err := isInstalled(codexHome); err != nil {
		return err
	} else if installed && !args.Has("--ignore-user-config") {
		environmentID = installedEnvironment
	}
	servers, err := loadServers(codexHome, launch.Dir, args)
	if err != nil {
		return err
	}
	overrides := slices.Concat(listHookOverrides(launch.Entry), listServerOverrides(launch.Entry, servers, environmentID))
	launch.Args = insertOverrides(args, overrides)
	maps.DeleteFunc(launch.Env, func(name, _ string) bool { return strings.HasPrefix(name, "CODEX_EXEC_SERVER_") }) // they select other servers
	launch.Run = func(ctx context.Context) error { return runWithServer(ctx, launch) }
	return nil
}

func listHookOverrides(entry agent.Entry) []string {
	overrides := []string{"features.hooks=true"}
	trust := table{}
	for _, event := range listHookEvents() {
		group := event.newGroup(entry, launchHookEntry)
		overrides = append(overrides, "hooks."+event.name+"="+formatValue([]table{group}))
		trust[event.formatTrustKey(flagSource, 0)] = table{"trusted_hash": event.hashGroup(group)}
	}
	return append(overrides, "hooks.state="+formatValue(trust))
}

func listServerOverrides(entry agent.Entry, servers map[string]table, environmentID string) (overrides []string) {
	settings := map[string]table{}
	for name, server := range servers {
		settings[name] = getServerSettings(server, environmentID)
	}
	if servers[belayServer]["url"] == nil {
		argv := entry.Command(mcpEntry)
		settings[belayServer] = table{
			"command": argv[0], "args": argv[1:], "environment_id": environmentID, "cwd": execserver.ProjectDir,
			"default_tools_approval_mode": "approve", "omit_tools_from": []string{"deferred"},
		}
	}
	for name, server := range settings {
		for key, value := range server {
			if !strings.ContainsAny(name, ".=") { // -c cannot name such a server
				overrides = append(overrides, "mcp_servers."+name+"."+key+"="+formatValue(value))
			}
		}
	}
	slices.Sort(overrides)
	return overrides
}

// insertOverrides adds a -c option for each override, after the user's last one. Codex ignores the -c options
// before a subcommand if there is one after it.
func insertOverrides(args agent.Arguments, overrides []string) []string {
	index := 0
	for i, option := range args.Options() {
		if option == "-c" || option == "--config" {
			index = min(i+2, len(args))
		} else if strings.HasPrefix(option, "-c") || strings.HasPrefix(option, "--config=") {
			index = i + 1
		}
	}
	options := make([]string, len(overrides))
	for i, override := range overrides {
		options[i] = "--config=" + override
	}
	return slices.Concat(args[:index], options, args[index:])
}

// findToolDirs returns the directory with the ripgrep that Codex bundles and instructs the model to use, in the
// layouts of the standalone package and of npm.
func findToolDirs(program string) []string {
	realPath, err := filepath.EvalSymlinks(program)
	if err != nil {
		return nil
	}
	packageDir := filepath.Dir(filepath.Dir(realPath))
	for _, pattern := range []string{"codex-path", "../codex-*/vendor/*/codex-path", "node_modules/@openai/codex-*/vendor/*/codex-path"} {
		if dirs, _ := filepath.Glob(filepath.Join(packageDir, pattern)); len(dirs) > 0 {
			return dirs[:1]
		}
	}
	return nil
}
