//go:build !linux

package fstree

import "os"

// A watcher is a no-op on this OS, which has no event queue that can be drained synchronously. Every
// barrier rescans the tree.
type watcher struct{}

func newWatcher(int) *watcher                            { return nil }
func (*watcher) close()                                  {}
func (*watcher) addDir(*os.File, int32) int32            { return 0 }
func (*watcher) addFile(string) int32                    { return 0 }
func (*watcher) assignWatch(*node, int32)                {}
func (*watcher) drainEvents(func(*node, Event)) (_ bool) { return true }

// listMappedFiles returns nil: this OS does not list other processes' mappings.
func listMappedFiles(string) []string { return nil }
