package hosttool

import (
	"cmp"
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	gitconfig "belay/internal/git/config"
)

// ListGitConfigPaths returns the paths of Git's system and global configuration files. See git-config(1), "FILES".
func (r *Runner) ListGitConfigPaths() []string {
	home := r.Getenv("HOME")
	system := cmp.Or(r.Getenv("GIT_CONFIG_SYSTEM"), "/etc/gitconfig")
	if global := r.Getenv("GIT_CONFIG_GLOBAL"); global != "" {
		return []string{system, global}
	}
	configDir := cmp.Or(r.Getenv("XDG_CONFIG_HOME"), filepath.Join(home, ".config"))
	return []string{system, filepath.Join(configDir, "git", "config"), filepath.Join(home, ".gitconfig")}
}

// LoadGitSettings returns the owner's system and global Git settings, except conditional includes. It starts no process.
func (r *Runner) LoadGitSettings() []gitconfig.Setting {
	return gitconfig.Load(r.ListGitConfigPaths(), r.Getenv("HOME"), r.ReadFile)
}

// NewGitCommand returns a Git command that cannot prompt, and that has no repository and so only the owner's settings.
func (r *Runner) NewGitCommand(ctx context.Context, arguments ...string) (*exec.Cmd, error) {
	cmd, err := r.NewCommand(ctx, []string{"git"}, arguments...)
	if err != nil {
		return nil, err
	}
	cmd.Env = slices.DeleteFunc(cmd.Env, func(entry string) bool {
		name, value, _ := strings.Cut(entry, "=")
		if name == "GIT_CONFIG_GLOBAL" || name == "GIT_CONFIG_SYSTEM" {
			return !r.IsTrusted(value)
		}
		return strings.HasPrefix(name, "GIT_") && name != "GIT_CONFIG_NOSYSTEM"
	})
	if slices.ContainsFunc(r.ListGitConfigPaths(), func(path string) bool { return !r.IsTrusted(path) }) {
		cmd.Env = append(cmd.Env, "GIT_CONFIG_GLOBAL="+os.DevNull)
	}
	cmd.Env = append(cmd.Env, "GIT_DIR="+os.DevNull, "GIT_TERMINAL_PROMPT=0", "GIT_ASKPASS=", "GCM_INTERACTIVE=never")
	return cmd, nil
}

// QueryGitSettings returns the owner's system and global Git settings by name, with the conditional includes that
// apply in dir. It omits the settings of dir's repository, and of every other file that commands can write.
func (r *Runner) QueryGitSettings(ctx context.Context, dir string) (map[string]string, error) {
	cmd, err := r.NewGitCommand(ctx, "config", "--list", "--null", "--show-scope", "--show-origin")
	if err != nil {
		return nil, err
	}
	cmd.Dir = dir
	cmd.Env = slices.DeleteFunc(cmd.Env, func(entry string) bool { return strings.HasPrefix(entry, "GIT_DIR=") })
	output, err := cmd.Output()
	if err != nil {
		return nil, err
	}
	settings := map[string]string{}
	for fields := strings.Split(string(output), "\x00"); len(fields) >= 3; fields = fields[3:] {
		scope, origin := fields[0], strings.TrimPrefix(fields[1], "file:")
		if (scope == "system" || scope == "global") && r.IsTrusted(origin) {
			name, value, _ := strings.Cut(fields[2], "\n")
			settings[name] = value
		}
	}
	return settings, nil
}
