//go:build unix

package files_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"belay/internal/belaytest"
)

func TestReadTruncatesAndPaginatesLongLine(t *testing.T) {
	f := belaytest.NewFixture(t)
	file := strings.Repeat("x", 3<<20) + "END\nnext\n"
	f.WriteFile("f", file)
	output := f.MCP().CallText("read", Args{"path": "f"})
	if len(output) > 4096 || !strings.Contains(output, "has 3145731 bytes") || !strings.Contains(output, "\n2 | next") {
		t.Errorf("read printed %d bytes that end %q, expected at most 4096 with the long line's length and line 2", len(output), output[len(output)-300:])
	}
	f.Call("read", Args{"path": "f"}).AssertField("status", "partial").AssertField("continuation.args", `{"column":2001,"offset":1,"path":"f"}`)
	f.Call("read", Args{"path": "f", "column": 3 << 20}).AssertField("status", "completed").AssertField("data.text", "xEND\nnext\n")
	if actual := f.RunCLI("read", "f").Stdout; actual != file {
		t.Errorf("the CLI printed %d bytes, expected %d", len(actual), len(file))
	}
}

func TestReadPagesAHugeLog(t *testing.T) {
	f := belaytest.NewFixture(t)
	numbered := func(first, n int) string {
		var lines []byte
		for i := range n {
			lines = fmt.Appendf(lines, "line %d\n", first+i)
		}
		return string(lines)
	}
	// Most of the file is a sparse hole, which reads as one line of NUL bytes.
	const middle, total = 4_000_000, 4_000_070
	f.WriteFile("f", numbered(1, 3000)+strings.Repeat("\n", middle-3001)+numbered(middle, 40))
	f.Must(os.Truncate(f.Path("f"), 500e6))
	log, err := os.OpenFile(f.Path("f"), os.O_WRONLY|os.O_APPEND, 0)
	f.Must(err)
	_, err = log.WriteString("\n" + numbered(total-29, 30))
	f.Must(err)
	f.Must(log.Close())

	first := f.Call("read", Args{"path": "f"}).AssertField("data.revision", "").AssertField("data.total_lines", "")
	twoPages := first.Get("data.text") + f.Call("read", first.Continuation.Args).Get("data.text")
	if !strings.HasPrefix(twoPages, numbered(1, 3000)) {
		t.Errorf("two pages have a gap or an overlap at line %s", first.Get("data.next_offset"))
	}
	f.Call("read", Args{"path": "f", "offset": middle, "limit": 20}).AssertField("data.text", numbered(middle, 20)).AssertField("data.next_offset", "4000020")
	f.Call("read", Args{"path": "f", "offset": -20}).AssertField("data.text", numbered(total-19, 20)).AssertField("status", "completed")
	f.Call("read", Args{"path": "f", "offset": -20, "limit": 5}).AssertField("data.next_offset", "-15")
	f.Call("read", Args{"path": "f", "offset": 9_000_000}).AssertField("data.notes.0", "Offset 9000000 is past the end: the file's last line is 4000070.")
	f.Call("edit", belaytest.EditArgs("line 1\n", "")).AssertError("QUOTA_EXCEEDED", "64 MiB")

	f.WriteFile("empty", "")
	f.Call("read", Args{"path": "empty"}).AssertField("data.notes.0", "The file is empty.").AssertField("data.total_lines", "0")
}

func TestReadRespectsTextLimit(t *testing.T) {
	f := belaytest.NewFixture(t)
	mcpServer := f.MCP()
	for _, line := range []string{"word word word\n", "\x1b\x01\xe9\r\n", strings.Repeat("é", 30_000) + "\n", "\n"} {
		f.WriteFile("f", strings.Repeat(line, 1<<20/len(line)))
		for _, args := range []Args{{"limit": 10_000}, {"limit": 1}, {"view": "hex"}} {
			args["path"] = "f"
			if output := mcpServer.CallText("read", args); len(output) > 32<<10 || !strings.Contains(output, "[more: read {") {
				t.Errorf("read of lines %.20q with %v returned %d bytes that end in %q, expected at most 32 KiB and a continuation", line, args, len(output), output[max(len(output)-200, 0):])
			}
		}
	}
}

func TestFileToolsRejectFIFO(t *testing.T) {
	f := belaytest.NewFixture(t)
	f.Must(unix.Mkfifo(f.Path("feed.txt"), 0o644))
	f.Must(os.Symlink("feed.txt", f.Path("f")))
	for _, name := range []string{"feed.txt", "f"} {
		for tool, args := range map[string]Args{
			"read":       {"path": name},
			"view_image": {"path": name},
			"edit":       belaytest.EditArgs("a", "b", "path", name),
			"write":      {"path": name, "content": "a", "overwrite": true},
			"patch":      belaytest.PatchBlockArgs("*** Update File: " + name + "\n@@\n+a\n"),
		} {
			f.CallAssertUnchanged(tool, args).AssertError("SPECIAL_FILE", "FIFO")
		}
	}
	f.Call("grep", Args{"pattern": "a"}).AssertField("status", "completed")
	f.CallAssertUnchanged("batch", Args{"operations": []Args{{"op": "copy", "path": "feed.txt", "to": "copy"}}}).AssertError("SPECIAL_FILE")
	f.Call("read", Args{"path": "."}).AssertError("IS_DIRECTORY", "list")
}

func TestReadResolvesUniqueConfusableName(t *testing.T) {
	f := belaytest.NewFixture(t)
	f.WriteFile("Grab 4.10\u202fPM.png", "shot")
	f.WriteFile("a\u00a0b/cafe\u0301.txt", "coffee")
	f.Call("read", Args{"path": "Grab 4.10 PM.png"}).AssertField("data.text", "shot").
		AssertField("data.notes.0", `There is no Grab 4.10 PM.png. This is "Grab 4.10\u202fPM.png", which looks the same.`)
	f.Call("read", Args{"path": "a b/caf\u00e9.txt"}).AssertField("data.text", "coffee").AssertField("data.path", "a\u00a0b/cafe\u0301.txt")

	const quoted = `"Grab 4.10\u202fPM.png"`
	f.CallAssertUnchanged("write", Args{"path": "Grab 4.10 PM.png", "content": "twin"}).AssertError("ALREADY_EXISTS", quoted)
	f.CallAssertUnchanged("edit", belaytest.EditArgs("shot", "x", "path", "Grab 4.10 PM.png")).AssertError("NOT_FOUND", quoted)
	f.CallAssertUnchanged("patch", belaytest.PatchBlockArgs("*** Delete File: Grab 4.10 PM.png\n")).AssertError("NOT_FOUND", quoted)
	preview := belaytest.PatchBlockArgs("*** Add File: Grab 4.10 PM.png\n+twin\n")
	preview["dry_run"] = true
	f.CallAssertUnchanged("patch", preview).AssertField("data.notes.0", "Grab 4.10 PM.png: its name looks like "+quoted+".")
	f.Call("edit", belaytest.EditArgs("shot", "x", "path", quoted)).AssertOK()

	f.WriteFile("Grab 4.10\u00a0PM.png", "other")
	f.Call("read", Args{"path": "Grab 4.10 PM.png"}).AssertError("NOT_FOUND", quoted, `"Grab 4.10\u00a0PM.png"`)
	f.Call("write", Args{"path": "Grab 4.10 PM.png", "content": "exact", "expected_revision": "absent"}).AssertOK()
	f.Call("read", Args{"path": "Grab 4.10 PM.png"}).AssertField("data.text", "exact").AssertField("data.notes", "[]")
}
