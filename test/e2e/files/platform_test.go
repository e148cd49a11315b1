package files_test

import (
	"os"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"belay/internal/belaytest"
)

func TestPlatformChangesFilesAndUndoes(t *testing.T) {
	t.Parallel()
	env := belaytest.New(t)
	env.WriteFile("src/main.go", "package main\r\n\r\nfunc greet() {}\r\n")
	before, call := env.Digest("."), env.MCP("--structured").Call

	call("grep", Args{"pattern": "greet"}).AssertField("data.matches.0.path", "src/main.go")
	call("edit", Args{"path": "src/main.go", "old_string": "greet", "new_string": "hail"}).AssertOK()
	call("write", Args{"path": "new/deep/é.go", "content": "hail\n"}).AssertOK()
	call("grep", Args{"pattern": "hail"}).AssertField("data.total_matches", "2")
	call("patch", Args{"patch": "*** Begin Patch\n*** Delete File: src/main.go\n*** End Patch\n"}).AssertOK()
	call("glob", Args{"pattern": "*.go"}).AssertField("data.paths", `["new/deep/é.go"]`)
	call("write", Args{"path": "../outside", "content": ""}).AssertField("status", "rejected")
	env.ScriptCaller(call)("read", Args{"path": "new/deep/é.go"}).AssertField("data.text", "hail\n")

	env.KillDaemon()
	for range 3 {
		call("undo", nil).AssertOK()
	}
	if diff := cmp.Diff(before, env.Digest(".")); diff != "" {
		t.Errorf("the tree differs from its initial state:\n%s", diff)
	}
}

func TestPlatformUndoesACommand(t *testing.T) {
	t.Parallel()
	env := belaytest.New(t)
	env.WriteFile("src/main.c", "int main;\n")
	remove := []string{"run", "--", "rm", "-r", "src"}
	switch runtime.GOOS {
	case "darwin":
		env.WriteFile(env.Config, "[sandbox]\naccept_partial = true\n")
	case "windows":
		remove = []string{"run", "--", `C:\Windows\System32\cmd.exe`, "/c", "rmdir", "/s", "/q", "src"}
		if pending := env.RunCLI(remove...); !strings.Contains(pending.Stderr, "WSL2") || env.ReadFile("src/main.c") == "" {
			t.Fatalf("the command did not require approval to run on the host: %+v", pending)
		}
		env.WriteFile(env.Config, "tier = \"full\"\n")
	}
	belaytest.AssertExit(t, env.RunCLI(remove...), 0)
	belaytest.AssertExit(t, env.RunCLI("read", "src/main.c"), 1, "does not exist")
	belaytest.AssertExit(t, env.RunCLI("undo"), 0)
	belaytest.AssertExit(t, env.RunCLI("read", "src/main.c"), 0, "int main;")
}

func TestPlatformHandlesCaseInsensitivePaths(t *testing.T) {
	t.Parallel()
	env := belaytest.New(t)
	env.WriteFile("Docs/ReadMe", "one\n")
	env.WriteFile(".env", "secret\n")
	call := env.MCP("--structured").Call
	edit := call("edit", Args{"path": "DOCS/readme", "old_string": "one", "new_string": "two"})
	if runtime.GOOS == "linux" {
		edit.AssertField("error.code", "NOT_FOUND")
		return
	}
	edit.AssertField("data.changed.0.path", "Docs/ReadMe")
	call("read", Args{"path": ".ENV"}).AssertField("status", "rejected")
	call("write", Args{"path": ".GIT/config", "content": ""}).AssertField("status", "rejected")
}

func TestPlatformUndoesChangeWithSameSizeAndMtime(t *testing.T) {
	f := belaytest.NewFixture(t)
	f.WriteFile(f.Config, "tier = 'full'\n")
	mtime := time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC)
	put := func(content string) {
		f.WriteFile("f", content)
		f.Must(os.Chtimes(f.Path("f"), mtime, mtime))
	}
	put("one")
	belaytest.AssertExit(t, f.RunCLI("run", "--", f.Binary, "version"), 0)
	put("two")
	f.Call("grep", Args{"pattern": "two"}).AssertField("data.total_matches", "1")
	remove := []string{"run", "--", "rm", "f"}
	if runtime.GOOS == "windows" {
		remove = []string{"run", "--", `C:\Windows\System32\cmd.exe`, "/c", "del", "f"}
	}
	belaytest.AssertExit(t, f.RunCLI(remove...), 0)
	belaytest.AssertExit(t, f.RunCLI("undo"), 0)
	f.AssertFileContent("f", "two")
}
