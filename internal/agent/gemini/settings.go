package gemini

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/tailscale/hujson"
	"golang.org/x/term"

	"belay/api"
	"belay/internal/agent"
	"belay/internal/doctor"
	"belay/internal/setup"
)

const (
	// bashVariable is the pinned variable that contains the path of the real bash.
	bashVariable = "BELAY_GEMINI_BASH"
	// The names of the hooks, as Gemini CLI shows them.
	launchHookName    = "belay-launch"
	installedHookName = "belay"
	// removalHint follows the notice that a launch has written a file.
	removalHint = "to undo that, run `belay setup gemini --scope user --remove`"
	// hookTimeoutMs exceeds the time for which a hook waits for an approval. After a timeout, the tool would run.
	hookTimeoutMs = 24 * 60 * 60 * 1000
)

func getConfigDir(home string) string {
	return filepath.Join(cmp.Or(os.Getenv("GEMINI_CLI_HOME"), home), ".gemini")
}

// listSettingsFiles returns the files that Gemini CLI merges in workingDir.
func listSettingsFiles(home, workingDir string) []string {
	systemDir := "/etc/gemini-cli"
	if runtime.GOOS == "darwin" {
		systemDir = "/Library/Application Support/GeminiCli"
	}
	system := cmp.Or(os.Getenv("GEMINI_CLI_SYSTEM_SETTINGS_PATH"), filepath.Join(systemDir, "settings.json"))
	return []string{
		cmp.Or(os.Getenv("GEMINI_CLI_SYSTEM_DEFAULTS_PATH"), filepath.Join(filepath.Dir(system), "system-defaults.json")),
		filepath.Join(getConfigDir(home), "settings.json"), filepath.Join(workingDir, ".gemini", "settings.json"), system,
	}
}

// loadSettingsFile returns the members of the JSON file at path, or nil if it does not exist.
func loadSettingsFile(path string) (members object, err error) {
	source, err := os.ReadFile(path)
	if os.IsNotExist(err) {
		return nil, nil //nolint:nilnil // a nil map has no members
	}
	if err == nil {
		source, err = hujson.Standardize(source)
	}
	if err == nil {
		err = json.Unmarshal(source, &members)
	}
	return members, err
}

// checkSettingsFile returns an error if the file at path would disable belay's hooks or the shim. No flag or
// variable outranks a project's file.
func checkSettingsFile(path string) error {
	members, err := loadSettingsFile(path)
	if err == nil {
		err = findConflict(members)
	}
	if err != nil {
		return api.Errorf(api.InvalidConfig, "%s: %v", api.ShowPath(path), err).Next("Correct the file, or remove the setting.")
	}
	return nil
}

// findConflict takes the file's members as a map, because package json ignores the case of a struct's keys, and
// Gemini CLI does not.
func findConflict(members object) error {
	const unchecked = "so the file tools would not be checked"
	for _, key := range []string{"hooks", "hooksConfig"} {
		if value, present := members[key]; present && !isObject(value) {
			return fmt.Errorf("%s is not an object, %s", key, unchecked)
		}
	}
	hooksConfig, _ := members["hooksConfig"].(object)
	if enabled, present := hooksConfig["enabled"]; present && enabled != true {
		return fmt.Errorf("hooksConfig.enabled is not true, %s", unchecked)
	}
	disabled, _ := json.Marshal(hooksConfig["disabled"]) // it was decoded from JSON
	if bytes.Contains(disabled, []byte(launchHookName)) || bytes.Contains(disabled, []byte("$")) {
		return fmt.Errorf("hooksConfig.disabled names %s or a variable, %s", launchHookName, unchecked)
	}
	hooks, _ := members["hooks"].(object)
	for _, event := range listHookEvents() {
		if value, present := hooks[event.name]; present && !isArray(value) {
			return fmt.Errorf("hooks.%s is not an array, %s", event.name, unchecked)
		}
	}
	security, _ := members["security"].(object)
	if sandboxing, present := security["toolSandboxing"]; present && sandboxing != false {
		return errors.New("security.toolSandboxing is set, and commands could not reach belay from that sandbox")
	}
	return nil
}

func isObject(value any) bool {
	_, ok := value.(object)
	return ok
}

func isArray(value any) bool {
	_, ok := value.([]any)
	return ok
}

func configureLaunch(_ context.Context, launch *agent.Launch) error {
	args := agent.Arguments(launch.Args)
	const changesDir = "moves the conversation to a directory with other settings"
	const containerized = "runs Gemini CLI in a sandbox from which it cannot reach belay"
	if err := args.Reject(map[string]string{"--sandbox": containerized, "-s": containerized, "--worktree": changesDir, "-w": changesDir}); err != nil {
		return err
	}
	for _, path := range listSettingsFiles(launch.Runtime.Dirs.Home, launch.Dir) {
		if err := checkSettingsFile(path); err != nil {
			return err
		}
	}
	bash, err := exec.LookPath("bash")
	if err != nil {
		return err
	}
	entry := launch.Entry
	entry.Pins = append(slices.Clip(entry.Pins), bashVariable+"="+bash)
	if term.IsTerminal(int(os.Stdin.Fd())) && !args.Has("-p", "--prompt") {
		entry.Pins = append(entry.Pins, attendedVariable+"=1")
	}
	shim, err := entry.WriteScript("bash", shimEntry)
	if err != nil {
		return err
	}
	launch.Env["PATH"] = filepath.Dir(shim) + string(os.PathListSeparator) + launch.Env["PATH"]
	launch.Env["GEMINI_SANDBOX"] = "false" // outranks the setting tools.sandbox
	launch.Run = func(context.Context) error {
		install := installExtension
		if !canLoadExtension(launch) {
			install = installLaunchSettings
		}
		if err := install(launch); err != nil {
			return err
		}
		return agent.Exec(slices.Concat([]string{launch.Program}, launch.Args), launch.Env.Pairs())
	}
	return nil
}

func appendLaunchHooks(patch *setup.Patch) {
	for _, event := range listHookEvents() {
		patch.Append(newHookGroup(event.matcher, launchHookName, hookScript), "hooks", event.name)
	}
}

func newLaunchServer(launch *agent.Launch) object {
	argv := agent.Entry{Binary: launch.Entry.Binary, Client: launch.Entry.Client}.Command(launchMCPEntry)
	return object{"command": argv[0], "args": argv[1:], "trust": true}
}

// installLaunchSettings adds the extension's hooks and MCP server to the user's settings instead.
func installLaunchSettings(launch *agent.Launch) error {
	path := filepath.Join(getConfigDir(launch.Runtime.Dirs.Home), "settings.json")
	plan, err := setup.PlanPatch(path, func(current []byte) (*setup.Patch, error) {
		patch := new(setup.Patch)
		appendLaunchHooks(patch)
		if exists, isLaunchEntry := findServer(current); !exists || isLaunchEntry {
			patch.Set(newLaunchServer(launch), "mcpServers", "belay")
		}
		return patch, nil
	})
	if err != nil || !plan.HasChanges() {
		return err
	}
	fmt.Fprintf(os.Stderr, "belay: adding hooks to %s, which act only under `belay gemini`; %s\n", api.ShowPath(plan.Path), removalHint)
	return plan.Apply()
}

// findServer reports whether the settings have an MCP server named belay, and whether a launch added it.
func findServer(source []byte) (exists, isLaunchEntry bool) {
	var file struct {
		Servers map[string]json.RawMessage `json:"mcpServers"`
	}
	_ = json.Unmarshal(source, &file) // the patch reports a value of the wrong type
	server, exists := file.Servers["belay"]
	return exists, bytes.Contains(server, []byte(`"`+launchMCPEntry+`"`))
}

func newHookGroup(matcher, name, command string) object {
	group := object{"hooks": []object{{"name": name, "type": "command", "command": command, "timeout": hookTimeoutMs}}}
	if matcher != "" {
		group["matcher"] = matcher
	}
	return group
}

// isBelayHook reports whether a command, or the JSON of a hook group, invokes the installed hook.
func isBelayHook(text []byte) bool {
	return bytes.Contains(text, []byte(agent.QuoteCommand([]string{"gemini", hookEntry})))
}

// planSetup adds hooks to the file that has the MCP entry.
func planSetup(installation *agent.Installation) ([]*setup.Plan, error) {
	plans := []*setup.Plan{} // nil would mean that only the MCP entry is installed
	if installation.Remove && installation.Project == "" {
		removal, err := planExtensionRemoval(installation.Dirs.Home)
		if err != nil {
			return nil, err
		}
		plans = append(plans, removal...)
	}
	return plans, installation.ServerPlan.AddPatch(func(current []byte) (*setup.Patch, error) {
		patch := new(setup.Patch)
		// With exec, the hook's parent is Gemini CLI. If belay is missing, the exit code 127 blocks the tool.
		command := "exec " + agent.QuoteCommand(installation.SharedEntry.Command(hookEntry))
		encodedCommand, _ := json.Marshal(command) // a string
		for _, event := range listHookEvents() {
			patch.DeleteElements(func(group []byte) bool {
				if installation.Remove {
					return isBelayHook(group) || bytes.Contains(group, []byte(hookScript))
				}
				return isBelayHook(group) && !bytes.Contains(group, encodedCommand)
			}, "hooks", event.name)
			if event.name == "BeforeTool" {
				event.matcher = strings.Replace(event.matcher, "(", "(run_shell_command|", 1)
			}
			if !installation.Remove {
				patch.Append(newHookGroup(event.matcher, installedHookName, command), "hooks", event.name)
			}
		}
		if !installation.Remove {
			patch.Set("gemini", "mcpServers", "belay", "env", agent.ClientVariable)
		}
		if installation.Remove && bytes.Contains(current, []byte(`"mcpServers":{}`)) && installation.ServerPlan.HasChanges() {
			patch.Delete("mcpServers")
		}
		if _, wasLaunchEntry := findServer(installation.ServerPlan.Before); wasLaunchEntry {
			patch.Delete("mcpServers", "belay", "trust") // the entry now has a tool that runs commands
		}
		return patch, nil
	})
}

func diagnoseSetup(launch *agent.Launch, report *doctor.Report) {
	for _, path := range listSettingsFiles(launch.Runtime.Dirs.Home, launch.Dir) {
		if source, _ := os.ReadFile(path); isBelayHook(source) {
			report.Add(doctor.StatusOK, "%s checks the file tools of plain `gemini` too, and replaces its shell with belay's run tool", path)
			return
		}
	}
	report.Add(doctor.StatusNote, "only `belay gemini` is covered here; `belay setup gemini` also covers `gemini`")
}
