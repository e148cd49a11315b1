// Package desktop launches the system's browser, file manager and directory dialog on the owner's desktop.
//
// A path is passed as one argument or environment variable, never as part of a script, and no workspace file
// is ever opened as a document or executed.
package desktop

import (
	"bytes"
	"context"
	"errors"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"belay/api"
	"belay/internal/text"
)

// A Desktop is the environment variables, as NAME=value, that select a graphical session. They are appended to
// this process's environment, so the zero value is this process's desktop.
type Desktop []string

// FromEnvironment extracts the desktop variables from environment.
func FromEnvironment(environment []string) Desktop {
	names := []string{
		"DISPLAY", "XAUTHORITY", "WAYLAND_DISPLAY", "DBUS_SESSION_BUS_ADDRESS", "LANG",
		"XDG_RUNTIME_DIR", "XDG_CURRENT_DESKTOP", "XDG_SESSION_TYPE", "XDG_DATA_DIRS", "XDG_CONFIG_DIRS", "KDE_SESSION_VERSION",
	}
	return slices.DeleteFunc(slices.Clone(environment), func(pair string) bool {
		name, value, _ := strings.Cut(pair, "=")
		return value == "" || !slices.Contains(names, name)
	})
}

// Browse opens a page, given by its absolute path, in the browser.
func (d Desktop) Browse(page string) error { return d.launch(newBrowserProgram(page)) }

// Notify shows a desktop notification.
func (d Desktop) Notify(title, body string) error {
	return d.launch(newNotificationProgram(title, body))
}

// Reveal shows a real path in the file manager.
func (d Desktop) Reveal(path string, isDir bool) error {
	return d.launch(newFileManagerProgram(path, isDir))
}

// ChooseDirectory shows a directory dialog that starts at the absolute path start. It returns "" if the user
// cancels.
func (d Desktop) ChooseDirectory(ctx context.Context, title, start string) (string, error) {
	command, err := d.findCommand(ctx, listDirectoryDialogs(title, start)...)
	if err != nil {
		return "", err
	}
	command.WaitDelay = time.Second // a dialog may start services that inherit its pipes
	out, err := command.Output()
	exit, exited := errors.AsType[*exec.ExitError](err)
	switch {
	case ctx.Err() != nil:
		return "", context.Cause(ctx)
	case exited && wasCanceled(exit):
		return "", nil
	case exited:
		return "", newLaunchError(command, text.Truncate(bytes.TrimSpace(exit.Stderr), 500))
	case err != nil && !errors.Is(err, exec.ErrWaitDelay):
		return "", newLaunchError(command, err)
	}
	return strings.TrimSuffix(string(out), "\n"), nil
}

// A program is a command line and its extra environment variables.
type program struct {
	args, variables []string
	// ignoreExitCode is set if the exit code does not indicate success or failure.
	ignoreExitCode bool
}

// launch starts p and leaves it running. Some programs exit only when their window closes, so one that has not
// failed within a second counts as started.
func (d Desktop) launch(p program) error {
	command, err := d.findCommand(context.Background(), p)
	if err != nil {
		return err
	}
	if err := command.Start(); err != nil {
		return newLaunchError(command, err)
	}
	exited := make(chan error, 1)
	go func() { exited <- command.Wait() }()
	select {
	case err := <-exited:
		if err != nil && !p.ignoreExitCode {
			return newLaunchError(command, err)
		}
	case <-time.After(time.Second):
	}
	return nil
}

// findCommand returns a command for the first of programs that is installed.
func (d Desktop) findCommand(ctx context.Context, programs ...program) (*exec.Cmd, error) {
	environment := slices.Concat(os.Environ(), d)
	if !FromEnvironment(environment).HasDisplay() {
		return nil, api.Errorf(api.Unsupported, "there is no desktop: neither DISPLAY nor WAYLAND_DISPLAY is set").
			Next("Run `belay ui` in a desktop session, which registers that session with the daemon. ListAllowedParent lists directories without a desktop.")
	}
	var names []string
	for _, p := range programs {
		if command := exec.CommandContext(ctx, p.args[0], p.args[1:]...); command.Err == nil {
			command.Env = slices.Concat(environment, p.variables)
			hideConsole(command)
			return command, nil
		}
		names = append(names, p.args[0])
	}
	return nil, api.Errorf(api.Unsupported, "cannot find %s in PATH", strings.Join(names, " or ")).Next("Install it, then call again.")
}

func newLaunchError(command *exec.Cmd, cause any) error {
	return api.Errorf(api.Unsupported, "%s failed: %s", command.Args[0], cause).
		Next("If the desktop session has ended, run `belay ui` in the new one.")
}
