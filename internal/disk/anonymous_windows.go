package disk

import (
	"crypto/rand"
	"os"
	"path/filepath"

	"golang.org/x/sys/windows"
)

// CreateAnonymous returns a temporary file in dir that is deleted on close, also if the process is killed.
func CreateAnonymous(dir string) (*os.File, error) {
	return os.OpenFile(filepath.Join(dir, "anonymous-"+rand.Text()), os.O_RDWR|os.O_CREATE|os.O_EXCL|windows.O_FILE_FLAG_DELETE_ON_CLOSE, 0o600)
}
