package policy

import (
	"path"
	"path/filepath"
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"
)

// Pattern is one entry of a list. It matches a path and its descendants.
type Pattern struct {
	// Text is the entry as it was written, for messages.
	Text string
	// Base is the absolute literal prefix. If it is empty, Components match at any depth.
	Base string
	// Components follow Base, in path.Match syntax; ** matches any number of
	// components. If there are none, the pattern is the literal path Base.
	Components []string

	key           string   // Base as a match key
	keyComponents []string // Components as match keys
	// requiredSubstring is a substring of every match. The sandbox checks each file that a
	// command opens, and one substring search eliminates most patterns.
	requiredSubstring string
	// isProjectConfig marks a file that its program loads only from a directory that the user opens.
	isProjectConfig bool
}

// Patterns is a list that matches a path if any of its elements does.
type Patterns []Pattern

func newPattern(text, base string, components []string, foldCase bool) Pattern {
	p := Pattern{Text: text, Base: base, Components: components, key: filepath.ToSlash(base), keyComponents: components}
	if foldCase {
		p.key, p.keyComponents = foldName(p.key), make([]string, len(components))
		for i, part := range components {
			p.keyComponents[i] = foldName(part)
		}
	}
	p.key = strings.TrimSuffix(p.key, "/")
	for _, part := range p.keyComponents {
		for literal := range strings.SplitSeq(part, "*") {
			if len(literal) > len(p.requiredSubstring) && !strings.ContainsAny(part, `?[\`) {
				p.requiredSubstring = literal
			}
		}
	}
	return p
}

// foldName applies case folding and, as macOS does, Unicode normalization. Mapping
// to upper case first also folds the long s and the Kelvin sign.
func foldName(text string) string {
	return strings.Map(func(r rune) rune { return unicode.ToLower(unicode.ToUpper(r)) }, norm.NFC.String(text))
}

func (list Patterns) match(key string) (entry string, ok bool) {
	for i := range list {
		// Comparing the last byte of the prefix avoids most calls to matches.
		if n := len(list[i].key); n <= len(key) && (n == 0 || key[n-1] == list[i].key[n-1]) && list[i].matches(key) {
			return list[i].Text, true
		}
	}
	return "", false
}

func (list Patterns) matchesAny(key string) bool {
	_, ok := list.match(key)
	return ok
}

// hasPatternBelow reports whether the directory at key is an ancestor in a pattern.
func (list Patterns) hasPatternBelow(key string) bool {
	for _, p := range list {
		if p.Base != "" && strings.HasPrefix(p.key+"/", strings.TrimSuffix(key, "/")+"/") {
			return true
		}
		components := p.keyComponents
		for n := 1; n < len(components); n++ {
			p.keyComponents, p.requiredSubstring = components[:n], ""
			// The directory itself must match, not one of its ancestors.
			if p.matches(key) && matchName(components[n-1], path.Base(key)) {
				return true
			}
		}
	}
	return false
}

func (p *Pattern) matches(key string) bool {
	if p.Base == "" {
		return strings.Contains(key, p.requiredSubstring) && matchAtAnyDepth(p.keyComponents, key)
	}
	suffix, ok := strings.CutPrefix(key, p.key)
	return ok && (suffix == "" || suffix[0] == '/') && matchPrefix(p.keyComponents, strings.TrimPrefix(suffix, "/"))
}

// matchPrefix reports whether the first components of key match parts.
func matchPrefix(parts []string, key string) bool {
	for i, part := range parts {
		if part == "**" {
			return matchAtAnyDepth(parts[i+1:], key)
		}
		var name string
		name, key, _ = strings.Cut(key, "/")
		if name == "" || !matchName(part, name) {
			return false
		}
	}
	return true
}

// matchAtAnyDepth is matchPrefix after any number of leading components.
func matchAtAnyDepth(parts []string, key string) bool {
	for more := true; more; _, key, more = strings.Cut(key, "/") {
		if matchPrefix(parts, key) {
			return true
		}
	}
	return false
}

func matchName(pattern, name string) bool {
	ok, _ := path.Match(pattern, name) // config has checked the syntax
	return ok
}
