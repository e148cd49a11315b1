package interceptor

import (
	"context"

	"google.golang.org/protobuf/proto"

	"belay/api"
	"belay/internal/audit"
	"belay/internal/call"
)

// truncateResponse limits the response, or the data of an error, to c.TextLimit.
func (ch *Chain) truncateResponse(ctx context.Context, c *call.Call, next Handler) error {
	err := next(ctx, c)
	if c.Session == nil || c.IsInteractive() {
		return err
	}
	if c.Response != nil {
		audit.SetChanges(ctx, c.Response)
		c.Response = ch.Results.Truncate(c.Session.Key, c.Response, c.TextLimit)
	}
	if failure := api.AsError(err); failure.GetData() != nil {
		audit.SetChanges(ctx, failure.Reply())
		return proto.CloneOf(failure).WithData(ch.Results.Truncate(c.Session.Key, failure.Reply(), c.TextLimit))
	}
	return err
}
