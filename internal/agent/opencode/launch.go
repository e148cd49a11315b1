package opencode

import (
	"cmp"
	"context"
	"encoding/json"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/tailscale/hujson"

	"belay/api"
	"belay/internal/agent"
	"belay/internal/doctor"
	"belay/internal/setup"
)

// contentVariable contains a config that outranks the user's and the project's files.
const contentVariable = "OPENCODE_CONFIG_CONTENT"

// findWorkingDir returns the directory that `opencode DIR` or `opencode run --dir DIR` names.
func findWorkingDir(args []string) string {
	if dirs := agent.Arguments(args).Values("--dir"); len(dirs) > 0 {
		return dirs[len(dirs)-1]
	}
	// A bare word could be a subcommand.
	if len(args) > 0 && strings.ContainsAny(args[0], "./") {
		if info, err := os.Stat(args[0]); err == nil && info.IsDir() {
			return args[0]
		}
	}
	return ""
}

func configureLaunch(_ context.Context, launch *agent.Launch) error {
	if !strings.HasPrefix(launch.Version, "1.") {
		return api.Errorf(api.Unsupported, "opencode is version %s, and belay supports only the plugin interface of version 1", launch.Version).
			Next("Install that with `%s`.", launch.Runtime.Client.InstallCommand)
	}
	const runsElsewhere = "runs the conversation in another program"
	args := agent.Arguments(launch.Args)
	if err := args.Reject(map[string]string{"--pure": "disables the plugin that checks and records file tools", "--attach": runsElsewhere}); err != nil {
		return err
	}
	if len(args) > 0 && args[0] == "attach" {
		return api.Errorf(api.InvalidArgument, "attach %s", runsElsewhere).Next("Start that server with `belay opencode serve`.")
	}
	content := cmp.Or(launch.Env[contentVariable], "{}")
	shell, err := writeShell(launch.Entry, findConfiguredShell(launch.Runtime.Dirs.Home, content))
	if err != nil {
		return err
	}
	plugin, err := launch.Entry.WriteFile("belay.js", formatPlugin(launch.Entry, shell))
	if err != nil {
		return err
	}
	patch := new(setup.Patch)
	patch.Set(shell, "shell")
	patch.Append((&url.URL{Scheme: "file", Path: plugin}).String(), "plugin")
	if launch.Env[contentVariable], err = patch.Apply(content); err != nil {
		return api.Errorf(api.InvalidConfig, "%s: %v", contentVariable, err)
	}
	delete(launch.Env, "OPENCODE_PURE")
	delete(launch.Env, pluginVariable)
	return nil
}

// findConfiguredShell returns the shell setting in content or else in the user's config files, or "".
func findConfiguredShell(home, content string) string {
	var settings struct {
		Shell string `json:"shell"`
	}
	decode := func(source []byte) {
		if standard, err := hujson.Standardize(source); err == nil {
			_ = json.Unmarshal(standard, &settings) // opencode reports an invalid file
		}
	}
	for _, name := range []string{"config.json", "opencode.json", "opencode.jsonc"} {
		source, _ := os.ReadFile(filepath.Join(getConfigDir(home), name))
		decode(source)
	}
	decode([]byte(content))
	return settings.Shell
}

// getPluginPath returns the path from which opencode loads the installed plugin, without a setting.
func getPluginPath(home, project string) string {
	if project != "" {
		return filepath.Join(project, ".opencode", "plugins", "belay.js")
	}
	return filepath.Join(getConfigDir(home), "plugins", "belay.js")
}

func planSetup(installation *agent.Installation) ([]*setup.Plan, error) {
	var content []byte
	if !installation.Remove {
		content = formatPlugin(installation.SharedEntry, "")
	}
	plan, err := setup.PlanFile(getPluginPath(installation.Dirs.Home, installation.Project), content)
	if err != nil {
		return nil, err
	}
	header, _, _ := strings.Cut(pluginTemplate, ".")
	if plan.Before != nil && !strings.HasPrefix(string(plan.Before), header) {
		return nil, api.Errorf(api.InvalidConfig, "%s exists, and belay did not write it", api.ShowPath(plan.Path)).Next("Rename the file.")
	}
	return []*setup.Plan{plan}, nil
}

func diagnoseSetup(launch *agent.Launch, report *doctor.Report) {
	for _, project := range []string{launch.Roots[0], ""} {
		path := getPluginPath(launch.Runtime.Dirs.Home, project)
		if _, err := os.Stat(path); err == nil {
			report.Add(doctor.StatusOK, "%s sends plain `opencode` through belay too, unless it runs with --pure", path)
			return
		}
	}
	report.Add(doctor.StatusNote, "only `belay opencode` is covered here; `belay setup opencode` also covers `opencode`")
}
