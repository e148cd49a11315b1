package history_test

import (
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"belay/api"
	"belay/internal/belaytest"
)

// forEachBackend runs test as an unprivileged user with each sandbox backend.
func forEachBackend(t *testing.T, test func(*testing.T, belaytest.Fixture)) {
	for _, backend := range []string{"namespaces", "landlock"} {
		t.Run(backend, func(t *testing.T) {
			f := belaytest.NewFixture(t, belaytest.Unprivileged)
			f.WriteFile(f.Config, "[undo]\nbaseline_mb = 1\nignored_mb = 0\n[sandbox]\nbackend = '"+backend+"'")
			test(t, f)
		})
	}
}

func runInSandboxAndOnHost(t *testing.T, test func(belaytest.Fixture)) {
	for name, config := range map[string]string{"sandbox": "", "host": "tier = 'full'"} {
		t.Run(name, func(t *testing.T) {
			f := belaytest.NewFixture(t)
			f.WriteFile(f.Config, config)
			test(f)
		})
	}
}

func assertOutput(f belaytest.Fixture, script, expected string) {
	f.T.Helper()
	if actual := f.RunShell(script); strings.TrimSpace(actual) != strings.TrimSpace(expected) {
		f.T.Errorf("%s printed %q, expected %q", script, actual, expected)
	}
}

func TestRemovedAndRenamedLargeFilesAreRestoredWithoutCopying(t *testing.T) {
	forEachBackend(t, func(_ *testing.T, f belaytest.Fixture) {
		const describe = "find . -type f -printf '%p %i %n %s %T@\n' | sort; stat -c %a models"
		f.RunShell("mkdir -m 750 models; truncate -s 20G removed models/renamed")
		before := f.RunShell(describe)
		f.MustRun("rm removed; mv models weights").AssertField("data.uncovered", "[]")
		for _, redo := range []bool{false, true, false} {
			f.Call("undo", Args{"redo": redo}).AssertOK()
		}
		assertOutput(f, describe, before)
	})
}

func TestOverwrittenLargeFileIsRestored(t *testing.T) {
	f := belaytest.NewFixture(t)
	const describe = "cksum db; test $(du -k db | cut -f1) -lt 1000"
	f.RunShell("echo header >db; truncate -s 65M db")
	before := f.RunShell(describe)
	first := f.MustRun("cp -p db $TMPDIR/times; printf X | dd of=db conv=notrunc status=none; touch -r $TMPDIR/times db").Get("data.call_id")
	f.MustRun("rm db")
	f.Call("undo", Args{"since": first}).AssertOK()
	assertOutput(f, describe, before)
}

func TestIgnoredFilesBeyondTheQuotaAreRestored(t *testing.T) {
	forEachBackend(t, func(_ *testing.T, f belaytest.Fixture) {
		f.RunShell("git init -q; echo data >.gitignore; git add .; mkdir data; truncate -s 8M data/shard; seq 260 | split -l1 - data/")
		before := f.Digest("data")
		f.MustRun("git clean -fdxq").AssertField("data.uncovered", "[]").AssertField("data.changed.0.ignored", "true")
		f.Call("undo", Args{}).AssertOK()
		f.AssertDigest("data", before)
	})
}

func TestChangeThatCannotBePreservedRequiresApproval(t *testing.T) {
	f := belaytest.NewFixture(t)
	f.RunShell("mkdir data; truncate -s 5G data/set")
	denied := f.Call("run", Args{"command": ": >data/set"}).AssertOK().AssertField("data.exit_code", "1").AssertField("data.blocked.0.target", "data")
	assertOutput(f, "stat -c %s data/set", "5368709120")
	_, err := f.Client("owner").AnswerApproval(t.Context(), &api.AnswerApprovalRequest{Id: denied.Get("data.blocked.0.approval_id"), Answer: "approve"})
	f.Must(err)
	f.MustRun(": >data/set").AssertField("data.uncovered.0.path", "data/set")
}

func TestFailedRemovalLeavesNoHardLinkInHistory(t *testing.T) {
	f := belaytest.NewFixture(t, belaytest.Unprivileged)
	f.RunShell("mkdir locked; truncate -s 1G locked/large; chmod 555 locked")
	f.MustRun("! rm -f locked/large; test $(stat -c %h locked/large) = 1").AssertField("data.changed", "[]")
}

func TestHostApprovalNamesWhatUndoCouldNotRestore(t *testing.T) {
	f := belaytest.NewFixture(t)
	f.RunShell("mkdir models; truncate -s 65M models/large; touch small")
	belaytest.AssertExit(t, f.RunCLI("index"), 0)
	f.Call("run", Args{"command": "true", "host": true}).AssertError("APPROVAL_REQUIRED")
	pending, err := f.Client("owner").ListApprovals(t.Context(), &api.ListApprovalsRequest{})
	f.Must(err)
	if reason := pending.GetApprovals()[0].GetReason(); !strings.HasSuffix(reason, "nor all of: models") {
		t.Errorf("the reason is %q, expected it to name only models", reason)
	}
}

func TestWriteThroughHardLinkStaysInTheWorkspace(t *testing.T) {
	forEachBackend(t, func(_ *testing.T, f belaytest.Fixture) {
		const describe = "stat -c %a ../store/*; cat ../store/*"
		f.RunShell("mkdir ../store; for name in appended chmodded truncated; do echo old >$name; ln $name ../store; done; echo old >a; ln a b")
		store, before := f.RunShell(describe), f.Digest(".")
		f.MustRun("echo new >>appended; chmod 700 chmodded; truncate -s 0 truncated; echo new >a; cmp a b")
		assertOutput(f, describe, store)
		f.Call("undo", Args{}).AssertOK()
		f.AssertDigest(".", before)
		f.RunShell("test a -ef b")
	})
}

func TestPackRewrittenInPlaceIsRestored(t *testing.T) {
	runInSandboxAndOnHost(t, func(f belaytest.Fixture) {
		f.RunShell("git init -q; git commit -q --allow-empty -m first; git gc -q; chmod u+w .git/objects/pack/*")
		f.MustRun("printf X | dd of=$(echo .git/objects/pack/*.pack) conv=notrunc status=none")
		f.Call("undo", Args{}).AssertOK()
		f.RunShell("git fsck")
	})
}

func TestRemovedFilesAreRestoredWithTheirMetadata(t *testing.T) {
	forEachBackend(t, func(t *testing.T, f belaytest.Fixture) {
		const describe = "stat -c '%n %a %h %s %b %y' d/*; stat -c %a d"
		f.RunShell(`mkdir d; cd d; echo 1 | tee photo renamed pair single; ln pair pair2; ln single survivor; ln -s photo link
			echo 2 >sparse; truncate -s 1M sparse; touch -h -d 2019-01-01 *; sync .`)
		f.Must(unix.Setxattr(f.Path("d/photo"), "user.tag", []byte("value"), 0))
		before := f.RunShell(describe)
		f.MustRun("cd d; rm photo pair pair2 single link sparse; mv renamed other; chmod 000 other .").AssertField("data.uncovered", "[]")
		for _, redo := range []bool{false, true, false} {
			f.Call("undo", Args{"redo": redo}).AssertOK()
		}
		assertOutput(f, describe, before)
		value := make([]byte, len("value"))
		if _, err := unix.Getxattr(f.Path("d/photo"), "user.tag", value); err != nil || string(value) != "value" {
			t.Errorf("user.tag = %q, %v; expected value", value, err)
		}
	})
}

func TestUndoReportsAnExtendedAttributeThatItCannotRestore(t *testing.T) {
	f := belaytest.NewFixture(t)
	f.RunShell("echo 1 | tee photo touched template")
	for name, value := range map[string]string{"photo": "old", "touched": "old", "template": "new"} {
		f.Must(unix.Setxattr(f.Path(name), "user.tag", []byte(value), 0))
	}
	f.MustRun("touch touched; cp --attributes-only --preserve=xattr template photo").
		AssertField("data.uncovered.0.path", "photo").AssertField("data.uncovered.1", "")
	f.Call("undo", Args{}).AssertError("UNDO_INCOMPLETE").AssertField("data.skipped.0.path", "photo")
}

func TestWritesThroughAnOpenMappingAreSeen(t *testing.T) {
	runInSandboxAndOnHost(t, func(f belaytest.Fixture) {
		f.WriteFile("store", "0123456789\n")
		file, err := os.OpenFile(f.Path("store"), os.O_RDWR, 0)
		f.Must(err)
		mapping, err := unix.Mmap(int(file.Fd()), 0, len("needle"), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
		f.Must(err)
		f.Must(file.Close())
		for _, word := range []string{"needle", "thread"} { // only the first write updates the mtime
			belaytest.AssertExit(t, f.RunCLI("index"), 0)
			f.MustRun("true")
			copy(mapping, word)
			f.Call("grep", Args{"pattern": word, "output_mode": "count"}).AssertOK().AssertField("data.total_files", "1")
		}
		f.MustRun("rm store")
		f.Call("undo", Args{}).AssertOK()
		f.AssertFileContent("store", "thread6789\n")
		f.Must(unix.Munmap(mapping))
	})
}

func TestSaveOfAFileThatTheCommandHasOpenIsAConflict(t *testing.T) {
	for _, save := range []string{"echo person >new; mv new notes", "echo person >notes"} {
		t.Run(save, func(t *testing.T) {
			f := belaytest.NewFixture(t)
			f.WriteFile("notes", "original\n")
			_, finish := startBlockedJob(f, "exec 5>>notes; echo command >&5")
			f.RunShell(save)
			finish()
			f.CallAssertUnchanged("undo", Args{}).AssertError("UNDO_CONFLICT").AssertField("data.conflicts.0.path", "notes")
		})
	}
}

func TestJobAndCommandThatShareAnOpenFileAreRecordedSeparately(t *testing.T) {
	f := belaytest.NewFixture(t)
	f.WriteFile("log", "original\n")
	job, finish := startBlockedJob(f, "exec 5>>log; echo early >&5; trap 'echo late >&5' EXIT")
	f.MustRun("echo command >>log")
	finish()
	f.Call("undo", Args{"since": job}).AssertOK()
	f.AssertFileContent("log", "original\n")
}

func TestWorkAfterACrashIsNotChargedToTheCommand(t *testing.T) {
	forEachBackend(t, func(_ *testing.T, f belaytest.Fixture) {
		f.RunShell("echo old | tee removed edited")
		id, _ := startBlockedJob(f, "rm removed; mkdir made")
		other, _ := startBlockedJob(f, "exec 3>log")
		f.KillDaemon()
		f.RunShell("echo mine | tee edited chapter log")
		f.Call("undo", Args{"calls": []string{id}}).AssertOK()
		f.CallAssertUnchanged("undo", Args{"calls": []string{other}}).AssertError("UNDO_CONFLICT")
		assertOutput(f, "grep . *", "chapter:mine\nedited:mine\nlog:mine\nremoved:old")
	})
}

func TestDirectoryReplacedByASymlinkToItsNewPathIsRestored(t *testing.T) {
	forEachBackend(t, func(_ *testing.T, f belaytest.Fixture) {
		f.RunShell("mkdir -p src/empty; echo a >src/a; echo b >src/b")
		before := f.Digest(".")
		for _, script := range []string{"mv src new", "cp -r src new; rm -r src", "mkdir new; mv src/[ab] new; rm -r src"} {
			f.MustRun(script + "; ln -s new src")
			f.Call("undo", Args{}).AssertOK()
			belaytest.AssertSameTree(f.T, before, f.Digest("."))
		}
	})
}

func TestCommandDestroysNothingAfterItsWorkspaceIsRenamed(t *testing.T) {
	forEachBackend(t, func(_ *testing.T, f belaytest.Fixture) {
		f.WriteFile("notes", "saved\n")
		go func() {
			f.WaitUntil("the command's first change", func() bool { return belaytest.Exists(f.Path("started")) })
			f.RunShell(`mv "$PWD" "$PWD.moved"; touch "$PWD.moved/moved"`)
		}()
		outcome := f.Call("run", Args{"command": "touch started; until [ -e moved ]; do sleep .05; done; rm notes; echo >notes"})
		outcome.AssertField("data.exit_code", "1")
		if reason := outcome.Get("data.uncovered"); !strings.Contains(reason, "moved while the command ran") {
			f.T.Errorf("uncovered = %s, expected it to name the move", reason)
		}
		f.AssertFileContent(f.Workspace+".moved/notes", "saved\n")
	})
}
