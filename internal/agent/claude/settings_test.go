package claude

import (
	"strings"
	"testing"
)

func TestSettingsThatDefeatBelayAreRejected(t *testing.T) {
	for settings, expected := range map[string]string{
		`{"disableAllHooks": true}`:                  "disables belay's hooks",
		`{"allowManagedHooksOnly": true}`:            "disables belay's hooks",
		`{"env": {"CLAUDE_CODE_SHELL_PREFIX": "x"}}`: "would bypass belay",
		`{"sandbox": {"enabled": true}}`:             "blocks belay's socket",
	} {
		var file settingsFile
		if err := decodeSettings([]byte(settings), &file); err != nil {
			t.Fatal(err)
		}
		if err := (settingsSources{managed: []settingsFile{file}}).check(); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("managed settings %s: check error = %v, expected it to contain %q", settings, err, expected)
		}
		if err := (settingsSources{project: []settingsFile{file}}).check(); err != nil {
			t.Errorf("project settings %s: check error = %v, expected belay to override them", settings, err)
		}
	}
}

func TestReadRulesDisableTheAllowRules(t *testing.T) {
	var file settingsFile
	file.Permissions.Deny = []string{"Bash(rm *)"}
	if rules := (settingsSources{user: []settingsFile{file}}).listAllowRules(); len(rules) == 0 {
		t.Error("listAllowRules returned no rules, expected some when there is no Read rule")
	}
	file.Permissions.Deny = []string{"Read(./private/**)"}
	if rules := (settingsSources{user: []settingsFile{file}}).listAllowRules(); rules != nil {
		t.Errorf("listAllowRules = %q, expected no rule that lets belay's grep bypass the Read rule", rules)
	}
}
