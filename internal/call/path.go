package call

import (
	"io/fs"
	"path/filepath"
	"strconv"
	"strings"

	"belay/api"
	"belay/internal/disk"
	"belay/internal/pathutil"
	"belay/internal/text"
)

// FormatPath returns a real path as responses encode it and requests accept it:
// relative to WorkingDir if both are in the same root, and otherwise absolute.
func (c *Call) FormatPath(path string) string {
	for _, root := range c.Workspace.Roots {
		if pathutil.Within(c.WorkingDir, root) && pathutil.Within(path, root) {
			if relative, err := filepath.Rel(c.WorkingDir, path); err == nil {
				relative = filepath.ToSlash(relative)
				if FindShellPrefix(relative) != "" {
					relative = "./" + relative
				}
				return api.EncodePath(relative)
			}
		}
	}
	return api.EncodePath(path)
}

// FindShellPrefix returns the first component of path if a shell or a browser would expand it: "~",
// "file:", or an upper-case variable that a separator follows. Otherwise it returns "".
func FindShellPrefix(path string) string {
	if path == "" || !strings.ContainsAny(path[:1], "~$%f") {
		return ""
	}
	first, _, hasSeparator := strings.Cut(filepath.ToSlash(path), "/")
	name := strings.Trim(first, "${}%")
	isVariable := (first[0] == '$' || first[0] == '%') && name != "" && name[0] >= 'A' && strings.Trim(name, "ABCDEFGHIJKLMNOPQRSTUVWXYZ_0123456789") == ""
	if first == "~" || first == "$HOME" || hasSeparator && (isVariable || first == "file:") {
		return first
	}
	return ""
}

// ShowPath returns a real path as error messages and notes print it.
func (c *Call) ShowPath(path string) string { return api.ShowPath(c.FormatPath(path)) }

// FormatDiffName returns a real path as a diff names it, after the a/ or b/ prefix.
func (c *Call) FormatDiffName(path string) string {
	return strings.TrimPrefix(api.DecodePath(c.FormatPath(path)), "/")
}

// QuotePaths joins real paths with "and". It escapes non-ASCII characters, so that
// confusable names differ visibly, in a form that requests accept.
func (c *Call) QuotePaths(paths ...string) string {
	names := make([]string, len(paths))
	for i, path := range paths {
		names[i] = api.DecodePath(c.FormatPath(path))
		if quoted := strconv.QuoteToASCII(names[i]); strings.Contains(quoted, `\`) {
			names[i] = quoted
		}
	}
	return strings.Join(names, " and ")
}

// WrapPathError prefixes an engine's error with the name of the file at a real path.
func (c *Call) WrapPathError(path string, err error) *api.Error {
	return text.PrefixError(c.ShowPath(path), err)
}

// NewFileTypeError reports that a real path has the type mode instead of being a regular file.
func (c *Call) NewFileTypeError(path string, mode fs.FileMode) error {
	code := api.SpecialFile
	if mode.IsDir() {
		code = api.IsDirectory
	}
	return api.Errorf(code, "%v", &disk.KindError{Path: c.ShowPath(path), Mode: mode})
}

// FormatFileType returns the name that responses use for the type of mode.
func FormatFileType(mode fs.FileMode) string {
	switch mode.Type() {
	case 0:
		return "file"
	case fs.ModeDir:
		return "directory"
	case fs.ModeSymlink:
		return "symlink"
	case fs.ModeNamedPipe:
		return "fifo"
	case fs.ModeSocket:
		return "socket"
	}
	return "device"
}
