package limits_test

import (
	"fmt"
	"strings"
	"testing"

	"belay/internal/belaytest"
)

func TestTextResultRespectsTextLimit(t *testing.T) {
	t.Parallel()
	for sizeLimit, setting := range map[int]string{32 << 10: "", 64 << 10: "text_limit = 65536", 4 << 10: "text_limit = 4096"} {
		t.Run(fmt.Sprint(sizeLimit), func(t *testing.T) {
			t.Parallel()
			env := belaytest.New(t)
			env.WriteFile(env.Config, setting+"\nenv.login_shell = false")
			const escaped = "x\x01\x1b\"é" // longer when escaped than on disk
			env.WriteFile("lines", strings.Repeat(strings.Repeat(escaped, 10)+"\n", 2000))
			env.WriteFile("line", strings.Repeat(escaped, 20_000))
			for i := range 300 {
				env.WriteFile(fmt.Sprint("names/", strings.Repeat(escaped, 30), i), "x")
			}
			mcpServer := env.MCP()
			for _, call := range []struct {
				tool string
				args Args
			}{
				{"read", Args{"path": "lines"}},
				{"read", Args{"path": "lines", "view": "hex", "limit": 10_000}},
				{"grep", Args{"pattern": "x", "limit": 10_000}},
				{"grep", Args{"pattern": "x", "path": "lines", "after": 1000, "limit": 10_000}},
				{"grep", Args{"pattern": "x", "output_mode": "files", "limit": 10_000}},
				{"glob", Args{"pattern": "*", "limit": 10_000}},
				{"list", Args{"path": "names", "limit": 10_000}},
				{"run", Args{"command": "cat lines; cat line >&2"}},
				{"run_code", belaytest.ScriptArgs(`for (let i = 0; i < 2000; i++) console.log("x\x01\x1b".repeat(20))`)},
				{"replace", Args{"pattern": "x", "replacement": "y", "path": "lines", "max_replacements": 100_000, "dry_run": true}},
			} {
				if text := mcpServer.CallText(call.tool, call.args); len(text) > sizeLimit || len(text) < sizeLimit/4 {
					t.Errorf("%s %v returned %d bytes, expected between a quarter of the size limit and the limit: %.300s", call.tool, call.args, len(text), text)
				}
			}
			assertBounded := func(tool string, args Args) {
				if text := mcpServer.CallText(tool, args); len(text) > sizeLimit || strings.Contains(text, "INVALID_ARGUMENT") {
					t.Errorf("%s %v returned %d bytes, expected at most the size limit and no INVALID_ARGUMENT: %.300s", tool, args, len(text), text)
				}
			}
			assertBounded("read", Args{"path": "line"})
			assertBounded("batch", belaytest.SetArgs(belaytest.BatchArgs("remove names"), "dry_run", true))
			assertBounded("run", Args{"command": "rm lines names/*", "call_id": "removal"})
			assertBounded("history", Args{})
			assertBounded("history", Args{"call": "removal"})
			assertBounded("undo", Args{"dry_run": true})
			assertBounded("undo", Args{})
		})
	}
	env := belaytest.New(t)
	env.WriteFile(env.Config, "text_limit = 65537")
	belaytest.AssertExit(t, env.RunCLI("stat", "."), 1, "text_limit", "65536")
}

func TestPagesEndAtTheirLastRow(t *testing.T) {
	f := belaytest.NewFixture(t)
	call := f.CLI() // CLI pages are limited only by row count
	for _, overLimit := range []int{0, 1} {
		page := func(tool string, args Args, field string, rows int) {
			t.Helper()
			outcome := call(tool, args).AssertOK()
			full := outcome.Get(fmt.Sprint("data.", field, ".", rows-1)) != "" && outcome.Get(fmt.Sprint("data.", field, ".", rows)) == ""
			if !full || (outcome.Get("continuation") != "") != (overLimit == 1) {
				t.Errorf("%s of %d rows returned %.300s, expected a full page and a continuation only above the row limit", tool, rows+overLimit, outcome.JSON)
			}
		}
		f.RunShell(fmt.Sprintf("mkdir -p d; cd d; seq %d | xargs touch; seq %[1]d >../f", 100+overLimit))
		page("glob", Args{"pattern": "d/*"}, "paths", 100)
		page("grep", Args{"pattern": "."}, "matches", 100)
		for rows, args := range map[int]Args{2000: {"path": "f"}, 10_000: {"path": "f", "limit": 10_000}} {
			f.WriteFile("f", strings.Repeat("\n", rows+overLimit))
			outcome := call("read", args).AssertOK()
			if lines := len(outcome.Get("data.text")); lines != rows || (outcome.Get("continuation") != "") != (overLimit == 1) {
				t.Errorf("a read of %d lines returned %d, expected a full page and a continuation only above the line limit", rows+overLimit, lines)
			}
		}
		f.WriteFile("f", strings.Repeat("x\n", 10_000+overLimit))
		page("grep", Args{"pattern": "x", "limit": 10_000}, "matches", 10_000)
	}
}
