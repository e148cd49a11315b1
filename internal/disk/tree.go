package disk

import (
	"io/fs"
	"os"
	"path/filepath"
)

// ForceRemoveAll is [os.RemoveAll] for a tree that may have read-only directories, as Go's module cache does.
func ForceRemoveAll(dir string) error {
	if os.RemoveAll(dir) == nil {
		return nil
	}
	if root, err := os.OpenRoot(filepath.Dir(dir)); err == nil {
		defer root.Close()
		_ = fs.WalkDir(root.FS(), filepath.Base(dir), func(path string, entry fs.DirEntry, err error) error {
			if err == nil && entry.IsDir() {
				_ = root.Chmod(path, 0o700) // RemoveAll below reports any failure
			}
			return nil
		})
	}
	return os.RemoveAll(dir)
}

// MeasureTree returns the total size in bytes of the regular files beneath dir. It skips what it cannot read.
func MeasureTree(dir string) (size int64) {
	_ = filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			if info, err := entry.Info(); err == nil {
				size += info.Size()
			}
		}
		return nil
	})
	return size
}
