package cli

import (
	"context"
	"os"
	"os/signal"

	"belay/api"
)

const hasPty = false

func notifyForwarded(signals chan<- os.Signal) { signal.Notify(signals, os.Interrupt) }

func isFatal(os.Signal) bool { return true }

// forwardSignal kills the job, because Windows has no signals to forward.
func (a *attachment) forwardSignal(ctx context.Context, _ os.Signal) {
	_ = a.controlJob(ctx, &api.ControlJobRequest{Action: "kill"})
}

func isInForeground(*os.File) bool { return true }

func raiseInterrupt() {}
