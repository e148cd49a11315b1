// Package interceptor contains the interceptors that every call passes, whichever
// interface it came through. Each is in its own file, and [Chain.Build] lists their order.
package interceptor

import (
	"context"
	"io"
	"log/slog"
	"runtime/debug"
	"slices"

	"connectrpc.com/connect/v2"
	"google.golang.org/protobuf/proto"

	"belay/api"
	"belay/internal/audit"
	"belay/internal/auth"
	"belay/internal/authz"
	"belay/internal/call"
	"belay/internal/command"
	"belay/internal/lifecycle"
	"belay/internal/page"
	"belay/internal/schema"
	"belay/internal/server"
	"belay/internal/state"
)

// A Handler processes a call.
type Handler func(ctx context.Context, c *call.Call) error

// An interceptor processes a call, and calls next unless it rejects or replays the call.
type interceptor func(ctx context.Context, c *call.Call, next Handler) error

// A Chain contains the dependencies of the interceptors.
type Chain struct {
	Audit         *audit.Log
	Metrics       *server.Metrics
	Authenticator *auth.Authenticator
	Tracker       *lifecycle.Tracker
	Resolver      *authz.Resolver
	Authorizer    *authz.Authorizer
	Commands      *command.Runner
	Results       *page.Store
	Reserve       *state.Reserve
	// ReplaceableBuild is the build time of a daemon that stops when it is idle and
	// a newer binary calls it. It is 0 if the daemon must keep running.
	ReplaceableBuild int64
}

// Build returns the Connect interceptor that runs the chain around each handler.
func (ch *Chain) Build() connect.ServerInterceptor {
	// Outermost first.
	interceptors := []interceptor{
		ch.auditCall,
		checkProtocol,
		ch.authenticate,
		ch.trackActivity,
		decodeRequest,
		restrictConsole,
		ch.useReserve,
		ch.ResolveContext,
		checkPermissions,
		ch.prepareAudit,
		rewriteHint,
		ch.truncateResponse,
		ch.maskSecrets,
		deduplicateCall,
	}
	operations := map[string]*schema.Operation{}
	for _, operation := range schema.Operations() {
		operations[operation.Spec.Procedure] = operation
	}
	return func(method connect.ServerFunc) connect.ServerFunc {
		handler := recoverPanic(func(ctx context.Context, c *call.Call) error {
			return method(call.NewContext(ctx, c), c.Operation.Spec, &handlerStream{call: c})
		})
		for _, intercept := range slices.Backward(interceptors) {
			next := handler
			handler = recoverPanic(func(ctx context.Context, c *call.Call) error { return intercept(ctx, c, next) })
		}
		return func(ctx context.Context, spec connect.Spec, stream connect.ServerStream) error {
			c := newCall(ctx, operations[spec.Procedure], stream)
			if err := handler(ctx, c); err != nil {
				return schema.RPCError(err)
			}
			if c.Response != nil {
				return stream.Send(c.Response)
			}
			return nil
		}
	}
}

// newCall returns the call for an RPC. If ctx contains a call, that is the script that made this one.
func newCall(ctx context.Context, operation *schema.Operation, stream connect.ServerStream) *call.Call {
	c := &call.Call{Operation: operation, Parent: call.FromContext(ctx), Peer: call.PeerFromContext(ctx), Stream: stream}
	if c.Parent != nil {
		c.Header, c.Via = c.Parent.Header, api.ViaScript
		return c
	}
	info, _ := connect.CallInfoForServerContext(ctx)
	c.Header, c.Via = info.RequestHeader(), api.ViaRPC
	if via := c.Header.Get(api.HeaderVia); via == api.ViaMCP || via == api.ViaCLI || via == api.ViaConsole || via == api.ViaAgent {
		c.Via = via
	}
	return c
}

// recoverPanic converts a panic in next to an error, so that the outer interceptors record it.
func recoverPanic(next Handler) Handler {
	return func(ctx context.Context, c *call.Call) (err error) {
		defer func() {
			if cause := recover(); cause != nil {
				slog.Error("panic", "operation", c.Operation.Name(), "cause", cause, "stack", string(debug.Stack()))
				failure := api.Errorf(api.Internal, "%s failed unexpectedly: %v", c.Operation.Name(), cause)
				if c.Operation.HasEffects() {
					failure.Effect = api.EffectUnknown
				}
				err = failure
			}
		}()
		return next(ctx, c)
	}
}

// A handlerStream passes the decoded request to generated code. It stores a unary response,
// or the final report of a streamed command, in call.Response instead of sending it.
type handlerStream struct {
	call     *call.Call
	received bool
}

func (s *handlerStream) Receive(request any) error {
	if s.received && s.call.Operation.Method.IsStreamingClient() {
		return s.call.Stream.Receive(request)
	} else if s.received {
		return io.EOF
	}
	s.received = true
	proto.Merge(request.(proto.Message), s.call.Request)
	return nil
}

func (s *handlerStream) SendHeaders() error { return s.call.Stream.SendHeaders() }

func (s *handlerStream) Send(message any) error {
	if streamed, _ := message.(*api.StreamCommandResponse); s.call.Operation.Method.IsStreamingServer() && streamed.GetReport() == nil {
		return s.call.Stream.Send(message)
	}
	s.call.Response = message.(proto.Message)
	return nil
}
