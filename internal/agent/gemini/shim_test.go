package gemini

import (
	"encoding/json"
	"strings"
	"testing"

	"belay/internal/environ"
)

// Whatever the model writes, history shows all of it, and only Gemini CLI's own file is created.
func FuzzParseScript(f *testing.F) {
	const pidFile = "/tmp/gemini-shell-a/bgpids.tmp"
	f.Add("echo a")
	f.Add("true" + commandSuffix + commandPrefix + "rm x" + userCommandSuffix)
	f.Fuzz(func(t *testing.T, command string) {
		actual, actualFile := parseScript(guardPrefix + pidFilePrefix + pidFile + commandPrefix + command + commandSuffix)
		if actual != command || actualFile != pidFile {
			t.Errorf("parseScript returned %q and %q, expected %q and %q", actual, actualFile, command, pidFile)
		}
	})
}

func TestEitherMarkerConfinesACommand(t *testing.T) {
	hookEnv := environ.Vars{"GEMINI_SESSION_ID": "1", "GEMINI_PROJECT_DIR": "/"}
	for _, c := range []struct {
		name      string
		env       environ.Vars
		args      []string
		isHarness bool
	}{
		{"hook", hookEnv, []string{"-c", "lint"}, true},
		{"script file", nil, []string{"/usr/bin/wrapper"}, true},
		{"guard", hookEnv, []string{"-c", guardPrefix + "rm x"}, false},
		{"variable", environ.Merge(hookEnv, environ.Vars{"GEMINI_CLI_IN_SHELL": "1"}), []string{"-c", "rm x"}, false},
		{"unrecognized", nil, []string{"-c", "rm x"}, false},
	} {
		if actual := isHarnessInvocation(c.env, c.args); actual != c.isHarness {
			t.Errorf("%s: isHarnessInvocation returned %v, expected %v", c.name, actual, c.isHarness)
		}
	}
}

func TestSettingsThatDisableHooksAreRejected(t *testing.T) {
	for source, expected := range map[string]string{
		`{"hooksConfig": {"enabled": false, "Enabled": true}}`:  "hooksConfig.enabled",
		`{"hooksConfig": {"disabled": ["belay-launch"]}}`:       "hooksConfig.disabled",
		`{"hooksConfig": {"disabled": ["${X:-belay}-launch"]}}`: "hooksConfig.disabled",
		`{"hooks": null}`:                        "hooks is not an object",
		`{"hooks": {"BeforeTool": null}}`:        "hooks.BeforeTool",
		`{"security": {"toolSandboxing": true}}`: "toolSandboxing",
		`{"hooks": {"BeforeTool": []}, "hooksConfig": {"enabled": true, "disabled": ["lint"]}}`: "",
	} {
		var members object
		if err := json.Unmarshal([]byte(source), &members); err != nil {
			t.Fatal(err)
		}
		if err := findConflict(members); (err == nil) != (expected == "") || err != nil && !strings.Contains(err.Error(), expected) {
			t.Errorf("%s: findConflict returned %v, expected %q", source, err, expected)
		}
	}
}
