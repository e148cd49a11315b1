//go:build unix

package files_test

import (
	"os"
	"strings"
	"testing"

	"belay/internal/belaytest"
)

func TestIgnoreRulesMatchGitFromAnyDirectory(t *testing.T) {
	env := belaytest.New(t)
	env.WriteFile(".gitignore", "out/\n{{name}}.cfg\n")
	env.WriteFile("pkg/.gitignore", "!out\n")
	for _, name := range []string{"out/a", "pkg/out/b", "{{name}}.cfg", "pkg/{{name}}.cfg", "name.cfg"} {
		env.WriteFile(name, "Zebra\n")
	}
	call := env.MCP("--structured").Call
	assertPaths(t, call("grep", Args{"pattern": "Zebra"}), "name.cfg pkg/out/b")
	assertPaths(t, call("grep", Args{"pattern": "Zebra", "path": "pkg"}), "pkg/out/b")
	listed := env.RunShell("git init -q && git add -f out/a && git ls-files -co --exclude-standard | LC_ALL=C sort")
	assertPaths(t, call("glob", Args{"pattern": "*"}), strings.Join(strings.Fields(listed), " "))
}

func TestGlobsHaveBracesAndAnchors(t *testing.T) {
	env := belaytest.New(t)
	env.WriteFile("svc/lib/a.go", "Zebra\n")
	env.WriteFile("svc/lib/b.md", "Zebra\n")
	env.WriteFile("lib/c.go", "Zebra\n")
	env.Must(os.Symlink(env.Workspace, env.Dir+"/link"))
	call := env.MCP("--structured").Call
	for _, glob := range []string{"lib/*.{go,md}", "./lib/*", "**/*.{go,{md,txt}}", env.Path("svc/lib/*"), env.Dir + "/link/svc/lib/*"} {
		assertPaths(t, call("glob", Args{"path": "svc", "pattern": glob}), "svc/lib/a.go svc/lib/b.md")
		assertPaths(t, call("grep", Args{"path": "svc", "pattern": "Zebra", "glob": glob}), "svc/lib/a.go svc/lib/b.md")
	}
	call("glob", Args{"pattern": "*.{go,md"}).AssertError("INVALID_ARGUMENT", "not closed")
	call("grep", Args{"pattern": "Zebra", "glob": "*.[ch"}).AssertError("INVALID_ARGUMENT", "not closed")
	call("glob", Args{"path": "svc", "pattern": "../lib/*"}).AssertError("INVALID_ARGUMENT", "starts outside")
}

func TestSearchFailuresAreNotReportedAsNoMatch(t *testing.T) {
	env := belaytest.New(t, belaytest.Unprivileged)
	env.WriteFile("src/a.go", "load(1)\nload(2)\n")
	call := env.MCP("--structured").Call
	call("grep", Args{"pattern": "load", "path": "scr"}).AssertError("NOT_FOUND", "scr")
	call("grep", Args{"pattern": "load("}).AssertError("INVALID_ARGUMENT", "missing closing )", "literal")
	call("grep", Args{"pattern": "a(?=b)"}).AssertError("INVALID_ARGUMENT", "lookahead", "literal")
	call("grep", Args{"pattern": `a\nb`}).AssertError("INVALID_ARGUMENT", "multiline")
	assertContainsAll(t, call("grep", Args{"pattern": "load", "glob": "*.rs"}).Get("data.notes"), "the glob matches no")
	call("grep", Args{"pattern": "load(", "literal": true, "limit": 1}).AssertField("status", "partial").
		AssertField("coverage.truncated_by", "row-limit").AssertField("data.total_matches", "2").AssertField("continuation.args.offset", "1")

	env.WriteFile("locked/b.go", "load(3)\n")
	env.Must(os.Chmod(env.Path("locked"), 0))
	partial := call("grep", Args{"pattern": "load"}).AssertField("status", "partial").AssertField("coverage.truncated_by", "unreadable").AssertField("data.total_matches", "2")
	assertContainsAll(t, partial.Get("data.notes"), "could not read locked")
	call("grep", Args{"pattern": "load", "path": "locked"}).AssertError("ACCESS_DENIED")
	env.Must(os.Chmod(env.Path("locked"), 0o755))
	call("grep", Args{"pattern": "load"}).AssertField("status", "completed").AssertField("data.total_matches", "3")
}

func TestSearchFollowsABranchSwitch(t *testing.T) {
	env := belaytest.New(t)
	env.RunShell(`git init -q -b one && git config user.name t && git config user.email t@example.com &&
		mkdir old && echo Zebra >old/a && echo Okapi >b && echo Zebra >c.log && git add old b && git commit -qm one &&
		git switch -qc two && git mv old new && echo Zebra >b && echo '*.log' >.gitignore && git add . && git commit -qm two`)
	call := env.MCP("--structured").Call
	for range 2 {
		for branch, expected := range map[string]string{"one": "c.log old/a", "two": "b new/a"} {
			env.RunCLI("index")
			env.RunShell("git switch -q " + branch)
			assertPaths(t, call("grep", Args{"pattern": "Zebra"}), expected)
		}
	}
}

func TestSearchCoversAllRootsAndOnlyAllowedExternalDirectories(t *testing.T) {
	env := belaytest.New(t)
	second, outside := env.Dir+"/second", env.Dir+"/outside"
	for _, path := range []string{"a", second + "/b", outside + "/c"} {
		env.WriteFile(path, "Zebra\n")
	}
	env.Must(os.Symlink(outside, env.Path("link")))
	call := env.MCP("--structured", "--workspace", env.Workspace, "--workspace", second).Call
	assertPaths(t, call("grep", Args{"pattern": "Zebra"}), second+"/b a")
	for _, pattern := range []string{"link/*", "link/deep/*", "link/c"} {
		assertPaths(t, call("glob", Args{"pattern": pattern}).AssertField("coverage.skipped.symlink", "1"), "")
	}
	call("grep", Args{"pattern": "Zebra", "path": "link"}).AssertError("APPROVAL_REQUIRED")
	env.WriteFile(env.Config, "read_anywhere = true\n")
	assertPaths(t, call("grep", Args{"pattern": "Zebra", "path": "link"}), outside+"/c")
	assertPaths(t, call("list", Args{"path": outside}), outside+"/c")
}

func TestNestedIgnoredRootIsSearchedOnce(t *testing.T) {
	env := belaytest.New(t)
	env.RunShell("git init -q; git init -q lib; echo lib >.gitignore; echo out >lib/.gitignore; mkdir src; echo Zebra | tee top lib/a lib/out src/b")
	call := env.MCP("--structured", "--workspace", env.Workspace, "--workspace", env.Path("lib"), "--workspace", env.Path("src")).Call
	assertPaths(t, call("grep", Args{"pattern": "Zebra"}), "lib/a src/b top")
}
