//go:build unix

package session

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"belay/api"
)

func TestTempDirsAreDistinctAndPrivate(t *testing.T) {
	names := map[string]bool{}
	long := strings.Repeat("x", 200)
	for _, key := range []Key{{"a", "w", "s"}, {"a", "w", "S"}, {"b", "w", "s"}, {"a", "v", "s"}, {"a", "w", ""}, {"a", "w", "../s"}, {"a", "w", long}, {"a", "w", long + "y"}} {
		name := getDirName(key)
		if names[name] || len(name) > 45 || strings.Trim(name, `0123456789abcdef/\`) != "" {
			t.Errorf("%v: directory name %s is duplicate, too long or not hex", key, name)
		}
		names[name] = true
	}
	f := newFixture(t, t.TempDir())
	defer f.Close()
	s := f.getSession("abc")
	if filepath.Base(s.TempPath()) != "616263" || pathExists(s.TempPath()) {
		t.Errorf("TempPath = %s, expected the base name 616263 and no directory before EnsureTempDir", s.TempPath())
	}
	if info, _ := os.Stat(filepath.Dir(f.createTempFile(s))); info.Mode().Perm() != 0o700 {
		t.Error(info.Mode())
	}
	f.assertNoError(os.RemoveAll(s.TempPath()))
	f.assertNoError(os.Symlink(t.TempDir(), s.TempPath()))
	if _, err := s.EnsureTempDir(); api.CodeOf(err) != api.PolicyDenied {
		t.Errorf("symlink at the path: error = %v, expected PolicyDenied", err)
	}
}
