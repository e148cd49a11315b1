package history_test

import (
	"strings"
	"testing"

	"belay/internal/belaytest"
)

// renameScripts rename a to b.
var renameScripts = map[string]string{
	"plain":      "mv a b",
	"edited":     "mv a b; echo a line that is much longer than the rest >>b",
	"rewritten":  "mv a temporary; mv temporary b; sed -i s/precious/other/ b",
	"replacing":  "mv a b; echo edited >>b",
	"by copying": "cp a b; rm a",
}

func forEachRename(t *testing.T, scenario func(f belaytest.Fixture, before map[string]string)) {
	for name, script := range renameScripts {
		t.Run(name, func(t *testing.T) {
			f := belaytest.NewFixture(t)
			f.WriteFile("a", "precious\n")
			if name == "replacing" {
				f.WriteFile("b", "replaced\n")
			}
			before := f.Digest(".")
			f.MustRun(script + "; echo 1 >unrelated")
			scenario(f, before)
		})
	}
}

func TestUndoOfPathRevertsBothEndsOfRename(t *testing.T) {
	forEachRename(t, func(f belaytest.Fixture, before map[string]string) {
		after := f.Digest(".")
		before["/unrelated"] = after["/unrelated"]
		for _, path := range []string{"a", "b"} {
			mustRunCLI(f, "undo", "--path", path)
			f.AssertDigest(".", before)
			mustRunCLI(f, "redo")
			f.AssertDigest(".", after)
		}
	})
}

func TestSkippedConflictSkipsBothEndsOfRename(t *testing.T) {
	forEachRename(t, func(f belaytest.Fixture, before map[string]string) {
		f.WriteFile("a", "new\n")
		expected := f.Digest(".")
		delete(expected, "/unrelated")
		failed := f.RunCLI("undo", "--skip-conflicts")
		assertContains(f.T, failed.Stdout+failed.Stderr, "skipped b: the other end of its rename, a, is skipped")
		f.AssertDigest(".", expected)
		runSuggestedCommand(f, failed)
		f.AssertDigest(".", before)
	})
}

func TestPartialRedoRetainsRenamedFile(t *testing.T) {
	f := belaytest.NewFixture(t)
	content := strings.Repeat("a line\n", 20)
	f.WriteFile("a", content)
	f.MustRun("mv a b; echo edited >>b")
	mustRunCLI(f, "undo")
	f.WriteFile("b", "new\n")
	belaytest.AssertExit(t, f.RunCLI("redo", "--skip-conflicts"), 1)
	f.AssertFileContent("a", content)
}

func TestUndoOfDirectoryRenameNamesAddedFiles(t *testing.T) {
	f := belaytest.NewFixture(t)
	f.RunShell("mkdir -p ring/empty; echo 1 >ring/old; chmod 750 ring")
	before := f.Digest("ring")
	f.MustRun("mv ring ring2")
	f.WriteFile("ring2/added", "2\n")
	assertContains(t, mustRunCLI(f, "undo", "--path", "ring2"), "skipped ring2: a directory that now contains other files: ring2/added\n")
	f.AssertDigest("ring", before)
	f.AssertFileContent("ring2/added", "2\n")
}

func TestUndoOfRenameMovesLaterEditsBack(t *testing.T) {
	const expected = "1 2 3 4 mine"
	for _, script := range []string{"mv src lib", "mv src lib; sed -i s/1/one/ lib/a"} {
		t.Run(script, func(t *testing.T) {
			f := belaytest.NewFixture(t)
			f.RunShell("mkdir src; seq 5 >src/a")
			f.MustRun(script)
			f.RunShell("sed -i s/5/mine/ lib/a")
			edited := f.Digest(".")
			assertContains(t, mustRunCLI(f, "undo"), "preserved later edits of src/a")
			if actual := f.RunShell("ls; xargs <src/a"); actual != "src\n"+expected+"\n" {
				t.Errorf("after the undo of %q, the workspace has %q, expected src/a with %q", script, actual, expected)
			}
			mustRunCLI(f, "redo")
			f.AssertDigest(".", edited)
		})
	}
}

func TestUndoOfRenameDoesNotMoveASecretToAReadablePath(t *testing.T) {
	f := belaytest.NewFixture(t)
	f.WriteFile("template", "PORT=1\n")
	f.MustRun("mv template .env")
	f.WriteFile(".env", "PORT=1\nTOKEN=mine\n")
	f.CallAssertUnchanged("undo", Args{}).AssertError("UNDO_CONFLICT")
}

func TestSkippedStashKeepsTheChangesThatWerePopped(t *testing.T) {
	f := belaytest.NewFixture(t)
	f.RunShell("git init -q; touch a b; git add .; git commit -qm init; echo stashed >a; git stash -q")
	f.MustRun("git stash pop -q")
	f.RunShell("echo later >b; git stash push -q b")
	belaytest.AssertExit(t, f.RunCLI("undo", "--skip-conflicts"), 1, "skipped a: it may have the only copy of a stash")
	f.AssertFileContent("a", "stashed\n")
}
