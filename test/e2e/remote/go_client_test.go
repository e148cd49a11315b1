//go:build tools

package remote_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"belay/internal/belaytest"
)

func TestGoClientExampleRunsInAnotherModule(t *testing.T) {
	t.Parallel()
	env := belaytest.New(t)
	root, err := belaytest.ModuleRoot()
	env.Must(err)
	module := filepath.Join(env.Dir, "example")
	env.WriteFile(filepath.Join(module, "main.go"), belaytest.ExtractCodeBlocks(belaytest.ReadDoc(t, "clients.md"), "go")[0])
	env.WriteFile(filepath.Join(module, "go.mod"), fmt.Sprintf("module example\n\ngo 1.27.0\n\nrequire belay v0.0.0\n\nreplace belay => %q\n", root))
	sums, err := os.ReadFile(filepath.Join(root, "go.sum"))
	env.Must(err)
	env.WriteFile(filepath.Join(module, "go.sum"), string(sums))
	belaytest.AssertExit(t, env.Run(exec.Command("go", "build", "-C", module, "-mod=mod", ".")), 0)

	env.WriteFile(env.Config, belaytest.AcceptPartialSandbox)
	belaytest.AddToPath(env)
	belaytest.AssertExit(t, env.Run(env.Command(filepath.Join(module, "example"), env.Workspace)), 0, "created greeting.txt\nNOT_FOUND\n")
}
