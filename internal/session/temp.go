package session

import (
	"crypto/sha256"
	"encoding/hex"
	"log/slog"
	"os"
	"path/filepath"

	"belay/api"
	"belay/internal/disk"
)

// Names are short because programs create sockets in their temporary directory, and
// a socket's path is limited to about 100 bytes.
const (
	scopeDigits      = 12
	maxPlainIDLength = 16
	hashedDigits     = 21 // odd, so it cannot collide with a hex-encoded ID
)

// getDirName returns a relative path: a hash of the client and workspace, then the hex-encoded ID.
func getDirName(key Key) string {
	name := hex.EncodeToString([]byte(key.ID))
	if key.ID == "" || len(key.ID) > maxPlainIDLength {
		name = computeHexHash(key.ID)[:hashedDigits]
	}
	return filepath.Join(computeHexHash(key.Client + "\x00" + key.Workspace)[:scopeDigits], name)
}

func computeHexHash(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:])
}

// TempPath returns the real path of the session's temporary directory, which may not exist yet.
func (s *Session) TempPath() string { return s.tempDir }

// EnsureTempDir creates the session's temporary directory if necessary and returns
// its real path. Only calls with local effects may use it.
func (s *Session) EnsureTempDir() (string, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ended {
		return "", s.newEndedError()
	}
	info, err := os.Lstat(s.tempDir)
	if err != nil {
		return s.tempDir, os.MkdirAll(s.tempDir, 0o700)
	}
	if !info.IsDir() {
		return "", api.Errorf(api.PolicyDenied, "the session's temporary directory %s has been replaced by a symlink or a file", s.tempDir).
			Next("Ask the owner to remove it, or start a new session.")
	}
	return s.tempDir, nil
}

// removeTree removes dir even if it has read-only subdirectories, as Go's module
// cache does. It only logs a failure, because the next sweep retries.
func removeTree(dir string) {
	if err := disk.ForceRemoveAll(dir); err != nil {
		slog.Warn("cannot remove a session's temporary directory", "error", err)
	}
}
