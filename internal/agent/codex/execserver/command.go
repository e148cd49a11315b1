package execserver

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"belay/api"
	"belay/internal/agent"
	"belay/internal/render"
	"belay/internal/schema"
)

const (
	// exitNotRun is the exit code if belay itself fails, as for `belay run`.
	exitNotRun = 125
	// exitKilled is a shell's exit code for SIGKILL.
	exitKilled = 128 + 9
)

// A command is a process that the daemon runs in the sandbox.
type command struct {
	session *agent.Session
	request *api.RunCommandRequest
	// started is closed when jobID is set, or when the command has failed to start.
	started chan struct{}
	jobID   string
}

func newCommand(ctx context.Context, params *startParams, options Options, shell *shell) (process, error) {
	if params.EnforceManagedNetwork {
		return nil, newInvalidRequest("belay cannot enforce Codex's network proxy; disable it, and grant hosts with `belay allow --host`")
	}
	session, err := options.Sessions.open(ctx, params.Env["CODEX_SESSION_ID"], string(params.Cwd), params.Sandbox)
	if err != nil {
		return nil, err
	}
	env := buildEnvironment(options.Env, params)
	env["PATH"] = strings.Join(slices.Concat([]string{env["PATH"]}, options.ToolDirs), string(os.PathListSeparator))
	spec := agent.Command{Text: agent.QuoteCommand(params.Argv), Argv: params.Argv, Dir: string(params.Cwd)}
	if argv := params.Argv; len(argv) == 3 && (argv[1] == "-c" || argv[1] == "-lc") {
		spec.Text = argv[2]
		// Codex's own executor restores its shell snapshot in login shells only.
		if argv[0] == shell.path && argv[1] == "-lc" {
			spec.Argv, spec.Readable = shell.wrapLoginScript(argv[2], env["PATH"])
		}
	}
	spec.Readable = slices.Concat(spec.Readable, options.ToolDirs, options.Readable)
	request, err := spec.NewRequest()
	if err != nil {
		return nil, err
	}
	request.Pty, request.OpenStdin = params.TTY, params.TTY || params.PipeStdin
	for _, pair := range env.Pairs() {
		request.Environment = append(request.Environment, []byte(pair))
	}
	return &command{session: session, request: request, started: make(chan struct{})}, nil
}

func (c *command) wait(ctx context.Context, log *outputLog) int {
	// A cancelled write closes a WebSocket, so the output does not use the context that kills the process.
	outputCtx := context.WithoutCancel(ctx)
	writers := map[string]io.Writer{"stdout": log.newWriter(outputCtx, "stdout"), "stderr": log.newWriter(outputCtx, "stderr")}
	if c.request.GetPty() {
		terminal := log.newWriter(outputCtx, "pty")
		writers = map[string]io.Writer{"stdout": terminal, "stderr": terminal}
	}
	defer c.session.AnnounceApprovalsTo(ctx, writers["stderr"])()
	report, err := c.stream(ctx, writers)
	if c.jobID == "" {
		close(c.started)
	}
	switch {
	case ctx.Err() != nil:
		return exitKilled
	case err != nil:
		fmt.Fprintln(writers["stderr"], agent.DescribeError(err))
		return exitNotRun
	}
	fmt.Fprint(writers["stderr"], render.Outcome(render.Style{CLI: true}, c.request, schema.NewOutcome(report, nil)).Notes.String())
	return int(report.GetExitCode())
}

// stream runs the command, and copies each of its streams to the writer of that name.
func (c *command) stream(ctx context.Context, writers map[string]io.Writer) (report *api.JobReport, err error) {
	stream, err := c.session.Daemon.StreamCommand(ctx, &api.StreamCommandRequest{Run: c.request})
	if err != nil {
		return nil, err
	}
	defer stream.Close()
	for {
		message, err := stream.Receive()
		switch {
		case errors.Is(err, io.EOF) && report != nil:
			return report, nil
		case err != nil:
			return nil, err
		case message.GetJobId() != "" && c.jobID == "":
			c.jobID = message.GetJobId()
			close(c.started)
		case writers[message.GetStream()] != nil:
			_, _ = writers[message.GetStream()].Write(message.GetData()) // a streamWriter does not fail
		}
		report = cmp.Or(message.GetReport(), report)
	}
}

func (c *command) writeInput(ctx context.Context, data []byte) error {
	return c.controlJob(ctx, &api.ControlJobRequest{Action: "input", Data: data})
}

func (c *command) interrupt(ctx context.Context) error {
	return c.controlJob(ctx, &api.ControlJobRequest{Action: "signal", Signal: "INT"})
}

func (c *command) controlJob(ctx context.Context, request *api.ControlJobRequest) error {
	<-c.started
	request.JobId, request.Quiet = c.jobID, true
	_, err := c.session.Daemon.ControlJob(ctx, request)
	return err
}
