package probe

import "golang.org/x/sys/cpu"

const vectorSize = 32

// skipToCandidate returns how many positions at the start of text cannot match.
func (f *Finder) skipToCandidate(text []byte) int {
	positions := len(text) - f.offsets[ProbeCount-1]
	if positions < vectorSize || !cpu.X86.HasAVX2 {
		return f.skipScalar(text)
	}
	return skipAVX2(f, &text[0], positions)
}

// skipAVX2 returns the first position that the nibble tables accept, or positions if there is none.
// positions must be at least 32, and every probe of every position must be readable.
//
//go:noescape
func skipAVX2(f *Finder, text *byte, positions int) int

// Prefetch issues non-blocking cache prefetch instructions for text.
//
//go:noescape
func Prefetch(text []byte)
