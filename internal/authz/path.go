package authz

import (
	"context"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"belay/api"
	"belay/internal/call"
	"belay/internal/disk"
	"belay/internal/pathutil"
	"belay/internal/policy"
	"belay/internal/policy/builder"
)

// sandboxTempDir is where sandboxed commands see the session's temporary directory.
const sandboxTempDir = "/tmp"

// AuthorizePath resolves a path from a request, authorizes the required access, and returns the real path.
func (a *Authorizer) AuthorizePath(ctx context.Context, c *call.Call, required policy.Permission, name string) (string, error) {
	path, err := ResolvePath(c, required, name, true)
	if err != nil {
		return "", err
	}
	return path, a.Authorize(ctx, c, c.Policy.Check(required, path))
}

// ResolvePath returns the real path for a path from a request, without authorizing access. It
// denies only a path that is hidden from the caller, and uses required to format that denial.
// If followLink is false, a symbolic link in the last component is not resolved.
func ResolvePath(c *call.Call, required policy.Permission, name string, followLink bool) (string, error) {
	path, err := MakeAbsolute(c, name)
	if err != nil {
		return "", err
	}
	resolved, hidden, err := c.Policy.ResolvePath(path, followLink)
	switch {
	case hidden:
		return "", c.Policy.Err(c.Policy.DenyHidden(required, api.DecodePath(name)))
	case err != nil:
		return "", err
	}
	if required&(policy.Write|policy.Delete|policy.Undo|policy.Exec) == 0 {
		resolved = findLayeredFile(c.Policy, resolved)
	}
	return resolved, ensureTempDir(c, resolved)
}

// findLayeredFile returns the path in a private layer at which commands have created the real path, such as
// the source of a dependency that they downloaded. If they have not, it returns path.
func findLayeredFile(p *policy.Policy, path string) string {
	layerPath := p.FindInLayer(path)
	if layerPath == "" || builder.PathExists(path) {
		return path
	}
	if info, err := disk.Lstat(layerPath); err != nil || !info.IsDir() && !info.Mode().IsRegular() {
		return path
	}
	return layerPath
}

// MakeAbsolute decodes a path from a request and makes it absolute. It does not
// clean the path, because ".." must be applied after symbolic links are resolved.
func MakeAbsolute(c *call.Call, name string) (string, error) {
	path, err := ExpandPrefix(c, api.DecodePath(name))
	switch {
	case err != nil:
		return "", err
	case strings.ContainsRune(path, 0) || len(path) > api.MaxPathBytes:
		return "", api.Errorf(api.InvalidArgument, "a path must have no NUL byte, and at most %d bytes", api.MaxPathBytes)
	case !filepath.IsAbs(path) && path != "" && os.IsPathSeparator(path[0]): // only on Windows
		return "", api.Errorf(api.InvalidArgument, "%s has no drive letter", api.ShowPath(path)).Next(`Pass a relative path, or one such as C:\project\file.`)
	case !filepath.IsAbs(path):
		return c.WorkingDir + string(filepath.Separator) + path, nil
	case isSessionTempPath(c.Policy, filepath.Clean(path)):
		path = c.Policy.TempDir + filepath.Clean(path)[len(sandboxTempDir):]
	}
	return path, ensureTempDir(c, path)
}

// ensureTempDir creates the session's temporary directory if path is in it.
// It fails if another type of file has replaced that directory.
func ensureTempDir(c *call.Call, path string) error {
	if !c.Policy.Contains(c.Policy.TempDir, path) {
		return nil
	}
	_, err := c.Session.EnsureTempDir()
	return err
}

// isSessionTempPath reports whether a path under /tmp refers to the session's temporary directory,
// which is the default because commands see it there. The path refers to the host's /tmp if a
// longer prefix of it exists there, or if it is inside or beside a directory that p grants.
func isSessionTempPath(p *policy.Policy, path string) bool {
	if runtime.GOOS != "linux" || !pathutil.Within(path, sandboxTempDir) || p.RunsOnHost() {
		return false
	}
	grantedDirs := slices.Concat(p.Roots, p.GitDirs, p.BoundDirs, p.WorkTrees, p.Toolchains.Readable, []string{p.TempDir, p.CacheDir})
	for _, grant := range p.Grants {
		if grant.Kind == policy.ReadPath || grant.Kind == policy.WritePath {
			grantedDirs = append(grantedDirs, grant.Name)
		}
	}
	if slices.ContainsFunc(grantedDirs, func(dir string) bool { return pathutil.Within(dir, sandboxTempDir) && pathutil.Within(path, dir) }) {
		return false
	}
	for prefix := path; prefix != sandboxTempDir; prefix = filepath.Dir(prefix) {
		// The sandbox creates mount points for grantedDirs in the session's /tmp.
		if slices.ContainsFunc(grantedDirs, func(dir string) bool { return pathutil.Within(dir, prefix) }) {
			return false
		}
		if builder.PathExists(p.TempDir + prefix[len(sandboxTempDir):]) {
			return true
		}
		if target, _ := os.Readlink(prefix); target == p.TempDir {
			return false // the short TMPDIR of a sandbox without a private /tmp
		}
		if builder.PathExists(prefix) && p.GetMissingPermissions(policy.List, prefix) == 0 {
			return false
		}
	}
	return true
}
