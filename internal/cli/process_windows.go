package cli

import (
	"errors"
	"os"
	"runtime/debug"
	"syscall"
)

// readUmask returns the conventional default, for daemons on other systems. Windows has no umask.
func readUmask() int { return 0o022 }

// resetInheritedState is a no-op: on Windows, a child inherits only the handles that Go lists explicitly.
func resetInheritedState() {}

// notifyReady closes the pipe that the starting client waits on, and sends crash output to log.
func notifyReady(log *os.File) error {
	return errors.Join(debug.SetCrashOutput(log, debug.CrashOptions{}), os.Stdout.Close())
}

// openPollableStdin returns os.Stdin, because anonymous pipes cannot be polled on Windows.
func openPollableStdin() *os.File { return os.Stdin }

// newDetachedAttributes prevents Windows from allocating a console for a child of a process without one.
func newDetachedAttributes() *syscall.SysProcAttr {
	const detachedProcess = 0x00000008 // DETACHED_PROCESS
	return &syscall.SysProcAttr{CreationFlags: detachedProcess}
}
