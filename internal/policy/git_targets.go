package policy

import (
	"os"
	"path/filepath"
	"slices"

	gitconfig "belay/internal/git/config"
	"belay/internal/git/layout"
)

// maxGitConfigBytes limits the size of a config file that WithGitTargets reads.
const maxGitConfigBytes = 4 << 20

// WithGitTargets returns l with the paths added that Git's configuration makes auto-executed in the
// repositories of roots: core.hooksPath, and the files of include.path and includeIf.*.path, which
// need not exist. See git-config(1).
func (l Lists) WithGitTargets(roots []string, home string, foldCase bool) Lists {
	var targets Patterns
	for _, root := range roots {
		files := gitconfig.ListUserFiles(home)
		top := root
		if repository, found := layout.Find(root, RealPath); found {
			top = repository.TopLevelDir
			files = append(files, filepath.Join(repository.CommonDir, "config"), filepath.Join(repository.GitDir, "config.worktree"))
		}
		settings, included := gitconfig.LoadAllConditions(files, home, readGitConfig)
		for _, file := range included {
			targets = append(targets, newPatternAliases("included by Git's config", file, nil, foldCase)...)
		}
		for _, setting := range settings {
			if setting.Is("core", "hookspath") && setting.Value != "" && setting.Value != os.DevNull {
				targets = append(targets, newHookPatterns(setting.Path(home, top), top, foldCase)...)
			}
		}
	}
	l.AutoExec = slices.Concat(l.AutoExec, targets)
	return l
}

// newHookPatterns returns the patterns for the hooks directory dir of the worktree at top. They match
// all of dir, since hooks source their neighbors, unless that would match the whole worktree.
func newHookPatterns(dir, top string, foldCase bool) (list Patterns) {
	const text = "core.hooksPath"
	if bounds := (Bounds{FoldCase: foldCase}); bounds.Contains(filepath.Clean(dir), top) {
		// The names in githooks(5).
		for _, name := range []string{"pre-*", "post-*", "*-msg", "update", "*-validate", "fsmonitor-*", "p4-*", "proc-receive", "push-to-checkout", "reference-transaction"} {
			list = append(list, newPatternAliases(text, dir, []string{name}, foldCase)...)
		}
		return list
	}
	list = newPatternAliases(text, dir, nil, foldCase)
	entries, _ := os.ReadDir(dir) // the directory need not exist
	for _, entry := range entries {
		if entry.Type() == os.ModeSymlink {
			list = append(list, newPatternAliases(text+", via a symlink", filepath.Join(dir, entry.Name()), nil, foldCase)...)
		}
	}
	return list
}

// readGitConfig returns the content of the regular file at path, or nil.
func readGitConfig(path string) []byte {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() || info.Size() > maxGitConfigBytes {
		return nil
	}
	content, _ := os.ReadFile(path)
	return content
}
