package match

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"belay/internal/match/matchtest"
)

// assertAgreesWithRegexp checks that Scanner finds the same lines as package regexp in each text,
// and that every match satisfies Pattern.Clauses.
func assertAgreesWithRegexp(t *testing.T, source string, options Options, texts ...[]byte) {
	t.Helper()
	pattern, err := Compile(source, options)
	if err != nil {
		return
	}
	scanner := pattern.NewScanner()
	reference := matchtest.Reference{Pattern: source, Literal: options.Literal, IgnoreCase: options.IgnoreCase,
		Word: options.Word, SpansLines: pattern.spansLines, HasLiteralCR: pattern.hasLiteralCR}
	for _, text := range texts {
		expected := reference.FindMatchingLines(text)
		if actual := slices.Collect(scanner.Lines(text)); !slices.Equal(actual, expected) {
			t.Fatalf("%q %+v in %q:\nlines at %v, expected %v", source, options, text, actual, expected)
		}
		if actual := scanner.Count(text); actual != len(expected) {
			t.Fatalf("%q %+v in %q:\ncounted %d, expected %d", source, options, text, actual, len(expected))
		}
		for _, start := range expected {
			haystack := text
			if !pattern.spansLines {
				haystack = text[start:FindLineEnd(text, start)]
			}
			for _, clause := range pattern.Clauses() {
				if !slices.ContainsFunc(clause, func(s Sequence) bool { return occursIn(s, haystack) }) {
					t.Fatalf("%q %+v matches %q, which does not satisfy one of its clauses", source, options, haystack)
				}
			}
		}
	}
}

func occursIn(s Sequence, text []byte) bool {
	for start := 0; start+len(s) <= len(text); start++ {
		i := 0
		for i < len(s) && s[i].Has(text[start+i]) {
			i++
		}
		if i == len(s) {
			return true
		}
	}
	return false
}

func TestScannerAgreesWithRegexp(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for range 3000 {
		options := Options{IgnoreCase: random.IntN(4) == 0, Word: random.IntN(12) == 0, Multiline: random.IntN(3) == 0}
		assertAgreesWithRegexp(t, matchtest.GeneratePattern(random), options, matchtest.GenerateText(random, 12), matchtest.GenerateText(random, 100), matchtest.GenerateText(random, 1500))
	}
}

func TestMatchesThatCrossBlankLinesAgreeWithRegexp(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 3))
	join := func(count int, choices ...string) (joined string) {
		for range count {
			joined += choices[random.IntN(len(choices))]
		}
		return joined
	}
	for range 3000 {
		source := join(random.IntN(5), `\s*`, `\s+`, `\n`, `\n?`, `[\t\n]+`, `\w`, `.*`, `^`, `(a|\s)`, `[^Q]`, `(a\n)*`) + "Q" + join(random.IntN(3), `\s*`, `\n`, `a`, `$`)
		assertAgreesWithRegexp(t, source, Options{Multiline: true}, []byte(join(80, "\n", "\n", "\n", " ", "\t", "a", "a", "b", "Q")))
	}
}

func TestMatchesAtEveryOffsetOfAVector(t *testing.T) {
	for _, source := range []string{"Zebra", "(?i)zebra", "Zebra|Q|yak_yak_yak", `Z\w+a$`} {
		for before := range 100 {
			for _, after := range []string{"", "\n", strings.Repeat("\n", 70)} {
				assertAgreesWithRegexp(t, source, Options{}, []byte(strings.Repeat(".", before)+"Zebra"+after))
			}
		}
	}
}

func TestLongLiteralsAndLongLines(t *testing.T) {
	long := strings.Repeat("abcdefghij", 20)
	text := long[:199] + "\n" + strings.Repeat("x", 3*blockSize) + long + "\r\n" + long
	assertAgreesWithRegexp(t, long, Options{Literal: true}, []byte(text))
	assertAgreesWithRegexp(t, "j$", Options{}, []byte(text))
}

func TestPatternWithTooManyStatesFallsBackToRegexp(t *testing.T) {
	random := rand.New(rand.NewPCG(2, 2))
	text := make([]byte, 200<<10)
	for i := range text {
		text[i] = "ab"[random.IntN(2)]
		if i%200 == 0 {
			text[i] = '\n'
		}
	}
	const source = `a[ab]{22}b$`
	pattern, _ := Compile(source, Options{})
	scanner := pattern.NewScanner()
	if actual, expected := scanner.Count(text), len(regexp.MustCompile("(?m)"+source).FindAll(text, -1)); actual != expected {
		t.Errorf("Count = %d, expected %d", actual, expected)
	}
	if scanner.dfa != nil {
		t.Error("scanner.dfa is still in use after repeated cache resets")
	}
}

func TestLineEndings(t *testing.T) {
	text := []byte("ant\r\nbee\nant\r\r\n")
	for _, c := range []struct {
		source    string
		multiline bool
		expected  []int
	}{
		{`ant$`, false, []int{0}},
		{`\r$`, false, []int{0, 9}},
		{`ant$\nbee`, true, []int{0, 5}},
		{`ant\r\nbee`, true, []int{0, 5}},
		{`^$`, false, nil},
	} {
		pattern, err := Compile(c.source, Options{Multiline: c.multiline})
		if err != nil {
			t.Fatal(err)
		}
		if actual := slices.Collect(pattern.NewScanner().Lines(text)); !slices.Equal(actual, c.expected) {
			t.Errorf("%s matches the lines at %v, expected %v", c.source, actual, c.expected)
		}
	}
	if _, err := Compile(`a\nb`, Options{}); !errors.Is(err, ErrLineBreak) {
		t.Errorf("Compile without Multiline returned %v, expected ErrLineBreak", err)
	}
}

func TestWordBoundaryIsUnicodeAware(t *testing.T) {
	pattern, _ := Compile("caf", Options{Word: true})
	line := []byte("café caf_ caf.")
	if actual, expected := pattern.Locate(line), bytes.LastIndex(line, []byte("caf")); actual != expected {
		t.Errorf("Locate = %d, expected %d", actual, expected)
	}
}

func FuzzScanner(f *testing.F) {
	f.Add(`(?i)k\w+|^é.$`, []byte("K1\r\n\u212aa\né\xff"), byte(0))
	f.Add(`a\s*\n(b|$)`, []byte("a \r\nb\na\n"), byte(2))
	f.Fuzz(func(t *testing.T, source string, text []byte, flags byte) {
		if len(source) < 100 && utf8.ValidString(source) && !strings.Contains(source, `\Q`) {
			assertAgreesWithRegexp(t, source, Options{Word: flags&1 != 0, Multiline: flags&2 != 0, Literal: flags&4 != 0}, text, bytes.Repeat(text, 1+minInterleavedBytes/(1+len(text))*2))
		}
	})
}
