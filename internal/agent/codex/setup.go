package codex

import (
	"bytes"
	"encoding/json"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"belay/internal/agent"
	"belay/internal/agent/codex/execserver"
	"belay/internal/doctor"
	"belay/internal/policy"
	"belay/internal/setup"
)

// planSetup edits environments.toml, hooks.json and config.toml in CODEX_HOME. A project cannot define an
// environment, so the project's scope gets only the MCP entry.
func planSetup(installation *agent.Installation) ([]*setup.Plan, error) {
	if installation.Project != "" {
		return nil, nil
	}
	codexHome := getCodexHome(installation.Dirs.Home)
	installed, err := isInstalled(codexHome)
	if installation.Remove && !installed {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	environments, err := planEnvironments(installation, codexHome)
	if err != nil {
		return nil, err
	}
	hooks, err := planHooks(installation, codexHome)
	if err != nil {
		return nil, err
	}
	return []*setup.Plan{environments, hooks}, editServers(installation)
}

func planEnvironments(installation *agent.Installation, codexHome string) (*setup.Plan, error) {
	path := filepath.Join(codexHome, "environments.toml")
	if installation.Remove {
		return setup.PlanFile(path, nil)
	}
	argv := installation.Entry.Command(serverEntry)
	content, err := toml.Marshal(environmentsFile{
		Default: installedEnvironment, IncludeLocal: new(false),
		Environments: []environment{{ID: installedEnvironment, Program: argv[0], Args: argv[1:]}},
	})
	if err != nil {
		return nil, err
	}
	return setup.PlanFile(path, content)
}

// isBelayGroup reports whether the JSON of a hook group invokes belay's installed hook.
func isBelayGroup(group []byte) bool {
	return bytes.Contains(group, []byte(agent.QuoteCommand([]string{"codex", installedHookEntry})))
}

// planHooks edits hooks.json, and records in config.toml that belay's hooks are trusted.
func planHooks(installation *agent.Installation, codexHome string) (*setup.Plan, error) {
	realHome, err := policy.RealPath(codexHome)
	if err != nil {
		return nil, err
	}
	path := filepath.Join(realHome, "hooks.json")
	return setup.PlanPatch(path, func(current []byte) (*setup.Patch, error) {
		var file struct {
			Hooks map[string][]json.RawMessage `json:"hooks"`
		}
		_ = json.Unmarshal(current, &file) // the patch reports a value of the wrong type
		patch := new(setup.Patch)
		for _, event := range listHookEvents() {
			if err := editHook(installation, event, path, file.Hooks[event.name], patch); err != nil {
				return nil, err
			}
		}
		return patch, nil
	})
}

// editHook replaces belay's group among the groups of event in the file at path.
func editHook(installation *agent.Installation, event hookEvent, path string, groups []json.RawMessage, patch *setup.Patch) error {
	group := event.newGroup(installation.Entry, installedHookEntry)
	formatTrustPath := func(index int) []string { return []string{"hooks", "state", event.formatTrustKey(path, index)} }
	index := slices.IndexFunc(groups, func(group json.RawMessage) bool { return isBelayGroup(group) })
	if index >= 0 {
		var existing table
		_ = json.Unmarshal(groups[index], &existing) // PlanPatch has parsed it
		if !installation.Remove && event.hashGroup(existing) == event.hashGroup(group) {
			return installation.ServerPlan.SetTOML(formatTrustPath(index), "trusted_hash", event.hashGroup(group))
		}
		patch.DeleteElements(isBelayGroup, "hooks", event.name)
		groups = slices.Delete(groups, index, index+1)
		if err := installation.ServerPlan.DeleteTOML(formatTrustPath(index)...); err != nil {
			return err
		}
	}
	if installation.Remove {
		return nil
	}
	patch.Append(group, "hooks", event.name)
	return installation.ServerPlan.SetTOML(formatTrustPath(len(groups)), "trusted_hash", event.hashGroup(group))
}

// editServers moves the stdio MCP servers in config.toml to belay's environment, or back.
func editServers(installation *agent.Installation) error {
	plan := installation.ServerPlan
	var current config
	if err := toml.Unmarshal(plan.After, &current); err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(current.Servers)) {
		settings := getServerSettings(current.Servers[name], installedEnvironment)
		if installation.Remove {
			settings = getRestoredSettings(current.Servers[name])
		} else if name == belayServer && settings != nil {
			settings["omit_tools_from"] = []string{"deferred"}
		}
		for _, key := range slices.Sorted(maps.Keys(settings)) {
			if err := plan.SetTOML([]string{"mcp_servers", name}, key, settings[key]); err != nil {
				return err
			}
		}
	}
	return nil
}

// getRestoredSettings inverts getServerSettings. A nil value deletes the setting.
func getRestoredSettings(server table) table {
	if server["environment_id"] != installedEnvironment {
		return nil
	}
	settings := table{"environment_id": nil}
	dir, _ := server["cwd"].(string)
	if relative, ok := strings.CutPrefix(dir, execserver.ProjectDir+"/"); ok && relative != "" {
		settings["cwd"] = relative
	} else if ok {
		settings["cwd"] = nil
	}
	return settings
}

// diagnoseSetup reports whether `belay setup codex` is in effect, and the MCP servers that it does not start.
func diagnoseSetup(launch *agent.Launch, report *doctor.Report) {
	codexHome := getCodexHome(launch.Runtime.Dirs.Home)
	if installed, _ := isInstalled(codexHome); !installed { // configureLaunch has reported the error
		report.Add(doctor.StatusNote, "only `belay codex` is covered; `belay setup codex` also covers `codex` and the IDE extension")
		return
	}
	report.Add(doctor.StatusOK, "%s sends plain `codex` through belay too", filepath.Join(codexHome, "environments.toml"))
	servers, _ := loadServers(codexHome, launch.Dir, nil)
	for _, name := range slices.Sorted(maps.Keys(servers)) {
		if server := servers[name]; server["command"] != nil && server["environment_id"] == nil {
			report.Add(doctor.StatusNote, "plain `codex` skips the MCP server %s; run `belay setup codex` again, or give its entry environment_id = %q and an absolute cwd", name, installedEnvironment)
		}
	}
}
