//go:build unix

package files_test

import (
	"os"
	"strings"
	"testing"

	"belay/internal/belaytest"
)

func TestReplaceChangesTheFilesThatGrepFinds(t *testing.T) {
	f := belaytest.NewFixture(t)
	for _, name := range []string{"a.go", ".ci/b.yml", "gen/c.go", "node_modules/d.js", ".env"} {
		f.WriteFile(name, "Old Older\r\n")
	}
	f.WriteFile(".gitignore", "gen/\n")
	f.WriteFile("data.bin", "Old\x00")
	before := f.Digest(".")
	args := Args{"pattern": "Old", "replacement": "New", "word": true, "dry_run": true}
	if diff := f.CallAssertUnchanged("replace", args).AssertField("data.replacements", "2").Get("data.diff"); strings.Count(diff, "+New Older\r\n") != 2 {
		t.Errorf("preview diff = %q, expected 2 added \"New Older\" lines with CRLF", diff)
	}
	delete(args, "dry_run")
	f.Call("grep", Args{"pattern": "Old", "word": true}).AssertField("data.total_files", "2")
	f.Call("replace", args).AssertField("data.changed", `[{"path":".ci/b.yml","change":"modified"},{"path":"a.go","change":"modified"}]`)
	f.AssertFileContent("a.go", "New Older\r\n")
	if notes := f.CallAssertUnchanged("replace", args).AssertField("data.replacements", "0").Get("data.notes"); !strings.Contains(notes, "include_ignored") {
		t.Errorf("the notes of an empty result are %s, expected them to mention include_ignored", notes)
	}
	f.Call("undo", nil).AssertOK()
	if after := f.Digest("."); after["/a.go"] != before["/a.go"] || after["/.ci/b.yml"] != before["/.ci/b.yml"] {
		t.Errorf("digest after undo = %v, expected a.go and .ci/b.yml to be restored", after)
	}
	args["include_ignored"], args["glob"] = true, []string{"*.go"}
	f.Call("replace", args).AssertField("data.changed.1.path", "gen/c.go")
}

func TestReplaceWritesDollarSignsExactlyUnlessItIsARegex(t *testing.T) {
	f := belaytest.NewFixture(t)
	const dollars = "$$ $& $' $1 ${HOME} $name"
	f.AssertTransforms("v=SLOT;\n", "v="+dollars+";\n", "replace", Args{"pattern": "SLOT", "replacement": dollars})
	f.AssertTransforms("v=SLOT;\n", "v=SLOT_new;\n", "replace", Args{"pattern": "(SLOT)", "replacement": "${1}_new", "regex": true})
	f.CallAssertUnchanged("replace", Args{"pattern": "(SLOT)", "replacement": "$1_new", "regex": true}).AssertError("INVALID_ARGUMENT", `"1_new"`, "${1}")
	f.CallAssertUnchanged("replace", Args{"pattern": "load(", "replacement": "x", "regex": true}).AssertError("INVALID_ARGUMENT", "omit regex")
}

func TestReplaceSpansLinesOnlyWithExplicitNewline(t *testing.T) {
	f := belaytest.NewFixture(t)
	f.AssertTransforms("a\r\nb\r\n", "a\r\nx\r\nb\r\n", "replace", Args{"pattern": "a\nb", "replacement": "a\nx\nb"})
	f.AssertTransforms("a \n\nb\n", "a\n\nb\n", "replace", Args{"pattern": `\s+$`, "replacement": "", "regex": true})
	f.AssertTransforms("<\nx\n>\n", "\n", "replace", Args{"pattern": `(?s)<.*>`, "replacement": "", "regex": true})
	for _, pattern := range []string{`a[\r\n]+b`, `a[\s\n]b`, `a(,|\n)b`, `a[\s\S]*?b`, `(?is)A.b`, `a\x0ab`} {
		f.AssertTransforms("a\nb\n", "x\n", "replace", Args{"pattern": pattern, "replacement": "x", "regex": true})
	}
	for _, pattern := range []string{`a\s*[^\n]*`, `a[^,]*`, `a\s*[\\n]*`} {
		f.AssertTransforms("a\nb\n", "x\nb\n", "replace", Args{"pattern": pattern, "replacement": "x", "regex": true})
	}
	f.AssertTransforms("a\r\nb\r\n", "a\nb\n", "replace", Args{"pattern": "\r\n", "replacement": "\n"})
}

func TestReplaceCountsBeforeItWrites(t *testing.T) {
	f := belaytest.NewFixture(t)
	f.WriteFile("a", "tick() tick()\n")
	f.WriteFile("b", "tick()\n")
	for limit, code := range map[string]string{"max_replacements": "QUOTA_EXCEEDED", "expected_replacements": "EDIT_CONFLICT"} {
		f.CallAssertUnchanged("replace", Args{"pattern": "tick()", "replacement": "tock()", limit: 2}).AssertError(code, "3")
	}
	f.CallAssertUnchanged("replace", Args{"pattern": "", "replacement": "x"}).AssertError("INVALID_ARGUMENT", "pattern")
	f.CallAssertUnchanged("replace", Args{"pattern": "tick()"}).AssertError("INVALID_ARGUMENT", "replacement")
	f.WriteFile("c", strings.Repeat("tick()", 998))
	f.CallAssertUnchanged("replace", Args{"pattern": "tick()", "replacement": ""}).AssertError("QUOTA_EXCEEDED", "1001", "1000")
	f.Call("replace", Args{"pattern": "tick()", "replacement": "", "max_replacements": 1001}).AssertField("data.replacements", "1001")
}

func TestReplaceChangesAllFilesOrNone(t *testing.T) {
	f := belaytest.NewFixture(t, belaytest.Unprivileged)
	f.WriteFile("a", "old\n")
	f.WriteFile("z/b", "old \xe9\n")
	f.CallAssertUnchanged("replace", Args{"pattern": "old", "replacement": "né"}).AssertError("INVALID_ENCODING", "z/b")
	args := Args{"pattern": "old", "replacement": "new"}
	f.Must(os.Chmod(f.Path("z/b"), 0o444))
	f.CallAssertUnchanged("replace", args).AssertError("ACCESS_DENIED", "read-only")
	f.Must(os.Chmod(f.Path("z/b"), 0))
	f.Call("replace", args).AssertError("ACCESS_DENIED", "could not read z/b")
	f.AssertFileContent("a", "old\n")
}
