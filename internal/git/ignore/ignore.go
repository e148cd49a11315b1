// Package ignore evaluates Git's ignore rules, as specified by gitignore(5).
//
// Paths are slash-separated and relative to the root of the caller's directory
// tree, which may be above or below the top level of a worktree.
package ignore

import (
	"slices"
	"strings"

	"belay/internal/match"
)

const (
	// FileName is the name of a per-directory ignore file.
	FileName = ".gitignore"
	// MaxFileBytes is Git's limit on the size of an ignore file.
	MaxFileBytes = 100 << 20
)

// A pattern is one line of an ignore file.
type pattern struct {
	wildcard match.Wildcard
	negated  bool
	dirOnly  bool
	anchored bool // contains a slash, so it matches the relative path instead of the base name
}

// parsePatterns parses an ignore file. Like Git, it skips malformed lines.
func parsePatterns(text string, foldCase bool) []pattern {
	text = strings.TrimPrefix(text, "\ufeff")
	var patterns []pattern
	for line := range strings.SplitSeq(text, "\n") {
		line = trimSpaces(strings.TrimSuffix(line, "\r"))
		if line == "" || line[0] == '#' {
			continue
		}
		var p pattern
		line, p.negated = strings.CutPrefix(line, "!")
		line, p.dirOnly = strings.CutSuffix(line, "/")
		p.anchored = strings.Contains(line, "/")
		var err error
		if p.wildcard, err = match.ParseWildcard(strings.TrimPrefix(line, "/"), match.Bytes); err == nil {
			if foldCase {
				p.wildcard.FoldCase()
			}
			patterns = append(patterns, p)
		}
	}
	return patterns
}

// trimSpaces removes trailing spaces, except one that is escaped with a backslash.
func trimSpaces(line string) string {
	trimmed := strings.TrimRight(line, " ")
	backslashCount := len(trimmed) - len(strings.TrimRight(trimmed, `\`))
	return line[:min(len(line), len(trimmed)+backslashCount%2)]
}

// A File is the content of an ignore file, with its parsed patterns cached.
// Replace the whole value to change Text.
type File struct {
	Text     string
	patterns []pattern
	foldCase bool // the mode in which patterns was parsed
}

// Rules is an immutable linked list of ignore files, in descending precedence.
type Rules struct {
	patterns   []pattern
	dir        string // the directory to which patterns applies
	prefix     string // for a file above the root, the path from its directory to dir, with a trailing slash
	next       *Rules
	repository *Repository
}

// Repository returns the repository to which r belongs.
func (r *Rules) Repository() *Repository { return r.repository }

// Extend returns r with the ignore file of dir added at the highest precedence.
func (r *Rules) Extend(file *File, dir string) *Rules {
	if foldCase := r.repository.foldCase; file.patterns == nil || file.foldCase != foldCase {
		file.patterns, file.foldCase = parsePatterns(file.Text, foldCase), foldCase
	}
	return r.prepend(file.patterns, "", dir)
}

func (r *Rules) prepend(patterns []pattern, prefix, dir string) *Rules {
	if len(patterns) == 0 {
		return r
	}
	return &Rules{patterns, dir, prefix, r, r.repository}
}

// A Result is the effect of the highest-precedence pattern that matches a path.
type Result int

// The results of [Rules.Match].
const (
	NoMatch Result = iota
	Excluded
	Included // by a negated pattern
)

// Match evaluates the rules for path alone, regardless of its parent directories.
func (r *Rules) Match(path string, isDir bool) Result {
	for ; r != nil; r = r.next {
		if p := r.findPattern(path, isDir); p != nil && p.negated {
			return Included
		} else if p != nil {
			return Excluded
		}
	}
	return NoMatch
}

// findPattern returns the last pattern in r.patterns that matches path, or nil.
func (r *Rules) findPattern(path string, isDir bool) *pattern {
	if len(r.patterns) == 0 {
		return nil
	}
	path = r.prefix + strings.TrimPrefix(path[len(r.dir):], "/")
	if r.repository.foldCase {
		path = match.LowerASCII(path)
	}
	name := path[strings.LastIndexByte(path, '/')+1:]
	for i := range slices.Backward(r.patterns) {
		p, subject := &r.patterns[i], name
		if p.anchored {
			subject = path
		}
		if (isDir || !p.dirOnly) && p.wildcard.Match(subject) {
			return p
		}
	}
	return nil
}

// ExcludesContents reports whether a pattern specific to dir, such as "gen/*",
// excludes a file of any name in dir.
func (r *Rules) ExcludesContents(dir string) bool {
	anyFile := dir + "/\x00"
	for ; r != nil; r = r.next {
		if p := r.findPattern(anyFile, false); p != nil {
			return !p.negated && (p.anchored || r.dir == dir)
		}
	}
	return false
}
