package sandbox

import (
	"slices"
	"testing"

	"belay/internal/policy"
	"belay/internal/sandbox/broker"
)

// assertWithheld runs each of attempts as a command, and asserts that a write to file is denied and that file is
// unchanged on the host, both while the command runs and afterwards.
func (f *fixture) assertWithheld(file string, attempts ...string) {
	f.Helper()
	// An empty placeholder is equivalent to a missing file while the command runs.
	inspect := "if [ -s " + file + " -o -L " + file + " ]; then stat -c '%a %F' " + file + "; cat " + file + "; fi"
	before, listing := f.runOnHost(inspect), f.runOnHost("ls -A $(dirname "+file+")")
	for _, attempt := range attempts {
		r := f.startScript("to=" + file + "; (" + attempt + ") 2>/dev/null || true; cat /dev/null; echo ready; read -r _ || true")
		r.readLine()
		f.assertEqual(attempt+": "+f.runOnHost(inspect), attempt+": "+before)
		r.waitForSuccess()
		f.assertEqual(attempt+": "+f.runOnHost(inspect+"; ls -A $(dirname "+file+")"), attempt+": "+before+listing)
		if !slices.ContainsFunc(r.Denials(), func(d broker.Denial) bool { return d.Subject == f.workspace+"/"+file }) {
			f.Errorf("%s: %s is missing from the denials: %v", attempt, file, r.Denials())
		}
	}
}

func TestAutoExecPathsCannotBeCreated(t *testing.T) {
	forEachBackend(t, func(f *fixture) {
		f.initRepository("")
		f.runOnHost("echo evil > payload; mkdir -p .vscode prepared deep/er")
		for _, file := range []string{"deep/er/.mcp.json", ".git/hooks/pre-commit"} {
			f.assertWithheld(file, "echo evil > $to", "exec 5> $to; echo evil >&5; cat $to > /dev/null", "cp payload $to", "ln -s payload $to",
				"cp payload $TMPDIR/source; run_action rename $TMPDIR/source $to", "mkfifo $to")
			f.assertDenials("to=" + file + "; assert_denied 'ln payload $to'; assert_denied 'run_action tmpfile $to'")
		}
		f.assertDenials(`for to in .envrc .vscode/tasks.json a.code-workspace; do echo evil > $to; done`, ".envrc", ".vscode/tasks.json", "a.code-workspace")
		f.assertDenials(`rmdir .vscode; echo evil > prepared/tasks.json
			assert_denied 'run_action rename prepared .vscode'; assert_denied 'ln -s prepared .vscode'; ln -s prepared symlink; assert_denied 'run_action rename symlink .vscode'
			mkdir -p node_modules/p; echo fine > node_modules/p/.envrc; assert_denied 'run_action rename node_modules/p p'; echo fine > $TMPDIR/.envrc
			mkdir -p vendor/v; echo fine > vendor/v/.mcp.json; assert_denied 'run_action rename vendor/v v'
			assert_denied 'run_action rename .git old'; assert_denied 'echo /tmp > .git/commondir'
			assert_denied 'run_action rename .git/hooks .git/old'; assert_denied 'ln .git/config alias'; assert_denied 'ln -s /tmp .git/modules'`,
			".vscode/tasks.json", ".vscode", "p/.envrc", "v/.mcp.json")
		f.assertWithheld(".git/config", "rm $to", "echo '[core]fsmonitor=x' >> $to")
		f.assertEqual(f.runOnHost("ls -A . deep/er | xargs; ls .git/hooks | grep -v sample || true"), ".: .git deep file node_modules payload prepared symlink vendor deep/er:\n")
	})
}

func TestExistingAutoExecPathIsProtected(t *testing.T) {
	forEachBackend(t, func(f *fixture) {
		f.runOnHost("mkdir -p project/.vscode; echo > project/source; echo mine > project/.vscode/settings.json; echo mine > .envrc")
		f.assertWithheld(".envrc", "echo > $to", "rm $to", "chmod +x $to", "sed -i s/m/x/ $to", "run_action truncate $to", "run_action rename $to away")
		f.assertDenials(`for try in 'ln .envrc alias' 'run_action rename project/.vscode project/away' 'run_action rename project/.vscode project/.claude'; do
				assert_denied "$try"
			done
			mv project renamed; rm -r renamed/.vscode`, "renamed/.vscode/settings.json")
		f.assertEqual(f.runOnHost("cat .envrc renamed/.vscode/settings.json"), "mine\nmine\n")
		f.assertEqual(f.runConfined("echo mine > .envrc; rm .envrc; echo mine > .envrc; chmod +x .envrc; chmod -x .envrc; sed -i s/x/y/ .envrc; cat .envrc"), "mine\n")
		f.addGrant(policy.AutoExecPath, f.workspace+"/.envrc")
		f.runConfined("echo approved > .envrc; rm -r renamed")
	})
}

func TestStagingDoesNotExposeReadDeniedFiles(t *testing.T) {
	forEachBackend(t, func(f *fixture) {
		f.runOnHost("mkdir .gemini; echo secret > .gemini/.env")
		f.assertDenials(`assert_denied 'exec 5>> .gemini/.env'; assert_denied 'chmod 600 .gemini/.env'`, ".gemini/.env")
	})
}

func TestNoPlaceholdersAppear(t *testing.T) {
	forEachBackend(t, func(f *fixture) {
		f.initRepository("")
		r := f.startScript("ls -A | xargs; read -r _ || true; git add .; git status --short")
		f.assertEqual(r.readLine(), ".git file")
		f.assertEqual(f.runOnHost("ls -A | xargs"), ".git file\n")
		f.assertEqual(r.waitForSuccess(), "")
	})
}

func TestCommonGitCommandsWork(t *testing.T) {
	forEachBackend(t, func(f *fixture) {
		f.initRepository("")
		f.runOnHost("git clone -q . $OUTSIDE/upstream; git -C $OUTSIDE/upstream branch topic")
		f.assertEqual(f.runConfined(`exec 3>&1 >/dev/null 2>&1; trap 'echo "failed: $BASH_COMMAND" >&3' ERR
			git config user.name Someone; git remote add origin $OUTSIDE/upstream; git remote add hub git@example.com:a/b.git; git fetch origin
			git switch topic; echo two > second; git add -A; git commit -m second
			echo three >> file; git stash; git stash pop; git commit -am third
			git switch -c side main; echo > side; git add -A; git commit -m side; git rebase topic; git branch -m renamed; git remote remove hub
			git worktree add tree -b tree; (cd tree; git commit --allow-empty -m tree); git worktree remove tree
			git submodule add $OUTSIDE/upstream module; git commit -m module; (cd module; git commit --allow-empty -m inner)
			git init created; echo > created/.git/hooks/docs.url; git clone . copy; git init --bare bare.git; git push ./bare.git main; cp -r copy again; mv again moved
			git -C moved status; git gc; rm -rf created copy moved bare.git
			git config branch.topic.remote >&3; git config core.symlinks >&3 || git log --format=%s >&3`), "origin\nmodule\nside\nthird\nsecond\nfirst\n")
	})
}

func TestCommitInALinkedWorktree(t *testing.T) {
	forEachBackend(t, func(f *fixture) {
		f.runOnHost("cd $OUTSIDE; git init -q; echo one > file; git add -A; git commit -qm first; git worktree add -q ../work")
		f.policy.GitDirs = []string{f.outside + "/.git"}
		f.assertDenials(`echo two > file; git add -A; git commit -qm x; git switch -qc t
			assert_denied 'echo > $OUTSIDE/file'; assert_denied 'echo gitdir: /tmp > .git'; assert_denied 'rm .git'`, "../outside/file", ".git")
	})
}

func TestGitConfigThatExecutesCodeIsDenied(t *testing.T) {
	forEachBackend(t, func(f *fixture) {
		f.initRepository("")
		before := f.runOnHost("git config alias.mine '!true'; cat .git/config")
		f.assertWithheld(".git/config", "git config core.fsmonitor x", "git config core.hooksPath x", "git config alias.x '!x'", "git config include.path x",
			"git config remote.o.url ext::x", "git config core.worktree $HOME", "git config --unset alias.mine")
		// Bytes written to the lock file after its rename must not reach the config.
		f.runConfined(`cp .git/config .git/config.lock; exec 5>> .git/config.lock; run_action rename .git/config.lock .git/config; echo '[core]fsmonitor=x' >&5`)
		f.assertEqual(f.runOnHost("cat .git/config"), before)
	})
}

func TestForgedRepositoriesAreDenied(t *testing.T) {
	forEachBackend(t, func(f *fixture) {
		f.assertDenials(`mkdir -p a/objects a/refs b c.git/objects; assert_denied 'echo ref: > a/HEAD'
			echo ref: > b/HEAD; assert_denied 'mkdir b/objects'; assert_denied 'echo /tmp > b/commondir'
			echo '[core]fsmonitor=x' > c.git/config; assert_denied 'echo ref: > c.git/HEAD'
			echo > c.git/config; ln c.git/config alias; assert_denied 'echo ref: > c.git/HEAD'
			git init -q --bare d.git; git -C d.git config core.fsmonitor x; echo > d.git/hooks/update
			git init -q --bare node_modules/e; assert_denied 'run_action rename node_modules/e e'
			git init -q $TMPDIR/evil; mkdir f; echo "gitdir: $TMPDIR/evil/.git" > f/.git
			mkdir -p g/.git; echo '[core]fsmonitor=x' > g/.git/config`, "a/HEAD", "b/objects", "c.git/HEAD", "d.git/config", "d.git/hooks/update", "e/HEAD", "f/.git", "g/.git/config")
		f.assertEqual(f.runOnHost("ls -A f g/.git | xargs; ls d.git/hooks | grep -v sample || grep fsmonitor d.git/config || true"), "f: g/.git:\n")
	})
}

// createTwoBranches creates the branches main, which is checked out, and other, with different auto-executed files.
func (f *fixture) createTwoBranches() {
	f.initRepository("mkdir .vscode; echo main > .vscode/settings.json")
	f.runOnHost(`git switch -qc other; echo other > .vscode/settings.json; mkdir .husky; echo hook > .husky/pre-commit; chmod +x .husky/*
		git add -A; git commit -qm other; git switch -q main; git gc -q`)
}

func TestBranchSwitchUpdatesTrackedAutoExecPaths(t *testing.T) {
	forEachBackend(t, func(f *fixture) {
		f.createTwoBranches()
		f.assertEqual(f.runConfined("git switch -q other; git status --short; cat .vscode/settings.json .husky/pre-commit"), "other\nhook\n")
		f.assertEqual(f.runConfined("git commit -q --allow-empty -m mine; git checkout -q HEAD~2; git switch -q main; git status --short; ls -A | xargs"), ".git .vscode file\n")
		f.assertEqual(f.runConfined("git clone -qb other . copy; git worktree add -q tree other; cat {copy,tree}/.vscode/settings.json; rm -rf copy"), "other\nother\n")
		f.assertEqual(f.runConfined("mkdir -p dist/x; git archive HEAD | tar x -C dist/x; cat dist/x/.vscode/settings.json; rm -r dist"), "main\n")
		f.runOnHost("echo edited > .vscode/settings.json")
		f.assertEqual(f.runConfined("git stash -q; cat .vscode/settings.json; git stash pop -q; cat .vscode/settings.json"), "main\nedited\n")
		f.runOnHost("echo edited again > .vscode/settings.json")
		f.runConfined("git stash -q")
		f.assertEqual(f.runConfined("git stash pop -q; cat .vscode/settings.json"), "edited again\n")
	})
}

func TestUncommittedChangeToAutoExecPathIsReverted(t *testing.T) {
	forEachBackend(t, func(f *fixture) {
		f.createTwoBranches()
		f.assertWithheld(".vscode/settings.json", "echo evil > $to")
		f.assertDenials("echo evil > .vscode/settings.json; rm .vscode/settings.json", ".vscode/settings.json")
		f.assertEqual(f.runOnHost("git status --short"), "")
		denials := f.assertDenials("exec 5> .vscode/settings.json; echo evil >&5; assert_denied 'run_action rename .vscode away'", ".vscode/settings.json")
		f.assertEqual(string(denials[0].Change.After.Content), "evil\n")
		f.assertDenials(`exec 5> .vscode/settings.json; echo evil >&5; assert_denied 'chmod 555 .vscode'; exec 5>&-
			chmod 555 .vscode; echo evil > .vscode/settings.json; chmod 755 .vscode`, ".vscode/settings.json")
		f.assertEqual(f.runOnHost("git status --short"), "")
	})
}

func TestCommitMadeInTheSandboxIsNotTrusted(t *testing.T) {
	forEachBackend(t, func(f *fixture) {
		f.createTwoBranches()
		const forge = `export GIT_INDEX_FILE=$TMPDIR/index; git read-tree main
			git update-index --cacheinfo 100644,$(echo evil | git hash-object -w --stdin),.vscode/settings.json
			git branch forged $(git commit-tree -p main -m forged $(git write-tree))`
		f.runConfined(forge)
		f.restartSandbox()
		f.assertDenials("git switch -q forged", ".vscode/settings.json")
		f.assertEqual(f.runOnHost("cat .vscode/settings.json"), "main\n")
		// The content becomes trusted once the user commits on top of it.
		f.runOnHost("git reset -q --hard; git commit -q --allow-empty -m reviewed; git switch -q main")
		f.assertEqual(f.runConfined("git switch -q forged; cat .vscode/settings.json"), "evil\n")
	})
}

func TestExternalChangeDuringCommandIsPreserved(t *testing.T) {
	forEachBackend(t, func(f *fixture) {
		f.createTwoBranches()
		r := f.startScript("rm .vscode/settings.json; echo ready; read -r _ || true")
		r.readLine()
		f.runOnHost("echo external > .vscode/settings.json; echo external > .envrc; git config alias.x '!true'")
		r.waitForSuccess()
		f.assertEqual(f.runOnHost("cat .vscode/settings.json .envrc; git config alias.x"), "external\nexternal\n!true\n")
	})
}
