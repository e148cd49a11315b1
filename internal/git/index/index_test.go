//go:build unix

package index

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// runShell runs script in dir without system or global Git config.
func runShell(t testing.TB, dir, script string) string {
	t.Helper()
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir = dir
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + dir, "GIT_CONFIG_NOSYSTEM=1"}
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("script %s failed: %v", script, err)
	}
	return string(out)
}

func createRepository(t testing.TB, hash string, version int) string {
	t.Helper()
	dir := t.TempDir()
	runShell(t, dir, fmt.Sprintf(`git init -q --object-format=%s
		long=lib/$(printf %%0200d 0); mkdir -p $long
		echo 1 >a; echo 2 >lib.go; echo 3 >$long/b; echo 4 >z; ln -s a link; chmod +x z
		git add .; git write-tree
		if [ %[2]d -gt 2 ]; then echo 5 >later; git add -N later; fi
		git update-index --index-version %[2]d`, hash, version))
	return dir
}

func readIndexFile(t testing.TB, dir string) []byte {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(dir, ".git", "index"))
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func parseIndexFile(t *testing.T, dir string) Index {
	t.Helper()
	index, err := Parse(readIndexFile(t, dir))
	if err != nil {
		t.Fatal(err)
	}
	return index
}

// formatEntries formats index like git ls-files --stage.
func formatEntries(index Index) string {
	var text strings.Builder
	for _, e := range index.Entries {
		fmt.Fprintf(&text, "%o %x %d\t%s\n", e.Mode, e.Object, e.Flags>>12&3, e.Path)
	}
	return text.String()
}

func TestParseAgreesWithGit(t *testing.T) {
	for _, hash := range []string{"sha1", "sha256"} {
		for version := 2; version <= 4; version++ {
			dir := createRepository(t, hash, version)
			if actual, expected := formatEntries(parseIndexFile(t, dir)), runShell(t, dir, "git ls-files --stage"); actual != expected {
				t.Errorf("%s, version %d: parsed entries:\n%sexpected those of git ls-files:\n%s", hash, version, actual, expected)
			}
		}
	}
}

func TestLoadMergesSplitIndex(t *testing.T) {
	for _, hash := range []string{"sha1", "sha256"} {
		dir := createRepository(t, hash, 4)
		for _, script := range []string{
			"mkdir many; (cd many; touch $(seq 100 499)); git add many",
			"git config splitIndex.maxPercentChange 100; git update-index --split-index",
			"echo 9 >a; echo 9 >many/499; touch b; git add a b many; git rm -qf z many/2* many/3*",
		} {
			runShell(t, dir, script)
			index, err := Load(func(name string) []byte {
				data, _ := os.ReadFile(filepath.Join(dir, ".git", name))
				return data
			})
			if actual, expected := formatEntries(index), runShell(t, dir, "git ls-files --stage"); err != nil || actual != expected {
				t.Errorf("%s, after %s: error = %v, entries:\n%sexpected those of git ls-files:\n%s", hash, script, err, actual, expected)
			}
		}
		if parseIndexFile(t, dir).Split == "" {
			t.Error("Split is empty, expected the ID of the shared index")
		}
	}
}

func TestEqualComparesOnlyStagedContent(t *testing.T) {
	for script, expected := range map[string]bool{
		"touch -t 200101010000 a; git status":   true,
		"git update-index --index-version 4":    true,
		"echo 9 >a; git add a":                  false,
		"git update-index --chmod=+x a":         false,
		"git update-index --skip-worktree a":    false,
		"git update-index --assume-unchanged a": false,
		"git rm -q --cached z":                  false,
	} {
		dir := createRepository(t, "sha1", 2)
		before, beforeBytes := parseIndexFile(t, dir), readIndexFile(t, dir)
		runShell(t, dir, script)
		if string(beforeBytes) == string(readIndexFile(t, dir)) {
			t.Fatalf("%s did not rewrite the index", script)
		}
		if actual := before.Equal(parseIndexFile(t, dir)); actual != expected {
			t.Errorf("after %s: Equal = %v, expected %v", script, actual, !actual)
		}
	}
}

func TestTracksFilesAndParentDirs(t *testing.T) {
	index := parseIndexFile(t, createRepository(t, "sha1", 2))
	for path, expected := range map[string]bool{"a": true, "lib": true, "lib.go": true, "li": false, "lib/x": false, "zz": false} {
		if actual := index.Tracks(path); actual != expected {
			t.Errorf("Tracks(%q) = %v, expected %v", path, actual, !actual)
		}
	}
}

func TestOnlyTheExtensionsThatGitCanReadAreAccepted(t *testing.T) {
	plain := readIndexFile(t, createRepository(t, "sha1", 2))
	for name, expected := range map[string]bool{"NEXT": true, "sdir": true, "next": false} {
		end := len(plain) - 20
		if _, err := Parse(fmt.Appendf(nil, "%s%s\x00\x00\x00\x00%s", plain[:end], name, plain[end:])); (err == nil) != expected {
			t.Errorf("Parse with extension %s returned error %v, expected the opposite verdict", name, err)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add(readIndexFile(f, createRepository(f, "sha1", 3)))
	f.Add(readIndexFile(f, createRepository(f, "sha256", 4)))
	f.Fuzz(func(t *testing.T, data []byte) {
		index, err := Parse(data)
		if err == nil && len(index.Entries)*statSize > len(data) {
			t.Errorf("Parse returned %d entries from %d bytes, expected at most one per statSize bytes", len(index.Entries), len(data))
		}
	})
}
