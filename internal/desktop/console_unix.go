//go:build !windows

package desktop

import "os/exec"

// hideConsole does nothing, since only Windows opens a window for a program's console.
func hideConsole(*exec.Cmd) {}
