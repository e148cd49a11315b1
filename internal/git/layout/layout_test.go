//go:build unix

package layout

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

func TestFindResolvesGitFileAndCommonDir(t *testing.T) {
	root, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	command := exec.Command("bash", "-ec", `git init -q main; cd main; mkdir sub invalid; touch invalid/.git
		git -c user.name=t -c user.email=t@example.com commit -q --allow-empty -m t
		git worktree add -q ../linked; git worktree add -q ../moved; mv .git/worktrees/moved ../admin; cd ..
		echo gitdir: ../admin > moved/.git; echo ../main/.git > admin/commondir; git -C moved status`)
	command.Dir = root
	command.Env = []string{"HOME=" + root, "PATH=" + os.Getenv("PATH")}
	if output, err := command.CombinedOutput(); err != nil {
		t.Fatalf("create repositories: %v\n%s", err, output)
	}
	common := root + "/main/.git"
	for dir, expected := range map[string]Repository{
		"main/sub":     {root + "/main", common, common},
		"linked":       {root + "/linked", common + "/worktrees/linked", common},
		"moved":        {root + "/moved", root + "/admin", common},
		"main/invalid": {},
	} {
		actual, found := Find(root+"/"+dir, filepath.EvalSymlinks)
		if actual != expected || found != (expected != Repository{}) {
			t.Errorf("Find(%q) = %v, %t; expected %v", dir, actual, found, expected)
		}
	}
}
