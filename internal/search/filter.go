package search

import (
	"path/filepath"
	"strings"

	"belay/api"
	"belay/internal/match"
	"belay/internal/pathutil"
	"belay/internal/policy"
)

const (
	maxGlobBytes = 4096
	maxGlobs     = 4096 // after braces are expanded
)

// A filter is a compiled list of globs. It matches paths relative to the search directory.
type filter struct {
	includes, excludes []match.Wildcard
	// literalPaths are the literal prefixes of includes. They are searched even if ignored.
	literalPaths []literalPath
	// baseDir is a directory that contains every matching path.
	baseDir string
}

type literalPath struct {
	path   string
	isFile bool
}

func newFilter(globs []string, dir string) (*filter, error) {
	f := new(filter)
	for _, glob := range globs {
		if len(glob) > maxGlobBytes || len(f.includes)+len(f.excludes) > maxGlobs {
			return nil, api.Errorf(api.QuotaExceeded, "the globs exceed the limit of %d bytes each or %d patterns after brace expansion", maxGlobBytes, maxGlobs)
		}
		body, isExclude := strings.CutPrefix(glob, "!")
		// The dir prefix is literal, even if it contains glob metacharacters.
		if rest, ok := strings.CutPrefix(body, filepath.ToSlash(dir)+"/"); ok {
			body = "./" + rest
		}
		patterns, err := match.ExpandBraces(body)
		for i := 0; err == nil && i < len(patterns); i++ {
			var pattern string
			if pattern, err = makeRelative(dir, patterns[i]); err != nil {
				return nil, err
			}
			err = f.addPattern(pattern, isExclude)
		}
		if err != nil {
			return nil, api.Errorf(api.InvalidArgument, "the glob %q is malformed: %v", glob, err).
				Next(`Correct it, or put \ before a metacharacter to match it literally.`)
		}
	}
	return f, nil
}

// makeRelative rewrites a pattern that is absolute or starts with ../ to start with ./ at dir.
func makeRelative(dir, pattern string) (string, error) {
	if !filepath.IsAbs(pattern) && !strings.HasPrefix(pattern, "../") {
		return pattern, nil
	}
	end := strings.LastIndexByte(pattern[:strings.IndexAny(pattern+"*", "*?[")], '/') + 1
	start, rest := pattern[:end], pattern[end:]
	if !filepath.IsAbs(start) {
		start = filepath.Join(dir, start)
	}
	if resolved, err := policy.RealPath(start); err == nil {
		if path, err := filepath.Rel(dir, resolved); err == nil && filepath.IsLocal(path) {
			return "./" + filepath.ToSlash(path) + "/" + rest, nil
		}
	}
	return "", api.Errorf(api.InvalidArgument, "the glob %q starts outside %s, which is being searched", pattern, dir).
		Next("Call again with path %q and the glob %q, or with a relative glob.", pattern[:end], "./"+rest)
}

func (f *filter) addPattern(pattern string, isExclude bool) error {
	anyDepth := !strings.Contains(strings.TrimSuffix(pattern, "/"), "/")
	var names []string
	for name := range strings.SplitSeq(pattern, "/") {
		if name != "" && name != "." {
			names = append(names, name)
		}
	}
	if strings.HasSuffix(pattern, "/") {
		names = append(names, "**")
	}
	pattern = strings.Join(names, "/")
	wildcard, err := match.ParseWildcard(pattern, match.Characters)
	if err != nil {
		return err
	}
	prefix, complete := wildcard.LiteralPrefix()
	if anyDepth {
		pattern = "**/" + pattern
		wildcard, _ = match.ParseWildcard(pattern, match.Characters) // cannot fail: the pattern parsed above
	}
	if isExclude {
		descendants, _ := match.ParseWildcard(pattern+"/**", match.Characters) // cannot fail either
		f.excludes = append(f.excludes, wildcard, descendants)
		return nil
	}
	if prefix != "" {
		f.literalPaths = append(f.literalPaths, literalPath{prefix, complete})
	}
	if anyDepth {
		prefix = ""
	} else if complete {
		prefix = getParentDir(prefix)
	}
	if len(f.includes) == 0 {
		f.baseDir = prefix
	}
	for f.baseDir != "" && !pathutil.Within(prefix, f.baseDir) {
		f.baseDir = getParentDir(f.baseDir)
	}
	f.includes = append(f.includes, wildcard)
	return nil
}

func getParentDir(path string) string { return path[:max(strings.LastIndexByte(path, '/'), 0)] }

func (f *filter) matches(path string) bool {
	return (len(f.includes) == 0 || matchesAny(f.includes, path)) && !matchesAny(f.excludes, path)
}

// mayMatchUnder reports whether dir can contain a matching path.
func (f *filter) mayMatchUnder(dir string) bool { return !matchesAny(f.excludes, dir+"/\x00") }

func matchesAny(wildcards []match.Wildcard, path string) bool {
	for i := range wildcards {
		if wildcards[i].Match(path) {
			return true
		}
	}
	return false
}
