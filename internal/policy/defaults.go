package policy

import (
	"path/filepath"
	"slices"
	"strings"
)

// listDefaultDenyReadPatterns lists the paths at which programs store credentials.
func listDefaultDenyReadPatterns(goos string) []string {
	home := addHomePrefix(
		".ssh", ".gnupg", ".aws", ".azure", ".kube", ".config/gcloud", ".config/gh", ".config/op",
		".docker/config.json", ".npmrc", ".pypirc", ".netrc", ".git-credentials", ".config/git/credentials",
		".pgpass", ".vault-token", ".cargo/credentials", ".cargo/credentials.toml", ".cargo/credentials*",
		".terraform.d", ".terraformrc", ".password-store", ".yarnrc", ".yarnrc.yml", ".bunfig.toml", ".config/pnpm/rc", ".config/pnpm/auth.ini",
		".m2/settings.xml", ".m2/settings-security.xml", ".gradle/gradle.properties", ".config/pip/pip.conf", ".pip/pip.conf",
		".config/pypoetry/auth.toml", ".local/share/uv/credentials", ".gem/credentials", ".local/share/gem/credentials", ".config/composer/auth.json",
		".config/glab-cli", ".config/hub", ".config/doctl", ".config/rclone", ".config/sops", ".config/containers/auth.json",
		".cache/huggingface/token", ".cache/huggingface/stored_tokens", ".my.cnf", ".mylogin.cnf", ".s3cfg", ".boto", ".oci",

		".bash_history", ".zsh_history", ".zhistory", ".sh_history", ".history", ".local/share/fish/fish_history",
		".python_history", ".node_repl_history", ".psql_history", ".mysql_history",

		".claude/.credentials.json", ".claude.json", ".codex/auth.json", ".gemini/oauth_creds.json",
		".config/github-copilot", ".config/cursor/auth.json", ".local/share/opencode/auth.json",
		".claude/.claude.json", ".claude/backups", ".claude.json.backup", ".codex/.credentials.json", ".codex/secrets", ".codex/.env",
		".gemini/.env", ".gemini/mcp-oauth-tokens.json", ".gemini/gemini-credentials.json", ".qwen/oauth_creds.json",
		".local/share/opencode/mcp-auth.json", ".copilot/config.json", ".copilot/mcp-oauth-config", ".cursor/auth.json", ".mcp-auth",
	)
	switch goos {
	case "darwin":
		const support = "Library/Application Support/"
		return slices.Concat(home, []string{"/Library/Keychains"}, addHomePrefix(
			"Library/Keychains", "Library/Cookies", "Library/Safari", "Library/Containers/com.apple.Safari",
			support+"Google/Chrome", support+"Chromium", support+"Firefox", support+"BraveSoftware",
			support+"Microsoft Edge", support+"Vivaldi", support+"Arc", ".zsh_sessions", ".bash_sessions",
		))
	case "windows":
		const local, roaming = "AppData/Local/", "AppData/Roaming/"
		return slices.Concat(home, addHomePrefix(
			local+"Microsoft/Credentials", local+"Microsoft/Vault", roaming+"Microsoft/Credentials", roaming+"Microsoft/Protect",
			local+"Google/Chrome/User Data", local+"Chromium/User Data", local+"Microsoft/Edge/User Data",
			local+"BraveSoftware", roaming+"Mozilla/Firefox", roaming+"gcloud", roaming+"GitHub CLI", roaming+"gnupg",
			roaming+"Microsoft/Windows/PowerShell/PSReadLine", "_netrc",
		))
	}
	system := []string{"/etc/shadow", "/etc/shadow-", "/etc/gshadow", "/etc/gshadow-", "/etc/ssh/ssh_host_*_key", "/etc/ssl/private"}
	return slices.Concat(home, system, addHomePrefix(
		".local/share/keyrings", ".local/share/kwalletd", ".pki",
		".mozilla", ".config/mozilla", ".config/google-chrome", ".config/chromium", ".config/BraveSoftware",
		".config/microsoft-edge", ".config/vivaldi", ".config/opera",
		"snap/firefox", "snap/chromium", "snap/brave",
		".var/app/org.mozilla.firefox", ".var/app/com.google.Chrome", ".var/app/org.chromium.Chromium",
		".var/app/com.brave.Browser", ".var/app/com.microsoft.Edge",
	))
}

func addHomePrefix(names ...string) []string {
	for i, name := range names {
		names[i] = "~/" + name
	}
	return names
}

func hasPublicSuffix(name string) bool {
	return slices.Contains([]string{".example", ".sample", ".template", ".pub"}, filepath.Ext(name))
}

func matchSecretName(name string) (entry string, ok bool) {
	if !strings.HasPrefix(name, ".env") && !strings.HasPrefix(name, "id_") || hasPublicSuffix(name) {
		return "", false
	}
	switch {
	case name == ".env":
		return ".env", true
	case strings.HasPrefix(name, ".env."):
		return ".env.*", true
	}
	for _, key := range [...]string{"id_rsa", "id_dsa", "id_ecdsa", "id_ed25519"} {
		// Variants such as id_ed25519_sk and id_rsa.old are private keys too.
		if rest, ok := strings.CutPrefix(name, key); ok && (rest == "" || strings.ContainsAny(rest[:1], "_-.")) {
			return key, true
		}
	}
	return "", false
}
