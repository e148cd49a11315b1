package history_test

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"belay/api"
	"belay/internal/belaytest"
)

var randomCommands = flag.Int("commands", 20, "how many random commands to undo on each backend")

// startBlockedJob starts a job that runs script and then blocks on stdin. It returns after script
// has completed; finish unblocks the job and waits for it to exit.
func startBlockedJob(f belaytest.Fixture, script string) (id string, finish func() belaytest.Outcome) {
	f.T.Helper()
	id = f.Call("run", Args{"command": script + "; echo ready; read -r", "background": true, "open_stdin": true}).AssertOK().Get("data.job_id")
	f.Call("job", Args{"action": "wait", "job_id": id, "until": "ready"}).AssertOK()
	return id, func() belaytest.Outcome {
		f.Call("job", Args{"action": "input", "job_id": id, "text": "\n"}).AssertOK()
		return f.Call("job", Args{"action": "wait", "job_id": id}).AssertOK()
	}
}

func TestDestructiveCommandIsUndoneOnEveryBackend(t *testing.T) {
	for name, config := range map[string]string{
		"namespaces": "[sandbox]\nbackend = 'namespaces'",
		"landlock":   "[sandbox]\nbackend = 'landlock'\naccept_partial = true",
		"host":       "tier = 'full'",
	} {
		t.Run(name, func(t *testing.T) {
			f := belaytest.NewFixture(t, belaytest.Unprivileged)
			f.WriteFile(f.Config, config)
			f.RunShell(`mkdir -p src/empty src/locked lib out; echo out >.gitignore; echo 1 >src/a; echo 2 >src/locked/b; ln -s a src/link
				chmod 750 src/a; chmod 555 src/locked; echo 3 >out/built; echo 4 >lib/c; echo 5 | tee swap tool log cut >/dev/null`)
			before := f.Digest(".")
			f.MustRun(`chmod -R u+w src && rm -rf src out && mv lib moved && rm swap && mkdir swap && ln -s x swap/y &&
				chmod +x tool && echo more >>log && truncate -s 1 cut && ln log linked && mkdir -p cache/v1 && touch cache/v1/f && chmod -R a-w cache`).
				AssertField("data.inferred", fmt.Sprint(name == "host")).AssertField("data.uncovered", "[]")
			after := f.Digest(".")
			f.Call("undo", Args{}).AssertOK()
			f.AssertDigest(".", before)
			f.Call("undo", Args{"redo": true}).AssertOK()
			f.AssertDigest(".", after)
		})
	}
}

// Undo cannot restore a path that the sandbox omits from the write set.
func TestRandomSandboxedCommandsAreUndoneExactly(t *testing.T) {
	for _, backend := range []string{"namespaces", "landlock"} {
		t.Run(backend, func(t *testing.T) {
			f := belaytest.NewFixture(t, belaytest.Unprivileged)
			f.WriteFile(f.Config, "[sandbox]\naccept_partial = true\nbackend = '"+backend+"'")
			random := rand.New(rand.NewPCG(1, 2))
			for range *randomCommands {
				f.RunShell("mkdir -p a/b out && echo 1 | tee a/a a/b/b out/a >/dev/null || true")
				before, script := f.Digest("."), belaytest.GenerateScript(random)
				t.Log(script)
				f.MustRun(script)
				if after := f.Digest("."); !maps.Equal(before, after) {
					f.Call("undo", Args{}).AssertOK()
					f.AssertDigest(".", before)
					f.Call("undo", Args{"redo": true}).AssertOK()
					f.AssertDigest(".", after)
				}
			}
		})
	}
}

func TestConcurrentCommandsAndEditsAreUndone(t *testing.T) {
	f := belaytest.NewFixture(t)
	f.RunShell("for n in 0 1 2 3; do mkdir $n; echo 0 >$n/f; done")
	before := f.Digest(".")
	first := f.MustRun("touch start").Get("data.call_id")
	var agents sync.WaitGroup
	for n := range 4 {
		agents.Go(func() {
			for i := range 5 {
				f.MustRun(fmt.Sprintf("cd %d; cp f g%d; echo run >>f", n, i))
				f.Call("write", Args{"path": fmt.Sprint(n, "/f"), "content": fmt.Sprint(i), "overwrite": true}).AssertOK()
			}
		})
	}
	agents.Wait()
	f.Call("undo", Args{"since": first}).AssertOK()
	f.AssertDigest(".", before)
}

func TestChmodThatDeniesAccessIsUndone(t *testing.T) {
	f := belaytest.NewFixture(t, belaytest.Unprivileged)
	f.RunShell("mkdir closed listed; echo 1 | tee closed/f listed/f locked gone")
	before := f.Digest(".")
	f.MustRun("rm gone; chmod 000 closed locked; chmod 444 listed")
	f.MustRun("chmod 600 locked")
	for _, redo := range []bool{false, false, true, false} {
		f.Call("undo", Args{"redo": redo}).AssertOK()
	}
	f.AssertDigest(".", before)
}

func TestCommandUndoPreservesExternalChanges(t *testing.T) {
	f := belaytest.NewFixture(t)
	f.RunShell("echo 1 >a.txt; echo 1 >b.txt")
	id, finish := startBlockedJob(f, "echo agent >a.txt")
	f.RunShell("echo mine >mine.csv; echo mine >b.txt")
	f.CallAssertUnchanged("undo", Args{"calls": []string{id}}).AssertError("BUSY")
	finish().AssertField("data.changed", `[{"path":"a.txt","change":"modified"}]`)

	f.CallAssertUnchanged("undo", Args{"dry_run": true}).AssertOK().AssertField("data.changed.0.path", "a.txt")
	f.Call("undo", Args{}).AssertOK()
	f.AssertFileContent("a.txt", "1\n")
	f.AssertFileContent("b.txt", "mine\n")
	f.AssertFileContent("mine.csv", "mine\n")

	f.Call("undo", Args{"redo": true}).AssertOK()
	f.AssertFileContent("a.txt", "agent\n")
	f.WriteFile("a.txt", "mine too\n")
	f.CallAssertUnchanged("undo", Args{"calls": []string{id}}).AssertError("UNDO_CONFLICT").AssertField("data.conflicts.0.reason", "content_changed")
}

func TestUndoPreservesExternalFileInMovedDirectory(t *testing.T) {
	f := belaytest.NewFixture(t)
	f.RunShell("mkdir d; echo 1 >d/g")
	_, finish := startBlockedJob(f, "mv d e")
	f.WriteFile("e/mine", "mine\n")
	finish()
	f.Call("undo", Args{}).AssertOK()
	f.AssertFileContent("d/g", "1\n")
	f.AssertFileContent("e/mine", "mine\n")
}

func TestExternalWriteAfterCommandClosesFileIsNotUndone(t *testing.T) {
	f := belaytest.NewFixture(t)
	f.RunShell("echo 1 >opened; echo 1 >changed")
	// Reopening log makes the daemon process the earlier closes.
	_, finish := startBlockedJob(f, ": <>opened; echo 2 >changed; exec 3>log; trap 'echo late >&3' EXIT; : >>log")
	f.RunShell("echo mine >opened; echo mine >changed")
	finish().AssertField("data.changed", `[{"path":"changed","change":"modified"},{"path":"log","change":"created"}]`)
	f.CallAssertUnchanged("undo", Args{}).AssertError("UNDO_CONFLICT").AssertField("data.conflicts.0.path", "changed").AssertField("data.conflicts.1", "")
	belaytest.AssertExit(t, f.RunCLI("undo", "--force"), 0)
	f.AssertFileContent("opened", "mine\n")
	f.AssertFileContent("changed", "1\n")
}

func TestUndoRestoresExternalWriteThatCommandOverwrote(t *testing.T) {
	for _, script := range []string{"echo agent >d/a; rm d/new", "rm -r d", "mv d e; rm -r e"} {
		t.Run(script, func(t *testing.T) {
			f := belaytest.NewFixture(t)
			f.RunShell("mkdir d; echo 1 >d/a")
			_, finish := startBlockedJob(f, "trap '"+script+"' EXIT")
			f.RunShell("echo mine >d/a; echo mine >d/new")
			saved := f.Digest(".")
			finish()
			f.Call("undo", Args{}).AssertOK()
			f.AssertDigest(".", saved)
		})
	}
}

func TestUndoPreservesExternalCommitDuringCommand(t *testing.T) {
	f := belaytest.NewFixture(t)
	f.RunShell("git init -q; echo 1 | tee a b; git add .; git -c user.name=a -c user.email=a@example.com commit -qm one")
	_, finish := startBlockedJob(f, "touch out; touch -d 2020-01-01 a; git status; trap 'touch -d 2021-01-01 a; git status' EXIT")
	f.RunShell("echo 2 >b; git -c user.name=a -c user.email=a@example.com commit -qam mine")
	finish()
	f.Call("undo", Args{}).AssertOK()
	if status := f.RunShell("git status --porcelain"); status != "" {
		t.Errorf("after undo, git status printed %q, expected no output", status)
	}
}

func TestHardLinkIntoTempDirectoryIsDenied(t *testing.T) {
	f := belaytest.NewFixture(t)
	f.WriteFile(f.Config, "sandbox.backend = 'landlock'")
	f.WriteFile("a", "1")
	f.MustRun(`! ln a "$TMPDIR/link"`)
}

func TestUndoSinceRevertsEditsAndCommands(t *testing.T) {
	f := belaytest.NewFixture(t)
	f.WriteFile("f", "0\n")
	before := f.Digest(".")
	id, finish := startBlockedJob(f, "echo 1 >f")
	f.Call("edit", belaytest.EditArgs("1", "2")).AssertOK()
	f.MustRun("mkdir old; cp f old/f; echo 3 >f")
	f.Call("batch", Args{"operations": []Args{{"op": "move", "path": "old", "to": "new"}}}).AssertOK()
	finish().AssertField("data.changed", `[{"path":"f","change":"modified"}]`)
	f.Call("undo", Args{"since": id}).AssertOK()
	f.AssertDigest(".", before)
}

func TestChangingIgnoreRulesLosesNoData(t *testing.T) {
	f := belaytest.NewFixture(t)
	f.MustRun("echo data/ >.gitignore")
	f.WriteFile("data/set", "rows")
	f.Call("undo", Args{}).AssertOK()
	f.AssertFileContent("data/set", "rows")

	f.WriteFile(".gitignore", "data/\n")
	f.MustRun(": >.gitignore").AssertField("data.changed", `[{"path":".gitignore","change":"modified"}]`)
	f.Call("undo", Args{}).AssertOK()
	f.AssertFileContent("data/set", "rows")
}

func TestRecordingAndUndoNeverWriteToAGitDir(t *testing.T) {
	f := belaytest.NewFixture(t)
	f.RunShell(`git init -q ../library; git -C ../library commit -q --allow-empty -m first; git init -q; git init -q nested
		git -c protocol.file.allow=always submodule -q add ../library module; printf '1\n2\n' | tee f nested/f module/f
		git add f; git commit -qm first; echo stashed >f; git stash -q; printf 'x\n2\n' >f; git add f; printf 'x\ny\n' >f`)
	const times = "find .git nested/.git module/.git -printf '%p %T@\n'"
	before, timesBefore := f.Digest("."), f.RunShell(times)
	f.MustRun("echo changed | tee f nested/f module/f")
	f.Call("edit", belaytest.EditArgs("changed", "edited")).AssertOK()
	f.Call("undo", Args{}).AssertOK()
	f.Call("undo", Args{}).AssertOK()
	f.AssertDigest(".", before)
	if f.RunShell(times) != timesBefore {
		t.Error("a file in a git directory was modified")
	}
}

func TestUndoRestoresGitResetCleanAndRemovedGitDir(t *testing.T) {
	f := belaytest.NewFixture(t)
	f.WriteFile(f.Config, "tier = 'full'") // the sandbox denies removing .git
	f.RunShell(`git init -q; echo out >.gitignore; git add .; git commit -qm first; echo 1 >f; git add f; git commit -qm second; git gc -q
		echo 2 >f; echo 3 >untracked; mkdir out; echo 4 >out/built`)
	before := f.Digest(".")
	for _, script := range []string{"git reset -q --hard HEAD~1 && git clean -qfdx", "rm -rf .git"} {
		f.MustRun(script)
		f.Call("undo", Args{}).AssertOK()
		f.AssertDigest(".", before)
	}
}

func TestNewRepositoryIsUndoneWithoutApproval(t *testing.T) {
	f := belaytest.NewFixture(t)
	before := f.Digest(".")
	f.MustRun("git init -q clone && cd clone && touch f && git add f && git commit -qm first")
	after := f.Digest(".")
	f.Call("undo", Args{}).AssertOK()
	f.AssertDigest(".", before)
	f.Call("undo", Args{"redo": true}).AssertOK()
	f.AssertDigest(".", after)
}

func TestCommitInALinkedWorktreeIsUndone(t *testing.T) {
	t.Parallel()
	env := belaytest.New(t)
	env.RunShell("git init -q ../main; cd ../main; git commit -q --allow-empty -m first; git worktree add -q ../work")
	f := belaytest.Fixture{Env: env, T: t, Call: env.MCP("--structured").Call}
	f.MustRun("touch f; git add f; git commit -qm second")
	f.RunShell("cd ../main; touch other; git add other; git commit -qm elsewhere")
	f.Call("undo", Args{}).AssertOK()
	if actual := f.RunShell("git fsck --no-dangling; git log --format=%s; git status --porcelain"); strings.TrimSpace(actual) != "first" {
		t.Errorf("after undo, git fsck, log and status printed %q, expected only the commit first", actual)
	}
}

func TestCommandInterruptedByCrashIsUndone(t *testing.T) {
	f := belaytest.NewFixture(t)
	f.RunShell("mkdir src; echo 1 >src/a; git init -q src/nested")
	before := f.Digest(".")
	id, _ := startBlockedJob(f, "rm -rf src/a")
	f.KillDaemon()
	f.Call("history", Args{}).AssertOK().AssertField("data.calls.0.state", "unknown").AssertField("data.calls.0.inferred", "false")
	f.Call("undo", Args{"calls": []string{id}}).AssertOK()
	f.AssertDigest(".", before)
}

func TestStoreGrowthIsProportionalToChanges(t *testing.T) {
	f := belaytest.NewFixture(t)
	f.RunShell("truncate -s 20G sparse; mkdir many; for i in $(seq 500); do head -c 2000 /dev/urandom >many/$i; done")
	belaytest.AssertExit(t, f.RunCLI("index"), 0)
	f.KillDaemon()
	baselines, err := filepath.Glob(filepath.Join(f.State, "workspaces", "*", "baseline"))
	if err != nil || len(baselines) != 1 {
		t.Fatal(baselines, err)
	}
	f.WriteFile(baselines[0]+".tmp", "what a checkpoint that was cut off leaves")
	size := func() (bytes int) {
		_, err := fmt.Sscan(f.RunShell("du -sb "+filepath.Dir(baselines[0])+"/history.git "+baselines[0]), &bytes)
		f.Must(err)
		return bytes
	}
	belaytest.AssertExit(t, f.RunCLI("index"), 0)
	before := size()
	for i := range 20 {
		f.MustRun(fmt.Sprint("echo ", i, " >many/1"))
	}
	if grown := size() - before; grown > 200_000 {
		t.Errorf("20 one-line changes to 1 MB of files grew the history by %d bytes, expected at most 200000", grown)
	}
	if _, err := os.Stat(baselines[0] + ".tmp"); err == nil {
		t.Error("baseline.tmp was not removed at startup")
	}
	f.MustRun("rm sparse").AssertField("data.uncovered", "[]")
	f.Call("undo", Args{}).AssertOK().AssertField("data.changed.0.path", "sparse")
}

func TestHostCommandOverBaselineQuotaRequiresApproval(t *testing.T) {
	f := belaytest.NewFixture(t)
	f.WriteFile(f.Config, "tier = 'full'\n[undo]\nbaseline_mb = 1")
	f.RunShell("mkdir -p data/raw; head -c 2000000 /dev/zero >data/raw/set; echo 1 >f")
	pending := f.CallAssertUnchanged("run", Args{"command": "rm f"}).AssertError("APPROVAL_REQUIRED", f.Path("data"))
	_, err := f.Client("owner").AnswerApproval(t.Context(), &api.AnswerApprovalRequest{Id: pending.Error.ApprovalID, Answer: "approve"})
	f.Must(err)
	f.MustRun("rm f")
	f.MustRun("rm data/raw/set").AssertField("data.uncovered.0.path", "data/raw")
}

func TestRecentVersionsOfIgnoredFilesDoNotExpire(t *testing.T) {
	f := belaytest.NewFixture(t)
	f.WriteFile(f.Config, "[undo]\nhistory_mb = 1")
	f.RunShell("echo out >.gitignore; echo first >source; head -c 400000 /dev/urandom >out")
	before := f.Digest(".")
	first := f.MustRun("echo second >source; head -c 400000 /dev/urandom >out").Get("data.call_id")
	for range 6 {
		f.MustRun("head -c 400000 /dev/urandom >out")
	}
	if result := f.RunCLI("prune", "--keep", "100"); result.ExitCode != 0 {
		t.Fatal(result.Stderr)
	}
	f.Call("undo", Args{"since": first}).AssertOK()
	f.AssertDigest(".", before)
}
