package desktop

import (
	"os"
	"os/exec"
	"strconv"
	"syscall"

	"golang.org/x/sys/windows"
)

const canceledCode = 2

// HasDisplay reports whether a window can be opened. Windows has no variable for that, so it returns true.
func (Desktop) HasDisplay() bool { return true }

func newBrowserProgram(page string) program {
	return program{args: []string{"rundll32", "url.dll,FileProtocolHandler", page}}
}

// newFileManagerProgram always passes /select, because Explorer executes a file that is its only argument.
func newFileManagerProgram(path string, _ bool) program {
	return program{args: []string{"explorer", "/select,", path}, ignoreExitCode: true}
}

func newNotificationProgram(title, body string) program {
	return program{args: []string{"msg", os.Getenv("USERNAME"), title + ": " + body}}
}

func listDirectoryDialogs(title, start string) []program {
	script := `Add-Type -AssemblyName System.Windows.Forms;` +
		`$dialog = New-Object Windows.Forms.FolderBrowserDialog -Property @{Description = $env:DIALOG_TITLE; SelectedPath = $env:DIALOG_START};` +
		`if ($dialog.ShowDialog() -ne 'OK') { exit ` + strconv.Itoa(canceledCode) + ` };` +
		`$path = [Text.Encoding]::UTF8.GetBytes($dialog.SelectedPath); [Console]::OpenStandardOutput().Write($path, 0, $path.Length)`
	return []program{{
		args:      []string{"powershell", "-NoProfile", "-STA", "-Command", script},
		variables: []string{"DIALOG_TITLE=" + title, "DIALOG_START=" + start},
	}}
}

func wasCanceled(exit *exec.ExitError) bool { return exit.ExitCode() == canceledCode }

// hideConsole prevents a console window, which a child of the detached daemon would otherwise open.
func hideConsole(command *exec.Cmd) {
	command.SysProcAttr = &syscall.SysProcAttr{CreationFlags: windows.CREATE_NO_WINDOW}
}
