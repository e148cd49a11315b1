package text_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"belay/internal/text"
)

func TestDiffOfLongFileIsMinimalAndApplies(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var before, after []byte
	var added, removed int
	for i := range 200_000 {
		line := fmt.Appendf(nil, "line %d\n", i)
		before = append(before, line...)
		if random.IntN(500) == 0 || i >= 60_000 && i < 70_000 {
			removed++
			continue
		}
		after = append(after, line...)
		if random.IntN(300) == 0 {
			after = fmt.Appendf(after, "new %d\n", i)
			added++
		}
	}
	diff := text.Compare(before, after)
	if diff.AddedLines != added || diff.RemovedLines != removed {
		t.Errorf("Compare counted +%d -%d lines, expected +%d -%d", diff.AddedLines, diff.RemovedLines, added, removed)
	}

	file := filepath.Join(t.TempDir(), "f")
	if err := os.WriteFile(file, before, 0o600); err != nil {
		t.Fatal(err)
	}
	apply := exec.Command("git", "apply")
	apply.Dir, apply.Stdin = filepath.Dir(file), bytes.NewBufferString(diff.Unified("a/f", "b/f"))
	out, err := apply.CombinedOutput()
	if actual, _ := os.ReadFile(file); err != nil || !bytes.Equal(actual, after) {
		t.Errorf("git apply did not produce the new version: %v: %s", err, out)
	}
}
