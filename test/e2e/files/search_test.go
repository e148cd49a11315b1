package files_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"belay/internal/belaytest"
)

// joinPaths returns the paths in a glob, grep or list outcome, separated by spaces.
func joinPaths(outcome belaytest.Outcome) string {
	var envelope struct {
		Data struct {
			Paths            []string
			Matches, Entries []struct{ Path string }
		}
	}
	_ = json.Unmarshal([]byte(outcome.AssertOK().JSON), &envelope) // ParseOutcome has validated the JSON
	paths := envelope.Data.Paths
	for _, row := range slices.Concat(envelope.Data.Matches, envelope.Data.Entries) {
		paths = append(paths, row.Path)
	}
	return strings.Join(paths, " ")
}

func assertPaths(t *testing.T, outcome belaytest.Outcome, expected string) {
	t.Helper()
	if actual := joinPaths(outcome); actual != expected {
		t.Errorf("result paths = %q, expected %q", actual, expected)
	}
}

func assertContainsAll(t *testing.T, text string, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if !strings.Contains(text, phrase) {
			t.Errorf("%q is missing from:\n%s", phrase, text)
		}
	}
}

func TestSearchIncludesDotDirectoriesExceptGit(t *testing.T) {
	belaytest.ForEachInterface(t, func(t *testing.T, env *belaytest.Env, call belaytest.Caller) {
		env.WriteFile(".ci/jobs/lint.yml", "Zebra\n")
		env.WriteFile(".git/notes.yml", "Zebra\n")
		assertPaths(t, call("glob", Args{"pattern": ".ci/jobs/*.yml"}), ".ci/jobs/lint.yml")
		assertPaths(t, call("glob", Args{"pattern": "**/*.yml", "include_ignored": true}), ".ci/jobs/lint.yml")
		assertPaths(t, call("list", Args{"depth": 2}), ".ci .ci/jobs")
		call("grep", Args{"pattern": "Zebra"}).AssertField("status", "completed").AssertField("data.total_matches", "1").AssertField("data.total_files", "1").
			AssertField("data.matches.0.path", ".ci/jobs/lint.yml").AssertField("data.matches.0.line", "1").AssertField("data.matches.0.text", "Zebra")
		call("replace", Args{"pattern": "Zebra", "replacement": "Okapi", "dry_run": true}).
			AssertField("data.replacements", "1").AssertField("data.changed.0.path", ".ci/jobs/lint.yml")
	})
}

func TestSearchReportsIgnoredMatches(t *testing.T) {
	env := belaytest.New(t)
	env.WriteFile(".gitignore", "gen/*\n")
	env.WriteFile("gen/api.go", "Zebra\n")
	env.WriteFile("node_modules/zoo/node_modules/okapi/index.js", "Okapi\n")
	assertContainsAll(t, env.MCP().CallText("grep", Args{"pattern": "Zebra"}), "No match", "gen/api.go", "include_ignored")
	call := env.MCP("--structured").Call
	call("grep", Args{"pattern": "Zebra"}).AssertField("data.total_matches", "0").AssertField("coverage.skipped.ignored", "2")
	for _, args := range []Args{{"path": "gen"}, {"path": "gen/api.go"}, {"glob": "gen/api.go"}, {"include_ignored": true}} {
		args["pattern"] = "Zebra"
		assertPaths(t, call("grep", args), "gen/api.go")
	}
	assertPaths(t, call("glob", Args{"pattern": "gen/api.go"}), "gen/api.go")
	assertPaths(t, call("grep", Args{"pattern": "Okapi", "path": "node_modules/zoo"}), "node_modules/zoo/node_modules/okapi/index.js")
	assertPaths(t, call("list", Args{"depth": 3}), ".gitignore gen gen/api.go node_modules")
	assertPaths(t, call("list", Args{"path": "node_modules", "depth": 2}), "node_modules/zoo node_modules/zoo/node_modules")
}

func TestSearchHandlesLongLinesAndInvalidUTF8(t *testing.T) {
	belaytest.ForEachInterface(t, func(t *testing.T, env *belaytest.Env, call belaytest.Caller) {
		env.WriteFile("big.js", strings.Repeat("x", 2<<20)+"Zebra"+strings.Repeat("y", 2<<20)+"\nZebra\n")
		env.WriteFile("old.txt", "Zebra \xe9\n")
		env.WriteFile("库.txt", "Zebra\n")
		env.WriteFile("zoo.bin", "Zebra\x00")
		found := call("grep", Args{"pattern": "Zebra"}).AssertField("status", "completed").AssertField("data.total_matches", "4").
			AssertField("coverage.skipped.binary", "1").AssertField("data.matches.2.text", `Zebra \xe9`).AssertField("data.matches.3.path", "库.txt")
		if window := found.Get("data.matches.0.text"); len(window) > 600 || !strings.Contains(window, "xZebray") || !utf8.ValidString(found.JSON) {
			t.Errorf("the long line is shown as %.700q, expected at most 600 bytes of valid UTF-8 around the match", window)
		}
	})
}

func TestSearchPagesContainEachRowOnceWithinTextLimit(t *testing.T) {
	env := belaytest.New(t)
	var expected []string
	for file := range 30 {
		name := fmt.Sprintf("f%02d", file)
		env.WriteFile(name, strings.Repeat("Zebra"+strings.Repeat("\x01", 400)+"\n", 3))
		expected = append(expected, name, name, name)
	}
	text, call := env.MCP(), env.MCP("--structured").Call
	var actual []string
	for args := (Args{"pattern": "Zebra", "after": 1}); ; {
		if page := text.CallText("grep", args); len(page) > 32<<10 {
			t.Errorf("grep returned a page of %d bytes, expected at most 32 KiB", len(page))
		}
		page := call("grep", args).AssertField("data.total_matches", "90")
		actual = append(actual, strings.Fields(joinPaths(page))...)
		if page.Continuation == nil {
			break
		}
		args = page.AssertField("coverage.truncated_by", "text-limit").Continuation.Args
	}
	if !slices.Equal(actual, expected) {
		t.Errorf("the pages contain %v, expected each match once, in order", actual)
	}
	assertContainsAll(t, text.CallText("glob", Args{"pattern": "*", "offset": 30}), "past the end")
}

func TestCLIStreamsSearchInOneCall(t *testing.T) {
	env := belaytest.New(t)
	env.WriteFile("many", strings.Repeat("Zebra\nOkapi\n", 12000))
	var expected strings.Builder
	for i := range 12000 {
		fmt.Fprintf(&expected, "many:%d:Zebra\nmany-%d-Okapi\n", 2*i+1, 2*i+2)
	}
	if actual := env.RunCLI("grep", "-A1", "Zebra"); actual.Stdout != expected.String() || actual.ExitCode != 0 {
		t.Errorf("belay grep printed %d bytes, expected %d; exit code = %d, expected 0; stderr: %s", len(actual.Stdout), expected.Len(), actual.ExitCode, actual.Stderr)
	}
	if audit := env.RunCLI("audit", "query", "--json").Stdout; strings.Count(audit, "StreamSearch") != 1 || strings.Contains(audit, `"rpc":"Grep"`) {
		t.Errorf("the audit log contains %s, expected one StreamSearch record and no Grep record", audit)
	}
}

func TestSearchNeitherShowsNorCountsWhatIsDenied(t *testing.T) {
	env := belaytest.New(t)
	env.WriteFile("private.cfg", "MARKER-1\n")
	env.WriteFile("private.cfg.example", "MARKER-0\n")
	env.WriteFile(".env", "MARKER-1\n")
	env.WriteFile(".gitignore", ".env\n")
	call := env.MCP("--structured").Call
	env.RunCLI("index")
	call("grep", Args{"pattern": "MARKER-1"}).AssertField("data.total_matches", "1")
	env.WriteFile(env.Config, "deny_read.add = [\"private.cfg\"]\n")
	for _, args := range []Args{{}, {"include_ignored": true}, {"glob": []string{".env", "private.cfg"}}, {"output_mode": "summary"}} {
		args["pattern"] = "MARKER-1"
		matching := call("grep", args).AssertField("data.total_matches", "0")
		args["pattern"] = "MARKER-2"
		if nonMatching := call("grep", args); nonMatching.JSON != matching.JSON {
			t.Errorf("the response depends on the content of a denied file:\n%s\n%s", matching.JSON, nonMatching.JSON)
		}
	}
	call("grep", Args{"pattern": "MARKER", "path": "private.cfg"}).AssertError("POLICY_DENIED")
	assertPaths(t, call("grep", Args{"pattern": "MARKER"}), "private.cfg.example")
}
