//go:build !darwin && !windows

package desktop

import (
	"bytes"
	"html"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// HasDisplay reports whether d sets DISPLAY or WAYLAND_DISPLAY.
func (d Desktop) HasDisplay() bool {
	return slices.ContainsFunc(d, func(pair string) bool {
		return strings.HasPrefix(pair, "DISPLAY=") || strings.HasPrefix(pair, "WAYLAND_DISPLAY=")
	})
}

func newBrowserProgram(page string) program { return program{args: []string{"xdg-open", page}} }

// newFileManagerProgram opens only directories, because xdg-open would pass a file to its default application. The
// trailing slash guarantees that even if the directory is concurrently replaced with a file.
func newFileManagerProgram(path string, isDir bool) program {
	if !isDir {
		path = filepath.Dir(path)
	}
	return program{args: []string{"xdg-open", path + "/"}}
}

// newNotificationProgram escapes the body, because notification servers interpret it as markup.
func newNotificationProgram(title, body string) program {
	return program{args: []string{"notify-send", "--app-name=belay", "--", title, html.EscapeString(body)}}
}

func listDirectoryDialogs(title, start string) []program {
	return []program{
		{args: []string{"zenity", "--file-selection", "--directory", "--title=" + title, "--filename=" + start + "/"}},
		{args: []string{"kdialog", "--title", title, "--getexistingdirectory", start}},
	}
}

// wasCanceled also checks stderr, because GTK exits with 1 when it cannot open the display, too.
func wasCanceled(exit *exec.ExitError) bool {
	return exit.ExitCode() == 1 && !bytes.Contains(exit.Stderr, []byte("open display"))
}
