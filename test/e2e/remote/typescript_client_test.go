//go:build tools

package remote_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"belay/internal/belaytest"
)

// packMu serializes npm pack, which builds in the checkout.
var packMu sync.Mutex

// packClient writes the client's tarball to env.Dir, and returns the node_modules with its peers.
func packClient(t *testing.T, env *belaytest.Env) string {
	packMu.Lock()
	defer packMu.Unlock()
	modules := belaytest.InstallNodeProject(t, "client/typescript")
	pack := exec.Command("npm", "pack", "--pack-destination", env.Dir)
	pack.Dir = filepath.Dir(modules)
	belaytest.AssertExit(t, env.Run(pack), 0)
	return modules
}

func TestAdaptersRunTheirFrameworks(t *testing.T) {
	t.Parallel()
	env := belaytest.New(t)
	env.Environ = append(env.Environ, "PATH="+filepath.Dir(env.Binary)+":"+os.Getenv("PATH"), "PEERS="+packClient(t, env), "SCRIPTS="+belaytest.RepoPath(t, "test/node/adapters"))
	env.WriteFile(env.Config, belaytest.AcceptPartialSandbox)
	env.RunShell(`cd ..; mkdir -p app/node_modules/belay-client; tar xzf belay-client-*.tgz -C app/node_modules/belay-client --strip-components 1
		ln -s "$PEERS"/* app/node_modules; cp "$SCRIPTS"/* app; echo 'export const model: any, anthropic: any;' >app/models.d.mts`)
	env.WriteFile("source.txt", "correct\n")
	env.WriteFile("test.sh", "echo \"result: $(cat new.txt) $(cat source.txt)\"; grep -q correct source.txt\n")
	before := env.Digest(".")

	adapters := []string{"ai-sdk", "openai-agents", "anthropic", "deepagents"}
	examples := belaytest.ExtractCodeBlocks(belaytest.ReadDoc(t, "adapters.md"), "ts")
	for i, name := range adapters {
		if lineCount := strings.Count(strings.TrimSpace(examples[i]), "\n") + 1; lineCount >= 15 {
			t.Errorf("the %s example has %d lines, expected fewer than 15", name, lineCount)
		}
		env.WriteFile(filepath.Join(env.Dir, "app", name+".mts"), examples[i])
	}
	env.RunShell("cd ../app; \"$PEERS\"/.bin/tsc --strict --skipLibCheck --target es2024 --module nodenext --types node " + strings.Join(adapters, ".mts ") + ".mts")
	for _, name := range adapters {
		if output := env.RunShell("ADAPTER=" + name + " node ../app/" + name + ".mjs"); !strings.Contains(output, "result: new correct") || !strings.Contains(output, "result: new broken") {
			t.Errorf("the model of %s did not see the tests pass and then fail:\n%s", name, output)
		}
		belaytest.AssertSameTree(t, before, env.Digest("."))
	}
	env.RunShell("node ../app/contract.mjs")
}

func TestPackedTypeScriptClient(t *testing.T) {
	t.Parallel()
	env, modules := belaytest.New(t), belaytest.NodeModules(t)
	packClient(t, env)

	checks, err := os.ReadFile(belaytest.RepoPath(t, "test/node/resend.mts"))
	env.Must(err)
	env.WriteFile("resend.mts", string(checks))
	env.WriteFile("example.mts", belaytest.ExtractCodeBlocks(belaytest.ReadDoc(t, "clients.md"), "ts")[0])
	env.WriteFile("package.json", "{}")
	env.WriteFile(env.Config, belaytest.AcceptPartialSandbox)
	env.RunShell("npm install --offline --no-audit --no-fund --no-update-notifier ../belay-client-*.tgz")
	belaytest.AssertExit(t, env.Run(env.Command(filepath.Join(modules, ".bin/tsc"), "--strict", "--target", "es2023", "--module", "nodenext",
		"--typeRoots", filepath.Join(modules, "@types"), "--types", "node", "example.mts", "resend.mts")), 0)

	env.Environ = append(env.Environ, "BELAY_SERVER=http://"+env.Server().Address, "BELAY_TOKEN="+env.Server().Token)
	belaytest.AssertExit(t, env.Run(env.Command("node", "example.mjs")), 0, "hello\nNOT_FOUND\n")
	belaytest.AssertExit(t, env.Run(env.Command("node", "resend.mjs")), 0)
}
