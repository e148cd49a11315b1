//go:build unix

package files_test

import (
	"os"
	"strings"
	"testing"

	"belay/internal/belaytest"
)

func TestShellPrefixesAreExpandedOrRejected(t *testing.T) {
	f := belaytest.NewFixture(t)
	for _, path := range []string{"~/../work/f", "$HOME/../work/f", "${HOME}/../work/f", "file://" + f.Workspace + "/%66"} {
		f.Call("write", Args{"path": path, "content": path, "overwrite": true}).AssertOK()
		f.AssertFileContent("f", path)
	}
	f.Call("glob", Args{"pattern": "~/../work/f*"}).AssertOK().AssertField("data.paths", `["f"]`)
	for _, path := range []string{"$PROJECT/f", "%APPDATA%/f", "file://host/f"} {
		f.CallAssertUnchanged("write", Args{"path": path, "content": "x"}).AssertError("INVALID_ARGUMENT", "cannot be expanded")
	}
	f.CallAssertUnchanged("patch", Args{"patch": "*** Begin Patch\n*** Add File: ~/notes\n+x\n*** End Patch\n"}).AssertError("APPROVAL_REQUIRED")
	for _, path := range []string{"./~/f", "$id/f", "~$lock"} {
		f.Call("write", Args{"path": path, "content": "x"}).AssertOK()
		f.Call("stat", Args{"path": path}).AssertField("data.path", path).AssertField("data.bytes", "1")
	}
}

func TestGlobFindsBracketedNamesAndReportsLinks(t *testing.T) {
	f := belaytest.NewFixture(t)
	f.RunShell("mkdir -p 'app/[id]' 'app/[[...all]]' app/i shared; for d in app/*/; do touch \"$d\"page.tsx; done; touch 'app/[id].ts' shared/a.md; ln -s ../shared app/docs")
	for pattern, expected := range map[string]string{
		"app/[id]/*.[jt]sx": `["app/[id]/page.tsx","app/i/page.tsx"]`,
		"app/[[...all]]/*":  `["app/[[...all]]/page.tsx"]`,
		"[id].ts":           `["app/[id].ts"]`,
	} {
		f.Call("glob", Args{"pattern": pattern}).AssertField("data.paths", expected)
	}
	f.Call("glob", Args{"pattern": "*.md", "path": "app"}).AssertField("data.paths", "[]").AssertField("coverage.skipped.symlink", "1")
}

func TestCaseInsensitiveIgnoreRulesAgreeWithGit(t *testing.T) {
	f := belaytest.NewFixture(t)
	f.WriteFile(".gitignore", "[[:upper:]].tmp\n[B-a].bak\n[Q].log\nÉ.txt\nBuild*\n")
	expected := f.RunShell("git init -q; git config core.ignoreCase true; touch X.tmp y.tmp 1.tmp A.bak z.bak q.log é.txt bUILD1; git -c core.quotePath=false ls-files -o --exclude-standard")
	if actual := f.RunCLI("glob", "*").Stdout; actual != expected {
		t.Errorf("belay glob printed %q, expected Git's list %q", actual, expected)
	}
}

func TestIgnoreSettingsFollowConditionalIncludes(t *testing.T) {
	t.Parallel()
	env := belaytest.New(t)
	env.Environ = append(env.Environ, "GIT_CONFIG_GLOBAL="+env.Dir+"/global")
	env.RunShell("git init -q -b topic/a; git remote add origin https://example.com/team/a; touch a b; echo a >../excludes")
	env.WriteFile("../included", "[core]\nexcludesFile = "+env.Dir+"/excludes\n")
	for condition, expected := range map[string]string{
		"gitdir:./work/": "b\n", "gitdir:WORK/": "a\nb\n", "gitdir/i:WORK/": "b\n", "onbranch:topic/": "b\n", "onbranch:main": "a\nb\n",
		"hasconfig:remote.*.url:https://example.com/team/**": "b\n",
	} {
		env.WriteFile("../global", "[includeIf \""+condition+"\"]\npath = included\n")
		if git, actual := env.RunShell("git ls-files -o --exclude-standard"), env.RunCLI("glob", "*").Stdout; actual != expected || git != expected {
			t.Errorf("with %s, glob lists %q and Git %q; expected %q", condition, actual, git, expected)
		}
	}
}

func TestReadTakesSeveralPaths(t *testing.T) {
	f := belaytest.NewFixture(t)
	f.WriteFile("a", "one\n")
	f.WriteFile("b", strings.Repeat("a long line of text\n", 5000))
	f.WriteFile("c", "three\n")
	output := f.MCP().CallText("read", Args{"paths": []string{"a", "missing", "b", "c"}})
	for _, expected := range []string{"1 | one\n", "1 | three\n", "missing was not read: NOT_FOUND", `"path":"b"}`} {
		if !strings.Contains(output, expected) || len(output) > 32<<10 {
			t.Errorf("read returned %d bytes, expected at most 32 KiB that contain %q", len(output), expected)
		}
	}
	f.Call("read", Args{"path": "a", "paths": "c"}).AssertField("status", "completed").AssertField("data.files.0.text", "three\n")
	f.Call("read", Args{"paths": "missing"}).AssertError("NOT_FOUND")
	if actual := f.RunCLI("read", "a", "c").Stdout; actual != "one\nthree\n" {
		t.Errorf("belay read a c printed %q, expected \"one\\nthree\\n\"", actual)
	}
}

func TestNotebookIsReadAndEditedAsCells(t *testing.T) {
	f := belaytest.NewFixture(t)
	const notebook = `{"cells":[{"cell_type":"code","source":["x = \"a\""],"outputs":[{"data":{"image/png":"AAAA"}}]}],"nbformat":4}`
	f.WriteFile("n.ipynb", notebook)
	f.Call("read", Args{"path": "n.ipynb"}).AssertField("data.text", "# %% cell 1 [code]\nx = \"a\"\n#> [image/png, 6 bytes in the file]\n")
	f.CallAssertUnchanged("write", Args{"path": "n.ipynb", "content": "x"}).AssertError("ALREADY_EXISTS", "view=text")
	f.CallAssertUnchanged("replace", Args{"pattern": "x =", "replacement": `"x" =`}).AssertError("EDIT_CONFLICT", "invalid JSON")
	f.CLI()("read", Args{"path": "n.ipynb"}).AssertField("data.text", notebook)

	f.Call("edit", Args{"path": "n.ipynb", "old_string": "x =", "new_string": "y = \"b\"\nx ="}).AssertOK()
	f.Call("edit", Args{"path": "n.ipynb", "old_string": `"nbformat":4`, "new_string": `"nbformat": 4`}).AssertOK()
	f.AssertFileContent("n.ipynb", strings.NewReplacer(`["x`, `["y = \"b\"\n","x`, `:4`, `: 4`).Replace(notebook))
}

func TestDocumentsAreNamedInsteadOfDumped(t *testing.T) {
	f := belaytest.NewFixture(t)
	f.WriteFile("report.PDF", "%PDF-1.4\nstream\n")
	f.WriteFile("report.docx", "PK\x03\x04\x00")
	f.WriteFile("notes.doc", "plain\n")
	f.Call("read", Args{"path": "report.PDF"}).AssertError("INVALID_ENCODING", "a PDF file", "pdftotext")
	f.Call("read", Args{"path": "report.docx"}).AssertError("INVALID_ENCODING", "a Word document", "pandoc")
	f.Call("read", Args{"path": "report.PDF", "view": "text"}).AssertField("data.lines", "2")
	f.Call("read", Args{"path": "notes.doc"}).AssertField("data.text", "plain\n")
}

func TestConfigErrorNamesTheActualCharacter(t *testing.T) {
	env := belaytest.New(t)
	env.WriteFile(env.Config, "tier =\u00a0\"workspace\"\n")
	if result := env.RunCLI("stat", "."); !strings.Contains(result.Stderr, "U+00A0") {
		t.Errorf("the error is %q, expected U+00A0", result.Stderr)
	}
	env.Must(os.Remove(env.Config))
}
