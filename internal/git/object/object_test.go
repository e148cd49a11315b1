//go:build unix

package object

import (
	"bytes"
	"compress/zlib"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"belay/internal/git/refs"
)

// createCommits is a script that commits small changes to files and trees, so that packs contain
// deltas.
const createCommits = `
git init -q --object-format=$FORMAT . && mkdir -p sub/deep && seq 2000 >sub/deep/numbers
for n in $(seq 20); do echo $n >sub/file$n; done
for n in 1 2 3 4 5 6; do echo $n >>sub/deep/numbers; git add -A; git commit -qm $n; done
`

func runShell(t testing.TB, dir, format, script string) string {
	t.Helper()
	command := exec.Command("bash", "-ec", script)
	command.Dir = dir
	command.Env = []string{
		"PATH=" + os.Getenv("PATH"), "HOME=" + dir, "FORMAT=" + format,
		"GIT_AUTHOR_NAME=t", "GIT_AUTHOR_EMAIL=t@example.com", "GIT_COMMITTER_NAME=t", "GIT_COMMITTER_EMAIL=t@example.com",
	}
	out, err := command.CombinedOutput()
	if err != nil {
		t.Fatalf("script failed: %v\n%s", err, out)
	}
	return strings.TrimSpace(string(out))
}

func newTempDir(t testing.TB) string {
	t.Helper()
	dir, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	return dir
}

func TestReadsWhatGitStored(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ format, store, top string }{
		"loose":         {"sha1", "", "."},
		"offset deltas": {"sha1", "git gc -q", "."},
		"ref deltas":    {"sha1", "git -c repack.useDeltaBaseOffset=false repack -qad", "."},
		"sha256":        {"sha256", "git gc -q", "."},
		"alternates":    {"sha1", "git gc -q; git clone -q --shared . copy", "copy"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir := newTempDir(t)
			runShell(t, dir, c.format, createCommits+c.store)
			dir = filepath.Join(dir, c.top)
			gitDir := filepath.Join(dir, ".git")
			db := Open(gitDir)
			for line := range strings.Lines(runShell(t, dir, "", "git cat-file --batch-all-objects --batch-check")) {
				kind, data, err := db.Read(strings.Fields(line)[0])
				if err != nil || !strings.HasSuffix(strings.TrimSpace(line), fmt.Sprint(" ", kind, " ", len(data))) {
					t.Errorf("Read returned, for %s, a %s of %d bytes and error %v; expected Git's type and size", line, kind, len(data), err)
				}
			}
			head, err := refs.Resolve(gitDir, gitDir, "HEAD")
			if err != nil {
				t.Fatal(err)
			}
			entry, err := db.Lookup(head, "sub/deep/numbers")
			if expected := (Entry{0o100644, runShell(t, dir, "", "git rev-parse HEAD:sub/deep/numbers")}); err != nil || entry != expected {
				t.Errorf("Lookup = %v, %v; expected %v", entry, err, expected)
			}
			for _, path := range []string{"sub/none", "sub/file1/below", "sub/dee"} {
				if _, err := db.Lookup(head, path); !errors.Is(err, fs.ErrNotExist) {
					t.Errorf("Lookup(%s) error = %v, expected fs.ErrNotExist", path, err)
				}
			}
		})
	}
}

func TestReadRejectsHashMismatch(t *testing.T) {
	t.Parallel()
	dir := newTempDir(t)
	id := runShell(t, dir, "", "git init -q . && echo true | git hash-object -w --stdin")
	var forged bytes.Buffer
	writer := zlib.NewWriter(&forged)
	_, _ = writer.Write([]byte("blob 5\x00fake\n"))
	path := filepath.Join(dir, ".git", "objects", id[:2], id[2:])
	if err := errors.Join(writer.Close(), os.Remove(path), os.WriteFile(path, forged.Bytes(), 0o600)); err != nil {
		t.Fatal(err)
	}
	if _, data, err := Open(filepath.Join(dir, ".git")).Read(id); !errors.Is(err, ErrCorrupt) {
		t.Errorf("Read = %q, %v; expected ErrCorrupt", data, err)
	}
}

func FuzzPack(f *testing.F) {
	dir := newTempDir(f)
	stem := strings.TrimSuffix(runShell(f, dir, "sha1", createCommits+"git gc -q; ls $PWD/.git/objects/pack/*.idx"), ".idx")
	index, _ := os.ReadFile(stem + ".idx")
	objects, _ := os.ReadFile(stem + ".pack")
	for i := range int64(40) {
		f.Add(index, objects, index[indexIDsOffset+i*20:][:20])
	}
	f.Fuzz(func(t *testing.T, index, objects, id []byte) {
		_, data, _ := pack{bytes.NewReader(index), bytes.NewReader(objects)}.readObject(id)
		if len(data) > maxObjectBytes {
			t.Errorf("readObject returned %d bytes, more than maxObjectSize", len(data))
		}
		_, _ = findEntry(data, "numbers", len(id))
	})
}
