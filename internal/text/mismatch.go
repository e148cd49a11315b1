package text

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

// ExplainMismatch returns a message that shows the lines of text most similar to expected and how
// they differ. The approximate match is only for diagnostics and is never used to edit.
func ExplainMismatch(text []byte, expected string) string {
	if len(text) == 0 {
		return "The file is empty."
	}
	expected = strings.ReplaceAll(expected, "\r\n", "\n")
	normalized, normalizedExpected := normalizeLoosely(text), normalizeLoosely([]byte(expected))
	expectedLines := strings.Split(expected, "\n")
	count := CountLines([]byte(expected))
	if offset := bytes.Index(normalized, normalizedExpected); offset >= 0 && len(bytes.TrimSpace(normalizedExpected)) > 0 {
		first := findLineNumber(normalized, offset)
		lines := extractLines(text, first, count)
		difference, inWhitespace := describeDifference(strings.Join(lines, "\n")+"\n", expected)
		snippet := excerpt{first, lines, expectedLines}
		if count > 1 && !inWhitespace {
			return difference + ":" + snippet.formatRows(inWhitespace) + snippet.describeFirstDifference()
		}
		return difference + ":" + snippet.formatRows(inWhitespace)
	}

	first, found := findMostSimilar(normalized, normalizedExpected)
	hint := ""
	if hasLineNumbers(expected) {
		hint = `The "N | " before each line that read shows is not part of the file. `
	}
	if !found {
		return hint + "The file has no similar lines."
	}
	const extraLines = 3 // the actual block is often longer than expected
	snippet := excerpt{first, extractLines(text, first, count+extraLines), expectedLines}
	return hint + "The nearest lines are:" + snippet.formatRows(false) + snippet.describeFirstDifference()
}

// normalizeLoosely removes whitespace other than LF, and folds case and confusable characters. Line
// numbers are preserved.
func normalizeLoosely(text []byte) []byte {
	return bytes.Map(func(r rune) rune {
		if r = foldConfusable(r); r != '\n' && unicode.IsSpace(r) {
			return -1
		}
		return unicode.ToLower(r)
	}, norm.NFKC.Bytes(text))
}

// foldConfusable returns the ASCII character that r resembles, -1 if r is invisible, or else r.
func foldConfusable(r rune) rune {
	switch {
	case r < utf8.RuneSelf:
		return r
	case strings.ContainsRune("‘’‚‛′ʼ", r):
		return '\''
	case strings.ContainsRune("“”„‟", r):
		return '"'
	case r == '−' || unicode.Is(unicode.Pd, r):
		return '-'
	case unicode.Is(unicode.Zs, r):
		return ' '
	case unicode.Is(unicode.Cf, r):
		return -1
	}
	return r
}

// Skeleton returns the same string for confusable names: those that differ only in Unicode
// normalization, in variants of space, quote or dash, or in invisible characters.
func Skeleton(name string) string {
	if isPrintableASCII(name) || !utf8.ValidString(name) {
		return name
	}
	return strings.Map(foldConfusable, norm.NFC.String(name))
}

// describeDifference explains how actual, which contains expected after normalizeLoosely, differs
// from it, and reports whether the difference is in whitespace.
func describeDifference(actual, expected string) (difference string, inWhitespace bool) {
	matchesAfter := func(normalize func(string) string) bool {
		return strings.Contains(normalize(actual), normalize(expected))
	}
	eachLine := func(trim func(string, string) string) func(string) string {
		return func(s string) string {
			lines := strings.Split(s, "\n")
			for i := range lines {
				lines[i] = trim(lines[i], " \t")
			}
			return strings.Join(lines, "\n")
		}
	}
	const legend = " (→ is a tab, · a space)"
	removeWhitespace := strings.NewReplacer(" ", "", "\t", "").Replace
	switch {
	case strings.Contains(actual, expected):
		return "Its text is here, but not as whole lines or not with these endings", false
	case matchesAfter(eachLine(strings.TrimLeft)):
		return "Only the indentation differs here" + legend, true
	case matchesAfter(eachLine(strings.TrimRight)):
		return "Only trailing whitespace differs here" + legend, true
	case matchesAfter(removeWhitespace):
		return "Only whitespace differs here" + legend, true
	case matchesAfter(norm.NFC.String):
		return "Only the Unicode normalisation (NFC or NFD) of accented letters differs here", false
	}
	if r, ok := findConfusable(actual, expected); ok {
		return fmt.Sprintf("The file has %#U here, which the request does not", r), false
	}
	if r, ok := findConfusable(expected, actual); ok {
		return fmt.Sprintf("The request has %#U, which the file does not have here", r), false
	}
	if matchesAfter(func(s string) string { return strings.ToLower(removeWhitespace(s)) }) {
		return "Letter case differs here", false
	}
	return "These lines are similar but not identical", false
}

// findConfusable returns a confusable rune of s that does not occur in other.
func findConfusable(s, other string) (rune, bool) {
	var tried []rune
	for _, r := range s {
		if r < utf8.RuneSelf || foldConfusable(r) == r && norm.NFKC.IsNormalString(string(r)) || slices.Contains(tried, r) {
			continue
		}
		if !strings.ContainsRune(other, r) {
			return r, true
		}
		tried = append(tried, r)
	}
	return 0, false
}

// findMostSimilar returns the line number at which expected best aligns with text. Each shared
// trigram votes for the start line that aligns its two occurrences. found requires votes from a
// third of the trigrams.
func findMostSimilar(text, expected []byte) (first int, found bool) {
	type trigram struct{ line, lastVote int }
	trigrams := map[[3]byte]*trigram{}
	forEachTrigram(expected, func(key [3]byte, line int) {
		if trigrams[key] == nil {
			trigrams[key] = &trigram{line: line, lastVote: -1}
		}
	})
	votes := make([]int32, CountLines(text)+1)
	forEachTrigram(text, func(key [3]byte, line int) {
		if t := trigrams[key]; t != nil && t.lastVote != line {
			t.lastVote = line
			votes[max(line-t.line, 0)]++
		}
	})
	// An inserted or deleted line in expected splits the votes among adjacent start lines.
	maxVotes := slices.Max(votes)
	best, nearbyVotes := slices.Index(votes, maxVotes), 0
	for _, n := range votes[max(best-2, 0):min(best+3, len(votes))] {
		nearbyVotes += int(n)
	}
	return best + 1, maxVotes > 0 && nearbyVotes*3 >= len(trigrams)
}

func forEachTrigram(text []byte, visit func(key [3]byte, line int)) {
	number := 0
	for line := range bytes.Lines(text) {
		line, _ = CutEnding(line)
		for i := 0; i+3 <= len(line); i++ {
			visit([3]byte(line[i:]), number)
		}
		number++
	}
}

func hasLineNumbers(expected string) bool {
	line := strings.TrimLeft(expected, " ")
	rest := strings.TrimLeft(line, "0123456789")
	return rest != line && strings.HasPrefix(rest, " |")
}
