package agent

import (
	"context"
	"fmt"
	"io"
	"os"
	"time"

	"belay/api"
	"belay/client"
	"belay/internal/desktop"
	"belay/internal/render"
	"belay/internal/text"
	"belay/internal/workspace"
)

// announceDelay avoids a WatchApprovals call for the calls that finish quickly.
const announceDelay = 500 * time.Millisecond

// A Session is the belay session of one conversation. It is safe for concurrent use.
type Session struct {
	// Name is the session's name in history and the audit log.
	Name   string
	Daemon *client.Client

	runtime  *Runtime
	attended bool
}

// A Command is a command of the client's shell tool.
type Command struct {
	// Text is the command as the model wrote it. History, the audit log and approval requests show it.
	Text string
	// Argv is what runs: the shell, with Text in the client's wrapper script.
	Argv []string
	// Dir is the working directory; this process's by default.
	Dir string
	// Readable lists the client's files and directories that the command must read, and Writable the
	// directories that it must write. Changes in Writable are not recorded.
	Readable, Writable []string
	// ResultFile sets $BELAY_RESULT_FILE to a path that the command can write, and returns its content in
	// the report.
	ResultFile bool
}

// NewRequest returns the request that runs c, without an environment. The ports on which c listens are published.
func (c Command) NewRequest() (*api.RunCommandRequest, error) {
	if c.Dir == "" {
		var err error
		if c.Dir, err = os.Getwd(); err != nil {
			return nil, fmt.Errorf("get the working directory: %w", err)
		}
	}
	wrapper := &api.ShellWrapper{Readable: workspace.EncodePaths(c.Readable), Writable: workspace.EncodePaths(c.Writable), ResultFile: c.ResultFile}
	for _, argument := range c.Argv {
		wrapper.Argv = append(wrapper.Argv, []byte(argument))
	}
	return &api.RunCommandRequest{Command: new(text.EscapeInvalid(c.Text)), Cwd: api.EncodePath(c.Dir), Wrapper: wrapper}, nil
}

// Run runs command in the sandbox with this process's environment, standard streams and signals. Standard
// input is connected only if withStdin is set.
func (s *Session) Run(ctx context.Context, command Command, withStdin bool) (*api.JobReport, error) {
	request, err := command.NewRequest()
	if err != nil {
		return nil, err
	}
	for _, pair := range s.runtime.Environ {
		request.Environment = append(request.Environment, []byte(pair))
	}
	if !withStdin {
		if os.Stdin, err = os.Open(os.DevNull); err != nil {
			return nil, err
		}
	}
	defer s.AnnounceApprovals(ctx)()
	return s.runtime.Frontend.RunAttached(ctx, s.Daemon, request)
}

// ExitCodeOf returns the error with which a shell entry point propagates the exit code in report.
func ExitCodeOf(report *api.JobReport) error {
	if report.GetExitCode() == 0 {
		return nil
	}
	return ExitCode(report.GetExitCode())
}

// AnnounceApprovals reports each approval request that blocks a call of the session, on standard error and as a
// desktop notification, until stop is called. Only `belay approve`, the console or the client's dialog can decide
// one, and a sandboxed command can reach none of them.
func (s *Session) AnnounceApprovals(ctx context.Context) (stop func()) {
	if s.runtime.Quiet {
		return s.AnnounceApprovalsTo(ctx, io.Discard)
	}
	return s.AnnounceApprovalsTo(ctx, os.Stderr)
}

// AnnounceApprovalsTo is [Session.AnnounceApprovals] with output in place of standard error.
func (s *Session) AnnounceApprovalsTo(ctx context.Context, output io.Writer) (stop func()) {
	if !s.attended {
		return func() {}
	}
	ctx, cancel := context.WithCancel(ctx)
	timer := time.AfterFunc(announceDelay, func() {
		stream, err := s.Daemon.WatchApprovals(ctx, new(api.WatchApprovalsRequest))
		if err != nil {
			return // the blocked call reports the request when it times out
		}
		defer stream.Close()
		for update, err := stream.Receive(); err == nil; update, err = stream.Receive() {
			announceApproval(output, update.GetApproval())
		}
	})
	return func() {
		timer.Stop()
		cancel()
	}
}

func announceApproval(output io.Writer, approval *api.Approval) {
	instruction := fmt.Sprintf("Waiting for the user to decide, with `belay approve %s` or in `belay ui`.", approval.GetId())
	fmt.Fprintf(output, "belay: %s\n", instruction)
	_ = desktop.Desktop(nil).Notify("belay needs an approval", render.FormatApprovalPrompt(approval)+"\n"+instruction) // there may be no desktop
}
