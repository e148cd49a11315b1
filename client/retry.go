package client

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net"
	"syscall"
	"time"

	"connectrpc.com/connect/v2"
	"google.golang.org/protobuf/proto"

	"belay/api"
	"belay/internal/schema"
)

// interceptRetries is the interceptor that retries a call until it gets a response or RetryTimeout elapses.
func (c *Client) interceptRetries(next connect.ClientFunc) connect.ClientFunc {
	return func(ctx context.Context, spec connect.Spec) (connect.ClientStream, error) {
		if spec.StreamType&connect.StreamTypeClient != 0 {
			return next(ctx, spec) // only the caller can produce the messages again
		}
		open := func() (connect.ClientStream, error) { return next(ctx, spec) }
		return &retryStream{ctx: ctx, open: open, options: &c.options}, nil
	}
}

// A retryStream buffers the request until the first Receive, and then delegates to the stream that responded.
type retryStream struct {
	ctx     context.Context
	open    func() (connect.ClientStream, error)
	options *Options

	request proto.Message
	callID  string
	stream  connect.ClientStream
}

func (r *retryStream) SendHeaders() error { return nil }
func (r *retryStream) CloseSend() error   { return nil }

func (r *retryStream) Send(request any) error {
	r.request = request.(proto.Message)
	if _, ok := request.(interface{ GetCallId() string }); ok {
		// Set the call ID on a copy. Otherwise a request that the caller sends twice would be deduplicated.
		r.request = proto.Clone(r.request)
		r.callID = schema.EnsureCallID(r.request)
	}
	if proto.Size(r.request) > api.MaxRequestBytes {
		return api.TooLarge()
	}
	return nil
}

func (r *retryStream) Close() error {
	if r.stream != nil {
		_ = r.stream.Close() // Receive has already returned the call's error
	}
	return nil
}

func (r *retryStream) Receive(reply any) error {
	if r.stream != nil {
		return convertError(r.stream.Receive(reply))
	}
	return r.options.retryCall(r.ctx, r.callID, func() error { return r.sendAttempt(reply) })
}

// retryCall calls attempt until it gets a response or RetryTimeout elapses. callID may be empty.
func (o *Options) retryCall(ctx context.Context, callID string, attempt func() error) error {
	var deadline time.Time
	var mayHaveRun bool
	for backoff := time.Millisecond; ; backoff = min(2*backoff, 500*time.Millisecond) {
		err := attempt()
		if ctx.Err() != nil || !o.isRetryable(err) {
			return convertError(err)
		}
		mayHaveRun = mayHaveRun || mayHaveArrived(err)
		if deadline.IsZero() {
			deadline = time.Now().Add(o.RetryTimeout)
		}
		if time.Now().Add(backoff).After(deadline) {
			return o.newTimeoutError(err, callID, mayHaveRun)
		}
		select {
		case <-ctx.Done():
			return convertError(ctx.Err())
		case <-time.After(backoff):
		}
	}
}

func (r *retryStream) sendAttempt(reply any) (err error) {
	_ = r.Close()
	if r.stream, err = r.open(); err != nil {
		return err
	}
	// io.EOF means that the peer closed the stream; Receive returns the cause.
	if err := r.stream.Send(r.request); err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	_ = r.stream.CloseSend()
	return r.stream.Receive(reply)
}

func (o *Options) isRetryable(err error) bool {
	if asHandshakeError(err) != nil || o.NoStart && !mayHaveArrived(err) {
		return false
	}
	return errors.Is(err, io.ErrUnexpectedEOF) || asConnectionReset(err) != nil || api.CodeOf(err) == api.Unavailable
}

// asConnectionReset returns an UNAVAILABLE error if err is ECONNRESET or EPIPE, and otherwise nil. Connect
// reports those as cancellation by the caller.
func asConnectionReset(err error) *api.Error {
	if errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE) {
		return api.Errorf(api.Unavailable, "the connection to the daemon was lost: %v", err)
	}
	return nil
}

// mayHaveArrived reports whether the daemon may have received the attempt that failed with err.
func mayHaveArrived(err error) bool {
	opErr, ok := errors.AsType[*net.OpError](err)
	return !ok || opErr.Op != "dial"
}

// newTimeoutError returns the error for a call that got no response within RetryTimeout.
func (o *Options) newTimeoutError(err error, callID string, mayHaveRun bool) error {
	timeoutErr := api.Errorf(api.Unavailable, "no response from the daemon for %v: %v", o.RetryTimeout, api.AsError(err))
	if mayHaveRun && callID != "" {
		return timeoutErr.WithEffect(api.EffectUnknown).Next("Call again with call_id %s, which takes effect at most once.", callID)
	}
	return timeoutErr
}

// convertError returns err as an *api.Error. It returns nil and the end of a stream unchanged.
func convertError(err error) error {
	if err == nil || errors.Is(err, io.EOF) && connect.CodeOf(err) == connect.CodeUnknown {
		return err
	}
	return cmp.Or(asHandshakeError(err), api.AsError(err))
}
