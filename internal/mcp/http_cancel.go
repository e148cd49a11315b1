package mcp

import (
	"context"
	"net/http"
	"sync"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
)

// A canceller implements cancellation for stateless clients. Before roundTripRevision, a client cancels with a
// notification in a separate HTTP request, which the SDK matches to the call only in a stateful session.
type canceller struct {
	stateless http.Handler
	calls     sync.Map // callKey -> *context.CancelFunc
}

// A callKey identifies an in-flight call. Only its client knows the session ID.
type callKey struct {
	session string
	id      jsonrpc.ID
}

// cancelledKey is the context key for the context that a cancellation notification cancels.
type cancelledKey struct{}

func (c *canceller) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	session := r.Header.Get(sessionHeader)
	if request := peekRequest(r); request.Method == "tools/call" && request.IsCall() {
		cancelled, cancel := context.WithCancel(context.Background())
		defer cancel()
		key := callKey{session, request.ID}
		c.calls.Store(key, &cancel)
		defer c.calls.CompareAndDelete(key, &cancel)
		r = r.WithContext(context.WithValue(r.Context(), cancelledKey{}, cancelled))
	} else if cancel, ok := c.calls.Load(callKey{session, parseCancelledID(request)}); ok {
		(*cancel.(*context.CancelFunc))()
	}
	c.stateless.ServeHTTP(w, r)
}

// propagateCancellation cancels a call's context when a canceller cancels it. The SDK propagates the values of
// an HTTP request's context, but not its cancellation.
func propagateCancellation(next sdk.MethodHandler) sdk.MethodHandler {
	return func(ctx context.Context, method string, request sdk.Request) (sdk.Result, error) {
		if cancelled, ok := ctx.Value(cancelledKey{}).(context.Context); ok {
			var cancel context.CancelFunc
			ctx, cancel = context.WithCancel(ctx)
			defer cancel()
			defer context.AfterFunc(cancelled, cancel)()
		}
		return next(ctx, method, request)
	}
}
