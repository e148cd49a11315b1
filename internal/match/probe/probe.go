// Package probe is a SIMD prefilter similar to Hyperscan's Teddy. It finds the positions at which
// four bytes at fixed offsets are in given sets, and contains all of belay's assembly.
//
// Invariant: the vector code only skips positions, and never reads past the text. Every position at
// which it stops is verified with the scalar tables.
package probe

import (
	"bytes"
	"math/bits"
)

const (
	// ProbeCount is the number of bytes probed per position.
	ProbeCount = 4
	// BucketCount is the number of distinct alternatives. Additional alternatives share buckets.
	BucketCount = 8
)

// A Set is a set of bytes.
type Set [4]uint64

// Add adds b to the set.
func (s *Set) Add(b byte) { s[b>>6] |= 1 << (b & 63) }

// Has reports whether b is in the set.
func (s *Set) Has(b byte) bool { return s[b>>6]>>(b&63)&1 != 0 }

// All yields the members in order.
func (s *Set) All(yield func(byte) bool) {
	for i, word := range s {
		for ; word != 0; word &= word - 1 {
			if !yield(byte(i<<6 | bits.TrailingZeros64(word))) {
				return
			}
		}
	}
}

// A Finder searches for any of several alternatives.
type Finder struct {
	// probe_amd64.s depends on the layout of these two fields.
	nibbles [ProbeCount][2][16]byte // bucket masks, indexed by a byte's low and high nibble
	offsets [ProbeCount]int

	buckets   [ProbeCount][256]byte // bucket masks, indexed by byte
	firstByte int                   // the only byte that the first probe accepts, or -1
}

// New returns a Finder of the positions p at which, for some alternative, each text[p+offsets[i]]
// is in the i-th set. offsets[0] must be 0, and the last offset must be the largest.
func New(offsets [ProbeCount]int, alternatives [][ProbeCount]Set) *Finder {
	f := &Finder{offsets: offsets, firstByte: -1}
	for n, sets := range alternatives {
		bucket := byte(1) << (n % BucketCount)
		for i := range sets {
			for b := range sets[i].All {
				f.buckets[i][b] |= bucket
				f.nibbles[i][0][b&15] |= bucket
				f.nibbles[i][1][b>>4] |= bucket
			}
		}
	}
	if first := f.buckets[0][:]; bytes.Count(first, []byte{0}) == len(first)-1 {
		f.firstByte = len(first) - len(bytes.TrimLeft(first, "\x00"))
	}
	return f
}

// Find returns the first matching position in text, or -1. A probe past the end of text succeeds,
// because an alternative may be shorter than the last offset.
func (f *Finder) Find(text []byte) int {
	for p := 0; p < len(text); p++ {
		p += f.skipToCandidate(text[p:])
		if p < len(text) && f.matchesAt(text[p:]) {
			return p
		}
	}
	return -1
}

func (f *Finder) matchesAt(text []byte) bool {
	buckets := f.buckets[0][text[0]]
	for i := 1; i < ProbeCount && f.offsets[i] < len(text); i++ {
		buckets &= f.buckets[i][text[f.offsets[i]]]
	}
	return buckets != 0
}

// skipScalar returns the number of leading positions that fail the first two probes.
func (f *Finder) skipScalar(text []byte) int {
	if f.firstByte >= 0 {
		if p := bytes.IndexByte(text, byte(f.firstByte)); p >= 0 {
			return p
		}
		return len(text)
	}
	second := text[min(f.offsets[1], len(text)):]
	for p, b := range second {
		if f.buckets[0][text[p]]&f.buckets[1][b] != 0 {
			return p
		}
	}
	return len(second)
}
