package files_test

import (
	"strings"
	"testing"

	"belay/internal/belaytest"
)

func TestEditPreservesLineEndings(t *testing.T) {
	f := belaytest.NewFixture(t)
	const file = "ant\r\nbee\r\ncat\r\n"
	for _, lineEnding := range []string{"\n", "\r\n"} {
		f.AssertTransforms(file, "ant\r\nowl\r\ncat\r\n", "edit", belaytest.EditArgs("ant"+lineEnding+"bee", "ant"+lineEnding+"owl"))
		f.AssertTransforms(file, "ant\r\nbee\r\nfox\r\ncat\r\n", "edit", belaytest.EditArgs("bee", "bee"+lineEnding+"fox"))
	}
}

func TestEditPreservesMixedLineEndings(t *testing.T) {
	belaytest.NewFixture(t).AssertTransforms("ant\r\nbee\n10%\r90%\ncat\r\n", "ant\r\nowl\n10%\r90%\ncat\r\n", "edit", belaytest.EditArgs("bee", "owl")).
		AssertField("data.diff", "--- a/f\n+++ b/f\n@@ -1,4 +1,4 @@\n ant\r\n-bee\n+owl\n 10%\r90%\n cat\r\n")
}

func TestEveryToolPreservesBOM(t *testing.T) {
	f := belaytest.NewFixture(t)
	for _, bom := range []string{"\ufeff", ""} {
		before, after := bom+"mode=1\n", bom+"mode=2\n"
		f.AssertTransforms(before, after, "edit", belaytest.EditArgs("mode=1", "mode=2"))
		f.AssertTransforms(before, after, "patch", belaytest.UnifiedDiffArgs("@@ -1 +1 @@\n-mode=1\n+mode=2\n"))
		f.AssertTransforms(before, after, "patch", belaytest.PatchBlockArgs("*** Update File: f\n@@\n-mode=1\n+mode=2\n"))
		f.AssertTransforms(before, after, "write", Args{"path": "f", "content": "mode=2\n", "overwrite": true})
		f.AssertTransforms(before, after, "replace", Args{"pattern": "^mode=1", "replacement": "mode=2", "regex": true})
		f.Call("read", Args{"path": "f"}).AssertField("data.text", "mode=2\n")
	}
}

func TestEditPreservesInvalidUTF8(t *testing.T) {
	outcome := belaytest.NewFixture(t).AssertTransforms("qty=1\n; caf\xe9 \x80 \x81\n", "qty=2\n; caf\xe9 \x80 \x81\n", "edit", belaytest.EditArgs("qty=1", "qty=2"))
	if diff := outcome.Get("data.diff"); !strings.Contains(diff, `caf\xe9 \x80 \x81`) {
		t.Errorf("data.diff = %q, expected the non-UTF-8 bytes as hex escapes", diff)
	}
}

func TestEditUsesOnlyExplicitEncoding(t *testing.T) {
	f := belaytest.NewFixture(t)
	const file = "# \x95\x5c\x8e\xa6\nname=x\n"
	f.AssertTransforms(file, "# \x95\x5c\x8e\xa6\nname=\x8d\xdd\x8c\xc9\n", "edit", belaytest.EditArgs("=x", "=在庫", "encoding", "shift_jis")).
		AssertField("data.diff", "--- a/f\n+++ b/f\n@@ -1,2 +1,2 @@\n # 表示\n-name=x\n+name=在庫\n")
	f.AssertTransforms(file, "# \x95\x5c\x8e\xa6\nname=y\n", "edit", belaytest.EditArgs("=x", "=y"))
	f.CallAssertUnchanged("edit", belaytest.EditArgs("=y", "=あ🚀", "encoding", "shift_jis")).AssertError("INVALID_ENCODING", "U+1F680")
	f.CallAssertUnchanged("edit", belaytest.EditArgs(`\`, "/", "encoding", "shift_jis", "replace_all", true)).AssertError("EDIT_CONFLICT", "not found")
	f.CallAssertUnchanged("edit", belaytest.EditArgs("=y", "=在庫")).AssertError("INVALID_ENCODING", "encoding")

	f.WriteFile("gbk", "// \xbf\xe2\xb4\xe6\n")
	f.Call("read", Args{"path": "gbk", "encoding": "gbk"}).AssertField("data.text", "// 库存\n")
	f.Call("read", Args{"path": "gbk"}).AssertField("data.text", `// \xbf\xe2\xb4\xe6`+"\n")
}

func TestUTF16IsText(t *testing.T) {
	f := belaytest.NewFixture(t)
	for encoding, file := range map[string]string{
		"utf-16le": "\xff\xfek\x00=\x001\x00\r\x00\n\x00",
		"utf-16be": "\xfe\xff\x00k\x00=\x001\x00\r\x00\n",
	} {
		f.WriteFile("f", file)
		f.Call("read", Args{"path": "f"}).AssertField("data.text", "k=1\r\n").AssertField("data.encoding", encoding)
		f.Call("grep", Args{"pattern": "k=1"}).AssertField("data.total_matches", "1")
		f.AssertTransforms(file, strings.Replace(file, "1", "2", 1), "edit", belaytest.EditArgs("k=1", "k=2"))
	}
}

func TestEditPreservesTabsAndReportsIndentationMismatch(t *testing.T) {
	f := belaytest.NewFixture(t)
	const file = "pack:\n\tzip a\n\tzip b\n"
	f.AssertTransforms(file, "pack:\n\tzip c\n\tzip b\n", "edit", belaytest.EditArgs("zip a", "zip c"))
	f.WriteFile("f", file)
	f.CallAssertUnchanged("edit", belaytest.EditArgs("    zip a\n    zip b", "x")).AssertError("EDIT_CONFLICT", "Only the indentation differs", "2 | →zip·a\n3 | →zip·b")
	f.CallAssertUnchanged("edit", belaytest.EditArgs("\t\tzip a", "x")).AssertError("EDIT_CONFLICT", "Only the indentation differs", "2 | →zip·a")
	if output := f.MCP().CallText("read", Args{"path": "f"}); !strings.HasSuffix(output, "\n1 | pack:\n2 | \tzip a\n3 | \tzip b") {
		t.Errorf("read printed %q, expected the numbered lines pack:, zip a and zip b", output)
	}
}

func TestEditDistinguishesCurlyAndStraightQuotes(t *testing.T) {
	f := belaytest.NewFixture(t)
	const file = "a = \"it\u2019s\"\n"
	f.AssertTransforms(file, "a = \"it's\"\n", "edit", belaytest.EditArgs("it\u2019s", "it's"))
	f.AssertTransforms(file, "b['k'] = \"it\u2019s\"\n", "edit", belaytest.EditArgs("a = ", "b['k'] = "))
	f.CallAssertUnchanged("edit", belaytest.EditArgs("it's", "x")).AssertError("EDIT_CONFLICT", "U+2019", "\n1 | ")
}

func TestEditWritesDollarSignsExactly(t *testing.T) {
	f := belaytest.NewFixture(t)
	const dollars = "$$ $& $' $1 ${HOME} $name"
	for _, all := range []bool{false, true} {
		f.AssertTransforms("v=SLOT;\n", "v="+dollars+";\n", "edit", belaytest.EditArgs("SLOT", dollars, "replace_all", all))
	}
}

func TestEditNeverMatchesByFirstAndLastLineOnly(t *testing.T) {
	f := belaytest.NewFixture(t)
	f.WriteFile("f", "func pay() {\n\tif ok {\n\t\tsend()\n\t}\n\tlog()\n}\n")
	f.CallAssertUnchanged("edit", belaytest.EditArgs("func pay() {\n\trefund()\n}", "x")).AssertError("EDIT_CONFLICT", "1 | func pay() {", "3 | \t\tsend()", "6 | }")
}

func TestEditListsSeveralMatches(t *testing.T) {
	f := belaytest.NewFixture(t)
	blankLines := strings.Repeat("\n", 36)
	f.WriteFile("f", "\n\ntick()\n"+blankLines+"tick()\n"+blankLines+"tick()\n")
	f.CallAssertUnchanged("edit", belaytest.EditArgs("tick()", "tock()")).AssertError("EDIT_CONFLICT", "lines 3, 40, 77")
	preview := f.CallAssertUnchanged("edit", belaytest.EditArgs("tick()", "tock()", "replace_all", true, "dry_run", true)).AssertField("data.replacements", "3")
	if diff := preview.Get("data.diff"); strings.Count(diff, "+tock()") != 3 {
		t.Errorf("preview diff = %q, expected 3 added tock() lines", diff)
	}
	f.CallAssertUnchanged("edit", belaytest.EditArgs("tick()", "tock()", "replace_all", true, "expected_replacements", 2)).AssertError("EDIT_CONFLICT", "matches is 3")
	f.CallAssertUnchanged("edit", belaytest.EditArgs("", "x")).AssertError("INVALID_ARGUMENT", "empty")
	f.WriteFile("f", "aaa")
	f.CallAssertUnchanged("edit", belaytest.EditArgs("aa", "b")).AssertError("EDIT_CONFLICT", "2 times")
}

func TestMultipleEditsAreAtomic(t *testing.T) {
	f := belaytest.NewFixture(t)
	edits := []Args{{"old_string": "a", "new_string": "b"}, {"old_string": "b", "new_string": ""}}
	f.AssertTransforms("a b\n", "b \n", "edit", Args{"path": "f", "edits": edits})
	f.CallAssertUnchanged("edit", Args{"path": "f", "edits": []Args{edits[1], edits[0]}}).AssertError("EDIT_CONFLICT", "f: edit 2 of 2")
	f.CallAssertUnchanged("edit", Args{"path": "f", "old_string": "b"}).AssertError("INVALID_ARGUMENT", "new_string")
	f.CallAssertUnchanged("edit", belaytest.EditArgs("b", "c", "edits", edits)).AssertError("INVALID_ARGUMENT", "not both")
	f.CallAssertUnchanged("edit", belaytest.EditArgs("b", "c", "expected_revision", "0123456789abcdef")).AssertError("REVISION_CONFLICT")
}
