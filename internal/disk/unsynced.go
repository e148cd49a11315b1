package disk

import (
	"bytes"
	"crypto/rand"
	"errors"
	"io/fs"
	"path/filepath"
)

// MkdirAllUnsynced is MkdirAll without fsync, for directories that need not survive a crash.
func MkdirAllUnsynced(path string, perm fs.FileMode) error {
	err := Mkdir(path, perm)
	if errors.Is(err, fs.ErrNotExist) && MkdirAllUnsynced(filepath.Dir(path), perm) == nil {
		err = Mkdir(path, perm)
	}
	if errors.Is(err, fs.ErrExist) {
		return nil
	}
	return err
}

// ReplaceUnsynced replaces the file or symlink at path by a rename, without fsync, unless it already contains data.
func ReplaceUnsynced(path string, data []byte, perm fs.FileMode) error {
	if old, _, err := ReadFile(path, int64(len(data))); err == nil && bytes.Equal(old, data) {
		return nil
	}
	tempPath := path + "." + rand.Text()
	file, err := Create(tempPath, perm)
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	err = errors.Join(err, file.Close())
	if err == nil {
		err = Rename(tempPath, path)
	}
	if err != nil {
		return errors.Join(err, Remove(tempPath))
	}
	return nil
}
