//go:build unix

package client

import (
	"os/exec"
	"syscall"
)

// detachProcess starts command in a new session, without the client's controlling terminal and its signals.
func detachProcess(command *exec.Cmd) { command.SysProcAttr = &syscall.SysProcAttr{Setsid: true} }

func getSystemPath() string { return "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin" }
