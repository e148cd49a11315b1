package interceptor

import (
	"context"

	"belay/api"
	"belay/internal/call"
)

// restrictConsole denies the console every request that its page does not need.
func restrictConsole(ctx context.Context, c *call.Call, next Handler) error {
	if c.Via == api.ViaConsole && !c.Operation.AllowsConsole(c.Request) {
		return api.Errorf(api.PolicyDenied, "the console may not make this call to %s", c.Operation.Name()).Next("Use the command line.")
	}
	return next(ctx, c)
}
