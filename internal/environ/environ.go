// Package environ builds the environment of commands: the owner's environment, merged
// with that of their login shell, and the filtered version for the sandbox.
//
// Invariant: the environment of a sandboxed command contains no variable whose name or
// value indicates a secret, and points no toolchain at a cache that the host uses.
package environ

import (
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
)

// Vars is an environment, by name.
type Vars map[string]string

// Host is the environment from which a command starts.
type Host struct {
	All Vars
	// Trusted omits the client's variables that the project may have set. Only these select what runs on the host,
	// and the toolchains and registries that commands may use. It may be the same map as All.
	Trusted Vars
}

// Parse parses NAME=value pairs. If a name is repeated, the last value is used.
func Parse(pairs []string) Vars {
	vars := make(Vars, len(pairs))
	for _, pair := range pairs {
		if name, value, ok := strings.Cut(pair, "="); ok && name != "" && !strings.ContainsRune(pair, 0) {
			if runtime.GOOS == "windows" {
				name = strings.ToUpper(name)
			}
			vars[name] = value
		}
	}
	return vars
}

// Pairs returns the NAME=value pairs, sorted.
func (v Vars) Pairs() []string {
	pairs := make([]string, 0, len(v))
	for name, value := range v {
		pairs = append(pairs, name+"="+value)
	}
	slices.Sort(pairs)
	return pairs
}

// Merge returns the union of layers, in which earlier layers take precedence. PATH
// contains the entries of all layers, in order.
func Merge(layers ...Vars) Vars {
	merged := Vars{}
	for _, layer := range slices.Backward(layers) {
		maps.Copy(merged, layer)
	}
	var path []string
	for _, layer := range layers {
		for _, entry := range filepath.SplitList(layer["PATH"]) {
			if !slices.Contains(path, entry) {
				path = append(path, entry)
			}
		}
	}
	merged["PATH"] = strings.Join(path, string(filepath.ListSeparator))
	// These describe the source shell's state, not the command's.
	for _, name := range []string{"PWD", "OLDPWD", "SHLVL", "_"} {
		delete(merged, name)
	}
	merged.setDefaultLocale()
	return merged
}

// NewMinimal returns the environment of a paired client's commands, which contains
// none of the owner's variables.
func NewMinimal(tempDir string) Vars {
	return Merge(Vars{"HOME": tempDir, "PATH": "/usr/local/bin:/usr/bin:/bin:/usr/local/sbin:/usr/sbin:/sbin:/usr/local/go/bin"})
}

// setDefaultLocale selects an installed UTF-8 locale if none is set; a missing locale
// would make every command print a warning. It sets only LC_CTYPE, because each
// other category costs every program two open calls.
func (v Vars) setDefaultLocale() {
	if v["LANG"]+v["LC_ALL"]+v["LC_CTYPE"] != "" {
		return
	}
	for _, locale := range [...]struct{ name, dir string }{
		{"C.UTF-8", "/usr/lib/locale/C.utf8"},
		{"C.UTF-8", "/usr/lib/locale/C.UTF-8"},
		{"en_US.UTF-8", "/usr/share/locale/en_US.UTF-8"},
	} {
		if pathExists(filepath.Join(locale.dir, "LC_CTYPE")) {
			v["LC_CTYPE"] = locale.name
			return
		}
	}
}

func pathExists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// getDir returns the variable name if it is an absolute path, and otherwise joins fallback.
func (v Vars) getDir(name string, fallback ...string) string {
	if filepath.IsAbs(v[name]) {
		return filepath.Clean(v[name])
	}
	return filepath.Join(fallback...)
}

// findInstallPrefix returns the parent of the directory that contains program, after
// a PATH lookup and symlink resolution. It returns "" if program is not found.
func (v Vars) findInstallPrefix(program string) string {
	for _, entry := range filepath.SplitList(v["PATH"]) {
		if path := filepath.Join(entry, program); filepath.IsAbs(path) && pathExists(path) {
			resolved, err := filepath.EvalSymlinks(path)
			if err != nil {
				return ""
			}
			return filepath.Dir(filepath.Dir(resolved))
		}
	}
	return ""
}
