package opencode

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"os"
	"os/signal"
	"regexp"
	"slices"
	"strconv"
	"sync"
	"syscall"
	"time"

	"belay/api"
	"belay/internal/agent"
	"belay/internal/render"
	"belay/internal/schema"
)

// lingerTimeout is how long after its shell has exited a job is still expected to end by itself.
const lingerTimeout = 500 * time.Millisecond

// keepAliveScript runs its arguments, prints $0 and their exit code, and then waits until every descendant has
// closed descriptor 9.
const keepAliveScript = `exec 8>&1; { "$@" 9>&1 >&8 8>&-; printf '%s%03d' "$0" $? >&8; } | cat`

// mayStartBackground reports whether command contains an & that could be the shell's background operator.
func mayStartBackground(command string) bool {
	return regexp.MustCompile(`(^|[^&<>|])&($|[^&>])`).MatchString(command)
}

// runWithBackground runs command as a job that lasts as long as any process that it starts, and returns when the
// shell has exited. opencode has no background tasks, so its models start servers with &.
func runWithBackground(ctx context.Context, session *agent.Session, command agent.Command, environ []string) error {
	output := &markerFilter{marker: []byte(rand.Text()), output: os.Stdout}
	command.Argv = slices.Concat([]string{"/bin/sh", "-c", keepAliveScript, string(output.marker)}, command.Argv)
	request, err := command.NewRequest()
	if err != nil {
		return err
	}
	request.Background, request.MergeStderr = true, true
	for _, pair := range environ {
		request.Environment = append(request.Environment, []byte(pair))
	}
	defer session.AnnounceApprovals(ctx)()
	streamCtx, detach := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer detach()
	jobID, report, err := followJob(streamCtx, session, request, output, sync.OnceFunc(func() { time.AfterFunc(lingerTimeout, detach) }))
	switch {
	case report != nil:
		fmt.Fprint(os.Stderr, render.Outcome(render.Style{CLI: true}, request, schema.NewOutcome(report, nil)).Notes.String())
		if output.exitCode == nil { // belay stopped the job
			return agent.ExitCodeOf(report)
		}
	case output.exitCode != nil:
		fmt.Fprintf(os.Stderr, "[its background processes continue as job %s, which belay_job reads or kills]\n", jobID)
	default: // interrupted, or the daemon failed
		_, _ = session.Daemon.ControlJob(ctx, &api.ControlJobRequest{Action: "kill", JobId: jobID})
		return err
	}
	return agent.ExitCode(*output.exitCode)
}

// followJob starts request and copies its output until it ends or ctx is done. It calls onShellExit once output
// has the exit code.
func followJob(ctx context.Context, session *agent.Session, request *api.RunCommandRequest, output *markerFilter, onShellExit func()) (jobID string, report *api.JobReport, err error) {
	stream, err := session.Daemon.StreamCommand(ctx, &api.StreamCommandRequest{Run: request})
	if err != nil {
		return "", nil, err
	}
	defer stream.Close()
	defer output.flush()
	for {
		message, err := stream.Receive()
		if err != nil {
			return jobID, report, err
		}
		jobID, report = cmp.Or(message.GetJobId(), jobID), cmp.Or(message.GetReport(), report)
		output.write(message.GetData())
		if output.exitCode != nil {
			onShellExit()
		}
	}
}

// A markerFilter copies output without the marker and the three digits after it, which are the exit code.
type markerFilter struct {
	marker   []byte
	output   io.Writer
	exitCode *int
	// pending is the end of the input, which could be the start of the marker.
	pending []byte
}

func (f *markerFilter) write(data []byte) {
	const digitCount = 3
	f.pending = append(f.pending, data...)
	if before, after, found := bytes.Cut(f.pending, f.marker); found && len(after) >= digitCount {
		exitCode, _ := strconv.Atoi(string(after[:digitCount]))
		f.exitCode, f.pending = &exitCode, slices.Concat(before, after[digitCount:])
	}
	completeCount := max(0, len(f.pending)-len(f.marker)-digitCount)
	_, _ = f.output.Write(f.pending[:completeCount]) // opencode has stopped reading only if it has killed this process
	f.pending = f.pending[completeCount:]
}

func (f *markerFilter) flush() {
	_, _ = f.output.Write(f.pending) // as in write
	f.pending = nil
}
