package batch

import (
	"os"
	"strings"
	"syscall"
	"testing"

	"belay/api"
	"belay/internal/disk"
	"belay/internal/disk/disktest"
)

const sampleTree = `mkdir -p tree/empty tree/bin; echo run >tree/bin/tool; chmod 755 tree/bin/tool; ln -s bin/tool tree/link
	echo odd >"tree/$(printf 'caf\351')"; chmod 750 tree/bin; touch -h -d 2001-02-03 tree/link tree/bin/tool tree/bin tree/empty tree/caf* tree` + "\n"

// buildListingScript returns a shell script that lists dir with modes, times and link
// targets.
func buildListingScript(dir string) string {
	return "cd " + dir + "; find . -printf '%p %M %T@ %l\\n' | sort; cat bin/tool"
}

func TestInvalidRequestIsRejectedBeforeAnyEffect(t *testing.T) {
	f := newFixture(t, sampleTree+`mkdir x y z pipes worktree closed; touch first a b x/n y/n closed/f; chmod 555 closed
		ln -s nowhere dangling; ln -s x linked; mkfifo pipes/feed; echo 'gitdir: x' >worktree/.git
		mkdir -p main/.git/worktrees/w; mkdir -p deep/`+strings.Repeat("d/", maxDepth+1)+`; truncate -s 65M large`)
	defer f.runShell("chmod 755 closed")
	before := f.runShell("find . -printf '%p %M %T@\\n'")
	for operations, code := range map[string]api.Code{
		"move a b":                         api.AlreadyExists,
		"copy a b":                         api.AlreadyExists,
		"move a dangling":                  api.AlreadyExists,
		"move a z":                         api.AlreadyExists,
		"move x/n z/n,move y/n z/n":        api.InvalidArgument,
		"move a b,move b a":                api.InvalidArgument,
		"copy a c,move c d":                api.InvalidArgument,
		"copy a c,remove a":                api.InvalidArgument,
		"copy x c,copy x c2,remove x/n":    api.InvalidArgument,
		"copy x c,copy a c/a":              api.InvalidArgument,
		"remove x,remove x/n":              api.InvalidArgument,
		"copy x x/inner":                   api.InvalidArgument,
		"move a a":                         api.InvalidArgument,
		"copy a":                           api.InvalidArgument,
		"remove a c":                       api.InvalidArgument,
		"remove linked/n":                  api.InvalidArgument,
		"copy a linked/new":                api.InvalidArgument,
		"move worktree w":                  api.InvalidArgument,
		"remove main":                      api.InvalidArgument,
		"copy a b/c":                       api.NotDirectory,
		"remove missing":                   api.NotFound,
		"copy pipes p":                     api.SpecialFile,
		"remove closed":                    api.AccessDenied,
		"move closed/f f":                  api.AccessDenied,
		"copy a closed/a":                  api.AccessDenied,
		"remove deep":                      api.QuotaExceeded,
		"protect x,remove x":               api.PolicyDenied,
		"protect x,copy x/n c":             api.PolicyDenied,
		"protect x/n,move x c":             api.PolicyDenied,
		"protect z,protect z/k,copy a z/a": api.PolicyDenied,
	} {
		if err := f.run(strings.Split("remove first,"+operations, ",")...); api.CodeOf(err) != code {
			t.Errorf("%s: code = %s (%v), expected %s", operations, api.CodeOf(err), err, code)
		}
	}
	f.assertOutput("find . -printf '%p %M %T@\\n'", before)
}

func TestNamesThatDifferOnlyInCaseOverlapWhereCaseIsIgnored(t *testing.T) {
	request := Request{Items: []Item{{Op: Remove, Path: "/w/Main/a"}}, Protect: []Path{"/w/main"}}
	if checkOverlaps(request, false) != nil || checkOverlaps(request, true) == nil {
		t.Error("checkOverlaps does not honor foldCase")
	}
}

func TestCopyPreservesModesTimesAndLinks(t *testing.T) {
	f := newFixture(t, sampleTree+"ln -s tree outer")
	before := f.digestTree()
	f.assertNoError(f.run("copy tree new/deep/one", "copy tree new/two", "copy outer link"))
	f.assertOutput(buildListingScript("new/deep/one"), f.runShell(buildListingScript("tree")))
	f.assertOutput(buildListingScript("new/two"), f.runShell(buildListingScript("tree")))
	f.assertOutput("readlink link", "tree")
	f.undoAll()
	f.assertTree(before)
}

func TestMovesAndRemovalsAreUndone(t *testing.T) {
	f := newFixture(t, sampleTree+"cp -a tree old; ln -s tree link; truncate -s 65M tree/large")
	before, inode := f.digestTree(), f.runShell("stat -c %i tree/large")
	f.assertNoError(f.run("move tree archive/tree", "remove old", "remove link"))
	f.assertOutput("ls; stat -c %i archive/tree/large", "archive\n"+inode)
	f.undoAll()
	f.assertTree(before)
}

func TestRemovalOfLargeFileIsUndoneWithoutCopying(t *testing.T) {
	const describe = "stat -c '%i %h %s %Y' data/large; stat -c '%h %Y' data/small data/link"
	f := newFixture(t, "mkdir data; truncate -s 20G data/large; echo 1 >data/small; ln data/small data/link; touch -d 2019-01-01 data/*")
	expected := f.runShell(describe)
	f.assertNoError(f.run("remove data"))
	f.assertOutput("ls", "")
	f.undoAll()
	f.assertOutput(describe, expected)
}

func TestRemovalThatCannotBePreservedRequiresApproval(t *testing.T) {
	f := newFixture(t, "mkdir data; truncate -s 20G data/large; ln data/large link")
	f.assertCode(f.run("remove data"), api.ApprovalRequired)
	f.assertOutput("ls data", "large")
	f.isLossApproved = true
	f.assertNoError(f.run("remove data"))
	f.assertOutput("ls", "link")
}

func TestCanceledRemovalLeavesNoHardLinkInHistory(t *testing.T) {
	f := newFixture(t, "truncate -s 1G large")
	_ = f.runWithHook("removing", func(cancel func()) { cancel() }, "remove large")
	f.assertOutput("stat -c %h large", "1")
}

func TestCrossDeviceMovePreservesMetadata(t *testing.T) {
	f := newFixture(t, sampleTree+"mkdir other")
	before, expected := f.digestTree(), f.runShell(buildListingScript("tree"))
	f.simulateMount("other/")
	f.assertNoError(f.run("move tree other/tree"))
	f.assertOutput("ls -A . other", ".:\nother\n\nother:\ntree")
	f.assertOutput(buildListingScript("other/tree"), expected)
	f.undoAll()
	f.assertTree(before)
}

func TestFailedCopyLeavesTheSourceAndNoDestination(t *testing.T) {
	f := newFixture(t, sampleTree+"mkdir other")
	before := f.digestTree()
	f.simulateMount("other/")
	stop := disk.Intercept(f.root, func(op disk.Op, path string) error {
		if op == disk.OpWrite && strings.HasSuffix(path, "/tool") {
			return syscall.ENOSPC
		}
		return nil
	})
	f.assertCode(f.run("move tree other/new/tree"), api.DiskFull)
	stop()
	f.assertTree(before)
	f.assertStates("failed")
	f.assertNoError(f.resume())
	f.assertOutput("cat other/new/tree/link; ls", "run\nother")
}

func TestCopyThatDiffersFromItsSourceIsRejected(t *testing.T) {
	f := newFixture(t, "echo 1 >a")
	f.assertCode(f.runWithHook("copying", func(func()) { f.runShell("cp -p a was; echo 2 >a; touch -r was a; rm was") }, "copy a b"), api.RevisionConflict)
	f.assertOutput("ls -A", "a")
}

func TestConcurrentlyCreatedFilesArePreserved(t *testing.T) {
	f := newFixture(t, sampleTree+"echo 1 >a; echo 1 >c; echo 1 >e")
	err := f.runWithHook("moving", func(func()) { f.runShell("echo theirs | tee b d tree/empty/new") }, "move a b", "copy c d", "remove tree", "remove e")
	f.assertCode(err, api.AlreadyExists)
	f.assertStates("failed failed failed completed")
	f.undoAll()
	f.assertOutput("cat a b d e tree/empty/new tree/link; ls -A | wc -l", "1\ntheirs\ntheirs\n1\ntheirs\nrun\n6")
}

func TestResumeRequiresUnchangedSource(t *testing.T) {
	f := newFixture(t, "echo 1 >a; echo 1 >b")
	f.prepareBatch("remove a", "copy b c")
	f.assertOutput("ls", "a\nb")
	f.close()
	f.open()
	f.runShell("cp -p a ../was; echo 2 >a; touch -r ../was a")
	f.assertCode(f.resume(), api.RevisionConflict)
	f.assertStates("failed completed")
	f.runShell("echo 1 >a; rm c")
	f.assertNoError(f.resume())
	f.assertOutput("ls", "b")
}

func TestResumeNeedsTheSameClientAndRoot(t *testing.T) {
	f := newFixture(t, "echo 1 >a")
	f.prepareBatch("remove a")
	f.assertCode(f.execute(t.Context(), f.engine.Reopen, Request{ID: "first", Client: "other"}, nil), api.NotFound)
	f.runShell("cd ..; mv work was; cp -a was work")
	f.assertCode(f.resume(), api.RevisionConflict)
	f.assertOutput("ls", "a")
}

func TestCancelledBatchIsResumed(t *testing.T) {
	f := newFixture(t, "echo 1 >a; echo 1 >b")
	f.assertCode(f.runWithHook("removing", func(cancel func()) { cancel() }, "copy a c", "remove b"), api.Canceled)
	f.assertStates("completed pending")
	f.assertNoError(f.resume())
	f.assertOutput("ls", "a\nc")
}

func TestUnknownItemIsCheckedButNeverRetried(t *testing.T) {
	f := newFixture(t, sampleTree)
	before := f.digestTree()
	stop := disk.Intercept(string(f.getAbsPath("tree/bin/tool")), func(op disk.Op, _ string) error {
		if op == disk.OpRemove {
			return syscall.EIO
		}
		return nil
	})
	f.assertCode(f.run("remove tree"), api.OutcomeUnknown)
	stop()
	f.assertCode(f.resume(), api.OutcomeUnknown)
	f.assertOutput("find tree", "tree\ntree/bin\ntree/bin/tool")
	f.undoAll()
	f.assertTree(before)
	f.runShell("rm -r tree")
	f.assertNoError(f.resume())
	f.assertStates("completed")
}

func TestFaultsLoseNoDataAndLeaveNoTemporaryFiles(t *testing.T) {
	for name, crossDevice := range map[string]bool{"one file system": false, "two": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			disktest.ForEachFault(t, func(t *testing.T, fault *disktest.Fault) { runWithFault(t, fault, crossDevice) })
		})
	}
}

func runWithFault(t *testing.T, fault *disktest.Fault, crossDevice bool) {
	f := newFixtureIn(t, fault.Dir)
	for _, name := range []string{"a", "b", "c", "other"} {
		f.assertNoError(os.Mkdir(string(f.getAbsPath(name)), 0o755))
		f.assertNoError(os.WriteFile(string(f.getAbsPath(name+"/file")), []byte(name), 0o644))
	}
	f.assertNoError(os.Symlink("file", string(f.getAbsPath("a/link"))))
	operations := []string{"copy a new/a", "move b other/b", "remove c"}
	if crossDevice {
		operations = []string{"move a other/a"}
		f.simulateMount("other/a")
	}
	before := f.digestTree()
	fault.Arm()
	err := f.run(operations...)
	acknowledged := f.digestTree()
	fault.Crash()
	f.close()
	fault.Clear()
	f.open()
	defer f.close()

	if err == nil {
		f.assertTree(acknowledged)
	}
	for path := range f.digestTree() {
		if strings.Contains(path, ".belay") {
			t.Fatalf("temporary file %s remains", path)
		}
	}
	switch resumed := f.resume(); api.CodeOf(resumed) {
	case api.NotFound:
		f.assertTree(before)
	case api.OutcomeUnknown: // a source is partly removed, and undo must restore it
	default:
		f.assertNoError(resumed)
	}
	f.undoAll()
	f.assertTree(before)
}
