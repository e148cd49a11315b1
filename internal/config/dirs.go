package config

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
)

// Dirs contains the locations of belay's files. All paths are absolute and need not exist.
type Dirs struct {
	Home       string // the owner's home directory
	ConfigFile string // BELAY_CONFIG
	State      string // history, tokens, audit log and temporary directories: BELAY_STATE_DIR
	Data       string // contains the default workspace
}

// LocateDirs returns the directories that the operating system's conventions specify.
// XDG variables take precedence on every system.
func LocateDirs() (Dirs, error) { return LocateDirsWith(os.Getenv) }

// LocateDirsWith is LocateDirs with the BELAY and XDG variables that lookup returns.
func LocateDirsWith(lookup func(variable string) string) (Dirs, error) {
	home, err := os.UserHomeDir()
	if err != nil {
		return Dirs{}, fmt.Errorf("cannot determine the home directory: %w", err)
	}
	config := filepath.Join(home, ".config", "belay")
	state := filepath.Join(home, ".local", "state", "belay")
	data := filepath.Join(home, ".local", "share", "belay")
	switch runtime.GOOS {
	case "darwin":
		support := filepath.Join(home, "Library", "Application Support", "belay")
		state, data = filepath.Join(support, "state"), filepath.Join(support, "data")
	case "windows":
		local := filepath.Join(cmp.Or(os.Getenv("LOCALAPPDATA"), filepath.Join(home, "AppData", "Local")), "belay")
		config = filepath.Join(cmp.Or(os.Getenv("APPDATA"), filepath.Join(home, "AppData", "Roaming")), "belay")
		state, data = filepath.Join(local, "state"), filepath.Join(local, "data")
	}
	dirs := Dirs{
		Home:       home,
		ConfigFile: cmp.Or(lookup("BELAY_CONFIG"), filepath.Join(getXDGDir(lookup("XDG_CONFIG_HOME"), config), "config.toml")),
		State:      cmp.Or(lookup("BELAY_STATE_DIR"), getXDGDir(lookup("XDG_STATE_HOME"), state)),
		Data:       getXDGDir(lookup("XDG_DATA_HOME"), data),
	}
	for _, path := range []*string{&dirs.Home, &dirs.ConfigFile, &dirs.State, &dirs.Data} {
		if *path, err = filepath.Abs(*path); err != nil {
			return Dirs{}, err
		}
	}
	return dirs, nil
}

// getXDGDir ignores a relative value, as the XDG Base Directory Specification requires.
func getXDGDir(base, fallback string) string {
	if filepath.IsAbs(base) {
		return filepath.Join(base, "belay")
	}
	return fallback
}

// PolicyFile returns the path of the policy for paired clients.
func (d Dirs) PolicyFile(c *Config) string {
	return cmp.Or(d.Expand(c.Policy), filepath.Join(filepath.Dir(d.ConfigFile), "policy.toml"))
}

// Expand replaces a leading ~ in path with the home directory.
func (d Dirs) Expand(path string) string {
	if path == "~" || strings.HasPrefix(path, "~/") {
		return filepath.Join(d.Home, path[1:])
	}
	return path
}
