package mcp

import (
	"context"
	"sync"
	"time"

	"connectrpc.com/connect/v2"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
	"google.golang.org/protobuf/proto"

	"belay/api"
	"belay/internal/schema"
)

const (
	// jobCallTimeout is the timeout of a call that can become a job, which it does shortly before the deadline.
	// Clients time out after 60 s, and not all of them reset that timeout on progress.
	jobCallTimeout = 50 * time.Second
	// progressDelay is how long a call runs before progress notifications start.
	progressDelay = 500 * time.Millisecond
)

// sendRequest sends request to the daemon. Cancellation by the client cancels ctx, which stops the request's
// job.
func sendRequest(ctx context.Context, call *sdk.CallToolRequest, daemon *connect.Client, request proto.Message) schema.Outcome {
	if schema.Of(request).EnsureJobID(request) != "" {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, jobCallTimeout)
		defer cancel()
	}
	return schema.Call(withHeaders(ctx, call), daemon, request)
}

// A progressReporter sends a job's progress to the client. It belongs to one MCP request, because no progress
// may follow a result, even an input request that is returned while the job keeps running.
type progressReporter struct {
	call   *sdk.CallToolRequest
	daemon *connect.Client
	jobID  string
	count  float64 // MCP requires the progress value to increase

	cancel  context.CancelFunc
	running sync.WaitGroup
}

// start restarts progress reporting, which runs until stop. It is best effort and never fails the call.
func (r *progressReporter) start(ctx context.Context) {
	r.stop()
	if r.jobID == "" || r.call.Params.GetProgressToken() == nil {
		return
	}
	ctx, r.cancel = context.WithCancel(ctx)
	r.running.Go(func() {
		for {
			select {
			case <-ctx.Done():
				return
			case <-time.After(progressDelay):
			}
			// NOT_FOUND means that the job has not started yet.
			if err := r.streamProgress(ctx); api.CodeOf(err) != api.NotFound {
				return
			}
		}
	})
}

func (r *progressReporter) stop() {
	if r.cancel != nil {
		r.cancel()
		r.running.Wait()
	}
}

func (r *progressReporter) streamProgress(ctx context.Context) error {
	request := &api.StreamCommandRequest{JobId: r.jobID, ProgressOnly: true}
	stream, err := api.NewExecutorClient(r.daemon).StreamCommand(withHeaders(ctx, r.call), request)
	if err != nil {
		return err
	}
	defer stream.Close()
	for {
		update, err := stream.Receive()
		if err != nil || update.Report != nil {
			return err
		}
		r.count++
		notification := &sdk.ProgressNotificationParams{ProgressToken: r.call.Params.GetProgressToken(), Progress: r.count, Message: update.GetProgress()}
		if err := r.call.Session.NotifyProgress(ctx, notification); err != nil {
			return err
		}
	}
}
