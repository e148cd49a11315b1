package text

import (
	"bytes"
	"fmt"
	"strings"
)

// Limits on an excerpt in an error message.
const (
	excerptLines = 24
	excerptWidth = 240
)

// An excerpt pairs some lines of a file with the lines that a request expected there.
type excerpt struct {
	firstLine       int // the line number of lines[0]
	lines, expected []string
}

// extractLines returns up to count lines starting at line number first, without endings.
func extractLines(text []byte, first, count int) []string {
	var lines []string
	for line := range bytes.Lines(text) {
		first--
		if first > 0 {
			continue
		}
		content, _ := CutEnding(line)
		lines = append(lines, string(content))
		if len(lines) == count {
			break
		}
	}
	return lines
}

// commonLineCount returns the number of leading lines that match. e.expected may start and end in
// the middle of a line.
func (e excerpt) commonLineCount() (n int) {
	for ; n < min(len(e.lines), len(e.expected)); n++ {
		line, expected := e.lines[n], e.expected[n]
		if line != expected && (n > 0 || !strings.HasSuffix(line, expected)) && (n < len(e.expected)-1 || !strings.HasPrefix(line, expected)) {
			break
		}
	}
	return n
}

// formatRows formats the lines as read does, limited to excerptLines around the first difference.
func (e excerpt) formatRows(showWhitespace bool) string {
	from := max(min(e.commonLineCount()-excerptLines/4, len(e.lines)-excerptLines), 0)
	var out strings.Builder
	for i := from; i < min(from+excerptLines, len(e.lines)); i++ {
		line := Escape(truncateAtDifference(e.lines[i], e.expected[min(i, len(e.expected)-1)]))
		if showWhitespace {
			line = strings.NewReplacer("\t", "→", " ", "·").Replace(line)
		}
		fmt.Fprintf(&out, "\n%d | %s", e.firstLine+i, line)
	}
	return out.String()
}

// describeFirstDifference identifies the first line that differs, if e.expected has several lines.
func (e excerpt) describeFirstDifference() string {
	n := e.commonLineCount()
	switch {
	case len(e.expected) == 1 || n == len(e.expected) || n == len(e.expected)-1 && e.expected[n] == "":
		return ""
	case n == len(e.lines):
		return fmt.Sprintf("\nThe file ends there, but the request continues with %q.", truncateAtDifference(e.expected[n], ""))
	}
	return fmt.Sprintf("\nLine %d is the first that differs; the request has %q.", e.firstLine+n, truncateAtDifference(e.expected[n], e.lines[n]))
}

// truncateAtDifference reduces a long line to the part around its first difference from expected.
func truncateAtDifference(line, expected string) string {
	if len(line) <= excerptWidth {
		return line
	}
	expected = strings.TrimSpace(expected)
	offset := 0
	for n := min(len(expected), 32); n >= 4; n /= 2 {
		if offset = strings.Index(line, expected[:n]); offset >= 0 {
			break
		}
	}
	offset = max(offset, 0)
	for i := 0; i < len(expected) && offset < len(line) && line[offset] == expected[i]; i++ {
		offset++
	}
	before := Truncate(line, max(offset-excerptWidth/2, 0))
	part := Truncate(line[len(before):], excerptWidth)
	if len(before)+len(part) < len(line) {
		part += "…"
	}
	if before != "" {
		part = "…" + part
	}
	return part
}
