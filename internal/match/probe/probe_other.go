//go:build !amd64

package probe

// skipToCandidate returns how many positions at the start of text cannot match.
func (f *Finder) skipToCandidate(text []byte) int { return f.skipScalar(text) }

// Prefetch is a no-op on this architecture.
func Prefetch([]byte) {}
