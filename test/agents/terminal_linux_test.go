//go:build full

package agents_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// A terminal is a program in a private tmux server.
type terminal struct {
	f      *fixture
	socket string
}

// startTerminal runs argv in a terminal that is closed when the test ends.
func (f *fixture) startTerminal(argv ...string) terminal {
	term := terminal{f, filepath.Join(f.Dir, "tmux")}
	term.runTmux(slices.Concat([]string{"new-session", "-d", "-x", "200", "-y", "60"}, argv)...)
	pid := strings.TrimSpace(term.runTmux("display-message", "-p", "#{pane_pid}"))
	f.t.Cleanup(func() {
		f.Run(f.Command("tmux", "-S", term.socket, "kill-server"))
		// A hook that runs at exit would restart the daemon after the fixture has stopped it.
		f.WaitUntil("the program to exit", func() bool {
			commandLine, _ := os.ReadFile("/proc/" + pid + "/cmdline") // empty for a zombie
			return len(commandLine) == 0
		})
	})
	return term
}

func (term terminal) runTmux(args ...string) string {
	term.f.t.Helper()
	result := term.f.Run(term.f.Command("tmux", slices.Concat([]string{"-u", "-S", term.socket}, args)...))
	if result.ExitCode != 0 {
		term.f.t.Fatalf("tmux %s failed: %s", args[0], result.Stderr)
	}
	return result.Stdout
}

// waitForText returns the screen once it contains text.
func (term terminal) waitForText(text string) string {
	term.f.t.Helper()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(100 * time.Millisecond) {
		screen := term.runTmux("capture-pane", "-p", "-J")
		if strings.Contains(screen, text) {
			return screen
		}
		if time.Now().After(deadline) {
			term.f.t.Fatalf("timed out waiting for %q on the screen:\n%s", text, strings.TrimSpace(screen))
		}
	}
}

// pressKeys sends keys by their tmux names, such as Enter.
func (term terminal) pressKeys(keys ...string) {
	term.f.t.Helper()
	term.runTmux(append([]string{"send-keys"}, keys...)...)
}

// pressUntil presses key until done returns true. A dialog ignores keys for a moment after it appears.
func (term terminal) pressUntil(key string, done func() bool) {
	term.f.t.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(500 * time.Millisecond) {
		if time.Now().After(deadline) {
			term.f.t.Fatalf("timed out pressing %s on the screen:\n%s", key, strings.TrimSpace(term.runTmux("capture-pane", "-p", "-J")))
		}
		term.pressKeys(key)
	}
}

// submitLine types line, and presses Enter once it is on the screen.
func (term terminal) submitLine(line string) {
	term.f.t.Helper()
	term.runTmux("send-keys", "-l", line)
	term.waitForText(line)
	term.pressKeys("Enter")
}
