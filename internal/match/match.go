// Package match finds the lines that match a regular expression and the paths that match a glob.
//
// Invariant: a line matches if and only if package regexp matches it without its line ending. The
// rest is optimization, as in ripgrep: the planner extracts the byte sequences that every match
// requires, a SIMD prefilter finds candidate lines, and a lazy DFA verifies them.
package match

import (
	"bytes"
	"errors"
	"regexp"
	"regexp/syntax"
	"slices"
	"sync"
	"unicode"
	"unicode/utf8"

	"belay/internal/match/probe"
)

// ErrLineBreak is returned for a pattern with a literal LF unless Options.Multiline is set.
var ErrLineBreak = errors.New("the pattern contains a line break, and lines are matched one at a time")

// Options controls how Compile interprets a pattern.
type Options struct {
	Literal    bool // the pattern is a fixed string
	IgnoreCase bool
	Word       bool // no letter, digit, mark or underscore may be adjacent to a match
	Multiline  bool // a match may span lines; CRLF is then matched as LF
}

// A Pattern is a compiled regular expression. It is safe for concurrent use.
type Pattern struct {
	spansLines   bool // matching requires the whole text
	hasLiteralCR bool // a CR is matched as content, not as part of a line ending
	word         bool

	lineRegexp    func() *regexp.Regexp // matches one line, including word boundaries
	baseRegexp    func() *regexp.Regexp // the pattern without word boundaries
	alphabet      *alphabet             // nil if the pattern cannot use a DFA
	clauses       []Clause
	prefilter     *probe.Finder // nil if no required bytes are selective enough
	literal       []byte        // non-nil if the pattern is exactly this string
	lookbackLines int           // how many non-blank lines before a candidate a match may start
	literalOffset int           // the offset within literal at which prefilter reports a candidate
}

const nonWordClass = `[^\pL\pM\pN_]`

// Compile parses a pattern in the syntax of package regexp.
func Compile(source string, options Options) (*Pattern, error) {
	if options.Literal {
		source = regexp.QuoteMeta(source)
	}
	flags := syntax.Perl &^ syntax.OneLine
	prefix := "(?m)"
	if options.IgnoreCase {
		flags, prefix = flags|syntax.FoldCase, "(?mi)"
	}
	parsed, err := syntax.Parse(source, flags)
	if err != nil {
		return nil, err
	}
	if !options.Multiline && containsNode(parsed, literalContains('\n')) {
		return nil, ErrLineBreak
	}
	anchored := containsNode(parsed, func(re *syntax.Regexp) bool { return re.Op == syntax.OpBeginText || re.Op == syntax.OpEndText })
	p := &Pattern{
		spansLines:   options.Multiline && (anchored || containsNode(parsed, canMatchNewline)),
		hasLiteralCR: containsNode(parsed, literalContains('\r')),
		word:         options.Word,
		baseRegexp:   sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(prefix + source) }), // cannot panic: source parsed above
	}
	p.lineRegexp = p.baseRegexp
	lineSyntax := parsed
	if p.word && !p.spansLines {
		bounded := `(?:^|` + nonWordClass + `)(` + parsed.String() + `)(?:$|` + nonWordClass + `)`
		if lineSyntax, err = syntax.Parse(bounded, syntax.Perl); err != nil {
			return nil, err
		}
		p.lineRegexp = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(bounded) })
	}
	program, err := syntax.Compile(lineSyntax.Simplify())
	if err != nil {
		return nil, err
	}
	if !p.spansLines || !anchored {
		p.alphabet = newAlphabet(program)
	}
	p.buildPrefilter(parsed.Simplify())
	return p, nil
}

func containsNode(re *syntax.Regexp, predicate func(*syntax.Regexp) bool) bool {
	return predicate(re) || slices.ContainsFunc(re.Sub, func(sub *syntax.Regexp) bool { return containsNode(sub, predicate) })
}

func literalContains(r rune) func(*syntax.Regexp) bool {
	return func(re *syntax.Regexp) bool { return re.Op == syntax.OpLiteral && slices.Contains(re.Rune, r) }
}

func canMatchNewline(re *syntax.Regexp) bool {
	return literalContains('\n')(re) || re.Op == syntax.OpAnyChar || re.Op == syntax.OpCharClass && isInRanges(re.Rune, '\n')
}

// SpansLines reports whether a match can depend on several lines, so a Scanner needs whole files.
func (p *Pattern) SpansLines() bool { return p.spansLines }

// Clauses returns conditions that every matching line satisfies, the most selective first. If
// SpansLines is true, each may be satisfied by a different line.
func (p *Pattern) Clauses() []Clause { return p.clauses }

// Locate returns the offset of the first match in line, or 0 if line alone does not match.
func (p *Pattern) Locate(line []byte) int {
	if p.literal != nil {
		return max(bytes.Index(line, p.literal), 0)
	}
	span := p.lineRegexp().FindSubmatchIndex(line)
	if span == nil {
		return 0
	}
	if p.word && !p.spansLines {
		return span[2]
	}
	return span[0]
}

// FindSpans returns the bounds of the matches in text. With Word, it omits those that are adjacent to a
// word character.
func (p *Pattern) FindSpans(text []byte) [][]int {
	return slices.DeleteFunc(p.baseRegexp().FindAllIndex(text, -1), func(span []int) bool {
		before, _ := utf8.DecodeLastRune(text[:span[0]])
		after, _ := utf8.DecodeRune(text[span[1]:])
		return p.word && (isWord(before) || isWord(after))
	})
}

func isWord(r rune) bool { return r == '_' || unicode.In(r, unicode.L, unicode.M, unicode.N) }
