package sandbox

import (
	"crypto/sha256"
	"encoding/hex"
	"os"
	"sync"
	"syscall"
)

// A tempAlias is a short path for a session's temp directory, where that cannot be mounted on /tmp. The
// address of a Unix socket has about 100 bytes, and programs create sockets several levels below TMPDIR.
type tempAlias struct {
	mu   sync.Mutex // guards path
	path string
}

// ensure returns a symlink to tempDir, or tempDir itself if another user has taken the name.
func (a *tempAlias) ensure(tempDir string) string {
	a.mu.Lock()
	defer a.mu.Unlock()
	sum := sha256.Sum256([]byte(tempDir))
	path := "/tmp/belay-" + hex.EncodeToString(sum[:5])
	target, err := os.Readlink(path)
	if err != nil && os.Symlink(tempDir, path) == nil {
		target = tempDir
	}
	if info, err := os.Lstat(path); err != nil || target != tempDir || int(info.Sys().(*syscall.Stat_t).Uid) != os.Geteuid() {
		return tempDir
	}
	a.path = path
	return path + "/" // with the slash, programs such as find and stat follow the symlink
}

func (a *tempAlias) remove() {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.path != "" {
		_ = os.Remove(a.path) // a cleaner of /tmp may have removed it
	}
}
