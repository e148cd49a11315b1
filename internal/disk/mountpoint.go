package disk

import (
	"errors"
	"io"
	"os"
)

// OverwriteMountPoint copies the staged file over path, and removes it. A rename cannot replace a
// mount point, so this is not atomic: a crash can leave a mixture of both contents.
func OverwriteMountPoint(staged, path string) error {
	source, info, err := Open(staged)
	if err != nil {
		return err
	}
	defer source.Close()
	target, err := OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	if _, err = io.Copy(target, source); err == nil {
		err = errors.Join(target.Truncate(info.Size()), target.Sync())
	}
	if err := errors.Join(err, target.Close()); err != nil {
		return err
	}
	return Remove(staged)
}
