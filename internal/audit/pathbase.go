package audit

import (
	"path/filepath"
	"slices"
	"strings"

	"belay/api"
	"belay/internal/pathutil"
)

// A PathBase normalizes the paths in a record, so that they do not depend on the caller's working
// directory. The zero PathBase leaves paths unchanged.
type PathBase struct {
	// Root is the workspace's first root, and WorkingDir is where relative paths start. Both are real
	// paths.
	Root, WorkingDir string

	// prefix is the request's own base for relative paths, in lexical form.
	prefix string
}

// normalize returns a path relative to Root if it is beneath Root, and absolute otherwise. It is
// purely lexical, so it does no I/O and discloses no symlink target.
func (p PathBase) normalize(encoded string) string {
	if p.WorkingDir == "" || len(encoded) > api.MaxPathBytes {
		return Text(encoded)
	}
	path := api.DecodePath(encoded)
	if p.prefix != "" && !filepath.IsAbs(path) {
		path = p.prefix + "/" + path
	}
	path, rest := splitAtDotDot(filepath.ToSlash(path))
	if path = filepath.Clean(path); !filepath.IsAbs(path) {
		path = filepath.Join(p.WorkingDir, path)
	}
	if pathutil.Within(path, p.Root) {
		relative, _ := filepath.Rel(p.Root, path) // both are absolute
		path = filepath.ToSlash(relative)
	}
	return Text(api.EncodePath(path + rest))
}

// splitAtDotDot splits path before the first ".." that follows a name. That name may be a symlink,
// so cancelling the two could record the wrong file.
func splitAtDotDot(path string) (plain, rest string) {
	if !strings.Contains(path, "/..") {
		return path, ""
	}
	parts := strings.Split(path, "/")
	isName := func(part string) bool { return part != "" && part != "." && part != ".." }
	if first := slices.IndexFunc(parts, isName); first >= 0 {
		if dotDot := slices.Index(parts[first:], ".."); dotDot >= 0 {
			plain = strings.Join(parts[:first+dotDot], "/")
			return plain, path[len(plain):]
		}
	}
	return path, ""
}
