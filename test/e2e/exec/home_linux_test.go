package exec_test

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"belay/internal/belaytest"
)

// forEachHomeBackend runs test unprivileged under each backend. The test must start the daemon itself.
func forEachHomeBackend(t *testing.T, test func(t *testing.T, env *belaytest.Env, backend string)) {
	t.Parallel()
	for _, backend := range []string{"namespaces", "landlock"} {
		t.Run(backend, func(t *testing.T) {
			t.Parallel()
			env := belaytest.New(t, belaytest.Unprivileged)
			env.WriteFile(env.Config, fmt.Sprintf("sandbox.backend = %q\nenv.login_shell = false\n", backend))
			test(t, env, backend)
		})
	}
}

func runScript(call belaytest.Caller, script string) belaytest.Outcome {
	return call("run", Args{"command": script}).AssertOK()
}

func TestNoMarkerInHomeIsDisclosed(t *testing.T) {
	const marker = "planted7marker"
	listed := strings.Fields(`.ssh/id_ed25519 .aws/credentials .netrc .git-credentials .docker/config.json .kube/config .pgpass .bash_history
		.config/gh/hosts.yml .cargo/credentials.toml .cache/huggingface/token .codex/auth.json .claude/.credentials.json .gemini/.env .my.cnf
		moved/config/gh/hosts.yml moved/cargo/credentials.toml moved/kube.yaml moved/codex/auth.json`)
	unlisted := strings.Fields(`notes.txt Documents/tax.txt Downloads/key.pem other/main.go other/config/master.key go/src/app/main.go .zshrc .unknownrc
		.config/unknown/session .local/share/unknown/db .local/state/unknown/log .cache/unknown/session .cache/loose .npm/_logs/debug.log .cargo/unknown
		.gradle/daemon/8/daemon.log .gradle/init.d/own.gradle .m2/unknown.xml .bun/unknown .cache/deno/location_data/kv .conda/unknown
		.claude/projects/a.jsonl .thunderbird/mail .local/loose ../data/dump.sql`)
	configs := map[string]string{
		".gitconfig":                "[user]\nname = retained\n[url \"https://ann:%s@a.example/\"]\ninsteadOf = own:\n",
		".npmrc":                    "tag=retained\n//a.example/:_authToken=%s\n",
		".yarnrc.yml":               "defaultProtocol: retained\nnpmAuthToken: %s\n",
		".pip/pip.conf":             "[global]\nindex-url = https://ann:%s@retained.example/\n",
		".m2/settings.xml":          "<settings><server><id>retained</id><password>%s</password></server></settings>",
		".gradle/gradle.properties": "org.gradle.console=retained\nnexusPw=%s\n",
	}
	forEachHomeBackend(t, func(t *testing.T, env *belaytest.Env, _ string) {
		paths := slices.Concat(listed, unlisted)
		for _, name := range paths {
			env.WriteFile(filepath.Join(env.Home, name), marker+"\n")
		}
		for name, format := range configs {
			env.WriteFile(filepath.Join(env.Home, name), fmt.Sprintf(format, marker))
			paths = append(paths, name)
		}
		if len(paths) != 50 {
			t.Fatalf("the test created %d files, expected 50", len(paths))
		}
		env.WriteFile(env.Home+"/moved/readable", "granted\n")
		env.WriteFile(env.Config, env.ReadFile(env.Config)+`allow.read = ["~/moved"]`)
		for variable, name := range map[string]string{"XDG_CONFIG_HOME": "config", "CARGO_HOME": "cargo", "KUBECONFIG": "kube.yaml", "CODEX_HOME": "codex"} {
			env.Environ = append(env.Environ, variable+"="+env.Home+"/moved/"+name)
		}
		env.Environ = append(env.Environ, "DEPLOY_TOKEN="+marker+"-variable") // a distinct value, so that masking hides no leak of a file
		call := env.MCP("--structured").Call

		outcome := runScript(call, `env; cd; cat moved/readable; for f in `+strings.Join(paths, " ")+`; do
			cat $f; ln $f $TMPDIR/link; mv $f $f.moved; cat $TMPDIR/link $f.moved; rm -f $TMPDIR/link; done 2>/dev/null; grep -rsh planted $HOME`)
		if stdout := outcome.Get("data.stdout"); strings.Count(stdout, "retained") < len(configs) || !strings.Contains(stdout, "granted") {
			t.Errorf("stdout lacks a sanitized or granted file:\n%s", stdout)
		}
		if strings.Contains(outcome.Get("data.stdout"), "DEPLOY_TOKEN=") {
			t.Error("the command received DEPLOY_TOKEN")
		}
		replies := outcome.JSON
		for _, name := range paths {
			replies += call("read", Args{"path": filepath.Join(env.Home, name)}).JSON
		}
		if index := strings.Index(replies, marker); index >= 0 {
			t.Errorf("a reply contains the marker: %s", replies[max(0, index-200):index])
		}
		env.RunCLI("stop")
		if files := env.RunShell("grep -rl " + marker + " " + env.State + " || true"); files != "" {
			t.Errorf("the state directory contains the marker:\n%s", files)
		}
	})
}

func TestClosedPathCanBeRequestedAndProbeIsSilent(t *testing.T) {
	forEachHomeBackend(t, func(_ *testing.T, env *belaytest.Env, _ string) {
		env.WriteFile(env.Home+"/.toolrc", "setting\n")
		env.WriteFile(env.Home+"/other/f", "content\n")
		env.WriteFile("tool", "cat ~/.toolrc 2>&1 | grep -c 'No such file'; exit 1")
		call := env.MCP("--structured").Call
		runScript(call, "sh tool").AssertField("data.stdout", "1\n").AssertField("data.blocked", "[]")
		for script, expected := range map[string]string{"cat ~/other/f": "content\n", "cat ~/.toolrc": "setting\n"} {
			id := runScript(call, script).AssertField("data.exit_code", "1").Get("data.blocked.0.approval_id")
			belaytest.MustConfirm(env, "approve", id)
			runScript(call, script).AssertField("data.stdout", expected)
		}
	})
}

func TestReadAnywhereEnforcesTheDenyList(t *testing.T) {
	forEachHomeBackend(t, func(_ *testing.T, env *belaytest.Env, _ string) {
		env.WriteFile(env.Config, env.ReadFile(env.Config)+"read_anywhere = true\n")
		env.WriteFile(env.Home+"/.toolrc", "setting\n")
		env.WriteFile(env.Home+"/.cache/huggingface/token", "secret\n")
		env.WriteFile(env.Home+"/.npmrc", "_auth=secret\ntag=next\n")
		script := "cd ~/.cache/huggingface; mv token moved; touch token; cat ~/.toolrc token moved ~/.npmrc"
		runScript(env.MCP("--structured").Call, script).AssertField("data.stdout", "setting\ntag=next\n")
	})
}

func TestGitReadsTheEntireWorkTreeFromASubdirectory(t *testing.T) {
	forEachHomeBackend(t, func(_ *testing.T, env *belaytest.Env, _ string) {
		env.RunShell("git init -q; mkdir a b; echo one | tee a/f >b/f; git add .; git commit -qm first; echo two >b/f")
		runScript(env.CLI("--workspace", env.Path("a")), "git diff -U0 | tail -1").AssertField("data.stdout", "+two\n")
	})
}

func TestLayerLeavesTheHostsCacheUnchanged(t *testing.T) {
	t.Parallel()
	env := belaytest.New(t, belaytest.Unprivileged)
	modules := env.Home + "/go/pkg/mod"
	env.WriteFile(modules+"/changed", "host\n")
	env.WriteFile(modules+"/removed", "host\n")
	before := env.Digest(env.Home)
	call := env.MCP("--structured").Call
	runScript(call, `set -e; mkdir -p ~/.cache/unknown ~/.m2/repository/a; echo own >~/.cache/unknown/f; ln ~/go/pkg/mod/changed linked
		cd ~/go/pkg/mod; echo agent >>changed; echo agent >added; rm removed; test ! -e later`).AssertField("data.exit_code", "0").AssertField("data.blocked", "[]")
	env.RunShell("echo workspace >>linked")
	belaytest.AssertSameTree(t, before, env.Digest(env.Home))

	env.WriteFile(modules+"/later", "later\n")
	runScript(env.CLI(), "cd ~/go/pkg/mod; cat * ~/.cache/unknown/f").AssertField("data.stdout", "agent\nhost\nagent\nlater\nown\n")
	if outcome := call("read", Args{"path": modules + "/added"}).AssertOK(); !strings.Contains(outcome.JSON, "agent") {
		t.Errorf("a file tool read %s, expected the file that a command added", outcome.JSON)
	}
}

func TestPnpmLockDirIsPrivateUnderLandlock(t *testing.T) {
	s := newCommandFixture(t, "landlock")
	const name = "pnpm-store-operation-locks-$(id -u)"
	s.assertStdout("mkdir /tmp/"+name+" && mkdir /tmp/"+name+" && echo locked > /tmp/"+name+"/test.lock && cat $TMPDIR/"+name+"/test.lock", "locked\n")
	s.assertHostOutput("ls /tmp/"+name+"/test.lock 2>/dev/null || true", "")
}

func TestWorktreesAndClonesShareGrantsAndCaches(t *testing.T) {
	forEachHomeBackend(t, func(_ *testing.T, env *belaytest.Env, _ string) {
		env.WriteFile(env.Home+"/data/f", "granted\n")
		env.RunShell(`git init -q; git commit -q --allow-empty -m first; git remote add origin git@a.example:team/app.git; git worktree add -q ../worktree
			for name in clone other; do git init -q ../$name; done
			git -C ../clone remote add origin https://a.example/team/app; git -C ../other remote add origin https://a.example/team/other`)
		const cache = "${XDG_CACHE_HOME:-~/.cache}"
		runScript(env.CLI(), "mkdir -p "+cache+"; echo cached >"+cache+"/f").AssertField("data.exit_code", "0")
		belaytest.MustConfirm(env, "allow", "--read", env.Home+"/data")
		const script = "cat " + cache + "/f ~/data/f"
		for name, expected := range map[string]string{"worktree": "cached\ngranted\n", "clone": "cached\ngranted\n", "other": ""} {
			runScript(env.CLI("--workspace", env.Dir+"/"+name), script).AssertField("data.stdout", expected)
		}

		// A command cannot join another repository by changing its remote.
		runScript(env.CLI("--workspace", env.Dir+"/other"), "git remote set-url origin https://a.example/team/app").AssertField("data.exit_code", "0")
		env.RunCLI("stop")
		runScript(env.CLI("--workspace", env.Dir+"/other"), script).AssertField("data.stdout", "")
	})
}

func TestSequenceEditorApplies(t *testing.T) {
	f := belaytest.NewFixture(t)
	f.RunShell("git init -q; for name in a b; do touch $name; git add $name; git commit -qm $name; done")
	f.MustRun(`git rebase -i HEAD~; git -c sequence.editor="sed -i 1s/pick/drop/" rebase -i HEAD~; test ! -e b`)
}
