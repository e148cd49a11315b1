//go:build unix

package fstree

import (
	"os"
	"path/filepath"
	"testing"
)

func TestWalkVisitsFilesInPathOrder(t *testing.T) {
	root := newTempRoot(t)
	writeFiles(t, root, "a/x", "", "a.c", "", "a0", "", "a-b/x", "", "B", "")
	assertNoError(t, os.Symlink("a", filepath.Join(root, "link")))
	assertVisible(t, newTestTree(t, root, Options{}), "B", "a-b/x", "a.c", "a/x", "a0", "link")
}
