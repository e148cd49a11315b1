package match

import (
	"bytes"
	"iter"
	"regexp/syntax"
	"slices"
	"strings"
)

// iterateMultilineMatches yields the offset of each line that overlaps a match.
func (s *Scanner) iterateMultilineMatches(original []byte) iter.Seq[int] {
	return func(yield func(int) bool) {
		text := original
		if !s.hasLiteralCR && bytes.IndexByte(text, '\r') >= 0 {
			text = bytes.ReplaceAll(text, []byte("\r\n"), newline)
		}
		next := 0 // the offset of the first line not yet yielded
		// text and original have the same lines, so their cursors advance together.
		cursor, originalCursor := 0, 0
		for from, to := range s.matchRegions(text) {
			for _, span := range s.FindSpans(text[from:to]) {
				start, end := from+span[0], from+span[1]
				if start > next {
					next += FindLineStart(text[next:], start-next)
				}
				for ; next < len(text) && next < max(end, start+1); next = FindLineEnd(text, next) {
					if len(text) == len(original) {
						cursor, originalCursor = next, next
					}
					for ; cursor < next; cursor = FindLineEnd(text, cursor) {
						originalCursor = FindLineEnd(original, originalCursor)
					}
					if !yield(originalCursor) {
						return
					}
				}
			}
		}
	}
}

// matchRegions yields the ranges of text that contain matches, for regexp to find their bounds. A
// range starts at a line that no earlier partial match extends into, and ends with the line of its
// last match. So regexp finds the same matches in the range as in the whole text.
func (s *Scanner) matchRegions(text []byte) iter.Seq2[int, int] {
	return func(yield func(from, to int) bool) {
		for from, candidate := 0, -1; from < len(text); {
			if from > candidate {
				if candidate = s.nextCandidate(text, from); candidate == len(text) {
					return
				}
				from += rewindLines(text[from:candidate], s.lookbackLines)
			}
			if !s.useDFA(0) {
				yield(from, len(text))
				return
			}
			lastEnd, length := s.dfa.runUntilIdle(text[from:])
			s.dfaBytes += length
			if lastEnd >= 0 {
				to := FindLineEnd(text, from+lastEnd)
				if to > from+lastEnd && text[to-1] == '\n' {
					to--
				}
				if !yield(from, to) {
					return
				}
			}
			from += length
		}
	}
}

const (
	whitespace = " \t\n\v\f\r"
	// maxLineCrossings is the largest useful value of Pattern.lookbackLines.
	maxLineCrossings = 16
)

// countLineCrossings bounds how often a match of re can cross from one non-blank line to the next.
// A whitespace run counts once. The result exceeds maxLineCrossings if there is no bound.
func countLineCrossings(re *syntax.Regexp) (count int) {
	switch re.Op {
	case syntax.OpLiteral:
		return strings.Count(string(re.Rune), "\n")
	case syntax.OpStar, syntax.OpPlus:
		count = min(countLineCrossings(re.Sub[0]), 1)
		if count > 0 && containsNode(re, canMatchNonSpace) {
			return maxLineCrossings + 1
		}
		return count
	case syntax.OpAlternate:
		for _, sub := range re.Sub {
			count = max(count, countLineCrossings(sub))
		}
		return count
	default:
		for _, sub := range re.Sub {
			count += countLineCrossings(sub)
		}
		return count + int(boolToByte(canMatchNewline(re)))
	}
}

// canMatchNonSpace reports whether re itself, ignoring re.Sub, can match a non-whitespace rune.
func canMatchNonSpace(re *syntax.Regexp) bool {
	if re.Op == syntax.OpCharClass {
		for pair := range slices.Chunk(re.Rune, 2) {
			if pair[1] > '\r' && pair[0] != pair[1] {
				return true
			}
		}
	}
	return re.Op == syntax.OpAnyChar || re.Op == syntax.OpAnyCharNotNL || strings.Trim(string(re.Rune), whitespace) != ""
}

// rewindLines returns the offset of the last lineCount non-blank lines of LF-terminated text.
func rewindLines(text []byte, lineCount int) int {
	for ; lineCount > 0 && len(text) > 0; lineCount-- {
		text = bytes.TrimRight(text, whitespace)
		text = text[:FindLineStart(text, len(text))]
	}
	return len(text)
}

// runUntilIdle consumes lines until no partial match is live. It returns the end offset of the last
// match, or -1, and the number of bytes consumed.
func (d *dfa) runUntilIdle(text []byte) (lastEnd, length int) {
	lastEnd, state := -1, d.start
	for length < len(text) {
		next, size := d.table[state.row()+uint32(d.alphabet.ascii[text[length]])], 1
		if next == unknownState {
			next, size = d.step(state, text[length:])
		}
		idle := next == d.start
		if next.matchCount() > 0 {
			lastEnd = length
			idle = text[length] == '\n' && len(d.statesByID[next].threads) == 0
		}
		state, length = next, length+size
		if idle && length < len(text) {
			return lastEnd, length
		}
	}
	// Every empty-width assertion treats the end of the text as the end of a line.
	if next, _ := d.step(state, newline); next.matchCount() > 0 {
		lastEnd = length
	}
	return lastEnd, length
}
