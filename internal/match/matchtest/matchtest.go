// Package matchtest generates random patterns and texts that often match, and provides a reference
// implementation of line search.
package matchtest

import (
	"bytes"
	"math/rand/v2"
	"regexp"
	"strings"
)

func pickOne(random *rand.Rand, choices ...string) string { return choices[random.IntN(len(choices))] }

// generateWord is biased toward edge cases: non-ASCII case folding and runes of every UTF-8 length.
func generateWord(random *rand.Rand) string {
	return pickOne(random, "a", "b", "k", "K", "s", "S", "ask", "Task", "zebra", "Quiz", "_", "7", "42", " ", "\t", ";",
		"é", "É", "\u212a", "\u017f", "в", "\u1c80", "库", "\U0001F680", "\ufffd")
}

// GenerateText returns fewer than maxWords words, with LF, CRLF, CR and some invalid UTF-8.
func GenerateText(random *rand.Rand, maxWords int) []byte {
	var text []byte
	mostlyASCII := random.IntN(2) == 0 // long ASCII runs exercise different code paths
	for range random.IntN(maxWords) {
		switch next := generateWord(random); {
		case random.IntN(7) == 0:
			text = append(text, pickOne(random, "\n", "\n", "\n", "\r\n", "\r", "\n\n")...)
		case mostlyASCII && random.IntN(100) > 0 && (next[0] > '~' || random.IntN(2) == 0):
			text = append(text, "---- "...)
		case random.IntN(40) == 0:
			text = append(text, pickOne(random, "\xe9", "\xc3", "\x80", "\xe2\x84")...)
		default:
			text = append(text, next...)
		}
	}
	return text
}

// GeneratePattern returns a regular expression over the vocabulary of GenerateText.
func GeneratePattern(random *rand.Rand) string { return generateExpression(random, 2) }

func generateExpression(random *rand.Rand, depth int) string {
	var source strings.Builder
	for range 1 + random.IntN(3) {
		var atom string
		switch kind := random.IntN(10); {
		case kind < 5:
			atom = generateWord(random)
		case kind < 7 || depth == 0:
			atom = pickOne(random, ".", `\w`, `\W`, `\s`, `\S`, `\d`, `[a-k]`, `[^a]`, `[ké]`, `[а-я]`, `\pL`, `[^\x00-\x7f]`,
				"^", "$", `\b`, `\B`, `\A`, `\z`, `\n`, `\r`, `(?s:.)`)
		case kind == 7:
			atom = "(?i:" + generateExpression(random, depth-1) + ")"
		default:
			atom = "(" + generateExpression(random, depth-1) + "|" + generateExpression(random, depth-1) + ")"
		}
		if random.IntN(4) == 0 {
			atom = "(?:" + atom + ")" + pickOne(random, "*", "+", "?", "*?", "{2}", "{1,3}")
		}
		source.WriteString(atom)
	}
	return source.String()
}

// A Reference is a line search implemented with package regexp alone.
type Reference struct {
	Pattern                   string
	Literal, IgnoreCase, Word bool
	SpansLines, HasLiteralCR  bool
}

// FindMatchingLines returns the offset of each line of text that matches.
func (r Reference) FindMatchingLines(text []byte) (starts []int) {
	source := r.Pattern
	if r.Literal {
		source = regexp.QuoteMeta(source)
	}
	source = "(?m:" + source + ")"
	if r.IgnoreCase {
		source = "(?i:" + source + ")"
	}
	if r.Word && !r.SpansLines {
		source = `(?:^|[^\pL\pM\pN_])` + source + `(?:$|[^\pL\pM\pN_])`
	}
	re := regexp.MustCompile(source)
	var matched map[int]bool
	if r.SpansLines {
		matched = r.findMatchedLines(re, text)
	}
	number, offset := 0, 0
	for line := range bytes.Lines(text) {
		body := bytes.TrimSuffix(line, []byte("\n"))
		if !r.HasLiteralCR {
			body = bytes.TrimSuffix(body, []byte("\r"))
		}
		if matched[number] || !r.SpansLines && re.Match(body) {
			starts = append(starts, offset)
		}
		number, offset = number+1, offset+len(line)
	}
	return starts
}

func (r Reference) findMatchedLines(re *regexp.Regexp, text []byte) map[int]bool {
	if !r.HasLiteralCR {
		text = bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n"))
	}
	lineOf := make([]int, len(text)+1)
	for i, b := range text {
		lineOf[i+1] = lineOf[i]
		if b == '\n' {
			lineOf[i+1]++
		}
	}
	matched := map[int]bool{}
	endsInWord, startsWithWord := regexp.MustCompile(`[\pL\pM\pN_]\z`), regexp.MustCompile(`\A[\pL\pM\pN_]`)
	for _, span := range re.FindAllIndex(text, -1) {
		if r.Word && (endsInWord.Match(text[max(span[0]-4, 0):span[0]]) || startsWithWord.Match(text[span[1]:])) {
			continue
		}
		for line := lineOf[span[0]]; line <= lineOf[max(span[0], span[1]-1)]; line++ {
			matched[line] = true
		}
	}
	return matched
}
