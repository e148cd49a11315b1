package sandbox

import (
	_ "embed"
	"os"
	"strings"
	"unicode"

	"belay/api"
)

// A Diagnosis is the result of the sandbox's self-test.
type Diagnosis struct {
	Confinement
	// SkippedBackends has the error of each preferred backend that failed, and Hint suggests a fix.
	SkippedBackends []string
	Hint            string
	Checks          []Check
}

// A Check is one guarantee of the sandbox, and whether its self-test passed.
type Check struct {
	Description string
	Passed      bool
}

//go:embed belay.apparmor
var appArmorProfile string

const (
	appArmorProfilePath = "/etc/apparmor.d/belay"
	appArmorHint        = "AppArmor restricts user namespaces. Run: belay doctor --apparmor | sudo tee " + appArmorProfilePath +
		" && sudo apparmor_parser -r " + appArmorProfilePath + " && belay stop"
)

// GetAppArmorHint returns how to install the AppArmor profile, or "" unless the namespaces backend needs it and it is missing.
func GetAppArmorHint() string {
	restriction, _ := os.ReadFile("/proc/sys/kernel/apparmor_restrict_unprivileged_userns") // only Ubuntu's kernels have it
	if _, err := os.Stat(appArmorProfilePath); err == nil || strings.TrimSpace(string(restriction)) != "1" {
		return ""
	}
	return appArmorHint
}

// AppArmorProfile returns a profile that allows the executable at the path binary to create user namespaces.
func AppArmorProfile(binary string) (string, error) {
	if strings.ContainsAny(binary, `"\*?[]{}^@`) || strings.ContainsFunc(binary, unicode.IsControl) {
		return "", api.Errorf(api.InvalidArgument, "executable path %q contains characters that AppArmor treats as a pattern", binary).Next("Install belay at a path without glob, quote or control characters.")
	}
	return strings.Replace(appArmorProfile, "/usr/bin/belay", binary, 1), nil
}
