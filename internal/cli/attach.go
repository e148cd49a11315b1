package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"golang.org/x/term"
	"google.golang.org/protobuf/proto"

	"belay/api"
	"belay/client"
	"belay/internal/text"
)

// An attachment connects a command in the daemon to this process's standard streams, terminal and signals.
type attachment struct {
	daemon  *client.Client
	request *api.RunCommandRequest
	jobID   string
	// started is closed once jobID is set.
	started chan struct{}
	// savedTerminal is the terminal state before raw mode, or nil if raw mode was not entered.
	savedTerminal *term.State
}

// runAttached runs request with this process's standard streams, terminal and signals. The signals stay subscribed
// after it returns, so the process should then exit.
func runAttached(ctx context.Context, daemon *client.Client, request *api.RunCommandRequest) (*api.JobReport, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	a := &attachment{daemon: daemon, request: request, started: make(chan struct{})}
	a.mirrorStreams()
	// Each subscription is a round trip to another thread, so they overlap the daemon's preparation. An earlier
	// signal kills this process, and the daemon then stops the command.
	signals, subscribed := make(chan os.Signal, 8), make(chan struct{})
	go func() {
		notifyForwarded(signals)
		close(subscribed)
		initializeReportDecoder()
		a.forwardSignals(ctx, signals, cancel)
	}()
	defer a.restoreTerminal()

	stream, err := daemon.StreamCommand(ctx, &api.StreamCommandRequest{Run: request, CallId: request.GetCallId()})
	if err != nil {
		return nil, err
	}
	defer stream.Close()
	var report *api.JobReport
	for {
		message, err := stream.Receive()
		<-subscribed
		switch {
		case errors.Is(err, io.EOF) && report != nil: // the audit record is written only at EOF
			return report, nil
		case err != nil:
			return nil, a.wrapStreamError(err)
		case message.Report != nil:
			report = message.GetReport()
		case message.GetJobId() != "":
			a.startInput(ctx, message.GetJobId())
		default:
			if err := writeOutput(message); err != nil {
				return nil, err
			}
		}
	}
}

// initializeReportDecoder makes package proto build its tables for the last message, instead of after the command
// has exited.
func initializeReportDecoder() {
	proto.Size(&api.StreamCommandResponse{Report: &api.JobReport{Sandbox: new(api.Confinement)}})
}

// mirrorStreams configures the request so that each stream is a terminal, pipe or null device as it is here.
func (a *attachment) mirrorStreams() {
	request := a.request
	if request.GetStdin() == "" {
		info, err := os.Stdin.Stat()
		null, _ := os.Stat(os.DevNull)
		request.OpenStdin = err == nil && !os.SameFile(info, null)
	}
	request.MergeStderr = request.GetMergeStderr() || isSameFile(os.Stdout, os.Stderr)
	if columns, rows, err := term.GetSize(int(os.Stdout.Fd())); err == nil && hasPty {
		request.Terminal = &api.Terminal{
			Rows: int32(rows), Columns: int32(columns),
			PipeStdin: !isTerminal(os.Stdin), PipeStderr: !request.GetMergeStderr(),
		}
	}
}

// startInput records jobID and starts forwarding standard input to that job.
func (a *attachment) startInput(ctx context.Context, jobID string) {
	a.jobID = jobID
	close(a.started)
	// Reading a terminal from the background raises SIGTTIN, even if the command never reads its input.
	if !a.request.GetOpenStdin() || isTerminal(os.Stdin) && !isInForeground(os.Stdin) {
		return
	}
	if terminal := a.request.GetTerminal(); terminal != nil && !terminal.GetPipeStdin() {
		a.savedTerminal, _ = term.MakeRaw(int(os.Stdin.Fd())) // the command's pty does echo and line editing
	}
	go a.forwardInput(ctx)
}

func (a *attachment) restoreTerminal() {
	if a.savedTerminal != nil {
		_ = term.Restore(int(os.Stdin.Fd()), a.savedTerminal) // fails only if the terminal was closed
	}
}

func (a *attachment) forwardInput(ctx context.Context) {
	buffer := make([]byte, 1<<20)
	for {
		n, err := os.Stdin.Read(buffer)
		if a.controlJob(ctx, &api.ControlJobRequest{Action: "input", Data: buffer[:n], Eof: err != nil}) != nil || err != nil {
			return // a command may stop reading before its input ends
		}
	}
}

func (a *attachment) forwardSignals(ctx context.Context, signals <-chan os.Signal, cancel func()) {
	for {
		select {
		case <-ctx.Done():
			return
		case received := <-signals:
			select {
			case <-a.started:
				a.forwardSignal(ctx, received)
			default:
				if isFatal(received) {
					cancel()
				}
			}
		}
	}
}

func (a *attachment) controlJob(ctx context.Context, request *api.ControlJobRequest) error {
	request.JobId, request.Quiet = a.jobID, true
	_, err := a.daemon.ControlJob(ctx, request)
	return err
}

// wrapStreamError converts err to an *api.Error. Once the job has started, EffectNone becomes EffectUnknown.
func (a *attachment) wrapStreamError(err error) error {
	failure := api.AsError(err)
	if a.jobID == "" || failure.GetEffect() != api.EffectNone {
		return failure
	}
	return failure.WithEffect(api.EffectUnknown).Next("Run `belay show %s` to see what the command changed.", a.jobID)
}

func writeOutput(message *api.StreamCommandResponse) (err error) {
	switch message.GetStream() {
	case "stdout":
		_, err = os.Stdout.Write(message.GetData())
	case "stderr":
		_, err = os.Stderr.Write(message.GetData())
	default:
		if isTerminal(os.Stderr) && message.GetProgress() != "" {
			fmt.Fprintf(os.Stderr, "belay: %s\n", text.Escape(message.GetProgress()))
		}
	}
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return api.AsError(pathErr).WithEffect(api.EffectPartial)
	}
	return err
}
