package agent

import (
	"path/filepath"
	"slices"
	"strings"
	"unicode"
)

// ListPatchPaths returns the absolute paths of the files that the headers of a "*** Begin Patch" block name,
// relative to dir. It accepts a malformed patch, because the client's parser may be more lenient than belay's.
func ListPatchPaths(patch, dir string) (paths []string) {
	for line := range strings.Lines(strings.TrimSpace(patch)) {
		for _, header := range []string{"*** Add File:", "*** Update File:", "*** Delete File:", "*** Move to:"} {
			if name, ok := strings.CutPrefix(line, header); ok {
				paths = append(paths, ResolvePath(dir, strings.TrimFunc(name, isJavaScriptSpace)))
			}
		}
	}
	slices.Sort(paths)
	return slices.Compact(paths)
}

// isJavaScriptSpace reports whether String.prototype.trim removes r.
func isJavaScriptSpace(r rune) bool { return r == '\uFEFF' || r != '\u0085' && unicode.IsSpace(r) }

// ResolvePath is path.resolve of Node.js: it makes path absolute and removes ".." lexically.
func ResolvePath(dir, path string) string {
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(dir, path)
}
