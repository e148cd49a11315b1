package policy

import (
	"path/filepath"
	"slices"
	"strings"
)

// DependsOnContent reports whether the decision to read path can change with the file's content.
// Such a decision must not be cached.
func DependsOnContent(path string) bool {
	name := strings.ToLower(filepath.Base(path))
	_, isSecretName := matchSecretName(name)
	return isSecretName || hasKeyFileName(name)
}

// CheckRecordedRead is CheckRead for versions of a file in history. containsSecret inspects those instead of the
// current content.
func (h History) CheckRecordedRead(path string, containsSecret func() bool) Decision {
	recorded := *h.policy
	recorded.ContainsSecret, recorded.Authored = func(string) bool { return containsSecret() }, nil
	if isCommitted := recorded.IsCommitted; isCommitted != nil {
		recorded.IsCommitted = func(path string) bool { return isCommitted(path) && !containsSecret() }
	}
	return recorded.CheckRead(path)
}

// ListKeyFileExtensions returns the extensions of the files that are treated as .env while they contain a secret.
func ListKeyFileExtensions() []string {
	return []string{".pem", ".key", ".env", ".npmrc", ".envrc", ".flaskenv", ".vars"}
}

// hasKeyFileName reports whether path has such an extension, is a variant of .env such as .env-prod, or is a backup of a
// secret file.
func hasKeyFileName(path string) bool {
	name := filepath.Base(path)
	original := trimBackupAffixes(name)
	if _, isSecretName := matchSecretName(original); isSecretName {
		return original != name
	}
	isVariant := strings.HasPrefix(original, ".env") || strings.HasPrefix(original, ".dev.vars.")
	return isVariant && !hasPublicSuffix(original) || slices.Contains(ListKeyFileExtensions(), filepath.Ext(original))
}

// trimBackupAffixes returns the name of the file of which name is a backup, as editors, file managers and
// patch name them.
func trimBackupAffixes(name string) string {
	if extension := filepath.Ext(name); strings.Contains(extension, " ") { // as in "tls.key (1)"
		name = name[:len(name)-len(extension)+strings.IndexByte(extension, ' ')]
	}
	name = strings.Trim(name, "#")
	for _, suffix := range [...]string{"~", ".bak", ".backup", ".old", ".orig", ".save", ".swp", ".swo", ".tmp", "___jb_tmp___", "___jb_old___"} {
		name = strings.TrimSuffix(name, suffix)
	}
	return name
}

// isSecretKeyFile reports whether path is a key file of the workspace that contains a secret.
func (p *Policy) isSecretKeyFile(path, key string) bool {
	return hasKeyFileName(key) && p.IsWorkspaceFile(path) && p.ContainsSecret != nil && p.ContainsSecret(path)
}

// IsWorkspaceFile reports whether path is in a root or a bound directory, and not in an installed package, whose keys
// are public test data.
func (b *Bounds) IsWorkspaceFile(path string) bool {
	key := b.matchKey(path)
	return (b.anyContains(b.Roots, path) || b.anyContains(b.BoundDirs, path)) && b.trimPackageDir(path, key) == key
}

// CheckOverwrite checks whether a sandboxed command may modify, replace or remove the existing file at path. It
// applies in addition to [Sandbox.CheckWrite].
func (s Sandbox) CheckOverwrite(path string) Decision {
	return fileChecker{s.policy, commandActor}.checkOverwrite(path).withAction("write", path)
}

// checkOverwrite requires the grant for .env files to change a secret that the actor may not read. No diff would
// show its loss, and a change to a key's header would make the rest readable.
func (c fileChecker) checkOverwrite(path string) Decision {
	if !DependsOnContent(path) || !c.IsWorkspaceFile(path) {
		return allow(RuleInBounds, "")
	}
	read, listed := c.checkDenyRead(Read, path)
	if !listed || c.ContainsSecret == nil || !c.ContainsSecret(path) || c.IsStoredInGit != nil && c.IsStoredInGit(path) {
		return allow(RuleInBounds, "")
	}
	return c.checkEnvFileGrant(read.Entry)
}

func (c fileChecker) checkEnvFileGrant(entry string) Decision {
	if c.actor == commandActor {
		return c.checkGrants(RuleEnvFile, entry, Target{Kind: CommandEnvFiles})
	}
	return c.checkGrants(RuleEnvFile, entry, Target{Kind: ToolEnvFiles})
}

// CheckMove checks that renaming the file from to the path to does not let commands read it. A denial of to counts
// only if it is independent of the content that the rename replaces.
func (s Sandbox) CheckMove(from, to string) Decision {
	source := s.CheckRead(from)
	if source.Allowed() {
		return source
	}
	moved := *s.policy
	moved.ContainsSecret = nil
	if moved.IsCommitted != nil {
		moved.IsCommitted = func(path string) bool {
			return s.policy.Exists != nil && s.policy.Exists(path) || s.policy.IsCommitted(path)
		}
	}
	if moved.Sandbox().CheckRead(to).Allowed() {
		return source
	}
	return allow(RuleInBounds, "").withAction("rename", from)
}
