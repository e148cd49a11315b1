//go:build !linux

package search

import (
	"errors"
	"io"
	"os"
	"path/filepath"

	"belay/internal/disk"
	"belay/internal/fstree"
)

// On other systems, files are read rather than mapped, and the index is on the Go heap.

func countAvailableMappings() int       { return 0 }
func (handle) mapFile(int) []byte       { return nil }
func unmapFile([]byte)                  {}
func allocate(size int) ([]byte, error) { return make([]byte, size), nil }
func deallocate([]byte)                 {}
func lowerThreadPriority()              {}

type handle struct{ file *os.File }

func openAt(dir *os.File, name string) (handle, error) {
	file, _, err := disk.Open(filepath.Join(dir.Name(), name))
	return handle{file}, err
}

// matchesStat reports whether the open file is the version that expected describes.
func (h handle) matchesStat(expected fstree.FileStat) bool {
	info, err := disk.Stat(h.file)
	return err == nil && fstree.NewFileStat(info) == expected
}

// readAt returns 0, nil at the end of the file.
func (h handle) readAt(buffer []byte, offset int64) (int, error) {
	n, err := h.file.ReadAt(buffer, offset)
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return n, err
}

func (h handle) close() { _ = h.file.Close() }
