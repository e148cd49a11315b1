//go:build tools

package fstree

import (
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"
)

// mount(2) requires root.
func TestMountOverDirectoryIsDetected(t *testing.T) {
	root := newTempRoot(t)
	point := filepath.Join(root, "point")
	writeFiles(t, point, "beneath", "")
	tree := newTestTree(t, root, Options{})
	assertVisible(t, tree, "point/beneath")
	assertNoError(t, unix.Mount("tmpfs", point, "tmpfs", 0, ""))
	t.Cleanup(func() { _ = unix.Unmount(point, unix.MNT_DETACH) })
	writeFiles(t, point, "above", "")
	assertVisible(t, tree, "point/above")
	assertNoError(t, unix.Unmount(point, 0))
	assertVisible(t, tree, "point/beneath")
}
