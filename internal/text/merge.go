package text

import (
	"bytes"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/aymanbagabas/go-udiff/lcs"
)

// Merge applies the line changes from base to theirs to ours, and reports whether it could: all
// three must be text, and no change may overlap a different change from base to ours. The result
// has the encoding of ours, and its line endings if ours converted them.
func Merge(base, ours, theirs []byte) (merged []byte, ok bool) {
	var documents [3]*Document
	for i, data := range [...][]byte{base, ours, theirs} {
		document, err := Open(data, "")
		if err != nil {
			return nil, false
		}
		documents[i] = document
	}
	ancestor, target, source := documents[0], documents[1], documents[2]
	if ancestor.Encoding.Name != source.Encoding.Name {
		return nil, false // a change of encoding is not a change of lines
	}
	baseText, theirText := ancestor.Text, source.Text
	if from, to := findUniformEnding(baseText), findUniformEnding(target.Text); from != "" && to != "" && from != to {
		if findUniformEnding(theirText) == to {
			return nil, false // both sides converted the endings, so every line is changed twice
		}
		baseText = bytes.ReplaceAll(baseText, []byte(from), []byte(to))
		theirText = bytes.ReplaceAll(theirText, []byte(from), []byte(to))
	}
	splices, ok := mergeLines(splitIntoLines(baseText), splitIntoLines(target.Text), splitIntoLines(theirText))
	if !ok {
		return nil, false
	}
	// If ours was converted to or from UTF-8, non-ASCII lines of theirs are in another encoding.
	isNonASCII := func(s Splice) bool {
		return strings.ContainsFunc(s.New, func(r rune) bool { return r >= utf8.RuneSelf })
	}
	if target.hasUnknownEncoding() != ancestor.hasUnknownEncoding() && slices.ContainsFunc(splices, isNonASCII) {
		return nil, false
	}
	merged, err := target.Apply(splices)
	return merged, err == nil
}

func splitIntoLines(text []byte) []string { return slices.Collect(strings.Lines(string(text))) }

// findUniformEnding returns the ending of all the lines of text, or "" if it has none or both kinds.
func findUniformEnding(text []byte) string {
	switch total, withCR := bytes.Count(text, newline), bytes.Count(text, crlf); {
	case total == 0:
		return ""
	case withCR == total:
		return "\r\n"
	case withCR == 0:
		return "\n"
	}
	return ""
}

// mergeLines returns the splices that apply the changes from base to theirs to the text of ours,
// or false if there is a conflict.
func mergeLines(base, ours, theirs []string) (splices []Splice, ok bool) {
	offsets := make([]int, len(ours)+1)
	for i, line := range ours {
		offsets[i+1] = offsets[i] + len(line)
	}
	ourChanges := diffCanonically(base, ours)
	shift := 0 // the index of an unchanged line in ours, minus its index in base
changes:
	for _, change := range diffCanonically(base, theirs) {
		replacement := theirs[change.ReplStart:change.ReplEnd]
		for ; len(ourChanges) > 0; ourChanges = ourChanges[1:] {
			our := ourChanges[0]
			sameRange := our.Start == change.Start && our.End == change.End
			switch {
			case sameRange && slices.Equal(ours[our.ReplStart:our.ReplEnd], replacement):
				shift, ourChanges = our.ReplEnd-our.End, ourChanges[1:]
				continue changes
			case sameRange, our.Start < change.End && change.Start < our.End:
				return nil, false
			}
			if our.End > change.Start {
				break
			}
			shift = our.ReplEnd - our.End
		}
		start, end := change.Start+shift, change.End+shift
		// Only the last line may lack an ending; otherwise two lines would be joined.
		if len(replacement) > 0 && (start > 0 && !isTerminated(ours[start-1]) || end < len(ours) && !isTerminated(replacement[len(replacement)-1])) {
			return nil, false
		}
		splices = append(splices, Splice{offsets[start], offsets[end], strings.Join(replacement, "")})
	}
	return splices, true
}

func isTerminated(line string) bool { return strings.HasSuffix(line, "\n") }

// diffCanonically is [diffLines] with each insertion and deletion at a canonical position. Among
// repeated lines several positions are equivalent, and two diffs must choose the same one for an
// identical change to be recognized. As in Git, it is the last, unless the change can join a
// neighbor.
func diffCanonically(a, b []string) []lcs.Diff {
	pending := diffLines(a, b)
	var changes []lcs.Diff
	for len(pending) > 0 {
		change := pending[0]
		pending = pending[1:]
		// slide moves change by one line, if the lines that it inserts or deletes stay the same.
		slide := func(direction int) bool {
			lines, start, end := a, change.Start, change.End
			if start == end {
				lines, start, end = b, change.ReplStart, change.ReplEnd
			} else if change.ReplStart != change.ReplEnd {
				return false
			}
			if direction < 0 {
				start, end = start-1, end-1
			}
			if start < 0 || end == len(lines) || lines[start] != lines[end] {
				return false
			}
			change = shiftDiff(change, linePair{direction, direction})
			return true
		}
		touchesPrevious := func() bool { return len(changes) > 0 && changes[len(changes)-1].End == change.Start }
		touchesNext := func() bool { return len(pending) > 0 && pending[0].Start == change.End }
		for touchesPrevious() || slide(-1) {
			if touchesPrevious() {
				previous := changes[len(changes)-1]
				change.Start, change.ReplStart, changes = previous.Start, previous.ReplStart, changes[:len(changes)-1]
			}
		}
		for touchesNext() || slide(+1) {
			if touchesNext() {
				change.End, change.ReplEnd, pending = pending[0].End, pending[0].ReplEnd, pending[1:]
			}
		}
		changes = append(changes, change)
	}
	return changes
}
