// Package pathutil compares file paths lexically, without I/O.
package pathutil

import (
	"os"
	"strings"
)

// Within reports whether path equals dir or is a descendant of it. Both must be
// clean. If dir is empty, the result is false.
func Within(path, dir string) bool {
	return isComponentBoundary(path, dir) && path[:len(dir)] == dir
}

// WithinFold is [Within] for a case-insensitive file system.
func WithinFold(path, dir string) bool {
	return isComponentBoundary(path, dir) && strings.EqualFold(path[:len(dir)], dir)
}

// isComponentBoundary reports whether a component of path ends at offset len(dir).
func isComponentBoundary(path, dir string) bool {
	n := len(dir)
	return n > 0 && len(path) >= n && (len(path) == n || os.IsPathSeparator(path[n]) || os.IsPathSeparator(dir[n-1]))
}
