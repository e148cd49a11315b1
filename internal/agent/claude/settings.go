package claude

import (
	"bytes"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"belay/api"
)

// prefixVariable names the program to which Claude Code passes each shell script.
const prefixVariable = "CLAUDE_CODE_SHELL_PREFIX"

// A settingsFile has the keys of a settings source that affect belay.
type settingsFile struct {
	// path is for messages.
	path string

	Env                   map[string]any `json:"env"`
	DisableAllHooks       bool           `json:"disableAllHooks"`
	AllowManagedHooksOnly bool           `json:"allowManagedHooksOnly"`
	Sandbox               struct {
		Enabled bool `json:"enabled"`
	} `json:"sandbox"`
	Permissions struct {
		Deny []string `json:"deny"`
		Ask  []string `json:"ask"`
	} `json:"permissions"`
}

// settingsSources are the settings that Claude Code will load. Each list is in order of increasing precedence.
type settingsSources struct {
	// user has the user's file and the value of --settings.
	user, project, managed []settingsFile
}

// loadSettings reads the settings for a conversation in projectDir.
func loadSettings(home, projectDir string) (settingsSources, error) {
	managedDir := "/etc/claude-code"
	if runtime.GOOS == "darwin" {
		managedDir = "/Library/Application Support/ClaudeCode"
	}
	dropIns, _ := filepath.Glob(filepath.Join(managedDir, "managed-settings.d", "*.json")) // the pattern is valid
	// Claude Code itself reports an invalid file of the user's or the project's.
	user, _ := readSettingsFiles(filepath.Join(getConfigDir(home), "settings.json"))
	project, _ := readSettingsFiles(filepath.Join(projectDir, ".claude", "settings.json"), filepath.Join(projectDir, ".claude", "settings.local.json"))
	managed, err := readSettingsFiles(slices.Insert(dropIns, 0, filepath.Join(managedDir, "managed-settings.json"))...)
	return settingsSources{user: user, project: project, managed: managed}, err
}

// readSettingsFiles returns those of paths that are valid, and an error for the others that exist.
func readSettingsFiles(paths ...string) (files []settingsFile, err error) {
	var errs []error
	for _, path := range paths {
		file := settingsFile{path: path}
		content, err := os.ReadFile(path)
		if err == nil {
			err = decodeSettings(content, &file)
		}
		if err == nil {
			files = append(files, file)
		} else if !errors.Is(err, fs.ErrNotExist) {
			errs = append(errs, api.Errorf(api.InvalidConfig, "cannot read the settings in %s: %v", api.ShowPath(path), err))
		}
	}
	return files, errors.Join(errs...)
}

func decodeSettings(content []byte, settings any) error {
	return json.Unmarshal(bytes.TrimPrefix(content, []byte("\uFEFF")), settings)
}

// check returns an error for a setting that belay cannot override, or must not: enabling hooks that the user
// has disabled would run a project's hooks too.
func (s settingsSources) check() error {
	const askAdministrator = "Managed settings override belay's. Ask your administrator to remove the setting."
	for _, file := range s.user {
		if file.DisableAllHooks {
			return api.Errorf(api.InvalidConfig, "%s sets disableAllHooks, and belay needs hooks to check and record file tools", api.ShowPath(file.path)).
				Next("Remove the setting.")
		}
	}
	for _, file := range s.managed {
		_, setsPrefix := file.Env[prefixVariable]
		switch {
		case file.DisableAllHooks, file.AllowManagedHooksOnly:
			return api.Errorf(api.InvalidConfig, "%s disables belay's hooks, with disableAllHooks or allowManagedHooksOnly", file.path).Next(askAdministrator)
		case setsPrefix:
			return api.Errorf(api.InvalidConfig, "%s sets %s, so commands would bypass belay", file.path, prefixVariable).Next(askAdministrator)
		case file.Sandbox.Enabled:
			return api.Errorf(api.InvalidConfig, "%s sets sandbox.enabled, and that sandbox blocks belay's socket", file.path).Next(askAdministrator)
		}
	}
	return nil
}

// findDisabledShell returns the path of a file that denies the Bash tool, or "". The model then depends on the
// full tool set of `belay mcp`.
func (s settingsSources) findDisabledShell() string {
	for _, file := range slices.Concat(s.user, s.project, s.managed) {
		if slices.Contains(file.Permissions.Deny, "Bash") {
			return file.path
		}
	}
	return ""
}

// listAllowRules returns the allow rules for belay's read-only MCP tools. Claude Code does not apply Read rules
// to MCP tools, so if there are any, it must prompt for each search and diff.
func (s settingsSources) listAllowRules() []string {
	isReadRule := func(rule string) bool { return rule == "Read" || strings.HasPrefix(rule, "Read(") }
	for _, file := range slices.Concat(s.user, s.project, s.managed) {
		if slices.ContainsFunc(slices.Concat(file.Permissions.Deny, file.Permissions.Ask), isReadRule) {
			return nil
		}
	}
	return []string{"mcp__belay__grep", "mcp__belay__glob", "mcp__belay__history", "mcp__belay__result"}
}

// findUserPrefix returns the user's own shell prefix, or "". A project's is ignored, and so is belay's.
func (s settingsSources) findUserPrefix() string {
	prefix := os.Getenv(prefixVariable)
	for _, file := range s.user {
		if value, ok := file.Env[prefixVariable].(string); ok {
			prefix = value
		}
	}
	if filepath.Base(prefix) == prefixScript {
		return ""
	}
	return prefix
}
