package admin

import (
	"cmp"
	"context"
	"sync/atomic"
	"time"

	"google.golang.org/protobuf/proto"

	"belay/api"
	"belay/internal/auth"
	"belay/internal/authz"
	"belay/internal/call"
	"belay/internal/desktop"
	"belay/internal/disk"
	"belay/internal/lifecycle"
	"belay/internal/policy"
	"belay/internal/server"
	"belay/internal/supervisor"
	"belay/internal/workspace"
)

// activityPollInterval is the polling interval of WatchActivity. Polling adds no cost
// to other calls, and coalesces a burst of them into one message.
const activityPollInterval = 200 * time.Millisecond

// ConsoleService implements the RPCs of the web console and the owner's desktop.
type ConsoleService struct {
	Server        *server.Server
	Metrics       *server.Metrics
	Authenticator *auth.Authenticator
	Authorizer    *authz.Authorizer
	Resolver      *authz.Resolver
	Supervisor    *supervisor.Supervisor
	Tracker       *lifecycle.Tracker

	// display is the desktop.Desktop of the last OpenConsole caller. If unset, the daemon's is used.
	display atomic.Value
}

// OpenConsole creates a link to the console. The link has the access of a caller
// on the socket, so only such a caller may request one.
func (s *ConsoleService) OpenConsole(ctx context.Context, req *api.OpenConsoleRequest) (*api.OpenConsoleResponse, error) {
	if !call.FromContext(ctx).Peer.Socket {
		return nil, api.Errorf(api.PolicyDenied, "the console cannot be opened over the network").Next("Run `belay ui` on the daemon's machine.")
	}
	link, expires, err := s.Server.CreateConsoleLink()
	if err != nil {
		return nil, err
	}
	if display := desktop.FromEnvironment(call.DecodeStrings(req.GetEnvironment())); display.HasDisplay() {
		s.display.Store(display)
	}
	return &api.OpenConsoleResponse{Url: link, ExpiresMs: expires.UnixMilli()}, nil
}

// WatchActivity sends an overview of the daemon whenever that changes.
func (s *ConsoleService) WatchActivity(ctx context.Context, _ *api.WatchActivityRequest, stream api.ExecutorWatchActivityServerStream) error {
	if call.FromContext(ctx).Via == api.ViaConsole {
		defer s.Authorizer.Approvals.AddViewer()()
	}
	var previous *api.WatchActivityResponse
	for {
		current, err := s.readActivity()
		if err == nil && !proto.Equal(current, previous) {
			previous = current
			err = stream.Send(current)
		}
		if err != nil {
			return err
		}
		select {
		case <-time.After(activityPollInterval):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (s *ConsoleService) readActivity() (resp *api.WatchActivityResponse, err error) {
	resp = &api.WatchActivityResponse{
		RunningJobs: s.Supervisor.CountRunningJobs(), Calls: s.Metrics.CallCount.Load(), Changes: s.Metrics.ChangeCount.Load(),
		Approvals: formatPendingApprovals(s.Authorizer.Approvals),
	}
	for _, w := range s.Resolver.Workspaces.List() {
		resp.Workspaces = append(resp.Workspaces, &api.Workspace{Id: w.ID, Roots: workspace.EncodePaths(w.Roots)})
	}
	resp.Pairings, err = s.Authenticator.ListPairings()
	return resp, err
}

// getDesktop returns the desktop, if the caller is on the daemon's machine.
func (s *ConsoleService) getDesktop(c *call.Call) (desktop.Desktop, error) {
	if !c.Peer.Loopback {
		return nil, api.Errorf(api.PolicyDenied, "only a caller on the daemon's machine may open a window there").Next("Browse with ListAllowedParent or list.")
	}
	display, _ := s.display.Load().(desktop.Desktop)
	return display, nil
}

// OpenInFileManager shows a path in the owner's file manager.
func (s *ConsoleService) OpenInFileManager(ctx context.Context, req *api.OpenInFileManagerRequest) (*api.OpenInFileManagerResponse, error) {
	c := call.FromContext(ctx)
	display, err := s.getDesktop(c)
	if err != nil {
		return nil, err
	}
	path, err := s.Authorizer.AuthorizePath(ctx, c, policy.List, cmp.Or(req.GetPath(), "."))
	if err != nil {
		return nil, err
	}
	info, err := disk.Lstat(path)
	if err != nil {
		return nil, err
	}
	return &api.OpenInFileManagerResponse{Path: api.EncodePath(path)}, display.Reveal(path, info.IsDir())
}

// ChooseWorkspaceFolder prompts the owner for a directory, and applies the checks of
// OpenWorkspace to it. The dialog has no timeout, so shutdown cancels it.
func (s *ConsoleService) ChooseWorkspaceFolder(ctx context.Context, req *api.ChooseWorkspaceFolderRequest) (*api.ChooseWorkspaceFolderResponse, error) {
	ctx, cancel := s.Tracker.WithStop(ctx)
	defer cancel()
	c := call.FromContext(ctx)
	display, err := s.getDesktop(c)
	if err != nil {
		return nil, err
	}
	startDir := cmp.Or(cmp.Or(s.Resolver.ListAllowedParents(c)...), s.Resolver.Dirs.Home)
	if req.GetStart() != "" {
		if startDir, err = s.Resolver.AuthorizeExistingRoot(c, api.DecodePath(req.GetStart())); err != nil {
			return nil, err
		}
	}
	selected, err := display.ChooseDirectory(ctx, "Open a workspace in belay", startDir)
	if err != nil || selected == "" {
		return &api.ChooseWorkspaceFolderResponse{Canceled: true}, err
	}
	root, err := s.Resolver.AuthorizeExistingRoot(c, selected)
	return &api.ChooseWorkspaceFolderResponse{Path: api.EncodePath(root)}, err
}
