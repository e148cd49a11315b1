package desktop

import (
	"bytes"
	"os/exec"
)

// HasDisplay reports whether a window can be opened. macOS has no variable for that, so it returns true.
func (Desktop) HasDisplay() bool { return true }

func newBrowserProgram(page string) program { return program{args: []string{"open", page}} }

// newFileManagerProgram selects path in its parent even if it is a directory, because opening X.app would execute it.
func newFileManagerProgram(path string, _ bool) program {
	return program{args: []string{"open", "-R", path}}
}

func newNotificationProgram(title, body string) program {
	const script = `on run arguments
	display notification (item 2 of arguments) with title (item 1 of arguments)
end run`
	return program{args: []string{"osascript", "-e", script, title, body}}
}

func listDirectoryDialogs(title, start string) []program {
	const script = `on run arguments
	set startFolder to POSIX file (item 2 of arguments) as alias
	activate
	return POSIX path of (choose folder with prompt (item 1 of arguments) default location startFolder)
end run`
	return []program{{args: []string{"osascript", "-e", script, title, start}}}
}

// wasCanceled reports whether osascript failed with userCanceledErr (-128).
func wasCanceled(exit *exec.ExitError) bool { return bytes.Contains(exit.Stderr, []byte("(-128)")) }
