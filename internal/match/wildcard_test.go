package match

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/bmatcuk/doublestar/v4"
)

func TestWildcardAgreesWithDoublestar(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	join := func(separator string, maxCount int, next func() string) string {
		parts := make([]string, 1+random.IntN(maxCount))
		for i := range parts {
			parts[i] = next()
		}
		return strings.Join(parts, separator)
	}
	oneOf := func(choices ...string) func() string {
		return func() string { return choices[random.IntN(len(choices))] }
	}
	for range 50000 {
		pattern := oneOf("", "**/", "a/**/", "**/b/**/")() + join("/", 2, func() string {
			return join("", 3, oneOf("a", "b", "é", "?", "a*", "[ab]", "[b-é]")) + oneOf("", "", "*")()
		})
		pattern = strings.ReplaceAll(pattern, "**/", "\x00")
		pattern = strings.ReplaceAll(strings.ReplaceAll(pattern, "**", "*"), "\x00", "**/")
		path := join("/", 4, func() string { return join("", 3, oneOf("a", "b", "é")) })
		wildcard, err := ParseWildcard(pattern, Characters)
		if err != nil {
			t.Fatal(err)
		}
		if actual := wildcard.Match(path); actual != doublestar.MatchUnvalidated(pattern, path) {
			t.Fatalf("pattern %s: Match(%s) = %v, which differs from doublestar", pattern, path, actual)
		}
	}
}

func TestManyStarsAvoidExponentialBacktracking(t *testing.T) {
	wildcard, _ := ParseWildcard(strings.Repeat("**/*a*a*a*a*a*a*/", 20)+"b*", Characters)
	if wildcard.Match(strings.Repeat(strings.Repeat("a", 100)+"/", 100) + "c") {
		t.Error("Match = true for a path whose last segment does not start with b")
	}
}

func TestExpandBraces(t *testing.T) {
	for pattern, expected := range map[string]string{
		"*.{go,{md,txt}}": "*.go *.md *.txt",
		"{a,}{1,2}":       "a1 a2 1 2",
		`\{a,b}[{]`:       `\{a,b}[{]`,
	} {
		if actual, err := ExpandBraces(pattern); err != nil || !slices.Equal(actual, strings.Fields(expected)) {
			t.Errorf("ExpandBraces(%s) = %q, %v; expected the test case's expansions", pattern, actual, err)
		}
	}
	for _, pattern := range []string{"a{b", "{a,{b}", strings.Repeat("{a,b}", 11)} {
		if _, err := ExpandBraces(pattern); err == nil {
			t.Errorf("ExpandBraces(%s) succeeded, expected an error", pattern)
		}
	}
}

func FuzzGlob(f *testing.F) {
	f.Add(`{src,lib}/**/[!a-c]?\*.go`, "src/a/dé*.go")
	f.Fuzz(func(t *testing.T, glob, path string) {
		patterns, _ := ExpandBraces(glob)
		for _, pattern := range patterns {
			if wildcard, err := ParseWildcard(pattern, Characters); err == nil {
				if prefix, complete := wildcard.LiteralPrefix(); wildcard.Match(path) && (!strings.HasPrefix(path, prefix) || complete && path != prefix) {
					t.Errorf("%q matches %q, which does not start with %q", pattern, path, prefix)
				}
			}
		}
	})
}
