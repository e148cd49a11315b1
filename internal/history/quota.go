package history

import (
	"log/slog"
	"os"
	"path/filepath"

	"belay/internal/disk"
)

// overQuotaFile exists in Options.Dir while history exceeds Options.MaxSize and nothing more may expire.
const overQuotaFile = "over-quota"

// GetRepositoryDir returns the Git repository of the history whose Options.Dir is dir.
func GetRepositoryDir(dir string) string { return filepath.Join(dir, "history.git") }

// IsOverQuota reports whether, at its last garbage collection, the history in dir exceeded
// Options.MaxSize with contents that only [History.Prune] deletes. The history need not be open.
func IsOverQuota(dir string) bool {
	_, err := disk.Lstat(filepath.Join(dir, overQuotaFile))
	return err == nil
}

// setOverQuota ignores errors: the file only causes a notice, and the next collection writes it again.
func setOverQuota(dir string, isOver bool) {
	switch path := filepath.Join(dir, overQuotaFile); {
	case isOver == IsOverQuota(dir):
	case isOver:
		slog.Warn("history exceeds undo.history_mb; run `belay prune --older-than AGE` in the workspace", "dir", dir)
		_ = os.WriteFile(path, nil, 0o600)
	default:
		_ = os.Remove(path)
	}
}
