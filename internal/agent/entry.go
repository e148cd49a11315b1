package agent

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"belay/internal/disk"
)

// An Entry builds the command lines with which a client invokes its entry points.
//
// A project's settings can change the environment of those processes. The command line therefore pins every
// variable that selects the daemon or its policy, and [ApplyPins] discards the inherited values.
type Entry struct {
	// Binary is the absolute path of belay.
	Binary string
	// Client is the [Client.Name].
	Client string
	// Flags are belay's global flags, such as --workspace and --tier.
	Flags []string
	// Pins are NAME=value pairs.
	Pins []string
	// StateDir is belay's state directory, which sandboxed commands cannot modify.
	StateDir string
	// DryRun makes WriteScript and WriteFile return the path without writing.
	DryRun bool
}

// isPinned reports whether an entry point takes the variable from its command line.
func isPinned(name string) bool {
	return strings.HasPrefix(name, "BELAY_") || slices.Contains([]string{"HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME"}, name)
}

// ListPins returns the pinned variables of this process.
func ListPins() []string {
	pins := slices.DeleteFunc(os.Environ(), func(pair string) bool {
		name, _, _ := strings.Cut(pair, "=")
		return !isPinned(name) || name == "BELAY_TOKEN" // command lines are visible to other users
	})
	slices.Sort(pins)
	return pins
}

// ApplyPins replaces the pinned variables of this process with pins, unless there are none.
func ApplyPins(pins []string) error {
	if len(pins) == 0 {
		return nil
	}
	var errs []error
	for _, pair := range os.Environ() {
		if name, _, _ := strings.Cut(pair, "="); isPinned(name) {
			errs = append(errs, os.Unsetenv(name))
		}
	}
	for _, pair := range pins {
		name, value, _ := strings.Cut(pair, "=")
		errs = append(errs, os.Setenv(name, value))
	}
	return errors.Join(errs...)
}

// Command returns the argv that invokes entryPoint. Arguments that follow it are passed to the entry point.
func (e Entry) Command(entryPoint string) []string {
	argv := slices.Concat([]string{e.Binary, "agent"}, e.Flags)
	for _, pin := range e.Pins {
		argv = append(argv, "--pin="+pin)
	}
	return append(argv, e.Client, entryPoint)
}

// WriteScript returns the path of an executable called name that invokes entryPoint with its own arguments, for
// a client setting that accepts only a path. The script is alone in its directory.
func (e Entry) WriteScript(name, entryPoint string) (string, error) {
	return e.WriteFile(name, []byte("#!/bin/sh\nexec "+QuoteCommand(e.Command(entryPoint))+" \"$@\"\n"))
}

// WriteFile stores content in the state directory as an executable file called name that only the user can read,
// and returns its path. The path depends only on name and content, so concurrent launches do not conflict.
func (e Entry) WriteFile(name string, content []byte) (string, error) {
	digest := sha256.Sum256(slices.Concat([]byte(name), []byte{0}, content))
	dir := filepath.Join(e.StateDir, "agents", fmt.Sprintf("%s-%x", e.Client, digest[:8]))
	if _, err := os.Lstat(filepath.Join(dir, name)); err == nil || e.DryRun {
		return filepath.Join(dir, name), nil
	}
	return filepath.Join(dir, name), WriteStateFile(dir, name, content)
}

// WriteStateFile atomically replaces the file name in dir, which it creates if necessary.
func WriteStateFile(dir, name string, content []byte) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	realDir, err := filepath.EvalSymlinks(dir)
	if err != nil {
		return err
	}
	return disk.WriteFile(filepath.Join(realDir, name), content, 0o700)
}

// QuoteCommand returns argv as a POSIX shell command.
func QuoteCommand(argv []string) string {
	words := make([]string, len(argv))
	for i, word := range argv {
		words[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
	}
	return strings.Join(words, " ")
}
