//go:build full

package history_test

import (
	"testing"

	"belay/internal/belaytest"
)

func TestCommandThatFilledTheDiskCanBeRecoveredFrom(t *testing.T) {
	for name, removal := range map[string][]string{
		"undo":    {"undo"},
		"command": {"run", "rm filler"},
		"batch":   {"call", "batch", `{"operations": [{"op": "remove", "path": "filler"}], "permanent": true}`},
	} {
		t.Run(name, func(t *testing.T) {
			base := t.TempDir()
			mountSmallDisk(t, base)
			env := belaytest.New(t, belaytest.WithBaseDir(base))
			env.WriteFile("notes", "work")
			belaytest.AssertExit(t, env.RunCLI("run", "true"), 0)
			env.WaitUntil("the reserve is allocated", func() bool { return belaytest.Exists(env.State + "/reserve-0") })
			env.RunCLI("run", "rm notes; head -c 20M /dev/urandom >filler")

			belaytest.AssertExit(t, env.RunCLI(removal...), 0)
			if belaytest.Exists(env.Path("filler")) || belaytest.Exists(env.Path("notes")) != (name == "undo") {
				t.Errorf("ls printed %s, expected no filler, and notes only after undo", env.RunShell("ls"))
			}
			belaytest.AssertExit(t, env.RunCLI("prune", "--all"), 0)
			belaytest.AssertExit(t, env.RunCLI("run", "head -c 2M /dev/urandom >next"), 0)
		})
	}
}
