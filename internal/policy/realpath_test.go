//go:build unix

package policy

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"belay/internal/git/layout"

	"pgregory.net/rapid"

	"belay/internal/config"
	"belay/internal/propertytest"
)

// createTree runs a script in a new directory and returns its real path.
func createTree(t *testing.T, script string) string {
	t.Helper()
	dir, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	command := exec.Command("bash", "-ec", `git() { command git -c user.name=t -c user.email=t@example.com "$@"; }`+"\n"+script)
	command.Dir, command.Env = dir, []string{"HOME=" + dir, "PATH=" + os.Getenv("PATH")}
	if out, err := command.CombinedOutput(); err != nil {
		t.Fatalf("setup script failed: %v\n%s", err, out)
	}
	return dir
}

const symlinkScript = `mkdir -p a/b c; touch a/f; ln -s a/b deep; ln -s $PWD/c absolute; ln -s ../deep c/up; ln -s c/new dangling; ln -s loop loop`

func TestRealPathIsWhereAFileWouldBeCreated(t *testing.T) {
	dir := createTree(t, symlinkScript)
	for path, expected := range map[string]string{
		"deep/../f": "a/f", "absolute/up/x": "a/b/x", "dangling": "c/new", "dangling/more/../g": "c/new/g",
		"missing/../deep//./y": "a/b/y", "a/f/below": "a/f/below",
	} {
		if actual, err := RealPath(dir + "/" + path); actual != filepath.Join(dir, expected) || err != nil {
			t.Errorf("RealPath(%s) = %s, %v; expected the test case's resolved path", path, actual, err)
		}
	}
	if _, err := RealPath(dir + "/loop/x"); !errors.Is(err, syscall.ELOOP) {
		t.Errorf("symlink loop: error = %v, expected ELOOP", err)
	}
}

func TestRealPathAgreesWithTheKernel(t *testing.T) {
	dir := createTree(t, symlinkScript)
	propertytest.Check(t, func(t *rapid.T) {
		names := rapid.SliceOfN(rapid.SampledFrom([]string{"a", "b", "c", "f", "deep", "absolute", "up", "..", ".", ""}), 1, 5).Draw(t, "names")
		path := dir + "/" + strings.Join(names, "/")
		actual, err := RealPath(path)
		if expected, statErr := os.Stat(path); statErr == nil {
			if info, _ := os.Lstat(actual); err != nil || !os.SameFile(info, expected) {
				t.Fatalf("RealPath(%s) = %s, %v; expected the file that the kernel resolves", path, actual, err)
			}
		}
	})
}

func TestFindRepository(t *testing.T) {
	dir := createTree(t, `
		git init -q main; git -C main commit -q --allow-empty -m x; mkdir -p main/a/b; git -C main worktree add -q ../linked
		mkdir symlinked; ln -s ../main/.git symlinked/.git
		mkdir -p main/empty/.git main/invalid main/fifo plain; echo "gitdir: ../../plain" >main/invalid/.git; mkfifo main/fifo/.git`)
	main := dir + "/main/.git"
	for start, expected := range map[string]layout.Repository{
		"main/a/b":   {TopLevelDir: dir + "/main", GitDir: main, CommonDir: main},
		"linked":     {TopLevelDir: dir + "/linked", GitDir: main + "/worktrees/linked", CommonDir: main},
		"symlinked":  {TopLevelDir: dir + "/symlinked", GitDir: main, CommonDir: main},
		"main/empty": {}, "main/invalid": {}, "main/fifo": {},
	} {
		if actual, ok := FindRepository(dir + "/" + start); actual != expected || ok != (expected != layout.Repository{}) {
			t.Errorf("FindRepository(%s) = %v, expected %v", start, actual, expected)
		}
	}
}

func TestSymlinkedPatternAppliesToItsRealPath(t *testing.T) {
	dir := createTree(t, `
		mkdir -p home dotfiles/{keys,config/belay}; ln -s ../dotfiles/zshrc home/.zshrc; ln -s ../dotfiles/keys home/.ssh
		ln -s ../dotfiles/config home/.config; ln -s ../../belay.toml dotfiles/config/belay/config.toml; ln -s .bashrc home/.bashrc`)
	p := newTestPolicy(func(p *Policy, _ *config.Config, m *Machine) {
		p.Roots, m.Home, m.ConfigFile = []string{dir}, dir+"/home", dir+"/home/.config/belay/config.toml"
	})
	assertFileVerdicts(t, p, strings.ReplaceAll(`
		y? y?  @/dotfiles/zshrc @/dotfiles/config/git/config @/home/.bashrc
		n? n?  @/dotfiles/keys/work
		yn yn  @/dotfiles/belay.toml @/dotfiles/config/belay/config.toml
		yy yy  @/dotfiles/README`, "@", dir))
}
