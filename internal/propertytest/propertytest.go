// Package propertytest runs rapid property tests with a fixed seed, so that every run generates the
// same cases. -rapid.seed=N selects another seed, and -rapid.seed=0 a random one.
package propertytest

import (
	"cmp"
	"flag"
	"os"
	"testing"

	"pgregory.net/rapid"
)

// rapid reads its seed only from a flag. init runs before flag parsing, so the command line
// overrides this default.
func init() {
	if err := flag.Set("rapid.seed", cmp.Or(os.Getenv("RAPID_SEED"), "1")); err != nil {
		panic(err)
	}
}

// Check fails the test if rapid finds a counterexample to property.
func Check(t *testing.T, property func(*rapid.T)) {
	t.Helper()
	rapid.Check(t, property)
}
