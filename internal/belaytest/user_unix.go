//go:build unix

package belaytest

import (
	"os/exec"
	"syscall"
)

const (
	nobodyID  = 65534
	exeSuffix = ""
)

func runAsNobody(command *exec.Cmd) {
	command.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobodyID, Gid: nobodyID}}
}

func getSystemEnviron(string) []string { return []string{"SHELL=/bin/sh"} }
