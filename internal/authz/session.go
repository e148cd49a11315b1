package authz

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"strings"
	"sync/atomic"

	"belay/api"
	"belay/internal/call"
	"belay/internal/policy"
	"belay/internal/session"
)

const (
	maxSessionIDBytes = 256
	maxTurnBytes      = 8 << 10
)

// ResolveSession sets the session, settings and policy of c, whose workspace must be resolved.
func (r *Resolver) ResolveSession(ctx context.Context, c *call.Call) error {
	turn, err := parseTurn(c.Header.Get(api.HeaderTurn))
	if err != nil {
		return err
	}
	key, err := NewSessionKey(c, c.Header.Get(api.HeaderSession))
	if err != nil {
		return err
	}
	if c.Parent != nil {
		// A script that is stopped because its session ends must still be able to roll back.
		c.Session = c.Parent.Session
	} else if c.Session, err = r.Sessions.Get(ctx, key, c.Client.Limits.Sessions); err != nil {
		return err
	}
	if c.Caller, err = c.Session.RecordTurn(turn); err != nil {
		return err
	}
	c.Approval = call.ApprovalState{Session: key, ID: c.ID, Consumed: new(atomic.Bool)}
	if c.ID == "" {
		c.Approval.ID = api.NewID()
	}
	if c.Settings, err = r.Policies.LoadSettings(c); err != nil {
		return err
	}
	c.Policy, err = r.Policies.Build(c)
	return err
}

// NewSessionKey validates a session id and returns its key for c's client and workspace.
func NewSessionKey(c *call.Call, id string) (session.Key, error) {
	if len(id) > maxSessionIDBytes || policy.Quote(id) != id {
		return session.Key{}, api.Errorf(api.InvalidArgument, "a session's id must be printable text of at most %d bytes", maxSessionIDBytes)
	}
	return session.Key{Client: c.Client.ID, Workspace: c.Workspace.ID, ID: id}, nil
}

// FindSession returns the session id of c's client and workspace, or nil. It creates none.
func (r *Resolver) FindSession(ctx context.Context, c *call.Call, id string) (*session.Session, error) {
	key, err := NewSessionKey(c, id)
	if err != nil {
		return nil, err
	}
	return r.Sessions.Find(ctx, key)
}

func parseTurn(header string) (*policy.Turn, error) {
	if header == "" {
		return nil, nil
	}
	turn := new(policy.Turn)
	decoder := json.NewDecoder(strings.NewReader(header))
	decoder.DisallowUnknownFields()
	err := decoder.Decode(turn)
	if _, trailingErr := decoder.Token(); err == nil && (!errors.Is(trailingErr, io.EOF) || len(header) > maxTurnBytes) {
		err = errors.New("the value must be one JSON object of at most 8 KiB")
	}
	if err != nil {
		return nil, api.Errorf(api.InvalidArgument, "the header %s is invalid: %v", api.HeaderTurn, err).
			Next(`Send JSON such as {"id": "t1", "origin": "person", "participants": ["NAME"]}.`)
	}
	return turn, nil
}

// CheckGlobalEffects is [call.Call.CheckLocalEffects] for a global call, which has no policy.
func (r *Resolver) CheckGlobalEffects(ctx context.Context, c *call.Call) error {
	turn, err := parseTurn(c.Header.Get(api.HeaderTurn))
	if err != nil || turn == nil && !c.Client.RequireTurn {
		return err
	}
	caller, err := r.describeGlobalCaller(ctx, c, turn)
	if err != nil {
		return err
	}
	settings, err := r.Policies.LoadSettings(c)
	if err != nil {
		return err
	}
	return policy.NewNoEffectsError(c.Operation.Name(), caller.NoEffectsReason(settings.Owners))
}

// describeGlobalCaller creates no session. It reads the session in c's headers only to resolve turn.FromTurn.
func (r *Resolver) describeGlobalCaller(ctx context.Context, c *call.Call, turn *policy.Turn) (policy.Caller, error) {
	caller := policy.Caller{Turn: turn, NeedsTurn: c.Client.RequireTurn}
	switch {
	case turn == nil:
		return caller, nil
	case turn.FromTurn == "":
		caller.Lineage = new(turn.DeriveLineage(policy.Lineage{}))
		return caller, nil
	}
	if err := r.ResolveWorkspace(c); err != nil {
		return caller, err
	}
	found, err := r.FindSession(ctx, c, c.Header.Get(api.HeaderSession))
	if found == nil {
		return caller, err
	}
	return found.RecordTurn(turn)
}
