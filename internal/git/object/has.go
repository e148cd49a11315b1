package object

import (
	"encoding/hex"
	"path/filepath"
	"strings"

	"belay/internal/disk"
)

// Has reports whether the database contains id. Unlike [Database.Read] it does not verify the hash, so
// its cost is independent of the object's size.
func (d Database) Has(id string) bool {
	if !isValidID(id) {
		return false
	}
	raw, _ := hex.DecodeString(id)
	for _, objectsDir := range listObjectDirs(filepath.Join(d.commonDir, "objects")) {
		if _, err := disk.Lstat(filepath.Join(objectsDir, id[:2], id[2:])); err == nil {
			return true
		}
		entries, _ := disk.ReadDir(filepath.Join(objectsDir, "pack"))
		for _, entry := range entries {
			if strings.HasSuffix(entry.Name(), ".idx") && indexContains(filepath.Join(objectsDir, "pack", entry.Name()), raw) {
				return true
			}
		}
	}
	return false
}

func indexContains(indexPath string, id []byte) bool {
	index, _, err := disk.Open(indexPath)
	if err != nil {
		return false
	}
	defer index.Close()
	_, err = pack{index: index}.findOffset(id)
	return err == nil
}
