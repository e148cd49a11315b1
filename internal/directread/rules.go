package directread

import (
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	"belay/internal/pathutil"
	"belay/internal/policy"
)

// maxRules bounds the Landlock rules of a command. Each costs some microseconds at its start.
const maxRules = 4096

var (
	programDirs = [...]string{"/usr/bin", "/bin", "/usr/sbin", "/sbin"}
	// runtimePaths is what the programs of a scan and the shell read for themselves. The other system directories
	// get no rule, because they may contain an application with its .env file.
	runtimePaths = [...]string{
		"/lib", "/lib64", "/usr/lib", "/usr/lib64", "/usr/libexec", "/nix/store", "/gnu/store",
		"/usr/share/locale", "/usr/share/locale-langpack", "/usr/share/zoneinfo", "/usr/share/git-core", "/usr/share/zsh",
		"/etc/ld.so.cache", "/etc/ld.so.preload", "/etc/passwd", "/etc/group", "/etc/nsswitch.conf", "/etc/localtime",
		"/etc/locale.alias", "/etc/selinux/config", "/etc/gitconfig", "/etc/gitattributes", "/etc/zsh/zshenv", "/etc/zshenv",
		"/dev/null", "/dev/zero", "/dev/urandom", "/proc", "/sys",
	}
)

// addWorkspaceRules allows everything in dir except a.unreadablePaths. A Landlock rule covers a whole subtree, so a directory
// that contains a denied path gets one for each of its other entries instead.
func (a *Attempt) addWorkspaceRules(dir string) bool {
	if !slices.ContainsFunc(a.unreadablePaths, func(path string) bool { return pathutil.Within(path, dir) }) {
		a.Rules.Files = append(a.Rules.Files, dir)
		return true
	}
	a.splitDirs[dir] = true
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		path := filepath.Join(dir, entry.Name())
		if entry.Type() != fs.ModeSymlink && !slices.Contains(a.unreadablePaths, path) && !a.addWorkspaceRules(path) {
			return false
		}
	}
	return err == nil && len(a.Rules.Files) <= maxRules
}

// addRuntimeRules allows the programs of the scan, and what they need outside the workspace.
func (a *Attempt) addRuntimeRules(r Request) bool {
	p := a.policy
	paths := slices.Concat(programDirs[:], runtimePaths[:])
	for _, name := range a.scan.programs {
		program := findProgram(p, r.Vars["PATH"], name)
		if program == "" {
			return false
		}
		a.programs = append(a.programs, program)
		paths = append(paths, program)
		if !pathutil.WithinAny(program, programDirs[:]) {
			paths = append(paths, filepath.Join(program, "../../lib")) // of a prefix such as conda's
		}
	}
	// Among these are Git's global ignore file, and the files that an agent client's wrapper script needs.
	for _, path := range p.Sandbox().ReadablePaths() {
		if info, err := os.Lstat(path); err == nil && info.Mode().IsRegular() {
			paths = append(paths, path)
			if !isWritable(p, path) {
				a.programs = append(a.programs, path)
			}
		}
	}
	for _, path := range paths {
		realPath, err := filepath.EvalSymlinks(path)
		overlapsRoot := slices.ContainsFunc(a.roots, func(root string) bool { return pathutil.Within(root, realPath) || pathutil.Within(realPath, root) })
		if err == nil && !overlapsRoot && p.Sandbox().CanReadAll(realPath) {
			a.Rules.Files, a.Rules.Dirs = append(a.Rules.Files, realPath), append(a.Rules.Dirs, realPath)
		}
	}
	a.Rules.Files = append(a.Rules.Files, r.ConfigFiles...)
	return true
}

// findProgram returns the real path of the program that a shell runs for name, or "" if a command could have written it.
func findProgram(p *policy.Policy, searchPath, name string) string {
	for _, dir := range filepath.SplitList(searchPath) {
		if !filepath.IsAbs(dir) {
			return ""
		}
		path, err := exec.LookPath(filepath.Join(dir, name))
		if err != nil {
			continue
		}
		realPath, err := filepath.EvalSymlinks(path)
		if err != nil || isWritable(p, path) || isWritable(p, realPath) {
			return ""
		}
		return realPath
	}
	return ""
}

// isWritable reports whether a command may write path, or has replaced it in a private layer.
func isWritable(p *policy.Policy, path string) bool {
	_, err := os.Lstat(p.FindInLayer(path))
	return err == nil || p.Sandbox().CheckWrite(path).Allowed()
}
