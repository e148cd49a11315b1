package job

import (
	"crypto/rand"
	"os"
	"os/exec"
	"path/filepath"
)

// The prefix and suffix of a PowerShell script. Without a byte order mark it is read in the ANSI
// code page, and without an exit it succeeds even if its last program failed.
const (
	powerShellHead = "\ufeff"
	powerShellTail = "\nif (-not $?) { if ($LASTEXITCODE) { exit $LASTEXITCODE }; exit 1 }\n"
)

// prepareScript sets Argv so that Shell runs c.Script. release removes the script file. A file is
// used because each shell splits a command line differently.
func (c *Command) prepareScript(dir string) (release func(), err error) {
	shell, path, text := FindShell(), filepath.Join(dir, "job-"+rand.Text()), c.Script
	if filepath.Base(shell) == "bash.exe" {
		c.Argv = []string{shell, filepath.ToSlash(path)}
	} else {
		path, text = path+".ps1", powerShellHead+text+powerShellTail
		c.Argv = []string{shell, "-NoProfile", "-NonInteractive", "-ExecutionPolicy", "Bypass", "-File", path}
	}
	return func() { _ = os.Remove(path) }, os.WriteFile(path, []byte(text), 0o600)
}

// FindShell returns the program that runs commands: Git Bash, or else PowerShell. It checks only the
// default install paths, because the bash on PATH is often WSL's, and PATH may include a workspace
// directory.
func FindShell() string {
	for _, location := range [...]struct{ variable, rest string }{
		{"ProgramFiles", `Git\bin\bash.exe`},
		{"LOCALAPPDATA", `Programs\Git\bin\bash.exe`},
		{"ProgramFiles", `PowerShell\7\pwsh.exe`},
	} {
		if path := filepath.Join(os.Getenv(location.variable), location.rest); filepath.IsAbs(path) {
			if _, err := exec.LookPath(path); err == nil {
				return path
			}
		}
	}
	return filepath.Join(os.Getenv("SystemRoot"), `System32\WindowsPowerShell\v1.0\powershell.exe`)
}
