package job

import (
	"os"
	"syscall"

	"belay/api"
)

// growPipe does nothing where a pipe has a fixed size.
func growPipe(*os.File) {}

func openTerminal() (master, slave *os.File, err error) { return nil, nil, newNoTerminalError() }

func resizeTerminal(*os.File, uint16, uint16) error { return newNoTerminalError() }

func newNoTerminalError() error {
	return api.Errorf(api.Unsupported, "commands have no terminal on Windows").Next("Call run without pty.")
}

// ParseSignal rejects every name: Windows has no signals.
func ParseSignal(string) (syscall.Signal, error) {
	return 0, api.Errorf(api.Unsupported, "Windows has no signals").Next("Call job with action=kill.")
}

// SignalName returns "": Windows has no signals.
func SignalName(syscall.Signal) string { return "" }
