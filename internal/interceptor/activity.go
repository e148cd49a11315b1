package interceptor

import (
	"context"
	"strconv"

	"belay/api"
	"belay/internal/call"
	"belay/internal/lifecycle"
)

// trackActivity counts a call as active, or rejects it if the daemon is stopping.
// A stream may never end by itself, so shutdown cancels it.
func (ch *Chain) trackActivity(ctx context.Context, c *call.Call, next Handler) error {
	if c.Parent != nil || c.Operation.GetPublic() {
		return next(ctx, c)
	}
	if ch.ReplaceableBuild != 0 && c.IsLocalOwner() {
		if clientBuild, _ := strconv.ParseInt(c.Header.Get(api.HeaderBuild), 10, 64); clientBuild > ch.ReplaceableBuild {
			ch.Tracker.StopIfIdle(0) // the client then starts its newer binary
		}
	}
	if err := ch.Tracker.BeginCall(); err != nil {
		return err
	}
	defer ch.Tracker.EndCall()
	if c.Operation.IsUnary() {
		return next(ctx, c)
	}
	ctx, cancel := ch.Tracker.WithStop(ctx)
	defer cancel()
	err := next(ctx, c)
	if api.CodeOf(err) == api.Canceled && ch.Tracker.Stopping().Err() != nil {
		return lifecycle.NewStoppingError()
	}
	return err
}
