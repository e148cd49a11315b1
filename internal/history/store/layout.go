package store

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"belay/internal/disk"
)

// storageVersion is the format version of the repository and of all history data in it.
// Version 1 had no chunked contents, and is otherwise a subset of version 2.
const storageVersion = "2"

// repositoryConfig sets preciousObjects, so that a manual `git gc` does not delete blobs that
// only the undo baseline refers to.
const repositoryConfig = `[core]
	repositoryformatversion = 1
	bare = true
[extensions]
	objectformat = sha256
	preciousObjects = true
[gc]
	auto = 0
[belay]
	storageVersion = ` + storageVersion + "\n"

func checkLayout(dir string) error {
	data, _, err := disk.ReadFile(filepath.Join(dir, "config"), 1<<20)
	if errors.Is(err, fs.ErrNotExist) {
		return createLayout(dir)
	} else if err != nil {
		return err
	}
	found, versionOffset, lineOffset := "none", 0, 0
	for line := range strings.Lines(string(data)) {
		if key, value, _ := strings.Cut(line, "="); strings.EqualFold(strings.TrimSpace(key), "storageVersion") {
			found = strings.TrimSpace(value)
			versionOffset = lineOffset + strings.LastIndex(line, found)
		}
		lineOffset += len(line)
	}
	switch found {
	case storageVersion:
		return nil
	case "1":
		return upgradeLayout(dir, int64(versionOffset))
	}
	return newCorruptError(dir, "belay.storageVersion is %s, and this version of belay supports only 1 and %s", found, storageVersion)
}

// upgradeLayout overwrites the one byte of the config at versionOffset. That is atomic,
// and needs no free space.
func upgradeLayout(dir string, versionOffset int64) error {
	file, err := disk.OpenFile(filepath.Join(dir, "config"), os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	if _, err = file.WriteAt([]byte(storageVersion), versionOffset); err == nil {
		err = file.SyncData()
	}
	return errors.Join(err, file.Close())
}

// createLayout writes the config last: a repository without one is unfinished.
func createLayout(dir string) error {
	for _, subdir := range []string{getPackDir(dir), filepath.Join(dir, "refs")} {
		if err := disk.MkdirAll(subdir, 0o700); err != nil {
			return err
		}
	}
	if err := disk.WriteFile(filepath.Join(dir, "HEAD"), []byte("ref: refs/heads/main\n"), 0o600); err != nil {
		return err
	}
	return disk.WriteFile(filepath.Join(dir, "config"), []byte(repositoryConfig), 0o600)
}

func getPackDir(dir string) string { return filepath.Join(dir, "objects", "pack") }
