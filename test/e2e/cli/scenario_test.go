package cli_test

import (
	"runtime"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"

	"belay/internal/belaytest"
)

// A step is a call and the expected fields of its outcome.
type step struct {
	tool     string
	args     Args
	expected map[string]string // by path in the outcome
}

type fields = map[string]string

// TestScenarios runs one table through gRPC, MCP, the CLI and a script.
func TestScenarios(t *testing.T) {
	t.Parallel()
	for name, steps := range map[string][]step{
		"search, edit and undo": {
			{"list", nil, fields{"data.entries.0.path": "docs"}},
			{"glob", Args{"pattern": "*.go"}, fields{"data.paths": `["src/main.go"]`, "data.total": "1"}},
			{"grep", Args{"pattern": `func \w+`}, fields{"data.matches.0.path": "src/main.go", "data.matches.0.line": "3", "data.total_matches": "1"}},
			{"edit", Args{"path": "src/main.go", "old_string": "greet", "new_string": "hail"}, fields{"data.changed": `[{"path":"src/main.go","change":"modified"}]`}},
			{"run", Args{"command": "grep -c hail src/main.go; exit 3"}, fields{"status": "completed", "data.stdout": "1\n", "data.exit_code": "3"}},
			{"undo", nil, fields{"data.changed.0.path": "src/main.go"}},
			{"read", Args{"path": "src/main.go", "offset": -1}, fields{"data.text": "func greet() {}\n", "data.total_lines": "3"}},
		},
		"undo a command": {
			{"run", Args{"command": "rm -r src && touch new"}, fields{"data.exit_code": "0", "data.changed.0.change": "created"}},
			{"undo", Args{"dry_run": true}, fields{"status": "completed"}},
			{"stat", Args{"path": "src"}, fields{"data.exists": "false"}},
			{"undo", nil, fields{"status": "completed"}},
		},
		"resend": {
			{"write", Args{"path": "a/b", "content": "x", "call_id": "w"}, fields{"data.call_id": "w", "data.replayed": "false"}},
			{"write", Args{"path": "a/b", "content": "x", "call_id": "w"}, fields{"data.replayed": "true"}},
			{"write", Args{"path": "a/b", "content": "y", "call_id": "w"}, fields{"status": "conflict", "error.code": "CALL_ID_REUSED"}},
			{"undo", nil, fields{"status": "completed"}},
		},
		"page": {
			{"read", Args{"path": "src/main.go", "limit": 1}, fields{"status": "partial", "data.next_offset": "2", "continuation.tool": "read", "continuation.args.offset": "2"}},
			{"read", Args{"path": "docs/empty"}, fields{"status": "completed", "data.text": "", "data.total_lines": "0"}},
		},
		"fail without effect": {
			{"read", Args{"path": "nothing"}, fields{"status": "error", "error.code": "NOT_FOUND", "error.effect": "none"}},
			{"read", Args{"path": "src"}, fields{"error.code": "IS_DIRECTORY"}},
			{"write", Args{"path": "src/main.go", "content": ""}, fields{"status": "conflict"}},
			{"write", Args{"path": "../outside", "content": ""}, fields{"status": "rejected"}},
			{"write", Args{"path": "new", "content": "", "dryrun": true}, fields{"error.code": "INVALID_ARGUMENT"}},
			{"edit", Args{"path": "src/main.go", "old_string": "absent", "new_string": ""}, fields{"error.code": "EDIT_CONFLICT", "error.retry": "after-input-change"}},
			{"undo", nil, fields{"error.code": "NO_HISTORY"}},
		},
	} {
		if runtime.GOOS == "windows" && slices.ContainsFunc(steps, func(s step) bool { return s.tool == "run" }) {
			continue // Windows has no sandbox
		}
		runSteps := func(t *testing.T, env *belaytest.Env, call belaytest.Caller) {
			env.WriteFile(env.Config, belaytest.AcceptPartialSandbox)
			env.WriteFile("src/main.go", "package main\n\nfunc greet() {}\n")
			env.WriteFile("docs/empty", "")
			before := env.Digest(".")
			for _, step := range steps {
				outcome := call(step.tool, step.args)
				for path, value := range step.expected {
					outcome.AssertField(path, value)
				}
			}
			if diff := cmp.Diff(before, env.Digest(".")); diff != "" {
				t.Errorf("the tree differs from its initial state:\n%s", diff)
			}
		}
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			belaytest.ForEachInterface(t, runSteps)
			t.Run("script", func(t *testing.T) {
				env := belaytest.New(t)
				runSteps(t, env, env.ScriptCaller(env.GRPC()))
			})
		})
	}
}
