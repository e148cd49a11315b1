//go:build unix

package probe

import (
	"math/rand/v2"
	"os"
	"slices"
	"testing"

	"golang.org/x/sys/unix"
)

// mapGuardedPage returns a writable page between two PROT_NONE guard pages.
func mapGuardedPage(t *testing.T) []byte {
	size := os.Getpagesize()
	pages, err := unix.Mmap(-1, 0, 3*size, unix.PROT_NONE, unix.MAP_PRIVATE|unix.MAP_ANON)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = unix.Munmap(pages) })
	if err := unix.Mprotect(pages[size:2*size], unix.PROT_READ|unix.PROT_WRITE); err != nil {
		t.Fatal(err)
	}
	return pages[size : 2*size]
}

func TestFindMatchesReferenceAndStaysInBounds(t *testing.T) {
	page, random := mapGuardedPage(t), rand.New(rand.NewPCG(1, 1))
	symbol := func() byte { return "\x00aAqQ\x7f\x81\xe1\xff"[random.IntN(9)] }
	for range 20000 {
		offsets := [ProbeCount]int{0, random.IntN(40), random.IntN(4), random.IntN(10)}
		slices.Sort(offsets[:])
		alternatives := make([][ProbeCount]Set, 1+random.IntN(BucketCount))
		for n := range alternatives {
			for i := range ProbeCount {
				for range 1 + random.IntN(2) {
					alternatives[n][i].Add(symbol())
				}
			}
		}
		text := page[:random.IntN(200)]
		if random.IntN(2) == 0 {
			text = page[len(page)-len(text):]
		}
		for i := range text {
			text[i] = symbol()
		}
		expected := -1
		for p := range slices.Backward(text) {
			if slices.ContainsFunc(alternatives, func(sets [ProbeCount]Set) bool {
				for i, offset := range offsets {
					if p+offset < len(text) && !sets[i].Has(text[p+offset]) {
						return false
					}
				}
				return true
			}) {
				expected = p
			}
		}
		if actual := New(offsets, alternatives).Find(text); actual != expected {
			t.Fatalf("Find = %d, expected %d, in %q with offsets %v", actual, expected, text, offsets)
		}
	}
}
