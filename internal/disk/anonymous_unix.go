//go:build unix

package disk

import (
	"errors"
	"os"
)

// CreateAnonymous returns a temporary file in dir that is deleted on close, also if the process is killed.
func CreateAnonymous(dir string) (*os.File, error) {
	file, err := os.CreateTemp(dir, "anonymous-")
	if err != nil {
		return nil, err
	}
	if err := os.Remove(file.Name()); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}
