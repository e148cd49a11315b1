package broker

import (
	"path"
	"slices"
	"strings"

	"belay/internal/git/layout"
	"belay/internal/git/trust"
	"belay/internal/policy"
)

// findRefsGitDir returns the Git directory whose refs a change to file could affect, or "".
func (g *gitGuard) findRefsGitDir(file string) string {
	gitDir := g.findOuterGitDir(file)
	if gitDir == "" || g.isScratchPath(file) {
		return ""
	}
	rest := file[len(gitDir):]
	if rest == "/index" || rest == "/index.lock" || strings.Contains(rest, "/objects/") && !strings.Contains(rest, "/refs/") && path.Base(rest) != "HEAD" && path.Base(rest) != "packed-refs" {
		return ""
	}
	return gitDir
}

// watchRefs notifies the provenance log before the command first modifies the refs of file's repository.
func (g *gitGuard) watchRefs(file string) error {
	gitDir := g.findRefsGitDir(file)
	if gitDir == "" || slices.Contains(g.watched, gitDir) {
		return nil
	}
	if err := g.provenance.Begin(gitDir); err != nil {
		return err
	}
	g.watched = append(g.watched, gitDir)
	return nil
}

func (g *gitGuard) unwatchRefs() {
	for _, gitDir := range g.watched {
		g.provenance.End(gitDir)
	}
}

// loadHistory returns the trusted commits of the repository that contains dir, and the path of file, which is beneath
// dir, relative to the repository's root.
func (g *gitGuard) loadHistory(dir, file string) (*trust.History, string) {
	for !pathExists(dir) {
		dir = path.Dir(dir)
	}
	repository, ok := layout.Find(dir, policy.RealPath)
	if !ok || g.findOuterGitDir(repository.CommonDir) == "" || g.isScratchPath(repository.CommonDir) {
		return nil, ""
	}
	if g.histories[repository.TopLevelDir] == nil {
		// A clone of the workspace's repository shares its commits.
		gitDirs := []string{g.findOuterGitDir(repository.CommonDir)}
		for _, workspaceGitDir := range g.Policy.GitDirs {
			gitDirs = append(gitDirs, g.findOuterGitDir(workspaceGitDir))
		}
		g.histories[repository.TopLevelDir] = g.provenance.OpenHistory(repository.CommonDir, slices.Compact(gitDirs))
	}
	return g.histories[repository.TopLevelDir], strings.TrimPrefix(file[len(repository.TopLevelDir):], "/")
}

// isTracked reports whether a trusted commit contains file.
func (g *gitGuard) isTracked(file string) bool {
	history, name := g.loadHistory(path.Dir(file), file)
	return history != nil && history.Tracks(name)
}

// isCommitted reports whether a trusted commit contains file in the given state.
func (g *gitGuard) isCommitted(file string, state FileState) bool {
	history, name := g.loadHistory(path.Dir(file), file)
	switch {
	case history == nil:
		return false
	case state.Removed:
		return history.Lacks(name)
	}
	return history.ContainsFile(name, state.Mode, state.Content)
}

// isWorkspaceDir reports whether a trusted commit of a root's repository contains the directory dir.
func (g *gitGuard) isWorkspaceDir(dir string) bool {
	return slices.ContainsFunc(slices.Concat(g.Policy.Roots, g.Policy.BoundDirs), func(root string) bool {
		if !g.Policy.Contains(root, dir) {
			return false
		}
		history, name := g.loadHistory(root, dir)
		return history != nil && history.TracksDir(name)
	})
}

// isNestedCheckoutWrite reports whether Git is checking out the auto-executed file in a clone or submodule inside the
// workspace's repository, where only a program that the user starts in that directory would load it.
func (g *gitGuard) isNestedCheckoutWrite(file string) bool {
	repository, found := layout.Find(path.Dir(file), policy.RealPath)
	if !found || repository.GitDir != repository.CommonDir || !pathExists(repository.GitDir+"/index.lock") ||
		g.isWorkspaceRepository(repository.TopLevelDir+"/.git") || !g.Policy.IsProjectConfigBelow(repository.TopLevelDir, file) {
		return false
	}
	return !g.isWorkspaceDir(repository.TopLevelDir) && slices.ContainsFunc(g.Policy.Roots, func(root string) bool {
		history, _ := g.loadHistory(root, root)
		return history != nil && g.Policy.Contains(root, repository.TopLevelDir)
	})
}
