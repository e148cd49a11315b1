//go:build unix

package cli_test

import (
	"strings"
	"testing"

	"belay/internal/belaytest"
)

func TestSandboxedCommandGetsNoLinkToTheConsole(t *testing.T) {
	t.Parallel()
	env := belaytest.New(t)
	env.WriteFile(env.Config, belaytest.AcceptPartialSandbox)
	result := env.CLI()("run", Args{"command": "BELAY_STATE_DIR=" + env.State + " " + env.Binary + " ui --no-browser"}).AssertOK()
	if result.Get("data.exit_code") != "1" || strings.Contains(result.JSON, "enter=") {
		t.Error(result.JSON)
	}
}
