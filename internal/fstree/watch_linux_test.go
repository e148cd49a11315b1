package fstree

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
)

func TestOverflowOfTheEventQueueLosesNothing(t *testing.T) {
	root := newTempRoot(t)
	writeFiles(t, root, "a", "", "b", "", "deep/er/c", "old")
	m := mirror{subscription: newTestTree(t, root, Options{}).Subscribe(Visible)}
	m.assertCurrent(t)
	setting, err := os.ReadFile("/proc/sys/fs/inotify/max_queued_events")
	assertNoError(t, err)
	var capacity int
	_, err = fmt.Sscan(string(setting), &capacity)
	assertNoError(t, err)
	for i := range capacity + 1 { // alternating, since the kernel merges repeats
		assertNoError(t, os.Chmod(filepath.Join(root, "ab"[i%2:][:1]), 0o644))
	}
	writeFiles(t, root, "deep/er/c", "new", "deep/d", "")
	m.assertCurrent(t)
}
