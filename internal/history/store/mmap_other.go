//go:build !unix

package store

import (
	"io"
	"os"
)

func mapFile(file *os.File, size int64) ([]byte, error) {
	data := make([]byte, size)
	_, err := io.ReadFull(file, data)
	return data, err
}

func unmapFile([]byte) error { return nil }
