package search

import (
	"encoding/binary"
	"math"
	"math/bits"
	"slices"

	"belay/internal/match"
	"belay/internal/match/probe"
)

const (
	maxTerms    = 24 // per sequence; further terms exclude few additional chunks
	maxTermBits = 16
)

// An indexQuery is a pattern's clauses translated to signature bits. A chunk is a candidate if
// every clause has a sequence in which every term shares a bit with the chunk's signature.
type indexQuery struct {
	clauses        [][][]term
	sequenceBitmap []uint64 // scratch bitmaps
	clauseBitmap   []uint64
}

// A term is a disjunction: the signature bits of the n-grams that can occur at one offset.
type term []uint32

func newIndexQuery(pattern *match.Pattern) *indexQuery {
	q := new(indexQuery)
	for _, clause := range pattern.Clauses() {
		sequences := make([][]term, len(clause))
		for i, sequence := range clause {
			sequences[i] = buildTerms(sequence)
		}
		if !slices.ContainsFunc(sequences, func(terms []term) bool { return len(terms) == 0 }) {
			q.clauses = append(q.clauses, sequences)
		}
	}
	if pattern.SpansLines() { // its clauses may be satisfied in different chunks
		q.clauses = q.clauses[:min(len(q.clauses), 1)]
	}
	return q
}

func buildTerms(sequence match.Sequence) (terms []term) {
	folded := make([][]byte, len(sequence))
	for i := range sequence {
		var set probe.Set
		for b := range sequence[i].All {
			set.Add(b | caseFoldBit)
		}
		folded[i] = slices.Collect(set.All)
	}
	for n := 4; n >= 3; n-- {
		for start := 0; start+n <= len(folded); start++ {
			if t := buildTerm(folded[start : start+n]); t != nil {
				terms = append(terms, t)
			}
		}
		if len(terms) > maxTerms { // sample evenly across the sequence
			for i := range maxTerms {
				terms[i] = terms[i*len(terms)/maxTerms]
			}
			return terms[:maxTerms]
		}
	}
	// A short sequence has few n-grams, so its single bytes are added as terms.
	for i := 0; i < len(sequence) && len(terms) < maxTerms; i++ {
		var t term
		for b := range sequence[i].All {
			t = append(t, computeByteBit(b))
		}
		if len(t) <= maxTermBits || !sequence[i].Has('e') && !sequence[i].Has(' ') && !sequence[i].Has('E') {
			terms = append(terms, t)
		}
	}
	return terms
}

// buildTerm returns nil if positions expand to more than maxTermBits n-grams.
func buildTerm(positions [][]byte) term {
	words := term{0}
	for i, choices := range positions {
		if len(words)*len(choices) > maxTermBits {
			return nil
		}
		var extended term
		for _, word := range words {
			for _, b := range choices {
				extended = append(extended, word|uint32(b)<<(8*i))
			}
		}
		words = extended
	}
	for i, word := range words {
		words[i] = computeGramBit(word, len(positions))
	}
	return words
}

// evaluateLocked computes s.candidates, at most once per search.
func (q *indexQuery) evaluateLocked(c *catalog, s *segment) {
	if s.queryID == c.queryID {
		return
	}
	s.queryID = c.queryID
	q.sequenceBitmap, q.clauseBitmap = slices.Grow(q.sequenceBitmap[:0], s.rowWords)[:s.rowWords], slices.Grow(q.clauseBitmap[:0], s.rowWords)[:s.rowWords]
	for i := range s.candidates {
		s.candidates[i] = math.MaxUint64
	}
	for _, clause := range q.clauses {
		clear(q.clauseBitmap)
		for _, terms := range clause {
			copy(q.sequenceBitmap, s.candidates)
			s.intersectTerms(q.sequenceBitmap, terms)
			for i, word := range q.sequenceBitmap {
				q.clauseBitmap[i] |= word
			}
		}
		copy(s.candidates, q.clauseBitmap)
	}
}

// intersectTerms clears from the bitmap chunks every chunk that fails one of terms.
func (s *segment) intersectTerms(chunks []uint64, terms []term) {
	for _, t := range terms {
		var remaining uint64
		for i := range chunks {
			var union uint64
			for _, bit := range t {
				union |= binary.LittleEndian.Uint64(s.memory[(int(bit)*s.rowWords+i)*8:])
			}
			chunks[i] &= union
			remaining |= chunks[i]
		}
		if remaining == 0 {
			return
		}
	}
}

// excludesBlockLocked reports whether no chunk of b is a candidate.
func (q *indexQuery) excludesBlockLocked(c *catalog, b *block) bool {
	q.evaluateLocked(c, b.segment)
	for chunk := b.firstChunk; chunk < b.endChunk; chunk += 64 - chunk%64 {
		if remaining := b.segment.candidates[chunk/64] >> (chunk % 64); remaining != 0 {
			return chunk+uint32(bits.TrailingZeros64(remaining)) >= b.endChunk
		}
	}
	return true
}

// A span is a byte range of a file, aligned to line boundaries.
type span struct{ start, end int64 }

// endOfFile as span.end extends the span to the end of the file.
const endOfFile = math.MaxInt64

// appendCandidatesLocked appends to spans the ranges of e's file that may contain a match.
func (q *indexQuery) appendCandidatesLocked(spans []span, c *catalog, e *entry) []span {
	s := e.segment
	q.evaluateLocked(c, s)
	end, extend := e.firstChunk+e.chunkCount, false
	for chunk := e.firstChunk; chunk < end; chunk++ {
		if s.candidates[chunk/64]>>(chunk%64)&1 == 0 {
			extend = false
			continue
		}
		next := span{0, endOfFile}
		if chunk > e.firstChunk {
			next.start = int64(s.chunkOffsets[chunk])
		}
		if chunk+1 < end {
			next.end = int64(s.chunkOffsets[chunk+1])
		}
		if extend {
			spans[len(spans)-1].end = next.end
		} else {
			spans = append(spans, next)
			extend = true
		}
	}
	return spans
}
