package text_test

import (
	"fmt"
	"strings"
	"testing"

	"belay/internal/text"
)

func TestEscapeEscapesControlCharacters(t *testing.T) {
	const raw = "a\tb\r\n\x1b[0m\x00\r\x7f\u0085é\xe9\ufffd"
	if actual, expected := text.Escape(raw), "a\tb\r\n"+`\x1b[0m\x00\r\x7f\u0085é\xe9`+"\ufffd"; actual != expected {
		t.Errorf("Escape = %q, expected %q", actual, expected)
	}
	if actual, expected := text.EscapeInvalid(raw), strings.Replace(raw, "\xe9", `\xe9`, 1); actual != expected {
		t.Errorf("EscapeInvalid = %q, expected %q", actual, expected)
	}
}

func TestDiffShowsContextAndEndings(t *testing.T) {
	actual := text.Compare([]byte("1\n2\n3\n4\n5\r\n6\n7\n8\n9"), []byte("1\n2\n3\n4\n5\n6\n7\n8\n9")).Unified("a/f", "b/f\n")
	expected := "--- a/f\n+++ \"b/f\\012\"\n@@ -2,7 +2,7 @@\n 2\n 3\n 4\n-5\r\n+5\n 6\n 7\n 8\n"
	if actual != expected {
		t.Errorf("unified diff = %q, expected %q", actual, expected)
	}
	if diff := text.Compare([]byte("\xff\xfea\x00"), []byte("\xff\xfeb\x00")); !strings.Contains(diff.Hunks, "-a\n\\ No newline") {
		t.Errorf("diff of UTF-16 = %+v, expected decoded hunks", diff)
	}
	if diff := text.Compare([]byte("a\x00"), nil); !diff.Binary {
		t.Errorf("diff of a binary file = %+v, expected Binary", diff)
	}
}

func TestAbridgedDiffShowsTheChangeInALongLine(t *testing.T) {
	version := func(middle string) []byte {
		return []byte("short\n" + strings.Repeat("é", 50_000) + middle + strings.Repeat("b", 100_000))
	}
	hunks := text.Compare(version("old"), version("new")).Abridged().Hunks
	for _, expected := range []string{" short\n-[…99880 bytes…]é", "éoldb", "b[…99643 bytes…]\n\\ No newline at end of file\n+[…", "énewb"} {
		if len(hunks) > 1200 || !strings.Contains(hunks, expected) {
			t.Errorf("expected %q in at most 1200 bytes of hunks, actual %.1300q", expected, hunks)
		}
	}
}

func TestDiffStaysSmallWhenChangesAreMany(t *testing.T) {
	var before, after []byte
	for i := range 20_000 {
		before = fmt.Appendf(before, "line %d\n}\n", i)
		after = fmt.Appendf(after, "line %d%.*s\n}\n", i, max(1-i%10, 0), "!")
	}
	if diff := text.Compare(before, after); diff.AddedLines != 2000 || diff.RemovedLines != 2000 {
		t.Errorf("Compare counted +%d -%d lines, expected 2000 of each", diff.AddedLines, diff.RemovedLines)
	}
}
