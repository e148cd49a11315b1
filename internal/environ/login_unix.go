//go:build unix

package environ

import (
	"os/exec"
	"syscall"
)

// startInNewSession detaches an interactive shell from the daemon's terminal, and
// makes cancellation kill its whole process group.
func startInNewSession(command *exec.Cmd) {
	command.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	command.Cancel = func() error { return syscall.Kill(-command.Process.Pid, syscall.SIGKILL) }
}
