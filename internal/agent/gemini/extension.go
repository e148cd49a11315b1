package gemini

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"belay/api"
	"belay/internal/agent"
	"belay/internal/setup"
)

// extensionName names the extension that has a launch's hooks and MCP server. Unlike hooks in settings, an
// extension's run in an untrusted directory too. See https://geminicli.com/docs/extensions/reference.
const extensionName = "belay"

// allowToolsPolicy replaces the trust setting, which an extension's server cannot have. Any rule of the user's
// outranks it.
const allowToolsPolicy = `[[rule]]
mcpName = "belay"
toolName = ["grep", "glob", "history", "undo", "result"]
decision = "allow"
priority = 0
`

// getExtensionFiles returns the paths of the extension's two files.
func getExtensionFiles(home string) (manifest, hooks string) {
	dir := filepath.Join(getConfigDir(home), "extensions", extensionName)
	return filepath.Join(dir, "gemini-extension.json"), filepath.Join(dir, "hooks", "hooks.json")
}

// mentionsAny reports whether one of the JSON files at paths has one of keys at any depth, or is invalid.
func mentionsAny(paths []string, keys ...string) bool {
	return slices.ContainsFunc(paths, func(path string) bool {
		members, err := loadSettingsFile(path)
		return err != nil || slices.ContainsFunc(keys, func(key string) bool { return hasKey(members, key) })
	})
}

func hasKey(members object, key string) bool {
	for name, value := range members {
		if nested, _ := value.(object); name == key || hasKey(nested, key) {
			return true
		}
	}
	return false
}

// canLoadExtension reports whether no setting can keep Gemini CLI from loading the extension.
func canLoadExtension(launch *agent.Launch) bool {
	home := launch.Runtime.Dirs.Home
	enablement := filepath.Join(getConfigDir(home), "extensions", "extension-enablement.json")
	return !mentionsAny(listSettingsFiles(home, launch.Dir), "allowedExtensions", "admin") && !mentionsAny([]string{enablement}, extensionName)
}

// installExtension writes the extension, whose hooks and server act only in a launch, and adds the arguments that
// it needs to launch.Args.
func installExtension(launch *agent.Launch) error {
	manifestPath, hooksPath := getExtensionFiles(launch.Runtime.Dirs.Home)
	hooks, manifest := new(setup.Patch), new(setup.Patch)
	appendLaunchHooks(hooks)
	manifest.Set(extensionName, "name")
	manifest.Set("1.0.0", "version")
	manifest.Set(newLaunchServer(launch), "mcpServers", "belay")
	if _, err := os.Lstat(manifestPath); err != nil {
		fmt.Fprintf(os.Stderr, "belay: adding the extension %s, which acts only under `belay gemini`; %s\n", api.ShowPath(filepath.Dir(manifestPath)), removalHint)
	}
	for path, patch := range map[string]*setup.Patch{hooksPath: hooks, manifestPath: manifest} {
		plan, err := setup.PlanPatch(path, func([]byte) (*setup.Patch, error) { return patch, nil })
		if err == nil && plan.HasChanges() {
			err = plan.Apply()
		}
		if err != nil {
			return err
		}
	}
	options, err := listExtensionOptions(launch)
	launch.Args = slices.Concat(options, launch.Args)
	return err
}

// listExtensionOptions returns the options that enable the extension and allow its tools.
func listExtensionOptions(launch *agent.Launch) (options []string, err error) {
	args, home := agent.Arguments(launch.Args), launch.Runtime.Dirs.Home
	subcommands := []string{"mcp", "extensions", "extension", "skills", "skill", "hooks", "hook", "gemma", "models"}
	if len(args) > 0 && slices.Contains(subcommands, args[0]) {
		return nil, nil
	}
	if len(args.Values("-e", "--extensions")) > 0 {
		options = append(options, "--extensions="+extensionName)
	}
	// --policy replaces both the setting policyPaths and the default directory, and splits at commas.
	if !args.Has("--policy") {
		defaultDir := filepath.Join(getConfigDir(home), "policies")
		if strings.Contains(defaultDir, ",") || mentionsAny(listSettingsFiles(home, launch.Dir), "policyPaths") {
			return options, nil // Gemini CLI asks before it calls belay's tools
		}
		options = append(options, "--policy="+defaultDir)
	}
	policy, err := launch.Entry.WriteFile("belay.toml", []byte(allowToolsPolicy))
	return append(options, "--policy="+policy), err
}

// planExtensionRemoval returns the plans that delete the extension, if a launch wrote it.
func planExtensionRemoval(home string) (plans []*setup.Plan, err error) {
	manifestPath, hooksPath := getExtensionFiles(home)
	if manifest, _ := os.ReadFile(manifestPath); !bytes.Contains(manifest, []byte(launchMCPEntry)) {
		return nil, nil
	}
	for _, path := range []string{hooksPath, manifestPath} {
		plan, err := setup.PlanPatch(path, func([]byte) (*setup.Patch, error) { return new(setup.Patch), nil })
		if err != nil {
			return nil, err
		}
		plan.After = nil
		plans = append(plans, plan)
	}
	return plans, nil
}
