//go:build unix

package refs

import (
	"encoding/hex"
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestResolveAndListTipsAgreeWithGit(t *testing.T) {
	root, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	command := exec.Command("bash", "-ec", `commit() { git -c user.name=t -c user.email=t@example.com commit -q --allow-empty -m $1; }
		git init -q; commit first; git branch packed; git pack-refs --all; commit second
		git worktree add -q --detach linked; (cd linked; commit third)
		git symbolic-ref refs/heads/loop refs/heads/loop
		git rev-parse packed HEAD worktrees/linked/HEAD`)
	command.Dir = root
	command.Env = []string{"HOME=" + root, "PATH=" + os.Getenv("PATH")}
	output, err := command.Output()
	if err != nil {
		t.Fatal(err)
	}
	expected, common := strings.Fields(string(output)), root+"/.git"
	tips := ListTips(common)
	for i, ref := range []struct{ gitDir, name string }{
		{common, "refs/heads/packed"}, {common, "HEAD"}, {common + "/worktrees/linked", "HEAD"},
	} {
		if actual, err := Resolve(ref.gitDir, common, ref.name); err != nil || actual != expected[i] {
			t.Errorf("Resolve(%v) = %q, %v; expected %q", ref, actual, err, expected[i])
		}
		if !slices.Contains(tips, expected[i]) {
			t.Errorf("ListTips = %q, expected it to contain %q", tips, expected[i])
		}
	}
	for _, name := range []string{"refs/heads/missing", "refs/heads/loop", "../.git/HEAD"} {
		if _, err := Resolve(common, common, name); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("Resolve(%q) returned error %v, expected fs.ErrNotExist", name, err)
		}
	}
}

func FuzzParseObjectIDs(f *testing.F) {
	f.Add([]byte("# pack-refs\n" + strings.Repeat("aB", 20) + " refs/heads/main\n"))
	f.Fuzz(func(t *testing.T, content []byte) {
		for _, id := range ParseObjectIDs(content) {
			if raw, _ := hex.DecodeString(id); hex.EncodeToString(raw) != id || len(raw) != 20 && len(raw) != 32 {
				t.Errorf("ParseObjectIDs returned the invalid ID %q", id)
			}
		}
	})
}
