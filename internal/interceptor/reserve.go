package interceptor

import (
	"context"

	"belay/api"
	"belay/internal/call"
	"belay/internal/state"
)

// useReserve releases the state directory's reserve on a full disk, for a call that can free
// space. Around any call with effects it refills the reserve in the background.
func (ch *Chain) useReserve(ctx context.Context, c *call.Call, next Handler) error {
	if !c.Operation.HasEffects() || c.Client == nil {
		return next(ctx, c)
	}
	switch unwrapRequest(c).(type) {
	case *api.RunCommandRequest:
		ch.Reserve.ReleaseIfFull(state.CommandReserve)
	case *api.RevertCallRequest, *api.RunBatchRequest, *api.DeleteCallHistoryRequest:
		ch.Reserve.ReleaseIfFull(state.RecoveryReserve)
	}
	ch.Reserve.ScheduleRefill() // before a command can fill the disk
	defer ch.Reserve.ScheduleRefill()
	return next(ctx, c)
}
