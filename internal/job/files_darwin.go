package job

import (
	"errors"
	"os"

	"belay/internal/disk"
)

// createScriptFile returns an unlinked file that contains text.
func createScriptFile(dir, text string) (*os.File, error) {
	file, err := disk.CreateAnonymous(dir)
	if err != nil {
		return nil, err
	}
	if _, err := file.WriteAt([]byte(text), 0); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

// growPipe does nothing where a pipe has a fixed size.
func growPipe(*os.File) {}
