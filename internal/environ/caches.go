package environ

import (
	"cmp"
	"net/url"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"belay/internal/toolchain"
)

// redirectCaches points toolchains at private caches, so that a sandboxed build cannot poison the host's.
func (s Sandbox) redirectCaches(vars Vars) {
	// Go tools write telemetry counters to the user's config directory, and each denial would create an
	// approval request. Only this variable relocates the counters; Go skips them if it cannot write them.
	vars["TEST_TELEMETRY_DIR"] = os.DevNull
	// An update check would cause an approval request for a host that the command does not need.
	vars.setNpm("update_notifier", "false")
	vars["PIP_DISABLE_PIP_VERSION_CHECK"] = "1"
	// `fnm env` creates a symlink in the runtime directory. Other programs search there for sockets that may be granted.
	if toolchain.ContainsAnyWord(s.Command, "fnm") {
		vars["XDG_RUNTIME_DIR"] = s.TempDir
	}

	if s.isRedirected("XDG_CACHE_HOME") || s.isRedirected("GOPATH") {
		// Other defaults derive from these two.
		for _, cache := range s.InPlace {
			if slices.Contains([]string{"GOMODCACHE", "GOCACHE", "PIP_CACHE_DIR", "UV_CACHE_DIR", "POETRY_CACHE_DIR", "PLAYWRIGHT_BROWSERS_PATH"}, cache.Variable) {
				vars[cache.Variable] = cache.HostDir
			}
		}
	}
	for _, cache := range s.Redirected {
		s.redirectCache(vars, cache)
	}
}

func (s Sandbox) isRedirected(variable string) bool {
	return slices.ContainsFunc(s.Redirected, func(cache toolchain.Redirect) bool { return cache.Variable == variable })
}

func (s Sandbox) redirectCache(vars Vars, cache toolchain.Redirect) {
	path := filepath.Join(s.CacheDir, cache.Name)
	switch cache.Variable {
	case "":
		return
	case "GOMODCACHE":
		s.addHostModuleProxy(vars, cache.HostDir)
	case "npm_config_cache":
		vars.setNpm("cache", path)
	case "CONDA_PKGS_DIRS":
		// New environments go to the first writable directory, and the default ones are still searched.
		if vars["CONDA_ENVS_PATH"] == "" && vars["CONDA_ENVS_DIRS"] == "" {
			vars["CONDA_ENVS_PATH"] = path + "-envs"
		}
		vars["CONDA_REGISTER_ENVS"] = "false" // in ~/.conda/environments.txt
	case "UV_CACHE_DIR":
		vars["UV_LINK_MODE"] = "copy" // a hard link to a mirrored symlink is still a symlink
	case "pnpm_config_store_dir":
		vars["pnpm_config_package_import_method"] = "clone-or-copy"
		// Before version 11 pnpm reads npm's variables, and npm warns about those that it does not recognize.
		if toolchain.ContainsAnyWord(s.Command, "pnpm") || pathExists(filepath.Join(s.WorkingDir, "pnpm-lock.yaml")) && !toolchain.ContainsAnyWord(s.Command, "npm", "npx") {
			vars.setNpm("store_dir", path)
			vars.setNpm("package_import_method", "clone-or-copy")
		}
	}
	if cache.Option != "" {
		vars[cache.Variable] = strings.TrimSpace(vars[cache.Variable] + " " + cache.Option + path)
		return
	}
	vars[cache.Variable] = path
	if cache.ProgramDir != "" { // append, so that these programs shadow no others
		vars["PATH"] += string(filepath.ListSeparator) + filepath.Join(path, cache.ProgramDir)
	}
}

// addHostModuleProxy adds the host's module download cache to GOPROXY. The cache lists
// only downloaded versions, which would make @latest incorrect, so it is listed second
// whenever the first proxy is reachable.
func (s Sandbox) addHostModuleProxy(vars Vars, modCache string) {
	downloads := filepath.Join(modCache, "cache", "download")
	if modCache == "" || !pathExists(downloads) {
		return
	}
	hostCacheURL := (&url.URL{Scheme: "file", Path: filepath.ToSlash(downloads)}).String()
	proxies := vars.getGoSetting(s.Home, "GOPROXY")
	if proxies == "" && s.Packages {
		return // the default proxy is unknown here, but reachable
	}
	proxies = cmp.Or(proxies, "direct")
	first, rest := proxies, ""
	if i := strings.IndexAny(proxies, ",|"); i >= 0 {
		first, rest = proxies[:i], proxies[i:]
	}
	if s.Packages && strings.Contains(first, "://") {
		vars["GOPROXY"] = first + "|" + hostCacheURL + rest
	} else {
		vars["GOPROXY"] = hostCacheURL + "," + proxies
	}
}

// getGoSetting returns a setting of the go command from v, from the file that
// `go env -w` writes, or from the installation's go.env, in that order.
func (v Vars) getGoSetting(home, name string) string {
	if v[name] != "" {
		return v[name]
	}
	config := v.getDir("XDG_CONFIG_HOME", home, ".config")
	if runtime.GOOS == "darwin" {
		config = filepath.Join(home, "Library", "Application Support")
	}
	readSetting := func(file string) string {
		stored, _ := os.ReadFile(file)
		return Parse(strings.Split(string(stored), "\n"))[name]
	}
	if value := readSetting(v.getDir("GOENV", config, "go", "env")); value != "" {
		return value
	}
	if root := cmp.Or(v["GOROOT"], v.findInstallPrefix("go")); root != "" {
		return readSetting(filepath.Join(root, "go.env"))
	}
	return ""
}
