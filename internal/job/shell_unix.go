//go:build unix

package job

import (
	"errors"
	"os"
)

// prepareScript sets Argv and Files so that bash runs c.Script. release closes the script file.
func (c *Command) prepareScript(dir string) (release func(), err error) {
	script, err := createScriptFile(dir, c.Script)
	if err != nil {
		return nil, err
	}
	// Unlike -c, a script on a descriptor has no length limit, and stays out of the process list,
	// where a pgrep pattern in it would match itself.
	c.Argv, c.Files = []string{FindShell(), "/dev/fd/3"}, append(c.Files, script)
	if c.Prelude == "" {
		return func() { _ = script.Close() }, nil
	}
	prelude, err := createScriptFile(dir, c.Prelude)
	if err != nil {
		return nil, errors.Join(err, script.Close())
	}
	c.Argv, c.Files = []string{FindShell(), "-c", ". /dev/fd/4", "/dev/fd/3"}, append(c.Files, prelude)
	if c.PreludeOutput != nil {
		c.Files = append(c.Files, c.PreludeOutput)
	}
	return func() { closeAll(script, prelude) }, nil
}

// FindShell returns the program that runs commands. It prefers /bin/bash to a bash on PATH, which may
// include a workspace directory.
func FindShell() string {
	if _, err := os.Stat("/bin/bash"); err == nil {
		return "/bin/bash"
	}
	return "bash"
}
