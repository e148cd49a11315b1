package match

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"
)

// A Wildcard is a compiled glob for slash-separated paths. It supports `*`, `?`, `[a-z]` and `**`,
// which matches any number of directories. It backtracks only to the last star, so matching takes
// polynomial time.
type Wildcard struct {
	segments   []segment
	suffix     string // a required suffix of the path
	infix      string // a required substring of the last segment, before suffix
	suffixOnly bool   // suffix alone determines the result, as in **/*.go
}

// A segment is the part of a pattern between two slashes.
type segment struct {
	anyDepth bool
	tokens   []token
	// bracketed matches the segment with its brackets as literal text, as in app/[id]/*.tsx. It is
	// nil unless the pattern is a user's glob and the segment has a character set.
	bracketed []token
}

func (s *segment) match(name string) bool {
	return matchName(s.tokens, name) || s.bracketed != nil && matchName(s.bracketed, name)
}

// A token is a star, a literal or a character set.
type token struct {
	star    bool
	literal string
	ranges  []rune // [lo, hi] pairs
	negated bool
	unit    Unit
}

// A Unit is what `?` and `[...]` match: one byte or one rune.
type Unit bool

// Git's ignore rules match Bytes; user globs match Characters.
const (
	Bytes      Unit = false
	Characters Unit = true
)

func (u Unit) decode(s string) (c rune, size int) {
	if u == Bytes {
		return rune(s[0]), 1
	}
	return utf8.DecodeRuneInString(s)
}

// ParseWildcard compiles a pattern that must match a whole path.
func ParseWildcard(pattern string, unit Unit) (Wildcard, error) {
	var w Wildcard
	for more := true; more; {
		tokens, rest, err := parseSegment(pattern, unit)
		if err != nil {
			return Wildcard{}, err
		}
		source := pattern[:len(pattern)-len(rest)]
		pattern, more = strings.CutPrefix(rest, "/")
		if len(source) >= 2 && strings.Trim(source, "*") == "" {
			w.segments = append(w.segments, segment{anyDepth: true})
			if more {
				continue
			} // A trailing ** requires at least one segment, so it is followed by a star.
		}
		next := segment{tokens: tokens}
		if unit == Characters && strings.Contains(source, "[") && !strings.Contains(source, `\`) {
			next.bracketed, _, _ = parseSegment(strings.ReplaceAll(source, "[", `\[`), unit) // escapes cannot be malformed
		}
		w.segments = append(w.segments, next)
	}
	last := w.segments[len(w.segments)-1].tokens
	if n := len(last) - 1; n >= 0 && last[n].literal != "" {
		w.suffix, last = last[n].literal, last[:n]
	}
	for _, t := range last {
		if len(t.literal) > len(w.infix) {
			w.infix = t.literal
		}
	}
	w.suffixOnly = len(w.segments) == 2 && w.segments[0].anyDepth && len(last) == 1 && last[0].star
	return w, nil
}

// FoldCase adapts w to paths that were passed through [LowerASCII]. As in Git's wildmatch, a range
// or class also matches the lower-case forms of its letters, and a single member of a set does not.
func (w *Wildcard) FoldCase() {
	w.suffix, w.infix = LowerASCII(w.suffix), LowerASCII(w.infix)
	for _, s := range w.segments {
		for i := range s.tokens {
			t := &s.tokens[i]
			t.literal = LowerASCII(t.literal)
			for pair := range slices.Chunk(t.ranges, 2) {
				if low, high := max(pair[0], 'A'), min(pair[1], 'Z'); pair[0] < pair[1] && low <= high {
					t.ranges = append(t.ranges, low+'a'-'A', high+'a'-'A')
				}
			}
		}
	}
}

// LowerASCII converts only ASCII letters to lower case, as Git does.
func LowerASCII(s string) string {
	lower := []byte(s)
	for i, c := range lower {
		if 'A' <= c && c <= 'Z' {
			lower[i] = c + 'a' - 'A'
		}
	}
	return string(lower)
}

func parseSegment(s string, unit Unit) (tokens []token, rest string, err error) {
	for s != "" && s[0] != '/' {
		var next token
		switch s[0] {
		case '*':
			next, s = token{star: true}, strings.TrimLeft(s, "*")
		case '?':
			next, s = token{negated: true, unit: unit}, s[1:]
		case '[':
			next, s, err = parseSet(s[1:], unit)
		default:
			next.literal, s, err = parseLiteral(s)
		}
		if err != nil {
			return nil, "", err
		}
		if next.star || next.negated || next.ranges != nil || next.literal != "" {
			tokens = append(tokens, next)
		}
	}
	return tokens, s, nil
}

func parseLiteral(s string) (literal, rest string, err error) {
	var text strings.Builder
	for s != "" && !strings.ContainsAny(s[:1], "*?[/") {
		if s[0] == '\\' {
			s = s[1:]
			if s == "" {
				return "", "", errors.New("the pattern ends with a backslash")
			} else if s[0] == '/' {
				break
			}
		}
		text.WriteByte(s[0])
		s = s[1:]
	}
	return text.String(), s, nil
}

// parseSet parses a character set. s starts after the opening bracket.
func parseSet(s string, unit Unit) (set token, rest string, err error) {
	set.unit = unit
	if s != "" && (s[0] == '!' || s[0] == '^') {
		set.negated, s = true, s[1:]
	}
	canExtend := false // the previous member was a single character, so a dash can form a range
	for first := true; s != ""; first = false {
		if s[0] == ']' && !first {
			return set, s[1:], nil
		}
		if head, after, closed := strings.Cut(s, "]"); closed && len(head) > 2 && head[:2] == "[:" && head[len(head)-1] == ':' {
			bounds := getPOSIXClassBounds(head[2 : len(head)-1])
			if bounds == "" {
				return set, "", fmt.Errorf("%s] is not a character class", head)
			}
			set.ranges = append(set.ranges, []rune(bounds)...)
			s = after
			canExtend = false
			continue
		}
		extends := canExtend && len(s) > 1 && s[0] == '-' && s[1] != ']'
		if extends {
			s = s[1:]
		}
		if len(s) > 1 && s[0] == '\\' {
			s = s[1:]
		}
		c, size := unit.decode(s)
		s, canExtend = s[size:], !extends
		if extends {
			set.ranges = append(set.ranges, set.ranges[len(set.ranges)-1], c)
		} else {
			set.ranges = append(set.ranges, c, c)
		}
	}
	return set, "", errors.New("a [ is not closed")
}

// getPOSIXClassBounds returns the [lo, hi] pairs of a POSIX character class, or "" if name is unknown.
func getPOSIXClassBounds(name string) string {
	return map[string]string{
		"alnum": "09AZaz", "alpha": "AZaz", "blank": "  \t\t", "cntrl": "\x00\x1f\x7f\x7f",
		"digit": "09", "graph": "!~", "lower": "az", "print": " ~",
		"punct": "!/:@[`{~", "space": "  \t\n\r\r", "upper": "AZ", "xdigit": "09AFaf",
	}[name]
}

// Match reports whether the whole of path matches.
func (w *Wildcard) Match(path string) bool {
	// Most paths differ from suffix in their last byte.
	if n := len(w.suffix); n > 0 && (len(path) < n || path[len(path)-1] != w.suffix[n-1] || path[len(path)-n:] != w.suffix) {
		return false
	}
	return w.suffixOnly || strings.Contains(path, w.infix) && matchSegments(w.segments, path)
}

func matchSegments(segments []segment, path string) bool {
	var retry []segment // the segments after the last **
	var retryPath string
	for {
		if segments[0].anyDepth {
			segments = segments[1:]
			if len(segments) == 1 {
				return segments[0].match(path[strings.LastIndexByte(path, '/')+1:])
			}
			retry, retryPath = segments, path
			continue
		}
		name, rest, hasMore := strings.Cut(path, "/")
		if hasMore == (len(segments) > 1) && segments[0].match(name) {
			if !hasMore {
				return true
			}
			segments, path = segments[1:], rest
			continue
		}
		if _, retryPath, hasMore = strings.Cut(retryPath, "/"); !hasMore {
			return false
		}
		segments, path = retry, retryPath
	}
}

func matchName(tokens []token, name string) bool {
	var retry []token // the tokens after the last star
	var retryName string
	for len(tokens) > 0 || name != "" {
		if len(tokens) > 0 && tokens[0].star {
			tokens = tokens[1:]
			if len(tokens) == 0 || len(tokens) == 1 && tokens[0].literal != "" {
				return len(tokens) == 0 || strings.HasSuffix(name, tokens[0].literal)
			}
			retry, retryName = tokens, name
		}
		if len(tokens) > 0 {
			if size := tokens[0].consume(name); size > 0 {
				tokens, name = tokens[1:], name[size:]
				continue
			}
		}
		if retryName == "" {
			return false
		}
		_, size := retry[0].unit.decode(retryName)
		skip := strings.Index(retryName[size:], retry[0].literal)
		if skip < 0 {
			return false
		}
		retryName = retryName[size+skip:]
		tokens, name = retry, retryName
	}
	return true
}

// consume returns how many bytes at the start of name the token matches.
func (t *token) consume(name string) int {
	if name == "" || !strings.HasPrefix(name, t.literal) {
		return 0
	}
	if t.literal != "" {
		return len(t.literal)
	}
	c, size := t.unit.decode(name)
	if isInRanges(t.ranges, c) == t.negated {
		return 0
	}
	return size
}

func isInRanges(bounds []rune, c rune) bool {
	for pair := range slices.Chunk(bounds, 2) {
		if pair[0] <= c && c <= pair[1] {
			return true
		}
	}
	return false
}
