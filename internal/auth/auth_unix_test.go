//go:build unix

package auth

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestWorldWritablePolicyIsRejected(t *testing.T) {
	f := newFixture(t)
	f.setPolicy(t, readPolicy)
	assertNoError(t, f.CheckPolicy())
	assertNoError(t, os.Chmod(f.options.PolicyPath, 0o666))
	if f.CheckPolicy() == nil {
		t.Error("CheckPolicy accepted a world-writable file")
	}
}

func TestClientDirsStayInAllowedParentsAndIgnoreSymlinksThere(t *testing.T) {
	f := newFixture(t)
	served := filepath.Join(f.root, "served")
	assertNoError(t, os.Symlink("served", filepath.Join(f.root, "alias")))
	assertNoError(t, os.Symlink("../b", filepath.Join(served, "a", "link")))
	token := f.pairClient("ci")
	for path, expected := range map[string][]string{
		"ROOT/alias/a":       {filepath.Join(served, "a")},
		"ROOT/served/a/link": {filepath.Join(served, "a", "link")},
		"ROOT":               {served},
		"ROOT/served2":       nil,
		"ROOT/served/../x":   nil,
	} {
		f.setPolicy(t, strings.Replace(readPolicy, "ROOT/served/a", path, 1))
		var actual []string
		for _, dir := range must(f.Authenticate(token)).Policy.Dirs {
			actual = append(actual, dir.Path)
		}
		if !slices.Equal(actual, expected) {
			t.Errorf("%s grants %q, expected %q", path, actual, expected)
		}
	}
}

func TestProtectedPathsInAllowedParentsAreRejected(t *testing.T) {
	f := newFixture(t)
	assertNoError(t, os.Symlink("served/a", filepath.Join(f.root, "into")))
	assertNoError(t, os.Symlink("..", filepath.Join(f.root, "served", "out")))
	for path, rejected := range map[string]bool{"policy.toml": false, "served2/state": false, "served/state": true, "into/p": true, "served/out/p": true, ".": true} {
		if err := checkOutsideParents(f.options.AllowedParents, []string{filepath.Join(f.root, path)}); (err != nil) != rejected {
			t.Errorf("checkOutsideParents(%s) error = %v, expected the opposite verdict", path, err)
		}
	}
}
