package broker

import (
	"crypto/rand"
	"errors"
	"io/fs"
	"path"

	"belay/internal/disk"
)

// maxAutoExecFileBytes limits the size of files that are authorized by content.
const maxAutoExecFileBytes = 4 << 20

func newSymlinkState(target string) FileState {
	return FileState{Mode: fs.ModeSymlink | fs.ModePerm, Content: []byte(target)}
}

func readFileState(path string) (FileState, error) {
	info, err := disk.Lstat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return FileState{Removed: true}, nil
	case err != nil:
		return FileState{}, err
	case info.Mode().Type() == fs.ModeSymlink:
		target, err := disk.Readlink(path)
		return newSymlinkState(target), err
	}
	content, _, err := disk.ReadFile(path, maxAutoExecFileBytes)
	return FileState{Mode: info.Mode().Perm(), Content: content}, err
}

// applyFileState atomically replaces file with the state s.
func applyFileState(file string, s FileState) error {
	if s.Removed {
		if err := disk.Remove(file); !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		return nil
	}
	tempPath := path.Join(path.Dir(file), disk.FormatTemporaryName(rand.Text()))
	if err := disk.MkdirAll(path.Dir(file), 0o755); err != nil {
		return err
	}
	err := writeFileState(tempPath, s)
	if err == nil {
		err = disk.Rename(tempPath, file)
	}
	if err != nil {
		_ = disk.Remove(tempPath)
	}
	return err
}

func writeFileState(path string, s FileState) error {
	if s.Mode.Type() == fs.ModeSymlink {
		return disk.Symlink(string(s.Content), path)
	}
	file, err := disk.Create(path, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(s.Content)
	return errors.Join(err, file.Chmod(s.Mode), file.Close())
}
