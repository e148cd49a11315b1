//go:build unix

package execserver

import (
	"os"
	"os/exec"
	"syscall"
)

// setProcessGroup isolates child from the terminal's signals, and lets killProcessGroup stop its descendants.
func setProcessGroup(child *exec.Cmd) { child.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} }

func killProcessGroup(leader *os.Process) {
	_ = syscall.Kill(-leader.Pid, syscall.SIGKILL) // fails only if the group is empty
}
