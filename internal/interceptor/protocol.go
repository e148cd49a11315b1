package interceptor

import (
	"context"
	"strconv"

	"connectrpc.com/connect/v2"

	"belay/api"
	"belay/internal/call"
)

// checkProtocol rejects a client that uses another protocol version. Identity and
// Shutdown are exempt, because the client needs them to replace the daemon.
func checkProtocol(ctx context.Context, c *call.Call, next Handler) error {
	daemonProtocol := strconv.Itoa(api.Protocol)
	info, _ := connect.CallInfoForServerContext(ctx)
	info.ResponseHeader().Set(api.HeaderProtocol, daemonProtocol)
	if err := api.CheckProtocol(c.Operation.Spec.Procedure, c.Header.Get(api.HeaderProtocol), daemonProtocol); err != nil {
		return err
	}
	return next(ctx, c)
}
