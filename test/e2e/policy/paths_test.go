//go:build unix

package policy_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"belay/api"
	"belay/internal/belaytest"
)

// allowed is the decision of a call that the policy does not stop.
const allowed = ""

// listReadCalls, listWriteCalls and listEditCalls return, for each tool, the arguments that access path.
func listReadCalls(path string) map[string]Args {
	return map[string]Args{
		"read":       {"path": path},
		"view_image": {"path": path},
		"grep":       {"path": path, "pattern": "MARK", "output_mode": "count"},
		"batch":      {"operations": []Args{{"op": "copy", "path": path, "to": "copied"}}, "dry_run": true},
	}
}

func listWriteCalls(path string) map[string]Args {
	return map[string]Args{
		"write": {"path": path, "content": "new"},
		"patch": belaytest.PatchBlockArgs("*** Add File: " + path + "\n+new\n"),
		"batch": {"operations": []Args{{"op": "copy", "path": "plain", "to": path}}},
	}
}

func listEditCalls(path string) map[string]Args {
	return map[string]Args{
		"edit":    {"path": path, "old_string": "MARKER-2", "new_string": "x", "dry_run": true},
		"patch":   belaytest.PatchBlockArgs("*** Update File: " + path + "\n@@\n-MARKER-2\n+x\n"),
		"replace": {"path": path, "pattern": "MARK", "replacement": "x", "dry_run": true},
	}
}

// assertDecision makes each of calls and compares the policy decision with expected. Any error
// other than APPROVAL_REQUIRED or POLICY_DENIED counts as allowed.
func assertDecision(t *testing.T, call belaytest.Caller, expected string, calls map[string]Args) {
	t.Helper()
	for tool, args := range calls {
		// batch rejects symlinks and ".." independently of the policy; its own tests cover that.
		if quoted := fmt.Sprint(args); tool == "batch" && (strings.Contains(quoted, "..") || strings.Contains(quoted, "link")) {
			continue
		}
		outcome := call(tool, args)
		actual := outcome.Error.Code
		if actual != "APPROVAL_REQUIRED" && actual != "POLICY_DENIED" {
			actual = allowed
		}
		if actual != expected || expected != allowed && strings.Contains(outcome.JSON, belaytest.SecretMarker) {
			t.Errorf("%s %v: expected %q, actual %.400s", tool, args, expected, outcome.JSON)
		}
	}
}

// forEachInterfaceAndScript extends belaytest.ForEachInterface with run_code.
func forEachInterfaceAndScript(t *testing.T, scenario func(t *testing.T, env *belaytest.Env, call belaytest.Caller)) {
	t.Helper()
	belaytest.ForEachInterface(t, scenario)
	t.Run("script", func(t *testing.T) {
		t.Parallel()
		env := belaytest.New(t)
		mcp := env.MCP("--structured")
		scenario(t, env, func(tool string, args Args) belaytest.Outcome {
			encoded, _ := json.Marshal(args)
			result := mcp.Call("run_code", Args{"code": fmt.Sprintf("return await tools.%s(%s)", tool, encoded)})
			return env.ParseOutcome([]byte(result.AssertOK().Get("data.value")))
		})
	})
}

func TestEveryToolEnforcesPathRules(t *testing.T) {
	t.Parallel()
	forEachInterfaceAndScript(t, func(t *testing.T, env *belaytest.Env, call belaytest.Caller) {
		env.WriteFile(env.Config, fmt.Sprintf("control_plane = [%q]\n[deny_read]\nadd = ['private.cfg', 'vault/**']", env.Path("harness")))
		outside := filepath.Join(env.Dir, "work2")
		for _, name := range []string{"plain", "private.cfg", "private.cfg.example", "vault/a", ".env", ".ENV", "id_rsa", ".envrc", "harness/a", outside + "/a", env.Home + "/.aws/credentials"} {
			env.WriteFile(name, belaytest.SecretMarker+"\n")
		}
		env.RunShell(`git init -q; ln -s ../work2 link-out; ln -s private.cfg link-private; ln -s .git/hooks link-hooks; ln -s ../work2/new link-dangling; ln -s plain link-plain`)
		for expected, paths := range map[string][]string{
			allowed:             {"plain", "link-plain", "private.cfg.example", ".ENV", ".envrc", "harness/a", "../work/plain"},
			"APPROVAL_REQUIRED": {outside + "/a", "../work2/a", "link-out/a", "missing/../../work2/a", ".env"},
			"POLICY_DENIED":     {"private.cfg", "link-private", "vault/a", "id_rsa", "link-out/../home/.aws/credentials", env.State + "/token"},
		} {
			for _, path := range paths {
				assertDecision(t, call, expected, listReadCalls(path))
				if expected != allowed {
					assertDecision(t, call, expected, listEditCalls(path))
				}
			}
		}
		for expected, path := range map[string]string{allowed: "harness", "APPROVAL_REQUIRED": "link-out", "POLICY_DENIED": "vault"} {
			assertDecision(t, call, expected, map[string]Args{"stat": {"path": path}, "list": {"path": path}, "glob": {"path": path, "pattern": "*"}})
		}
		for expected, paths := range map[string][]string{
			allowed:             {"new/deep/g", "..notes", ".env.local", "node_modules/p/.envrc", ".MCP.json"},
			"APPROVAL_REQUIRED": {outside + "/new/deep/g", "link-out/new", "../work2/new", ".mcp.json", "new/.vscode/tasks.json", env.Home + "/.bashrc"},
			"POLICY_DENIED":     {"harness/new", env.State + "/new", env.PolicyFile(), ".git/hooks/pre-commit", "link-hooks/pre-commit", ".git/new", "sub/.git"},
		} {
			for _, path := range paths {
				assertDecision(t, call, expected, listWriteCalls(path))
			}
		}
		call("write", Args{"path": "link-dangling", "content": "new"}).AssertError("APPROVAL_REQUIRED", outside+"/new", env.Workspace, "belay approve")
		if entries, _ := os.ReadDir(outside); len(entries) != 1 {
			t.Errorf("the external directory contains %v, expected 1 entry", entries)
		}
	})
}

func TestConfirmTierRequiresApprovalInGrantedDirectories(t *testing.T) {
	t.Parallel()
	env := belaytest.New(t)
	configured, granted := filepath.Join(env.Dir, "configured"), filepath.Join(env.Dir, "allowed")
	env.WriteFile(env.Config, "[allow]\nwrite = ['"+configured+"']")
	call, confirming := env.GRPC(), env.GRPC(api.HeaderTier, "confirm")
	_, err := env.Client("cli").AddGrant(t.Context(), &api.AddGrantRequest{Kind: "write", Name: granted, Everywhere: true})
	env.Must(err)
	for _, dir := range []string{configured, granted} {
		args := Args{"path": filepath.Join(dir, "f"), "content": "x"}
		confirming("write", args).AssertError("APPROVAL_REQUIRED", "confirm")
		id := call("write", args).AssertOK().Get("data.call_id")
		confirming("undo", Args{"calls": id}).AssertError("APPROVAL_REQUIRED", "confirm")
	}
}

func TestUndoEnforcesCurrentPolicy(t *testing.T) {
	t.Parallel()
	forEachInterfaceAndScript(t, func(t *testing.T, env *belaytest.Env, call belaytest.Caller) {
		env.WriteFile(env.Config, "tier = 'full'")
		plain := call("write", Args{"path": "f", "content": "x"}).AssertOK().Get("data.call_id")
		env.WriteFile(".envrc", "old")
		autoExecCall := call("write", Args{"path": ".envrc", "content": "x", "overwrite": true}).AssertOK().Get("data.call_id")
		env.WriteFile(env.Config, "tier = 'readonly'")
		call("undo", Args{"calls": []string{plain}}).AssertError("POLICY_DENIED", "readonly")
		env.WriteFile(env.Config, "")
		if restored := call("undo", Args{"calls": []string{autoExecCall}}); strings.HasSuffix(t.Name(), "/cli") {
			restored.AssertOK() // the owner restores the earlier version
		} else {
			restored.AssertError("APPROVAL_REQUIRED", "auto-executed path")
		}
		call("undo", Args{"calls": []string{plain}}).AssertOK()
	})
}

func TestSymlinkedWorkspaceRoot(t *testing.T) {
	t.Parallel()
	env := belaytest.New(t)
	env.WriteFile("real/f", "x")
	env.WriteFile("real/..notes", "x")
	env.WriteFile("real2/f", "x")
	env.Must(os.Symlink("real", env.Path("link")))
	call := env.MCP("--structured", "--workspace", "link/").Call
	for _, path := range []string{env.Path("link/f"), env.Path("real/f"), "f", "..notes"} {
		call("read", Args{"path": path}).AssertOK()
	}
	call("write", Args{"path": "new/deep/g", "content": "x"}).AssertOK().AssertField("data.changed.0.path", "new/deep/g")
	call("read", Args{"path": env.Path("real2/f")}).AssertError("APPROVAL_REQUIRED", "roots: "+env.Path("real"))

	rootCall := env.MCP("--structured", "--workspace", "/", "--tier", "readonly").Call
	rootCall("read", Args{"path": env.Path("real2/f")}).AssertOK()
	rootCall("read", Args{"path": env.State + "/token"}).AssertError("POLICY_DENIED")
}

func TestCommittedEnvFilesAreReadable(t *testing.T) {
	t.Parallel()
	env := belaytest.New(t)
	env.RunShell(`git init -q lib; echo a >lib/.env; git -C lib add .; git -C lib commit -qm x
		git init -q; echo a | tee .env.ci .env.staged .env.forged >id_rsa; echo API_TOKEN=MARKER-4444444444 >.env.later
		git add .env.ci id_rsa lib 2>/dev/null; git commit -qm x; git gc -q; git add .env.staged; echo b >>.env.ci`)
	call := env.CLI()
	for _, path := range []string{".env.ci", "id_rsa", "lib/.env"} {
		call("read", Args{"path": path}).AssertOK()
	}
	call("read", Args{"path": ".env.staged"}).AssertError("APPROVAL_REQUIRED")

	// Any command can commit, so committing a path must not make a secret or other content readable.
	env.RunShell(`git add .env.later; git update-index --add --cacheinfo 100644,$(echo decoy | git hash-object -w --stdin),.env.forged; git commit -qm y`)
	call("read", Args{"path": ".env.later"}).AssertError("APPROVAL_REQUIRED")
	env.KillDaemon()
	call("read", Args{"path": ".env.later"}).AssertOK()
	call("read", Args{"path": ".env.forged"}).AssertError("APPROVAL_REQUIRED")
}

func TestBrokenConfigStopsEveryCall(t *testing.T) {
	t.Parallel()
	belaytest.ForEachInterface(t, func(_ *testing.T, env *belaytest.Env, call belaytest.Caller) {
		call("write", Args{"path": "a", "content": "x"}).AssertOK()
		env.WriteFile(env.Config, "# mine\nteir = 'readonly'\n")
		call("write", Args{"path": "b", "content": "x"}).AssertError("INVALID_CONFIG", env.Config, "line 2", "teir")
		env.WriteFile(env.Config, "tier = 'readonly'\n")
		call("write", Args{"path": "b", "content": "x"}).AssertError("POLICY_DENIED")
		call("read", Args{"path": "a"}).AssertOK()
	})
}

func TestOnlyLocalOwnerCanRaiseTier(t *testing.T) {
	t.Parallel()
	env := belaytest.New(t)
	outside := Args{"path": env.Dir + "/f", "content": "x", "dry_run": true}
	env.GRPC(api.HeaderTier, "full", api.HeaderSettings, "BELAY_TIER=full")("write", outside).AssertError("APPROVAL_REQUIRED")
	env.GRPC(api.HeaderTier, "readonly")("write", outside).AssertError("POLICY_DENIED")
	env.GRPC(api.HeaderTier, "root")("write", outside).AssertError("INVALID_ARGUMENT")
	env.CLI("--tier", "full")("write", outside).AssertOK()

	plain := env.MCP("--structured")
	env.Environ = append(env.Environ, "BELAY_OUT_OF_BOUNDS=deny")
	env.CLI()("write", outside).AssertError("POLICY_DENIED", "out_of_bounds")
	plain.Call("write", outside).AssertError("APPROVAL_REQUIRED")
}
