package patch_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"belay/internal/propertytest"
	"belay/internal/text"
)

// lineGenerator has few distinct lines, so that hunks match at several offsets.
var lineGenerator = rapid.SampledFrom([]string{"a\n", "a\n", "a\n", "b\n", "b\n", "\n", "a\r\n", "-- c\n", "++ c\n", "\xe9 \n"})

func mutateLines(t *rapid.T, lines []string, maxChanges int) []string {
	lines = slices.Clone(lines)
	for range rapid.IntRange(0, maxChanges).Draw(t, "changes") {
		index := rapid.IntRange(0, len(lines)).Draw(t, "at")
		end := min(index+rapid.IntRange(0, 2).Draw(t, "removed"), len(lines))
		lines = slices.Replace(lines, index, end, rapid.SliceOfN(lineGenerator, 0, 4).Draw(t, "added")...)
	}
	return lines
}

func TestResultMatchesGitApply(t *testing.T) {
	dir := t.TempDir()
	runGit := func(t *rapid.T, contents files, input string, args ...string) (string, error) {
		for name, content := range contents {
			if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o644); err != nil {
				t.Fatal(err)
			}
		}
		command := exec.Command("git", args...)
		command.Dir, command.Stdin = dir, strings.NewReader(input)
		command.Env = []string{"HOME=" + dir, "GIT_CONFIG_NOSYSTEM=1", "GIT_CEILING_DIRECTORIES=" + filepath.Dir(dir)}
		out, err := command.Output()
		return string(out), err
	}
	compared := 0
	propertytest.Check(t, func(t *rapid.T) {
		lines := rapid.SliceOfN(lineGenerator, 20, 60).Draw(t, "lines")
		old, modified, diverged := strings.Join(lines, ""), strings.Join(mutateLines(t, lines, 5), ""), strings.Join(mutateLines(t, lines, 2), "")
		diff, _ := runGit(t, files{"f": old, "g": modified}, "", "diff", "--no-index", "-U"+rapid.SampledFrom([]string{"1", "2", "3"}).Draw(t, "context"), "f", "g")
		if diff == "" {
			return
		}
		diff = strings.Replace(diff, "b/g", "b/f", 2)
		if actual, _, err := applyPatch(files{"f": old}, diff); err != nil || actual["f"] != modified {
			t.Fatalf("applyPatch to the original file = %q, %v; expected the modified file for the diff:\n%s", actual["f"], err, diff)
		}
		if _, err := runGit(t, files{"f": diverged}, diff, "apply"); err != nil {
			return
		}
		expected, _ := os.ReadFile(filepath.Join(dir, "f"))
		if actual, _, err := applyPatch(files{"f": diverged}, diff); err != nil || actual["f"] != string(expected) {
			t.Fatalf("applyPatch to %q = %q, %v; expected git apply's %q for the diff:\n%s", diverged, actual["f"], err, expected, diff)
		}
		compared++
	})
	if compared == 0 {
		t.Error("git apply accepted no patch")
	}
}

func TestGeneratedDiffsApply(t *testing.T) {
	propertytest.Check(t, func(t *rapid.T) {
		lines := rapid.SliceOfN(rapid.OneOf(lineGenerator, rapid.StringMatching(`[a-z]{3}\n`)), 1, 300).Draw(t, "lines")
		version := func(lines []string) string {
			return strings.ToValidUTF8(strings.Join(lines, ""), "") + rapid.SampledFrom([]string{"", "end"}).Draw(t, "last")
		}
		old, modified := version(lines), version(mutateLines(t, lines, 40))
		if diff := text.Compare([]byte(old), []byte(modified)).Unified("a/f", "b/f"); old != modified {
			if actual, warnings, err := applyPatch(files{"f": old}, diff); err != nil || warnings != "" || actual["f"] != modified {
				t.Fatalf("applyPatch: content = %q, warnings = %q, error = %v; expected only the modified content for the diff:\n%s", actual["f"], warnings, err, diff)
			}
		}
	})
}
