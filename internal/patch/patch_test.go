package patch_test

import (
	"io/fs"
	"maps"
	"path"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"belay/api"
	"belay/internal/patch"
)

// files maps names to contents. A symlink's content is "-> target".
type files map[string]string

// applyPatch returns the result of applying source to before, and the warnings.
func applyPatch(before files, source string) (after files, warnings string, err error) {
	p, err := patch.Parse([]byte(source))
	if err != nil {
		return nil, "", err
	}
	_, err = p.Resolve(func(name patch.Name) (string, bool, error) {
		_, exists := before[path.Clean(name.Name)]
		return path.Clean(name.Name), exists, nil
	})
	if err != nil {
		return nil, "", err
	}
	changes, warningList, err := p.Plan(func(path string) (patch.Entry, error) {
		content, exists := before[path]
		if target, ok := strings.CutPrefix(content, "-> "); ok {
			return patch.Entry{Exists: true, Mode: fs.ModeSymlink, Data: []byte(target)}, nil
		}
		return patch.Entry{Exists: exists, Mode: 0o644, Data: []byte(content)}, nil
	}, 0o022)
	after = files{}
	maps.Copy(after, before)
	for _, change := range changes {
		after[change.Path] = string(change.After.Data)
		if !change.After.Exists {
			delete(after, change.Path)
		} else if change.After.Mode == fs.ModeSymlink {
			after[change.Path] = "-> " + after[change.Path]
		}
	}
	return after, strings.Join(warningList, "\n"), err
}

func formatBlockPatch(body string) string    { return "*** Begin Patch\n" + body + "*** End Patch\n" }
func formatUpdatePatch(hunks string) string  { return formatBlockPatch("*** Update File: f\n" + hunks) }
func formatUnifiedPatch(hunks string) string { return "--- a/f\n+++ b/f\n" + hunks }
func withCRLF(s string) string               { return strings.ReplaceAll(s, "\n", "\r\n") }

const noNewline = "\\ No newline at end of file\n"

var hunkTests = []struct{ name, file, patch, expected, warning string }{
	{"offset", "x\nx\na\nb\nc\n", formatUnifiedPatch("@@ -2,3 +2,3 @@\n a\n-b\n+B\n c\n"), "x\nx\na\nB\nc\n", "found at line 3, not 2"},
	{"no context below", "a\nb\nc\n", formatUnifiedPatch("@@ -1,2 +1,2 @@\n a\n-b\n+B\n"), "a\nB\nc\n", ""},
	{"no context at all", "a\na\na\n", formatUnifiedPatch("@@ -1,0 +2 @@\n+x\n@@ -2 +3 @@\n-a\n+y\n"), "a\nx\ny\na\n", ""},
	{"counts too small", "a\nb\n\nc\n", formatUnifiedPatch("@@ -1,2 +1,2 @@\n a\n-b\n+B\n\n-c\n+C\n"), "a\nB\n\nC\n", "counts"},
	{"placeholder numbers", "a\nb\n", formatUnifiedPatch("@@ ... @@\n a\n-b\n+B\n@@ -N,1 +N,2 @@\n+c\n"), "a\nB\nc\n", ""},
	{"hunks that share context", "a\nb\nc\n", formatUnifiedPatch("@@ -1,2 +1,2 @@\n-a\n+A\n b\n@@ -2,2 +2,2 @@\n b\n-c\n+C\n"), "A\nb\nC\n", ""},
	{"hunks out of order", "a\nb\nc\n", formatUpdatePatch("@@\n-c\n+C\n@@\n-a\n+A\n"), "A\nb\nC\n", ""},
	{"identical hunks apply in order", "a\nx\na\n", formatUpdatePatch("@@\n-a\n+1\n@@\n-a\n+2\n"), "1\nx\n2\n", ""},
	{"a later hunk excludes a second match", "a\nx\na\n", formatUpdatePatch("@@\n-a\n+1\n@@\n-x\n+2\n"), "1\n2\na\n", ""},
	{"the end of the file", "a\nx\na\n", formatUpdatePatch("@@\n-a\n+1\n*** End of File\n"), "a\nx\n1\n", ""},
	{"the first hunk without @@", "a\n", formatUpdatePatch("-a\n+b\n"), "b\n", ""},
	{"an anchor repeated as context", "f:\n a\ng:\n a\n", formatUpdatePatch("@@ g:\n g:\n- a\n+ b\n"), "f:\n a\ng:\n b\n", ""},
	{"part of a line as anchor", "def f():\n a\ndef g():\n a\n", formatUpdatePatch("@@ def g\n- a\n+ b\n"), "def f():\n a\ndef g():\n b\n", ""},
	{"one anchor twice with the same lines", "f:\n a\n a\n", formatUpdatePatch("@@ f:\n- a\n+ A\n@@ f:\n- a\n+ B\n"), "f:\n A\n B\n", ""},
	{"a repeated anchor with one hunk each", "f:\n a\nf:\n a\n", formatUpdatePatch("@@ f:\n- a\n+ A\n@@ f:\n- a\n+ B\n"), "f:\n A\nf:\n B\n", ""},
	{"an earlier anchor does not continue", "f:\n a\ng:\n b\nh:\n a\n", formatUpdatePatch("@@ g:\n- b\n+ B\n@@ f:\n- a\n+ A\n"), "f:\n A\ng:\n B\nh:\n a\n", ""},
	{"indented markers", "a\nx\na\n", " *** Begin Patch \n  *** Update File: f \n@@\n-a\n+b\n *** End of File \n *** End Patch \n", "a\nx\nb\n", ""},
	{"an indented end marker", "a\n", "*** Begin Patch\n*** Update File: f\n@@\n-a\n+b\n *** End Patch", "b\n", ""},
	{"a marker as context", "*** End Patch\na\n", formatUpdatePatch("@@\n *** End Patch\n-a\n+b\n"), "*** End Patch\nb\n", ""},
	{"a CR before a CRLF is content", "a\r\na\r\r\n", withCRLF(formatUpdatePatch("@@\n-a\r\n+b\n")), "a\r\nb\r\n", ""},
	{"an insertion at line 0 of an updated file", "a\n", formatUpdatePatch("@@ -0,0 +1 @@\n+b\n"), "b\na\n", ""},
	{"one anchor twice", "f:\n a\n b\n", formatUpdatePatch("@@ f:\n- a\n+ A\n@@ f:\n- b\n+ B\n"), "f:\n A\n B\n", ""},
	{"trimmed context preserves the file's whitespace", "a  \n\t\nb\n", formatUpdatePatch("@@\n a\n\n-b\n+B\n"), "a  \n\t\nB\n", "trailing whitespace"},
	{"spacing after a hunk", "a\n", formatUpdatePatch("@@\n-a\n+b\n \n\n"), "b\n", ""},
	{"no final newline is kept", "a\r\nb", formatUpdatePatch("@@\n-b\n+B\n+c\n"), "a\r\nB\r\nc", ""},
	{"appending to an unterminated line", "a", formatUpdatePatch("@@\n+b\n"), "a\nb", ""},
	{"a final newline added", "a\r\nb", formatUnifiedPatch("@@ -1,2 +1,2 @@\n a\n-b\n" + noNewline + "+b\n"), "a\r\nb\r\n", ""},
	{"a final newline dropped", "a\n", formatUpdatePatch("@@\n-a\n+a\n" + noNewline), "a", ""},
	{"mixed endings", "a\r\nb\nc\r\n", formatUpdatePatch("@@\n a\n+x\n-b\n-c\n+y\n"), "a\r\nx\ny\r\n", ""},
	{"a CRLF patch on an LF file", "a\nb\n", withCRLF(formatUnifiedPatch("@@ -1,2 +1,3 @@\n a\n+x\n b\n")), "a\nx\nb\n", ""},
	{"a CRLF block on an LF file", "a\n", withCRLF(formatUpdatePatch("@@\n+b\n")), "a\nb\n", ""},
	{"a block of mixed endings", "a\n", withCRLF("*** Begin Patch\n*** Update File: f\n@@\n") + "-a\n+b\n*** End Patch\n", "b\n", ""},
	{"spaces after the patch", "a\nb\n", formatUnifiedPatch("@@ -1,2 +1,2 @@\n a\n-b\n+c\n   \n"), "a\nc\n", ""},
	{"a BOM before the patch", "a\n", "\ufeff" + formatUnifiedPatch("@@ -1 +1 @@\n-a\n+b\n"), "b\n", ""},
	{"a BOM in the patch", "\ufeffa\n", formatUnifiedPatch("@@ -1 +1 @@\n-\ufeffa\n+a\n"), "a\n", ""},
	{"a line above a BOM's", "\ufeffa\n", formatUpdatePatch("@@\n+x\n a\n"), "\ufeffx\na\n", ""},
	{"UTF-16", "\xff\xfea\x00\r\x00\n\x00", formatUpdatePatch("@@\n-a\n+é\n"), "\xff\xfe\xe9\x00\r\x00\n\x00", ""},
	{"a coincidental UTF-16 BOM", "\xff\xfe\na\nb\n", "diff --git a/f b/f\nindex 1..2\n" + formatUnifiedPatch("@@ -2,2 +2,2 @@\n a\n-b\n+c\n"), "\xff\xfe\na\nc\n", ""},
	{"Latin-1 in the patch", "\xe9\n", formatUnifiedPatch("@@ -1 +1 @@\n-\xe9\n+\xe8\n"), "\xe8\n", ""},
	{"lines that look like a header", "-- a\nb\n", formatUnifiedPatch("@@ -1,2 +1,2 @@\n--- a\n+++ a\n b\n"), "++ a\nb\n", ""},
	{"a mail", "a\n", "From 1 Mon\nSubject: x\n\n- why\n---\n f | 2 +-\n\ndiff --git a/f b/f\n" + formatUnifiedPatch("@@ -1 +1 @@\n-a\n+b\n-- \n2.39.5\n"), "b\n", ""},
	{"a list after the patch", "a\n", formatUnifiedPatch("@@ -1 +1 @@\n-a\n+b\n\n- Changed a to b\n"), "b\n", ""},
	{"a here-document", "a\n", "apply_patch <<'EOF'\n" + formatUpdatePatch("@@\n-a\n+b\n") + "EOF\n", "b\n", ""},
	{"a diff in a block", "a\n", formatBlockPatch(formatUnifiedPatch("@@ -1 +1 @@\n-a\n+b\n")), "b\n", ""},
	{"a backup's name and dates", "a\n", "--- f.orig\t2026-01-01 10:00:00\n+++ f  2026-01-01 10:00:01.5 +0100\n@@ -1 +1 @@\n-a\n+b", "b\n", ""},
}

func TestHunksApplyAtUniqueMatch(t *testing.T) {
	for _, test := range hunkTests {
		t.Run(test.name, func(t *testing.T) {
			actual, warnings, err := applyPatch(files{"f": test.file}, test.patch)
			if err != nil || actual["f"] != test.expected || !strings.Contains(warnings, test.warning) || (warnings == "") != (test.warning == "") {
				t.Errorf("applyPatch = %q, warnings %q, error %v; expected %q, warnings %q", actual["f"], warnings, err, test.expected, test.warning)
			}
		})
	}
}

var errorTests = []struct {
	file, patch string
	code        api.Code
	message     string
}{
	{"a\nx\na\n", formatUpdatePatch("@@\n-a\n+b\n"), api.EditConflict, "more than one location: at lines 1, 3"},
	{"f:\n a\nf:\n a\n", formatUpdatePatch("@@ f:\n- a\n+ b\n"), api.EditConflict, "more than one location"},
	{"x\na\nx\na\n", formatUnifiedPatch("@@ -9 +9 @@\n-a\n+b\n"), api.EditConflict, "more than one location: at lines 2, 4"},
	{"a \nx\na \n", formatUnifiedPatch("@@ -1 +1 @@\n-a\n+b\n"), api.EditConflict, "more than one location"},
	{"a\nf:\n", formatUpdatePatch("@@ f:\n-a\n+b\n"), api.EditConflict, "not below its anchor"},
	{"\tab\n", formatUpdatePatch("@@\n-  ab\n+  c\n"), api.EditConflict, "Only the indentation differs"},
	{"x\nb\n", formatUnifiedPatch("@@ -1,2 +1,2 @@\n x\n-a\n+b\n"), api.EditConflict, "applied already"},
	{"a\nb\n", formatUnifiedPatch("@@ -1 +1,2 @@\n a\n+b\n"), api.EditConflict, "applied already"},
	{"a\nb\n", formatUpdatePatch("@@\n-a\n+1\n b\n@@\n-a\n+2\n"), api.EditConflict, "two hunks change line 1"},
	{"a\n", formatUnifiedPatch("@@ -7,0 +8 @@\n+b\n"), api.EditConflict, "outside the file"},
	{"a\n", formatUnifiedPatch("@@ -0,0 +1 @@\n+b\n"), api.AlreadyExists, "exists"},
	{"a\nb\n", "--- a/f\n+++ /dev/null\n@@ -1 +0,0 @@\n-a\n", api.EditConflict, "only some of its lines"},
	{"a\n", "diff --git a/f b/f\ndeleted file mode 100644\nindex 1234567..0000000\n", api.EditConflict, "another version"},
	{"\xe9\na\n", formatUpdatePatch("@@\n-a\n+é\n"), api.InvalidEncoding, "not UTF-8"},
	{"a\nb\nc\n", formatUnifiedPatch("@@ -1,3 +1,3 @@\n-a\n+A\nb\n-c\n+C\n"), api.InvalidPatch, `line 6 of the patch ("b"): every line`},
	{"a\nb\n", formatUpdatePatch("@@\n-a\n+A\nb\n"), api.InvalidPatch, "expected a line that starts with"},
	{"a\n", formatUnifiedPatch("@@ -1 +1 @@\n-a\n+b\n@@ -5,2 +5,2 @@\n"), api.InvalidPatch, "truncated"},
	{"a\n", formatUnifiedPatch("@@ -1 +1 @@\n a\n"), api.InvalidPatch, "add and remove nothing"},
	{"a\n", formatUnifiedPatch("-a\n+b\n"), api.InvalidPatch, "has no hunk"},
	{"a\n", formatUpdatePatch(""), api.InvalidPatch, "has no hunk"},
	{"a\n", "@@ -1 +1 @@\n-a\n+b\n", api.InvalidPatch, "a hunk with no file"},
	{"a\n", formatBlockPatch("*** Add File: g\n+a\n b\n"), api.InvalidPatch, "must start with +"},
	{"a\n", "diff --git a/f b/f\nindex 1..2\nBinary files a/f and b/f differ\n", api.InvalidPatch, "does not contain"},
	{"a\n", "diff --cc f\n", api.InvalidPatch, "merge"},
	{"a\n", "nothing\nhere\n", api.InvalidPatch, "no change was found"},
	{"a\n", "\x1b[1m--- a/f\x1b[m\n\x1b[1m+++ b/f\x1b[m\n", api.InvalidPatch, "color codes"},
	{"a\n", "--- a/f\r+++ b/f\r@@\r-a\r+b\r", api.InvalidPatch, "must end in LF"},
	{"a\n", formatBlockPatch("*** Delete File: g\n"), api.NotFound, "does not exist"},
	{"-> g", "diff --git a/f b/h\nrename from f\nrename to h\nindex 1..2 100644\n", api.EditConflict, "symbolic link"},
}

func TestErrorsNameTheCause(t *testing.T) {
	for _, test := range errorTests {
		if _, _, err := applyPatch(files{"f": test.file}, test.patch); api.CodeOf(err) != test.code || !strings.Contains(err.Error(), test.message) {
			t.Errorf("applyPatch(%q) error = %s %v; expected %s containing %q", test.patch, api.CodeOf(err), err, test.code, test.message)
		}
	}
}

func formatGitMovePatch(kind, from, to string) string {
	return "diff --git a/" + from + " b/" + to + "\n" + kind + " from " + from + "\n" + kind + " to " + to + "\n"
}

var fileTests = []struct {
	name          string
	before, after files
	patch         string
}{
	{"a swap", files{"f": "1", "g": "2"}, files{"f": "2", "g": "1"}, formatGitMovePatch("rename", "f", "g") + formatGitMovePatch("rename", "g", "f")},
	{"renames in a row", files{"f": "1"}, files{"h": "1"}, formatGitMovePatch("rename", "f", "g") + formatGitMovePatch("rename", "g", "h")},
	{"a copy of a changed file", files{"f": "a\n"}, files{"f": "b\n", "g": "a\n"}, formatUnifiedPatch("@@ -1 +1 @@\n-a\n+b\n") + formatGitMovePatch("copy", "f", "g")},
	{"one file twice", files{"f": "a\n"}, files{"f": "c\n"}, formatUpdatePatch("@@\n-a\n+b\n") + formatUpdatePatch("@@\n-b\n+c\n")},
	{"a move with a change", files{"f": "a\n"}, files{"d/g": "b\n"}, formatUpdatePatch("*** Move to: d/g\n@@\n-a\n+b\n")},
	{"blank lines in a new file", nil, files{"g": "a\n\nb\n", "h": ""}, formatBlockPatch("*** Add File: g\n+a\n\n+b\n\n*** Add File: h\n")},
	{"no prefix", files{"d/f": "a\n", "f": "a\n"}, files{"d/f": "b\n", "f": "a\n", "d/g": "c\n"}, "--- d/f\n+++ d/f\n@@\n-a\n+b\n--- /dev/null\n+++ d/g\n@@\n+c\n"},
	{"counts that reach the next header", files{"f": "a\n", "g": "c\n"}, files{"f": "b\n", "g": "d\n"}, formatUnifiedPatch("@@ -1,2 +1,2 @@\n-a\n+b\n") + "--- a/g\n+++ b/g\n@@ -1 +1 @@\n-c\n+d\n"},
	{"diff -N", files{"f": "a\n"}, files{"g": "b\n"},
		"--- old/f\t2026-01-01 10:00:00 +0000\n+++ new/f\t1970-01-01 01:00:00.000000000 +0100\n@@ -1 +0,0 @@\n-a\n" +
			"--- old/g\t1970-01-01 00:00:00 +0000\n+++ new/g\t2026-01-01 10:00:00 +0000\n@@ -0,0 +1 @@\n+b\n"},
	{"a new file without /dev/null", nil, files{"f": "a\n"}, formatUnifiedPatch("@@ -0,0 +1 @@\n+a\n")},
	{"a submodule", files{"f": "a\n"}, files{"f": "b\n"}, "diff --git a/s b/s\nindex 1..2 160000\n--- a/s\n+++ b/s\n@@ -1 +1 @@\n-Subproject commit 1\n+Subproject commit 2\n" + formatUnifiedPatch("@@\n-a\n+b\n")},
	{"binary", nil, files{"g": "a\x00b"}, "diff --git a/g b/g\nnew file mode 100644\nindex 0000000..20b5be9\nGIT binary patch\nliteral 3\nKcmYdfNCE%>hycU@\n\nliteral 0\nHcmV?d00001\n\n"},
}

func TestFilesAreCreatedMovedAndRemoved(t *testing.T) {
	for _, test := range fileTests {
		t.Run(test.name, func(t *testing.T) {
			actual, _, err := applyPatch(test.before, test.patch)
			if diff := cmp.Diff(test.after, actual); err != nil || diff != "" {
				t.Errorf("error = %v; files (-expected +actual):\n%s", err, diff)
			}
		})
	}
}

// fuzzPatch checks that no input causes an internal error or changes a file that it does not name.
func fuzzPatch(f *testing.F, inBlock bool) {
	seed := func(file, source string) {
		if strings.Contains(source, "*** Begin Patch") == inBlock {
			f.Add(file, source)
		}
	}
	for _, test := range hunkTests {
		seed(test.file, test.patch)
	}
	for _, test := range errorTests {
		seed(test.file, test.patch)
	}
	for _, test := range fileTests {
		seed(test.before["f"], test.patch)
	}
	f.Fuzz(func(t *testing.T, file, source string) {
		const unrelatedName = "\x00 no patch can name this"
		after, _, err := applyPatch(files{"f": file, "g": "c\n", unrelatedName: file}, source)
		if api.CodeOf(err) == api.Internal || err == nil && after[unrelatedName] != file {
			t.Fatalf("internal error or unrelated file changed: files = %q, error = %v", after, err)
		}
	})
}

func FuzzUnified(f *testing.F) { fuzzPatch(f, false) }
func FuzzBlock(f *testing.F)   { fuzzPatch(f, true) }

func TestHunkThatFitsUnderTwoOccurrencesOfItsAnchorIsRejected(t *testing.T) {
	_, _, err := applyPatch(files{"f": "f:\n a\n b\nf:\n b\n"}, formatUpdatePatch("@@ f:\n- a\n+ A\n@@ f:\n- b\n+ B\n"))
	if api.CodeOf(err) != api.EditConflict || !strings.Contains(err.Error(), "lines 3, 5") {
		t.Errorf("error = %v, expected EDIT_CONFLICT at lines 3 and 5", err)
	}
}
