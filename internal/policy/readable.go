package policy

import (
	"crypto/sha256"
	"encoding/hex"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"belay/internal/pathutil"
)

// Toolchains contains the parts of a policy that follow from the owner's environment. All paths are real.
type Toolchains struct {
	// Readable lists the installations and caches.
	Readable []string
	// Layered lists the directories that commands write through a private layer, each before its descendants.
	Layered []string
	// Secrets extends the deny-read list with the credentials that variables have moved.
	Secrets Patterns
}

// The system directories contain programs, libraries and their configuration.
var (
	linuxSystemDirs = [...]string{
		"/usr", "/etc", "/lib", "/lib64", "/lib32", "/libx32", "/bin", "/sbin", "/opt", "/snap", "/nix", "/gnu/store", "/home/linuxbrew/.linuxbrew",
		"/run/current-system", "/run/systemd/resolve", "/run/resolvconf", "/run/NetworkManager/resolv.conf", "/mnt/wsl/resolv.conf",
		"/var/lib/dpkg", "/var/lib/apt", "/var/lib/rpm", "/var/lib/gems", "/var/lib/ca-certificates", "/var/lib/texmf", "/var/lib/snapd/snap",
		"/var/cache/apt", "/var/cache/fontconfig", "/var/cache/man",
	}
	darwinSystemDirs = [...]string{
		"/usr", "/bin", "/sbin", "/opt", "/nix", "/Applications", "/Library", "/System/Library", "/System/Applications", "/System/iOSSupport",
		"/System/Cryptexes", "/System/Volumes/Preboot/Cryptexes", "/private/etc", "/private/var/select",
		"/private/var/db/timezone", "/private/var/db/dyld", "/private/var/db/mds", "/private/var/db/xcode_select_link",
	}
	// kernelDirs are denied to file tools, which would see the daemon's processes and devices in them.
	kernelDirs = [...]string{"/proc", "/dev", "/sys"}
)

func getSystemDirs() []string {
	switch runtime.GOOS {
	case "darwin":
		return darwinSystemDirs[:]
	case "windows":
		return nil
	}
	return linuxSystemDirs[:]
}

// isSystemPath reports whether path is in a system directory. A home directory inside one is not part of it.
func (b *Bounds) isSystemPath(actor actorKind, path string) bool {
	for _, dir := range getSystemDirs() {
		if b.Contains(dir, path) {
			return !b.Contains(dir, b.Home) || !b.Contains(b.Home, path)
		}
	}
	return actor == commandActor && b.anyContains(kernelDirs[:], path)
}

// isOnAllowList reports whether the owner's actor may read path without a grant.
func (c fileChecker) isOnAllowList(required Permission, path string) bool {
	if c.isInBounds(path) || c.isSystemPath(c.actor, path) || c.anyContains(c.Toolchains.Readable, path) || c.anyContains(c.WorkTrees, path) {
		return true
	}
	// An exception to the deny-read list that names one path allows it.
	if slices.ContainsFunc(c.Lists.DenyReadExcept, func(except Pattern) bool { return len(except.Components) == 0 && except.matches(c.matchKey(path)) }) {
		return true
	}
	if c.actor == fileToolActor {
		return false
	}
	// Module resolvers list each ancestor of the working directory.
	return required == List && slices.ContainsFunc(c.Roots, func(root string) bool { return c.Contains(path, root) })
}

// CanReadTree reports whether commands may read all of dir, except what the deny-read list names.
func (s Sandbox) CanReadTree(dir string) bool {
	return s.policy.ReadAnywhere || s.policy.Tier == Full || s.policy.anyContains(s.ReadablePaths(), dir)
}

// ReadablePaths returns the allow list for the reads of commands, with the granted paths. The deny-read
// list applies within them. They do not reflect ReadAnywhere.
func (s Sandbox) ReadablePaths() []string {
	paths := slices.Concat([]string{s.policy.TempDir, s.policy.CacheDir}, kernelDirs[:])
	for _, dir := range getSystemDirs() {
		if !s.policy.Contains(dir, s.policy.Home) {
			paths = append(paths, dir)
		}
	}
	if s.policy.Client != nil {
		paths = append(paths, s.policy.Client.listPathsWith(Read)...)
	} else {
		paths = slices.Concat(paths, s.policy.Roots, s.policy.GitDirs, s.policy.BoundDirs, s.policy.WorkTrees, s.policy.Toolchains.Readable)
		for _, except := range s.policy.Lists.DenyReadExcept {
			if len(except.Components) == 0 {
				paths = append(paths, except.Base)
			}
		}
		for _, grant := range s.policy.Grants {
			if !grant.Declined && (grant.Kind == ReadPath || grant.Kind == WritePath || grant.Kind == AutoExecPath) {
				paths = append(paths, grant.Name)
			}
		}
	}
	return slices.DeleteFunc(paths, func(path string) bool { return path == "" })
}

// IsProbe reports whether path is where programs search for optional settings: in a dot entry of the
// home directory or of another ancestor of a root. A denied read of it need not be a failure.
func (b *Bounds) IsProbe(path string) bool {
	if b.isInBounds(path) {
		return false
	}
	for dir := path; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		parent := filepath.Dir(dir)
		if filepath.Base(dir)[0] == '.' && (parent == b.Home || slices.ContainsFunc(b.Roots, func(root string) bool { return b.Contains(parent, root) })) {
			return true
		}
	}
	return false
}

// CheckLayeredRead checks a command's read of path in a layered directory. Only the lists of
// paths apply, because the command sees nothing else there that it may not read.
func (s Sandbox) CheckLayeredRead(path string) Decision {
	if decision, listed := (fileChecker{s.policy, commandActor}).checkDenyRead(List, path); listed {
		return decision.withAction("read", path)
	}
	return allow(RuleCaches, "")
}

// getLayersDir returns the directory of all private layers. Commands cannot access it by this path.
func (b *Bounds) getLayersDir() string {
	if b.CacheDir == "" {
		return ""
	}
	return b.CacheDir + ".layers"
}

// GetLayerDir returns the directory that stores the changes of commands to the layered directory dir.
func (b *Bounds) GetLayerDir(dir string) string {
	sum := sha256.Sum256([]byte(dir))
	return filepath.Join(b.getLayersDir(), strings.TrimPrefix(filepath.Base(dir), ".")+"-"+hex.EncodeToString(sum[:6]))
}

// FindInLayer returns where a private layer would store path, or "" if path is in no layered directory.
func (b *Bounds) FindInLayer(path string) string {
	for _, dir := range slices.Backward(b.Toolchains.Layered) {
		if b.Contains(dir, path) {
			return b.GetLayerDir(dir) + path[len(dir):]
		}
	}
	return ""
}

// NewRelocatedSecrets returns the patterns for the credentials that vars have moved from their default paths.
func NewRelocatedSecrets(vars map[string]string, home string, foldCase bool) (list Patterns) {
	add := func(text, path string) {
		if filepath.IsAbs(path) && !pathutil.Within(home, path) {
			list = append(list, newPatternAliases(text, path, nil, foldCase)...)
		}
	}
	defaults := listDefaultDenyReadPatterns(runtime.GOOS)
	for _, relocation := range listRelocations() {
		for _, value := range filepath.SplitList(vars[relocation.variable]) {
			if value == filepath.Join(home, relocation.path) || value == "/dev/null" {
				continue
			}
			for _, pattern := range defaults {
				if rest, ok := strings.CutPrefix(pattern+"/", "~/"+relocation.path+"/"); ok {
					add(filepath.ToSlash(filepath.Join("$"+relocation.variable, rest)), filepath.Join(value, rest))
				}
			}
		}
	}
	return list
}

// A relocation is a variable that moves a path, given relative to the home directory.
type relocation struct{ variable, path string }

// listRelocations lists the variables that move entries of the deny-read list, from each program's manual.
func listRelocations() []relocation {
	return []relocation{
		{"XDG_CONFIG_HOME", ".config"}, {"XDG_DATA_HOME", ".local/share"}, {"XDG_STATE_HOME", ".local/state"}, {"XDG_CACHE_HOME", ".cache"},
		{"CARGO_HOME", ".cargo"}, {"GRADLE_USER_HOME", ".gradle"}, {"NETRC", ".netrc"}, {"PIP_CONFIG_FILE", ".config/pip/pip.conf"},
		{"npm_config_userconfig", ".npmrc"}, {"NPM_CONFIG_USERCONFIG", ".npmrc"}, {"GNUPGHOME", ".gnupg"}, {"PASSWORD_STORE_DIR", ".password-store"},
		{"KUBECONFIG", ".kube"}, {"DOCKER_CONFIG", ".docker"}, {"REGISTRY_AUTH_FILE", ".config/containers/auth.json"},
		{"AWS_SHARED_CREDENTIALS_FILE", ".aws"}, {"AWS_CONFIG_FILE", ".aws"}, {"AWS_WEB_IDENTITY_TOKEN_FILE", ".aws"}, {"AZURE_CONFIG_DIR", ".azure"},
		{"CLOUDSDK_CONFIG", ".config/gcloud"}, {"GOOGLE_APPLICATION_CREDENTIALS", ".config/gcloud"},
		{"GH_CONFIG_DIR", ".config/gh"}, {"GLAB_CONFIG_DIR", ".config/glab-cli"}, {"RCLONE_CONFIG", ".config/rclone"}, {"SOPS_AGE_KEY_FILE", ".config/sops"},
		{"HF_HOME", ".cache/huggingface"}, {"HF_TOKEN_PATH", ".cache/huggingface/token"}, {"PGPASSFILE", ".pgpass"}, {"HISTFILE", ".bash_history"},
		{"CODEX_HOME", ".codex"}, {"CLAUDE_CONFIG_DIR", ".claude"}, {"COPILOT_HOME", ".copilot"},
	}
}

// IsPrivate reports whether path is one of belay's own files, which are never readable.
func (b *Bounds) IsPrivate(path string) bool { return b.Lists.Private.matchesAny(b.matchKey(path)) }

// MayDenyRead reports whether the deny-read list can apply to path, for some content of the file and some grants.
func (s Sandbox) MayDenyRead(path string) bool {
	if DependsOnContent(path) {
		return true
	}
	_, listed := fileChecker{s.policy, commandActor}.checkDenyRead(Read, path)
	return listed
}

// CanReadAll reports whether commands may read path, and no entry of the deny-read list names a path beneath it.
func (s Sandbox) CanReadAll(path string) bool {
	p := s.policy
	return s.CheckRead(path).Allowed() && !slices.ContainsFunc(slices.Concat(p.Lists.Private, p.Lists.DenyRead, p.Toolchains.Secrets), func(pattern Pattern) bool {
		return pattern.Base != "" && p.Contains(path, pattern.Base)
	})
}
