package patch

import (
	"bytes"
	"slices"
	"sort"
	"strings"

	"belay/internal/text"
)

// A tolerance is the kind of difference that is ignored when comparing lines.
type tolerance int

const (
	exactMatch          tolerance = iota
	ignoreEnding                  // CRLF, LF and no ending are equal
	ignoreTrailingSpace           // trailing spaces and tabs are also ignored
)

func (t tolerance) equal(actual []byte, expected string) bool {
	if t >= ignoreEnding {
		actual, _ = text.CutEnding(actual)
		expected, _ = text.CutEnding(expected)
	}
	if t >= ignoreTrailingSpace {
		actual, expected = bytes.TrimRight(actual, " \t"), strings.TrimRight(expected, " \t")
	}
	return string(actual) == expected
}

// maxComparisons limits hunk matching to a few seconds per patch. Only long hunks in a very large
// file of repeated lines approach it.
const maxComparisons = 200_000_000

// A target is the text that hunks are matched against. Line indexes are 0-based.
type target struct {
	*text.Document
	lineOffsets []int32 // the offset of each line, then len(Text)
	comparisons *int    // the running total for the whole patch
	matched     []span  // the ranges that earlier hunks matched, in file order
}

// A span is the range of lines that a hunk matched.
type span struct {
	start, end int
	lineDelta  int // the cumulative line delta of this hunk and those above it
}

func newTarget(document *text.Document, comparisons *int) *target {
	starts := make([]int32, 1, text.CountLines(document.Text)+1)
	for line := range bytes.Lines(document.Text) {
		starts = append(starts, starts[len(starts)-1]+int32(len(line)))
	}
	return &target{Document: document, lineOffsets: starts, comparisons: comparisons}
}

func (t *target) lineCount() int        { return len(t.lineOffsets) - 1 }
func (t *target) lineAt(i int) []byte   { return t.Text[t.lineOffsets[i]:t.lineOffsets[i+1]] }
func (t *target) isLimitExceeded() bool { return *t.comparisons > maxComparisons }

// matchesAt reports whether lines occur at line index.
func (t *target) matchesAt(index int, lines []string, tolerance tolerance) bool {
	if index < 0 || index+len(lines) > t.lineCount() {
		return false
	}
	for i, expected := range lines {
		*t.comparisons++
		if !tolerance.equal(t.lineAt(index+i), expected) {
			return false
		}
	}
	return true
}

// findLines returns the index of the first occurrence of lines within [from, until), or -1.
func (t *target) findLines(lines []string, from, until int, tolerance tolerance) int {
	for index := from; index+len(lines) <= until && !t.isLimitExceeded(); index++ {
		if t.matchesAt(index, lines, tolerance) {
			return index
		}
	}
	return -1
}

// findAnchor returns the index of the first line in [from, until) that equals anchor after trimming
// or, unless exact is set, contains it. It returns -1 if there is none.
func (t *target) findAnchor(anchor string, from, until int, exact bool) int {
	expected := []byte(anchor)
	for index := from; index < until && !t.isLimitExceeded(); index++ {
		*t.comparisons++
		if line := bytes.TrimSpace(t.lineAt(index)); bytes.Equal(line, expected) || !exact && bytes.Contains(line, expected) {
			return index
		}
	}
	return -1
}

// recordMatch records that a hunk matched lines [start, end) and changes the line count by delta.
func (t *target) recordMatch(start, end, delta int) {
	i := sort.Search(len(t.matched), func(i int) bool { return t.matched[i].start > start })
	t.matched = slices.Insert(t.matched, i, span{start, end, t.getShiftAbove(i)})
	for ; i < len(t.matched); i++ {
		t.matched[i].lineDelta += delta
		*t.comparisons++
	}
}

func (t *target) getShiftAbove(i int) int {
	if i == 0 {
		return 0
	}
	return t.matched[i-1].lineDelta
}

// findSpanAfter returns the position in t.matched of the first span that ends after line index.
func (t *target) findSpanAfter(index int) int {
	return sort.Search(len(t.matched), func(i int) bool { return t.matched[i].end > index })
}

// isUnmatched reports whether no earlier hunk matched any of the n lines from index.
func (t *target) isUnmatched(index, n int) bool {
	i := t.findSpanAfter(index)
	return i == len(t.matched) || t.matched[i].start >= index+n
}

// getShiftedIndex maps index to its value after the earlier hunks are applied. A line inside a hunk
// maps to that hunk's first line.
func (t *target) getShiftedIndex(index int) int {
	i := t.findSpanAfter(index)
	if i < len(t.matched) {
		index = min(index, t.matched[i].start)
	}
	return index + t.getShiftAbove(i)
}

// findLikeGit returns the index at which git apply would apply h, which has context, or -1. A hunk
// that starts at line 1 must match at the start, and one without trailing context at the end. Any
// other takes the unmatched occurrence nearest to h.newStart, the later one on a tie.
func (t *target) findLikeGit(h *hunk, old []string, tolerance tolerance) int {
	matches := func(index int) bool { return t.matchesAt(index, old, tolerance) && t.isUnmatched(index, len(old)) }
	atStart, atEnd := h.oldStart <= 1, h.lines[len(h.lines)-1].prefix != unchanged
	if atStart || atEnd {
		index := t.lineCount() - len(old)
		if !atEnd {
			index = 0
		}
		if atStart && index != 0 || !matches(index) {
			return -1
		}
		return index
	}

	expectedIndex := min(max(h.newStart-1, 0), t.getShiftedIndex(t.lineCount()))
	below := sort.Search(t.lineCount(), func(index int) bool { return t.getShiftedIndex(index) >= expectedIndex })
	for above := below - 1; (above >= 0 || below < t.lineCount()) && !t.isLimitExceeded(); {
		index := above
		if above < 0 || below < t.lineCount() && t.getShiftedIndex(below)-expectedIndex <= expectedIndex-t.getShiftedIndex(above) {
			index, below = below, below+1
		} else {
			above--
		}
		*t.comparisons += 4
		if matches(index) { // the cost of two getShiftedIndex calls
			return index
		}
	}
	return -1
}
