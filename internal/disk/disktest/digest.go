package disktest

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// DigestTree returns the result of [DescribeTree] for each descendant of dir, by slash-separated relative
// path.
func DigestTree(t interface {
	Fatalf(format string, args ...any)
}, dir string) map[string]string {
	digest := map[string]string{}
	err := filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
		if err == nil && path != dir {
			digest[filepath.ToSlash(path[len(dir)+1:])], err = DescribeTree(path)
		}
		return err
	})
	if err != nil {
		t.Fatalf("%v", err)
	}
	return digest
}

// DescribeTree returns the mode and content hash of path, or its symlink target. It uses only package os.
func DescribeTree(path string) (string, error) {
	info, err := os.Lstat(path)
	if err != nil {
		return "", err
	}
	switch info.Mode().Type() {
	case 0:
		data, err := os.ReadFile(path)
		return fmt.Sprintf("%s %.8x", info.Mode(), sha256.Sum256(data)), err
	case fs.ModeSymlink:
		target, err := os.Readlink(path)
		return "-> " + target, err
	}
	return info.Mode().String(), nil
}
