package history

import (
	"path/filepath"
	"strings"

	"belay/api"
)

// A pathCodec converts between real paths and stored paths.
type pathCodec struct{ root string }

// encode returns the stored form of path: valid UTF-8, and relative to the root if
// path is inside it.
func (p pathCodec) encode(path string) string {
	if path == p.root {
		return "."
	}
	return api.EncodePath(filepath.ToSlash(strings.TrimPrefix(path, p.root+string(filepath.Separator))))
}

func (p pathCodec) decode(stored string) string {
	path := filepath.FromSlash(api.DecodePath(stored))
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(p.root, path)
}
