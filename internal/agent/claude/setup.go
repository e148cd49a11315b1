package claude

import (
	"encoding/json"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"belay/internal/agent"
	"belay/internal/setup"
)

// replacedVariable, in the env setting, marks a file that setup has modified. Its value is a JSON object with the
// previous values of the settings that setup replaced, by dotted path.
const replacedVariable = "BELAY_REPLACED_SETTINGS"

// listReplacedSettings returns the dotted paths of the single values that setup can set.
func listReplacedSettings() []string {
	return []string{
		"env." + prefixVariable, "env.CLAUDE_CODE_SIMPLE", "env.CLAUDE_CODE_SAFE_MODE", "env." + agent.ClientVariable,
		"disableAllHooks", "sandbox.enabled",
	}
}

// planSetup edits the user's settings or, because the paths in them are specific to this machine, the project's
// local settings.
func planSetup(installation *agent.Installation) ([]*setup.Plan, error) {
	file := filepath.Join(getConfigDir(installation.Dirs.Home), "settings.json")
	if installation.Project != "" {
		file = filepath.Join(installation.Project, ".claude", "settings.local.json")
	}
	plan, err := setup.PlanPatch(file, func(current []byte) (*setup.Patch, error) {
		previous, isInstalled := findPreviousValues(current)
		if !installation.Remove {
			return buildInstallPatch(installation, previous)
		}
		if !isInstalled {
			return new(setup.Patch), nil
		}
		return buildRemovePatch(previous), nil
	})
	return []*setup.Plan{plan}, err
}

// findPreviousValues returns the values that the replaced settings had before belay's first setup.
func findPreviousValues(current []byte) (previous map[string]any, isInstalled bool) {
	var settings map[string]any
	_ = json.Unmarshal(current, &settings) // PlanPatch has parsed it
	previous = map[string]any{}
	if saved, ok := lookUpSetting(settings, "env."+replacedVariable).(string); ok {
		_ = json.Unmarshal([]byte(saved), &previous) // if it was edited, the settings are deleted instead of restored
		return previous, true
	}
	for _, path := range listReplacedSettings() {
		if value := lookUpSetting(settings, path); value != nil {
			previous[path] = value
		}
	}
	return previous, false
}

func lookUpSetting(value any, path string) any {
	for key := range strings.SplitSeq(path, ".") {
		object, _ := value.(map[string]any)
		value = object[key]
	}
	return value
}

func buildInstallPatch(installation *agent.Installation, previous map[string]any) (*setup.Patch, error) {
	sources, err := loadSettings(installation.Dirs.Home, installation.Project)
	if err != nil {
		return nil, err
	}
	// A prefix that this file had is the user's own.
	if prefix, ok := previous["env."+prefixVariable]; ok {
		sources.user = append(sources.user, settingsFile{Env: map[string]any{prefixVariable: prefix}})
	}
	patch, err := buildPatch(installation.Entry, sources, installation.Sandboxed)
	if err != nil {
		return nil, err
	}
	argv := installation.Entry.Command(hookEntry)
	for _, event := range listHookEvents() {
		patch.DeleteElements(func(group []byte) bool {
			command := findBelayHook(group)
			return command != nil && !slices.Equal(command, argv)
		}, "hooks", event.name)
	}
	if sources.findDisabledShell() == "" {
		patch.Set("claude", "env", agent.ClientVariable)
	}
	saved, err := json.Marshal(previous)
	patch.Set(string(saved), "env", replacedVariable)
	return patch, err
}

func buildRemovePatch(previous map[string]any) *setup.Patch {
	patch := new(setup.Patch)
	for _, path := range listReplacedSettings() {
		if previous[path] == nil {
			patch.Delete(strings.Split(path, ".")...)
		}
	}
	for _, path := range slices.Sorted(maps.Keys(previous)) {
		patch.Set(previous[path], strings.Split(path, ".")...)
	}
	patch.Delete("env", replacedVariable)
	for _, event := range listHookEvents() {
		patch.DeleteElements(func(group []byte) bool { return findBelayHook(group) != nil }, "hooks", event.name)
	}
	return patch
}

// findBelayHook returns the argv of the hook group's only hook if that is belay's, and otherwise nil.
func findBelayHook(encoded []byte) []string {
	var group hookGroup
	if json.Unmarshal(encoded, &group) != nil || len(group.Hooks) != 1 {
		return nil
	}
	args := group.Hooks[0].Args
	if len(args) < 3 || args[0] != "agent" || !slices.Equal(args[len(args)-2:], []string{"claude", hookEntry}) {
		return nil
	}
	return slices.Insert(args, 0, group.Hooks[0].Command)
}
