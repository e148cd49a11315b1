package authz

import (
	"context"
	"path/filepath"
	"slices"

	"belay/api"
	"belay/internal/call"
	"belay/internal/disk"
	"belay/internal/policy"
	"belay/internal/text"
)

// A model cannot always reproduce a file name that it has read: macOS puts U+202F in the names of
// screenshots, and stores accents as combining characters. So if a path does not exist, belay
// searches for confusable names, those with the same UTS 39 skeleton.

const maxConfusablePaths = 8

// AuthorizeConfusable authorizes and returns the only existing path that is confusable with
// the real path missing, with a note that reports the substitution.
func (a *Authorizer) AuthorizeConfusable(ctx context.Context, c *call.Call, required policy.Permission, missing string) (path, note string, err error) {
	confusables := ConfusableIndex{}.Find(c.Policy, missing)
	if len(confusables) != 1 {
		return "", "", NewNotFoundError(c, missing, confusables)
	}
	// The match may be a symbolic link. ResolvePath would decode its name as if it came from a request.
	path, hidden, err := c.Policy.ResolvePath(confusables[0], true)
	if hidden {
		err = c.Policy.Err(c.Policy.DenyHidden(required, confusables[0]))
	} else if err == nil {
		err = a.Authorize(ctx, c, c.Policy.Check(required, path))
	}
	return path, "There is no " + c.QuotePaths(missing) + ". This is " + c.QuotePaths(confusables[0]) + ", which looks the same.", err
}

// NewNotFoundError reports that the real path missing does not exist, and lists its confusables.
func NewNotFoundError(c *call.Call, missing string, confusables []string) error {
	if len(confusables) == 0 {
		return api.Errorf(api.NotFound, "%s does not exist", c.ShowPath(missing))
	}
	return api.Errorf(api.NotFound, "%s does not exist, but looks like %s", c.QuotePaths(missing), c.QuotePaths(confusables...)).
		Next("Call again with one of those paths, quotes and escapes included.")
}

// A ConfusableIndex caches file names by directory and skeleton, so that a patch
// that creates many files reads each directory once.
type ConfusableIndex map[string]map[string][]string

// Find returns the existing paths that are confusable with the real path missing and that p may list.
func (index ConfusableIndex) Find(p *policy.Policy, missing string) []string {
	parent := filepath.Dir(missing)
	dirs := []string{parent}
	if _, err := disk.Lstat(parent); err != nil && parent != missing {
		dirs = index.Find(p, parent)
	}
	var confusables []string
	for _, dir := range dirs {
		if !p.Check(policy.List, dir).Allowed() {
			continue
		}
		for _, name := range index.loadDir(dir)[text.Skeleton(filepath.Base(missing))] {
			if path := filepath.Join(dir, name); p.Check(policy.List, path).Allowed() {
				confusables = append(confusables, path)
			}
		}
	}
	slices.Sort(confusables)
	return confusables[:min(len(confusables), maxConfusablePaths)]
}

func (index ConfusableIndex) loadDir(dir string) map[string][]string {
	if index[dir] == nil {
		index[dir] = map[string][]string{}
		entries, _ := disk.ReadDir(dir) // an unreadable directory has no candidates
		for _, entry := range entries {
			skeleton := text.Skeleton(entry.Name())
			index[dir][skeleton] = append(index[dir][skeleton], entry.Name())
		}
	}
	return index[dir]
}
