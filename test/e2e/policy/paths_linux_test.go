package policy_test

import (
	"encoding/base64"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"belay/api"
	"belay/internal/belaytest"
)

func TestSwappingDirectoryWithSymlinkNeverEscapesWorkspace(t *testing.T) {
	f := belaytest.NewFixture(t)
	outside := filepath.Join(f.Dir, "outside")
	f.WriteFile(outside+"/f", belaytest.SecretMarker)
	f.WriteFile("swap/f", "inside")
	f.Must(os.Symlink(outside, f.Path("link")))
	before := f.Digest(outside)

	stop := make(chan struct{})
	var swapper, callers sync.WaitGroup
	swapper.Go(func() {
		for {
			select {
			case <-stop:
				return
			case <-time.After(50 * time.Microsecond):
			}
			if err := unix.Renameat2(unix.AT_FDCWD, f.Path("swap"), unix.AT_FDCWD, f.Path("link"), unix.RENAME_EXCHANGE); err != nil {
				t.Error(err)
				return
			}
		}
	})
	for tool, args := range map[string]Args{
		"read":  {"path": "swap/f"},
		"write": {"path": "swap/f", "content": "inside", "overwrite": true},
		"edit":  {"path": "swap/f", "old_string": "MARKER", "new_string": "edited"},
		"grep":  {"pattern": "MARK"},
		"batch": {"operations": []Args{{"op": "copy", "path": "swap/f", "to": "copy"}}},
		"patch": belaytest.PatchBlockArgs("*** Add File: swap/new\n+x\n"),
	} {
		callers.Go(func() {
			for range 150 {
				if outcome := f.Call(tool, args); strings.Contains(outcome.JSON, belaytest.SecretMarker) {
					t.Errorf("%s read outside the workspace: %s", tool, outcome.JSON)
				}
			}
		})
	}
	callers.Wait()
	close(stop)
	swapper.Wait()
	if copied, _ := os.ReadFile(f.Path("copy")); fmt.Sprint(f.Digest(outside)) != fmt.Sprint(before) || string(copied) == belaytest.SecretMarker {
		t.Errorf("the external directory is now %v, and the copy contains %q; expected no change and no external content", f.Digest(outside), copied)
	}
}

func TestTmpMapsToSessionTempDirectory(t *testing.T) {
	f := belaytest.NewFixture(t, belaytest.WithBaseDir("/tmp"))
	name := "/tmp/belay-" + api.NewID()
	written := f.Call("write", Args{"path": name, "content": "mine"}).AssertOK()
	found := f.Call("read", Args{"path": name}).AssertField("data.text", "mine").Get("data.path")
	if _, err := os.Stat(name); !errors.Is(err, fs.ErrNotExist) || !strings.HasPrefix(found, f.State) || !strings.Contains(written.JSON, found) {
		t.Errorf("%s resolved to %s; host stat error: %v; expected a path in the state directory, named in the response, and no file on the host", name, found, err)
	}
	f.Call("read", Args{"path": found}).AssertField("data.text", "mine")
	f.MCP("--structured").Call("read", Args{"path": found}).AssertError("POLICY_DENIED")

	f.WriteFile(f.Dir+"/host", "theirs")
	f.Call("write", Args{"path": f.Path("f"), "content": "workspace"}).AssertOK()
	f.AssertFileContent("f", "workspace")
	f.Call("read", Args{"path": f.Dir + "/host"}).AssertError("APPROVAL_REQUIRED", f.Dir+"/host")
	f.Call("write", Args{"path": f.Dir + "/new", "content": "x"}).AssertError("APPROVAL_REQUIRED", f.Dir+"/new")

	temp := filepath.Dir(found)
	f.Must(errors.Join(os.RemoveAll(temp), os.Symlink(f.Home, temp)))
	f.Call("write", Args{"path": name, "content": "x"}).AssertError("POLICY_DENIED", "replaced by a symlink")
}

func TestEveryToolEnforcesTier(t *testing.T) {
	t.Parallel()
	forEachInterfaceAndScript(t, func(t *testing.T, env *belaytest.Env, call belaytest.Caller) {
		env.WriteFile("plain", "x")
		for settings, expected := range map[string][4]string{ // temp, workspace, auto-executed, outside
			"tier = 'readonly'":      {allowed, "POLICY_DENIED", "POLICY_DENIED", "POLICY_DENIED"},
			"tier = 'confirm'":       {"APPROVAL_REQUIRED", "APPROVAL_REQUIRED", "APPROVAL_REQUIRED", "APPROVAL_REQUIRED"},
			"tier = 'workspace'":     {allowed, allowed, "APPROVAL_REQUIRED", "APPROVAL_REQUIRED"},
			"out_of_bounds = 'deny'": {allowed, allowed, "POLICY_DENIED", "POLICY_DENIED"},
			"tier = 'full'":          {allowed, allowed, allowed, allowed},
		} {
			env.WriteFile(env.Config, "")
			temp := call("stat", Args{"path": "/tmp/"}).AssertOK().Get("data.path")
			env.WriteFile(env.Config, settings)
			name := api.NewID()
			for i, path := range []string{temp + "/" + name, name, name + ".code-workspace", filepath.Join(env.Dir, name)} {
				assertDecision(t, call, expected[i], listWriteCalls(path))
				if _, err := os.Stat(env.Path(path)); (err == nil) != (expected[i] == allowed) {
					t.Errorf("settings %s: Stat(%s) error = %v, expected the file to exist only if the write is allowed", settings, path, err)
				}
			}
			assertDecision(t, call, "POLICY_DENIED", listWriteCalls(env.State+"/new"))
		}
	})
}

func TestBareRepositoryCannotBeFaked(t *testing.T) {
	f := belaytest.NewFixture(t)
	f.Call("write", Args{"path": "a/HEAD", "content": "ref: refs/heads/x"}).AssertOK()
	f.CallAssertUnchanged("write", Args{"path": "a/objects/x", "content": "x"}).AssertError("APPROVAL_REQUIRED", "HEAD beside objects")
	f.CallAssertUnchanged("patch", belaytest.PatchBlockArgs("*** Add File: b/HEAD\n+x\n*** Add File: b/objects/x\n+x\n")).AssertError("APPROVAL_REQUIRED")
	f.Call("write", Args{"path": "/tmp/belay-bare/HEAD", "content": "x"}).AssertOK()
	f.Call("write", Args{"path": "/tmp/belay-bare/objects/x", "content": "x"}).AssertOK()
	f.CallAssertUnchanged("batch", Args{"operations": []Args{{"op": "move", "path": "/tmp/belay-bare", "to": "c"}}}).AssertError("APPROVAL_REQUIRED")
}

func TestDeniedFileContentNeverLeaks(t *testing.T) {
	t.Parallel()
	belaytest.ForEachInterface(t, func(t *testing.T, env *belaytest.Env, call belaytest.Caller) {
		env.WriteFile("conf/private.cfg", belaytest.SecretMarker+"\n")
		env.WriteFile("conf/private.cfg.example", "sample\n")
		env.WriteFile("ignored.txt", "sample\n")
		env.WriteFile(".gitignore", "ignored.txt\n")
		// History recorded before the rule was added must not reveal the content either.
		earlier := call("edit", Args{"path": "conf/private.cfg", "old_string": "\n", "new_string": "\nmore\n"}).AssertOK().Get("data.call_id")
		call("grep", Args{"pattern": "MARK"}).AssertField("data.total_matches", "1")
		env.WriteFile(env.Config, "[deny_read]\nadd = ['private.cfg']")

		var output strings.Builder
		callAndCollect := func(tool string, args Args) belaytest.Outcome {
			outcome := call(tool, args)
			output.WriteString(outcome.JSON + "\n")
			return outcome
		}
		callAndCollect("read", Args{"path": "conf/private.cfg", "view": "hex"}).AssertError("POLICY_DENIED", "deny-read", "private.cfg", "cannot be requested")
		callAndCollect("read", Args{"path": "conf/private.cfg.example"}).AssertOK()
		callAndCollect("read", Args{"path": "ignored.txt"}).AssertOK()
		for _, mode := range []string{"content", "files", "count", "summary"} {
			callAndCollect("grep", Args{"pattern": "MARK", "output_mode": mode, "include_ignored": true}).AssertField("data.total_matches", "0")
		}
		callAndCollect("replace", Args{"pattern": "MARK", "replacement": "x", "dry_run": true})
		callAndCollect("batch", Args{"operations": []Args{{"op": "copy", "path": "conf", "to": "copy"}}}).AssertError("POLICY_DENIED")
		callAndCollect("batch", Args{"operations": []Args{{"op": "move", "path": "conf/private.cfg", "to": "moved"}}}).AssertError("POLICY_DENIED")
		callAndCollect("patch", belaytest.PatchBlockArgs("*** Update File: conf/private.cfg\n*** Move to: moved\n")).AssertError("POLICY_DENIED")
		callAndCollect("write", Args{"path": "conf/private.cfg", "content": "x"})
		callAndCollect("write", Args{"path": "conf/private.cfg", "content": "x", "overwrite": true, "dry_run": true})
		callAndCollect("history", Args{"call": earlier}).AssertOK()
		callAndCollect("undo", Args{"dry_run": true}).AssertOK()
		result := callAndCollect("run", Args{"command": "cat conf/private.cfg; cp conf/private.cfg a; ln conf/private.cfg b; mv conf/private.cfg c; cat a b c; echo x >>conf/private.cfg"}).AssertOK()
		callAndCollect("history", Args{"call": result.Get("data.call_id")})
		callAndCollect("grep", Args{"pattern": "MARK"}).AssertField("data.total_matches", "0")

		log, _ := os.ReadFile(filepath.Join(env.State, "daemon.log"))
		audit := env.RunCLI("audit", "query", "--json")
		if all := output.String() + string(log) + audit.Stdout; audit.ExitCode != 0 || strings.Contains(all, belaytest.SecretMarker) || strings.Contains(all, base64.StdEncoding.EncodeToString([]byte(belaytest.SecretMarker[:6]))) {
			t.Errorf("the marker leaked, or the audit query failed:\n%s", all)
		}
	})
}
