package match

import (
	"regexp/syntax"
	"slices"
	"strings"
	"unicode"
)

// NamesLineBreak reports whether the regular expression source explicitly matches LF: as a literal,
// as a listed class member, or as (?s:.). A class such as \s or [^,] does not count.
func NamesLineBreak(source string) bool {
	// Parsing merges classes, so each explicit LF becomes a rune that no shorthand class lists.
	const sentinel = '\U0010FFF0'
	substituted := strings.NewReplacer(`\\`, `\\`, `\n`, string(sentinel), "\n", string(sentinel)).Replace(source)
	hasNode := func(source string, predicate func(*syntax.Regexp) bool) bool {
		parsed, err := syntax.Parse(source, syntax.Perl)
		return err == nil && containsNode(parsed, predicate)
	}
	return hasNode(source, literalContains('\n')) || hasNode(source, isAnyCharacter) || hasNode(substituted, func(re *syntax.Regexp) bool {
		return re.Op == syntax.OpCharClass && isInRanges(re.Rune, sentinel) && !isInRanges(re.Rune, sentinel+1)
	})
}

func isAnyCharacter(re *syntax.Regexp) bool {
	return re.Op == syntax.OpAnyChar || re.Op == syntax.OpCharClass && slices.Equal(re.Rune, []rune{0, unicode.MaxRune})
}
