package admin

import (
	"cmp"
	"context"
	"slices"

	"belay/api"
	"belay/internal/authz"
	"belay/internal/call"
	"belay/internal/policy"
	"belay/internal/session"
)

// SessionService implements the session RPCs.
type SessionService struct {
	Resolver *authz.Resolver
}

// OpenSession binds a session to its parent, tier and directories.
func (s *SessionService) OpenSession(ctx context.Context, req *api.OpenSessionRequest) (*api.OpenSessionResponse, error) {
	c := call.FromContext(ctx)
	if len(req.GetFolders())+len(req.GetWorktrees())+len(req.GetEnvironment()) > 0 {
		if err := checkDescribedTurn(c); err != nil {
			return nil, err
		}
	}
	binding, err := s.authorizeBinding(c, req)
	if err != nil {
		return nil, err
	}
	var parent *session.Session
	if req.GetParent() != "" {
		if parent, err = s.Resolver.FindSession(ctx, c, req.GetParent()); err != nil {
			return nil, err
		} else if parent == nil {
			return nil, api.Errorf(api.NotFound, "there is no session %q in this workspace", req.GetParent()).Next("Call OpenSession for the parent first.")
		}
	}
	key, err := authz.NewSessionKey(c, cmp.Or(req.GetId(), api.NewID()))
	if err != nil {
		return nil, err
	}
	opened, err := s.Resolver.Sessions.Get(ctx, key, c.Client.Limits.Sessions)
	if err != nil {
		return nil, err
	}
	if err := s.Resolver.Sessions.Bind(opened, parent, binding); err != nil {
		return nil, err
	}
	s.setEnvironment(c, opened, req.GetEnvironment())
	return &api.OpenSessionResponse{Id: key.ID, Temp: api.EncodePath(opened.TempPath())}, nil
}

func (s *SessionService) authorizeBinding(c *call.Call, req *api.OpenSessionRequest) (session.Binding, error) {
	binding := session.Binding{Tier: req.GetTier()}
	for _, path := range req.GetFolders() {
		dir, err := s.Resolver.AuthorizeExistingRoot(c, api.DecodePath(path))
		if err != nil {
			return binding, err
		}
		binding.Dirs = append(binding.Dirs, api.EncodePath(dir))
	}
	for _, path := range req.GetWorktrees() {
		dir, err := s.Resolver.AuthorizeExistingRoot(c, api.DecodePath(path))
		if err != nil {
			return binding, err
		}
		repository, _ := policy.FindRepository(dir)
		if repository.TopLevelDir != dir || !slices.Contains(s.Resolver.Policies.WorkspaceInfo(c.Workspace).GitDirs, repository.CommonDir) {
			return binding, api.Errorf(api.InvalidArgument, "%s is not a worktree of this workspace's repository", path).Next("Pass it in the folders field instead.")
		}
		binding.Worktrees = append(binding.Worktrees, api.EncodePath(dir))
	}
	return binding, nil
}

func (s *SessionService) setEnvironment(c *call.Call, target *session.Session, environment [][]byte) {
	if pairs := call.DecodeStrings(environment); pairs != nil && c.Client.IsOwner() {
		target.SetClient(session.Client{Environment: pairs})
	}
}

// HoldSession deletes the call's session when the stream closes, so that it ends even if its
// client is killed. The session survives a daemon's shutdown, after which the client calls again.
func (s *SessionService) HoldSession(ctx context.Context, req *api.HoldSessionRequest, stream api.ExecutorHoldSessionServerStream) error {
	c := call.FromContext(ctx)
	if err := checkDescribedTurn(c); err != nil {
		return err
	}
	release := c.Session.Acquire()
	defer release()
	s.setEnvironment(c, c.Session, req.GetEnvironment())
	if err := stream.Send(new(api.HoldSessionResponse)); err != nil {
		return err
	}
	select {
	case <-c.Session.Context().Done():
		return nil
	case <-ctx.Done():
	}
	if cause := context.Cause(ctx); api.CodeOf(cause) == api.Unavailable {
		return cause
	}
	if !req.GetKeep() {
		s.Resolver.Sessions.Delete(c.Session)
	}
	return nil
}

// DeleteSession ends a session and its descendants.
func (s *SessionService) DeleteSession(ctx context.Context, req *api.DeleteSessionRequest) (*api.DeleteSessionResponse, error) {
	c := call.FromContext(ctx)
	if err := checkDescribedTurn(c); err != nil {
		return nil, err
	}
	found, err := s.Resolver.FindSession(ctx, c, cmp.Or(req.GetId(), c.Session.Key.ID))
	if found != nil {
		s.Resolver.Sessions.Delete(found)
	}
	return &api.DeleteSessionResponse{Deleted: found != nil}, err
}

// checkDescribedTurn denies a call whose turn has no local effects. A harness manages its sessions
// between turns, so a call that describes none passes.
func checkDescribedTurn(c *call.Call) error {
	if !c.Header.Has(api.HeaderTurn) {
		return nil
	}
	return c.CheckLocalEffects()
}
