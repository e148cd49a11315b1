package disk

import (
	"errors"
	"testing"

	"golang.org/x/sys/unix"
)

func TestOpenByComponentsRejectsSymlinks(t *testing.T) {
	dir := newSymlinkTree(t)
	for path, expected := range map[string]error{
		"/real/file":     nil,
		"/real/.":        nil,
		"/linked/file":   unix.ELOOP,
		"/linked/.":      unix.ELOOP,
		"/pointer":       unix.ELOOP,
		"/real/file/sub": unix.ENOTDIR,
		"/missing/file":  unix.ENOENT,
	} {
		fd, err := openByComponents(dir+path, unix.O_RDONLY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
		if err == nil {
			err = unix.Close(fd)
		}
		if !errors.Is(err, expected) {
			t.Errorf("%s returned error %v, expected %v", path, err, expected)
		}
	}
}
