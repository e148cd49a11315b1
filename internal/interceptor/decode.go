package interceptor

import (
	"context"

	"connectrpc.com/connect/v2"

	"belay/api"
	"belay/internal/call"
	"belay/internal/schema"
)

// decodeRequest sets c.Request and c.ID, and validates the request. It runs after
// authenticate, so that the daemon decodes nothing for an unauthenticated caller.
func decodeRequest(ctx context.Context, c *call.Call, next Handler) error {
	request := c.Operation.NewRequest()
	if err := c.Stream.Receive(request); connect.CodeOf(err) == connect.CodeResourceExhausted {
		return api.TooLarge()
	} else if err != nil {
		return err
	}
	c.Request, c.ID = request, schema.EnsureCallID(request)
	if err := schema.Validate(request); err != nil {
		return err
	}
	return next(ctx, c)
}
