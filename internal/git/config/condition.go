package config

import (
	"path/filepath"
	"slices"
	"strings"

	"belay/internal/match"
)

// LoadForRepository is [Load] that also expands each [includeIf] whose condition is true for the
// repository at gitDir, as specified under "Conditional includes" in git-config(1).
// Outside a repository, gitDir is empty.
func LoadForRepository(paths []string, home, gitDir string, readFile func(path string) []byte) []Setting {
	settings, _ := load(paths, home, readFile, func(condition, file string) bool {
		keyword, pattern, _ := strings.Cut(condition, ":")
		if gitDir == "" {
			return false
		}
		switch keyword {
		case "gitdir", "gitdir/i":
			return matchGitDir(pattern, home, file, gitDir, keyword == "gitdir/i")
		case "onbranch":
			branch, isBranch := strings.CutPrefix(strings.TrimSpace(string(readFile(filepath.Join(gitDir, "HEAD")))), "ref: refs/heads/")
			return isBranch && matchPattern(appendRecursiveGlob(pattern), branch, false)
		case "hasconfig":
			pattern, isURL := strings.CutPrefix(pattern, "remote.*.url:")
			return isURL && slices.ContainsFunc(Load(paths, home, readFile), func(s Setting) bool {
				return s.Section == "remote" && s.Key == "url" && matchPattern(pattern, s.Value, false)
			})
		}
		return false
	})
	return settings
}

// matchGitDir evaluates a gitdir pattern in the configuration file at file.
func matchGitDir(pattern, home, file, gitDir string, foldCase bool) bool {
	pattern = appendRecursiveGlob(pattern)
	switch {
	case strings.HasPrefix(pattern, "~/"):
		pattern = resolveDir(home) + pattern[1:]
	case strings.HasPrefix(pattern, "./"):
		pattern = resolveDir(filepath.Dir(file)) + pattern[1:]
	case !filepath.IsAbs(pattern):
		pattern = "**/" + pattern
	}
	return matchPattern(pattern, filepath.ToSlash(gitDir), foldCase)
}

// resolveDir returns the real path of dir with forward slashes, because gitDir is a real path.
func resolveDir(dir string) string {
	if resolved, err := filepath.EvalSymlinks(dir); err == nil {
		dir = resolved
	}
	return filepath.ToSlash(dir)
}

func appendRecursiveGlob(pattern string) string {
	if strings.HasSuffix(pattern, "/") {
		return pattern + "**"
	}
	return pattern
}

func matchPattern(pattern, subject string, foldCase bool) bool {
	wildcard, err := match.ParseWildcard(pattern, match.Bytes)
	if foldCase {
		wildcard.FoldCase()
		subject = match.LowerASCII(subject)
	}
	return err == nil && wildcard.Match(subject)
}
