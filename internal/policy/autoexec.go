package policy

import (
	"slices"
	"strings"
)

// gitHooksEntry is the Decision.Entry of a path in a git dir's hooks directory.
const gitHooksEntry = ".git/hooks"

// InGitDir reports whether path is a .git entry or is inside a git dir.
func (b *Bounds) InGitDir(path string) bool {
	_, ok := b.cutGitDir(path, b.matchKey(path))
	return ok
}

// cutGitDir returns the suffix of key after the innermost git dir that contains it.
func (b *Bounds) cutGitDir(path, key string) (rest string, ok bool) {
	if strings.HasSuffix(key, "/.git") {
		return "", true
	}
	if strings.Contains(key, "/.git/") { // much faster than LastIndex
		return key[strings.LastIndex(key, "/.git/")+len("/.git"):], true
	}
	for _, dir := range b.GitDirs {
		if b.Contains(dir, path) {
			return key[len(b.matchKey(dir)):], true
		}
	}
	return "", false
}

// matchAutoExec returns the entry that marks path as auto-executed, which means
// that a program outside the sandbox may run it later.
func (b *Bounds) matchAutoExec(actor actorKind, path, key string) (entry string, ok bool) {
	if b.Lists.AutoExecExcept.matchesAny(key) {
		return "", false
	}
	trimmed := b.trimPackageDir(path, key)
	if rest, inside := b.cutGitDir(path, trimmed); inside {
		// Lists.AutoExec does not apply here: a branch may have any name.
		return matchGitAutoExec(rest)
	}
	if actor == fileToolActor && trimmed == key && b.completesRepository(path) {
		return bareRepositoryEntry, true
	}
	if entry, ok = b.Lists.AutoExec.match(trimmed); !ok {
		return "", false
	}
	if vendorDir := b.cutVendorDir(path, key); vendorDir != "" && b.isProjectConfigBelow(vendorDir, key) {
		return "", false
	}
	return entry, true
}

// cutVendorDir truncates key at the first directory of vendored dependencies below the workspace.
// It returns "" if there is none.
func (b *Bounds) cutVendorDir(path, key string) string {
	end := b.getRootKeyLength(path, key)
	for part := range strings.SplitAfterSeq(key[end:], "/") {
		end += len(part)
		switch part {
		case "vendor/", "third_party/", "third-party/", "bower_components/", "Pods/", "pods/", ".terraform/", "_deps/":
			return key[:end-1]
		}
	}
	return ""
}

// IsProjectConfigBelow reports whether the auto-executed path is loaded only by a program that the
// user starts in dir or beneath it.
func (b *Bounds) IsProjectConfigBelow(dir, path string) bool {
	return !b.InGitDir(path) && b.isProjectConfigBelow(b.matchKey(dir), b.matchKey(path))
}

func (b *Bounds) isProjectConfigBelow(dirKey, key string) bool {
	return !slices.ContainsFunc(b.Lists.AutoExec, func(p Pattern) bool { return p.matches(dirKey) || !p.isProjectConfig && p.matches(key) })
}

// getRootKeyLength returns the length of the prefix of key that is a root or a bound directory, or
// the length of key if path is in neither.
func (b *Bounds) getRootKeyLength(path, key string) int {
	length := len(key)
	for _, roots := range [...][]string{b.Roots, b.BoundDirs} {
		for _, root := range roots {
			if b.Contains(root, path) {
				length = len(b.matchKey(root))
			}
		}
	}
	return length
}

// IsAutoExecParent reports whether path is a parent in an auto-executed pattern, as
// .vscode is in .vscode/tasks.json, or an ancestor of the control plane. A symlink
// at path would redirect the protected file.
func (b *Bounds) IsAutoExecParent(path string) bool {
	if b.Contains(b.TempDir, path) || b.Contains(b.CacheDir, path) {
		return false
	}
	key := b.matchKey(path)
	return b.Lists.ControlPlane.hasPatternBelow(key) || b.trimPackageDir(path, key) == key && b.Lists.AutoExec.hasPatternBelow(key)
}

// trimPackageDir truncates key at a directory of installed packages, whose content
// is exempt from Lists.AutoExec. It ignores such a directory above the workspace.
func (b *Bounds) trimPackageDir(path, key string) string {
	start := b.getRootKeyLength(path, key)
	if b.anyContains(b.GitDirs, path) {
		return key
	}
	for part := range strings.SplitAfterSeq(key[start:], "/") {
		start += len(part)
		switch part {
		case ".git/":
			return key
		case "node_modules/", "site-packages/", ".venv/", "venv/":
			return key[:start-1]
		}
	}
	return key
}

// matchGitAutoExec is matchAutoExec for the suffix of a key after its git dir.
func matchGitAutoExec(rest string) (entry string, ok bool) {
	if rest == "" {
		return ".git", true
	}
	parts := strings.Split(rest[1:], "/")
	// The git dirs of submodules and worktrees are nested under names that may
	// contain slashes, so an entry matches at any depth there.
	if parts[0] != "modules" && parts[0] != "worktrees" {
		return matchGitEntry(parts)
	}
	for i := 2; i < len(parts); i++ {
		if entry, ok := matchGitEntry(parts[i:]); ok {
			return entry, true
		}
	}
	return "", false
}

func matchGitEntry(parts []string) (entry string, ok bool) {
	switch name := parts[0]; name {
	case "hooks":
		return gitHooksEntry, true
	case "config", "config.worktree", "commondir":
		return ".git/" + name, len(parts) == 1
	}
	return "", false
}
