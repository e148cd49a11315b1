//go:build unix

package cli

import (
	"context"
	"os"
	"os/signal"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
	"golang.org/x/term"

	"belay/api"
)

const hasPty = true

// notifyForwarded subscribes to the signals to forward, except those that nohup or a shell set to SIG_IGN.
func notifyForwarded(signals chan<- os.Signal) {
	for _, s := range []os.Signal{unix.SIGINT, unix.SIGTERM, unix.SIGHUP, unix.SIGQUIT, unix.SIGUSR1, unix.SIGUSR2, unix.SIGTSTP, unix.SIGCONT, unix.SIGWINCH} {
		if !signal.Ignored(s) {
			signal.Notify(signals, s)
		}
	}
}

func isFatal(s os.Signal) bool { return s != unix.SIGTSTP && s != unix.SIGCONT && s != unix.SIGWINCH }

// forwardSignal sends s to the job. Errors are ignored: they mean that the job has exited, which the stream
// reports.
func (a *attachment) forwardSignal(ctx context.Context, s os.Signal) {
	switch s {
	case unix.SIGWINCH:
		if columns, rows, err := term.GetSize(int(os.Stdout.Fd())); err == nil {
			_ = a.controlJob(ctx, &api.ControlJobRequest{Action: "resize", Rows: int32(rows), Columns: int32(columns)})
		}
	case unix.SIGTSTP: // the kernel discards SIGTSTP for an orphaned process group
		_ = a.controlJob(ctx, &api.ControlJobRequest{Action: "signal", Signal: "STOP"})
		_ = unix.Kill(os.Getpid(), unix.SIGSTOP)
	default:
		_ = a.controlJob(ctx, &api.ControlJobRequest{Action: "signal", Signal: unix.SignalName(s.(syscall.Signal))})
	}
}

// isInForeground reports whether this process may read terminal. Job control applies only to the controlling
// terminal.
func isInForeground(terminal *os.File) bool {
	foreground, err := unix.IoctlGetInt(int(terminal.Fd()), unix.TIOCGPGRP)
	processGroup, _ := unix.Getpgid(0)
	return err != nil || foreground == processGroup
}

// raiseInterrupt terminates this process with SIGINT. It returns only if SIGINT is ignored.
func raiseInterrupt() {
	if signal.Ignored(os.Interrupt) {
		return
	}
	signal.Reset(os.Interrupt)
	if unix.Kill(os.Getpid(), unix.SIGINT) == nil {
		time.Sleep(time.Second) // the signal may be delivered to another thread
	}
}
