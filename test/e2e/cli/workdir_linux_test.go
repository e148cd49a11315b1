package cli_test

import (
	"fmt"
	"net/url"
	"os"
	"slices"
	"strings"
	"testing"

	"belay/api"
	"belay/internal/belaytest"
)

// runCLIInDir runs the CLI with dir as its working directory.
func runCLIInDir(env *belaytest.Env, dir string, args ...string) belaytest.Result {
	command := env.Command(env.Binary, args...)
	command.Dir = env.Path(dir)
	return env.Run(command)
}

func TestInvalidWorkingDirNeverFallsBackToRoot(t *testing.T) {
	t.Parallel()
	env := belaytest.New(t)
	env.WriteFile("README", "root\n")
	env.Must(os.Symlink(env.Home, env.Path("away")))
	write := func(dir string) belaytest.Outcome {
		return env.GRPC(api.HeaderWorkingDir, url.PathEscape(dir))("write", Args{"path": "README", "content": "x", "overwrite": true})
	}
	write("docs").AssertError("INVALID_ARGUMENT", api.HeaderWorkingDir, "absolute")
	write(env.Home).AssertError("INVALID_ARGUMENT", api.HeaderWorkingDir, "outside the workspace")
	write(env.Path("away")).AssertError("INVALID_ARGUMENT", "outside the workspace")
	write("/").AssertError("POLICY_DENIED")
	write(env.Path("README")).AssertError("NOT_DIRECTORY")
	write(env.Path("new")).AssertOK()
	if env.ReadFile("README") != "root\n" || env.ReadFile("new/README") != "x" {
		t.Errorf("the workspace contains %v, expected an unchanged README and a new/README with x", env.Digest("."))
	}
	env.GRPC(api.HeaderWorkspace, "", api.HeaderWorkingDir, url.PathEscape(env.Dir+"/absent"))("list", nil).AssertError("NOT_FOUND")
}

func TestMCPRetainsRemovedWorkingDir(t *testing.T) {
	t.Parallel()
	env := belaytest.New(t)
	env.RunShell("git init -q; mkdir heap")
	command := env.Command(env.Binary, "mcp", "--structured")
	command.Dir = env.Path("heap")
	call := env.StartMCP(command).Call
	call("run", Args{"command": "cd ..; rmdir heap"}).AssertOK().AssertField("data.exit_code", "0")
	call("run", Args{"command": "true"}).AssertError("NOT_FOUND", env.Path("heap"))
	call("undo", nil).AssertOK()
	call("run", Args{"command": "true"}).AssertOK()
}

func TestCLIUndoesRemovalOfWorkingDir(t *testing.T) {
	t.Parallel()
	for name, prepare := range map[string]string{"repository": "git init -q", "known workspace": "belay stat ."} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			env := belaytest.New(t)
			out := env.RunShell(`belay() { '` + env.Binary + `' "$@"; }; ` + prepare + `
				mkdir -p a/b/heap; cd a/b/heap
				belay run 'cd ../../..; rm -r a'
				belay history; belay undo; belay history`)
			if strings.Count(out, "rm -r a") < 2 || !belaytest.Exists(env.Path("a/b/heap")) {
				t.Errorf("the directory was not restored:\n%s", out)
			}
		})
	}
}

func TestCLIAndMCPWorkOutsideWorkspace(t *testing.T) {
	t.Parallel()
	env := belaytest.New(t)
	env.WriteFile("f", "root\n")
	env.WriteFile("docs/f", "docs\n")
	env.RunShell("mkdir ../second; ln -s work ../link")
	server := env.Serve(env.Workspace, env.Dir+"/second")
	env.Environ = append(env.Environ, "BELAY_TOKEN="+server.Token)
	for _, flags := range [][]string{
		{"--workspace", env.Dir + "/link"},
		{"--workspace", env.Workspace, "--workspace", env.Dir + "/second"},
		{"--workspace", env.Workspace, "--server", "http://" + server.Address},
	} {
		for dir, expected := range map[string]string{env.Home: "root", env.Path("docs"): "docs"} {
			belaytest.AssertExit(t, runCLIInDir(env, dir, append([]string{"read", "f"}, flags...)...), 0, expected)
			command := env.Command(env.Binary, append([]string{"mcp", "--structured"}, flags...)...)
			command.Dir = dir
			env.StartMCP(command).Call("read", Args{"path": "f"}).AssertOK().AssertField("data.text", expected+"\n")
		}
	}
	noWorkspace := env.Command(env.Binary, "mcp", "--structured")
	noWorkspace.Dir = env.Home
	env.StartMCP(noWorkspace).Call("list", nil).AssertOK()
}

func TestAuditPathsAreRelativeToRoot(t *testing.T) {
	t.Parallel()
	env := belaytest.New(t)
	env.WriteFile("docs/old/x", "x")
	atRoot, call := env.GRPC(), env.GRPC(api.HeaderWorkingDir, url.PathEscape(env.Path("docs")))
	call("write", Args{"path": "a.md", "content": "x"}).AssertOK()
	call("read", Args{"path": env.Path("docs/a.md")}).AssertOK()
	call("stat", Args{"path": "../../outside"}).AssertError("APPROVAL_REQUIRED")
	call("list", Args{"path": "./old/../old"}).AssertOK()
	call("batch", belaytest.SetArgs(belaytest.BatchArgs("remove x"), "root", "old")).AssertOK()
	call("run", Args{"command": "touch b.md"}).AssertOK()
	job := call("run", Args{"command": "read; touch c.md", "background": true, "open_stdin": true}).AssertOK().Get("data.job_id")
	atRoot("job", Args{"action": "input", "job_id": job, "eof": true, "quiet": true}).AssertOK()
	atRoot("job", Args{"action": "wait", "job_id": job}).AssertOK().AssertField("data.changed.0.path", "docs/c.md")
	for tool, expected := range map[string]string{
		"write": "docs [docs/a.md] [docs/a.md]",
		"read":  "docs [docs/a.md] []",
		"stat":  "docs [" + env.Dir + "/outside] []",
		"list":  "docs [docs/old/../old] []",
		"batch": "docs [docs/old docs/old/x] [docs/old/x]",
		"run":   "docs [] [docs/b.md]",
	} {
		records, _ := belaytest.ReadAuditRecords(env, tool)
		r := records[0]
		if actual := fmt.Sprint(r.GetArguments()["folder"], " ", slices.Sorted(slices.Values(r.GetPaths())), r.GetChanged()); actual != expected {
			t.Errorf("audit record of %s: directory, paths and changes = %s, expected %s", tool, actual, expected)
		}
	}
	belaytest.AssertExit(t, env.RunCLI("audit", "query", "--path", "docs/a.md"), 0, "write completed docs/a.md")
	belaytest.AssertExit(t, env.RunCLI("audit", "query", "--path", "docs/c.md"), 0, "job completed docs/c.md")
}
