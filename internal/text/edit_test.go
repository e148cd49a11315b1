package text_test

import (
	"bytes"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"belay/api"
	"belay/internal/propertytest"
	"belay/internal/text"
)

func applyEdits(file, encoding string, edits ...text.Edit) (string, error) {
	document, err := text.Open([]byte(file), encoding)
	if err != nil {
		return "", err
	}
	data, _, err := document.Edit(edits)
	return string(data), err
}

func TestEditChangesOnlyMatchedText(t *testing.T) {
	for _, test := range []struct{ name, encoding, file, old, replacement, expected string }{
		{"unchanged lines of a match keep mixed endings", "", "a\r\nb\nc\r\nd\n", "a\nb\nc\nd", "A\nb\nx\nc\nD", "A\r\nb\nx\r\nc\r\nD\n"},
		{"a match that starts at an ending takes the CR", "", "a\r\nb\r\n", "\nb", "", "a\r\n"},
		{"a match that ends before an ending leaves the CR", "", "a\r\nb\r\n", "a", "x", "x\r\nb\r\n"},
		{"a line after an unterminated one", "", "a\r\nb", "b", "b\nc", "a\r\nb\r\nc"},
		{"explicit change of line endings", "", "a\r\nb\r\n", "a\r\n", "a\n", "a\nb\r\n"},
		{"a CRLF request on an LF file", "", "a\nb\n", "a\r\nb", "a\r\nx\r\nb", "a\nx\nb\n"},
		{"a CRLF that only the new text has", "", "a\nb\n", "a", "GET /\r\n", "GET /\r\n\nb\n"},
		{"a second BOM", "", "\ufeffa\n", "a", "\ufeffb", "\ufeffb\n"},
		{"surrogate pairs before the change", "", "\xff\xfe\x3d\xd8\x80\xdea\x00", "a", "é", "\xff\xfe\x3d\xd8\x80\xde\xe9\x00"},
		{"half a surrogate pair elsewhere", "", "\xff\xfe\x3d\xd8-\x00a\x00", "a", "b", "\xff\xfe\x3d\xd8-\x00b\x00"},
		{"UTF-32", "", "\xff\xfe\x00\x00a\x00\x00\x00", "a", "b", "\xff\xfe\x00\x00b\x00\x00\x00"},
		{"a byte that the explicit encoding does not define", "windows-1252", "\x81 caf\xe9", "café", "thé €", "\x81 th\xe9 \x80"},
		{"a BOM overrides the explicit encoding", "gbk", "\ufeffa", "a", "é", "\ufeffé"},
		{"invalid UTF-8 with an explicit encoding", "utf-8", "\xff a", "a", "é", "\xff é"},
		{"a letter after a Latin quote", "", "\x93hi\x94", "hi", "ho", "\x93ho\x94"},
	} {
		t.Run(test.name, func(t *testing.T) {
			actual, err := applyEdits(test.file, test.encoding, text.Edit{Old: test.old, New: test.replacement})
			if err != nil || actual != test.expected {
				t.Errorf("applyEdits = %q, %v; expected %q", actual, err, test.expected)
			}
		})
	}
}

func TestEditErrorsNameTheCause(t *testing.T) {
	long := strings.Repeat("a,", 5000) + "total = price * count;" + strings.Repeat("b,", 5000)
	for _, test := range []struct {
		encoding, file, old, replacement string
		code                             api.Code
		message                          string
	}{
		{"", "a = 1  \nb\n", "a = 1\nb", "x", api.EditConflict, "trailing whitespace differs here (→ is a tab, · a space):\n1 | a·=·1··"},
		{"", "x\nf(a,b)\n", "f(a, b)", "x", api.EditConflict, "Only whitespace differs"},
		{"", "Total\n", "total", "x", api.EditConflict, "Letter case"},
		{"", "a\u00a0b\n", "a b", "x", api.EditConflict, "The file has U+00A0"},
		{"", "a - b\n", "a – b", "x", api.EditConflict, "The request has U+2013"},
		{"", "cafe\u0301\n", "caf\u00e9", "x", api.EditConflict, "normalisation"},
		{"", "one\nsecond line\n", "2 | second line", "x", api.EditConflict, "not part of the file. The nearest lines are:\n2 | second line"},
		{"", "one\ntwo\nthree\n", "one\ntoo\nthree", "x", api.EditConflict, `Line 2 is the first that differs; the request has "too".`},
		{"", "one\ntwo\n", "one\ntwo\nsix", "x", api.EditConflict, `The file ends there, but the request continues with "six".`},
		{"", "one\nreturn 10\n", "one\nreturn 1\n", "x", api.EditConflict, `Line 2 is the first that differs; the request has "return 1".`},
		{"", "one\n", "quite another thing", "x", api.EditConflict, "The file has no similar lines"},
		{"", "", "a", "b", api.EditConflict, "empty"},
		{"", "x\nreturn value\n", "return nil", "return value", api.EditConflict, "new_string is already on line 2"},
		{"", long, "total = price * amount;", "x", api.EditConflict, ",total = price * count;b,"},
		{"", "a\r\nb\na\nb\n", "a\nb", "x", api.EditConflict, "2 times, on lines 1, 3"},
		{"", "\x95\x5c\n", `\`, "/", api.InvalidEncoding, "half of a character"},
		{"", "a\x00b", "a", "b", api.InvalidEncoding, "binary"},
		{"shift_jis", "\x95 a", " a", "a", api.InvalidEncoding, "alter the text around it"},
		{"klingon", "a", "a", "b", api.InvalidArgument, "not known"},
		{"", "a", "a", "a", api.InvalidArgument, "the same"},
	} {
		_, err := applyEdits(test.file, test.encoding, text.Edit{Old: test.old, New: test.replacement})
		if api.CodeOf(err) != test.code || !strings.Contains(err.Error(), test.message) || len(err.Error()) > 1000 {
			t.Errorf("applyEdits of %q in %.40q: error = %s %v; expected %s containing %q", test.old, test.file, api.CodeOf(err), err, test.code, test.message)
		}
	}
}

func TestEditsAreMatchedAgainstTheOriginal(t *testing.T) {
	actual, err := applyEdits("a b c c", "", text.Edit{Old: "b", New: "a"}, text.Edit{Old: "a", New: "b"}, text.Edit{Old: "c", New: "a", All: true})
	if err != nil || actual != "b a a a" {
		t.Errorf("Edit returned %q, %v; expected %q", actual, err, "b a a a")
	}
	_, err = applyEdits("abc", "", text.Edit{Old: "ab", New: "x"}, text.Edit{Old: "bc", New: "y"})
	if err == nil || !strings.Contains(err.Error(), "edits 1 and 2 overlap") {
		t.Errorf("overlapping edits: error = %v, expected an overlap error", err)
	}
}

func TestEditEnforcesLimits(t *testing.T) {
	for _, replacement := range []string{"b", strings.Repeat("b", 1000)} {
		count := min(text.MaxReplacements+1, text.MaxFileBytes/len(replacement)+1)
		if _, err := applyEdits(strings.Repeat("a", count), "", text.Edit{Old: "a", New: replacement, All: true}); api.CodeOf(err) != api.QuotaExceeded {
			t.Errorf("%d replacements of %d bytes: error = %v, expected QuotaExceeded", count, len(replacement), err)
		}
	}
}

func TestEditPreservesBytesAroundMatch(t *testing.T) {
	stored := map[string][]string{
		"":          {"a", "\r\n", "\n", "\r", "\xe9", "\xc3\xa9", "\t"},
		"shift_jis": {"a", "\r\n", "\n", "\x95\x5c", "\xb1", "\xa0"},
		"gb18030":   {"a", "\r\n", "\xbf\xe2", "\x94\x39\xfc\x36", "\xff"},
		"utf-16be":  {"\x00a", "\x00\r\x00\n", "\x00\n", "\xd8\x3d\xde\x80", "\xd8\x3d\x00a"},
	}
	for encoding, fragments := range stored {
		old, replacement := "<>", "[x]"
		if encoding == "utf-16be" {
			old, replacement = "\x00<\x00>", "\x00[\x00x\x00]"
		}
		contextGenerator := rapid.Map(rapid.SliceOf(rapid.SampledFrom(fragments)), func(s []string) string { return strings.Join(s, "") })
		propertytest.Check(t, func(t *rapid.T) {
			before, after := contextGenerator.Draw(t, "before"), contextGenerator.Draw(t, "after")
			before = strings.Repeat(before, rapid.IntRange(1, 300).Draw(t, "times"))
			actual, err := applyEdits(before+old+after, encoding, text.Edit{Old: "<>", New: "[x]"})
			if err != nil || actual != before+replacement+after {
				t.Fatalf("encoding %q: Edit returned %q, %v; expected only the match to be replaced", encoding, actual, err)
			}
		})
	}
}

func TestRewritePreservesEncoding(t *testing.T) {
	for _, test := range []struct{ old, content, encoding, expected, warning string }{
		{"\ufeffa", "\ufeffb", "", "\ufeffb", ""},
		{"\xfe\xff\x00a", "b", "", "\xfe\xff\x00b", ""},
		{"\xfe\xff\x00a", "b", "UTF-16", "\xfe\xff\x00b", ""},
		{"\xfe\xff\x00a", "b", "utf-8", "b", ""},
		{"", "b", "utf-16le", "\xff\xfeb\x00", ""},
		{"a\x00", "b", "utf-16le", "b\x00", ""},
		{"caf\xe9", "thé", "latin1", "th\xe9", ""},
		{"caf\xe9", "thé", "", "thé", "now is"},
		{"a\r\n", "b\n", "", "b\n", "had CRLF"},
	} {
		actual, warnings, err := text.Rewrite([]byte(test.old), test.content, test.encoding)
		if warning := strings.Join(warnings, ""); err != nil || !bytes.Equal(actual, []byte(test.expected)) || (warning == "") != (test.warning == "") || !strings.Contains(warning, test.warning) {
			t.Errorf("%+q: Rewrite returned %q, %q, %v; expected the case's content and warning", test, actual, warnings, err)
		}
	}
	if _, _, err := text.Rewrite([]byte("caf\xe9\n"), `caf\xe9!`, ""); api.CodeOf(err) != api.InvalidEncoding {
		t.Errorf("writing back an escaped byte: error = %v, expected InvalidEncoding", err)
	}
}

func FuzzEdit(f *testing.F) {
	f.Add("a\r\nb\n", "a\nb", "c\nd", "")
	f.Add("\xff\xfea\x00", "a", "é", "")
	f.Add("# \x95\x5c\n", "表", "x", "shift_jis")
	f.Add("\tit’s\n", "  it's", "x", "")
	f.Fuzz(func(t *testing.T, file, old, replacement, encoding string) {
		actual, err := applyEdits(file, encoding, text.Edit{Old: old, New: replacement})
		if api.CodeOf(err) == api.Internal {
			t.Fatal(err)
		}
		if err == nil && encoding == "" && text.Sniff([]byte(file)).BOM == "" && !strings.Contains(file+old, "\r") && actual != strings.Replace(file, old, replacement, 1) {
			t.Fatalf("Edit returned %q, which differs from strings.Replace", actual)
		}
	})
}
