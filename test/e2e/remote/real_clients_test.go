//go:build tools

package remote_test

import (
	"bufio"
	"encoding/json"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"belay/internal/belaytest"
	"belay/internal/schema"
)

func newTypeScriptCaller(t *testing.T, env *belaytest.Env) belaytest.Caller {
	node := env.Command("node", filepath.Join(belaytest.NodeModules(t), "../mcp-client.mjs"), env.Binary)
	node.Stderr = os.Stderr
	requests, _ := node.StdinPipe()
	responses, _ := node.StdoutPipe()
	env.Must(node.Start())
	t.Cleanup(func() { requests.Close(); _ = node.Wait() })
	lines := bufio.NewReader(responses)
	return func(tool string, args Args) belaytest.Outcome {
		env.Must(json.NewEncoder(requests).Encode(Args{"name": tool, "arguments": args}))
		line, err := lines.ReadBytes('\n')
		env.Must(err)
		return env.ParseOutcome(line)
	}
}

// newGrpcurlCaller returns a Caller that runs grpcurl, which loads the schema by gRPC reflection.
func newGrpcurlCaller(t *testing.T, env *belaytest.Env) belaytest.Caller {
	return func(tool string, args Args) belaytest.Outcome {
		picked, err := schema.SelectOperations(schema.ListTools(), tool)
		env.Must(err)
		data, _ := json.Marshal(args)
		result := env.Run(env.Command("grpcurl", "-plaintext", "-H", "authorization: Bearer "+env.Server().Token,
			"-H", "belay-workspace: "+url.PathEscape(env.Workspace), "-d", string(data), env.Server().Address, picked[0].Spec.Procedure[1:]))
		response := picked[0].NewResponse()
		if result.ExitCode != 0 || schema.Decode([]byte(result.Stdout), response) != nil {
			t.Fatalf("grpcurl = %+v, expected exit code 0 and a decodable response", result)
		}
		return env.ParseOutcome(schema.Outcome{Reply: response}.JSON())
	}
}

func TestExternalClientsEditRunAndUndo(t *testing.T) {
	t.Parallel()
	for name, open := range map[string]func(*testing.T, *belaytest.Env) belaytest.Caller{
		"TypeScript MCP client": newTypeScriptCaller,
		"grpcurl":               newGrpcurlCaller,
		"CLI":                   func(_ *testing.T, env *belaytest.Env) belaytest.Caller { return env.CLI() },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			env := belaytest.New(t)
			copyGoSource(env, "text")
			before, call := env.Digest("."), open(t, env)
			// text/scanner is the only package here that imports no internal standard library package.
			test := Args{"command": shareGoCache(env) + "go test -vet=off ./scanner/scanner.go ./scanner/scanner_test.go"}

			found := call("grep", Args{"pattern": "func lower(", "literal": true}).AssertField("data.total_matches", "1")
			call("edit", Args{"path": found.Get("data.matches.0.path"), "old_string": "('a' - 'A') | ch", "new_string": "ch"}).AssertOK()
			if failed := call("run", test).AssertOK().AssertField("data.exit_code", "1"); !strings.Contains(failed.Get("data.stdout"), "--- FAIL") {
				t.Errorf("go test did not fail after the edit: %s", failed.JSON)
			}
			call("undo", Args{}).AssertOK()
			call("run", test).AssertOK().AssertField("data.exit_code", "0")
			if diff := cmp.Diff(before, env.Digest(".")); diff != "" {
				t.Error(diff)
			}
		})
	}
}

// shareGoCache allows writes to the host's GOCACHE and returns a command prefix that selects it,
// which avoids rebuilding the standard library.
func shareGoCache(env *belaytest.Env) string {
	cache := getGoEnv(env, "GOCACHE")
	env.WriteFile(env.Config, fmt.Sprintf("[allow]\nwrite = [%q]\n", cache))
	return fmt.Sprintf("GOCACHE=%q ", cache)
}

func TestDeclarationsAndExamplesPassStrictTypeScript(t *testing.T) {
	t.Parallel()
	env := belaytest.New(t)
	source := env.CLI()("load_sdk", Args{"tools": schema.ListNames(schema.ListScriptable(nil))}).AssertOK().Get("data.declarations")
	for i, example := range belaytest.ExtractCodeBlocks(belaytest.ReadDoc(t, "code-mode.md"), "ts") {
		source += fmt.Sprintf("async function example%d() {\n%s}\n", i, example)
	}
	env.WriteFile("good.ts", source+"// @ts-expect-error\ntools.read({ pth: 'a' });\n")
	tsc := filepath.Join(belaytest.NodeModules(t), ".bin/tsc")
	if result := env.Run(env.Command(tsc, "--strict", "--noEmit", "--target", "es2023", "good.ts")); result.ExitCode != 0 {
		t.Error(result.Stdout, result.Stderr)
	}
}

func TestCodeModeExamplesRun(t *testing.T) {
	t.Parallel()
	env := belaytest.New(t)
	copyGoSource(env, "text/template")
	// Outside GOROOT the package needs a copy of internal/fmtsort. link_test.go imports another
	// internal package, so it is removed.
	env.Must(os.CopyFS(env.Path("fmtsort"), os.DirFS(filepath.Join(getGoEnv(env, "GOROOT"), "src/internal/fmtsort"))))
	env.RunShell(`rm link_test.go; sed -i 's|"internal/fmtsort"|"copy/fmtsort"|' *.go`)
	examples, server := belaytest.ExtractCodeBlocks(belaytest.ReadDoc(t, "code-mode.md"), "ts"), env.MCP("--code", "--structured")

	server.Call("run_code", belaytest.ScriptArgs(examples[1])).AssertOK().AssertField("data.value.0.path", "exec_test.go")
	server.Call("run_code", belaytest.ScriptArgs(examples[2])).AssertOK().AssertField("data.failed_calls", "0").AssertField("data.value.3", "")
	rename := strings.Replace(examples[0], `"go test ."`, fmt.Sprintf("%q", shareGoCache(env)+"go test ."), 1)
	text := server.CallText("run_code", Args{"code": rename, "atomic": true})
	if !strings.HasPrefix(text, "ok ") || len(text) >= 2000 || !strings.Contains(env.ReadFile("exec.go"), "walkLoop") {
		t.Errorf("run_code returned %d bytes: %s; expected ok in under 2000 bytes, and walkLoop in exec.go", len(text), text)
	}
	t.Logf("the rename and its tests returned %d bytes", len(text))
}

func getGoEnv(env *belaytest.Env, name string) string {
	value, err := exec.Command("go", "env", name).Output()
	env.Must(err)
	return strings.TrimSpace(string(value))
}

// copyGoSource copies GOROOT/src/dir into the workspace as a module.
func copyGoSource(env *belaytest.Env, dir string) {
	env.Must(os.CopyFS(env.Workspace, os.DirFS(filepath.Join(getGoEnv(env, "GOROOT"), "src", dir))))
	env.WriteFile("go.mod", "module copy\n\ngo 1.27\n")
}
