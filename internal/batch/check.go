package batch

import (
	"errors"
	"io/fs"
	"iter"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"belay/api"
	"belay/internal/disk"
	"belay/internal/pathutil"
)

// A pathUse is the source or destination of an operation, or a protected path.
type pathUse struct {
	path       string
	itemIndex  int // 1-based; 0 for a protected path
	isModified bool
}

// checkOverlaps rejects a request whose result could depend on the order of its
// operations, or that overlaps a protected path. It does no I/O.
func checkOverlaps(request Request, foldCase bool) error {
	var uses []pathUse
	for _, path := range request.Protect {
		uses = append(uses, pathUse{path: string(path)})
	}
	for i, item := range request.Items {
		if (item.Op == Remove) != (item.To == "") {
			return api.Errorf(api.InvalidArgument, "operation %d: copy and move need `to`, and remove takes none", i+1)
		}
		uses = append(uses, pathUse{string(item.Path), i + 1, item.Op != Copy})
		if item.To != "" {
			uses = append(uses, pathUse{string(item.To), i + 1, true})
		}
	}
	normalize := func(path string) string {
		if foldCase {
			return strings.ToLower(path)
		}
		return path
	}
	// Shorter paths sort first, so each use is compared with those of its ancestors.
	slices.SortStableFunc(uses, func(a, b pathUse) int { return len(normalize(a.path)) - len(normalize(b.path)) })
	seen := make(map[string]pathUse, len(uses))
	for _, c := range uses {
		for path := range listSelfAndAncestors(normalize(c.path)) {
			if ancestor, found := seen[path]; found {
				if err := ancestor.checkConflict(c); err != nil {
					return err
				}
			}
		}
		seen[normalize(c.path)] = c
	}
	return nil
}

// checkConflict checks inner, whose path is c.path or a descendant of it.
func (c pathUse) checkConflict(inner pathUse) error {
	switch {
	case c.itemIndex == 0 && inner.itemIndex == 0:
		return nil
	case c.itemIndex == 0:
		return newProtectedError(inner, c)
	case inner.itemIndex == 0:
		return newProtectedError(c, inner)
	case !c.isModified && !inner.isModified:
		return nil // two copies may read the same source
	case c.itemIndex == inner.itemIndex:
		return api.Errorf(api.InvalidArgument, "operation %d: source and destination overlap: %s equals or contains %s", c.itemIndex, c.path, inner.path).
			Next("Choose a destination outside the source.")
	}
	return api.Errorf(api.InvalidArgument, "operations %d and %d overlap: %s equals or contains %s", c.itemIndex, inner.itemIndex, c.path, inner.path).
		Next("Use disjoint paths, and put an operation that depends on another in a later batch.")
}

func newProtectedError(c, protection pathUse) error {
	return api.Errorf(api.PolicyDenied, "operation %d: %s equals, contains or is inside the protected path %s", c.itemIndex, c.path, protection.path).
		Next("Remove that operation from the batch.")
}

// listSelfAndAncestors yields path and then its ancestors, nearest first.
func listSelfAndAncestors(path string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for yield(path) && filepath.Dir(path) != path {
			path = filepath.Dir(path)
		}
	}
}

// A parentCache maps each directory verified as writable or creatable to those of it
// and its ancestors that are missing. Most items share a few parents.
type parentCache map[string][]string

// checkParents verifies that an entry can be created or removed at path, and returns
// the directories to create first, outermost first.
func (f parentCache) checkParents(path string) (missing []string, err error) {
	dir := filepath.Dir(path)
	if missing, known := f[dir]; known {
		return missing, nil
	}
	switch info, statErr := disk.Lstat(dir); {
	case errors.Is(statErr, fs.ErrNotExist) && dir != path:
		missing, err = f.checkParents(dir)
		missing = append(slices.Clip(missing), dir)
	case statErr != nil:
		err = statErr
	default:
		err = checkWritable(dir, info)
	}
	if err == nil {
		f[dir] = missing
	}
	return missing, err
}

func newExistsError(path string, mode fs.FileMode) error {
	next := "Choose another name, or remove it in an earlier batch."
	if mode.IsDir() {
		next = "`to` is the new path itself, not its parent directory. " + next
	}
	return api.Errorf(api.AlreadyExists, "%s already exists (a %s), and a batch never overwrites", path, disk.FormatFileKind(mode)).Next("%s", next)
}

func checkWritable(dir string, info fs.FileInfo) error {
	if disk.IsWritable(dir, info) {
		return nil
	}
	return api.Errorf(api.AccessDenied, "the directory %s is read-only (mode %04o)", dir, info.Mode().Perm()).
		Next("If it is meant to change, run `chmod u+w` on it first.")
}

// checkRemovable verifies that every entry of the source can be unlinked.
func (t *task) checkRemovable() error {
	for i, e := range t.entries[:len(t.entries)-1] {
		if e.info.IsDir() && pathutil.Within(t.entries[i+1].path, e.path) {
			if err := checkWritable(e.path, e.info); err != nil {
				return err
			}
		}
	}
	return nil
}

// checkEntry rejects special files and Git's linked worktrees.
func checkEntry(path string, mode fs.FileMode) error {
	dir, name := filepath.Dir(path), filepath.Base(path)
	switch {
	case !mode.IsDir() && !mode.IsRegular() && mode.Type() != fs.ModeSymlink:
		return api.Errorf(api.SpecialFile, "%s is a %s, and a batch supports only files, directories and symbolic links", path, disk.FormatFileKind(mode)).
			Next("Exclude it, or handle it with a command.")
	case name == ".git" && mode.IsRegular():
		return api.Errorf(api.InvalidArgument, "%s is a linked worktree or a submodule, whose path is registered in its repository", dir).
			Next("Run `git worktree move`, `git worktree remove`, `git mv` or `git rm` instead.")
	case strings.HasSuffix(filepath.ToSlash(dir), "/.git/worktrees"):
		return api.Errorf(api.InvalidArgument, "the repository at %s has the linked worktree %s", filepath.Dir(dir), name).
			Next("Run `git worktree remove` or `git worktree prune` first.")
	}
	return nil
}

// convertPathError converts an error from resolving path to an API error.
func convertPathError(err error, path string) error {
	switch {
	case errors.Is(err, disk.ErrLink):
		return api.Errorf(api.InvalidArgument, "a parent directory of %s is a symbolic link, which a batch does not follow", path).
			Next("Call stat on the directory for its real path, and use that.")
	case errors.Is(err, syscall.ENOTDIR):
		return api.Errorf(api.NotDirectory, "a parent of %s is not a directory", path)
	case errors.Is(err, fs.ErrNotExist):
		return api.Errorf(api.NotFound, "%s does not exist", path)
	}
	return err
}
