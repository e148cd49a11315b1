package broker

import (
	"errors"
	"io/fs"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"belay/internal/disk"
	"belay/internal/git/layout"
	"belay/internal/git/trust"
	"belay/internal/policy"
)

// A gitRole is the role of an auto-executed path in a repository.
type gitRole int

const (
	notGit gitRole = iota
	gitEntry
	gitConfig
	gitCommonDir
	gitHooksDir
	gitHook
	gitSample
)

// canStage reports whether Git tolerates a placeholder or outdated content at a path with this role.
func (r gitRole) canStage() bool { return r == notGit || r == gitHook || r == gitConfig }

// A gitGuard prevents one command from making a Git repository execute code, and tracks which commits are trusted.
type gitGuard struct {
	*Command
	provenance *trust.ProvenanceLog
	histories  map[string]*trust.History // trusted commits, by worktree root
	watched    []string                  // Git directories whose refs the command may have changed
}

// classifyPath returns the role of file, which must be an auto-executed path.
func (g *gitGuard) classifyPath(file string) gitRole {
	if !g.Policy.InGitDir(file) && findBareRepository(file) == "" {
		return notGit
	}
	switch name := strings.ToLower(path.Base(file)); {
	case strings.EqualFold(path.Base(path.Dir(file)), "hooks") && layout.IsTemplateHook(name):
		return gitSample
	case strings.EqualFold(path.Base(path.Dir(file)), "hooks"):
		return gitHook
	case name == ".git":
		return gitEntry
	case name == "config", name == "config.worktree":
		return gitConfig
	case name == "commondir":
		return gitCommonDir
	case name == "hooks":
		return gitHooksDir
	}
	return gitHook
}

// isWorkspaceRepository reports whether file (.git, config or commondir) is the workspace's rather than a nested one.
func (g *gitGuard) isWorkspaceRepository(file string) bool {
	dir := path.Dir(file)
	return slices.Contains(g.Policy.GitDirs, dir) || slices.ContainsFunc(slices.Concat(g.Policy.Roots, g.Policy.BoundDirs), func(root string) bool {
		return g.Policy.Contains(dir, root)
	})
}

func pathExists(path string) bool {
	_, err := disk.Lstat(path)
	return !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, unix.ENOTDIR)
}

// isGitDir reports whether Git could treat dir as a Git directory.
func isGitDir(dir string) bool { return layout.IsGitDir(dir, pathExists) }

// findBareRepository returns the Git directory, of any name, whose config, commondir or hook is file, or "".
func findBareRepository(file string) string {
	for _, entry := range []string{file, path.Dir(file)} {
		name := path.Base(entry)
		if (strings.EqualFold(name, "hooks") || entry == file && equalsAnyFold(name, "config", "config.worktree", "commondir")) && isGitDir(path.Dir(entry)) {
			return path.Dir(entry)
		}
	}
	return ""
}

func equalsAnyFold(name string, names ...string) bool {
	return slices.ContainsFunc(names, func(other string) bool { return strings.EqualFold(name, other) })
}

// isExempt reports whether the policy allows writing auto-executed paths in dir.
func (g *gitGuard) isExempt(dir string) bool {
	return g.Policy.Sandbox().CheckWrite(dir + "/.git/hooks").Allowed()
}

// checkAutoExecPath returns the decision for a file that is auto-executed because of the files around it, not its name.
func (g *gitGuard) checkAutoExecPath(file, entry string) policy.Decision {
	decision := g.Policy.CheckApproval(policy.Target{Kind: policy.AutoExecPath, Name: file})
	decision.Action, decision.Subject = "write", file
	if decision.Rule == policy.RuleApproval {
		decision.Rule, decision.Entry = policy.RuleAutoExec, entry
	}
	return decision
}

// checkBareRepository extends decision to Git directories of any name; the policy recognizes them only by name.
func (g *gitGuard) checkBareRepository(file string, decision policy.Decision) policy.Decision {
	if !decision.Allowed() || g.isScratchPath(file) {
		return decision
	}
	if dir := findBareRepository(file); dir != "" && !g.isExempt(dir) {
		return g.checkAutoExecPath(file, "a bare repository's hooks and config")
	}
	return decision
}

// authorizeRepositoryCreation authorizes creating file if that would make its parent a Git directory. The directory
// must be named as one, and must contain nothing that Git would execute.
func (g *gitGuard) authorizeRepositoryCreation(file string) error {
	dir, name := path.Split(file)
	dir = path.Clean(dir)
	completes := equalsAnyFold(name, "HEAD") && (pathExists(dir+"/objects") || pathExists(dir+"/commondir")) ||
		equalsAnyFold(name, "objects", "commondir") && pathExists(dir+"/HEAD")
	if !completes || isGitDir(dir) || g.isExempt(dir) {
		return nil
	}
	hasGitDirName := strings.HasSuffix(dir, ".git") || strings.HasSuffix(dir, "/.jj/repo/store/git") || g.Policy.InGitDir(dir)
	if hasGitDirName && (!equalsAnyFold(name, "commondir") || isWorktreeDir(dir)) && g.executesNothing(dir) {
		return nil
	}
	if decision := g.checkAutoExecPath(file, "HEAD beside objects"); !decision.Allowed() {
		return g.deny(decision)
	}
	return nil
}

// isWritableWithoutBroker reports whether file can be modified through a descriptor, a mapping or another hard link.
func isWritableWithoutBroker(file string) bool {
	info, err := disk.Lstat(file)
	return err != nil || disk.CountLinks(info) > 1 || !hasNoWriter(file)
}

func (g *gitGuard) executesNothing(gitDir string) bool {
	for _, name := range []string{"config", "config.worktree", "commondir"} {
		switch state, err := readFileState(gitDir + "/" + name); {
		case err != nil || !state.Mode.IsRegular():
			return false
		case state.Removed:
		case g.Policy.Sandbox().CheckWrite(gitDir+"/"+name).Allowed() && isWritableWithoutBroker(gitDir+"/"+name):
			return false // the file was not protected until now, and could still be modified without the broker
		case name == "commondir" && !isStandardCommonDir(gitDir, state.Content):
			return false
		case name != "commondir" && !g.isSafeConfigChange(gitDir, nil, state.Content):
			return false
		}
	}
	hooks, err := disk.ReadDir(gitDir + "/hooks")
	return (err == nil || !pathExists(gitDir+"/hooks")) &&
		!slices.ContainsFunc(hooks, func(hook fs.DirEntry) bool { return !layout.IsTemplateHook(hook.Name()) })
}

// authorizeRepositoryMove denies moving a repository from an exempt directory, where it was unchecked, to any other.
func (g *gitGuard) authorizeRepositoryMove(from, to string) error {
	if decision := g.checkAutoExecPath(to+"/HEAD", "HEAD beside objects"); g.isExempt(from) && !g.isExempt(to) && !decision.Allowed() {
		return g.deny(decision)
	}
	return g.watchRefs(to + "/HEAD")
}

func (g *gitGuard) isSafeConfigChange(gitDir string, before, after []byte) bool {
	return trust.IsInertConfigChange(before, after, func(workTree string) bool {
		if !path.IsAbs(workTree) {
			workTree = gitDir + "/" + workTree
		}
		// A later checkout must not write where the command itself may not.
		return isSymlinkFree(workTree) && g.Policy.Sandbox().CheckWrite(path.Join(workTree, "file")).Allowed() && !g.Policy.InGitDir(path.Clean(workTree))
	})
}

// isSymlinkFree reports whether no component of file, which need not be clean, is a symlink.
func isSymlinkFree(file string) bool {
	resolved, err := policy.RealPath(file)
	return err == nil && resolved == path.Clean(file)
}

func isWorktreeDir(gitDir string) bool { return path.Base(path.Dir(gitDir)) == "worktrees" }

func isStandardCommonDir(gitDir string, content []byte) bool {
	return isWorktreeDir(gitDir) && string(content) == "../..\n" && isGitDir(path.Dir(path.Dir(gitDir)))
}

// pointsToProtectedGitDir reports whether content, that of a .git file, names a Git directory with a protected config.
func (g *gitGuard) pointsToProtectedGitDir(file string, content []byte) bool {
	target, ok := layout.ParseGitFile(content)
	if !ok || path.Clean(target) != target || strings.ContainsAny(target, "\r\n\x00") {
		return false
	}
	if !path.IsAbs(target) {
		target = path.Join(path.Dir(file), target)
	}
	return isSymlinkFree(target) && g.Policy.InGitDir(target) && isContentDependent(g.Policy.Sandbox().CheckWrite(target+"/config"))
}

// canRedirect reports whether a symlink at file could redirect an auto-executed path.
func (g *gitGuard) canRedirect(file string) bool {
	return g.Policy.IsAutoExecParent(file) || g.Policy.InGitDir(file) && !g.isExempt(path.Dir(file))
}

// authorizeSymlink authorizes a symlink at file, which is not itself an auto-executed path.
func (g *gitGuard) authorizeSymlink(file, target string) error {
	switch {
	case !g.canRedirect(file):
		return nil
	case g.Policy.InGitDir(file) && target == "testing": // git init tests for symlink support
		return nil
	case g.isCommitted(file, newSymlinkState(target)):
		return nil
	}
	if decision := g.checkAutoExecPath(file, "a symlink that replaces its directory"); !decision.Allowed() {
		return g.deny(decision)
	}
	return nil
}

// findOuterGitDir returns the outermost Git directory that contains file, not a submodule's or a worktree's, or "".
func (g *gitGuard) findOuterGitDir(file string) (gitDir string) {
	if before, _, ok := strings.Cut(file+"/", "/.git/"); ok {
		return before + "/.git"
	}
	for _, workspaceGitDir := range g.Policy.GitDirs {
		if g.Policy.Contains(workspaceGitDir, file) && (gitDir == "" || len(workspaceGitDir) < len(gitDir)) {
			gitDir = workspaceGitDir
		}
	}
	return gitDir
}
