package seatbelt

import (
	"io/fs"
	"path/filepath"
	"slices"

	"belay/internal/pathutil"
	"belay/internal/policy"
)

// maxLiteralFiles limits each list in keyFiles, because a compiled profile has a size limit.
const maxLiteralFiles = 128

// keyFiles lists the workspace's files whose content decides whether commands may read them. A profile matches only
// paths, so it applies the decisions as of the command's start.
type keyFiles struct {
	// secret are denied although their names are not, and committed are allowed although their names are denied.
	secret, committed []string
}

func findKeyFiles(r *policy.Policy) (files keyFiles) {
	byName := *r
	byName.ContainsSecret, byName.IsCommitted, byName.Authored = nil, nil, nil
	for _, root := range pathutil.SelectOutermost(slices.Concat(r.Roots, r.BoundDirs)) {
		_ = filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error { // the function returns no error
			switch {
			case err != nil:
			case entry.IsDir() && (entry.Name() == ".git" || !r.IsWorkspaceFile(path+"/file")):
				return fs.SkipDir
			case entry.Type().IsRegular() && policy.DependsOnContent(path):
				isAllowed, isNameAllowed := r.Sandbox().CheckRead(path).Allowed(), byName.Sandbox().CheckRead(path).Allowed()
				if isNameAllowed && !isAllowed {
					files.secret = append(files.secret, path)
				} else if isAllowed && !isNameAllowed && len(files.committed) < maxLiteralFiles {
					files.committed = append(files.committed, path)
				}
			}
			return nil
		})
	}
	return files
}

// matchKeyFiles matches the files in secret, and separately their ancestors, whose renaming would move them out of the rule.
func (p *Profile) matchKeyFiles(r *policy.Policy, secret []string) (files, ancestors filter) {
	if len(secret) > maxLiteralFiles { // every file with such a name is denied
		var patterns policy.Patterns
		for _, root := range slices.Concat(r.Roots, r.BoundDirs) {
			for _, extension := range policy.ListKeyFileExtensions() {
				patterns = append(patterns, policy.Pattern{Base: root, Components: []string{"**", "*" + extension}})
			}
		}
		others := slices.DeleteFunc(slices.Clone(secret), func(path string) bool { return slices.Contains(policy.ListKeyFileExtensions(), filepath.Ext(path)) })
		return matchAny(p.matchPatterns(patterns, "$"), p.matchLiterals(others...)), p.matchLiterals(slices.Concat(r.Roots, r.BoundDirs)...)
	}
	var dirs []string
	for _, path := range secret {
		for dir := filepath.Dir(path); r.IsWorkspaceFile(dir) && !slices.Contains(dirs, dir); dir = filepath.Dir(dir) {
			dirs = append(dirs, dir)
		}
	}
	return p.matchLiterals(secret...), p.matchLiterals(dirs...)
}
