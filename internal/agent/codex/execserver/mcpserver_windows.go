package execserver

import (
	"os"
	"os/exec"
)

func setProcessGroup(*exec.Cmd) {}

func killProcessGroup(leader *os.Process) {
	_ = leader.Kill() // fails only if the process has exited
}
