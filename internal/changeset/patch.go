package changeset

import (
	"context"
	"errors"
	"path/filepath"
	"slices"

	"belay/api"
	"belay/internal/audit"
	"belay/internal/authz"
	"belay/internal/call"
	"belay/internal/disk"
	"belay/internal/history"
	"belay/internal/history/fstx"
	"belay/internal/patch"
	"belay/internal/pathutil"
	"belay/internal/policy"
)

// A Patch is a parsed patch whose paths are resolved and checked.
type Patch struct {
	Access

	parsed *patch.Patch
	// prunableDirs are removed if the patch leaves them empty, as Git does.
	prunableDirs []string
}

// PreparePatch parses the patch in req and checks all of its accesses.
func PreparePatch(ctx context.Context, c *call.Call, req *api.PatchFileRequest) (_ *Patch, err error) {
	p, data := &Patch{call: c}, []byte(req.GetPatch())
	if req.GetBase64() {
		if data, err = decodeBase64("patch", req.GetPatch()); err != nil {
			return nil, err
		}
	}
	if p.parsed, err = patch.Parse(data); err != nil {
		return nil, err
	}
	topLevel := findTopLevel(c)
	var names []string
	uses, err := p.parsed.Resolve(func(name patch.Name) (string, bool, error) {
		if name.FromRepoRoot && !filepath.IsAbs(name.Name) {
			name.Name = topLevel + string(filepath.Separator) + name.Name
		}
		names = append(names, name.Name)
		path, err := authz.ResolvePath(c, policy.Write, api.EncodePath(name.Name), !name.NoFollow)
		if err != nil || c.Policy.CheckWrite(path).Verdict == policy.Deny {
			return path, false, err
		}
		_, err = disk.Lstat(path)
		return path, err == nil, nil
	})
	audit.SetPaths(ctx, slices.Compact(names))
	if err != nil {
		return nil, err
	}
	for _, use := range uses {
		p.paths = append(p.paths, use.Path)
	}
	planned := c.Policy.WithPendingWrites(slices.Values(p.paths))
	for _, use := range uses {
		p.decisions = append(p.decisions, planned.CheckBeforeContent(getPatchPermission(c, use), use.Path))
		for dir := filepath.Dir(use.Path); use.Prunes && canPrune(c, topLevel, dir); dir = filepath.Dir(dir) {
			p.prunableDirs = append(p.prunableDirs, dir)
		}
	}
	slices.Sort(p.prunableDirs)
	p.prunableDirs = slices.Compact(p.prunableDirs)
	p.paths = append(p.paths, p.prunableDirs...)
	return p, nil
}

func getPatchPermission(c *call.Call, use patch.Access) (required policy.Permission) {
	if use.Copies || use.Matches && !IsWriteOnly(c, use.Path) {
		required |= policy.Read
	}
	if use.Writes {
		required |= policy.Write
	}
	if use.Deletes {
		required |= policy.Delete
	}
	return required
}

// findTopLevel returns the nearest ancestor of c.WorkingDir in the workspace that contains .git, or else c.WorkingDir.
func findTopLevel(c *call.Call) string {
	for dir := c.WorkingDir; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := disk.Lstat(filepath.Join(dir, ".git")); err == nil {
			return dir
		}
		if slices.Contains(c.Workspace.Roots, dir) {
			break
		}
	}
	return c.WorkingDir
}

func canPrune(c *call.Call, topLevel, dir string) bool {
	return pathutil.Within(dir, topLevel) && !pathutil.Within(c.WorkingDir, dir) && !slices.Contains(c.Workspace.Roots, dir) &&
		c.Policy.Check(policy.Delete, dir).Allowed()
}

// StagePatch stages the changes of p.
func (s *Changeset) StagePatch(p *Patch) error {
	before := map[string]history.File{}
	changes, notes, err := p.parsed.Plan(func(path string) (patch.Entry, error) {
		file, err := s.tx.Read(path)
		before[path] = file
		if !file.Exists() {
			return patch.Entry{}, err
		}
		return patch.Entry{Exists: true, Mode: file.Mode.FileMode(), Data: file.Data}, err
	}, s.call.Umask)
	if pathErr, ok := errors.AsType[*patch.PathError](err); ok {
		if api.CodeOf(err) == api.NotFound && !before[pathErr.Path].Exists() {
			if confusables := s.confusables.Find(s.call.Policy, pathErr.Path); len(confusables) > 0 {
				return authz.NewNotFoundError(s.call, pathErr.Path, confusables)
			}
		}
		return s.redactError(pathErr.Path, pathErr.Err)
	} else if err != nil {
		return err
	}
	s.Notes = notes
	for _, change := range changes {
		if err := s.stageEntry(change.Path, before[change.Path], change.After); err != nil {
			return err
		}
	}
	for _, dir := range p.prunableDirs {
		entry, err := s.tx.Read(dir)
		if err == nil && entry.IsDir() {
			err = s.tx.Remove(dir) // the transaction skips a directory that is not empty
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *Changeset) stageEntry(path string, before history.File, after patch.Entry) error {
	mode := fstx.ModeOf(after.Mode)
	file := stagedFile{path: path, before: before, after: after.Data, removed: !after.Exists, isSymlink: after.Exists && mode == fstx.Symlink}
	if err := checkNotebook(file); err != nil {
		return s.redactError(path, err)
	}
	s.trackFile(file)
	if !after.Exists {
		return s.tx.Remove(path)
	}
	if !before.Exists() {
		s.noteConfusables(path)
	}
	return s.tx.Put(path, mode, after.Data)
}
