package match

import (
	"bytes"
	"iter"
)

const (
	// blockSize is the number of bytes after which the scan strategy is chosen again.
	blockSize = 32 << 10
	// After minCandidateSamples candidates, the prefilter is disabled for the rest of a block if
	// their mean distance in bytes is below minCandidateGap, where the DFA alone is faster.
	minCandidateSamples = 16
	minCandidateGap     = 96
	minLiteralGap       = 40 // for a literal, whose candidates need no DFA
	// A DFA that consumes fewer than minBytesPerReset per cache reset is slower than regexp.
	minBytesPerReset = 256 << 10
)

// A Scanner matches a Pattern against texts of complete lines. It owns a DFA cache, so it is not
// safe for concurrent use.
type Scanner struct {
	*Pattern
	dfa        *dfa // nil after falling back to regexp
	dfaBytes   int  // the total bytes passed to dfa
	candidates []byte
}

// NewScanner returns a scanner for the pattern.
func (p *Pattern) NewScanner() *Scanner {
	s := &Scanner{Pattern: p}
	if p.alphabet != nil {
		s.dfa = newDFA(p)
	}
	return s
}

// Count returns how many lines of text match.
func (s *Scanner) Count(text []byte) (count int) {
	if s.spansLines {
		for range s.Lines(text) {
			count++
		}
		return count
	}
	for len(text) > 0 {
		end := FindLineEnd(text, min(blockSize, len(text)))
		count += s.countBlock(text[:end])
		text = text[end:]
	}
	return count
}

// countBlock verifies the candidate lines together, because the DFA is fastest on long input.
func (s *Scanner) countBlock(text []byte) (count int) {
	gap := minCandidateGap
	if s.literal != nil {
		gap = minLiteralGap
	}
	s.candidates = s.candidates[:0]
	next := 0
	for candidateCount := 0; s.prefilter != nil && (candidateCount < minCandidateSamples || candidateCount*gap < next); candidateCount++ {
		candidate := s.prefilter.Find(text[next:])
		if candidate < 0 {
			next = len(text)
			break
		}
		candidate += next
		end := FindLineEnd(text, candidate)
		if s.literal != nil {
			if candidate >= s.literalOffset && bytes.HasPrefix(text[candidate-s.literalOffset:], s.literal) || bytes.Contains(text[max(candidate-s.literalOffset, next):end], s.literal) {
				count++
			}
		} else if line := text[next+FindLineStart(text[next:], candidate-next) : end]; len(line) > blockSize {
			count += s.verifyLines(line)
		} else {
			s.candidates = append(s.candidates, line...)
		}
		next = end
	}
	return count + s.verifyLines(s.candidates) + s.verifyLines(text[next:])
}

// verifyLines counts the matching lines of text without the prefilter.
func (s *Scanner) verifyLines(text []byte) (count int) {
	if s.useDFA(len(text)) {
		return s.dfa.countLines(text)
	}
	for line := range bytes.Lines(text) {
		line = bytes.TrimSuffix(line, newline)
		if !s.hasLiteralCR {
			line = bytes.TrimSuffix(line, []byte{'\r'})
		}
		count += int(boolToByte(s.lineRegexp().Match(line)))
	}
	return count
}

// useDFA reports whether the DFA should match the next size bytes, and discards a thrashing DFA.
func (s *Scanner) useDFA(size int) bool {
	if s.dfa != nil && s.dfa.resetCount > 2+s.dfaBytes/minBytesPerReset {
		s.dfa = nil
	}
	s.dfaBytes += size
	return s.dfa != nil
}

// Lines yields the offset at which each matching line of text starts.
func (s *Scanner) Lines(text []byte) iter.Seq[int] {
	if s.spansLines {
		return s.iterateMultilineMatches(text)
	}
	return func(yield func(int) bool) {
		for start := 0; start < len(text); {
			end := FindLineEnd(text, min(start+blockSize/8, len(text)))
			// Counting is several times faster than locating, and most blocks have no match.
			for remaining := s.countBlock(text[start:end]); remaining > 0; {
				if start = s.nextCandidate(text[:end], start); start == end {
					break // text is a mapped file that was modified after countBlock
				}
				next := FindLineEnd(text, start)
				if s.verifyLines(text[start:next]) > 0 {
					remaining--
					if !yield(start) {
						return
					}
				}
				start = next
			}
			start = end
		}
	}
}

// nextCandidate returns the offset of the first candidate line at or after start, or len(text).
func (s *Scanner) nextCandidate(text []byte, start int) int {
	if s.prefilter == nil {
		return start
	}
	candidate := s.prefilter.Find(text[start:])
	if candidate < 0 {
		return len(text)
	}
	return start + FindLineStart(text[start:], candidate)
}
