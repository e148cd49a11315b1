package execserver

import (
	"bytes"
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"time"

	"belay/internal/agent"
)

const (
	snapshotTimeout = 10 * time.Second
	// snapshotMarker separates the output of the user's startup files from the snapshot.
	snapshotMarker = "# belay shell snapshot\n"
)

// snapshotScripts print the functions and aliases of an interactive shell, as Codex's own executor does.
var snapshotScripts = map[string]string{
	"bash": `[ -r ~/.bashrc ] && . ~/.bashrc; printf '` + snapshotMarker + `'; shopt -p extglob expand_aliases; declare -f; alias -p`,
	"zsh":  `[[ -r ${ZDOTDIR:-~}/.zshrc ]] && . ${ZDOTDIR:-~}/.zshrc; printf '` + snapshotMarker + `'; functions; alias -L`,
}

// A shell is the user's shell, which Codex runs unless the model names another.
type shell struct {
	name, path string
	// getSnapshot returns the path of a script that defines the user's functions and aliases, or "".
	getSnapshot func() string
}

// newShell returns $SHELL, or bash if Codex has no support for that.
func newShell(ctx context.Context, options Options) *shell {
	s := &shell{name: filepath.Base(options.Env["SHELL"]), path: options.Env["SHELL"]}
	if _, err := exec.LookPath(s.path); err != nil || snapshotScripts[s.name] == "" {
		s.name, s.path = "bash", "/bin/bash"
		if found, err := exec.LookPath("bash"); err == nil {
			s.path = found
		}
	}
	s.getSnapshot = sync.OnceValue(func() string { return s.captureSnapshot(ctx, options) })
	return s
}

// captureSnapshot runs the user's startup files on the host, in the home directory. Commands run without a
// snapshot if that fails.
func (s *shell) captureSnapshot(ctx context.Context, options Options) string {
	ctx, cancel := context.WithTimeout(ctx, snapshotTimeout)
	defer cancel()
	child := exec.CommandContext(ctx, s.path, "-lc", snapshotScripts[s.name])
	child.Dir, child.Env, child.WaitDelay = options.Home, options.Env.Pairs(), time.Second
	setProcessGroup(child)
	output, _ := child.Output() // the marker shows whether the script got that far
	_, snapshot, found := bytes.Cut(output, []byte(snapshotMarker))
	dir := filepath.Join(options.CodexHome, "shell_snapshots")
	if !found || ctx.Err() != nil || os.MkdirAll(dir, 0o700) != nil {
		return ""
	}
	file, err := os.CreateTemp(dir, "belay-*.sh")
	if err != nil {
		return ""
	}
	defer file.Close()
	if _, err := file.Write(snapshot); err != nil {
		_ = os.Remove(file.Name())
		return ""
	}
	return file.Name()
}

// wrapLoginScript returns the argv that runs script with the snapshot, and the files that this reads. It puts
// searchPath first in PATH, which /etc/profile resets.
func (s *shell) wrapLoginScript(script, searchPath string) (argv, readable []string) {
	prelude := "export PATH=" + agent.QuoteCommand([]string{searchPath}) + `:"$PATH"; `
	if snapshot := s.getSnapshot(); snapshot != "" {
		prelude += ". " + agent.QuoteCommand([]string{snapshot}) + " >/dev/null 2>&1; "
		readable = []string{snapshot}
	}
	return []string{s.path, "-lc", prelude + "eval " + agent.QuoteCommand([]string{script})}, readable
}

func (s *shell) deleteSnapshot() {
	if snapshot := s.getSnapshot(); snapshot != "" {
		_ = os.Remove(snapshot) // a leftover file is harmless
	}
}
