package patch

import (
	"path"
	"path/filepath"
	"slices"
)

// A Name is a file name from a patch, with the options for resolving it.
type Name struct {
	Name string
	// NoFollow means that a symlink in the last component is not followed.
	NoFollow bool
	// FromRepoRoot means that Name is relative to the repository root, as in Git diffs.
	FromRepoRoot bool
}

// An Access lists the operations that a patch performs on one real path.
type Access struct {
	Path string
	// Matches means that hunks are matched against its content; Copies, that its content is copied
	// or moved to another path.
	Matches, Copies, Writes, Deletes bool
	// Prunes means that parent directories left empty by its deletion are removed.
	Prunes bool
}

// Resolve maps the patch's names to real paths, and returns the access to each. locate returns the
// real path of a name, and whether it exists.
func (p *Patch) Resolve(locate func(Name) (path string, exists bool, err error)) ([]Access, error) {
	// Resolve removals first: a directory may replace a removed symlink, and names in that
	// directory must not be resolved through the symlink.
	removed := map[string]string{}
	resolve := func(f *filePatch, noFollow bool, names ...string) (first string, err error) {
		for i, name := range names {
			for dir := path.Dir(name); dir != path.Dir(dir); dir = path.Dir(dir) {
				if removedPath, ok := removed[dir]; ok {
					return filepath.Join(removedPath, path.Clean(name)[len(dir):]), nil
				}
			}
			switch found, exists, err := locate(Name{name, noFollow, f.hasGitHeader}); {
			case exists:
				return found, nil
			case i == 0 && err != nil:
				return "", err
			case i == 0:
				first = found
			}
		}
		return first, nil
	}

	var accesses []Access
	var err error
	for _, f := range p.files {
		switch f.operation {
		case remove:
			f.path, err = resolve(f, true, slices.Insert(f.fallbackNames, 0, f.name)...)
			removed[path.Clean(f.name)] = f.path
			accesses = append(accesses, Access{Path: f.path, Matches: len(f.hunks) > 0 || f.isGitGenerated(), Deletes: true, Prunes: !f.inBlock})
		case rename:
			f.sourcePath, err = resolve(f, true, f.source)
			removed[path.Clean(f.source)] = f.sourcePath
			accesses = append(accesses, Access{Path: f.sourcePath, Copies: true, Deletes: true, Prunes: !f.inBlock})
		}
		if err != nil {
			return nil, err
		}
	}
	for _, f := range p.files {
		if f.operation == duplicate {
			if f.sourcePath, err = resolve(f, true, f.source); err != nil {
				return nil, err
			}
			accesses = append(accesses, Access{Path: f.sourcePath, Copies: true})
		}
		if f.operation != remove {
			modifies := f.operation == modify
			if f.path, err = resolve(f, !modifies || f.hasType(typeLink), slices.Insert(f.fallbackNames, 0, f.name)...); err != nil {
				return nil, err
			}
			accesses = append(accesses, Access{Path: f.path, Matches: modifies, Writes: true})
		}
	}
	return accesses, nil
}
