package authz

import (
	"errors"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"slices"

	"belay/api"
	"belay/internal/call"
	"belay/internal/config"
	"belay/internal/pathutil"
	"belay/internal/policy"
	"belay/internal/policy/builder"
	"belay/internal/session"
	"belay/internal/workspace"
)

// A Resolver finds the workspace and session that a call's headers name.
type Resolver struct {
	// Dirs has the real paths of the home and state directories.
	Dirs config.Dirs
	// AllowedParents are real paths. Network callers can browse, open and create workspaces only beneath them.
	AllowedParents []string
	Workspaces     *workspace.Registry
	Sessions       *session.Registry
	Policies       *builder.Builder
}

// ResolveWorkspace sets c.Workspace and c.WorkingDir. The working directory need not
// exist: a caller may have removed it, and must be able to undo that.
func (r *Resolver) ResolveWorkspace(c *call.Call) error {
	if c.Parent != nil {
		c.Workspace, c.WorkingDir = c.Parent.Workspace, c.Parent.WorkingDir
		return nil
	}
	roots, dir, err := r.FindRoots(c)
	switch {
	case err != nil:
		return err
	case dir == "":
		dir = roots[0]
	case findContainingRoot(roots, dir) == "":
		return api.Errorf(api.InvalidArgument, "the header %s names a directory outside the workspace", api.HeaderWorkingDir).
			Next("Send a directory in %s, or omit the header.", policy.Quote(roots[0]))
	}
	// A read that names an open workspace by id skips the check that its directory was not replaced.
	if !c.Operation.HasEffects() {
		c.Workspace = r.Workspaces.FindOpen(c.Header.Get(api.HeaderWorkspace))
	}
	if c.Workspace == nil {
		if c.Workspace, err = r.Workspaces.Open(roots); err != nil {
			return err
		}
	}
	c.WorkingDir = dir
	return nil
}

// FindRoots returns the roots of the workspace that c's headers select, and the
// real path of the working directory that they name, if any.
func (r *Resolver) FindRoots(c *call.Call) (roots []string, dir string, err error) {
	name, err := decodePathHeader(c, api.HeaderWorkspace)
	if err != nil {
		return nil, "", err
	}
	if dir, err = r.resolveWorkingDir(c); err != nil {
		return nil, "", err
	}
	switch {
	case workspace.IsID(name):
		roots, err = r.Workspaces.LoadRoots(name)
		if err == nil && !r.CanOpen(c, roots...) {
			err = newOutsideParentsError("workspace " + name)
		}
	case name != "":
		roots = make([]string, 1)
		roots[0], err = r.AuthorizeExistingRoot(c, name)
	case dir != "":
		roots, err = r.findEnclosingRoots(c, dir)
	default:
		roots, err = r.ensureDefaultRoots(c)
	}
	return roots, dir, err
}

func (r *Resolver) resolveWorkingDir(c *call.Call) (string, error) {
	dir, err := decodePathHeader(c, api.HeaderWorkingDir)
	switch {
	case dir == "":
		return "", err
	case !filepath.IsAbs(dir):
		return "", api.Errorf(api.InvalidArgument, "the header %s is %q, which is not an absolute path", api.HeaderWorkingDir, dir).
			Next("Send the absolute path of a directory in the workspace, or omit the header.")
	}
	return r.AuthorizeRoot(c, dir)
}

// findEnclosingRoots returns the roots of the workspace that contains the real path dir.
func (r *Resolver) findEnclosingRoots(c *call.Call, dir string) ([]string, error) {
	roots := r.Workspaces.FindEnclosing(dir, r.Dirs.Home)
	switch {
	case roots == nil && (c.Via == api.ViaCLI || c.Via == api.ViaAgent):
		return nil, api.Errorf(api.InvalidArgument, "%s is the home directory or a file system root, so it is not an implicit workspace", dir).
			Next("Change to a project's directory, or pass --workspace %s.", dir)
	case roots == nil:
		return r.ensureDefaultRoots(c)
	case !r.CanOpen(c, roots...):
		roots = []string{dir}
	}
	root := findContainingRoot(roots, dir)
	return roots, checkIsDir(root, root)
}

// ensureDefaultRoots creates and returns the workspace for the owner's sessions that have no project.
func (r *Resolver) ensureDefaultRoots(c *call.Call) ([]string, error) {
	if !c.Client.IsOwner() {
		return nil, api.Errorf(api.InvalidArgument, "the request specifies no workspace").
			Next("Send the header %s with an id or a path; ListAllowedParent lists your directories.", api.HeaderWorkspace)
	}
	root := filepath.Join(r.Dirs.Data, "workspace")
	if err := os.MkdirAll(root, 0o700); err != nil {
		return nil, err
	}
	root, err := policy.RealPath(root)
	return []string{root}, err
}

// findContainingRoot returns the first of roots that contains the real path, or "".
func findContainingRoot(roots []string, path string) string {
	if i := slices.IndexFunc(roots, func(root string) bool { return pathutil.Within(path, root) }); i >= 0 {
		return roots[i]
	}
	return ""
}

func decodePathHeader(c *call.Call, name string) (string, error) {
	value, err := url.PathUnescape(c.Header.Get(name))
	if err != nil {
		return "", api.Errorf(api.InvalidArgument, "the header %s is not percent-encoded: %v", name, err)
	}
	return value, nil
}

// AuthorizeExistingRoot is AuthorizeRoot for a directory that must exist. It
// authorizes first, so that a denial does not disclose whether path exists.
func (r *Resolver) AuthorizeExistingRoot(c *call.Call, path string) (string, error) {
	root, err := r.AuthorizeRoot(c, path)
	if err != nil {
		return "", err
	}
	if err := checkIsDir(root, path); err != nil {
		return "", err
	}
	return root, nil
}

// checkIsDir fails unless the real path is a directory. Errors refer to it as name.
func checkIsDir(path, name string) error {
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return api.Errorf(api.NotFound, "the directory %s does not exist", name).Next("Create it, or name a directory that exists.")
	case err == nil && !info.IsDir():
		return api.Errorf(api.NotDirectory, "%s is not a directory", name).Next("Name its parent directory.")
	}
	return err
}

// AuthorizeRoot returns the real path of path if the caller may use it as a root.
func (r *Resolver) AuthorizeRoot(c *call.Call, path string) (string, error) {
	if !filepath.IsAbs(path) {
		return "", api.Errorf(api.InvalidArgument, "%q is neither an absolute path nor the id of a workspace", path)
	}
	root, err := policy.RealPath(path)
	switch {
	case !r.CanOpen(c, root):
		return "", newOutsideParentsError(path)
	case err != nil:
		return "", err
	case pathutil.Within(root, r.Dirs.State):
		return "", api.Errorf(api.PolicyDenied, "%s is in belay's state directory", path).Next("Name another directory.")
	}
	return root, nil
}

// CanOpen reports whether the caller may browse all of the real paths, or use them as roots.
func (r *Resolver) CanOpen(c *call.Call, paths ...string) bool {
	return c.IsLocalOwner() || !slices.ContainsFunc(paths, func(path string) bool { return findContainingRoot(r.ListAllowedParents(c), path) == "" })
}

// ListAllowedParents returns the directories beneath which a network caller may work.
// A paired client's directories are already restricted to r.AllowedParents.
func (r *Resolver) ListAllowedParents(c *call.Call) []string {
	if c.Client.IsOwner() {
		return r.AllowedParents
	}
	var dirs []string
	for _, granted := range c.Client.Policy.Dirs {
		dirs = append(dirs, granted.Path)
	}
	slices.Sort(dirs)
	return slices.Compact(dirs)
}

func newOutsideParentsError(subject string) error {
	return api.Errorf(api.PolicyDenied, "%s is outside the directories that this daemon serves to you", subject).
		Next("Call ListAllowedParent to list them.")
}
