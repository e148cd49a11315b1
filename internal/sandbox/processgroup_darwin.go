package sandbox

import (
	"os"
	"syscall"
	"time"
)

// A processGroup is the ID of a process group: the command and those descendants that have not left the group.
type processGroup int

func startProcessGroup(program string, c *Command, files []*os.File) (*os.Process, processGroup, error) {
	attributes := &syscall.SysProcAttr{Setsid: true, Setctty: c.Terminal, Ctty: 1}
	process, err := os.StartProcess(program, c.Argv, &os.ProcAttr{Dir: c.Dir, Env: c.Env, Files: files, Sys: attributes})
	if err != nil {
		return nil, 0, err
	}
	return process, processGroup(process.Pid), nil
}

func (g processGroup) signal(sig syscall.Signal) { _ = syscall.Kill(-int(g), sig) } // the group may already be empty

// wait polls until the group is empty, for which the kernel has no event.
func (g processGroup) wait() {
	for syscall.Kill(-int(g), 0) == nil {
		time.Sleep(groupPollInterval)
	}
}

func (processGroup) close() {}
