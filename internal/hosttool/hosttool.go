// Package hosttool runs the owner's programs and reads their settings outside the sandbox, on behalf of a command.
//
// Invariant: nothing that a command can write selects the program or configures it.
package hosttool

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"belay/internal/policy"
)

// pipeTimeout limits the wait for a program's output after it has exited, because its children may inherit the pipes.
const pipeTimeout = 10 * time.Second

// A Runner runs programs from trusted directories.
type Runner struct {
	env       []string
	isTrusted func(realPath string) bool
}

// New returns a Runner for the owner's environment env. isTrusted must return false for a path that commands can write.
func New(env []string, isTrusted func(realPath string) bool) *Runner {
	return &Runner{env: env, isTrusted: isTrusted}
}

// Getenv returns the value of the owner's variable name.
func (r *Runner) Getenv(name string) string {
	for _, entry := range slices.Backward(r.env) {
		if value, ok := strings.CutPrefix(entry, name+"="); ok {
			return value
		}
	}
	return ""
}

// Environ returns the owner's environment. The caller must not modify it.
func (r *Runner) Environ() []string { return r.env }

// ExpandHome replaces a leading "~/" in path with the owner's home directory.
func (r *Runner) ExpandHome(path string) string {
	if rest, ok := strings.CutPrefix(path, "~/"); ok {
		return filepath.Join(r.Getenv("HOME"), rest)
	}
	return path
}

// IsTrusted reports whether path is absolute, and neither it nor the directory that lists it is writable by commands.
func (r *Runner) IsTrusted(path string) bool {
	return filepath.IsAbs(path) && !slices.ContainsFunc([]string{path, filepath.Dir(path)}, func(path string) bool {
		resolved, err := policy.RealPath(path)
		return err != nil || !r.isTrusted(resolved)
	})
}

// ReadFile returns the content of the regular file at path, or nil if it is unreadable or untrusted.
func (r *Runner) ReadFile(path string) []byte {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() || !r.IsTrusted(path) {
		return nil
	}
	data, _ := os.ReadFile(path)
	return data
}

// isSearchPath reports whether the variable name lists programs, libraries or the directories that contain them.
func isSearchPath(name string) bool {
	switch name {
	case "PATH", "GIT_EXEC_PATH", "GCONV_PATH", "PYTHONPATH", "PYTHONHOME", "NODE_PATH", "PERL5LIB", "RUBYLIB",
		"LD_PRELOAD", "LD_AUDIT", "LD_LIBRARY_PATH", // ld.so(8)
		"DYLD_INSERT_LIBRARIES", "DYLD_LIBRARY_PATH", "DYLD_FRAMEWORK_PATH", "DYLD_FALLBACK_LIBRARY_PATH": // dyld(1)
		return true
	}
	return false
}

// FilterSearchPaths returns a copy of the owner's environment in which search paths, such as PATH and LD_PRELOAD, have
// only trusted entries.
func (r *Runner) FilterSearchPaths() (env []string) {
	for _, pair := range r.env {
		name, value, _ := strings.Cut(pair, "=")
		if !isSearchPath(name) {
			env = append(env, pair)
			continue
		}
		if name == "LD_PRELOAD" {
			value = strings.ReplaceAll(value, " ", ":") // both are separators
		}
		// An empty value would select the working directory.
		if entries := slices.DeleteFunc(filepath.SplitList(value), func(entry string) bool { return !r.IsTrusted(entry) }); len(entries) > 0 {
			env = append(env, name+"="+strings.Join(entries, string(filepath.ListSeparator)))
		}
	}
	return env
}

// NewCommand returns a command for the first trusted program that has one of names, each of which is absolute or
// is searched in PATH. The command runs outside any project.
func (r *Runner) NewCommand(ctx context.Context, names []string, arguments ...string) (*exec.Cmd, error) {
	dirs := slices.DeleteFunc(filepath.SplitList(r.Getenv("PATH")), func(dir string) bool { return !r.IsTrusted(dir) })
	candidates := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !filepath.IsAbs(name) })
	for _, dir := range dirs {
		for _, name := range names {
			if filepath.Base(name) == name {
				candidates = append(candidates, filepath.Join(dir, name))
			}
		}
	}
	for _, candidate := range candidates {
		program, err := exec.LookPath(candidate)
		if err != nil || !r.IsTrusted(program) {
			continue
		}
		cmd := exec.CommandContext(ctx, program, arguments...)
		cmd.Dir, cmd.WaitDelay = string(filepath.Separator), pipeTimeout
		cmd.Env = append(r.FilterSearchPaths(), "VIRTUAL_ENV=", "PYTHONPATH=", "NODE_OPTIONS=", "NODE_PATH=", "BASH_ENV=") // each could load a project's code
		return cmd, nil
	}
	return nil, fmt.Errorf("%s is not installed in a directory that is read-only for commands", names[0])
}
