package policy

import (
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
)

// WithSymlinkTargets returns l with the targets of the workspace's symlinked
// auto-executed paths added, such as a hook that links into scripts/. It scans
// the top level of each root, and each git dir.
func (l Lists) WithSymlinkTargets(roots, gitDirs []string, foldCase bool) Lists {
	var targets Patterns
	addTargets := func(dir, glob string) {
		names, _ := fs.Glob(os.DirFS(dir), glob) // config has validated the pattern
		for _, name := range names {
			entry := filepath.Join(dir, name)
			if target, err := RealPath(entry); err == nil && target != entry {
				targets = append(targets, newPattern(name+", via a symlink", target, nil, foldCase))
			}
		}
	}
	for _, pattern := range l.AutoExec {
		for _, root := range roots {
			if pattern.Base == "" {
				addTargets(root, path.Join(pattern.Components...))
			}
		}
	}
	for _, gitDir := range gitDirs {
		for _, glob := range []string{"config", "hooks", "hooks/*"} {
			addTargets(gitDir, glob)
		}
	}
	l.AutoExec = slices.Concat(l.AutoExec, targets)
	return l
}
