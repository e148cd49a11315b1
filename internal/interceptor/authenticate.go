package interceptor

import (
	"context"

	"belay/api"
	"belay/internal/authz"
	"belay/internal/call"
	"belay/internal/server"
)

// authenticate sets c.Client and counts the call against the client's limit. A script's calls
// are authenticated again, so that a changed policy applies to them, but are not counted.
func (ch *Chain) authenticate(ctx context.Context, c *call.Call, next Handler) (err error) {
	if c.Operation.GetPublic() {
		c.Client, _ = ch.Authenticator.Authenticate(server.ParseBearerToken(c.Header)) // only for the audit record
		return next(ctx, c)
	}
	if c.Client, err = server.AuthenticatePeer(ch.Authenticator, c.Header, c.Peer); err != nil {
		return err
	}
	if c.Operation.GetEffect() == api.Effect_EFFECT_ADMIN && !c.Client.IsOwner() {
		return authz.NewOwnerOnlyError(c.Operation.Name())
	}
	if c.Parent == nil {
		acquireSlot := ch.Authenticator.AcquireCallSlot
		if c.Operation.GetHoldsSession() {
			acquireSlot = ch.Authenticator.AcquireSessionSlot
		}
		release, err := acquireSlot(c.Client)
		if err != nil {
			return err
		}
		defer release()
	}
	return next(ctx, c)
}
