//go:build !linux

package snapshot

// A closeWatcher is a no-op on this OS, which has no broker.
type closeWatcher struct{}

func startCloseWatcher(func()) *closeWatcher  { return nil }
func (*closeWatcher) addWatch(string) int32   { return 0 }
func (*closeWatcher) removeWatch(int32)       {}
func (*closeWatcher) drainCloses(func(int32)) {}
func (*closeWatcher) close()                  {}
