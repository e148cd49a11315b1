package client

import (
	"os"
	"os/exec"
	"syscall"

	"golang.org/x/sys/windows"
)

// detachProcess starts command without the client's console, so that it does not receive Ctrl-C.
func detachProcess(command *exec.Cmd) {
	command.SysProcAttr = &syscall.SysProcAttr{CreationFlags: windows.DETACHED_PROCESS | windows.CREATE_NEW_PROCESS_GROUP}
}

// getSystemPath returns the client's PATH, which Windows builds from the registry.
func getSystemPath() string { return os.Getenv("PATH") }
