package authz

import (
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"belay/api"
	"belay/internal/call"
)

// ExpandPrefix replaces a leading ~, $HOME or $TMPDIR, or a file URL, with an absolute path. It
// rejects any other leading variable, which would otherwise become a directory of that name.
func ExpandPrefix(c *call.Call, path string) (string, error) {
	prefix := call.FindShellPrefix(path)
	switch prefix {
	case "":
		return path, nil
	case "~", "$HOME", "${HOME}", "%USERPROFILE%":
		if home, err := os.UserHomeDir(); err == nil && c.Client.IsOwner() {
			return home + path[len(prefix):], nil
		}
	case "$TMPDIR", "${TMPDIR}":
		return c.Policy.TempDir + path[len(prefix):], nil
	case "file:":
		if u, err := url.Parse(path); err == nil && (u.Host == "" || u.Host == "localhost") && u.Path != "" && !strings.ContainsAny(path, "?#") {
			if filepath.VolumeName(u.Path[1:]) != "" { // file:///C:/dir
				return u.Path[1:], nil
			}
			return u.Path, nil
		}
	}
	return "", api.Errorf(api.InvalidArgument, "the path %s starts with %s, which cannot be expanded", api.ShowPath(api.EncodePath(path)), prefix).
		Next("Pass an absolute or a relative path. For a directory that really has this name, start with ./")
}
