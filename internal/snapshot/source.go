package snapshot

import (
	"errors"
	"io/fs"
	"slices"

	"belay/internal/disk"
	"belay/internal/fstree"
)

// A source is a directory tree in the baseline: a root, or a git dir outside the roots.
type source struct {
	tree         *fstree.Tree
	subscription *fstree.Subscription
	gitDir       bool
}

func newSource(t *fstree.Tree, gitDir bool) source {
	return source{t, t.Subscribe(fstree.Everything), gitDir}
}

// pollChanges returns the differences between the tree and known.
func (s source) pollChanges(known map[string]entry) (fstree.Changes, error) {
	changes, err := s.subscription.Poll()
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, disk.ErrNotDir) {
		changes = fstree.Changes{Full: true} // a command may remove the root itself
	} else if err != nil {
		return fstree.Changes{}, err
	}
	if changes.Full {
		changes = s.diffListing(changes.Entries, known)
	}
	return changes, nil
}

// diffListing converts a full listing to changes: it adds the root, and reports the paths of known
// that are not in listing as removed.
func (s source) diffListing(listing []fstree.Entry, known map[string]entry) fstree.Changes {
	if info, err := disk.Lstat(s.tree.Root()); err == nil && info.IsDir() {
		listing = slices.Insert(listing, 0, fstree.Entry{FileStat: fstree.NewFileStat(info)})
	}
	changes := fstree.Changes{Full: true, Entries: listing}
	if len(known) == 0 {
		return changes
	}
	listed := make(map[string]struct{}, len(listing))
	for _, scanned := range listing {
		listed[scanned.Path] = struct{}{}
	}
	for path := range known {
		relative, inside := s.tree.Rel(path)
		if _, found := listed[relative]; inside && !found {
			changes.Removed = append(changes.Removed, relative)
		}
	}
	return changes
}
