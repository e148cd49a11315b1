package match

import (
	"bytes"
	"iter"
	"regexp"
	"regexp/syntax"
	"unicode/utf8"
)

// A Capturer finds the bounds of matches and capture groups. It is not safe for concurrent use.
type Capturer struct {
	*Scanner

	// captureRegexp is the pattern, followed with Word by an empty group and a non-word character.
	// That makes regexp try other alternatives when one ends inside a word.
	captureRegexp *regexp.Regexp
}

// NewCapturer returns a capturer for the pattern.
func (p *Pattern) NewCapturer() (*Capturer, error) {
	c := &Capturer{p.NewScanner(), p.baseRegexp()}
	if !p.word {
		return c, nil
	}
	parsed, err := syntax.Parse(c.captureRegexp.String(), syntax.Perl)
	if err == nil {
		c.captureRegexp, err = regexp.Compile(`(?:` + parsed.String() + `)()(?:$|` + nonWordClass + `)`)
	}
	return c, err
}

// Regexp returns the compiled pattern, for SubexpNames and Expand.
func (p *Pattern) Regexp() *regexp.Regexp { return p.baseRegexp() }

// HasLiteralCR reports whether the pattern contains a literal CR. If not, callers must convert CRLF
// to LF in the text that they pass to a Capturer.
func (p *Pattern) HasLiteralCR() bool { return p.hasLiteralCR }

// All yields the matches in text in the format of FindSubmatchIndex. To bound memory, it yields nil
// and stops if one line has limit candidates.
func (c *Capturer) All(text []byte, limit int) iter.Seq[[]int] {
	return func(yield func([]int) bool) {
		if c.spansLines {
			c.yieldMatches(text, 0, limit, yield)
			return
		}
		for start := range c.Lines(text) {
			if !c.yieldMatches(bytes.TrimSuffix(text[start:FindLineEnd(text, start)], newline), start, limit, yield) {
				return
			}
		}
	}
}

// yieldMatches yields the matches in part, adding offset to their bounds.
func (c *Capturer) yieldMatches(part []byte, offset, limit int, yield func([]int) bool) bool {
	candidates := c.captureRegexp.FindAllSubmatchIndex(part, limit)
	if len(candidates) == limit {
		yield(nil)
		return false
	}
	for _, bounds := range candidates {
		if c.word {
			if before, _ := utf8.DecodeLastRune(part[:bounds[0]]); isWord(before) {
				continue
			}
			bounds[1], bounds = bounds[len(bounds)-1], bounds[:len(bounds)-2]
		}
		for i, bound := range bounds {
			if bound >= 0 {
				bounds[i] += offset
			}
		}
		if !yield(bounds) {
			return false
		}
	}
	return true
}
