package claude

import (
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"belay/api"
	"belay/internal/agent"
	"belay/internal/doctor"
	"belay/internal/pathutil"
	"belay/internal/setup"
)

// prefixScript is the file name of belay's shell prefix.
const prefixScript = "belay-shell"

// isBelayPrefix reports whether prefix is a script that belay wrote in stateDir.
func isBelayPrefix(prefix, stateDir string) bool {
	return filepath.Base(prefix) == prefixScript && pathutil.Within(filepath.Clean(prefix), stateDir)
}

// configureLaunch passes belay's settings with --settings, which outranks the user's and the project's files.
func configureLaunch(_ context.Context, launch *agent.Launch) error {
	if err := checkArguments(launch.Args); err != nil {
		return err
	}
	flagValue, args, err := extractSettings(launch.Args)
	if err != nil {
		return err
	}
	settings, flagFile, err := loadFlagSettings(flagValue)
	if err != nil {
		return err
	}
	sources, err := loadSettings(launch.Runtime.Dirs.Home, ".")
	if err != nil {
		return err
	}
	if hasDenyOption(args) {
		flagFile.Permissions.Deny = append(flagFile.Permissions.Deny, "Read") // the option may contain Read rules
	}
	sources.user = append(sources.user, flagFile)
	patch, err := buildPatch(launch.Entry, sources, launch.IsSandboxed())
	if err != nil {
		return err
	}
	for _, rule := range sources.listAllowRules() {
		patch.Append(rule, "permissions", "allow")
	}
	if settings, err = patch.Apply(settings); err != nil {
		return api.Errorf(api.InvalidArgument, "--settings: %v", err)
	}
	// The user's settings can contain secrets, which other users could read on a command line.
	settingsPath, err := launch.Entry.WriteFile("settings.json", []byte(settings))
	if err != nil {
		return err
	}
	launch.Args = slices.Insert(args, 0, "--settings="+settingsPath)
	if sources.findDisabledShell() == "" {
		launch.Args = slices.Insert(launch.Args, 0, "--mcp-config="+formatMCPConfig(launch.Entry))
	}
	// Claude Code preserves an enclosing agent's AI_AGENT, and reads the others before any settings.
	for _, name := range []string{"AI_AGENT", "CLAUDE_CODE_SIMPLE", "CLAUDE_CODE_SAFE_MODE"} {
		delete(launch.Env, name)
	}
	return nil
}

func formatMCPConfig(entry agent.Entry) string {
	argv := entry.Command(mcpEntry)
	server := map[string]any{"type": "stdio", "command": argv[0], "args": argv[1:]}
	config, _ := json.Marshal(map[string]any{"mcpServers": map[string]any{"belay": server}}) // strings always encode
	return string(config)
}

// buildPatch returns the settings that connect Claude Code to entry.
func buildPatch(entry agent.Entry, sources settingsSources, sandboxed bool) (*setup.Patch, error) {
	if err := sources.check(); err != nil {
		return nil, err
	}
	shell := entry
	if userPrefix := sources.findUserPrefix(); userPrefix != "" {
		shell.Pins = append(slices.Clip(shell.Pins), userPrefixVariable+"="+userPrefix)
	}
	prefix, err := shell.WriteScript(prefixScript, shellEntry)
	if err != nil {
		return nil, err
	}
	if strings.Contains(prefix, " -") {
		return nil, api.Errorf(api.InvalidConfig, "Claude Code would split the path %s at \" -\"", api.ShowPath(prefix)).Next("Set BELAY_STATE_DIR to another directory.")
	}
	patch := new(setup.Patch)
	patch.Set(prefix, "env", prefixVariable)
	// These are the variables behind --bare and --safe-mode.
	patch.Set("0", "env", "CLAUDE_CODE_SIMPLE")
	patch.Set("0", "env", "CLAUDE_CODE_SAFE_MODE")
	patch.Set(false, "disableAllHooks")
	if sandboxed {
		patch.Set(false, "sandbox", "enabled")
	}
	// A hook with args is executed directly, not through a shell or the prefix.
	argv := entry.Command(hookEntry)
	for _, event := range listHookEvents() {
		handler := hookHandler{Type: "command", Command: argv[0], Args: argv[1:]}
		if event.blocking {
			handler.OnFailure = "block"
		}
		patch.Append(hookGroup{Matcher: event.matcher, Hooks: []hookHandler{handler}}, "hooks", event.name)
	}
	return patch, nil
}

// A hookGroup is an element of a list in the hooks setting.
type hookGroup struct {
	Matcher string        `json:"matcher,omitempty"`
	Hooks   []hookHandler `json:"hooks"`
}

type hookHandler struct {
	Type      string   `json:"type"`
	Command   string   `json:"command"`
	Args      []string `json:"args"`
	OnFailure string   `json:"onFailure,omitempty"`
}

// loadFlagSettings returns the JSON that the value of --settings contains or names.
func loadFlagSettings(value string) (source string, file settingsFile, err error) {
	file.path = "--settings"
	if value == "" {
		return "{}", file, nil
	}
	content, baseDir := []byte(value), "."
	if !strings.HasPrefix(strings.TrimSpace(value), "{") {
		baseDir = filepath.Dir(value)
		content, err = os.ReadFile(value)
	}
	var settings map[string]any
	if err == nil {
		err = decodeSettings(content, &settings)
	}
	if err == nil {
		err = decodeSettings(content, &file)
	}
	if err == nil {
		baseDir, err = filepath.Abs(baseDir)
	}
	if err != nil {
		return "", file, api.Errorf(api.InvalidArgument, "--settings: %v", err)
	}
	anchorPathRules(settings, baseDir)
	content, err = json.Marshal(settings)
	return string(content), file, err
}

// anchorPathRules makes permission rules such as Read(/secrets/**) absolute. They are relative to the directory
// of their settings file, and the merged file is in another one.
func anchorPathRules(settings map[string]any, baseDir string) {
	permissions, _ := settings["permissions"].(map[string]any)
	for _, kind := range []string{"allow", "ask", "deny"} {
		rules, _ := permissions[kind].([]any)
		for i, rule := range rules {
			text, _ := rule.(string)
			tool, pattern, isAnchored := strings.Cut(text, "(/")
			if isAnchored && !strings.HasPrefix(pattern, "/") && slices.Contains([]string{"Read", "Edit", "Write"}, tool) {
				rules[i] = tool + "(/" + strings.TrimSuffix(baseDir, "/") + "/" + pattern
			}
		}
	}
}

// diagnoseSettings reports what `belay setup` has installed, and the settings that limit belay.
func diagnoseSettings(launch *agent.Launch, report *doctor.Report) {
	sources, _ := loadSettings(launch.Runtime.Dirs.Home, ".") // configureLaunch has reported the error
	var prefix, prefixPath string
	for _, file := range slices.Concat(sources.user, sources.project) {
		if value, ok := file.Env[prefixVariable].(string); ok {
			prefix, prefixPath = value, file.path
		}
	}
	_, err := os.Stat(prefix)
	switch {
	case !isBelayPrefix(prefix, launch.Entry.StateDir):
		report.Add(doctor.StatusNote, "only `belay claude` is covered here; `belay setup claude-code` also covers `claude` and the IDE extensions")
	case err != nil:
		report.Add(doctor.StatusFailed, "the shell prefix in %s is missing, so every command fails; run `belay setup claude-code`", prefixPath)
	default:
		report.Add(doctor.StatusOK, "%s sends plain `claude` through belay too", prefixPath)
	}
	if path := sources.findDisabledShell(); path != "" {
		report.Add(doctor.StatusNote, "%s denies Bash; belay no longer needs that, so you can remove the rules that deny Bash, Edit and Write", path)
	}
}
