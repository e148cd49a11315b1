//go:build tools

package cli_test

import (
	"flag"
	"os/exec"
	"path/filepath"
	"testing"

	"belay/internal/belaytest"
)

var screenshots = flag.String("screenshots", "", "absolute `directory` for a screenshot of each console view")

func TestConsoleInABrowser(t *testing.T) {
	t.Parallel()
	for _, script := range []string{"console", "console-review", "console-control"} {
		t.Run(script, func(t *testing.T) {
			t.Parallel()
			env := belaytest.New(t)
			chromium, err := exec.LookPath("chromium")
			env.Must(err)
			env.WriteFile(env.Config, belaytest.AcceptPartialSandbox)
			node := env.Command("node", filepath.Join(belaytest.NodeModules(t), "..", script+".mjs"), env.Binary, chromium, env.Server().Address, *screenshots)
			node.Dir = env.Path("fetch")
			env.RunShell("git init -q fetch")
			belaytest.AssertExit(t, env.Run(node), 0)
		})
	}
}
