package environ

import (
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"belay/internal/secret"
	"belay/internal/toolchain"
)

// Sandbox contains the inputs of a sandboxed command's environment.
type Sandbox struct {
	// Home is the owner's home directory, whose settings and downloads the command
	// may use. It is empty for a paired client.
	Home string
	// TempDir and CacheDir are real paths of directories that the command can write.
	TempDir, CacheDir string
	// Command will run in WorkingDir. The two determine which toolchains are prepared.
	Command, WorkingDir string
	// Redirected lists the caches to replace by private ones in CacheDir, and InPlace the others.
	Redirected, InPlace []toolchain.Redirect
	// Pass contains patterns for the names of secret variables that are not removed.
	Pass []string
	// Packages is set if the package registries are reachable.
	Packages bool
	// IsInteractive is set if a user is at the terminal, so pagers and editors are allowed.
	IsInteractive bool
}

// BuildEnvironment returns the environment of a sandboxed command, and the names of
// the secret variables that it removed from hostVars.
func (s Sandbox) BuildEnvironment(hostVars Vars) (vars Vars, removedSecrets []string) {
	vars = maps.Clone(hostVars)
	for name, value := range hostVars {
		switch {
		case s.IsPassed(name):
		case strings.HasPrefix(name, "BELAY_") || strings.HasSuffix(name, "_ASKPASS"):
			delete(vars, name)
		case isProxyVariable(name) && secret.Contains(value):
			delete(vars, name) // belay's proxy replaces it, so the command has no reason to request it
		case isSecretName(name) || secret.Contains(value):
			delete(vars, name)
			removedSecrets = append(removedSecrets, name)
			if strings.HasPrefix(name, "GIT_CONFIG_VALUE_") {
				vars[name] = "" // Git fails if a value is missing
			}
		}
	}
	slices.Sort(removedSecrets)
	s.redirectCaches(vars)
	vars.rewriteGitURLs()
	vars.disablePrompts()
	if !s.IsInteractive {
		vars.DisableInteraction()
	}
	vars.useLocalNodeHeaders()
	return vars, removedSecrets
}

// ListSecretValues returns the secrets in the variables that BuildEnvironment reports as removed.
func (s Sandbox) ListSecretValues(hostVars Vars) (values []string) {
	for name, value := range hostVars {
		if s.IsPassed(name) || isProxyVariable(name) {
			continue
		}
		found := secret.Find(value)
		// A variable such as SSH_AUTH_SOCK or TOKEN_URL contains only the location of a secret.
		if found == nil && isSecretName(name) && !strings.Contains(value, "://") && (!filepath.IsAbs(value) || !pathExists(filepath.Dir(value))) {
			found = []string{value}
		}
		values = append(values, found...)
	}
	return values
}

// IsPassed reports whether name matches a pattern in Pass.
func (s Sandbox) IsPassed(name string) bool {
	return slices.ContainsFunc(s.Pass, func(pattern string) bool { ok, _ := path.Match(pattern, name); return ok })
}

func isProxyVariable(name string) bool {
	return slices.Contains([]string{"HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"}, strings.ToUpper(name))
}

// DisableInteraction prevents programs from blocking in a pager, an editor or a prompt.
func (v Vars) DisableInteraction() {
	v.disablePrompts()
	// With `true` as the editor, Git uses its default commit message.
	maps.Copy(v, Vars{
		"PAGER": "cat", "GIT_PAGER": "cat", "MANPAGER": "cat",
		"EDITOR": "true", "VISUAL": "true", "GIT_EDITOR": "true",
	})
	// It would override sequence.editor, with which scripts drive `git rebase -i`. The default is GIT_EDITOR.
	delete(v, "GIT_SEQUENCE_EDITOR")
}

func (v Vars) disablePrompts() {
	maps.Copy(v, Vars{"GIT_TERMINAL_PROMPT": "0", "GCM_INTERACTIVE": "never", "PIP_NO_INPUT": "1"})
}

// isSecretName matches whole words, so that TOKENIZERS_PARALLELISM and GIT_AUTHOR_NAME
// are not secrets, and suffixes of concatenated words such as PGPASSWORD.
func isSecretName(name string) bool {
	if strings.HasPrefix(name, "GIT_CONFIG_KEY_") || name == "PWD" {
		return false
	}
	// The session keys of the Bitwarden and 1Password CLIs.
	if name == "BW_SESSION" || strings.HasPrefix(name, "OP_SESSION_") {
		return true
	}
	words := strings.FieldsFunc(strings.ToUpper(name), func(r rune) bool { return r < 'A' || r > 'Z' })
	return slices.ContainsFunc(words, func(word string) bool {
		switch word {
		case "KEY", "PASS", "SSHPASS", "PWD", "PAT", "AUTH", "CREDS", "COOKIE", "JWT", "BEARER":
			return true
		}
		return slices.ContainsFunc([]string{
			"TOKEN", "SECRET", "SECRETS", "PASSWORD", "PASSWD", "PASSPHRASE", "CREDENTIAL", "CREDENTIALS",
			"APIKEY", "ACCESSKEY", "SECRETKEY", "PRIVATEKEY",
		}, func(suffix string) bool { return strings.HasSuffix(word, suffix) })
	})
}

// rewriteGitURLs makes Git fetch from GitHub and GitLab over HTTPS, because the sandbox
// has no SSH keys. Pushes still use SSH, so they must run on the host.
func (v Vars) rewriteGitURLs() {
	for _, host := range []string{"github.com", "gitlab.com"} {
		for _, remote := range []string{"git@" + host + ":", "ssh://git@" + host + "/"} {
			v.AddGitConfig("url.https://"+host+"/.insteadOf", remote)
			v.AddGitConfig("url."+remote+".pushInsteadOf", remote)
		}
	}
}

// AddGitConfig adds a Git setting that takes precedence over every file. See git-config(1), "ENVIRONMENT".
func (v Vars) AddGitConfig(key, value string) {
	count, _ := strconv.Atoi(v["GIT_CONFIG_COUNT"])
	number := strconv.Itoa(count)
	v["GIT_CONFIG_KEY_"+number], v["GIT_CONFIG_VALUE_"+number] = key, value
	v["GIT_CONFIG_COUNT"] = strconv.Itoa(count + 1)
}
