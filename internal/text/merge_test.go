package text

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unicode/utf16"

	"pgregory.net/rapid"

	"belay/internal/propertytest"
)

func encodeUTF16LE(s string) string {
	encoded := []byte("\xff\xfe")
	for _, unit := range utf16.Encode([]rune(s)) {
		encoded = append(encoded, byte(unit), byte(unit>>8))
	}
	return string(encoded)
}

func TestMerge(t *testing.T) {
	const conflict = "conflict"
	for name, test := range map[string]struct{ base, ours, theirs, expected string }{
		"distant changes":               {"a\nb\nc\n", "A\nb\nc\n", "a\nb\nC\n", "A\nb\nC\n"},
		"adjacent changes":              {"a\nb\n", "A\nb\n", "a\nB\n", "A\nB\n"},
		"append after a deleted line":   {"a\nb\n", "a\nb\nc\n", "a\n", "a\nc\n"},
		"insertion before a change":     {"a\nb\n", "a\nB\n", "a\nx\nb\n", "a\nx\nB\n"},
		"the same change":               {"a\nb\nc\n", "a\nB\nc\nd\n", "a\nB\nc\n", "a\nB\nc\nd\n"},
		"the same repeated deletion":    {"a\n\n\nb\nc\n", "a\n\nb\nC\n", "a\n\nb\nc\n", "a\n\nb\nC\n"},
		"the same line":                 {"a\n", "b\n", "c\n", conflict},
		"two insertions at one point":   {"a\n", "a\nb\n", "a\nc\n", conflict},
		"insertion in a deleted range":  {"a\nb\nc\n", "a\nx\nb\nc\n", "c\n", conflict},
		"lines that would be joined":    {"a\nb\n", "a\nb\nc\n", "a\nB", conflict},
		"no final line ending":          {"a\nb\nc", "A\nb\nc", "a\nb\nC", "A\nb\nC"},
		"CRLF":                          {"a\r\nb\r\n", "A\r\nb\r\n", "a\r\nB\r\n", "A\r\nB\r\n"},
		"mixed endings":                 {"a\r\nb\nc\n", "a\r\nb\nC\r\n", "A\r\nb\nc\n", "A\r\nb\nC\r\n"},
		"ours converted the endings":    {"a\nb\n", "A\r\nb\r\n", "a\nB\n", "A\r\nB\r\n"},
		"UTF-16":                        {encodeUTF16LE("a\n上\n"), encodeUTF16LE("Ċ\n上\n"), encodeUTF16LE("a\né\n"), encodeUTF16LE("Ċ\né\n")},
		"ours converted the encoding":   {"a\nb\n", encodeUTF16LE("A\nb\n"), "a\né\n", encodeUTF16LE("A\né\n")},
		"ours added a BOM":              {"a\nb\n", utf8BOM + "a\nb\n", "A\nb\n", utf8BOM + "A\nb\n"},
		"Latin-1":                       {"\xe9\nb\n", "\xe9\xe9\nb\n", "\xe9\n\xfc\n", "\xe9\xe9\n\xfc\n"},
		"Latin-1 into converted UTF-8":  {"\xe9\nb\n", "é\nb\n", "\xe9\n\xfc\n", conflict},
		"theirs converted the encoding": {"a\nb\n", "A\nb\n", encodeUTF16LE("a\nb\n"), conflict},
		"binary":                        {"\x00\na\nb\n", "\x00\nA\nb\n", "\x00\na\nB\n", conflict},
	} {
		merged, ok := Merge([]byte(test.base), []byte(test.ours), []byte(test.theirs))
		if !ok {
			merged = []byte(conflict)
		}
		if string(merged) != test.expected {
			t.Errorf("%s: merged content = %q, expected %q", name, merged, test.expected)
		}
	}
}

// drawLines returns lines as source code has them: most are unique, and some repeat.
func drawLines(t *rapid.T, prefix string, count int) []string {
	lines := make([]string, count)
	for i := range lines {
		lines[i] = rapid.SampledFrom([]string{"%s %d", "%s: %d", "%s = %d", "%s(%d)", "}", ""}).Draw(t, "format") + "\n"
		if strings.Contains(lines[i], "%") {
			lines[i] = fmt.Sprintf(lines[i], prefix, i)
		}
	}
	return lines
}

func drawEdits(t *rapid.T, name string, lines []string) []string {
	for i := range rapid.IntRange(1, 3).Draw(t, "edits") {
		start := rapid.IntRange(0, len(lines)).Draw(t, "start")
		end := min(start+rapid.IntRange(0, 3).Draw(t, "deleted"), len(lines))
		lines = slices.Concat(lines[:start], drawLines(t, fmt.Sprint(name, i), rapid.IntRange(0, 3).Draw(t, "inserted")), lines[end:])
	}
	return lines
}

func TestMergeAgreesWithGitWhereGitMergesCleanly(t *testing.T) {
	dir, cleanCount := t.TempDir(), 0
	propertytest.Check(t, func(t *rapid.T) {
		base := drawLines(t, "base", rapid.IntRange(10, 120).Draw(t, "lines"))
		versions := map[string][]byte{}
		for _, name := range []string{"base", "ours", "theirs"} {
			lines := base
			if name != "base" {
				lines = drawEdits(t, name, base)
			}
			versions[name] = []byte(strings.Join(lines, ""))
			if err := os.WriteFile(filepath.Join(dir, name), versions[name], 0o600); err != nil {
				t.Fatal(err)
			}
		}
		command := exec.Command("git", "merge-file", "-p", "ours", "base", "theirs")
		command.Dir = dir
		expected, err := command.Output()
		// The exit code counts the conflicts, and is negative after an error.
		if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.ExitCode() > 0 && exit.ExitCode() < 128 {
			return
		} else if err != nil {
			t.Fatal(err)
		}
		cleanCount++
		if actual, ok := Merge(versions["base"], versions["ours"], versions["theirs"]); !ok || string(actual) != string(expected) {
			t.Fatalf("base %q\nours %q\ntheirs %q\nactual %q (merged: %v)\nexpected %q", versions["base"], versions["ours"], versions["theirs"], actual, ok, expected)
		}
	})
	if cleanCount == 0 {
		t.Error("git merge-file had a conflict in every case, expected at least one clean merge")
	}
}

func FuzzMergeWithOneUnchangedSide(f *testing.F) {
	f.Add("a\n\n\nb\n", "a\n\nb")
	f.Add("a\r\nb\r\n", "a\nb\n")
	f.Fuzz(func(t *testing.T, base, changed string) {
		if strings.Trim(base+changed, "ab \r\n") != "" {
			return
		}
		for _, sides := range [][2]string{{base, changed}, {changed, base}} {
			if actual, ok := Merge([]byte(base), []byte(sides[0]), []byte(sides[1])); !ok || string(actual) != changed {
				t.Errorf("Merge(%q, %q, %q) = %q, %v; expected %q", base, sides[0], sides[1], actual, ok, changed)
			}
		}
	})
}

func TestMergeCombinesChangesToAlternatingLines(t *testing.T) {
	propertytest.Check(t, func(t *rapid.T) {
		var base, ours, theirs, expected strings.Builder
		for i := range rapid.IntRange(1, 150).Draw(t, "lines") {
			original := fmt.Sprintln("line", i)
			changed := rapid.SampledFrom([]string{original, "new " + original, "new " + original + "after " + original}).Draw(t, "line")
			sides := [2]string{original, original}
			// Theirs changes every third line, and ours the others.
			sides[min(i%3, 1)] = changed
			base.WriteString(original)
			theirs.WriteString(sides[0])
			ours.WriteString(sides[1])
			expected.WriteString(changed)
		}
		// Both directions: an undo is the reverse of a change.
		for _, c := range [][4]string{{base.String(), ours.String(), theirs.String(), expected.String()}, {expected.String(), ours.String(), theirs.String(), base.String()}} {
			if actual, ok := Merge([]byte(c[0]), []byte(c[1]), []byte(c[2])); !ok || string(actual) != c[3] {
				t.Fatalf("Merge(%q, %q, %q) = %q, %v; expected a clean merge with the case's result", c[0], c[1], c[2], actual, ok)
			}
		}
	})
}
